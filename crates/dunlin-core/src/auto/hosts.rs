//! Where each series could be passed: the workers that run a task of it and have room in the lane.
//!
//! A task's end or a full lane strikes nothing out. Entries are checked when a search reaches them,
//! or when they have come to outnumber the tasks.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::Auto;
use super::lane::Lane;
use super::series::SeriesId;
use crate::WorkerId;

/// See [`Lane::is_listable`].
const MANY_TASKS: usize = 16;

/// Drops repeats and those that fail the test, once there are many more workers than `tasks`.
pub(super) fn prune(
    workers: &mut VecDeque<WorkerId>,
    tasks: u32,
    mut keep: impl FnMut(WorkerId) -> bool,
) {
    if tasks == 0 {
        workers.clear();
    } else if workers.len() > 4 * tasks as usize + 16 {
        let mut seen = FxHashSet::default();
        workers.retain(|worker| keep(*worker) && seen.insert(*worker));
    }
}

impl Lane {
    /// A worker with many tasks stays listed while its lane is full, since listing them all again
    /// would cost more than passing it over.
    fn is_listable(&self) -> bool {
        self.has_room() || self.size.0 > 0 && self.seats.len() > MANY_TASKS
    }

    fn keeps_listed(&mut self, series: SeriesId) -> bool {
        let is_listable = self.is_listable();
        let mut seats = self.seats.iter_mut().filter(|seat| seat.series == series);
        if !is_listable {
            seats.by_ref().for_each(|seat| seat.is_listed = false);
        }
        seats.any(|seat| seat.is_listed)
    }
}

impl Auto {
    /// The first of the series' hosts where `try_on` finds something. Each where it doesn't costs
    /// one of the budget, down to its floor, and goes to the back so that the next search tries others.
    pub(super) fn find_host<T>(
        &mut self,
        id: SeriesId,
        (budget, floor): (&mut usize, usize),
        mut try_on: impl FnMut(&Self, WorkerId) -> Option<T>,
    ) -> Option<(WorkerId, T)> {
        for _ in 0..self.series[id.0].hosts.len() {
            let worker = *self.series[id.0].hosts.front().filter(|_| *budget > floor)?;
            if !self.lanes[worker.0 as usize].keeps_listed(id) {
                self.series[id.0].hosts.pop_front();
            } else if let Some(found) = try_on(self, worker) {
                self.series[id.0].hosts.get(1).inspect(|next| self.warm(**next));
                return Some((worker, found));
            } else {
                self.series[id.0].hosts.rotate_left(1);
                *budget -= 1;
            }
        }
        self.rank_as_host(id);
        None
    }

    /// Returns whether the seat's series has gained a host.
    pub(super) fn list_seat(&mut self, worker: WorkerId, place: usize) -> bool {
        let lane = &mut self.lanes[worker.0 as usize];
        if lane.seats[place].is_listed || !lane.is_listable() {
            return false;
        }
        lane.seats[place].is_listed = true;
        let hosts = &mut self.series[lane.seats[place].series.0].hosts;
        hosts.extend((hosts.back() != Some(&worker)).then_some(worker));
        true
    }

    /// Call this when the lane may have room again.
    pub(super) fn list_as_host(&mut self, worker: WorkerId) {
        for place in 0..self.lane(worker).seats.len() {
            if self.list_seat(worker, place) {
                self.stale.push(self.lane(worker).seats[place].series);
            }
        }
    }

    pub(super) fn rank_as_host(&mut self, id: SeriesId) {
        let series = &mut self.series[id.0];
        let keep = |worker: WorkerId| self.lanes[worker.0 as usize].keeps_listed(id);
        prune(&mut series.hosts, series.work.running, keep);
        let size = (!series.hosts.is_empty()).then_some(series.size_in_lane);
        if size != series.as_host {
            series.as_host.map(|old| self.hosts.remove(&(old, id)));
            self.hosts.extend(size.map(|size| (size, id)));
            series.as_host = size;
        }
    }
}
