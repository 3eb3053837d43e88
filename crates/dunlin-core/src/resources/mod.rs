//! What a task asks for and a worker offers. Amounts are integers, so bookings add up exactly.

mod cards;
mod named;
mod shortfall;

use std::ops::{AddAssign, SubAssign};

use serde::{Deserialize, Serialize};

pub use self::cards::Card;
pub(crate) use self::cards::in_order;
pub use self::named::{Affinity, Named};
pub use self::shortfall::Shortfall;
use crate::UserId;

/// Thousandths of a CPU.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct MilliCpus(pub u64);

impl MilliCpus {
    pub const ONE: Self = Self(1000);

    /// `None` unless the number is between a thousandth and a billion.
    pub fn from_cpus(cpus: f64) -> Option<Self> {
        (0.001..=1e9).contains(&cpus).then(|| Self((cpus * 1000.0).round() as u64))
    }

    pub fn as_cpus(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    pub(crate) fn rounded_up(self) -> Self {
        Self(self.0.next_multiple_of(Self::ONE.0))
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Bytes(pub u64);

impl Bytes {
    /// Far past any machine, and with room for a margin on top.
    pub const MAX: Self = Self(1 << 60);
}

/// A request, a capacity or a booking.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Resources {
    pub cpus: MilliCpus,
    pub mem: Bytes,
    pub gpus: u64,
    pub named: Named,
}

impl Resources {
    pub fn cpus(cpus: u64) -> Self {
        Self { cpus: MilliCpus(cpus * 1000), ..Self::default() }
    }

    pub fn fits_in(&self, room: &Self) -> bool {
        self.cpus <= room.cpus
            && self.mem <= room.mem
            && self.gpus <= room.gpus
            && (self.named.is_empty() || self.named.fits_in(&room.named, self.gpus))
    }

    /// Whether it fits in what `taken` leaves of the capacity.
    #[inline]
    pub(crate) fn fits_beside(&self, taken: &Self, capacity: &Self) -> bool {
        self.cpus.0 <= capacity.cpus.0.saturating_sub(taken.cpus.0)
            && self.mem.0 <= capacity.mem.0.saturating_sub(taken.mem.0)
            && self.gpus <= capacity.gpus.saturating_sub(taken.gpus)
            && (self.named.is_empty() || self.has_names_beside(taken, capacity))
    }

    /// The same on a worker, whose `free_cards` are known if its cards differ.
    #[inline(always)]
    pub(crate) fn fits_on_worker(
        &self,
        taken: &Self,
        capacity: &Self,
        free_cards: Option<&[Card]>,
    ) -> bool {
        match free_cards {
            None => self.fits_beside(taken, capacity),
            Some(cards) => self.fits_with_cards(taken, capacity, cards),
        }
    }

    #[cold]
    fn fits_with_cards(&self, taken: &Self, capacity: &Self, cards: &[Card]) -> bool {
        self.fits_in(&capacity.minus(taken).with_cards(cards))
    }

    #[cold]
    fn has_names_beside(&self, taken: &Self, capacity: &Self) -> bool {
        self.named.fits_in(&capacity.minus(taken).named, self.gpus)
    }

    /// One for each resource that `total` has, in the same order for all.
    pub(crate) fn amounts_of<'a>(&'a self, total: &'a Self) -> impl Iterator<Item = u64> {
        let named = total.named.iter().map(|(name, _)| self.named.count(name));
        let long_gpus = total.named.long_gpus().map(|_| self.named.long_gpus().unwrap_or(0));
        [self.cpus.0, self.mem.0, self.gpus].into_iter().chain(named).chain(long_gpus)
    }

    /// How many of this there is room for.
    pub fn times_in(&self, room: &Self) -> u64 {
        if !self.named.is_empty() && !self.named.affinity().suits(room.named.affinity()) {
            return 0;
        }
        let gpus =
            if self.gpus == 0 { 0 } else { room.gpus.min(self.named.gpus_open_in(&room.named)) };
        let plain = [(room.cpus.0, self.cpus.0), (room.mem.0, self.mem.0), (gpus, self.gpus)];
        let named = self.named.iter().map(|(name, wanted)| (room.named.count(name), wanted));
        let times =
            plain.into_iter().chain(named).filter_map(|(has, wants)| has.checked_div(wants));
        times.min().unwrap_or(u64::MAX)
    }

    /// So many of it together, wherever they may be.
    pub(crate) fn times(&self, count: u64) -> Self {
        let times = |amount: u64| amount.saturating_mul(count).min(Bytes::MAX.0);
        let named = self.named.iter().map(|(name, amount)| (name.clone(), times(amount)));
        let (cpus, mem) = (MilliCpus(times(self.cpus.0)), Bytes(times(self.mem.0)));
        let mut all = Self { cpus, mem, gpus: times(self.gpus), named: named.collect() };
        all.named.set_long_gpus(self.named.long_gpus().map(times));
        all
    }

    /// The largest share that this is of any resource in `total`.
    pub(crate) fn dominant_share(&self, total: &Self) -> f64 {
        let plain =
            [(self.cpus.0, total.cpus.0), (self.mem.0, total.mem.0), (self.gpus, total.gpus)];
        let named = self.named.iter().map(|(name, held)| (held, total.named.count(name)));
        let held = plain.into_iter().chain(named).filter(|(held, all)| *held > 0 && *all > 0);
        held.map(|(held, all)| held as f64 / all as f64).fold(0.0, f64::max)
    }

    /// What both have.
    pub(crate) fn least(&self, other: &Self) -> Self {
        let mut least = self.minus(&self.minus(other));
        least.named.set_long_gpus([self, other].iter().filter_map(|it| it.named.long_gpus()).min());
        match self.named.affinity().shared_with(other.named.affinity()) {
            Some(affinity) => least.named.set_affinity(affinity),
            None => least.cpus = MilliCpus(0),
        }
        least
    }

    /// The same, as one user's request or as a capacity that is only theirs.
    pub fn for_user(mut self, user: UserId) -> Self {
        self.named.set_affinity(Affinity { user: Some(user), ..self.named.affinity().clone() });
        self
    }

    /// The same capacity, with so many of its GPUs kept for short jobs.
    pub fn with_gpu_reserve(mut self, reserve: u64) -> Self {
        self.named
            .set_long_gpus((reserve.min(self.gpus) > 0).then(|| self.gpus.saturating_sub(reserve)));
        self
    }

    /// Of a capacity.
    pub fn gpu_reserve(&self) -> u64 {
        self.named.long_gpus().map_or(0, |long| self.gpus.saturating_sub(long))
    }

    /// A capacity, less the GPUs that outsiders use. The reserve is the last to go.
    pub(crate) fn less_gpus(&self, gpus: u64) -> Self {
        Self { gpus: self.gpus.saturating_sub(gpus), ..self.clone() }
            .with_gpu_reserve(self.gpu_reserve())
    }

    /// Whether it matters to the request which of the capacity's GPUs are free.
    pub(crate) fn is_picky_on(&self, capacity: &Self) -> bool {
        let worker = capacity.named.affinity();
        self.named.affinity().usable_cards(worker) < worker.cards.len() as u64
    }

    /// The same room, with only these cards.
    #[cold]
    pub(crate) fn with_cards(mut self, cards: &[Card]) -> Self {
        self.named.set_affinity(Affinity { cards: cards.into(), ..self.named.affinity().clone() });
        self
    }

    /// What is left when `taken` is gone, and zero where it is overdrawn.
    pub(crate) fn minus(&self, taken: &Self) -> Self {
        let mut rest = self.clone();
        rest -= taken;
        rest
    }

    pub(crate) fn has_more_than_cpus(&self) -> bool {
        self.mem.0 > 0 || self.gpus > 0 || self.named.iter().next().is_some()
    }

    /// What a suspended task still holds.
    pub(crate) fn without_cpus(&self) -> Self {
        Self { cpus: MilliCpus(0), ..self.clone() }
    }
}

/// Stops at the largest.
impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.cpus.0 = self.cpus.0.saturating_add(other.cpus.0);
        self.mem.0 = self.mem.0.saturating_add(other.mem.0);
        self.gpus = self.gpus.saturating_add(other.gpus);
        if other.named.has_counts() {
            self.named.add(&other.named);
        }
    }
}

/// Stops at zero.
impl SubAssign<&Self> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        self.cpus.0 = self.cpus.0.saturating_sub(other.cpus.0);
        self.mem.0 = self.mem.0.saturating_sub(other.mem.0);
        self.gpus = self.gpus.saturating_sub(other.gpus);
        if other.named.has_counts() {
            self.named.subtract(&other.named);
        }
    }
}
