//! Each worker's running tasks, and which of them yield while its CPUs are overbooked.
//!
//! The tasks of the largest series do. One that came by the lane counts double, so it keeps its
//! CPU only for as long as it is much smaller than the task that it passed. A yielding task still
//! has its share by weight, so it can't starve.

use std::cmp::Reverse;
use std::mem;

use smallvec::SmallVec;

use super::Auto;
use super::express::Host;
use super::series::{Member, Series, SeriesId};
use super::size::Size;
use crate::{
    AttemptId, Bytes, Holder, Instant, JobId, MilliCpus, Placement, Resources, TaskIndex, WorkerId,
};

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

/// A task that has CPUs booked.
#[derive(Debug)]
pub(super) struct Seat {
    attempt: AttemptId,
    pub(super) series: SeriesId,
    pub(super) priority: Reverse<i32>,
    pub(super) cpus: MilliCpus,
    /// Its start, moved later by the spells of yielding that are over.
    origin: Instant,
    yielding_since: Option<Instant>,
    pub(super) came_by_lane: bool,
    /// These two last until the worker is no longer overbooked. A shielded task is one that the
    /// latest to come by the lane had no right to pass.
    pub(super) is_express: bool,
    pub(super) is_shielded: bool,
    /// Whether it is among its series' `hosts`.
    is_listed: bool,
}

/// The overbooked workers where a series has a task, among some where it no longer has.
#[derive(Debug)]
pub(super) struct Contests {
    workers: Vec<WorkerId>,
    /// Their yielders stand while its size is within these.
    floor: u16,
    ceiling: u16,
}

impl Default for Contests {
    fn default() -> Self {
        Self { workers: Vec::new(), floor: 0, ceiling: u16::MAX }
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
        if self.workers.last() != Some(&worker) {
            self.workers.push(worker);
        }
    }
}

impl Seat {
    fn handicap(&self) -> u16 {
        if self.is_express { Size::DOUBLING } else { 0 }
    }

    fn is(&self, (job, task): (JobId, TaskIndex)) -> bool {
        (self.attempt.job, self.attempt.task) == (job, task)
    }
}

#[derive(Debug, Default)]
pub(super) struct Lane {
    pub(super) capacity: MilliCpus,
    /// How far `booked` may pass the capacity.
    pub(super) size: MilliCpus,
    pub(super) booked: MilliCpus,
    pub(super) memory_free: Bytes,
    /// In order of start.
    pub(super) seats: SmallVec<[Seat; 2]>,
    /// As of when it was last settled.
    is_overbooked: bool,
    is_unsettled: bool,
    /// Whether the node must be told the yielders, even if they stay the same.
    is_unsure: bool,
}

impl Lane {
    /// The thousandths of a CPU that would be overbooked, with these added.
    pub(super) fn lacking(&self, cpus: MilliCpus) -> u64 {
        (self.booked.0 + cpus.0).saturating_sub(self.capacity.0)
    }

    fn has_room(&self) -> bool {
        self.size.0 > 0 && self.booked.0 < self.capacity.0 + self.size.0
    }

    /// Whether the task is still here to be passed. If the lane is full, it is listed again later.
    pub(super) fn keeps_listed(&mut self, task: (JobId, TaskIndex)) -> bool {
        let has_room = self.has_room();
        self.seats.iter_mut().rev().find(|seat| seat.is(task)).is_some_and(|seat| {
            seat.is_listed &= has_room;
            seat.is_listed
        })
    }
}

impl Auto {
    /// Call this at each hello. `total` is all the workers' capacity.
    pub(crate) fn open_lane(
        &mut self,
        worker: WorkerId,
        capacity: MilliCpus,
        size: MilliCpus,
        total: &Resources,
    ) {
        let lane = self.lane(worker);
        (lane.capacity, lane.size, lane.memory_free) = (capacity, size, Bytes::MAX);
        lane.is_unsure = true;
        self.unsettle(worker);
        self.users.total = total.clone();
        if size.0 > 0 && !mem::replace(&mut self.has_lanes, true) {
            self.stale.extend(self.series.iter().map(|(id, _)| SeriesId(id)));
        }
    }

    pub(crate) fn set_memory_free(&mut self, worker: WorkerId, free: Bytes) {
        self.lane(worker).memory_free = free;
    }

    pub(crate) fn memory_free(&self, worker: WorkerId) -> Bytes {
        self.lanes.get(worker.0 as usize).map_or(Bytes(0), |lane| lane.memory_free)
    }

    pub(crate) fn warm(&self, worker: WorkerId) {
        self.lanes.get(worker.0 as usize).into_iter().for_each(crate::cache::warm);
    }

    /// Whether a task of the job's sweep runs on the worker, and nothing is in the lane there.
    pub(crate) fn has_turn_on(&self, worker: WorkerId, member: &Member) -> bool {
        let (lane, sweep) = (&self.lanes[worker.0 as usize], self.sweep_of(member));
        lane.booked <= lane.capacity
            && lane.seats.iter().any(|it| self.series[it.series.0].sweep == sweep)
    }

    pub(crate) fn lane_size(&self, worker: WorkerId) -> MilliCpus {
        self.lanes.get(worker.0 as usize).map_or(MilliCpus(0), |lane| lane.size)
    }

    /// The attempt has taken its CPUs, at `since`. [`rank`](Self::rank) its series next.
    pub(crate) fn seat(
        &mut self,
        now: Instant,
        member: &Member,
        attempt: AttemptId,
        holder: Holder,
        since: Instant,
    ) {
        let Member { series: id, priority, .. } = *member;
        let (series, origin) = (&mut self.series[id.0], since.min(now));
        let (cpus, is_express) = (series.request.cpus, holder.placement == Placement::Express);
        series.work.advance(now);
        series.work.add_task(now.0 - origin.0);
        series.in_lanes += u32::from(is_express);
        *self.users.holding_from(now, series.user) += &series.request;

        let lane = self.lane(holder.worker);
        lane.booked.0 += cpus.0;
        lane.is_unsure = true;
        let is_listed = lane.has_room();
        lane.seats.push(Seat {
            attempt,
            series: id,
            priority,
            cpus,
            origin,
            yielding_since: None,
            came_by_lane: is_express,
            is_express,
            is_shielded: false,
            is_listed,
        });
        if is_express || lane.booked > lane.capacity {
            self.unsettle(holder.worker);
        }
        let host = Host { worker: holder.worker, task: (attempt.job, attempt.task) };
        self.series[id.0].hosts.extend(is_listed.then_some(host));
    }

    /// Undoes [`seat`](Self::seat).
    pub(crate) fn unseat(&mut self, now: Instant, worker: WorkerId, task: (JobId, TaskIndex)) {
        let Some(place) = self.lane(worker).seats.iter().position(|seat| seat.is(task)) else {
            return;
        };
        self.set_yielding(now, worker, place, false);
        let lane = &mut self.lanes[worker.0 as usize];
        let seat = lane.seats.remove(place);
        let series = &mut self.series[seat.series.0];
        series.work.advance(now);
        series.work.remove_task(now.0.saturating_sub(seat.origin.0));
        series.in_lanes -= u32::from(seat.is_express);
        *self.users.holding_from(now, series.user) -= &series.request;
        lane.booked.0 -= seat.cpus.0;
        if lane.is_overbooked {
            self.unsettle(worker);
        }
    }

    pub(super) fn unsettle(&mut self, worker: WorkerId) {
        if !mem::replace(&mut self.lane(worker).is_unsettled, true) {
            self.unsettled.push(worker);
        }
    }

    /// Chooses the yielders of the workers that have changed, until one has to be told them.
    pub(crate) fn settle(&mut self, now: Instant) -> Option<(WorkerId, SmallVec<[AttemptId; 1]>)> {
        while let Some(worker) = self.unsettled.pop() {
            let lane = &mut self.lanes[worker.0 as usize];
            lane.is_unsettled = false;
            let is_overbooked = lane.size.0 > 0 && lane.booked > lane.capacity;
            self.overbooked_workers -= usize::from(lane.is_overbooked);
            self.overbooked_workers += usize::from(is_overbooked);
            let must_tell = if is_overbooked {
                self.choose_yielders(now, worker)
            } else {
                self.clear_lane(now, worker)
            };
            self.list_hosts(worker);
            if must_tell {
                let yielders = self.lanes[worker.0 as usize]
                    .seats
                    .iter()
                    .filter(|it| it.yielding_since.is_some());
                return Some((worker, yielders.map(|seat| seat.attempt).collect()));
            }
        }
        None
    }

    /// The job's tasks that are yielding on these workers.
    pub(crate) fn yields_of(&self, job: JobId) -> impl Iterator<Item = Yield> {
        self.lanes.iter().filter(|lane| lane.is_overbooked).flat_map(move |lane| {
            let others = lane.seats.iter().filter(|it| it.yielding_since.is_none());
            let to = others.max_by_key(|it| {
                (
                    it.attempt.job != job,
                    it.is_express,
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
        let lane = &mut self.lanes[worker.0 as usize];
        lane.is_overbooked = true;
        let key = |(place, seat): (usize, &Seat)| {
            let size = self.series[seat.series.0].size_in_lane.0 + seat.handicap();
            Reverse((
                !seat.is_shielded,
                size,
                !seat.is_express,
                seat.yielding_since.is_some(),
                place,
            ))
        };
        let mut order: SmallVec<[_; 4]> = lane.seats.iter().enumerate().map(key).collect();
        order.sort_unstable();
        let order = order.iter().map(|&Reverse((_, size, _, _, place))| (size, place));

        let (mut lacking, mut must_tell) =
            (lane.booked.0 - lane.capacity.0, mem::take(&mut lane.is_unsure));
        let is_needed = |(_, place): &(u16, usize)| {
            let before = lacking;
            lacking = lacking.saturating_sub(lane.seats[*place].cpus.0);
            before > 0
        };
        let yielders = order.clone().take_while(is_needed).count();
        let line = order.clone().skip(yielders - 1).take(2).map(|(size, _)| size);
        let line = line.reduce(u16::midpoint).unwrap_or_default();
        for (index, (size, place)) in order.enumerate() {
            let (seat, yields) = (&self.lanes[worker.0 as usize].seats[place], index < yielders);
            must_tell |= seat.yielding_since.is_some() != yields;
            // A shielded task may be on the wrong side of the line already.
            let line = if yields { line.min(size) } else { line.max(size) };
            self.series[seat.series.0].contests.enter(
                worker,
                line.saturating_sub(seat.handicap()),
                yields,
            );
            self.set_yielding(now, worker, place, yields);
        }
        must_tell
    }

    /// Has the yielders chosen again wherever the series' new size could change them.
    pub(super) fn reopen_contests(&mut self, id: SeriesId) {
        let Series { contests, size_in_lane, work, .. } = &mut self.series[id.0];
        if !(contests.floor..=contests.ceiling).contains(&size_in_lane.0) {
            mem::take(contests).workers.into_iter().for_each(|worker| self.unsettle(worker));
        } else if contests.workers.len() > 2 * work.running as usize {
            contests.workers.retain(|worker| {
                self.lanes[worker.0 as usize].seats.iter().any(|it| it.series == id)
            });
            contests.workers.sort_unstable();
            contests.workers.dedup();
        }
    }

    /// The node has ended its yields by itself, so it need not be told.
    fn clear_lane(&mut self, now: Instant, worker: WorkerId) -> bool {
        let lane = &mut self.lanes[worker.0 as usize];
        lane.is_overbooked = false;
        for place in 0..lane.seats.len() {
            self.set_yielding(now, worker, place, false);
            let seat = &mut self.lanes[worker.0 as usize].seats[place];
            seat.is_shielded = false;
            if mem::take(&mut seat.is_express) {
                self.series[seat.series.0].in_lanes -= 1;
                self.stale.push(seat.series);
            }
        }
        false
    }

    fn list_hosts(&mut self, worker: WorkerId) {
        let lane = &mut self.lanes[worker.0 as usize];
        let has_room = lane.has_room();
        for seat in lane.seats.iter_mut().filter(|seat| has_room && !seat.is_listed) {
            seat.is_listed = true;
            let host = Host { worker, task: (seat.attempt.job, seat.attempt.task) };
            self.series[seat.series.0].hosts.push(host);
            self.stale.push(seat.series);
        }
    }

    fn set_yielding(&mut self, now: Instant, worker: WorkerId, place: usize, yields: bool) {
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

    fn lane(&mut self, worker: WorkerId) -> &mut Lane {
        if self.lanes.len() <= worker.0 as usize {
            self.lanes.resize_with(worker.0 as usize + 1, Lane::default);
        }
        &mut self.lanes[worker.0 as usize]
    }
}
