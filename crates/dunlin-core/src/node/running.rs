//! One running attempt's clock: the warning, the time limit, and the grace before the kill.

use std::time::Duration;

use super::Action;
use crate::{AttemptId, Grant, Instant, Outcome, Resources, Warning};

#[derive(Debug)]
pub(super) struct Running {
    pub(super) started: Instant,
    pub(super) gpus: Box<[u16]>,
    /// Whether Hawk placed it as long work.
    pub(super) is_long: bool,
    request: Resources,
    time_limit: Option<Duration>,
    warning: Option<Warning>,
    warned: bool,
    /// Whether the job is suspended. An attempt that is already ending is not frozen by that.
    pub(super) suspended: bool,
    /// In the spells of yielding that are over.
    yielded_us: u64,
    phase: Phase,
}

#[derive(Debug)]
enum Phase {
    /// `origin` is the start, moved later by the time spent frozen or yielding.
    Active {
        origin: Instant,
    },
    Yielding {
        origin: Instant,
        since: Instant,
    },
    Frozen {
        ran: Duration,
    },
    Ending {
        because: Box<Outcome>,
        kill_at: Option<Instant>,
    },
}

impl Running {
    pub(super) fn new<C>(now: Instant, grant: &Grant<C>, gpus: Vec<u16>, is_long: bool) -> Self {
        Self {
            started: now,
            gpus: gpus.into(),
            is_long,
            request: grant.request.clone(),
            time_limit: grant.time_limit,
            warning: grant.warning,
            warned: false,
            suspended: false,
            yielded_us: 0,
            phase: Phase::Active { origin: now },
        }
    }

    pub(super) fn booking(&self) -> Resources {
        if self.suspended { self.request.without_cpus() } else { self.request.clone() }
    }

    pub(super) fn timer(&self) -> Option<Instant> {
        match self.phase {
            Phase::Active { origin } => {
                let early = self.pending_warning().map_or(Duration::ZERO, |warning| warning.before);
                self.time_limit.map(|limit| origin + limit.saturating_sub(early))
            }
            Phase::Yielding { .. } | Phase::Frozen { .. } => None,
            Phase::Ending { kill_at, .. } => kill_at,
        }
    }

    pub(super) fn fire_timer<C>(
        &mut self,
        attempt: AttemptId,
        now: Instant,
        grace: Duration,
        out: &mut Vec<Action<C>>,
    ) {
        if let Phase::Ending { kill_at, .. } = &mut self.phase {
            *kill_at = None;
            out.push(Action::Kill(attempt));
        } else if let Some(Warning { signal, .. }) = self.pending_warning() {
            self.warned = true;
            out.push(Action::Warn { attempt, signal });
        } else {
            self.terminate(attempt, now, grace, Outcome::Timeout, out);
        }
    }

    /// A new limit earns a new warning.
    pub(super) fn set_time_limit(&mut self, time_limit: Option<Duration>) {
        self.warned &= time_limit == self.time_limit;
        self.time_limit = time_limit;
    }

    pub(super) fn set_suspended<C>(
        &mut self,
        attempt: AttemptId,
        now: Instant,
        suspended: bool,
        out: &mut Vec<Action<C>>,
    ) {
        if suspended {
            self.set_yielding(attempt, now, false, out);
        }
        self.suspended = suspended;
        match self.phase {
            Phase::Active { origin } if suspended => {
                self.phase = Phase::Frozen { ran: now - origin };
                out.push(Action::Freeze(attempt));
            }
            Phase::Frozen { ran } if !suspended => {
                let origin = Instant(now.0.saturating_sub(ran.as_micros() as u64));
                self.phase = Phase::Active { origin };
                out.push(Action::Thaw(attempt));
            }
            _ => {}
        }
    }

    /// One that is frozen or ending doesn't yield.
    pub(super) fn set_yielding<C>(
        &mut self,
        attempt: AttemptId,
        now: Instant,
        yields: bool,
        out: &mut Vec<Action<C>>,
    ) {
        match self.phase {
            Phase::Active { origin } if yields => {
                self.phase = Phase::Yielding { origin, since: now };
                out.push(Action::Yield(attempt));
            }
            Phase::Yielding { origin, since } if !yields => {
                self.yielded_us += now.0 - since.0;
                self.phase = Phase::Active { origin: origin + (now - since) };
                out.push(Action::StopYielding(attempt));
            }
            _ => {}
        }
    }

    pub(super) fn is_yielding(&self) -> bool {
        matches!(self.phase, Phase::Yielding { .. })
    }

    pub(super) fn yielded(&self, now: Instant) -> Duration {
        let since = if let Phase::Yielding { since, .. } = self.phase { since } else { now };
        Duration::from_micros(self.yielded_us + (now.0 - since.0))
    }

    pub(super) fn terminate<C>(
        &mut self,
        attempt: AttemptId,
        now: Instant,
        grace: Duration,
        because: Outcome,
        out: &mut Vec<Action<C>>,
    ) {
        match self.phase {
            Phase::Ending { .. } => return,
            Phase::Frozen { .. } => out.push(Action::Thaw(attempt)),
            // It needs CPU time to end.
            Phase::Yielding { .. } => self.set_yielding(attempt, now, false, out),
            Phase::Active { .. } => {}
        }
        self.phase = Phase::Ending { because: because.into(), kill_at: Some(now + grace) };
        out.push(Action::Terminate(attempt));
    }

    /// An attempt that was told to end is judged by why, even if it then exits cleanly.
    pub(super) fn verdict(&self, observed: Outcome) -> Outcome {
        match &self.phase {
            Phase::Ending { because, .. } => Outcome::clone(because),
            _ => observed,
        }
    }

    fn pending_warning(&self) -> Option<Warning> {
        self.warning.filter(|_| !self.warned)
    }
}
