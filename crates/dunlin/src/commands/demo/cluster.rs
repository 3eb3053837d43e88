//! The demo's server and workers, which are real ones in a temporary home.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use dunlin_api::{Client, Home, NewToken, Role};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::client::locate::Target;
use crate::client::session::Session;
use crate::commands::daemons::ourselves;

const WORKERS: [&str; 2] = ["alder", "birch"];
const PATIENCE: Duration = Duration::from_secs(60);

/// To drop it is to stop it, and to remove its files.
pub(super) struct Cluster {
    pub(super) home: Home,
    /// The server comes first.
    processes: Vec<Child>,
    _dir: TempDir,
}

impl Cluster {
    pub(super) fn new() -> anyhow::Result<Self> {
        // A server that root runs lets others into its home, so that lies within a closed one.
        let dir = tempfile::Builder::new()
            .prefix("dunlin-demo-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir();
        let dir = dir.context("cannot make a temporary directory")?;
        let home = Home::new(std::path::absolute(dir.path())?.join("home"));
        home.create()?;
        Ok(Self { home, processes: Vec::new(), _dir: dir })
    }

    pub(super) async fn start(&mut self) -> anyhow::Result<Session> {
        self.spawn(&["server", "--no-worker", "--listen", "127.0.0.1:0"], "")?;
        let began = Instant::now();
        while Client::connect(&self.home).await.is_err() {
            self.pause(began).await?;
        }
        let mut session = Session::to(Target::Personal(self.home.clone())).without_starting();
        let new = NewToken { role: Role::Worker, user: None, note: None };
        let token = session.call(async |client| client.create_token(&new).await).await?.token;
        let address = session.call(async |client| client.status().await).await?.server.address;
        let (token, address) = token.zip(address).context("the server does not listen")?;
        for name in WORKERS {
            let size = ["--cpus", "2", "--mem", "2G", "--gpus", "0", "--set", "worker.grace=2s"];
            self.spawn(
                &[&["worker", "--server", &address, "--name", name], &size[..]].concat(),
                &token,
            )?;
        }
        while session.call(async |client| client.status().await).await?.workers.len()
            < WORKERS.len()
        {
            self.pause(began).await?;
        }
        Ok(session)
    }

    fn spawn(&mut self, words: &[&str], token: &str) -> anyhow::Result<()> {
        let log = File::options().append(true).create(true).open(self.home.log())?;
        let mut command = ourselves(&self.home);
        command
            .args(words)
            .env("DUNLIN_HOME", self.home.dir())
            .env("DUNLIN_TOKEN", token)
            .env_remove("SLURM_JOB_ID");
        self.processes
            .push(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn()?);
        Ok(())
    }

    async fn pause(&mut self, began: Instant) -> anyhow::Result<()> {
        let are_alive =
            self.processes.iter_mut().all(|process| matches!(process.try_wait(), Ok(None)));
        ensure!(
            are_alive && began.elapsed() < PATIENCE,
            "the demo's cluster did not start:\n{}",
            fs::read_to_string(self.home.log()).unwrap_or_default()
        );
        tokio::time::sleep(Duration::from_millis(20)).await;
        Ok(())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for process in self.processes.iter_mut().rev() {
            if let Ok(None) = process.try_wait() {
                kill(Pid::from_raw(process.id().cast_signed()), Signal::SIGTERM).ok();
                process.wait().ok();
            }
        }
    }
}
