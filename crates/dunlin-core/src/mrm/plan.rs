//! Every worker's slots, and when each worker has to be looked at again.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::{Profile, Slot};
use crate::{Instant, JobId, WorkerId};

#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// Only of the workers that have slots.
    pages: BTreeMap<WorkerId, Page>,
    reviews: BTreeSet<(Instant, WorkerId)>,
    /// The workers that have changed since their slots were settled.
    touched: BTreeSet<WorkerId>,
}

#[derive(Debug)]
struct Page {
    slots: Vec<Slot>,
    /// With the slots in it, as of their last settling.
    profile: Option<Profile>,
    review: Instant,
}

impl Plan {
    pub(crate) fn slots(&self, worker: WorkerId) -> &[Slot] {
        self.pages.get(&worker).map_or(&[], |page| &page.slots)
    }

    #[inline]
    pub(crate) fn profile(&self, worker: WorkerId) -> Option<&Profile> {
        self.pages.get(&worker)?.profile.as_ref()
    }

    pub(crate) fn profile_mut(&mut self, worker: WorkerId) -> Option<&mut Profile> {
        self.pages.get_mut(&worker)?.profile.as_mut()
    }

    /// A worker with no slots is touched too, since it may have room for another's.
    #[inline]
    pub(crate) fn touch(&mut self, worker: WorkerId) {
        if !self.pages.is_empty() {
            self.touched.insert(worker);
        }
    }

    /// Those that have changed, or whose review has come.
    pub(crate) fn take_touched(&mut self, now: Instant) -> BTreeSet<WorkerId> {
        let due = self.reviews.iter().take_while(|(at, _)| *at <= now);
        self.touched.extend(due.map(|(_, worker)| *worker));
        mem::take(&mut self.touched)
    }

    pub(crate) fn next_review(&self) -> Option<Instant> {
        self.reviews.first().map(|(at, _)| *at)
    }

    pub(crate) fn take(&mut self, worker: WorkerId) -> Vec<Slot> {
        let Some(page) = self.pages.remove(&worker) else { return Vec::new() };
        self.reviews.remove(&(page.review, worker));
        page.slots
    }

    /// Replaces the worker's slots, which are yet to be settled.
    pub(crate) fn put(&mut self, worker: WorkerId, slots: Vec<Slot>) {
        self.put_page(worker, Page { slots, profile: None, review: Instant::NEVER });
        self.touch(worker);
    }

    pub(crate) fn put_repacked(
        &mut self,
        worker: WorkerId,
        slots: Vec<Slot>,
        profile: Profile,
        review: Instant,
    ) {
        self.put_page(worker, Page { slots, profile: Some(profile), review });
    }

    pub(crate) fn drop_tasks(&mut self, worker: WorkerId, job: JobId, mut most: u32) {
        let mut slots = self.take(worker);
        for slot in slots.iter_mut().rev().filter(|slot| slot.job == job) {
            let tasks = slot.tasks.min(most);
            (slot.tasks, most) = (slot.tasks - tasks, most - tasks);
        }
        self.put(worker, slots);
    }

    fn put_page(&mut self, worker: WorkerId, mut page: Page) {
        self.take(worker);
        page.slots.retain(|slot| slot.tasks > 0);
        if !page.slots.is_empty() {
            self.reviews.extend((page.review != Instant::NEVER).then_some((page.review, worker)));
            self.pages.insert(worker, page);
        }
    }
}
