//! A server's life, from taking its home to leaving it.

use std::fs::{self, File, TryLockError};
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use axum::extract::Request;
use axum::middleware;
use dunlin_api::{Home, wall_clock};
use dunlin_core::Settings;
use nix::sys::stat::{Mode, umask};
use nix::unistd::{User, geteuid};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::engine::{Engine, Phase};
use crate::housekeeping::{self, LastRequest};
use crate::state::State;
use crate::store::{self, Store};
use crate::{links, routes, supervisor};

/// How long a server that is exiting, or was just killed, may keep its lock.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
/// How long requests wait for the worker at start, and a stop waits for it beyond its grace.
const WORKER_PATIENCE: Duration = Duration::from_secs(5);
/// How long answers that are on their way may take to leave.
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

/// A server that has its lock, its store and its socket, so clients can already connect.
pub struct Server {
    state: State,
    settings: Settings,
    listener: UnixListener,
    _lock: File,
}

impl Server {
    pub fn open(home: Home, settings: Settings) -> anyhow::Result<Self> {
        // Jobs' environments hold secrets, and the socket's mode is all that guards it.
        umask(Mode::from_bits_truncate(0o077));
        home.create().with_context(|| format!("cannot create {}", home.dir().display()))?;
        let lock = take_lock(&home)?;
        let store = Store::open(&home)?;
        let scheduler = store.restore(wall_clock(), settings.rules(0));
        let scheduler =
            scheduler.map_err(|error| anyhow::Error::msg(store::explain(&home.store(), &error)))?;

        let socket = home.socket()?;
        fs::remove_file(&socket.path).ok();
        let listener = UnixListener::bind(&socket.path)
            .with_context(|| format!("cannot make a socket in {}", home.dir().display()))?;
        listener.set_nonblocking(true)?;

        let user = User::from_uid(geteuid()).ok().flatten();
        let state = State {
            home,
            user: user.map_or(geteuid().to_string(), |user| user.name),
            started: jiff::Timestamp::now(),
            scheduler,
            store,
            links: Default::default(),
            trouble: None,
        };
        Ok(Self { state, settings, listener, _lock: lock })
    }

    /// Serves until it is stopped. `worker` gives the command that starts this machine's worker.
    pub async fn run(
        self,
        worker: Option<impl Fn() -> Command + Send + 'static>,
        leaves_when_idle: bool,
    ) -> anyhow::Result<()> {
        let Self { state, settings, listener, _lock } = self;
        let home = state.home.clone();
        tracing::info!(
            "serving {} with {} unfinished jobs",
            home.dir().display(),
            state.scheduler.unfinished_jobs()
        );
        let engine = Engine::start(state);

        let (supervising, worker_gone) = oneshot::channel::<()>();
        if let Some(worker) = worker {
            let (home, engine) = (home.clone(), engine.clone());
            thread::spawn(move || {
                supervisor::supervise(&home, &engine, worker);
                drop(supervising);
            });
        } else {
            drop(supervising);
            engine.enter(Phase::Serving);
        }

        let last_request = LastRequest::new();
        let (close, closed) = oneshot::channel::<()>();
        let listener = tokio::net::UnixListener::from_std(listener)?;
        let http = axum::serve(listener, app(&engine, &last_request))
            .with_graceful_shutdown(async { drop(closed.await) });
        let http = tokio::spawn(http.into_future());
        let idle_clock = leaves_when_idle.then_some(last_request);
        tokio::spawn(housekeeping::run(engine.clone(), home.clone(), settings.clone(), idle_clock));

        until_stopping(&engine).await?;
        if timeout(settings.worker.grace + WORKER_PATIENCE, worker_gone).await.is_err() {
            tracing::warn!("the worker has not stopped; it keeps its results for the next server");
        }
        home.socket().and_then(|socket| fs::remove_file(socket.path)).ok();
        drop(close);
        timeout(FLUSH_PATIENCE, http).await.ok();
        engine.close().await;
        tracing::info!("stopped");
        Ok(())
    }
}

fn app(engine: &Engine, last_request: &LastRequest) -> axum::Router {
    let (gate, last_request) = (engine.clone(), last_request.clone());
    let admit = middleware::map_request(move |request: Request| {
        let gate = gate.clone();
        last_request.touch();
        async move {
            gate.reaches(Phase::Serving).await;
            request
        }
    });
    links::router(engine.clone()).merge(routes::router(engine.clone()).layer(admit))
}

/// SIGINT and SIGTERM act as `stop --now`.
async fn until_stopping(engine: &Engine) -> anyhow::Result<()> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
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
    Ok(())
}

fn take_lock(home: &Home) -> anyhow::Result<File> {
    let (lock, since) = (home.server_lock()?, Instant::now());
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(TryLockError::WouldBlock) if since.elapsed() < LOCK_PATIENCE => {
                thread::sleep(Duration::from_millis(5))
            }
            Err(TryLockError::WouldBlock) => bail!(
                "another server is already using {}, on this machine or on one that shares the directory",
                home.dir().display()
            ),
            Err(TryLockError::Error(error)) => {
                return Err(error).context(format!("cannot lock {}", home.dir().display()));
            }
        }
    }
}
