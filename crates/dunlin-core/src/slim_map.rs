//! A map for the tasks of a worker, which keeps one entry inline and a second one step away.
//!
//! A replay has tens of thousands of workers with one task each, or two with the express lane, and
//! its speed is set by how many cache lines an event touches. A real worker has many tasks, and
//! gets an ordinary hash map.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::cache;

/// Iterates in an order that is repeatable, but not sorted.
#[derive(Clone, Debug)]
pub(crate) struct SlimMap<K, V> {
    inline: Option<(K, V)>,
    rest: Option<Box<Rest<K, V>>>,
}

#[derive(Clone, Debug)]
struct Rest<K, V> {
    second: Option<(K, V)>,
    others: FxHashMap<K, V>,
}

impl<K, V> Default for SlimMap<K, V> {
    fn default() -> Self {
        Self { inline: None, rest: None }
    }
}

impl<K: Copy + Eq + Hash, V> SlimMap<K, V> {
    /// The key must be new.
    #[inline(always)]
    pub(crate) fn insert(&mut self, key: K, value: V) {
        debug_assert!(self.get(key).is_none());
        if self.inline.is_none() {
            self.inline = Some((key, value));
            return;
        }
        let rest = self
            .rest
            .get_or_insert_with(|| Box::new(Rest { second: None, others: FxHashMap::default() }));
        match rest.second {
            None => rest.second = Some((key, value)),
            Some(_) => drop(rest.others.insert(key, value)),
        }
    }

    pub(crate) fn get(&self, key: K) -> Option<&V> {
        if holds(&self.inline, key) {
            return self.inline.as_ref().map(|(_, value)| value);
        }
        match &**self.rest.as_ref()? {
            Rest { second: Some((second, value)), .. } if *second == key => Some(value),
            Rest { others, .. } => others.get(&key),
        }
    }

    pub(crate) fn get_mut(&mut self, key: K) -> Option<&mut V> {
        if holds(&self.inline, key) {
            return self.inline.as_mut().map(|(_, value)| value);
        }
        match &mut **self.rest.as_mut()? {
            Rest { second: Some((second, value)), .. } if *second == key => Some(value),
            Rest { others, .. } => others.get_mut(&key),
        }
    }

    pub(crate) fn remove(&mut self, key: K) -> Option<V> {
        if holds(&self.inline, key) {
            return self.inline.take().map(|(_, value)| value);
        }
        let Rest { second, others } = &mut **self.rest.as_mut()?;
        if holds(second, key) { second.take().map(|(_, value)| value) } else { others.remove(&key) }
    }

    /// Quicker than [`remove`](Self::remove), for a large value.
    pub(crate) fn discard(&mut self, key: K) {
        if holds(&self.inline, key) {
            self.inline = None;
        } else {
            self.remove(key);
        }
    }

    pub(crate) fn len(&self) -> usize {
        let rest =
            self.rest.as_ref().map_or(0, |it| usize::from(it.second.is_some()) + it.others.len());
        usize::from(self.inline.is_some()) + rest
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        let second = self.rest.iter().flat_map(|rest| &rest.second);
        let near = self.inline.iter().chain(second).map(|(key, value)| (*key, value));
        let others = self.rest.iter().flat_map(|rest| &rest.others);
        near.chain(others.map(|(key, value)| (*key, value)))
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = K> {
        self.iter().map(|(key, _)| key)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    /// For once the map itself is warm.
    pub(crate) fn warm_second(&self) {
        self.rest.as_deref().into_iter().for_each(cache::warm);
    }
}

fn holds<K: Eq, V>(entry: &Option<(K, V)>, key: K) -> bool {
    entry.as_ref().is_some_and(|(held, _)| *held == key)
}
