//! Each worker's lane, and the tasks that have its CPUs booked.

use std::cmp::Reverse;
use std::mem;

use smallvec::SmallVec;

use super::Auto;
use super::series::{Member, SeriesId};
use crate::{
    AttemptId, Bytes, Holder, Instant, JobId, MilliCpus, Placement, Resources, TaskIndex, WorkerId,
    cache,
};

/// A task that has CPUs booked.
#[derive(Debug)]
pub(super) struct Seat {
    pub(super) attempt: AttemptId,
    pub(super) series: SeriesId,
    pub(super) priority: Reverse<i32>,
    pub(super) cpus: MilliCpus,
    /// Its start, moved later by the spells of yielding that are over.
    pub(super) origin: Instant,
    pub(super) yielding_since: Option<Instant>,
    pub(super) came_by_lane: bool,
    /// These two last until the worker is no longer overbooked. A shielded task is one that the
    /// latest to come by the lane had no right to pass.
    pub(super) is_in_lane: bool,
    pub(super) is_shielded: bool,
    /// Whether its series has this worker among its [`hosts`](super::hosts).
    pub(super) is_listed: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Lane {
    pub(super) capacity: MilliCpus,
    /// How far `booked` may pass the capacity.
    pub(crate) size: MilliCpus,
    pub(super) booked: MilliCpus,
    pub(crate) memory_free: Bytes,
    /// In order of start.
    pub(super) seats: SmallVec<[Seat; 2]>,
    /// As of when it was last settled.
    pub(super) is_overbooked: bool,
    pub(super) is_unsettled: bool,
    /// Whether the node must be told the yielders, even if they stay the same.
    pub(super) is_unsure: bool,
}

impl Lane {
    /// The thousandths of a CPU that would be overbooked, with these added.
    pub(super) fn lacking(&self, cpus: MilliCpus) -> u64 {
        (self.booked.0 + cpus.0).saturating_sub(self.capacity.0)
    }

    pub(super) fn has_room(&self) -> bool {
        self.size.0 > 0 && self.booked.0 < self.capacity.0 + self.size.0
    }
}

impl Auto {
    /// The worker must have said hello, or have a task.
    pub(crate) fn lane(&self, worker: WorkerId) -> &Lane {
        &self.lanes[worker.0 as usize]
    }

    pub(crate) fn lane_mut(&mut self, worker: WorkerId) -> &mut Lane {
        if self.lanes.len() <= worker.0 as usize {
            self.lanes.resize_with(worker.0 as usize + 1, Lane::default);
        }
        &mut self.lanes[worker.0 as usize]
    }

    /// Call this at each hello. `total` is all the workers' capacity.
    pub(crate) fn open_lane(
        &mut self,
        worker: WorkerId,
        capacity: MilliCpus,
        size: MilliCpus,
        total: &Resources,
    ) {
        let lane = self.lane_mut(worker);
        (lane.capacity, lane.size, lane.memory_free) = (capacity, size, Bytes::MAX);
        lane.is_unsure = true;
        self.unsettle(worker);
        self.users.total = total.clone();
        if size.0 > 0 && !mem::replace(&mut self.has_lanes, true) {
            self.stale.extend(self.series.iter().map(|(id, _)| SeriesId(id)));
        }
    }

    pub(crate) fn warm(&self, worker: WorkerId) {
        self.lanes.get(worker.0 as usize).into_iter().for_each(cache::warm);
    }

    /// Whether a task of the job's sweep runs on the worker, and nothing is in the lane there.
    pub(crate) fn has_turn_on(&self, worker: WorkerId, member: &Member) -> bool {
        let (lane, sweep) = (self.lane(worker), self.sweep_of(member));
        lane.booked <= lane.capacity
            && lane.seats.iter().any(|it| self.series[it.series.0].sweep == sweep)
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

        let lane = self.lane_mut(holder.worker);
        lane.booked.0 += cpus.0;
        lane.is_unsure = true;
        let is_listed = lane.seats.iter().rev().any(|seat| seat.series == id && seat.is_listed);
        let is_new_host = !is_listed && lane.has_room();
        lane.seats.push(Seat {
            attempt,
            series: id,
            priority,
            cpus,
            origin,
            yielding_since: None,
            came_by_lane: is_express,
            is_in_lane: is_express,
            is_shielded: false,
            is_listed: is_listed || is_new_host,
        });
        if is_express || lane.booked > lane.capacity {
            self.unsettle(holder.worker);
        }
        self.series[id.0].hosts.extend(is_new_host.then_some(holder.worker));
    }

    /// Undoes [`seat`](Self::seat).
    pub(crate) fn unseat(&mut self, now: Instant, worker: WorkerId, task: (JobId, TaskIndex)) {
        let is_it = |seat: &Seat| (seat.attempt.job, seat.attempt.task) == task;
        let Some(place) = self.lane(worker).seats.iter().position(is_it) else {
            return;
        };
        self.set_yielding(now, worker, place, false);
        let lane = &mut self.lanes[worker.0 as usize];
        let seat = lane.seats.remove(place);
        let series = &mut self.series[seat.series.0];
        series.work.advance(now);
        series.work.remove_task(now.0.saturating_sub(seat.origin.0));
        series.in_lanes -= u32::from(seat.is_in_lane);
        *self.users.holding_from(now, series.user) -= &series.request;
        lane.booked.0 -= seat.cpus.0;
        if lane.is_overbooked {
            self.unsettle(worker);
        }
    }
}
