//! Room for a new job, and what each deadline for it would cost. Nothing here changes the plan.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::Duration;

use super::moves::{left, right};
use super::price::{HOUR, weight};
use super::{Credits, Offer, Profile, Slot};
use crate::units::micros;
use crate::{Instant, JobId, Resources, TaskIndex, WorkerId};

/// How much later than the earliest each offer is, in quarters of the ladder's unit.
const LADDER: [u32; 13] = [0, 1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 80, 96];
const SHORTEST_UNIT: Duration = Duration::from_secs(16);
/// On one worker. It bounds the slots of an array of tiny tasks.
const MOST_SEATS: u64 = 256;

/// A worker that could take the job.
pub(crate) struct Prospect {
    pub(crate) worker: WorkerId,
    /// The running tasks that it would go on top of, which hold no CPUs here.
    pub(crate) passed: Vec<(JobId, TaskIndex)>,
    pub(crate) running: Profile,
    /// Its slots as far right as they go, and the profile with those in it.
    pub(crate) slots: Vec<Slot>,
    pub(crate) planned: Profile,
}

/// A new job's earliest slots, on each worker that gets any.
pub(crate) struct Tender {
    shares: Vec<(Prospect, Vec<Slot>)>,
    pub(crate) end: Instant,
}

impl Tender {
    /// `all` has every task. `None` if what they need is held for ever.
    ///
    /// Each step places a share of the tasks that are left, so an array needs few, and its last ones
    /// end close together. What follows on joins one slot. A `max_running` allows only that many.
    pub(crate) fn new(
        prospects: Vec<Prospect>,
        all: &Slot,
        max_running: Option<u32>,
    ) -> Option<Self> {
        let seats: u64 =
            prospects.iter().map(|it| it.planned.seats(&all.request).min(MOST_SEATS)).sum();
        let chains = max_running.filter(|most| *most < all.tasks);
        let chain = chains.map(|most| all.tasks.div_ceil(seats.clamp(1, most.into()) as u32));
        let least = all.task_time.saturating_mul(chain.unwrap_or(1));
        let opening = |profile: &Profile, from| profile.earliest(from, least, &all.request);

        let openings = prospects.iter().map(|it| opening(&it.planned, all.not_before));
        let mut openings: BinaryHeap<_> = openings.zip(0..).map(Reverse).collect();
        let mut shares = BTreeMap::<usize, (Profile, Vec<Slot>)>::new();
        let (mut tasks_left, mut end) = (all.tasks, Instant(0));
        while tasks_left > 0 {
            let Reverse((start, place)) = openings.pop().filter(|it| it.0.0 != Instant::NEVER)?;
            let (profile, slots) = shares
                .entry(place)
                .or_insert_with(|| (prospects[place].planned.clone(), Vec::new()));
            let hole = micros(profile.fits_until(start, &all.request) - start);
            let share = (u64::from(tasks_left) / (2 * seats)).min(hole / micros(all.task_time));
            let tasks = chain.unwrap_or(share as u32).clamp(1, tasks_left);
            let slot = Slot { start, tasks, ..all.clone() };
            profile.take(start..slot.end(), &slot.request);
            openings.push(Reverse((opening(profile, start), place)));
            (tasks_left, end) = (tasks_left - tasks, end.max(slot.end()));
            match slots.iter_mut().rfind(|earlier| earlier.end() == start && chain.is_none()) {
                Some(earlier) => earlier.tasks += tasks,
                None => slots.push(slot),
            }
        }
        let with_share = |(prospect, place)| Some((prospect, shares.remove(&place)?.1));
        let shares = prospects.into_iter().zip(0..).filter_map(with_share).collect();
        (end != Instant::NEVER).then_some(Self { shares, end })
    }

    /// By rising deadline, each no dearer than the last. It is worked out as it is read.
    pub(crate) fn offers<'a>(
        &'a self,
        padding: Duration,
        total: &'a Resources,
    ) -> impl Iterator<Item = Offer> + 'a {
        let (before, unit) = (self.weight_with(None, total), self.unit());
        LADDER.into_iter().scan(Credits::MAX, move |price, quarters| {
            let due = self.end + unit.saturating_mul(quarters) / 4;
            *price = Credits::at_least(self.weight_with(Some(due), total) - before).min(*price);
            Some(Offer { deadline: due + padding, price: *price })
        })
    }

    /// How long an offer should stay good, for a person to read it and buy.
    pub(crate) fn grace(&self) -> Duration {
        (self.span().max(SHORTEST_UNIT) / 8).min(Duration::from_secs(60))
    }

    /// Of the last offer.
    pub(crate) fn last_due(&self) -> Instant {
        self.end + self.unit().saturating_mul(LADDER[LADDER.len() - 1]) / 4
    }

    pub(crate) fn tasks(&self) -> u32 {
        self.shares.iter().flat_map(|(_, new)| new).map(|slot| slot.tasks).sum()
    }

    /// The workers that it takes, with its slots among theirs.
    pub(crate) fn into_prospects(self, due: Instant) -> impl Iterator<Item = Prospect> {
        self.shares.into_iter().map(move |(mut prospect, new)| {
            prospect.slots.extend(new.into_iter().map(|slot| Slot { due, ..slot }));
            prospect
        })
    }

    /// From now to its earliest end.
    fn span(&self) -> Duration {
        self.end - self.shares.first().map_or(self.end, |(prospect, _)| prospect.running.now())
    }

    /// An hour, unless the job and the queue are both shorter, or the job is longer than a day.
    fn unit(&self) -> Duration {
        let work = |(prospect, _): &(Prospect, _)| {
            let lengths = prospect.slots.iter().map(Slot::length);
            lengths.fold(Duration::ZERO, Duration::saturating_add)
        };
        let queue = self.shares.iter().map(work).max().unwrap_or_default();
        self.span().max(queue).clamp(SHORTEST_UNIT, HOUR).max(self.span() / 24)
    }

    /// The weight of these workers' plans, with the new job as late as it can be if it is `due`.
    fn weight_with(&self, due: Option<Instant>, total: &Resources) -> f64 {
        let on_worker = |(prospect, new): &(Prospect, Vec<Slot>)| {
            let mut slots = Vec::new();
            if let Some(due) = due {
                slots.extend(new.iter().map(|slot| Slot { due, ..slot.clone() }));
                right(&prospect.planned, &mut slots);
            }
            slots.extend_from_slice(&prospect.slots);
            left(&prospect.running, &mut slots);
            weight(&slots, total)
        };
        self.shares.iter().map(on_worker).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mrm::repack;

    fn at(hours: f64) -> Instant {
        Instant(0) + HOUR.mul_f64(hours)
    }

    fn slot(hours: u32, cpus: u64, due: f64) -> Slot {
        let (request, task_time, start) = (Resources::cpus(cpus), HOUR * hours, at(0.0));
        Slot { job: JobId(0), request, tasks: 1, task_time, not_before: start, due: at(due), start }
    }

    fn tender(cpus: u64, mut slots: Vec<Slot>, new: Slot, limit: Option<u32>) -> Tender {
        let running = Profile::new(at(0.0), Resources::cpus(cpus), Vec::new());
        let planned = repack(&running, &mut slots);
        let prospect =
            Prospect { worker: WorkerId(0), passed: Vec::new(), running, slots, planned };
        Tender::new(vec![prospect], &new, limit).unwrap()
    }

    /// Hours and credits, of the offers 0, 1, 2, 3 and 4 hours after the earliest.
    fn curve(cpus: u64, slots: Vec<Slot>, new: Slot) -> [(f64, f64); 5] {
        let (tender, total) = (tender(cpus, slots, new, None), Resources::cpus(cpus));
        let offers: Vec<_> = tender.offers(Duration::ZERO, &total).collect();
        let in_hours =
            |it: Offer| ((it.deadline - at(0.0)).div_duration_f64(HOUR), it.price.as_f64());
        [0, 3, 4, 5, 6].map(|step| in_hours(offers[step]))
    }

    #[test]
    fn alone_a_job_pays_its_size_over_its_slack_plus_one() {
        let expected = [(2.0, 240.0), (3.0, 120.0), (4.0, 80.0), (5.0, 60.0), (6.0, 48.0)];
        assert_eq!(curve(4, Vec::new(), slot(2, 2, 0.0)), expected);
    }

    #[test]
    fn a_job_that_passes_another_pays_for_the_slack_that_it_takes() {
        // The other has size 120, and its slack falls from 2 to 1, which costs 120/2 - 120/3 = 20.
        // Its own weight is 60/1, 60/2, 60/3 and 60/4. Due at 5 it goes second, and pays only 60/3.
        let expected = [(1.0, 80.0), (2.0, 50.0), (3.0, 40.0), (4.0, 35.0), (5.0, 20.0)];
        assert_eq!(curve(1, vec![slot(2, 1, 4.0)], slot(1, 1, 0.0)), expected);
    }

    #[test]
    fn a_job_with_no_slack_is_not_passed() {
        assert_eq!(curve(1, vec![slot(2, 1, 2.0)], slot(1, 1, 0.0))[0], (3.0, 60.0));
    }

    #[test]
    fn a_long_array_takes_few_slots_and_no_longer_than_it_must() {
        let array = Slot { tasks: 8000, ..slot(1, 1, 0.0) };
        let [free, limited] = [None, Some(2)].map(|it| tender(8, Vec::new(), array.clone(), it));
        assert_eq!([free.end, limited.end], [at(1000.0), at(4000.0)]);
        assert!(free.shares[0].1.len() == 8);
    }
}
