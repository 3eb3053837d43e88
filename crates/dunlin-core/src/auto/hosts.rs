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

/// If the lane is full, the worker is listed again when it no longer is.
fn stays_listed(lane: &mut Lane, series: SeriesId) -> bool {
    let has_room = lane.has_room();
    let mut seats = lane.seats.iter_mut().filter(|seat| seat.series == series);
    if !has_room {
        seats.by_ref().for_each(|seat| seat.is_listed = false);
    }
    seats.any(|seat| seat.is_listed)
}

impl Auto {
    /// The first of the series' hosts that `suits`. Each that doesn't costs one of the `budget`,
    /// and goes to the back, so that the next search tries others.
    pub(super) fn find_host(
        &mut self,
        id: SeriesId,
        budget: &mut usize,
        mut suits: impl FnMut(&Self, WorkerId) -> bool,
    ) -> Option<WorkerId> {
        for _ in 0..self.series[id.0].hosts.len() {
            let worker = *self.series[id.0].hosts.front().filter(|_| *budget > 0)?;
            if !stays_listed(&mut self.lanes[worker.0 as usize], id) {
                self.series[id.0].hosts.pop_front();
            } else if suits(self, worker) {
                return Some(worker);
            } else {
                self.series[id.0].hosts.rotate_left(1);
                *budget -= 1;
            }
        }
        self.rank_as_host(id);
        None
    }

    /// Call this when the lane may have room again.
    pub(super) fn list_as_host(&mut self, worker: WorkerId) {
        let lane = &mut self.lanes[worker.0 as usize];
        let has_room = lane.has_room();
        for seat in lane.seats.iter_mut().filter(|seat| has_room && !seat.is_listed) {
            seat.is_listed = true;
            let hosts = &mut self.series[seat.series.0].hosts;
            if hosts.back() != Some(&worker) {
                hosts.push_back(worker);
                self.stale.push(seat.series);
            }
        }
    }

    pub(super) fn rank_as_host(&mut self, id: SeriesId) {
        let series = &mut self.series[id.0];
        let keep = |worker: WorkerId| stays_listed(&mut self.lanes[worker.0 as usize], id);
        prune(&mut series.hosts, series.work.running, keep);
        let size = (!series.hosts.is_empty()).then_some(series.size_in_lane);
        if size != series.as_host {
            series.as_host.map(|old| self.hosts.remove(&(old, id)));
            self.hosts.extend(size.map(|size| (size, id)));
            series.as_host = size;
        }
    }
}
