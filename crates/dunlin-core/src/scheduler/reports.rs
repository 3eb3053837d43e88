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
                let held = self.workers[worker].tasks.keys();
                let held: Vec<_> =
                    held.filter(|(id, task)| *id == job && tasks.contains(&task.0)).collect();
                held.into_iter().for_each(|(job, task)| self.returned(job, task));
            }
            (Report::MemoryShort(short), Some(worker)) => self.workers[worker].memory_short = short,
            (Report::Leaving, Some(worker)) => self.see_off(worker),
            (Report::Probing { deal, report }, Some(worker)) => {
                self.handle_probes(worker, deal, report)
            }
        }
    }

    /// The worker keeps its tasks, since for all that is known they are still running.
    pub fn handle_disconnect(&mut self, link: LinkId) {
        if let Some(worker) = self.workers.on_link(link) {
            self.workers.set_link(worker, None);
            self.end_deal();
        }
    }

    fn greet(&mut self, link: LinkId, hello: Hello) {
        let Hello { identity, name, incarnation, capacity, takes_probes, running, ended } = hello;
        let known = self.workers.identified_as(&identity);
        if known.is_some_and(|id| self.workers[id].newest_link > Some(link)) {
            return;
        }
        let same = known.filter(|id| self.workers[*id].incarnation == incarnation);
        let is_ours =
            |started: &Started| same.is_some_and(|id| self.is_granted(id, started.attempt));
        if !running.iter().all(is_ours) {
            return self.out.orders.push((link, Order::Dismiss));
        }

        self.end_deal();
        let id = known.unwrap_or(self.workers.next_id());
        if same.is_none() {
            let stored = StoredWorker { id, identity, name, incarnation, capacity };
            self.out.records.push(Record::Worker(stored.clone()));
            if known.is_some() {
                self.workers.set_link(id, None);
                self.lose_tasks_of(id);
                let worker = &mut self.workers[id];
                (worker.name, worker.capacity) = (stored.name, stored.capacity);
                worker.incarnation = incarnation;
            } else {
                self.workers.register(stored);
            }
        }
        let is_probed = takes_probes && self.rules.policy.probes();
        self.workers.change(id, |worker| worker.is_probed = is_probed);
        self.workers.set_link(id, Some(link));
        self.stop_fetching(id);
        if self.stopping {
            self.send_away(id);
        }

        ended.into_iter().for_each(|ended| self.ended(id, ended));
        let mut unheard_of: BTreeSet<_> = self.workers[id].tasks.keys().collect();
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
        for (job, task) in self.workers[worker].tasks.keys().collect::<Vec<_>>() {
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
        let AttemptId { job: id, task, .. } = attempt;
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let is_news =
            |held: &&mut Granted| held.is(worker, attempt) && held.holder.started.is_none();
        let Some(granted) = job.granted.get_mut(&task).filter(is_news) else { return };
        (granted.holder.started, granted.since) = (Some(at), at);
        let (granted, booking) = (*granted, job.running_booking());
        job.progress.running += 1;
        job.progress.started.get_or_insert(at);
        if granted.booking != booking {
            self.rebook(id, task, booking, at);
        }
        self.set_task(id, task, Some(TaskState::Granted(granted.tries, granted.holder)));
        self.note_change(id);
    }

    fn ended(&mut self, worker: WorkerId, ended: Ended) {
        if self.workers[worker].unacknowledged.is_empty() {
            self.owed_acknowledgement.push(worker);
        }
        self.workers[worker].unacknowledged.push(ended.attempt);

        // Otherwise it is on disk already, and only the acknowledgement was lost.
        if self.is_granted(worker, ended.attempt) {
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

    fn is_granted(&self, worker: WorkerId, attempt: AttemptId) -> bool {
        let granted = self.jobs.get(&attempt.job).and_then(|job| job.granted.get(&attempt.task));
        granted.is_some_and(|granted| granted.is(worker, attempt))
    }
}
