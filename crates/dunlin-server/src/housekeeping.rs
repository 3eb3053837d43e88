//! What the server does by itself: prune history, keep its log short, and leave when it isn't needed.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use dunlin_api::{Home, wall_clock};
use dunlin_core::Settings;
use tokio::fs;

use crate::engine::Engine;
use crate::stale_output;
use crate::state::State;

const PERIOD: Duration = Duration::from_secs(2);
/// Of output whose jobs another server has pruned, or this one just before a crash.
const ROUNDS_PER_SWEEP: u64 = 1800;
const FIRST_SWEEP: u64 = 300;
/// Jobs forgotten in one transaction, during which nothing is dispatched.
const PRUNE_BATCH: u32 = 200;
const MAX_LOG_BYTES: u64 = 10 << 20;

/// When a client last asked for anything.
#[derive(Clone)]
pub(crate) struct LastRequest(Arc<Mutex<Instant>>);

impl LastRequest {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    pub(crate) fn touch(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }

    fn elapsed(&self) -> Duration {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).elapsed()
    }
}

/// With `last_request`, the server leaves once it has been idle for `server.idle`.
pub(crate) async fn run(
    engine: Engine,
    home: Home,
    settings: Settings,
    last_request: Option<LastRequest>,
) {
    let anchor =
        if settings.server.store.is_some() { home.postgres_marker() } else { home.store() };
    for round in 1u64.. {
        tokio::time::sleep(PERIOD).await;
        if round % ROUNDS_PER_SWEEP == FIRST_SWEEP {
            tokio::spawn(stale_output::remove_forgotten(engine.clone(), home.clone()));
        }
        if !anchor.try_exists().unwrap_or(true) {
            // Commits would go on succeeding, into a file that nobody can ever open again.
            tracing::error!("stopping: {} was removed", anchor.display());
            engine.tell(|state| drop(state.stop(true)));
            return;
        }
        while prune(&engine, &home, &settings).await > 0 {}
        shorten_log(&home).await.ok();

        let Some(last_request) = last_request.clone() else { continue };
        let idle = settings.server.idle;
        engine.tell(move |state| {
            if state.scheduler.unfinished_jobs() > 0
                || state.pools.are_in_use()
                || state.notifier.has_work()
            {
                last_request.touch();
            } else if last_request.elapsed() >= idle && !state.scheduler.is_stopping() {
                tracing::info!("stopping: idle");
                state.stop(false).ok();
            }
        });
    }
}

/// By a copy, since the worker and its launchers have the file open too.
async fn shorten_log(home: &Home) -> io::Result<()> {
    let log = home.log();
    if fs::metadata(&log).await?.len() > MAX_LOG_BYTES {
        let old = log.with_extension("log.old");
        if fs::copy(&log, &old).await.is_err() {
            // The store needs the room more.
            fs::remove_file(old).await.ok();
        }
        fs::write(&log, "").await?;
    }
    Ok(())
}

/// Returns how many jobs went.
async fn prune(engine: &Engine, home: &Home, settings: &Settings) -> usize {
    let cutoff = wall_clock().before(settings.history_keep);
    let keep = settings.history_jobs;
    let prune = move |state: &mut State| {
        state.release_ended()?;
        Ok(state.store.prune(cutoff, keep, PRUNE_BATCH)?)
    };
    let jobs = engine.write(prune, |_, jobs| Ok(jobs)).await.unwrap_or_default();
    for job in &jobs {
        fs::remove_dir_all(home.job_outputs(*job)).await.ok();
    }
    jobs.len()
}
