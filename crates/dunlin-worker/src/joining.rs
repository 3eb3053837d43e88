//! The two kinds of worker: the one that a server starts, and one that joins over the network.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, ensure};
use dunlin_api::restart::say_ready;
use dunlin_api::{Home, Token, boot_clock};
use dunlin_core::{Loan, Pool, Shaping, WorkerSettings};
use nix::sys::stat::{Mode, umask};

use crate::handover::StartMode;
use crate::links::dialing::{Place, Route};
use crate::machine::Machine;
use crate::sys::take_inherited;
use crate::undelivered;
use crate::worker::{Departure, Member, serve};

/// On what terms a worker has its machine.
#[derive(Clone, Debug, Default)]
pub struct Stay {
    pub(crate) loan: Option<Loan>,
    /// When it must start to end its tasks, on the boot clock.
    pub(crate) ends: Option<Duration>,
    /// How long they may run on after SIGTERM.
    pub(crate) drain: Duration,
}

impl Stay {
    /// It must be gone within the `time`, though its tasks take their `grace` to end.
    pub fn new(
        loan: Option<Loan>,
        time: Option<Duration>,
        drain: Duration,
        grace: Duration,
    ) -> Self {
        Self { loan, ends: time.map(|time| boot_clock() + Pool::working_time(time, grace)), drain }
    }
}

/// Serves the server at `home` until it says to stop. The caller holds the home's worker lock.
/// `reviver` starts a detached server, so that a queue doesn't wait for a client to do so.
pub async fn run_own_worker(
    home: Home,
    identity: String,
    settings: WorkerSettings,
    shaping: Option<Shaping>,
    reviver: Option<Command>,
    start_mode: StartMode,
) -> anyhow::Result<()> {
    // Out of reach of a Ctrl-C or hang-up that is meant for the server.
    nix::unistd::setsid().ok();
    prepare()?;
    let route = Route::new(vec![Place::Socket(home.clone())], None);
    let machine = Machine::discover(None, &settings)?;
    let (stay, handover) = (Stay::default(), start_mode.read(&machine)?);
    if start_mode.is_rehearsal {
        return Ok(say_ready()?);
    }
    let member = Member { home, lock: None, identity, machine, settings, shaping, route, stay };
    serve(&member, reviver, handover).await?;
    Ok(())
}

/// Serves the cluster until it is signalled or refused, or its stay is over. `home` may be shared
/// with other workers. Without one it keeps nothing, and can't be recognised if it comes back.
pub async fn run_remote_worker(
    home: Option<Home>,
    mut stay: Stay,
    name: Option<String>,
    (addresses, token): (Vec<String>, Token),
    settings: WorkerSettings,
    shaping: Option<Shaping>,
    start_mode: StartMode,
) -> anyhow::Result<()> {
    umask(Mode::from_bits_truncate(0o077));
    prepare()?;
    let machine = Machine::discover(name, &settings)?;
    let mut handover = start_mode.read(&machine)?;
    if start_mode.is_rehearsal {
        return Ok(say_ready()?);
    }
    stay.ends = handover.as_ref().map_or(stay.ends, |handover| handover.stay_ends);
    let scratch;
    let home = match home {
        Some(home) => home.of_worker(&machine.name),
        None => {
            scratch = tempfile::TempDir::with_prefix("dunlin-").context("cannot use TMPDIR")?;
            Home::new(scratch.path().into())
        }
    };
    home.create().with_context(|| format!("cannot create {}", home.dir().display()))?;
    let lock = match handover.as_ref().and_then(|handover| handover.home_lock) {
        Some(lock) => take_inherited(lock)?.into(),
        None => home.worker_lock()?,
    };
    ensure!(
        lock.try_lock().is_ok(),
        "a worker called {} is running here already; give this one another --name",
        machine.name
    );
    if handover.is_none() {
        undelivered::remove_old(&home);
    }
    let route = Route::new(addresses.into_iter().map(Place::Network).collect(), Some(token));
    let member = Member {
        identity: home.identity()?,
        home,
        lock: Some(lock),
        machine,
        settings,
        shaping,
        route,
        stay,
    };
    while serve(&member, None, handover.take()).await? == Departure::Dismissed {
        tracing::warn!(
            "the server had given up this worker's tasks, so they were killed; joining again"
        );
    }
    Ok(())
}

fn prepare() -> anyhow::Result<()> {
    nix::sys::prctl::set_name(c"dunlin-worker")?;
    std::env::set_current_dir("/")?;
    ensure!(
        Path::new("/proc/thread-self/children").exists(),
        "this kernel lacks CONFIG_PROC_CHILDREN, without which a task's processes can't be found"
    );
    Ok(())
}
