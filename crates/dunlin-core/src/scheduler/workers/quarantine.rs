//! Closing a worker that fails every launch, before it has eaten the queue.
//!
//! A launch fails just the same when the job is at fault. So the task that closes a worker gets a
//! second opinion: it runs again at no cost, and if it can't launch elsewhere either, the worker is
//! pardoned, and that job's failures count against nobody.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Worker;
use crate::scheduler::Scheduler;
use crate::scheduler::jobs::live_job::Granted;
use crate::{Ended, Instant, JobId, Outcome, TaskIndex, WorkerId};

/// Launches that fail in a row.
const STRIKES: u32 = 3;
/// Then it is tried again. Each further failure doubles that, up to the longest.
const FIRST_SPELL: Duration = Duration::from_secs(30);
const LONGEST_SPELL: Duration = Duration::from_secs(600);
/// A task that has run this long has been launched.
const LAUNCHED: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct Quarantine {
    strikes: BTreeMap<WorkerId, u32>,
    spells: BTreeMap<WorkerId, Spell>,
}

#[derive(Debug)]
struct Spell {
    until: Instant,
    witnesses: BTreeSet<(JobId, TaskIndex)>,
    failure: String,
}

impl Quarantine {
    pub(crate) fn is_idle(&self) -> bool {
        self.strikes.is_empty()
    }

    pub(crate) fn holds(&self, worker: WorkerId) -> bool {
        self.spells.contains_key(&worker)
    }

    pub(crate) fn cause(&self, worker: WorkerId) -> Option<&str> {
        self.spells.get(&worker).map(|spell| &*spell.failure)
    }

    #[inline]
    pub(crate) fn next_end(&self) -> Option<Instant> {
        self.spells.values().map(|spell| spell.until).min()
    }
}

impl Scheduler {
    /// Returns whether the failure is put down to the worker.
    #[cold]
    pub(crate) fn judge_launch(&mut self, worker: WorkerId, ended: &Ended) -> bool {
        let Outcome::Launch { message, .. } = &ended.outcome else {
            if ended.outcome != Outcome::WorkerLost && !self.quarantine.holds(worker) {
                self.quarantine.strikes.remove(&worker);
            }
            return false;
        };
        let (id, witness) = (ended.attempt.job, (ended.attempt.job, ended.attempt.task));
        let accused = self.quarantine.spells.iter().find(|(_, it)| it.witnesses.contains(&witness));
        if let Some((&accused, _)) = accused.filter(|(accused, _)| **accused != worker) {
            self.pardon(accused);
            return false;
        }
        let Some(job) = self.jobs.get_mut(&id) else { return false };
        if let Some(spell) = self.quarantine.spells.get_mut(&worker) {
            spell.witnesses.insert(witness);
            return true;
        }
        let has_launched =
            |held: Granted| held.holder.started.is_some_and(|at| self.now - at > LAUNCHED);
        if job.has_accused
            && job.progress.succeeded == 0
            && !self.workers.tasks_of(id).any(|(_, held)| has_launched(held))
        {
            return false;
        }
        let strikes = self.quarantine.strikes.entry(worker).or_default();
        *strikes += 1;
        let could_take_it = |other: &Worker| {
            other.id != worker && other.is_open() && job.spec.request.fits_in(&other.capacity)
        };
        if *strikes < STRIKES || !self.workers.iter().any(could_take_it) {
            *strikes = STRIKES.min(*strikes);
            return false;
        }
        job.has_accused = true;
        let until = self.now + LONGEST_SPELL.min(FIRST_SPELL * (1 << (*strikes - STRIKES).min(16)));
        let spell = Spell { until, witnesses: [witness].into(), failure: message.clone() };
        self.quarantine.spells.insert(worker, spell);
        self.open_or_close(worker);
        true
    }

    pub(crate) fn pardon(&mut self, worker: WorkerId) {
        self.quarantine.strikes.remove(&worker);
        self.quarantine.spells.remove(&worker);
        self.open_or_close(worker);
    }

    #[cold]
    pub(crate) fn end_quarantines(&mut self) {
        let over = self.quarantine.spells.extract_if(.., |_, spell| spell.until <= self.now);
        for (worker, _) in over.collect::<Vec<_>>() {
            self.open_or_close(worker);
        }
    }
}
