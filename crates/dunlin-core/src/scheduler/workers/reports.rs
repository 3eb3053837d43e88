//! What workers tell the scheduler.

use crate::scheduler::Scheduler;
use crate::scheduler::jobs::live_job::Granted;
use crate::{
    AttemptId, Ended, Hello, Instant, JobId, LinkId, Order, Placement, Report, Started, TaskIndex,
    TaskState, WorkerId,
};

impl Scheduler {
    #[inline(always)]
    pub fn handle_report(&mut self, now: Instant, link: LinkId, report: &Report) {
        self.now = now;
        // These call for no pass over the queue, unless they turn out to make room.
        self.needs_dispatch |= !matches!(
            report,
            Report::Started(_)
                | Report::Room(_)
                | Report::Verdicts(..)
                | Report::Heartbeat(_)
                | Report::Traffic(_)
        );
        let Some(worker) = self.workers.on_link(link) else {
            // Anything else is from a link that was superseded.
            if let Report::Hello(hello) = report {
                self.greet(link, Hello::clone(hello));
            }
            return;
        };
        match report {
            Report::Started(started) => self.started(worker, *started),
            Report::Ended(ended) => self.ended(worker, ended),
            Report::Probing { deal, report } => self.handle_probes(worker, *deal, report),
            _ => self.handle_news(worker, report),
        }
    }

    /// The reports that don't come with every task.
    #[inline(never)]
    fn handle_news(&mut self, worker: WorkerId, report: &Report) {
        match report {
            // These three have been handled.
            Report::Started(_) | Report::Ended(_) | Report::Probing { .. } => {}
            Report::Hello(_) => {}
            Report::Returned { job, tasks } => {
                self.stop_fetching(worker);
                let held = self.workers[worker].tasks.keys();
                let held: Vec<_> =
                    held.filter(|(id, task)| id == job && tasks.contains(&task.0)).collect();
                held.into_iter().for_each(|(job, task)| self.returned(worker, job, task));
            }
            Report::MemoryShort(short) => {
                self.workers[worker].memory_short = *short;
                self.plan.touch(worker);
            }
            Report::MemoryFree(free) => {
                self.auto.iter_mut().for_each(|auto| auto.lane_mut(worker).memory_free = *free);
                self.plan.touch(worker);
            }
            Report::Gpus(free) => {
                if self.workers.set_free_gpus(worker, free) {
                    self.rearrange(worker);
                    self.plan.touch(worker);
                }
            }
            Report::Room(room) => self.note_room(worker, *room),
            Report::Verdicts(resource, verdicts) => self.note_verdicts(*resource, verdicts),
            Report::Traffic(traffic) => self.note_traffic(worker, traffic),
            Report::Leaving => self.see_off(worker),
            Report::Left => self.give_up_on(worker),
            Report::Heartbeat(sent) => self.renew(worker, *sent),
        }
    }

    #[inline]
    pub(crate) fn started(&mut self, worker: WorkerId, Started { attempt, at }: Started) {
        let AttemptId { job: id, task, number } = attempt;
        let is_news =
            |held: &&mut Granted| held.tries.attempt == number && held.holder.started.is_none();
        let held = self.workers[worker].tasks.get_mut((id, task)).filter(is_news);
        let Some((held, job)) = held.zip(self.jobs.get_mut(&id)) else { return };
        (held.holder.started, held.since) = (Some(at), at);
        job.progress.running += 1;
        job.progress.started.get_or_insert(at);
        let granted = Granted { booking: job.running_booking(), ..*held };
        let is_rebooked = held.booking != granted.booking;
        if is_rebooked {
            self.rebook(id, task, granted);
        } else {
            self.set_going(id, task, &granted, true);
        }
        if is_rebooked || !self.has_no_store {
            self.set_task(id, task, Some(TaskState::Granted(granted.tries, granted.holder)));
            self.note_change(id);
        }
    }

    #[inline]
    pub(crate) fn ended(&mut self, worker: WorkerId, ended: &Ended) {
        match self.out.orders.last_mut() {
            _ if self.has_no_store => {}
            Some((link, Order::Acknowledge(attempts)))
                if Some(*link) == self.workers[worker].link =>
            {
                attempts.push(ended.attempt);
            }
            _ => self.send(worker, Order::Acknowledge([ended.attempt].into())),
        }
        // Otherwise it is on disk already, and only the acknowledgement was lost.
        if let Some(placement) = self.placement_of(worker, ended.attempt) {
            if placement != Placement::Express {
                self.pace(worker, ended.attempt.job, ended.at - ended.started.unwrap_or_default());
            }
            let failure =
                if self.workers.do_any_end { self.judge_cut_off(worker, ended) } else { None };
            self.conclude(worker, failure.as_ref().unwrap_or(ended));
        }
    }

    pub(crate) fn returned(&mut self, worker: WorkerId, job: JobId, task: TaskIndex) {
        let held = self.workers[worker].tasks.get((job, task));
        if let Some(Granted { holder, .. }) = held.filter(|held| held.holder.started.is_none()) {
            if holder.placement == Placement::Reserve {
                self.put_off_gpu_reserve(worker);
            }
            self.take_back(worker, job, task);
        }
    }

    /// `None` unless this very attempt is on this worker.
    #[inline]
    pub(crate) fn placement_of(&self, worker: WorkerId, attempt: AttemptId) -> Option<Placement> {
        let held = self.workers[worker].tasks.get((attempt.job, attempt.task));
        held.filter(|held| held.tries.attempt == attempt.number).map(|held| held.holder.placement)
    }
}
