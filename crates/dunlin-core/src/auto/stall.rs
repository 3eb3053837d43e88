//! A lane can fill with long jobs that only looked short. That does little harm while tasks keep
//! ending, but a small machine could be blocked for hours.
//!
//! So when no task has started for a while, the lanes are *stalled*, and each opens once more: to
//! work that is much smaller than what is in it.

use std::collections::VecDeque;
use std::time::Duration;

use super::Auto;
use super::express::Hopeful;
use super::hosts::prune;
use super::lane::MOST_PASSERS;
use super::passing::Hosts;
use crate::{Instant, WorkerId};

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Stall {
    /// When the lanes will have stalled, unless they have.
    pub(super) due: Option<Instant>,
    pub(super) overbooked_workers: u32,
    /// Those workers, among some that no longer are.
    workers: VecDeque<WorkerId>,
}

impl Auto {
    /// A start in a lane that has had to open once more doesn't end the stall.
    pub(super) fn put_off_stall(&mut self, now: Instant, worker: WorkerId) {
        let lane = self.lane_mut(worker);
        if lane.excess() <= lane.size.0 {
            self.stall.due = Some(now + PATIENCE);
        }
    }

    /// Returns whether they have just stalled.
    pub(crate) fn note_stall(&mut self, now: Instant) -> bool {
        self.stall.due.take_if(|due| *due <= now).is_some()
    }

    pub(super) fn note_overbooked(&mut self, worker: WorkerId, is_overbooked: bool) {
        let Stall { overbooked_workers, workers, .. } = &mut self.stall;
        if is_overbooked {
            *overbooked_workers += 1;
            workers.push_back(worker);
        } else {
            *overbooked_workers -= 1;
            prune(workers, *overbooked_workers, |worker| {
                self.lanes[worker.0 as usize].is_overbooked
            });
        }
    }

    pub(super) fn is_stalled(&self) -> bool {
        self.stall.due.is_none() && self.stall.overbooked_workers > 0
    }

    /// Each worker that is tried costs one of the `budget`.
    pub(super) fn find_stalled_lane(
        &mut self,
        hopeful: &Hopeful,
        budget: &mut usize,
        suits: impl Fn(&Self, &Hopeful, WorkerId) -> bool,
    ) -> Option<(WorkerId, Hosts)> {
        for _ in 0..self.stall.workers.len().min(*budget) {
            let (worker, lane) = self.stall.workers.front().map(|it| (*it, self.lane(*it)))?;
            let passers = lane.seats.iter().filter(|seat| seat.is_passer());
            if lane.passers < MOST_PASSERS
                && lane.is_open_to(hopeful)
                && let Some(host) =
                    passers.map(|seat| seat.series).max_by_key(|id| self.series[id.0].size_in_lane)
                && let Ok(hosts) = self.may_pass_on(lane, hopeful, host)
                && suits(self, hopeful, worker)
            {
                return Some((worker, hosts));
            }
            self.stall.workers.rotate_left(1);
            *budget -= 1;
        }
        None
    }
}
