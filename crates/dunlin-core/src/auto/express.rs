//! The express lane: who may start on CPUs that are taken, and over whom.
//!
//! The smallest series that waits passes a task of the largest that runs, if that has at least
//! twice its work left. Both are kept in order, so a search that finds nothing ends at once.

use std::cmp::Reverse;
use std::ops::Bound;

use super::Auto;
use super::lane::{Lane, Seat};
use super::series::{Member, Series, SeriesId};

use crate::queue::{Group, Rank};
use crate::{Instant, JobId, MilliCpus, WorkerId};

/// A series may have this many tasks in lanes, and two more for each that it has finished. So a
/// large job that only looks short can't fill every lane before it is found out.
const FIRST_LANES: u64 = 100;
/// How many series and workers one search looks at, so that its cost doesn't grow with the cluster.
const SEARCH_DEPTH: usize = 100;

/// A job that wants a lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hopeful {
    pub(crate) job: JobId,
    /// Its user's, in the queue.
    pub(crate) group: Group,
    pub(crate) priority: Reverse<i32>,
    series: SeriesId,
    rank: Rank,
    now: Instant,
}

/// Why a job that lacks only CPUs doesn't take a worker's lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoLane {
    /// This job of its series is still to start.
    Follows(JobId),
    /// The lane has only these CPUs.
    TooWide(MilliCpus),
    NotSmaller,
    ProvedLong,
    Full,
    Memory,
    /// It must leave the room to a higher priority, another user, another class or a reservation.
    Others,
}

impl Auto {
    /// `None` if the worker has no lane.
    pub(crate) fn why_no_lane(&self, member: &Member, worker: WorkerId) -> Option<NoLane> {
        let lane = self.lanes.get(worker.0 as usize).filter(|lane| lane.size.0 > 0)?;
        let passer = &self.series[member.series.0];
        let is_passable =
            |seat: &Seat| passer.size_in_lane.doubled() <= self.series[seat.series.0].size_in_lane;
        Some(if let Some(first) = passer.offered.filter(|first| *first != member.job) {
            NoLane::Follows(first)
        } else if passer.work.yielding > 0 || !lane.seats.iter().any(is_passable) {
            NoLane::NotSmaller
        } else if self.is_barred(passer) {
            NoLane::ProvedLong
        } else if lane.lacking(passer.request.cpus) > lane.size.0 {
            if passer.request.cpus > lane.size { NoLane::TooWide(lane.size) } else { NoLane::Full }
        } else if passer.request.mem.0.max(1) > lane.memory_free.0 {
            NoLane::Memory
        } else {
            NoLane::Others
        })
    }

    fn is_barred(&self, passer: &Series) -> bool {
        passer.work.is_unproven() && self.sweeps.has_proved_long(passer.sweep)
    }

    /// The smallest after `passed`, if anything that runs is large enough for it to pass.
    pub(crate) fn next_hopeful(&self, now: Instant, passed: Option<Hopeful>) -> Option<Hopeful> {
        let &(largest, _) = self.hosts.last()?;
        let from = passed.map_or(Bound::Unbounded, |passed| Bound::Excluded(passed.rank));
        let (rank, (id, priority)) = self.hopefuls.heads_from(from).next()?;
        let series = &self.series[id.0];
        let hopeful =
            Hopeful { job: rank.job, group: series.user.group(), priority, series: id, rank, now };
        (series.size_in_lane.doubled() <= largest).then_some(hopeful)
    }

    /// A worker where it may pass. `fits` judges all that is not a matter of CPUs.
    pub(crate) fn find_lane(
        &mut self,
        hopeful: Hopeful,
        fits: impl Fn(&Self, WorkerId) -> bool,
    ) -> Option<WorkerId> {
        let passer = &self.series[hopeful.series.0];
        if self.is_barred(passer) {
            return None;
        }
        let least = (passer.size_in_lane.doubled(), SeriesId(0));
        let (mut next, mut budget) = (self.hosts.last().copied(), SEARCH_DEPTH);
        // The next series is often on the very worker that has just been tried.
        let mut tried = None;
        let mut suits = |auto: &Self, worker| {
            tried.replace(worker) != Some(worker)
                && auto.admits(auto.lane(worker), hopeful)
                && fits(auto, worker)
        };
        while let Some(host @ (_, id)) = next.filter(|host| *host >= least && budget > 0) {
            budget -= 1;
            if self.may_pass_user(hopeful, &self.series[id.0])
                && let Some(worker) = self.find_host(id, &mut budget, &mut suits)
            {
                let passed_task = self.series[id.0].work.known_task_time();
                let passer = &mut self.series[hopeful.series.0];
                self.sweeps.note_start(passer.sweep, &mut passer.trial, Some(passed_task));
                self.shield_from(hopeful, worker);
                return Some(worker);
            }
            next = self.hosts.range(..host).next_back().copied();
        }
        None
    }

    fn admits(&self, lane: &Lane, hopeful: Hopeful) -> bool {
        let passer = &self.series[hopeful.series.0];
        let cpus = passer.request.cpus.0;
        let cpus_of = |test: &dyn Fn(&Seat, &Series) -> bool| -> u64 {
            let seats = lane.seats.iter().filter(|seat| test(seat, &self.series[seat.series.0]));
            seats.map(|seat| seat.cpus.0).sum()
        };
        let lacking = lane.lacking(passer.request.cpus);
        let passable = || {
            cpus_of(&|seat, series| {
                passer.size_in_lane.doubled() <= series.size_in_lane && self.may_pass(hopeful, seat)
            })
        };
        // A sweep that has shown nothing yet leaves half of the lane to others.
        let leaves_half = || {
            let taken = cpus_of(&|seat, series| seat.is_in_lane && series.sweep == passer.sweep);
            taken == 0 || taken + cpus <= MilliCpus(lane.size.0 / 2).rounded_up().0
        };
        lacking <= lane.size.0
            && passer.request.mem <= lane.memory_free
            && lacking.max(1) <= passable()
            && (!passer.work.is_unproven() || leaves_half())
    }

    /// The lane is no way round fair shares, nor round a user's own priorities.
    fn may_pass(&self, hopeful: Hopeful, seat: &Seat) -> bool {
        let (passer, host) = (&self.series[hopeful.series.0], &self.series[seat.series.0]);
        // Tasks that kept passing each other would never leave a CPU for another user.
        let is_chain = seat.came_by_lane && self.users.waiting.len() > 1;
        self.may_pass_user(hopeful, host)
            && (passer.user != host.user || hopeful.priority <= seat.priority && !is_chain)
    }

    fn may_pass_user(&self, hopeful: Hopeful, host: &Series) -> bool {
        let user = self.series[hopeful.series.0].user;
        !host.is_gang && (user == host.user || self.users.may_take(hopeful.now, user, host.user))
    }

    fn shield_from(&mut self, hopeful: Hopeful, worker: WorkerId) {
        for place in 0..self.lane(worker).seats.len() {
            let seat = &self.lane(worker).seats[place];
            let is_shielded = !seat.is_in_lane && !self.may_pass(hopeful, seat);
            self.lane_mut(worker).seats[place].is_shielded = is_shielded;
        }
    }

    pub(super) fn rank_as_hopeful(&mut self, id: SeriesId) {
        let series = &mut self.series[id.0];
        // With a task yielding, it could come to have more tasks on a worker than there are CPUs.
        let may_try = self.has_lanes
            && !series.is_gang
            && series.work.yielding == 0
            && u64::from(series.in_lanes) < FIRST_LANES + 2 * series.work.finished;
        let order = series.size_in_lane.0.into();
        let first = series.ready.first().filter(|_| may_try);
        let place = first.map(|&(priority, job)| (priority, Rank { order, ..Rank::new(0, job) }));
        if place != series.as_hopeful {
            if let Some((priority, rank)) = series.as_hopeful {
                self.hopefuls.remove((series.sweep, priority), rank);
            }
            if let Some((priority, rank)) = place {
                self.hopefuls.insert((series.sweep, priority), rank, (id, priority));
            }
            series.as_hopeful = place;
        }
    }
}
