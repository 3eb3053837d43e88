//! What workers tell the scheduler, and how it catches up with one after a break.

use std::collections::BTreeSet;

use super::Scheduler;
use super::live_job::Granted;
use crate::{
    AttemptId, Ended, Hello, Instant, JobId, LinkId, Order, Outcome, Record, Report, Started,
    StoredWorker, TaskIndex, TaskState, WorkerId,
};

impl Scheduler {
    pub fn handle_report(&mut self, now: Instant, link: LinkId, report: Report) {
        self.now = now;
        match (report, self.workers.on_link(link)) {
            (Report::Hello(hello), None) => self.greet(link, *hello),
            // Either the link was superseded, or it has said hello before.
            (_, None) | (Report::Hello(_), _) => {}
            (Report::Started(started), Some(worker)) => self.started(worker, started),
            (Report::Ended(ended), Some(worker)) => self.ended(worker, ended),
            (Report::Returned { job, tasks }, Some(worker)) => {
                self.stop_fetching(worker);
                let range =
                    (job, TaskIndex(tasks.start))..(job, TaskIndex(tasks.end.max(tasks.start)));
                let held: Vec<_> = self.workers[worker].tasks.range(range).copied().collect();
                held.into_iter().for_each(|(job, task)| self.returned(job, task));
            }
            (Report::MemoryShort(short), Some(worker)) => self.workers[worker].memory_short = short,
            (Report::Leaving, Some(worker)) => self.workers.change(worker, |w| w.leaving = true),
        }
    }

    /// The worker keeps its tasks, since for all that is known they are still running.
    pub fn handle_disconnect(&mut self, link: LinkId) {
        if let Some(worker) = self.workers.on_link(link) {
            self.workers.set_link(worker, None);
        }
    }

    fn greet(&mut self, link: LinkId, hello: Hello) {
        let Hello { identity, name, incarnation, capacity, running, ended } = hello;
        let known = self.workers.identified_as(&identity);
        if known.is_some_and(|id| self.workers[id].newest_link > Some(link)) {
            return;
        }
        let same = known.filter(|id| self.workers[*id].stored.incarnation == incarnation);
        let is_ours =
            |started: &Started| same.is_some_and(|id| self.grant_of(id, started.attempt).is_some());
        if !running.iter().all(is_ours) {
            return self.out.orders.push((link, Order::Dismiss));
        }

        let id = known.unwrap_or(self.workers.next_id());
        if same.is_none() {
            let stored = StoredWorker { id, identity, name, incarnation, capacity };
            self.out.records.push(Record::Worker(stored.clone()));
            if known.is_some() {
                self.workers.set_link(id, None);
                self.lose_tasks_of(id);
                self.workers[id].stored = stored;
            } else {
                self.workers.register(stored);
            }
        }
        self.workers.set_link(id, Some(link));
        self.stop_fetching(id);
        if self.stopping {
            self.send_away(id);
        }

        ended.into_iter().for_each(|ended| self.ended(id, ended));
        let mut unheard_of = self.workers[id].tasks.clone();
        let mut jobs = BTreeSet::new();
        for started in running {
            unheard_of.remove(&(started.attempt.job, started.attempt.task));
            jobs.insert(started.attempt.job);
            self.started(id, started);
        }
        unheard_of.into_iter().for_each(|(job, task)| self.returned(job, task));
        for job in jobs {
            if let Some(order) = self.jobs.get(&job).map(|job| job.steering()) {
                self.send(id, order);
            }
        }
    }

    /// Any granted task may have started unseen, so each one uses up its attempt's number.
    fn lose_tasks_of(&mut self, worker: WorkerId) {
        for (job, task) in self.workers[worker].tasks.clone() {
            let Granted { tries, holder, .. } = self.jobs[&job].granted[&task];
            self.conclude(Ended {
                attempt: AttemptId { job, task, number: tries.attempt },
                started: holder.started,
                at: self.now,
                outcome: Outcome::WorkerLost,
                usage: None,
            });
        }
    }

    fn started(&mut self, worker: WorkerId, Started { attempt, at }: Started) {
        let unstarted = |granted: &Granted| granted.holder.started.is_none();
        let Some(mut granted) = self.grant_of(worker, attempt).filter(unstarted) else { return };
        let AttemptId { job: id, task, .. } = attempt;
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.progress.running += 1;
        job.progress.started.get_or_insert(at);
        (granted.holder.started, granted.since) = (Some(at), at);
        granted.booking = job.running_booking();
        self.change_grant(id, task, |old| *old = granted);
        self.set_task(id, task, Some(TaskState::Granted(granted.tries, granted.holder)));
        self.note_change(id);
    }

    fn ended(&mut self, worker: WorkerId, ended: Ended) {
        if self.workers[worker].unacknowledged.is_empty() {
            self.owed_acknowledgement.push(worker);
        }
        self.workers[worker].unacknowledged.push(ended.attempt);

        // Otherwise it is on disk already, and only the acknowledgement was lost.
        if self.grant_of(worker, ended.attempt).is_some() {
            self.pace(worker, ended.attempt.job, ended.at - ended.started.unwrap_or_default());
            self.conclude(ended);
        }
    }

    fn returned(&mut self, job: JobId, task: TaskIndex) {
        let granted = self.jobs.get(&job).and_then(|job| job.granted.get(&task));
        if granted.is_some_and(|granted| granted.holder.started.is_none()) {
            self.take_back(job, task);
        }
    }

    /// The grant, if this very attempt is on this worker.
    fn grant_of(&self, worker: WorkerId, attempt: AttemptId) -> Option<Granted> {
        let granted = *self.jobs.get(&attempt.job)?.granted.get(&attempt.task)?;
        (granted.holder.worker == worker && granted.tries.attempt == attempt.number)
            .then_some(granted)
    }
}
