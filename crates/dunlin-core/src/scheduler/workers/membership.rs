//! How workers come and go: broken links, leases, drains and stops.

use std::time::Duration;

use crate::lease::Lapse;
use crate::scheduler::Scheduler;
use crate::scheduler::jobs::live_job::Granted;
use crate::{
    AttemptId, Ended, Incarnation, Instant, JobId, LinkId, Order, Outcome, Record, StoredWorker,
    TaskIndex, WorkerId,
};

impl Scheduler {
    /// The worker keeps its tasks, since for all that is known they are still running.
    pub fn handle_disconnect(&mut self, link: LinkId) {
        if let Some(worker) = self.workers.on_link(link) {
            self.workers.set_link(worker, None);
            self.workers[worker].has_hung_up = true;
            self.rearrange(worker);
        }
    }

    /// Counts `elapsed` against the leases of silent workers. Call it every second or so. It must
    /// not overstate the time since the last call, and should leave out any in which no heartbeat
    /// could have been heard.
    pub fn pass_time(&mut self, now: Instant, elapsed: Duration) {
        self.now = now;
        for (id, lapse) in self.lessor.pass(elapsed) {
            match lapse {
                Lapse::Silent => self.hang_up(id),
                Lapse::Expired => self.give_up_on(id),
            }
        }
    }

    /// For one that is restored by a server that has been active all along, so that leases don't
    /// start again each time.
    pub fn continue_leases_of(&mut self, earlier: &Self) {
        self.lessor.continue_from(&earlier.lessor);
    }

    /// A drained worker finishes its tasks, and gets only those that should end `by` a time, if one
    /// is given. Undraining also ends a quarantine.
    /// Returns how many workers have the name.
    pub fn set_drained(
        &mut self,
        now: Instant,
        name: &str,
        is_drained: bool,
        by: Option<Instant>,
    ) -> usize {
        let drain_by = by.filter(|_| is_drained);
        self.now = now;
        let named = self.workers.iter().map(|it| &*it.stored).filter(|it| it.name == name);
        let named: Vec<_> =
            named.map(|it| StoredWorker { is_drained, drain_by, ..it.clone() }).collect();
        for stored in &named {
            self.pardon(stored.id);
            self.note_worker(stored.clone());
        }
        self.mind_stays();
        named.len()
    }

    /// Tells the server's own worker, now or when it connects, to end its tasks and stop. They are
    /// requeued.
    pub fn stop(&mut self, own_worker: &str) {
        self.stopping = Some(own_worker.into());
        self.workers.identified_as(own_worker).inspect(|id| self.send_away(*id));
    }

    pub(crate) fn send_away(&mut self, id: WorkerId) {
        self.send(id, Order::Leave);
        self.see_off(id);
    }

    pub(crate) fn see_off(&mut self, id: WorkerId) {
        self.workers.change(id, |worker| worker.leaving = true);
        self.rearrange(id);
    }

    pub(crate) fn renew(&mut self, id: WorkerId, sent: Instant) {
        if let Some(term) = self.workers[id].stored.lease.filter(|_| !self.is_dispatcher) {
            self.lessor.renew(id, term);
            self.send(id, Order::Renew { sent, term });
        }
    }

    /// None of this incarnation's tasks runs, or ever will again.
    pub(crate) fn give_up_on(&mut self, id: WorkerId) {
        let stored = *self.workers[id].stored.clone();
        // A borrowed worker never comes back.
        let is_drained = stored.is_drained && stored.loan.is_none();
        let drain_by = stored.drain_by.filter(|_| is_drained);
        self.note_worker(StoredWorker { is_gone: true, is_drained, drain_by, ..stored });
    }

    /// Records what is new about a worker, and acts on it.
    pub(crate) fn note_worker(&mut self, stored: StoredWorker) {
        let id = stored.id;
        let old = (id < self.workers.next_id()).then(|| &*self.workers[id].stored);
        if old == Some(&stored) {
            return;
        }
        if !self.is_dispatcher && !self.has_no_store {
            self.out.records.push(Record::Worker(stored.clone()));
        }
        let Some(old) = old else { return self.workers.register(stored) };
        let is_retimed = stored.drain_by != old.drain_by;
        if stored.is_gone
            || (stored.incarnation, &stored.identity) != (old.incarnation, &old.identity)
        {
            self.hang_up(id);
            self.lessor.end(id);
            self.arbiter.forget(id);
            self.lose_tasks_of(id, None);
            self.pardon(id);
            self.deadlines.extend(self.unjudged.drain(..));
        }
        self.workers.replace(stored);
        self.open_or_close(id);
        if is_retimed {
            // A worker with such a time is not probed, and a new link is what empties its queue.
            if self.rules.policy.probes() {
                self.hang_up(id);
            }
            self.recall(id);
            self.rearrange(id);
            self.plan.touch(id);
        }
    }

    /// Call this when a worker's drain or quarantine may have changed.
    pub(crate) fn open_or_close(&mut self, id: WorkerId) {
        let stored = &self.workers[id].stored;
        let is_closed = stored.is_shut()
            || stored.is_drained && self.is_dispatcher
            || self.quarantine.holds(id);
        if is_closed != self.workers[id].is_closed {
            self.workers.change(id, |worker| worker.is_closed = is_closed);
            if self.workers[id].pipeline.len() > 0 {
                self.recall(id);
            }
            self.rearrange(id);
            self.plan.touch(id);
        }
    }

    fn hang_up(&mut self, id: WorkerId) {
        if let Some(link) = self.workers[id].link {
            self.out.hangups.push(link);
            self.handle_disconnect(link);
            self.workers[id].has_hung_up = false;
        }
    }

    pub(crate) fn rearrange(&mut self, id: WorkerId) {
        self.replan_without(id);
        self.end_deal();
    }

    /// After a restore: gives up the tasks whose incarnation is not the worker's living one.
    pub(crate) fn lose_orphans_of(&mut self, worker: WorkerId) {
        let stored = &self.workers[worker].stored;
        self.lose_tasks_of(worker, (!stored.is_gone).then_some(stored.incarnation));
    }

    fn lose_tasks_of(&mut self, worker: WorkerId, spared: Option<Incarnation>) {
        let held = self.workers[worker].tasks.iter();
        let lost = held.filter(|(_, held)| Some(held.holder.incarnation) != spared);
        for (job, task) in lost.map(|(task, _)| task).collect::<Vec<_>>() {
            self.lose(worker, job, task);
        }
    }

    /// If the worker has it. It may have started unseen, so it uses up its attempt's number.
    pub(crate) fn lose(&mut self, worker: WorkerId, job: JobId, task: TaskIndex) {
        let Some(&Granted { tries, holder, .. }) = self.workers[worker].tasks.get((job, task))
        else {
            return;
        };
        let attempt = AttemptId { job, task, number: tries.attempt };
        let (started, outcome) = (holder.started, Outcome::WorkerLost);
        let (at, yielded) = (self.now, Duration::ZERO);
        self.conclude(worker, &Ended { attempt, started, at, yielded, outcome, usage: None });
    }
}
