//! One running attempt's clock: the warning, the time limit, and the grace before the kill.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Action;
use crate::{
    AttemptId, Eviction, Grant, Instant, JobId, Load, Outcome, Reclaimed, Resources, Warning,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Running {
    pub(super) started: Instant,
    pub(super) gpus: Box<[u16]>,
    /// Whether Hawk placed it as long work.
    pub(super) is_long: bool,
    request: Resources,
    /// On reclaimed CPUs it has the weight of a task that yields, but its clock runs.
    pub(super) reclaimed: Reclaimed,
    pub(super) is_evicted: bool,
    time_limit: Option<Duration>,
    warning: Option<Warning>,
    warned: bool,
    /// Whether the job is suspended. An attempt that is already ending is not frozen by that.
    pub(super) suspended: bool,
    /// In the spells of yielding that are over.
    yielded_us: u64,
    phase: Phase,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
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
    #[inline]
    pub(super) fn new<C>(now: Instant, grant: &Grant<C>, gpus: Vec<u16>, is_long: bool) -> Self {
        Self {
            started: now,
            gpus: gpus.into(),
            is_long,
            request: grant.request.clone(),
            reclaimed: grant.admission.reclaimed(),
            is_evicted: false,
            time_limit: grant.time_limit,
            warning: grant.warning,
            warned: false,
            suspended: false,
            yielded_us: 0,
            phase: Phase::Active { origin: now },
        }
    }

    #[inline]
    pub(super) fn booking(&self) -> Resources {
        let unbooked = Reclaimed { cpu: self.reclaimed.cpu || self.suspended, ..self.reclaimed };
        unbooked.booked(self.request.clone())
    }

    pub(super) fn limit(&self) -> Load {
        Load::of(&self.request)
    }

    /// What would have to be done again, if it were killed now.
    pub(super) fn work_at_stake(&self, now: Instant) -> u128 {
        let ran = if self.is_ending() { Duration::ZERO } else { now - self.started };
        ran.as_micros() * u128::from(self.request.cpus.0)
    }

    pub(super) fn is_ending(&self) -> bool {
        matches!(self.phase, Phase::Ending { .. })
    }

    #[inline]
    pub(super) fn timer(&self) -> Option<Instant> {
        match self.phase {
            Phase::Active { origin } => self.time_limit.map(|limit| {
                let early = self.pending_warning().map_or(Duration::ZERO, |warning| warning.before);
                origin + limit.saturating_sub(early)
            }),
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

    pub(super) fn set_frozen<C>(
        &mut self,
        attempt: AttemptId,
        now: Instant,
        frozen: bool,
        out: &mut Vec<Action<C>>,
    ) {
        if frozen {
            self.set_yielding(attempt, now, false, out);
        }
        match self.phase {
            Phase::Active { origin } if frozen => {
                self.phase = Phase::Frozen { ran: now - origin };
                out.push(Action::Freeze(attempt));
            }
            Phase::Frozen { ran } if !frozen => {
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

    #[inline]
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
        if self.begin_end(attempt, now, because, Some(now + grace), out) {
            out.push(Action::Terminate(attempt));
        }
    }

    /// A job that asked for a signal before its limit checkpoints on that one.
    pub(super) fn preempt<C>(
        &mut self,
        attempt: AttemptId,
        now: Instant,
        grace: Duration,
        by: JobId,
        out: &mut Vec<Action<C>>,
    ) {
        if self.begin_end(attempt, now, Outcome::Preempted { by }, Some(now + grace), out) {
            let warn = |Warning { signal, .. }| Action::Warn { attempt, signal };
            out.push(self.warning.map_or(Action::Terminate(attempt), warn));
        }
    }

    /// There is no time for a grace.
    pub(super) fn evict<C>(&mut self, attempt: AttemptId, now: Instant, out: &mut Vec<Action<C>>) {
        self.is_evicted = true;
        self.kill(attempt, now, Outcome::Evicted(Eviction::Pressure), out);
    }

    pub(super) fn kill<C>(
        &mut self,
        attempt: AttemptId,
        now: Instant,
        because: Outcome,
        out: &mut Vec<Action<C>>,
    ) {
        if matches!(self.phase, Phase::Frozen { .. }) {
            self.phase = Phase::Ending { because: because.into(), kill_at: None };
        } else {
            self.begin_end(attempt, now, because, None, out);
        }
        out.push(Action::Kill(attempt));
    }

    /// Returns false if it is ending already.
    fn begin_end<C>(
        &mut self,
        attempt: AttemptId,
        now: Instant,
        because: Outcome,
        kill_at: Option<Instant>,
        out: &mut Vec<Action<C>>,
    ) -> bool {
        match self.phase {
            Phase::Ending { .. } => return false,
            Phase::Frozen { .. } => out.push(Action::Thaw(attempt)),
            // It needs CPU time to end.
            Phase::Yielding { .. } => self.set_yielding(attempt, now, false, out),
            Phase::Active { .. } => {}
        }
        out.extend(self.reclaimed.cpu.then_some(Action::StopYielding(attempt)));
        self.phase = Phase::Ending { because: because.into(), kill_at };
        true
    }

    /// An attempt that was told to end is judged by why, even if it then exits cleanly. But one that
    /// succeeds as it is evicted was never told, and has finished. And one that is out of time may
    /// spend its grace on a checkpoint, and ask to be requeued.
    #[inline]
    pub(super) fn verdict(&self, observed: Outcome) -> Outcome {
        let Phase::Ending { because, .. } = &self.phase else { return observed };
        match (&**because, &observed) {
            (Outcome::Evicted(_), Outcome::Exit(0)) | (Outcome::Timeout, Outcome::Requeued) => {
                observed
            }
            (because, _) => because.clone(),
        }
    }

    fn pending_warning(&self) -> Option<Warning> {
        self.warning.filter(|_| !self.warned)
    }
}
