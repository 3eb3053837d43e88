//! Restarting in place, on the binary that is now on disk: this process, or a worker.

use std::fs::File;
use std::time::Duration;

use dunlin_api::protocol::wire;
use dunlin_api::restart::{invocation, requests};
use dunlin_api::{ApiError, ErrorKind, Home};
use dunlin_core::LinkId;
use nix::unistd::dup2_stdin;
use tokio::time::{sleep, timeout};

use crate::engine::Engine;
use crate::state::{Fault, State};

/// For the answer to whoever asked.
const FLUSH_TIME: Duration = Duration::from_millis(50);
const WORKER_PATIENCE: Duration = Duration::from_secs(30);
const POLL_PERIOD: Duration = Duration::from_millis(20);

/// To everyone else it is a crash and a quick start, which loses nothing.
pub(crate) async fn restart_server(engine: Engine) -> Result<(), ApiError> {
    invocation().rehearse(None).1.await.map_err(|cause| ErrorKind::Refused.because(cause))?;
    engine.tell(|state| state.notifier.kill_commands());
    tokio::spawn(async move {
        sleep(FLUSH_TIME).await;
        tracing::info!("restarting");
        if let Ok(failure) = engine.peek(|state| Ok(become_again(&state.home))).await {
            tracing::error!("{failure}");
            engine.write(|state| Ok(state.restore_subscriptions()?), |_, ()| Ok(())).await.ok();
        }
    });
    Ok(())
}

/// A client that found no server would start one on demand, which would take the home from us. So
/// our successor has the lock on starting as its standard input, until it listens.
fn become_again(home: &Home) -> String {
    if let Ok(lock) = home.start_lock()
        && lock.try_lock().is_ok()
    {
        dup2_stdin(lock).ok();
    }
    let failure = invocation().become_again(None);
    let_clients_start();
    failure
}

pub(crate) fn let_clients_start() {
    File::open("/dev/null").map(dup2_stdin).ok();
}

pub(crate) fn restart_when_signalled(engine: Engine) -> std::io::Result<()> {
    let mut requests = requests()?;
    tokio::spawn(async move {
        while requests.recv().await.is_some() {
            restart_server(engine.clone())
                .await
                .inspect_err(|error| tracing::error!("{error}"))
                .ok();
        }
    });
    Ok(())
}

/// Returns once it is back.
pub(crate) async fn restart_worker(engine: Engine, name: String) -> Result<(), ApiError> {
    let asked = name.clone();
    let ask = move |state: &mut State| {
        let (link, started) = state.linked_as(&asked)?;
        Ok((
            started,
            state.send_errand((Some(link), &asked), wire::errand::Kind::Restart(wire::Empty {}))?,
        ))
    };
    let (started, refusal) = engine.write(ask, |_, it| Ok(it)).await?;
    let is_back = async {
        loop {
            let name = name.clone();
            if engine
                .read(move |state| state.linked_as(&name))
                .await
                .is_ok_and(|(_, now)| now != started)
            {
                return;
            }
            sleep(POLL_PERIOD).await;
        }
    };
    let cause = tokio::select! {
        Ok(Err(refusal)) = refusal => refusal,
        back = timeout(WORKER_PATIENCE, is_back) => match back {
            Ok(()) => return Ok(()),
            Err(_) => "it has not come back; see its log".into(),
        },
    };
    Err(ErrorKind::Refused.because(format!("cannot restart {name}: {cause}")))
}

impl State {
    /// The worker's link, and when its process started.
    fn linked_as(&self, name: &str) -> Result<(LinkId, u64), Fault> {
        let mut links =
            self.scheduler.workers().filter(|it| it.stored.name == name).filter_map(|it| it.link);
        let found = links.find_map(|link| Some((link, self.links.get(&link)?.profile.started)));
        let message =
            || format!("no worker called {name:?} is connected; `dunlin status` lists them");
        Ok(found.ok_or_else(|| ErrorKind::NotFound.because(message()))?)
    }
}
