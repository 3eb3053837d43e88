//! What a worker has, and what of it is taken.

use super::FreeCards;
use crate::{Bytes, Resources};

#[derive(Debug)]
pub(super) struct Room {
    pub(super) capacity: Resources,
    /// By tasks that run, and by probes that wait for an answer.
    pub(super) booked: Resources,
    /// The thousandths of a CPU, among those booked, that Hawk's long jobs have.
    pub(super) long_cpus: u64,
    /// The part of `booked` that suspended tasks have, once there has been one.
    pub(super) suspended: Option<Box<Resources>>,
    pub(super) free_cards: Option<Box<FreeCards>>,
    pub(super) memory_short: bool,
    pub(super) leaving: bool,
    pub(super) is_lapsed: bool,
}

impl Room {
    pub(super) fn new(capacity: Resources) -> Self {
        let booked = Resources::default();
        Self {
            capacity,
            booked,
            long_cpus: 0,
            suspended: None,
            free_cards: None,
            memory_short: false,
            leaving: false,
            is_lapsed: false,
        }
    }

    #[inline(always)]
    pub(super) fn admits(&self, request: &Resources) -> bool {
        let cards = self.free_cards.as_ref().map(|cards| &cards.0[..]);
        self.is_open_to(request) && request.fits_on_worker(&self.booked, &self.capacity, cards)
    }

    pub(super) fn is_open_to(&self, request: &Resources) -> bool {
        let lacks_memory = self.memory_short && request.mem == Bytes(0);
        !self.leaving && !self.is_lapsed && !lacks_memory
    }

    pub(super) fn admits_on_top(&self, request: &Resources, lane_cpus: u32) -> bool {
        !self.memory_short
            && self.booked.cpus.0 + request.cpus.0
                <= self.capacity.cpus.0 + 1000 * u64::from(lane_cpus)
            && self.admits(&request.without_cpus())
    }

    pub(super) fn is_overbooked(&self) -> bool {
        self.booked.cpus > self.capacity.cpus
    }

    pub(super) fn free(&self) -> Resources {
        let free = self.capacity.minus(&self.booked);
        if let Some(cards) = &self.free_cards { free.with_cards(&cards.0) } else { free }
    }

    /// Whether the request needs something that a suspended task holds.
    pub(super) fn is_kept_from(&self, request: &Resources) -> bool {
        self.suspended.as_ref().is_some_and(|held| !request.fits_in(&self.capacity.minus(held)))
    }

    pub(super) fn has_free_cpu(&self) -> bool {
        self.booked.cpus < self.capacity.cpus
    }

    pub(super) fn book(&mut self, request: &Resources, is_long: bool) {
        self.booked += request;
        self.long_cpus += if is_long { request.cpus.0 } else { 0 };
    }

    pub(super) fn release(&mut self, request: &Resources, is_long: bool) {
        self.booked -= request;
        self.long_cpus -= if is_long { request.cpus.0 } else { 0 };
    }
}
