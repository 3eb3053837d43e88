//! The parts of a request or a capacity that go by name. Placement sees them only through
//! [`Resources`](super::Resources), so every policy heeds them alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::UserId;

/// Counts that an operator names, such as licences, and an [`Affinity`]. A missing name is zero.
///
/// In most replays a request has neither, and is then as cheap to copy as its three numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Named(Option<Arc<Names>>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Names {
    counts: BTreeMap<String, u64>,
    affinity: Affinity,
}

/// Which tasks go with which workers. It is matched, and never used up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Affinity {
    /// Those that a worker has, or that a task needs.
    pub labels: BTreeMap<String, String>,
    /// The only user whom a worker serves, or a task's owner.
    pub user: Option<UserId>,
}

static ANY: Affinity = Affinity { labels: BTreeMap::new(), user: None };

impl Affinity {
    pub(super) fn suits(&self, worker: &Self) -> bool {
        self.is_served_by(worker) && self.missing_label(worker).is_none()
    }

    pub(crate) fn is_served_by(&self, worker: &Self) -> bool {
        self.user.zip(worker.user).is_none_or(|(owner, only)| owner == only)
    }

    pub(super) fn missing_label(&self, worker: &Self) -> Option<(&String, &String)> {
        self.labels.iter().find(|(name, value)| worker.labels.get(*name) != Some(value))
    }

    /// For two workers: one that suits just the tasks that both do, if any can.
    pub(super) fn shared_with(&self, other: &Self) -> Option<Self> {
        let mut labels = self.labels.clone();
        labels.retain(|name, value| other.labels.get(name) == Some(value));
        self.is_served_by(other).then(|| Self { labels, user: self.user.or(other.user) })
    }
}

impl Named {
    pub fn new(counts: impl IntoIterator<Item = (String, u64)>, affinity: Affinity) -> Self {
        let names = Names { counts: counts.into_iter().collect(), affinity };
        Self((names != Names::default()).then(|| Arc::new(names)))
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

    pub(crate) fn set_affinity(&mut self, affinity: Affinity) {
        if affinity != *self.affinity() {
            *self = Self::new(self.to_map::<Vec<_>>(), affinity);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn has_counts(&self) -> bool {
        self.0.as_ref().is_some_and(|names| !names.counts.is_empty())
    }

    #[cold]
    pub(super) fn fits_in(&self, room: &Self) -> bool {
        self.affinity().suits(room.affinity())
            && self.iter().all(|(name, wanted)| wanted <= room.count(name))
    }

    #[cold]
    pub(super) fn add(&mut self, other: &Self) {
        let counts = &mut Arc::make_mut(self.0.get_or_insert_default()).counts;
        other.iter().for_each(|(name, count)| *counts.entry(name.clone()).or_default() += count);
    }

    #[cold]
    pub(super) fn subtract(&mut self, other: &Self) {
        for (name, count) in self.0.iter_mut().flat_map(|names| &mut Arc::make_mut(names).counts) {
            *count = count.saturating_sub(other.count(name));
        }
    }
}

impl FromIterator<(String, u64)> for Named {
    fn from_iter<I: IntoIterator<Item = (String, u64)>>(counts: I) -> Self {
        Self::new(counts, Affinity::default())
    }
}
