//! The life of a server or a dispatcher, from taking its home to leaving it.

use std::fs::{File, TryLockError};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use dunlin_api::{Home, PoolTerms, Token};
use dunlin_core::Settings;
use nix::sys::stat::{Mode, umask};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::engine::{Engine, Phase};
use crate::housekeeping::{self, LastRequest};
use crate::listening::connections::Connections;
use crate::listening::credentials::credentials;
use crate::listening::listeners::{Listeners, NetworkListener, publish};
use crate::posts::Post;
use crate::restarting::{let_clients_start, restart_when_signalled};
use crate::routes::{self, Gate};
use crate::state::State;
use crate::store::{Location, Store};
use crate::workers::supervisor;
use crate::{pools, stale_output};

/// How long a server that is exiting, or was just killed, may keep its lock.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
/// How long requests wait for the worker at start, and a stop waits for it beyond its grace.
const WORKER_PATIENCE: Duration = Duration::from_secs(5);
/// How long answers that are on their way may take to leave.
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

/// A process that has its store and its sockets, so clients can already connect.
pub struct Server {
    state: State,
    listeners: Listeners,
    network: oneshot::Receiver<NetworkListener>,
    /// If the store is shared.
    peer_token: Option<Token>,
    _lock: Option<File>,
}

impl Server {
    /// It adds the `pools`, or brings them up to date, whenever it becomes active.
    pub fn open(home: Home, settings: Settings, pools: Vec<PoolTerms>) -> anyhow::Result<Self> {
        pools.iter().try_for_each(pools::check_pool)?;
        let lock = take_home(&home)?;
        ensure!(
            settings.server.store.is_some() || !home.postgres_marker().exists(),
            "the store of {} is in PostgreSQL; give `dunlin server` its --store, or remove {} to use SQLite",
            home.dir().display(),
            home.postgres_marker().display()
        );
        if settings.server.store.is_none() {
            stale_output::return_to_sqlite(&home);
        }
        let mut server = Self::at_post(Post::Server, home.clone(), settings, pools)?;
        server.listeners.open_socket(&home)?;
        Ok(Self { _lock: Some(lock), ..server })
    }

    /// `server.store` and `server.listen` must be set. A dispatcher keeps nothing in its home.
    pub fn open_dispatcher(home: Home, settings: Settings) -> anyhow::Result<Self> {
        Self::at_post(Post::Dispatcher, home, settings, Vec::new())
    }

    fn at_post(
        post: Post,
        home: Home,
        settings: Settings,
        pools: Vec<PoolTerms>,
    ) -> anyhow::Result<Self> {
        let store = Store::open(&Location::new(&home, settings.server.store.as_deref())?)?;
        let (listen, (porter, network)) = (settings.server.listen.clone(), oneshot::channel());
        let mut state = State { porter: Some(porter), ..State::new(post, home, settings, store) };
        state.pools.declared = pools;
        let (is_shared, mut peer_token) = (state.store.is_shared(), None);
        if is_shared || listen.is_some() {
            let cluster = state.explained(credentials(&state.store))?;
            if let Some(listen) = listen {
                state.listen_at(NetworkListener::open(&listen, &cluster, &state.settings.server)?);
            }
            if post == Post::Server {
                publish(&state.home, &cluster)?;
            }
            if post == Post::Server && is_shared {
                stale_output::claim_for(&state.home, &cluster)?;
                state.own_worker = state.home.identity()?;
                state.store.expire_predecessor(&state.own_worker)?;
            }
            peer_token = is_shared.then_some(cluster.peer_token);
        }
        let mut listeners = Listeners::default();
        if let Some(address) = &state.settings.server.metrics {
            listeners.open_for_monitors(address)?;
        }
        state.take_post().map_err(|error| state.storage_error(&error))?;
        Ok(Self { state, listeners, network, peer_token, _lock: None })
    }

    /// Lets every user of this machine in, and with `is_default` lets them find it unasked.
    pub fn share(&mut self, is_default: bool) -> anyhow::Result<()> {
        self.listeners.share(&self.state.home, is_default)
    }

    /// The identity that its own worker must have.
    pub fn own_worker(&self) -> &str {
        &self.state.own_worker
    }

    /// Serves until it is stopped. `worker` gives the command that starts this machine's worker.
    pub async fn run(
        self,
        worker: Option<impl Fn() -> Command + Send + 'static>,
        leaves_when_idle: bool,
    ) -> anyhow::Result<()> {
        let Self { state, mut listeners, network, peer_token, _lock } = self;
        // Caught before we say that we listen, so that whoever acts on that gets a clean stop.
        let signals = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        let_clients_start();
        announce(&state);
        let (post, home, settings, user) =
            (state.post, state.home.clone(), state.settings.clone(), state.user.clone());
        let engine = Engine::start(state);
        restart_when_signalled(engine.clone())?;
        let worker_gone = supervise(&home, &engine, worker);

        let last_request = LastRequest::new();
        let gate =
            Gate::new(engine.clone(), peer_token, last_request.clone(), settings.server.rate);
        let connections = Connections::new(routes::app(post, gate));
        listeners.admit(&connections, &user, network)?;
        listeners.admit_monitors(|| routes::open_to_all(engine.clone()))?;
        if post == Post::Server {
            let idle_clock = leaves_when_idle.then_some(last_request);
            tokio::spawn(housekeeping::run(
                engine.clone(),
                home.clone(),
                settings.clone(),
                idle_clock,
            ));
        }

        until_stopping(&engine, signals).await;
        if post == Post::Server && settings.server.store.is_some() {
            supervisor::terminate(&home);
        }
        if timeout(settings.worker.grace + WORKER_PATIENCE, worker_gone).await.is_err() {
            tracing::warn!("the worker has not stopped; it keeps its results for the next server");
        }
        drop(listeners);
        engine.tell(|state| state.links.clear());
        timeout(FLUSH_PATIENCE, connections.close()).await.ok();
        // In a batch of its own, so that no transaction is open.
        engine.peek(|_| Ok(())).await.ok();
        if let Err(error) =
            engine.write_unchecked(|state| Ok(state.store.close()?), |_, ()| Ok(())).await
        {
            tracing::warn!("{error}");
        }
        tracing::info!("stopped");
        Ok(())
    }
}

fn announce(state: &State) {
    state.address.iter().for_each(|address| tracing::info!("listening at {address}"));
    if state.post == Post::Server && state.store.is_shared() && state.home.store().exists() {
        tracing::warn!(
            "the jobs and tokens in {} are not in use; to bring them along, stop and run `dunlin store copy` before submitting anything",
            state.home.store().display()
        );
    }
    match (state.post, state.is_active()) {
        (Post::Server, true) => {
            let jobs = state.scheduler.unfinished_jobs();
            tracing::info!("serving {} with {jobs} unfinished jobs", state.home.dir().display());
        }
        (Post::Dispatcher, true) => tracing::info!("dispatching short jobs"),
        (_, false) => tracing::info!("{}", state.ask_the_server()),
    }
}

/// The answer comes once the server is stopping, and the worker has gone.
fn supervise(
    home: &Home,
    engine: &Engine,
    worker: Option<impl Fn() -> Command + Send + 'static>,
) -> oneshot::Receiver<()> {
    let (supervising, worker_gone) = oneshot::channel();
    if let Some(worker) = worker {
        let (home, engine) = (home.clone(), engine.clone());
        thread::spawn(move || {
            supervisor::supervise(&home, &engine, worker);
            drop(supervising);
        });
    } else {
        engine.enter(Phase::Serving);
    }
    worker_gone
}

/// SIGINT and SIGTERM act as `stop --now`.
async fn until_stopping(engine: &Engine, [mut interrupt, mut terminate]: [Signal; 2]) {
    let signalled = async {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        engine.tell(|state| drop(state.stop(true)));
    };
    let serve_without_worker = async {
        sleep(WORKER_PATIENCE).await;
        engine.enter(Phase::Serving);
    };
    tokio::select! {
        () = engine.reaches(Phase::Stopping) => {}
        _ = async { tokio::join!(signalled, serve_without_worker, std::future::pending::<()>()) } => {}
    }
}

/// Returns the lock on it.
pub(crate) fn take_home(home: &Home) -> anyhow::Result<File> {
    // Jobs' environments hold secrets, and a personal socket's mode is all that guards it.
    umask(Mode::from_bits_truncate(0o077));
    home.create().with_context(|| format!("cannot create {}", home.dir().display()))?;
    let (lock, since) = (home.server_lock()?, Instant::now());
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(TryLockError::WouldBlock) if since.elapsed() < LOCK_PATIENCE => {
                thread::sleep(Duration::from_millis(5))
            }
            Err(TryLockError::WouldBlock) => bail!(
                "another server is already using {}, on this machine or on one that shares the directory; `dunlin stop` stops it",
                home.dir().display()
            ),
            Err(TryLockError::Error(error)) => {
                return Err(error).context(format!("cannot lock {}", home.dir().display()));
            }
        }
    }
}
