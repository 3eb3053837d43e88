//! Where the policies meet the queue: each is told what a job could start and what its tasks have
//! done, and gives it a place.

use std::collections::BTreeMap;
use std::mem;

use crate::auto::{Ranking, SeriesId};
use crate::queue::{Group, Rank};
use crate::scheduler::Scheduler;
use crate::scheduler::jobs::live_job::LiveJob;
use crate::tyrex::Tyrex;
use crate::{JobId, JobSpec, MilliCpus, Policy};

/// That of a job's group, that of the job which stands for it, and its own.
pub(crate) type Place = (Option<usize>, Rank, Rank);

impl Scheduler {
    /// Has the job's progress recorded at the next poll, and tells the policy what it could start.
    #[inline(always)]
    pub(crate) fn note_change(&mut self, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        if !self.has_no_store && !mem::replace(&mut job.changed, true) {
            self.changed.push(id);
        }
        let tasks = job.grantable();
        if tasks != job.startable
            || job.is_planned
            || matches!(self.rules.policy, Policy::Auto | Policy::Fair)
        {
            self.set_startable(id, tasks);
        }
    }

    /// Call this before a job's spec changes, and [`settle`](Self::settle) after. Its probes keep
    /// their places, unless it is to become long.
    pub(crate) fn unqueue_for_change(&mut self, id: JobId, new: &JobSpec) {
        self.set_rank(id, None);
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.startable = 0;
        self.needs_dispatch = true;
        // Its running tasks' ends are about to move.
        self.workers.version += 1;
        if let Some(hawk) = &mut self.hawk
            && hawk.length_of(new) != hawk.length_of(&job.spec)
        {
            hawk.set_demand(id, &job.spec, 0);
        }
    }

    /// Tells the policy how many tasks the job could start.
    pub(crate) fn set_startable(&mut self, id: JobId, tasks: u32) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        // The plan starts a promised job's tasks, so it offers the queue none.
        self.to_replan.extend(job.is_planned.then_some(id));
        let tasks = if job.is_planned { 0 } else { tasks };
        self.needs_dispatch |= mem::replace(&mut job.startable, tasks) != tasks;
        let tasks_left =
            job.granted + if job.progress.closed.is_none() { job.waiting() } else { 0 };
        if let Some((auto, member)) = self.auto.as_mut().zip(job.member.as_mut()) {
            auto.set_demand(member, tasks_left, tasks > 0);
            let series = member.series;
            return self.rank_series(series);
        }
        let rank = (tasks > 0).then(|| match (&self.tyrex, self.rules.policy) {
            (Some(tyrex), _) => tyrex.rank(job.rank()),
            (None, Policy::Fair) => Rank { order: job.granted.into(), ..job.rank() },
            (None, _) => job.rank(),
        });
        if rank != job.queued_as {
            self.set_rank(id, rank);
        }
        if self.hawk.is_some() {
            self.tell_hawk(id);
        }
    }

    pub(crate) fn move_between_partitions(&mut self) {
        let Some(tyrex) = &mut self.tyrex else { return };
        for id in tyrex.move_jobs() {
            self.set_startable(id, self.jobs[&id].startable);
        }
    }

    /// Ranks what time, or the express lane, has changed.
    pub(crate) fn rerank_stale(&mut self) {
        self.needs_dispatch |= self.auto.as_mut().is_some_and(|auto| auto.note_stall(self.now));
        while let Some(series) = self.auto.as_mut().and_then(|auto| auto.next_stale(self.now)) {
            self.needs_dispatch = true;
            self.rank_series(series);
        }
    }

    pub(crate) fn promote_overdue(&mut self) {
        while let Some(series) = self.auto.as_mut().and_then(|auto| auto.find_overdue(self.now)) {
            self.rank_series(series);
        }
    }

    /// Puts the queue's groups in the order that they are to be served in.
    pub(crate) fn order_groups(&mut self) {
        if let Some(auto) = &self.auto {
            auto.order_groups(self.now, &mut self.queue.groups);
        } else if self.tyrex.is_some() {
            self.queue.groups = self.open_partitions();
        }
    }

    /// Tells where a job stands among all that could start a task. It is not for dispatch.
    pub(crate) fn places_in_queue(&self) -> impl Fn(&LiveJob) -> Option<Place> {
        let mut groups = Vec::new();
        self.auto.iter().for_each(|auto| auto.order_groups(self.now, &mut groups));
        let places: BTreeMap<_, _> = groups.into_iter().zip(0..).collect();
        move |job| {
            let head =
                self.auto.as_ref().zip(job.member.as_ref()).and_then(|(auto, it)| auto.head_of(it));
            let rank = self.jobs[&head.unwrap_or(job.id)].queued_as?;
            Some((places.get(&rank.group).copied(), rank, job.rank()))
        }
    }

    /// Whether a grant to the job of this rank has put another before those that were `passed`.
    pub(crate) fn has_reordered(&mut self, rank: Rank, passed: Option<Rank>) -> bool {
        if self.tyrex.is_some() {
            self.order_groups();
            return true;
        }
        let Some((auto, passed)) = self.auto.as_ref().zip(passed) else { return false };
        let head = self.jobs[&rank.job].member.as_ref().and_then(|member| auto.head_of(member));
        let next = head.and_then(|job| self.jobs[&job].queued_as);
        next.is_some_and(|next| next.group == passed.group && next < passed)
    }

    /// Those with room for their first job. The older job's goes first, so that a wide one can't
    /// be starved by the other partition.
    fn open_partitions(&self) -> Vec<Group> {
        let has_room = |rank: &Rank| {
            let (job, total) = (&self.jobs[&rank.job], self.workers.total.cpus);
            let cpus = MilliCpus(job.spec.request.cpus.0 * u64::from(job.tasks_at_once()));
            self.tyrex.as_ref().is_some_and(|tyrex| tyrex.has_room(rank.group, cpus, total))
        };
        let firsts = Tyrex::GROUPS.into_iter().filter_map(|group| self.queue.first_in(group));
        let mut firsts: Vec<_> = firsts.filter(has_room).collect();
        firsts.sort_unstable_by_key(|rank| (rank.priority, rank.job));
        firsts.into_iter().map(|rank| rank.group).collect()
    }

    fn rank_series(&mut self, series: SeriesId) {
        let Some(auto) = &mut self.auto else { return };
        let Ranking { replaced, head } = auto.rank(self.now, series);
        replaced.inspect(|job| self.set_rank(*job, None));
        head.inspect(|rank| self.set_rank(rank.job, head));
    }

    pub(crate) fn set_rank(&mut self, id: JobId, rank: Option<Rank>) {
        let stay = if self.minds_stays { self.order_of_stay(id) } else { 0 };
        let Some(job) = self.jobs.get_mut(&id).filter(|job| job.queued_as != rank) else { return };
        job.queued_as.inspect(|old| self.queue.remove(*old, &job.spec, job.queued_for_stay));
        job.queued_as = rank.inspect(|new| self.queue.insert(*new, &job.spec, stay));
        job.queued_for_stay = stay;
        self.needs_dispatch = true;
    }
}
