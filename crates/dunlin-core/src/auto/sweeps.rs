//! A *sweep*: one user's unfinished jobs of one class, such as a script with many parameters.
//!
//! Each is a command that has never run, and so would try the express lane. This is what stops
//! them, once a few have proved long there.

use rustc_hash::FxHashMap;
use slab::Slab;

use super::series::Likeness;

/// The rest stop trying when this many more have proved long than short.
const MOST_STRIKES: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SweepId(usize);

#[derive(Debug)]
struct Sweep {
    likeness: Option<Likeness>,
    series: u32,
    strikes: u32,
}

#[derive(Debug, Default)]
pub(super) struct Sweeps {
    all: Slab<Sweep>,
    by_likeness: FxHashMap<Likeness, SweepId>,
}

impl Sweeps {
    /// A series with no class is a sweep by itself.
    pub(super) fn join(&mut self, likeness: Option<Likeness>) -> SweepId {
        let mut found =
            |likeness| SweepId(self.all.insert(Sweep { likeness, series: 0, strikes: 0 }));
        let id = match likeness {
            Some(likeness) => {
                *self.by_likeness.entry(likeness).or_insert_with_key(|it| found(Some(it.clone())))
            }
            None => found(None),
        };
        self.all[id.0].series += 1;
        id
    }

    pub(super) fn leave(&mut self, id: SweepId) {
        self.all[id.0].series -= 1;
        if self.all[id.0].series == 0 {
            self.all.remove(id.0).likeness.and_then(|likeness| self.by_likeness.remove(&likeness));
        }
    }

    pub(super) fn note_trial(&mut self, id: SweepId, proved_long: bool) {
        let strikes = &mut self.all[id.0].strikes;
        *strikes = if proved_long { *strikes + 1 } else { strikes.saturating_sub(1) };
    }

    pub(super) fn has_proved_long(&self, id: SweepId) -> bool {
        self.all[id.0].strikes >= MOST_STRIKES
    }
}
