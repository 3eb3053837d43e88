//! A client that starts the personal server when there is none, and rides out its death.

use std::io;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, bail};
use dunlin_api::{Attempt, AttemptsQuery, Client, ClientError, ErrorKind, Home, Job, JobRef};
use dunlin_core::JobId;

use crate::exit::NoServer;
use crate::locate;

const PAUSE: Duration = Duration::from_millis(20);
/// How many servers in a row may die on one request, or on starting.
const MAX_LOSSES: u32 = 50;

pub(crate) struct Session {
    home: Home,
    client: Option<Client>,
    /// Whether a server that is stopping should be outwaited and started again.
    outwaits_stop: bool,
}

impl Session {
    pub(crate) fn new() -> anyhow::Result<Self> {
        Ok(Self { home: locate::home()?, client: None, outwaits_stop: true })
    }

    pub(crate) fn home(&self) -> &Home {
        &self.home
    }

    /// From now on a stop ends this command, which would otherwise undo it at once.
    pub(crate) fn yield_to_stop(&mut self) {
        self.outwaits_stop = false;
    }

    /// Repeats the request until a server answers, so it must be safe to repeat.
    pub(crate) async fn call<T>(
        &mut self,
        mut request: impl AsyncFnMut(&mut Client) -> Result<T, ClientError>,
    ) -> anyhow::Result<T> {
        let mut losses = 0;
        loop {
            let mut client = match self.client.take() {
                Some(client) => client,
                None => connect_or_start(&self.home).await?,
            };
            match request(&mut client).await {
                Err(ClientError::Lost(_)) if losses < MAX_LOSSES => losses += 1,
                Err(ClientError::Api(error))
                    if error.kind == ErrorKind::Stopping && self.outwaits_stop => {}
                answer => {
                    self.client = Some(client);
                    return answer.map_err(classify);
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    pub(crate) async fn attempts(
        &mut self,
        job: JobId,
        query: AttemptsQuery,
    ) -> anyhow::Result<Vec<Attempt>> {
        self.call(async |client| client.attempts(job, query).await).await
    }

    pub(crate) async fn job(
        &mut self,
        job: impl Into<JobRef>,
        wait: Duration,
    ) -> anyhow::Result<Job> {
        let job = job.into();
        self.call(async |client| client.job(job, wait).await).await
    }
}

pub(crate) fn classify(error: ClientError) -> anyhow::Error {
    match error {
        ClientError::Api(error) => error.into(),
        ClientError::Lost(_) => anyhow::Error::new(error).context(NoServer),
        ClientError::Garbled(_) => error.into(),
    }
}

/// `None` if no server listens.
pub(crate) async fn connect(home: &Home) -> anyhow::Result<Option<Client>> {
    use io::ErrorKind::{ConnectionRefused, ConnectionReset, NotFound, WouldBlock};
    loop {
        match Client::connect(home).await {
            Ok(client) => return Ok(Some(client)),
            Err(error)
                if matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset) =>
            {
                return Ok(None);
            }
            // Its backlog is full.
            Err(error) if error.kind() == WouldBlock => tokio::time::sleep(PAUSE).await,
            Err(error) => {
                return Err(error)
                    .context(format!("cannot reach a server in {}", home.dir().display()))
                    .context(NoServer);
            }
        }
    }
}

pub(crate) async fn connect_or_start(home: &Home) -> anyhow::Result<Client> {
    if let Some(client) = connect(home).await? {
        return Ok(client);
    }
    // So that a mistake in them is reported as bad input.
    locate::settings(&[])?;
    start(home).await.context("cannot start the server").context(NoServer)
}

async fn start(home: &Home) -> anyhow::Result<Client> {
    home.create().with_context(|| format!("cannot create {}", home.dir().display()))?;
    let turn = home.start_lock()?;
    turn.lock()?;
    let mut complaint = String::new();
    for _ in 0..MAX_LOSSES {
        // Whoever had the turn before us may have started it.
        if let Some(client) = connect(home).await? {
            return Ok(client);
        }
        if !complaint.is_empty() {
            bail!("{}", complaint.trim_start_matches("dunlin: "));
        }
        // The server lets go of this pipe once it listens, and writes to it only if it can't.
        let mut server = Command::new(std::env::current_exe()?);
        server.args(["server", "--on-demand"]).env_remove(dunlin_worker::MARKER_VARIABLE);
        let output = server.stdin(Stdio::null()).stdout(Stdio::null()).output()?;
        complaint = String::from_utf8_lossy(&output.stderr).into();
    }
    bail!("it keeps dying; see {}", home.log().display())
}
