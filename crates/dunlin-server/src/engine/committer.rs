//! The engine's loop: inputs, one commit, and then what follows from it or from its failure.

use std::mem;
use std::time::Duration;

use dunlin_api::{ApiError, wall_clock};
use dunlin_core::{Effects, FitRequest, Record};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep};

use super::{Answer, Engine, Input, Phase};
use crate::pools::Stewards;
use crate::posts::AfterCommit;
use crate::state::{News, State};
use crate::store;

/// Keeps the first request of a flood from waiting for the last.
const MAX_BATCH: usize = 1000;
/// How often leases are counted down, and a shared store is looked at for what others have done.
const TICK: Duration = Duration::from_secs(1);
const SHARED_TICK: Duration = Duration::from_millis(250);

pub(super) struct Committer {
    state: State,
    engine: Engine,
    fitter: std::sync::mpsc::Sender<FitRequest>,
    effects: Effects,
    stewards: Stewards,
}

impl Committer {
    pub(super) fn new(state: State, engine: Engine) -> Self {
        let (fitter, (effects, stewards)) = (engine.clone().start_fitter(), Default::default());
        Self { state, fitter, engine, effects, stewards }
    }

    pub(super) async fn run(mut self, mut inputs: UnboundedReceiver<Input>) {
        let period = if self.state.store.is_shared() { SHARED_TICK } else { TICK };
        let (mut batch, mut tick) = (Vec::new(), Box::pin(sleep(period)));
        loop {
            if self.state.scheduler.has_a_worker() || !self.state.is_active() {
                self.engine.enter(Phase::Serving);
            }
            let dues = [self.state.scheduler.next_timeout(), self.state.next_scaling()];
            let timeout = dues.into_iter().flatten().min().map(|due| due - wall_clock());
            tokio::select! {
                biased;
                () = &mut tick => {
                    // No more than the period, since we may have been deaf for the rest.
                    self.tick(period);
                    tick.as_mut().reset(Instant::now() + period);
                    continue;
                }
                count = inputs.recv_many(&mut batch, MAX_BATCH) => if count == 0 { return },
                // Every input is followed by a poll, which is all that a timeout needs.
                () = sleep(timeout.unwrap_or_default()), if timeout.is_some() => {
                    batch.push(Box::new(|_, _| Ok(())));
                }
            }
            self.run_batch(batch.drain(..));
        }
    }

    fn tick(&mut self, elapsed: Duration) {
        let done = self.state.keep_post(elapsed).and_then(|next| {
            self.poll()?;
            self.state.tell_of_dangers()?;
            self.commit()?;
            if next == AfterCommit::Reload { self.state.reload() } else { Ok(()) }
        });
        if let Err(error) = done {
            self.recover(&error);
        }
    }

    /// An input that fails takes those before it along, but not those after it.
    fn run_batch(&mut self, mut inputs: impl ExactSizeIterator<Item = Input>) {
        while inputs.len() > 0 {
            let mut answers = Vec::<Answer>::new();
            let done = inputs.try_for_each(|input| {
                input(&mut self.state, &mut answers)?;
                // The next input may read the store, so it must be up to date.
                self.poll()
            });
            let failure = done.and_then(|()| self.commit()).err().map(|error| self.recover(&error));
            for answer in answers {
                answer(&self.state, failure.as_ref());
            }
        }
    }

    fn poll(&mut self) -> store::Result<()> {
        let (state, effects) = (&mut self.state, &mut self.effects);
        let now = wall_clock();
        state.scheduler.poll(now, effects);
        if state.scale(now) {
            state.scheduler.poll(now, effects);
        }
        for record in &effects.records {
            state.events.note(record, &state.store)?;
            match record {
                Record::Job { job, progress } => {
                    state.news.changed.push(*job);
                    state.news.ended.extend(progress.ended.map(|_| *job));
                }
                Record::Worker(worker) if worker.lease.is_some() => {
                    let standing = match (worker.is_gone, worker.is_drained) {
                        (true, _) => "has left, or its lease has ended",
                        (false, true) => "is drained",
                        (false, false) => "is open",
                    };
                    tracing::info!(
                        worker = worker.name,
                        "worker {} at {} {standing}",
                        worker.name,
                        worker.host
                    );
                    worker.loan.iter().for_each(|loan| state.pools.look_soon(&loan.pool));
                }
                _ => {}
            }
        }
        let happenings = state.happenings_in(&effects.records)?;
        state.store.apply(effects.records.drain(..))?;
        state.tell_of(happenings)
    }

    fn commit(&mut self) -> store::Result<()> {
        let (state, effects) = (&mut self.state, &mut self.effects);
        if state.scheduler.is_stopping() {
            // Before the worker hears of it, or it would be replaced as it left.
            self.engine.enter(Phase::Stopping);
        }
        let messages = state.encode(effects.orders.drain(..))?;
        let began = Instant::now();
        if state.store.commit()? {
            state.events.note_commit(began.elapsed());
            if state.trouble.take().is_some() {
                tracing::info!("the store can be written again");
            }
        }
        // A renewal needs no write, so nothing else keeps a deposed server from sending one.
        if !messages.is_empty() && !state.store.is_seated() {
            return Err(store::Error::Unseated);
        }

        for (link, orders) in messages {
            state.links.get(&link).inspect(|link| link.send(orders));
        }
        effects.hangups.drain(..).for_each(|link| drop(state.links.remove(&link)));
        effects.fits.drain(..).for_each(|request| drop(self.fitter.send(request)));
        self.stewards.follow(state, &self.engine);
        if !state.news.changed.is_empty() {
            self.engine.news.send(mem::take(&mut state.news).into()).ok();
        }
        // The commit stands, whatever becomes of this.
        if let Err(error) = state.send_couriers(&self.engine) {
            tracing::warn!("cannot read notifications: {}", state.storage_error(&error));
        }
        Ok(())
    }

    /// The scheduler is now ahead of the disk, just as at a crash, and is mended the same way.
    fn recover(&mut self, error: &store::Error) -> ApiError {
        let (failure, state) = (self.state.storage_error(error), &mut self.state);
        if state.trouble.replace(failure.message.clone()).is_none() {
            tracing::error!("{failure}");
        }
        (self.effects, state.news) = (Effects::default(), News::default());
        state.events.note_rollback();
        let mended = match state.is_active() {
            true => state.store.roll_back().and_then(|()| state.reload()),
            false => Err(store::Error::Unseated),
        };
        match mended {
            Ok(()) => {}
            Err(_) if state.store.is_shared() => {
                state.stand_by();
                self.stewards.follow(state, &self.engine);
            }
            Err(error) => {
                tracing::error!("stopping: {}", state.storage_error(&error));
                std::process::exit(1);
            }
        }
        let is_stopping = state.scheduler.is_stopping();
        self.engine.enter(if is_stopping { Phase::Stopping } else { Phase::Serving });
        failure
    }
}
