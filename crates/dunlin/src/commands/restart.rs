//! `restart`.

use std::time::{Duration, Instant};

use clap::Args;
use dunlin_api::{Restart, Status};
use tokio::time::sleep;

use crate::client::session::Session;
use crate::exit::warn;
use crate::print::{print_line, printable};
use crate::wording::counted;

const PAUSE: Duration = Duration::from_millis(20);
/// For the server to go, and for its workers to find it again.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Args)]
pub(crate) struct RestartOptions {
    /// Only these, by their names in `status`
    #[arg(value_name = "WORKER")]
    workers: Vec<String>,
    /// Only the server, and any workers that are named
    #[arg(long)]
    server: bool,
}

pub(super) async fn restart(
    RestartOptions { mut workers, server }: RestartOptions,
) -> anyhow::Result<()> {
    let (mut session, is_all) = (Session::new()?.without_starting(), workers.is_empty() && !server);
    let before = status(&mut session).await?;
    if is_all {
        for worker in before.workers.iter().filter(|worker| worker.allocation.is_none()) {
            match worker.started {
                Some(_) => workers.push(worker.name.clone()),
                None => warn(&format!(
                    "{} is too old to restart in place; drain it, and start it again",
                    worker.name
                )),
            }
        }
    }
    if server || is_all {
        restart_server(&mut session, &before).await?;
    }
    for name in workers {
        let request = Restart { worker: Some(name.clone()) };
        session.call(async |client| client.restart(&request).await).await?;
        for worker in
            status(&mut session).await?.workers.iter().filter(|worker| worker.name == name)
        {
            print_line(&printable(&format!(
                "{name} runs Dunlin {}, with {}",
                worker.version,
                counted(worker.tasks, "task")
            )))?;
        }
    }
    Ok(())
}

/// Returns once the workers that it had are back, or have been waited for.
async fn restart_server(session: &mut Session, before: &Status) -> anyhow::Result<()> {
    session.call(async |client| client.restart(&Restart::default()).await).await?;
    let since = Instant::now();
    loop {
        match status(session).await {
            Ok(now) if now.server.started == before.server.started => {
                anyhow::ensure!(
                    since.elapsed() < PATIENCE,
                    "the server has not restarted; see its log"
                );
                sleep(PAUSE).await;
            }
            Ok(now) if now.workers.len() >= before.workers.len() || since.elapsed() > PATIENCE => {
                return print_line(&printable(&format!(
                    "the server runs Dunlin {}",
                    now.server.version
                )));
            }
            Err(error) if since.elapsed() > PATIENCE => return Err(error),
            _ => sleep(PAUSE).await,
        }
    }
}

async fn status(session: &mut Session) -> anyhow::Result<Status> {
    session.call(async |client| client.status().await).await
}
