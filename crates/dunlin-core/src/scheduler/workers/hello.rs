//! A link's first report, and how the scheduler catches up with a worker after a break.

use std::collections::BTreeSet;

use crate::scheduler::Scheduler;
use crate::{Ended, Hello, LinkId, Order, Started, StoredWorker, WorkerId};

impl Scheduler {
    #[cold]
    pub(crate) fn greet(&mut self, link: LinkId, hello: Hello) {
        let Some(id) = self.recognise(link, &hello) else { return };
        let Hello { takes_probes, takes_express, takes_terms, lease, running, ended, .. } = hello;
        self.end_deal();
        // Whoever sends a probe can't know when its turn will come.
        let has_end = self.workers[id].stored.ends.is_some();
        let is_probed = takes_probes
            && self.rules.policy.probes()
            && self.workers[id].stored.closes().is_none();
        self.workers.change(id, |worker| worker.is_probed = is_probed);
        self.out.hangups.extend(self.workers[id].link);
        self.workers.set_link(id, Some(link));
        (self.workers[id].last_needed, self.workers[id].has_worked) = (self.now, false);
        lease.inspect(|lease| self.renew(id, lease.sent));
        if !self.dispatchers.is_empty() && !has_end {
            self.send(id, Order::Dispatchers(self.dispatchers.clone().into()));
        }
        self.open_lane(id, takes_express);
        self.workers[id].is_watched = takes_terms && self.rules.watches;
        self.send_terms(id);
        self.arbiter.forget(id);
        self.stop_fetching(id);
        self.replan_without(id);
        self.plan.touch(id);
        self.deadlines.extend(self.unjudged.drain(..));
        if self.stopping.as_ref() == Some(&self.workers[id].stored.identity) {
            self.send_away(id);
        }
        self.catch_up(id, running, &ended);
    }

    /// Returns the worker, with its record up to date, unless it is turned away.
    fn recognise(&mut self, link: LinkId, hello: &Hello) -> Option<WorkerId> {
        let known = self.workers.identified_as(&hello.identity).map(|id| &self.workers[id]);
        if known.is_some_and(|worker| worker.newest_link > Some(link)) {
            return None;
        }
        let known = known.map(|worker| &*worker.stored);
        let same = known.filter(|stored| stored.incarnation == hello.incarnation);
        if self.is_dispatcher {
            // Who is a worker is the server's to say. This one will try again.
            let id = same.filter(|stored| !stored.is_gone).map(|stored| stored.id);
            self.out.hangups.extend(id.is_none().then_some(link));
            return id;
        }
        if hello.dispatchers.iter().any(|id| !self.dispatchers.contains_key(id)) {
            // The hello leaves out tasks that have been adopted.
            self.out.orders.push((link, Order::Dispatchers(self.dispatchers.clone().into())));
            return None;
        }
        let is_ours = |started: &Started| {
            same.is_some_and(|stored| self.placement_of(stored.id, started.attempt).is_some())
        };
        if same.is_some_and(|stored| stored.is_gone) || !hello.running.iter().all(is_ours) {
            self.out.orders.push((link, Order::Dismiss));
            return None;
        }

        let term = hello.lease.map(|lease| lease.term.unwrap_or(self.rules.lease));
        let new_id =
            || if hello.loan.is_some() { self.id_for_borrowed() } else { self.workers.next_id() };
        let stored = StoredWorker {
            id: known.map_or_else(new_id, |stored| stored.id),
            identity: hello.identity.clone(),
            name: hello.name.clone(),
            host: hello.host.clone(),
            incarnation: hello.incarnation,
            capacity: hello.capacity.clone(),
            lease: same.map_or(term, |stored| stored.lease),
            loan: hello.loan.clone(),
            ends: same.map_or(hello.ends, |stored| stored.ends),
            is_gone: false,
            is_drained: known.is_some_and(|stored| stored.is_drained),
            drain_by: known.and_then(|stored| stored.drain_by),
        };
        let id = stored.id;
        self.learn_shape(&stored);
        self.note_worker(stored);
        self.mind_stays();
        Some(id)
    }

    fn catch_up(&mut self, id: WorkerId, running: Vec<Started>, ended: &[Ended]) {
        ended.iter().for_each(|ended| self.ended(id, ended));
        let mut unheard_of: BTreeSet<_> = self.workers[id].tasks.keys().collect();
        let mut jobs = BTreeSet::new();
        for started in running {
            unheard_of.remove(&(started.attempt.job, started.attempt.task));
            jobs.insert(started.attempt.job);
            self.started(id, started);
            self.repeat_cancellation(id, started.attempt);
        }
        for (job, task) in unheard_of {
            self.returned(id, job, task);
            // If it is still here it had started, so the store has been restored from a backup.
            self.lose(id, job, task);
        }
        for job in jobs {
            if let Some(order) = self.jobs.get(&job).map(|job| job.steering()) {
                self.send(id, order);
            }
        }
    }
}
