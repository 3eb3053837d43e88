//! The plan's two moves. Each takes the slots in an order in which every one still fits where it
//! was, so neither can make a slot late. Only a worker that is fuller than was planned can.

use std::cmp::Reverse;
use std::ops::Range;
use std::time::Duration;

use super::Profile;
use crate::{Instant, JobId, Resources};

/// Room on one worker for some of a job's tasks, one after another.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub(crate) job: JobId,
    pub(crate) request: Resources,
    pub(crate) tasks: u32,
    pub(crate) task_time: Duration,
    /// When the jobs that it depends on are promised.
    pub(crate) not_before: Instant,
    pub(crate) due: Instant,
    /// [`Instant::NEVER`] while something holds what it needs for ever.
    pub(crate) start: Instant,
}

impl Slot {
    pub(crate) fn length(&self) -> Duration {
        self.task_time.saturating_mul(self.tasks)
    }

    pub(crate) fn end(&self) -> Instant {
        self.start + self.length()
    }

    pub(crate) fn first_task(&self) -> Range<Instant> {
        self.start..self.start + self.task_time
    }
}

/// By rising start, each goes to its earliest fit. `running` has no slot in it.
pub(super) fn left(running: &Profile, slots: &mut [Slot]) {
    let mut profile = running.clone();
    slots.sort_by_key(|slot| (slot.start, slot.due));
    for slot in slots {
        slot.start = profile.earliest(slot.not_before, slot.length(), &slot.request);
        profile.take(slot.start..slot.end(), &slot.request);
    }
}

/// By falling end, each goes to its latest fit that ends when it is due. They must fit as they are.
pub(super) fn right(running: &Profile, slots: &mut [Slot]) -> Profile {
    let mut profile = running.clone();
    slots.iter().for_each(|slot| profile.take(slot.start..slot.end(), &slot.request));
    slots.sort_by_key(|slot| Reverse((slot.end(), slot.due)));
    for slot in slots.iter_mut().filter(|slot| slot.end() < slot.due) {
        profile.give_back(slot.start..slot.end(), &slot.request);
        slot.start = profile.latest(slot.due, slot.length(), &slot.request).unwrap_or(slot.start);
        profile.take(slot.start..slot.end(), &slot.request);
    }
    profile
}

/// Left and then right, which leaves as much room as it can now.
pub(crate) fn repack(running: &Profile, slots: &mut [Slot]) -> Profile {
    left(running, slots);
    let profile = right(running, slots);
    slots.sort_by_key(|slot| slot.start);
    profile
}
