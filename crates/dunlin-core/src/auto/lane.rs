//! Each worker's lane, and the tasks that have its CPUs booked.

use std::cmp::Reverse;
use std::mem;
use std::time::Duration;

use smallvec::SmallVec;

use super::Auto;
use super::series::{Member, SeriesId};
use super::size::TRIAL;
use crate::{
    AttemptId, Bytes, Holder, Instant, JobId, MilliCpus, Placement, Resources, TaskIndex, WorkerId,
    cache,
};

/// In one lane. This bounds the work of an event on a worker that stands for a whole machine room.
pub(super) const MOST_PASSERS: u32 = 128;

/// It lasts at most until the worker is no longer overbooked. Only hosts and passers yield.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Plain,
    /// It has been passed.
    Host,
    Passer,
}

/// A task that has CPUs booked. One on reclaimed CPUs has a seat of none, and never a role.
#[derive(Debug)]
pub(super) struct Seat {
    pub(super) attempt: AttemptId,
    pub(super) series: SeriesId,
    pub(super) priority: Reverse<i32>,
    pub(super) cpus: MilliCpus,
    /// Its start, moved later by the spells of yielding that are over.
    pub(super) origin: Instant,
    pub(super) yielding_since: Option<Instant>,
    pub(super) came_by_lane: Option<Instant>,
    pub(super) role: Role,
    /// Whether its series has this worker among its [`hosts`](super::hosts).
    pub(super) is_listed: bool,
}

impl Seat {
    pub(super) fn is_passer(&self) -> bool {
        self.role == Role::Passer
    }
}

#[derive(Debug, Default)]
pub(crate) struct Lane {
    pub(super) capacity: MilliCpus,
    /// How far `booked` may pass the capacity.
    pub(crate) size: MilliCpus,
    pub(super) booked: MilliCpus,
    pub(crate) memory_free: Bytes,
    /// When a task last started here in its turn, and the part of `booked` that has come since.
    last_turn: Instant,
    pub(super) since_last_turn: MilliCpus,
    pub(super) passers: u32,
    pub(super) seats: SmallVec<[Seat; 2]>,
    /// As of when it was last settled.
    pub(super) is_overbooked: bool,
    pub(super) is_unsettled: bool,
    /// Whether the node must be told the yielders, even if they stay the same.
    pub(super) is_unsure: bool,
}

impl Lane {
    /// The thousandths of a CPU that are overbooked.
    pub(super) fn excess(&self) -> u64 {
        self.lacking(MilliCpus(0))
    }

    /// The thousandths of a CPU that would be overbooked, with these added.
    pub(super) fn lacking(&self, cpus: MilliCpus) -> u64 {
        (self.booked.0 + cpus.0).saturating_sub(self.capacity.0)
    }

    /// What a grant that is not yet booked must be allowed to overbook.
    pub(crate) fn allowance(&self, cpus: MilliCpus) -> MilliCpus {
        MilliCpus(self.size.0.max(self.lacking(cpus)))
    }

    /// The CPUs of the tasks that have come by the lane since then.
    pub(crate) fn guests_since(&self, since: Instant) -> MilliCpus {
        let guests =
            self.seats.iter().filter(|seat| seat.came_by_lane.is_some_and(|at| at >= since));
        MilliCpus(guests.map(|seat| seat.cpus.0).sum())
    }

    pub(super) fn has_room(&self) -> bool {
        self.size.0 > 0
            && self.passers < MOST_PASSERS
            && self.booked.0 < self.capacity.0 + self.size.0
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
        now: Instant,
        worker: WorkerId,
        capacity: MilliCpus,
        size: MilliCpus,
        total: &Resources,
    ) {
        let lane = self.lane_mut(worker);
        (lane.capacity, lane.size, lane.memory_free) = (capacity, size, Bytes::MAX);
        lane.is_unsure = true;
        self.unsettle(worker);
        self.put_off_stall(now, worker);
        self.users.total = total.clone();
        if size.0 > 0 && !mem::replace(&mut self.has_lanes, true) {
            self.stale.extend(self.series.iter().map(|(id, _)| SeriesId(id)));
        }
    }

    pub(crate) fn warm(&self, worker: WorkerId) {
        self.lanes.get(worker.0 as usize).into_iter().for_each(cache::warm);
    }

    /// Each task's job, how long it has run without yielding, and how long it has been yielding.
    pub(crate) fn service_on(
        &self,
        now: Instant,
        worker: WorkerId,
    ) -> impl Iterator<Item = (JobId, Duration, Duration)> {
        let seats = self.lanes.get(worker.0 as usize).into_iter().flat_map(|lane| &lane.seats);
        seats.map(move |seat| {
            let until = seat.yielding_since.unwrap_or(now);
            (seat.attempt.job, until - seat.origin, now - until)
        })
    }

    /// Whether the worker is getting through quick tasks of the job's sweep, with its lane empty.
    pub(crate) fn is_churning(&self, now: Instant, worker: WorkerId, member: &Member) -> bool {
        let (lane, sweep) = (self.lane(worker), self.sweep_of(member));
        let is_like = |seat: &Seat| {
            now - seat.origin < TRIAL && self.series[seat.series.0].burst.sweep == sweep
        };
        lane.booked < lane.capacity
            || lane.booked == lane.capacity && lane.seats.iter().rev().any(is_like)
    }

    /// The attempt has taken its CPUs, or taken them back if it `resumes`. [`rank`](Self::rank) its
    /// series next.
    pub(crate) fn seat(
        &mut self,
        now: Instant,
        member: &Member,
        attempt: AttemptId,
        holder: Holder,
        resumes: bool,
    ) {
        let Member { series: id, priority, .. } = *member;
        let (series, origin) = (&mut self.series[id.0], holder.started.unwrap_or(now).min(now));
        let cpus = if holder.reclaimed.cpu { MilliCpus(0) } else { series.request.cpus };
        let came_by_lane = holder.placement == Placement::Express && !resumes;
        series.work.advance(now);
        series.work.add_task(now.0 - origin.0);
        series.in_lanes += u32::from(came_by_lane);
        *self.users.holding_from(now, series.user) += &series.request;
        if series.is_borrower {
            self.users[series.user].borrowing += &series.request;
        }

        let lane = self.lane_mut(holder.worker);
        let role = if came_by_lane { Role::Passer } else { Role::Plain };
        let is_listed = lane.seats.iter().rev().any(|seat| seat.series == id && seat.is_listed);
        let yielding_since = None;
        lane.seats.push(Seat {
            attempt,
            series: id,
            priority,
            cpus,
            origin,
            yielding_since,
            came_by_lane: came_by_lane.then_some(now),
            role,
            is_listed,
        });
        lane.booked.0 += cpus.0;
        lane.is_unsure = true;
        if came_by_lane {
            lane.since_last_turn.0 += cpus.0;
            lane.passers += 1;
        } else {
            (lane.last_turn, lane.since_last_turn) = (now, MilliCpus(0));
        }
        if came_by_lane || lane.booked > lane.capacity {
            self.unsettle(holder.worker);
        }
        self.list_seat(holder.worker, self.lane(holder.worker).seats.len() - 1);
    }

    /// Undoes [`seat`](Self::seat).
    pub(crate) fn unseat(&mut self, now: Instant, worker: WorkerId, task: (JobId, TaskIndex)) {
        let is_it = |seat: &Seat| (seat.attempt.job, seat.attempt.task) == task;
        let Some(place) = self.lane(worker).seats.iter().position(is_it) else {
            return;
        };
        self.set_yielding(now, worker, place, false);
        let lane = &mut self.lanes[worker.0 as usize];
        let seat = lane.seats.swap_remove(place);
        let series = &mut self.series[seat.series.0];
        series.work.advance(now);
        series.work.remove_task(now.0.saturating_sub(seat.origin.0));
        series.in_lanes -= u32::from(seat.is_passer());
        lane.passers -= u32::from(seat.is_passer());
        if seat.came_by_lane >= Some(lane.last_turn) {
            lane.since_last_turn.0 = lane.since_last_turn.0.saturating_sub(seat.cpus.0);
        }
        *self.users.holding_from(now, series.user) -= &series.request;
        if series.is_borrower {
            self.users[series.user].borrowing -= &series.request;
        }
        lane.booked.0 -= seat.cpus.0;
        if lane.is_overbooked {
            self.unsettle(worker);
        }
    }
}
