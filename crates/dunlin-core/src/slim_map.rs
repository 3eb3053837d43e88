//! A map that keeps one entry inline, for the tasks of a worker.
//!
//! A replay has tens of thousands of workers with one task each, and its speed is set by how many
//! cache lines an event touches. A real worker has many tasks, and gets an ordinary hash map.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Iterates in an order that is repeatable, but not sorted.
#[derive(Clone, Debug)]
pub(crate) struct SlimMap<K, V> {
    inline: Option<(K, V)>,
    rest: Option<Box<FxHashMap<K, V>>>,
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
        match self.inline {
            None => self.inline = Some((key, value)),
            Some(_) => drop(self.rest.get_or_insert_default().insert(key, value)),
        }
    }

    pub(crate) fn get(&self, key: K) -> Option<&V> {
        match &self.inline {
            Some((inline, value)) if *inline == key => Some(value),
            _ => self.rest.as_ref()?.get(&key),
        }
    }

    pub(crate) fn get_mut(&mut self, key: K) -> Option<&mut V> {
        match &mut self.inline {
            Some((inline, value)) if *inline == key => Some(value),
            _ => self.rest.as_mut()?.get_mut(&key),
        }
    }

    pub(crate) fn remove(&mut self, key: K) -> Option<V> {
        if self.is_inline(key) {
            self.inline.take().map(|(_, value)| value)
        } else {
            self.rest.as_mut()?.remove(&key)
        }
    }

    /// Quicker than [`remove`](Self::remove), for a large value.
    pub(crate) fn discard(&mut self, key: K) {
        if self.is_inline(key) {
            self.inline = None;
        } else if let Some(rest) = &mut self.rest {
            rest.remove(&key);
        }
    }

    pub(crate) fn len(&self) -> usize {
        usize::from(self.inline.is_some()) + self.rest.as_ref().map_or(0, |rest| rest.len())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        let inline = self.inline.iter().map(|(key, value)| (*key, value));
        let rest = self.rest.iter().flat_map(|rest| rest.iter());
        inline.chain(rest.map(|(key, value)| (*key, value)))
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = K> {
        self.iter().map(|(key, _)| key)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    fn is_inline(&self, key: K) -> bool {
        self.inline.as_ref().is_some_and(|(inline, _)| *inline == key)
    }
}
