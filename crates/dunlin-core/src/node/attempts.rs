//! Starting and steering a node's attempts, with their bookings and timers kept in step.

use std::ops::Range;
use std::time::Duration;

use super::running::Running;
use super::{Action, Cold, Node, NodeEffects};
use crate::{
    Admission, AttemptId, Grant, Instant, Interruption, JobId, Load, Mode, Outcome, Report,
    Started, TaskIndex,
};

impl<C: Clone> Node<C> {
    /// Returns the tasks that didn't.
    pub(super) fn start_what_fits(
        &mut self,
        now: Instant,
        grant: &Grant<C>,
        is_long: bool,
        out: &mut NodeEffects<C>,
    ) -> Range<u32> {
        let mut tasks = grant.tasks.clone();
        while !tasks.is_empty()
            && self.admits(grant)
            && let Some(task) = tasks.next()
        {
            let attempt =
                AttemptId { job: grant.job, task: TaskIndex(task), number: grant.attempt };
            let gpus = match grant.request.gpus {
                0 => Vec::new(),
                _ => self.take_gpus(&grant.request, &mut out.reports),
            };
            self.running.insert(attempt, Running::new(now, grant, gpus.clone(), is_long));
            self.book(attempt);
            let (request, command) = (grant.request.clone(), grant.command.clone());
            let reclaimed = grant.admission.reclaimed();
            out.actions.push(Action::Start { attempt, request, reclaimed, gpus, command });
            if self.is_watching {
                out.actions.extend(reclaimed.cpu.then_some(Action::Yield(attempt)));
                self.watch_start(now, attempt, grant, out);
            }
            out.reports.push(Report::Started(Started { attempt, at: now }));
        }
        tasks
    }

    fn admits(&self, grant: &Grant<C>) -> bool {
        if grant.admission == Admission::Now && grant.request.gpus == 0 {
            self.room.admits(&grant.request)
        } else {
            self.admits_on_terms(grant)
        }
    }

    #[inline(never)]
    fn admits_on_terms(&self, grant: &Grant<C>) -> bool {
        let (mut request, unreserved) = (&grant.request, &mut None);
        // The reserve is the scheduler's to judge, whose terms may have changed since our tasks started.
        if request.gpus > 0 && grant.admission != Admission::Ahead {
            let copy = unreserved.insert(request.clone());
            copy.named.set_long_gpus(None);
            request = copy;
        }
        match grant.admission {
            Admission::Now | Admission::Ahead => self.room.admits(request),
            Admission::Express { cpus } => {
                (request.mem.0 == 0 || self.cold.memory_free.is_none_or(|free| request.mem <= free))
                    && self.room.admits_on_top(request, cpus)
            }
            Admission::Reclaiming(reclaimed) => {
                let expected = grant.expected.as_ref().map_or(Load::of(request), |it| it.peak);
                self.room.admits(&reclaimed.booked(request.clone()))
                    && self.predicted_room().is_some_and(|room| reclaimed.fits(expected, room))
            }
        }
    }

    #[cold]
    pub(super) fn steer(
        &mut self,
        now: Instant,
        job: JobId,
        mode: Mode,
        time_limit: Option<Duration>,
        out: &mut NodeEffects<C>,
    ) {
        if self.queue.iter().chain(&self.claims).any(|grant| grant.job == job) {
            self.give_back_all(out);
        }
        let of_job = self.running.keys().filter(|attempt| attempt.job == job);
        let is_lapsed = self.room.is_lapsed;
        for attempt in of_job.collect::<Vec<_>>() {
            self.change(attempt, |run| {
                run.set_time_limit(time_limit);
                run.suspended = mode == Mode::Suspend;
                run.set_frozen(attempt, now, run.suspended || is_lapsed, &mut out.actions);
            });
            if mode == Mode::Cancel {
                self.end(now, attempt, Outcome::Cancelled, out);
            }
        }
    }

    #[cold]
    pub(super) fn interrupt(
        &mut self,
        now: Instant,
        attempt: AttemptId,
        with: Interruption,
        out: &mut NodeEffects<C>,
    ) {
        match with {
            _ if self.running.get(attempt).is_none() => self.give_back_all(out),
            Interruption::Cancel => self.end(now, attempt, Outcome::Cancelled, out),
            Interruption::Requeue => self.end(now, attempt, Outcome::Requeued, out),
            Interruption::Signal(signal, to) => {
                out.actions.push(Action::Signal(attempt, signal, to))
            }
        }
    }

    /// Whether it has been told to end, so that how it exits changes nothing.
    pub fn is_ending(&self, attempt: AttemptId) -> bool {
        self.running.get(attempt).is_some_and(Running::is_ending)
    }

    /// Ends an attempt whose terminal nobody has come back to.
    pub fn hang_up(&mut self, now: Instant, attempt: AttemptId, out: &mut NodeEffects<C>) {
        const SIGHUP: i32 = 1;
        self.end(now, attempt, Outcome::Signal(SIGHUP), out);
    }

    /// It starts nothing more, and ends the tasks that still run by then.
    pub fn drain_until(&mut self, end: Instant, out: &mut NodeEffects<C>) {
        (self.room.leaving, self.cold.ends) = (true, self.cold.ends.min(end));
        out.reports.push(Report::Leaving);
        self.probes.forget(&mut self.room);
        self.give_back_all(out);
    }

    #[cold]
    pub(super) fn leave(&mut self, now: Instant, out: &mut NodeEffects<C>) {
        self.drain_until(now, out);
        self.cold.ends = Instant::NEVER;
        for attempt in self.running.keys().collect::<Vec<_>>() {
            self.end(now, attempt, Outcome::WorkerLost, out);
        }
    }

    /// An attempt whose task may be running elsewhere by now gets no grace.
    fn end(&mut self, now: Instant, attempt: AttemptId, why: Outcome, out: &mut NodeEffects<C>) {
        let grace = (!self.room.is_lapsed && !self.dismissed).then_some(self.cold.grace);
        self.change(attempt, |run| match grace {
            Some(grace) => run.terminate(attempt, now, grace, why, &mut out.actions),
            None => run.kill(attempt, now, why, &mut out.actions),
        });
    }

    /// Changes an attempt, and keeps its booking and timer in step.
    pub(super) fn change(&mut self, attempt: AttemptId, change: impl FnOnce(&mut Running)) {
        self.unbook(attempt).map(change);
        self.book(attempt);
    }

    #[inline(always)]
    pub(super) fn book(&mut self, attempt: AttemptId) {
        let Some(run) = self.running.get(attempt) else { return };
        self.room.book(&run.booking(), run.is_long);
        if run.suspended {
            **self.room.suspended.get_or_insert_default() += &run.booking();
        }
        if let Some(due) = run.timer() {
            self.cold.set_timer(due, attempt);
        }
    }

    #[inline(always)]
    pub(super) fn unbook(&mut self, attempt: AttemptId) -> Option<&mut Running> {
        let run = self.running.get_mut(attempt)?;
        self.room.release(&run.booking(), run.is_long);
        if run.suspended {
            **self.room.suspended.get_or_insert_default() -= &run.booking();
        }
        if let Some(due) = run.timer() {
            self.cold.clear_timer(due, attempt);
        }
        Some(run)
    }
}

impl Cold {
    #[inline(never)]
    fn set_timer(&mut self, due: Instant, attempt: AttemptId) {
        self.timers.insert((due, attempt));
    }

    #[inline(never)]
    fn clear_timer(&mut self, due: Instant, attempt: AttemptId) {
        self.timers.remove(&(due, attempt));
    }
}
