//! Which tasks yield, while a worker's CPUs are overbooked.
//!
//! Of the passers and those that they passed, the tasks of the largest series do. A passer counts
//! double, so it keeps its CPU only for as long as it is much smaller than the task that it passed.
//! A yielding task still has its share by weight, so it can't starve.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::mem;

use smallvec::SmallVec;

use super::Auto;
use super::hosts::prune;
use super::lane::{Lane, Role, Seat};
use super::series::{Series, SeriesId};
use super::size::Size;
use crate::{AttemptId, Instant, JobId, TaskIndex, WorkerId};

/// A yielding task's CPU weight is this many times lower. At the least weight that Linux allows,
/// a task's own heartbeats run seconds late.
pub const WEIGHT_RATIO: u64 = 10;

/// A task that is yielding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Yield {
    pub task: TaskIndex,
    pub to: JobId,
    pub since: Instant,
}

/// The overbooked workers where a series has a task, among some where it no longer has.
#[derive(Debug)]
pub(super) struct Contests {
    workers: VecDeque<WorkerId>,
    /// Their yielders stand while its size is within these.
    floor: u16,
    ceiling: u16,
}

impl Default for Contests {
    fn default() -> Self {
        Self { workers: VecDeque::new(), floor: 0, ceiling: u16::MAX }
    }
}

impl Contests {
    /// The steps by which it may cross the line, so that two of a size don't keep changing places.
    const SLACK: u16 = 2;

    fn enter(&mut self, worker: WorkerId, line: u16, yields: bool) {
        if yields {
            self.floor = self.floor.max(line.saturating_sub(Self::SLACK));
        } else {
            self.ceiling = self.ceiling.min(line + Self::SLACK);
        }
        if self.workers.back() != Some(&worker) {
            self.workers.push_back(worker);
        }
    }
}

impl Seat {
    fn handicap(&self) -> u16 {
        if self.is_passer() { Size::DOUBLING } else { 0 }
    }
}

impl Auto {
    pub(super) fn unsettle(&mut self, worker: WorkerId) {
        if !mem::replace(&mut self.lane_mut(worker).is_unsettled, true) {
            self.unsettled.push(worker);
        }
    }

    /// Chooses the yielders of the workers that have changed, until one has to be told them.
    pub(crate) fn settle(&mut self, now: Instant) -> Option<(WorkerId, SmallVec<[AttemptId; 1]>)> {
        while let Some(worker) = self.unsettled.pop() {
            let lane = &mut self.lanes[worker.0 as usize];
            lane.is_unsettled = false;
            let has_promised = || lane.seats.iter().any(|it| self.series[it.series.0].is_promised);
            let is_overbooked = lane.booked > lane.capacity && (lane.size.0 > 0 || has_promised());
            if mem::replace(&mut lane.is_overbooked, is_overbooked) != is_overbooked {
                self.note_overbooked(worker, is_overbooked);
            }
            self.list_as_host(worker);
            if !is_overbooked {
                self.clear_lane(now, worker);
            } else if self.choose_yielders(now, worker) {
                let yielders =
                    self.lane(worker).seats.iter().filter(|it| it.yielding_since.is_some());
                return Some((worker, yielders.map(|seat| seat.attempt).collect()));
            }
        }
        None
    }

    /// The job's tasks that are yielding.
    pub(crate) fn yields_of(&self, job: JobId) -> impl Iterator<Item = Yield> {
        self.lanes.iter().filter(|lane| lane.is_overbooked).flat_map(move |lane| {
            let others = lane.seats.iter().filter(|it| it.yielding_since.is_none());
            let to = others.max_by_key(|it| {
                (
                    it.attempt.job != job,
                    self.series[it.series.0].is_promised,
                    it.is_passer(),
                    Reverse(self.series[it.series.0].size_in_lane),
                )
            });
            lane.seats.iter().filter(move |seat| seat.attempt.job == job).filter_map(move |seat| {
                Some(Yield {
                    task: seat.attempt.task,
                    to: to?.attempt.job,
                    since: seat.yielding_since?,
                })
            })
        })
    }

    /// Returns whether the node has to be told.
    fn choose_yielders(&mut self, now: Instant, worker: WorkerId) -> bool {
        self.promote_passers(now, worker);
        self.ensure_hosts(worker);
        let (order, yielders) = self.order_of_yielding(worker);
        let boundary = order.iter().skip(yielders.saturating_sub(1)).take(2).map(|(size, _)| *size);
        let line = boundary.reduce(u16::midpoint).unwrap_or_default();
        let mut must_tell = mem::take(&mut self.lane_mut(worker).is_unsure);
        for (index, (_, place)) in order.into_iter().enumerate() {
            let (seat, yields) = (&self.lanes[worker.0 as usize].seats[place], index < yielders);
            must_tell |= seat.yielding_since.is_some() != yields;
            let contests = &mut self.series[seat.series.0].contests;
            contests.enter(worker, line.saturating_sub(seat.handicap()), yields);
            self.set_yielding(now, worker, place, yields);
        }
        must_tell
    }

    /// Under a promised task, or after a resume or a restart, the CPUs are overbooked though nobody
    /// has been passed.
    fn ensure_hosts(&mut self, worker: WorkerId) {
        let lane = &mut self.lanes[worker.0 as usize];
        let contenders = lane.seats.iter().filter(|seat| seat.role != Role::Plain);
        if contenders.map(|seat| seat.cpus.0).sum::<u64>() <= lane.excess() {
            let ordinary = lane.seats.iter_mut().filter(|it| self.series[it.series.0].may_yield());
            ordinary
                .filter(|seat| seat.cpus.0 > 0)
                .for_each(|seat| seat.role = seat.role.max(Role::Host));
        }
    }

    /// CPUs that have come free go to the tasks that have been in the lane for longest.
    fn promote_passers(&mut self, now: Instant, worker: WorkerId) {
        let lane = self.lane(worker);
        let passers = lane.seats.iter().enumerate().filter(|(_, seat)| seat.is_passer());
        let mut passers: SmallVec<[_; 4]> =
            passers.map(|(place, seat)| (seat.came_by_lane, place, seat.cpus.0)).collect();
        let mut spare =
            passers.iter().map(|(.., cpus)| cpus).sum::<u64>().saturating_sub(lane.excess());
        if spare > 0 {
            passers.sort_unstable();
        }
        for (_, place, cpus) in passers {
            let Some(rest) = spare.checked_sub(cpus) else { return };
            spare = rest;
            self.lanes[worker.0 as usize].is_unsure = true;
            self.end_role(now, worker, place);
        }
    }

    fn end_role(&mut self, now: Instant, worker: WorkerId, place: usize) {
        self.set_yielding(now, worker, place, false);
        let lane = &mut self.lanes[worker.0 as usize];
        let seat = &mut lane.seats[place];
        if mem::replace(&mut seat.role, Role::Plain) == Role::Passer {
            lane.passers -= 1;
            self.series[seat.series.0].in_lanes -= 1;
            self.stale.push(seat.series);
        }
    }

    /// The size and place of each seat that could yield, from the first, and how many have to.
    fn order_of_yielding(&self, worker: WorkerId) -> (SmallVec<[(u16, usize); 4]>, usize) {
        let Lane { seats, booked, capacity, .. } = self.lane(worker);
        let size = |seat: &Seat| self.series[seat.series.0].size_in_lane.0 + seat.handicap();
        let contenders = seats.iter().zip(0..).filter(|(seat, _)| seat.role != Role::Plain);
        let mut order: SmallVec<_> = contenders.map(|(seat, place)| (size(seat), place)).collect();
        order.sort_unstable_by_key(|&(size, place): &(u16, usize)| {
            let seat = &seats[place];
            (Reverse(size), seat.is_passer(), seat.yielding_since.is_none(), Reverse(seat.attempt))
        });
        let lacking_before = order.iter().scan(booked.0 - capacity.0, |lacking, (_, place)| {
            Some(mem::replace(lacking, lacking.saturating_sub(seats[*place].cpus.0)))
        });
        let yielders = lacking_before.take_while(|lacking| *lacking > 0).count();
        (order, yielders)
    }

    /// Has the yielders chosen again wherever the series' new size could change them.
    pub(super) fn reopen_contests(&mut self, id: SeriesId) {
        let Series { contests, size_in_lane, work, .. } = &mut self.series[id.0];
        if !(contests.floor..=contests.ceiling).contains(&size_in_lane.0) {
            mem::take(contests).workers.into_iter().for_each(|worker| self.unsettle(worker));
        } else {
            let runs_on = |worker: WorkerId| {
                self.lanes[worker.0 as usize].seats.iter().any(|it| it.series == id)
            };
            prune(&mut contests.workers, work.running, runs_on);
        }
    }

    /// The node has ended its yields by itself, so it need not be told.
    fn clear_lane(&mut self, now: Instant, worker: WorkerId) {
        for place in 0..self.lane(worker).seats.len() {
            self.end_role(now, worker, place);
        }
    }

    pub(super) fn set_yielding(
        &mut self,
        now: Instant,
        worker: WorkerId,
        place: usize,
        yields: bool,
    ) {
        let seat = &mut self.lanes[worker.0 as usize].seats[place];
        if seat.yielding_since.is_some() == yields {
            return;
        }
        let series = &mut self.series[seat.series.0];
        series.work.advance(now);
        let held = &mut self.users.holding_from(now, series.user).cpus.0;
        if let Some(since) = seat.yielding_since.take() {
            seat.origin = seat.origin + (now - since);
            series.work.yielding -= 1;
            *held += seat.cpus.0;
        } else {
            seat.yielding_since = Some(now);
            series.work.yielding += 1;
            *held -= seat.cpus.0;
        }
        self.stale.push(seat.series);
    }
}
