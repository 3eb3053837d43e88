//! Hawk's work stealing: an idle worker tries a few general workers at random, and takes from the
//! first that has short probes stuck behind long work.
//!
//! Workers dial out and can't reach each other, so the theft is relayed. They also say when they
//! have anything to steal, which saves asking those that would say no.

use super::partition::Partition;
use super::{Random, draw};
use crate::{Theft, WorkerId};

const LOOKAHEAD_DRAWS: usize = 32;

#[derive(Debug)]
pub(super) struct Stealing {
    general: Vec<WorkerId>,
    /// By id.
    is_blocked: Vec<bool>,
    blocked: usize,
    random: Random,
}

impl Stealing {
    pub(super) fn new(partition: &Partition, random: Random) -> Self {
        let (general, is_blocked) = (partition.general().into(), vec![false; partition.id_limit()]);
        Self { general, is_blocked, blocked: 0, random }
    }

    pub(super) fn set_blocked(&mut self, worker: WorkerId, is_blocked: bool) {
        if let Some(was_blocked) = self.is_blocked.get_mut(worker.0 as usize) {
            self.blocked = self.blocked + usize::from(is_blocked) - usize::from(*was_blocked);
            *was_blocked = is_blocked;
        }
    }

    /// Who will be the next two victims, if nothing changes before then. It is only for the cache.
    pub(super) fn likely_victims(&self) -> [Option<WorkerId>; 2] {
        let mut random = self.random.clone();
        let mut draws =
            std::iter::from_fn(|| draw(&self.general, &mut random)).take(LOOKAHEAD_DRAWS);
        let mut next = || draws.find(|victim| self.is_blocked[victim.0 as usize]);
        [next(), next()]
    }

    /// The next worker that is worth asking. It uses up the thief's tries.
    pub(super) fn find_victim(&mut self, theft: &mut Theft) -> Option<WorkerId> {
        while self.blocked > 0 && theft.tries > 0 {
            theft.tries -= 1;
            let victim = draw(&self.general, &mut self.random)?;
            if self.is_blocked[victim.0 as usize] && victim != theft.thief {
                return Some(victim);
            }
        }
        None
    }
}
