//! The engine of a replay's pool, under the real [`Scaler`]. It always has room, and starts each
//! allocation after the same wait.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use dunlin_core::{
    Errand, Instant, LinkId, Loan, Pool, Scaler, Scheduler, Settings, Sighting, SimPool, Stage,
};

use super::Fleet;
use super::workers::Workers;

const ID: &str = "pool";

/// What was borrowed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Borrowing {
    pub allocations: u64,
    /// Summed over those.
    pub held: Duration,
}

pub(super) struct Engine {
    scaler: Scaler,
    terms: SimPool,
    grace: Duration,
    /// Each allocation's number, and when it is to start.
    queued: VecDeque<(u64, Instant)>,
    /// By its worker's link, with when it started.
    running: BTreeMap<LinkId, (u64, Instant)>,
    requested: u64,
    is_changed: bool,
    errands: Vec<(String, Errand)>,
    pub(super) borrowing: Borrowing,
}

/// `None` unless the settings give it some of the workers.
pub(super) fn pool_of(fleet: &Fleet, settings: &Settings) -> Option<Pool> {
    let SimPool { share, time, idle, .. } = settings.sim.pool;
    let max = (u64::from(fleet.workers) * u64::from(share.millionths())).div_ceil(1_000_000) as u32;
    let stay = time.map(|time| Pool::stay_in(time, settings.worker.grace));
    let (id, name, shape) = (ID.into(), ID.into(), fleet.capacity(0).clone());
    (max > 0).then_some(Pool { id, name, shape, learns_mem: false, stay, max, idle })
}

impl Engine {
    pub(super) fn new(pool: Pool, settings: &Settings, scheduler: &mut Scheduler) -> Self {
        scheduler.set_pools(vec![pool]);
        let mut scaler = Scaler::default();
        scaler.follow([ID]);
        Self {
            scaler,
            terms: settings.sim.pool,
            grace: settings.worker.grace,
            queued: VecDeque::new(),
            running: BTreeMap::new(),
            requested: 0,
            is_changed: true,
            errands: Vec::new(),
            borrowing: Borrowing::default(),
        }
    }

    pub(super) fn next_event(&self) -> Instant {
        let start = self.queued.front().map(|(_, at)| *at);
        start.into_iter().chain(self.scaler.next_timeout()).min().unwrap_or(Instant::NEVER)
    }

    /// Starts the allocations that are due, and ends those whose workers have left.
    pub(super) fn step(&mut self, now: Instant, workers: &mut Workers) {
        while let Some((number, _)) = self.queued.pop_front_if(|(_, at)| *at <= now) {
            let loan = Loan { pool: ID.into(), allocation: number.to_string() };
            let ends = self.terms.time.map(|time| now + Pool::working_time(time, self.grace));
            self.running.insert(workers.borrow(now, loan, ends), (number, now));
            self.borrowing.allocations += 1;
            self.is_changed = true;
        }
        for (_, since) in workers.left.drain(..).filter_map(|link| self.running.remove(&link)) {
            self.borrowing.held += now - since;
            self.is_changed = true;
        }
    }

    /// Returns whether the scheduler is to be polled again.
    pub(super) fn scale(&mut self, now: Instant, scheduler: &mut Scheduler) -> bool {
        self.survey(now);
        let had_round = self.scaler.poll(now, scheduler, &mut self.errands);
        let Some((_, errand)) = self.errands.pop() else { return had_round };
        match &errand {
            Errand::Request(count) => {
                let numbers = self.requested..self.requested + u64::from(*count);
                self.requested = numbers.end;
                self.queued.extend(numbers.map(|number| (number, now + self.terms.wait)));
            }
            Errand::Cancel(ids) => self.queued.retain(|(it, _)| !ids.contains(&it.to_string())),
        }
        self.is_changed = true;
        self.survey(now);
        self.scaler.handle_done(now, ID, errand, Ok(()));
        // It rests now, but this has it ask for the next round.
        self.scaler.poll(now, scheduler, &mut self.errands);
        true
    }

    fn survey(&mut self, now: Instant) {
        if std::mem::take(&mut self.is_changed) {
            let queued = self.queued.iter().map(|(number, _)| (number, Stage::Queued));
            let running = self.running.values().map(|(number, _)| (number, Stage::Running));
            let sighting = |(number, stage): (&u64, _)| Sighting {
                id: number.to_string(),
                stage,
                note: String::new(),
            };
            self.scaler.handle_survey(now, ID, Ok(queued.chain(running).map(sighting).collect()));
        }
    }
}
