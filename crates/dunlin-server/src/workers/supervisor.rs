//! Keeps this machine's worker alive, whether this server started it or an earlier one did.

use std::fs::{self, File};
use std::io;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use dunlin_api::Home;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

use crate::engine::{Engine, Phase};

/// Keeps a worker that can't start from being started in a tight loop.
const MIN_LIFE: Duration = Duration::from_millis(250);
const RETRY_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// Blocks until the server is stopping and the worker has gone.
pub(crate) fn supervise(home: &Home, engine: &Engine, worker: impl Fn() -> Command) {
    loop {
        let started = Instant::now();
        let stopping = || *engine.phase.borrow() == Phase::Stopping;
        // A living worker holds the lock, so to wait for the lock is to wait for its death.
        let life = home.worker_lock().and_then(|lock| {
            lock.lock()?;
            // If we have restarted in place, it was our child.
            pid_of_worker(home).map(|pid| waitpid(pid, Some(WaitPidFlag::WNOHANG)));
            if stopping() { Ok(()) } else { run(home, worker(), lock) }
        });
        if stopping() {
            return;
        }
        if let Err(error) = life {
            tracing::error!("cannot run the worker: {error}");
            engine.enter(Phase::Serving);
            thread::sleep(RETRY_AFTER_FAILURE);
        }
        thread::sleep(MIN_LIFE.saturating_sub(started.elapsed()));
    }
}

/// The lock passes to the worker as its standard input. Its messages go to the log even when the
/// server's don't, since it may outlive the server and its terminal.
fn run(home: &Home, mut worker: Command, lock: File) -> io::Result<()> {
    let log = File::options().append(true).create(true).open(home.log())?;
    let mut child = worker.stdin(lock).stdout(Stdio::null()).stderr(log).spawn()?;
    drop(worker);
    fs::write(home.worker_pid(), child.id().to_string()).ok();
    match child.wait()? {
        status if status.success() => {}
        status if status.code().is_some() => {
            return Err(io::Error::other(format!("it failed; see {}", home.log().display())));
        }
        status => tracing::warn!("starting another worker, after {status}"),
    }
    Ok(())
}

/// For a worker that can't be told to leave, since it is linked to another server.
pub(crate) fn terminate(home: &Home) {
    let is_alive = home.has_worker();
    if let Some(pid) = pid_of_worker(home).filter(|_| is_alive) {
        kill(pid, Signal::SIGTERM).ok();
    }
}

fn pid_of_worker(home: &Home) -> Option<Pid> {
    let pid = fs::read_to_string(home.worker_pid()).ok()?.parse().ok();
    pid.filter(|pid| *pid > 0).map(Pid::from_raw)
}
