//! `auto`, the default policy. In order of precedence:
//!
//! 1. Promises hold. That is [`mrm`](crate::mrm)'s work; here a promised task only never yields.
//! 2. Nobody starves (`overdue`).
//! 3. Users share fairly (`fair_share`).
//! 4. A user's job with least work left goes first (`size`), and jobs alike go in order (`series`).
//! 5. Short work has a lane on every worker (`express`, `passing`, `yielding`, `sweeps` and
//!    `stall`, with their books in `lane` and `hosts`). This is Hawk's reserve and Tyrex's first
//!    partition, without their idle CPUs.
//!
//! It gives ranks and chooses workers, and the scheduler does the granting. None of it is stored.

mod express;
mod fair_share;
mod hosts;
mod lane;
mod overdue;
mod passing;
mod series;
mod size;
mod stall;
mod sweeps;
mod yielding;

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::mem;
use std::time::Duration;

use rustc_hash::FxHashMap;
use slab::Slab;

pub(crate) use self::express::Search;
use self::fair_share::Users;
use self::lane::Lane;
pub use self::passing::NoLane;
pub(crate) use self::series::{Entry, Member, SeriesId};
use self::series::{Likeness, Series};
use self::size::Size;
use self::stall::Stall;
use self::sweeps::{Burst, Sweeps};
pub use self::yielding::{WEIGHT_RATIO, Yield};
use crate::queue::{Group, Lines, Rank};
use crate::{Allowances, Holder, Instant, JobId, Placement, UserId, WorkerId};

pub(crate) const OVERDUE: Group = Group(0);

#[derive(Debug, Default)]
pub(crate) struct Auto {
    series: Slab<Series>,
    by_likeness: FxHashMap<Likeness, SeriesId>,
    sweeps: Sweeps,
    users: Users,
    /// How many tasks have been granted.
    starts: u64,
    /// By worker.
    lanes: Vec<Lane>,
    has_lanes: bool,
    by_size: bool,
    /// The series that want a lane, smallest first, in a line for each burst and priority.
    hopefuls: Lines<(Burst, Reverse<i32>), (SeriesId, Reverse<i32>)>,
    /// The series that may have a task to be passed.
    hosts: BTreeSet<(Size, SeriesId)>,
    /// The workers whose yielders are to be chosen again.
    unsettled: Vec<WorkerId>,
    stall: Stall,
    /// When series grow a size. An entry counts only if its series still names that time.
    reviews: BinaryHeap<Reverse<(Instant, SeriesId)>>,
    /// Series that are to be ranked, for other reasons than a change to one of their jobs.
    stale: Vec<SeriesId>,
}

/// What is to change in the queue, for one series.
pub(crate) struct Ranking {
    pub(crate) replaced: Option<JobId>,
    pub(crate) head: Option<Rank>,
}

impl Auto {
    pub(crate) fn new(allowances: Allowances, by_size: bool) -> Self {
        let mut auto = Self { by_size, ..Self::default() };
        auto.users.allowances = allowances;
        auto
    }

    /// Brings all the series' places up to date, and returns the one that the queue keeps.
    pub(crate) fn rank(&mut self, now: Instant, id: SeriesId) -> Ranking {
        let first = self.series[id.0].ready.first().copied();
        self.track_wait(now, id, first.map(|(priority, _)| priority));
        let series = &mut self.series[id.0];
        series.work.advance(now);
        let size = series.work.size();
        series.size_in_lane = series.work.size_in_lane();
        if let Some(due) = series.work.outgrows(series.size_in_lane.min(size))
            && series.review.is_none_or(|review| due < review)
        {
            series.review = Some(due);
            self.reviews.push(Reverse((due, id)));
        }

        let overdue = self.users[series.user].waiting.overdue.filter(|(overdue, _)| *overdue == id);
        let order = if self.by_size { size.0.into() } else { 0 };
        let head = first.map(|(priority, job)| match overdue {
            Some((_, since)) => Rank { group: OVERDUE, order: since.0, ..Rank::new(0, job) },
            None => Rank { group: series.user.group(), priority, order, job },
        });
        let offered = head.map(|rank| rank.job);
        let replaced =
            mem::replace(&mut series.offered, offered).filter(|old| Some(*old) != offered);
        self.sweeps.judge(series.burst.sweep, &mut series.trial, series.work.age(), false);
        self.rank_as_hopeful(id, size);
        self.rank_as_host(id);
        self.reopen_contests(id);
        Ranking { replaced, head }
    }

    /// The next series whose rank time or the lane has changed. Rank it before calling again.
    pub(crate) fn next_stale(&mut self, now: Instant) -> Option<SeriesId> {
        if self.reviews.len() > 2 * self.series.len() + 1000 {
            let is_live =
                |due, id: SeriesId| self.series.get(id.0).is_some_and(|it| it.review == Some(due));
            self.reviews.retain(|&Reverse((due, id))| is_live(due, id));
        }
        while let Some(id) = self.stale.pop() {
            if self.series.contains(id.0) {
                return Some(id);
            }
        }
        while let Some(&Reverse((due, id))) = self.reviews.peek().filter(|next| next.0.0 <= now) {
            self.reviews.pop();
            if self.series.get_mut(id.0).and_then(|it| it.review.take_if(|at| *at == due)).is_some()
            {
                return Some(id);
            }
        }
        None
    }

    /// While nothing waits or yields, reviews can wait for the next event.
    pub(crate) fn next_review(&self) -> Option<Instant> {
        let (waits, yields) = (!self.users.waiting.is_empty(), self.stall.overbooked_workers > 0);
        let growth = self.reviews.peek().filter(|_| waits || yields).map(|Reverse((due, _))| *due);
        growth.into_iter().chain(self.stall.due.filter(|_| waits && yields)).min()
    }

    pub(crate) fn order_groups(&self, now: Instant, groups: &mut Vec<Group>) {
        groups.clear();
        groups.push(OVERDUE);
        self.users.order(now, groups);
    }

    pub(crate) fn recent_use(&self, now: Instant, user: UserId) -> f64 {
        self.users.unweighted_use(now, user)
    }

    pub(crate) fn note_start(
        &mut self,
        now: Instant,
        member: &Member,
        Holder { worker, placement, .. }: Holder,
    ) {
        self.put_off_stall(now, worker);
        self.starts += 1;
        let series = &mut self.series[member.series.0];
        series.work.has_had_a_turn |= placement != Placement::Express;
        self.sweeps.note_start(series.burst.sweep, &mut series.trial, None);
        self.restart_wait(now, member.series);
    }

    /// A task of it was evicted after this long, which is not to count against its user.
    pub(crate) fn refund(&mut self, now: Instant, member: &Member, runtime: Duration) {
        let Series { user, request, .. } = &self.series[member.series.0];
        self.users.refund(now, *user, request, runtime);
    }

    /// `runtime` is what a task of it would have taken without yielding.
    pub(crate) fn learn(&mut self, member: &Member, runtime: Duration) {
        let series = &mut self.series[member.series.0];
        self.sweeps.judge(series.burst.sweep, &mut series.trial, runtime, true);
        series.work.learn(runtime);
    }
}
