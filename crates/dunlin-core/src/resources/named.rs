//! The parts of a request or a capacity that go by name. Placement sees them only through
//! [`Resources`](super::Resources), so every policy heeds them alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Card;
use crate::UserId;

/// Counts that an operator names, such as licences, and an [`Affinity`]. A missing name is zero.
///
/// In most replays a request has neither, and is then as cheap to copy as its three numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Names", into = "Names")]
pub struct Named(Option<Arc<Names>>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Names {
    counts: BTreeMap<String, u64>,
    /// The GPUs of tasks that may not use a reserve. A capacity has a count only if it keeps one.
    long_gpus: Option<u64>,
    affinity: Affinity,
}

/// Which tasks go with which workers. It is matched, and never used up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Affinity {
    /// Those that a worker has, or that a task needs.
    pub labels: BTreeMap<String, String>,
    /// The only user whom a worker serves, or a task's owner.
    pub user: Option<UserId>,
    /// A worker's GPUs, if it knows what they are.
    pub cards: Vec<Card>,
    /// What a task needs each of its GPUs to be.
    pub needs: Option<Card>,
}

static ANY: Affinity =
    Affinity { labels: BTreeMap::new(), user: None, cards: Vec::new(), needs: None };

impl Affinity {
    /// Whether it is a task's that only some workers may suit, whoever its owner is.
    pub(crate) fn is_choosy(&self) -> bool {
        !self.labels.is_empty() || self.needs.is_some()
    }

    pub(super) fn suits(&self, worker: &Self) -> bool {
        self.is_served_by(worker) && self.missing_label(worker).is_none()
    }

    pub(crate) fn could_use(&self, worker: &Self) -> bool {
        self.suits(worker) && self.usable_cards(worker) > 0
    }

    pub(crate) fn is_served_by(&self, worker: &Self) -> bool {
        self.user.zip(worker.user).is_none_or(|(owner, only)| owner == only)
    }

    pub(super) fn missing_label(&self, worker: &Self) -> Option<(&String, &String)> {
        self.labels.iter().find(|(name, value)| worker.labels.get(*name) != Some(value))
    }

    /// How many of the worker's GPUs would do for the task. A quota has the task's own needs.
    pub(crate) fn usable_cards(&self, worker: &Self) -> u64 {
        let needs = self.needs.as_ref().filter(|_| self.needs != worker.needs);
        needs.map_or(u64::MAX, |needs| {
            worker.cards.iter().filter(|it| it.serves(needs)).count() as u64
        })
    }

    /// For two workers: one that suits just the tasks that both do, if any can.
    pub(super) fn shared_with(&self, other: &Self) -> Option<Self> {
        let mut labels = self.labels.clone();
        labels.retain(|name, value| other.labels.get(name) == Some(value));
        let shared = self.cards.iter().zip(&other.cards).filter(|(own, other)| own == other);
        let cards = shared.map(|(card, _)| card.clone()).collect();
        self.is_served_by(other).then(|| Self {
            labels,
            user: self.user.or(other.user),
            cards,
            needs: None,
        })
    }
}

impl Named {
    pub fn new(counts: impl IntoIterator<Item = (String, u64)>, affinity: Affinity) -> Self {
        Names { counts: counts.into_iter().collect(), long_gpus: None, affinity }.into()
    }

    pub fn count(&self, name: &str) -> u64 {
        self.0.as_ref().and_then(|names| names.counts.get(name)).copied().unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, u64)> {
        self.0.iter().flat_map(|names| &names.counts).map(|(name, count)| (name, *count))
    }

    pub fn to_map<M: FromIterator<(String, u64)>>(&self) -> M {
        self.iter().map(|(name, count)| (name.clone(), count)).collect()
    }

    pub fn affinity(&self) -> &Affinity {
        self.0.as_ref().map_or(&ANY, |names| &names.affinity)
    }

    pub fn long_gpus(&self) -> Option<u64> {
        self.0.as_ref()?.long_gpus
    }

    pub fn set_long_gpus(&mut self, long_gpus: Option<u64>) {
        if long_gpus != self.long_gpus() {
            *self = Names { long_gpus, ..self.clone().into() }.into();
        }
    }

    pub(crate) fn set_affinity(&mut self, affinity: Affinity) {
        if affinity != *self.affinity() {
            *self = Names { affinity, ..self.clone().into() }.into();
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn has_counts(&self) -> bool {
        self.0.as_ref().is_some_and(|names| !names.counts.is_empty() || names.long_gpus.is_some())
    }

    #[cold]
    pub(super) fn fits_in(&self, room: &Self, gpus: u64) -> bool {
        self.affinity().suits(room.affinity())
            && (gpus == 0 || gpus <= self.gpus_open_in(room))
            && self.iter().all(|(name, wanted)| wanted <= room.count(name))
    }

    /// The most GPUs that a request's needs and a reserve leave it, however many are free.
    pub(super) fn gpus_open_in(&self, room: &Self) -> u64 {
        let unreserved = self.long_gpus().and(room.long_gpus()).unwrap_or(u64::MAX);
        unreserved.min(self.affinity().usable_cards(room.affinity()))
    }

    #[cold]
    pub(super) fn add(&mut self, other: &Self) {
        let Names { counts, long_gpus, .. } = Arc::make_mut(self.0.get_or_insert_default());
        let add = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more);
        other.long_gpus().inspect(|more| add(long_gpus.get_or_insert(0), *more));
        other.iter().for_each(|(name, more)| add(counts.entry(name.clone()).or_default(), more));
    }

    #[cold]
    pub(super) fn subtract(&mut self, other: &Self) {
        let Some(Names { counts, long_gpus, .. }) = self.0.as_mut().map(Arc::make_mut) else {
            return;
        };
        *long_gpus = long_gpus.map(|own| own.saturating_sub(other.long_gpus().unwrap_or(0)));
        for (name, count) in counts {
            *count = count.saturating_sub(other.count(name));
        }
    }
}

impl From<Names> for Named {
    fn from(names: Names) -> Self {
        Self((names != Names::default()).then(|| Arc::new(names)))
    }
}

impl From<Named> for Names {
    fn from(named: Named) -> Self {
        named.0.map(Arc::unwrap_or_clone).unwrap_or_default()
    }
}

impl FromIterator<(String, u64)> for Named {
    fn from_iter<I: IntoIterator<Item = (String, u64)>>(counts: I) -> Self {
        Self::new(counts, Affinity::default())
    }
}
