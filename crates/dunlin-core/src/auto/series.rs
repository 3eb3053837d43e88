//! A *series*: one user's unfinished jobs with the same command and request. It is scheduled as if
//! it were one array, so its jobs never overtake each other, and what one shows holds for all.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use super::Auto;
use super::fair_share::UserSlot;
use super::overdue::Passed;
use super::size::{Size, Work};
use super::sweeps::{Burst, SweepId, Trial};
use super::yielding::Contests;
use crate::queue::{Group, Rank};
use crate::{Instant, JobId, JobSpec, Prediction, Resources, UserId, WorkerId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SeriesId(pub(super) usize);

/// What jobs have in common, if they are of one series or one sweep.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Likeness {
    user: UserId,
    digest: u64,
    request: Resources,
    times: [Option<Duration>; 2],
    is_gang: bool,
    is_preemptible: bool,
    is_interactive: bool,
}

impl Likeness {
    fn of(spec: &JobSpec, digest: Option<u64>) -> Option<Self> {
        let (user, times) = (spec.origin.user, [spec.time_limit, spec.estimate]);
        digest.map(|digest| Self {
            user,
            digest,
            request: spec.request.clone(),
            times,
            is_gang: spec.gang,
            is_preemptible: spec.preemptible,
            is_interactive: spec.interactive,
        })
    }
}

/// What is known of a job beside its spec.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(crate) learned: Option<Prediction>,
    /// For a job that comes back from the store.
    pub(crate) has_run: bool,
    /// Such a job is a series by itself.
    pub(crate) is_promised: bool,
    /// Whether it could be displaced from a reserve of GPUs.
    pub(crate) is_borrower: bool,
}

/// A job's part in its series.
#[derive(Debug)]
pub(crate) struct Member {
    pub(crate) series: SeriesId,
    pub(super) priority: Reverse<i32>,
    pub(super) job: JobId,
    tasks_left: u32,
    is_ready: bool,
}

#[derive(Debug)]
pub(super) struct Series {
    likeness: Option<Likeness>,
    jobs: u32,
    pub(super) user: UserSlot,
    pub(super) burst: Burst,
    pub(super) request: Resources,
    pub(super) is_gang: bool,
    pub(super) is_promised: bool,
    pub(super) is_interactive: bool,
    pub(super) is_borrower: bool,
    pub(super) work: Work,
    /// The jobs that could start a task. Only the first is offered.
    pub(super) ready: BTreeSet<(Reverse<i32>, JobId)>,
    pub(super) offered: Option<JobId>,
    pub(super) passed: Option<Passed>,
    pub(super) review: Option<Instant>,

    /// As of its last ranking.
    pub(super) size_in_lane: Size,
    /// How many of its tasks are in lanes.
    pub(super) in_lanes: u32,
    pub(super) trial: Trial,
    /// Its place among those that want a lane, and among those that could be passed.
    pub(super) as_hopeful: Option<(Reverse<i32>, Rank)>,
    pub(super) as_host: Option<Size>,
    pub(super) hosts: VecDeque<WorkerId>,
    pub(super) contests: Contests,
}

impl Series {
    pub(super) fn may_yield(&self) -> bool {
        !self.is_promised && !self.is_interactive
    }
}

impl Auto {
    pub(crate) fn admit(
        &mut self,
        now: Instant,
        job: JobId,
        spec: &JobSpec,
        entry: Entry,
    ) -> Member {
        let likeness = Likeness::of(spec, spec.origin.command).filter(|_| !entry.is_promised);
        let known = likeness.as_ref().and_then(|likeness| self.by_likeness.get(likeness)).copied();
        let id = known.unwrap_or_else(|| self.found_series(now, spec, likeness, entry));
        let series = &mut self.series[id.0];
        series.jobs += 1;
        if entry.has_run {
            series.work.has_had_a_turn = true;
            self.sweeps.note_start(series.burst.sweep, &mut series.trial, None);
        }
        Member { series: id, priority: Reverse(spec.priority), job, tasks_left: 0, is_ready: false }
    }

    /// `tasks_left` counts those that run. [`rank`](Self::rank) the series next.
    pub(crate) fn set_demand(&mut self, member: &mut Member, tasks_left: u32, is_ready: bool) {
        let series = &mut self.series[member.series.0];
        series.work.tasks_left += u64::from(tasks_left);
        series.work.tasks_left -= u64::from(member.tasks_left);
        match (member.is_ready, is_ready) {
            (false, true) => drop(series.ready.insert((member.priority, member.job))),
            (true, false) => drop(series.ready.remove(&(member.priority, member.job))),
            _ => {}
        }
        (member.tasks_left, member.is_ready) = (tasks_left, is_ready);
    }

    /// The job must have been ranked with no demand.
    pub(crate) fn forget(&mut self, member: Member) {
        self.series[member.series.0].jobs -= 1;
        if self.series[member.series.0].jobs == 0 {
            let series = self.series.remove(member.series.0);
            series.likeness.and_then(|likeness| self.by_likeness.remove(&likeness));
            self.sweeps.leave(series.burst.sweep, series.trial);
        }
    }

    /// Its promise is over, so its tasks may yield. Rank the series next.
    pub(crate) fn make_ordinary(&mut self, member: &Member) {
        self.series[member.series.0].is_promised = false;
        if self.series[member.series.0].work.running > 0 {
            let overbooked = self.lanes.iter().zip(0..).filter(|(lane, _)| lane.excess() > 0);
            let workers: Vec<_> = overbooked.map(|(_, id)| WorkerId(id)).collect();
            workers.into_iter().for_each(|worker| self.unsettle(worker));
        }
    }

    /// The job of this one's series that is in the queue.
    pub(crate) fn head_of(&self, member: &Member) -> Option<JobId> {
        self.series[member.series.0].offered
    }

    /// Its user's, in the queue.
    pub(crate) fn group_of(&self, member: &Member) -> Group {
        self.series[member.series.0].user.group()
    }

    pub(crate) fn is_on_trial(&self, member: &Member) -> bool {
        self.series[member.series.0].work.is_on_trial()
    }

    pub(crate) fn sweep_of(&self, member: &Member) -> SweepId {
        self.series[member.series.0].burst.sweep
    }

    fn found_series(
        &mut self,
        now: Instant,
        spec: &JobSpec,
        likeness: Option<Likeness>,
        Entry { learned, is_promised, is_borrower, .. }: Entry,
    ) -> SeriesId {
        let id = SeriesId(self.series.vacant_key());
        self.by_likeness.extend(likeness.clone().map(|likeness| (likeness, id)));
        let sweep = Likeness::of(spec, spec.origin.class).filter(|_| !is_promised);
        let burst = self.sweeps.join(now, sweep);
        let learned = learned.map(|it| self.sweeps.agree_on(burst.sweep, it));
        self.series.insert(Series {
            likeness,
            jobs: 0,
            user: self.users.slot_of(spec.origin.user),
            burst,
            request: spec.request.clone(),
            is_gang: spec.gang,
            is_promised,
            is_interactive: spec.interactive,
            is_borrower,
            work: Work::new(spec, learned),
            ready: BTreeSet::new(),
            offered: None,
            passed: None,
            review: None,
            size_in_lane: Size::default(),
            in_lanes: 0,
            trial: Trial::Unstarted,
            as_hopeful: None,
            as_host: None,
            hosts: VecDeque::new(),
            contests: Contests::default(),
        });
        id
    }
}
