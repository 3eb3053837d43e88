//! Where [`Hawk`] meets the life of a job: it is told what could start, and its bindings become
//! grants like any other.

use crate::hawk::{Binding, DealtWorker, Hawk};
use crate::scheduler::Scheduler;
use crate::{Decider, JobId, Length, Order, ProbeOrder, ProbeReport, WorkerId};

impl Scheduler {
    /// Who decided on this order, and how many decisions it took. Placing a task from the
    /// scheduler's queue or by least wait is one, and so is a dispatcher's answer to a probe. An
    /// order of none is listed if it must not overtake its decider's earlier ones.
    pub fn decisions_in(&self, order: &Order) -> Option<(Decider, u32)> {
        let decider = |job| {
            let hawk = self.hawk.as_ref()?;
            let length = self.jobs.get(&job).map_or(Length::Short, |job| hawk.length_of(&job.spec));
            Some(hawk.decider_of(job, length))
        };
        let is_dispatcher = |(decider, _): &(Decider, u32)| *decider != Decider::Central;
        match order {
            Order::Grant(grant) => match (decider(grant.job), grant.tasks.len() as u32) {
                (None, tasks) => Some((Decider::Central, tasks)),
                (Some(decider), tasks) => Some((decider, tasks)).filter(is_dispatcher),
            },
            Order::Probing(ProbeOrder::Decline(job)) => {
                Some((decider(*job)?, 1)).filter(is_dispatcher)
            }
            Order::Probing(ProbeOrder::Enqueue(probe, _)) => {
                let decider = decider(probe.job)?;
                Some((decider, if decider == Decider::Central { probe.count } else { 0 }))
            }
            Order::Recall => Some((Decider::Central, 0)),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn send_probes(&mut self) {
        if self.quotas.is_some() {
            self.ease_rations();
        }
        if self.hawk.is_none() && self.rules.policy.probes() {
            self.deal();
        }
        if let Some(hawk) = &mut self.hawk {
            hawk.poll(self.now, &mut self.out.orders);
        }
    }

    /// Call this when a worker joins or leaves. The next poll opens a new deal, or makes a pass.
    pub(crate) fn end_deal(&mut self) {
        self.needs_dispatch = true;
        self.hawk = None;
    }

    /// Says how many of the job's tasks are to have probes.
    #[inline]
    pub(crate) fn tell_hawk(&mut self, id: JobId) {
        let Some((hawk, job)) = self.hawk.as_mut().zip(self.jobs.get(&id)) else { return };
        let tasks = self.quotas.as_mut().map_or(job.startable, |quotas| quotas.ration(job));
        if job.spec.gang && tasks == 0 && job.granted == 0 && hawk.tasks_left(id) > 0 {
            // Its probes would stay in the queues, and be out of order if it were placed again.
            return self.end_deal();
        }
        hawk.set_demand(id, &job.spec, tasks);
    }

    pub(crate) fn handle_probes(&mut self, worker: WorkerId, deal: u32, report: &ProbeReport) {
        if let (Some(_), ProbeReport::Ask(probe)) = (&self.quotas, report)
            && self.jobs.get(&probe.job).is_some_and(|job| self.is_over_quota(job))
        {
            self.tell_hawk(probe.job);
        }
        let Some(hawk) = self.hawk.as_mut().filter(|_| deal == self.deals) else { return };
        let binding = hawk.handle_report(self.now, worker, report, &mut self.out.orders);
        let Some(Binding { job, placement, workers }) = binding else { return };
        for &worker in &workers {
            self.grant(job, worker, placement);
        }
    }

    #[cold]
    fn deal(&mut self) {
        let members = self.workers.iter().filter(|worker| worker.is_probed && worker.is_open());
        let members = members.filter_map(|worker| {
            Some(DealtWorker {
                id: worker.id,
                link: worker.link?,
                capacity: worker.capacity.clone(),
            })
        });
        self.deals = self.deals.wrapping_add(1);
        let mut hawk = Hawk::deal(
            self.rules,
            self.is_dispatcher,
            self.deals,
            members.collect(),
            &mut self.out.orders,
        );

        for (task, held) in self.workers.iter().flat_map(|worker| worker.tasks.iter()) {
            hawk.book(held.holder.worker, task, &self.jobs[&task.0].spec, held.since);
        }
        let mut jobs: Vec<_> = self.jobs.values_mut().collect();
        jobs.sort_unstable_by_key(|job| job.rank());
        for job in jobs {
            let tasks = self.quotas.as_mut().map_or(job.startable, |quotas| quotas.ration(job));
            hawk.set_demand(job.id, &job.spec, tasks);
        }
        self.hawk = Some(hawk);
    }
}
