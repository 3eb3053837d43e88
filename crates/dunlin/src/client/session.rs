//! A client that finds its server, starts the personal one if need be, and rides out a death or a
//! takeover.

use std::io;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use dunlin_api::{
    Attempt, AttemptsQuery, Client, ClientError, ErrorKind, Home, Job, JobRef, Token,
};
use dunlin_core::JobId;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::locate;
use super::locate::Target;
use crate::exit::{NoServer, warn};

const PAUSE: Duration = Duration::from_millis(20);
/// How many personal servers in a row may die on one request, or on starting.
const MAX_LOSSES: u32 = 50;
/// How long any other may be away: for one request, and for a command that follows a job.
const PATIENCE: Duration = Duration::from_secs(30);
const FOLLOWER_PATIENCE: Duration = Duration::from_secs(3600);
const OUTAGE_PAUSE: Duration = Duration::from_millis(200);
const WORTH_MENTIONING: Duration = Duration::from_secs(7);
/// How long an address has to itself before the next is tried too.
const HEAD_START: Duration = Duration::from_millis(250);

pub(crate) struct Session {
    target: Target,
    client: Option<Client>,
    starts: Starts,
    is_following: bool,
    /// Until a server has answered, one that can't be reached is not waited for.
    has_connected: bool,
}

/// When a personal server is started, if none runs.
#[derive(Clone, Copy)]
enum Starts {
    Always,
    ForOrphans,
    Never,
}

impl Session {
    pub(crate) fn new() -> anyhow::Result<Self> {
        locate::target().map(Self::to)
    }

    pub(crate) fn to(target: Target) -> Self {
        Self {
            target,
            client: None,
            starts: Starts::Always,
            is_following: false,
            has_connected: false,
        }
    }

    pub(crate) fn without_starting(self) -> Self {
        Self { starts: Starts::Never, ..self }
    }

    /// Only for a worker whose server was killed.
    pub(crate) fn starting_for_orphans(self) -> Self {
        Self { starts: Starts::ForOrphans, ..self }
    }

    pub(crate) fn target(&self) -> &Target {
        &self.target
    }

    /// From now on a personal server's stop ends this command, which would otherwise undo it at once.
    pub(crate) fn begin_following(&mut self) {
        self.is_following = true;
    }

    /// Repeats the request until a server answers, so it must be safe to repeat.
    pub(crate) async fn call<T>(
        &mut self,
        mut request: impl AsyncFnMut(&mut Client) -> Result<T, ClientError>,
    ) -> anyhow::Result<T> {
        let is_personal = matches!(self.target, Target::Personal(_));
        let (mut losses, mut outage) = (0, Outage::new(self.is_following));
        loop {
            let mut client = match self.connect().await {
                Ok(client) => client,
                Err(error) if !self.may_come_back() => return Err(error),
                Err(error) => {
                    outage.endure(error).await?;
                    continue;
                }
            };
            let error = match request(&mut client).await {
                Ok(answer) => {
                    self.client = Some(client);
                    return Ok(answer);
                }
                Err(error) => error,
            };
            let kind = if let ClientError::Api(error) = &error { Some(error.kind) } else { None };
            match (&error, kind) {
                (ClientError::Lost(_), _) if is_personal && losses < MAX_LOSSES => losses += 1,
                (_, Some(ErrorKind::Stopping)) if is_personal && !self.is_following => {}
                (_, Some(ErrorKind::TooFast)) => self.client = Some(client),
                (_, Some(ErrorKind::Elsewhere)) => outage.endure(into_error(error)).await?,
                (ClientError::Lost(_), _) | (_, Some(ErrorKind::Stopping)) if !is_personal => {
                    outage.endure(into_error(error)).await?;
                }
                _ => {
                    self.client = kind.map(|_| client);
                    return Err(into_error(error));
                }
            }
            sleep(PAUSE).await;
        }
    }

    /// Whether a server that can't be reached is worth waiting for.
    fn may_come_back(&self) -> bool {
        match (&self.target, self.starts) {
            _ if !self.has_connected => false,
            // It was killed, and its worker or its owner may start another.
            (Target::Personal(home), Starts::Never) => self.is_following && home.has_worker(),
            (Target::Personal(_), _) => false,
            (Target::Shared | Target::Remote(..), _) => true,
        }
    }

    pub(crate) async fn connect(&mut self) -> anyhow::Result<Client> {
        let client = match (self.client.take(), &mut self.target) {
            (Some(client), _) => client,
            (None, Target::Personal(home)) => match self.starts {
                Starts::Always => connect_or_start(home).await?,
                Starts::ForOrphans if home.has_worker() => connect_or_start(home).await?,
                Starts::ForOrphans | Starts::Never => running_server(home).await?,
            },
            (None, Target::Shared) => running_server(&Home::shared()).await?,
            (None, Target::Remote(addresses, token)) => {
                // The last one that answered could not serve.
                addresses.rotate_left(self.has_connected.into());
                dial_any(addresses, token).await.context(NoServer)?
            }
        };
        self.has_connected = true;
        Ok(client)
    }

    pub(crate) async fn attempts(
        &mut self,
        job: JobId,
        query: AttemptsQuery,
    ) -> anyhow::Result<Vec<Attempt>> {
        self.call(async |client| client.attempts(job, query).await).await
    }

    pub(crate) async fn until_ended(&mut self, mut job: Job) -> anyhow::Result<Job> {
        while !job.state.has_ended() {
            job = self.job(job.id, Duration::from_secs(60)).await?;
        }
        Ok(job)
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

/// A stretch in which no server can serve.
struct Outage {
    since: Option<Instant>,
    patience: Duration,
    is_mentioned: bool,
}

impl Outage {
    fn new(is_following: bool) -> Self {
        Self {
            since: None,
            patience: if is_following { FOLLOWER_PATIENCE } else { PATIENCE },
            is_mentioned: false,
        }
    }

    async fn endure(&mut self, cause: anyhow::Error) -> anyhow::Result<()> {
        let lasted = self.since.get_or_insert_with(Instant::now).elapsed();
        if lasted > self.patience {
            return Err(cause.context(NoServer));
        }
        if lasted > WORTH_MENTIONING && !std::mem::replace(&mut self.is_mentioned, true) {
            warn(&format!("waiting for a server: {}", cause.root_cause()));
        }
        sleep(OUTAGE_PAUSE.min(lasted)).await;
        Ok(())
    }
}

/// The first that answers, so that one which is frozen or cut off costs little.
async fn dial_any(addresses: &[String], token: &Token) -> anyhow::Result<Client> {
    let (mut waiting, mut dials, mut complaints) =
        (addresses.iter().cloned(), JoinSet::new(), Vec::new());
    loop {
        if let Some(address) = waiting.next() {
            let token = token.clone();
            dials.spawn(async move {
                Client::dial(&address, &token).await.map_err(|error| format!("{address}: {error}"))
            });
        }
        match timeout(HEAD_START, dials.join_next()).await {
            Ok(Some(dialed)) => match dialed? {
                Ok(client) => return Ok(client),
                Err(complaint) => complaints.push(complaint),
            },
            Ok(None) => bail!("cannot reach a server at {}", complaints.join("; or at ")),
            Err(_) => {}
        }
    }
}

async fn running_server(home: &Home) -> anyhow::Result<Client> {
    let absence = || {
        let more = match (home.has_worker(), home.postgres_marker().exists()) {
            (false, _) => String::new(),
            (true, false) => ", but its worker is; start `dunlin server` again if it had flags, or else `dunlin list` starts one".into(),
            (true, true) => format!(
                ", but its worker is; start `dunlin server` again, or send SIGTERM to the id in {}",
                home.worker_pid().display()
            ),
        };
        anyhow!("no server is running in {}{more}", home.dir().display()).context(NoServer)
    };
    connect(home).await?.ok_or_else(absence)
}

pub(crate) fn into_error(error: ClientError) -> anyhow::Error {
    match error {
        ClientError::Api(error) => error.into(),
        ClientError::Lost(_) => anyhow::Error::new(error).context(NoServer),
        ClientError::Garbled(_) => error.into(),
    }
}

/// `None` if no server listens.
async fn connect(home: &Home) -> anyhow::Result<Option<Client>> {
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
            Err(error) if error.kind() == WouldBlock => sleep(PAUSE).await,
            Err(error) => {
                return Err(error)
                    .context(format!("cannot reach a server in {}", home.dir().display()))
                    .context(NoServer);
            }
        }
    }
}

async fn connect_or_start(home: &Home) -> anyhow::Result<Client> {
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
