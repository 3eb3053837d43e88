//! Joining an owner's connection to one from the worker of their task.

use std::time::Duration;

use dunlin_api::protocol::wire::errand::Kind;
use dunlin_api::protocol::wire::{self, tunnel::To};
use dunlin_api::tunnel::{End, Pipe, Tunnel};
use dunlin_api::{ApiError, ErrorKind, JobRef};
use dunlin_core::{AttemptId, JobId};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::errands::Answer;
use crate::engine::{Engine, Phase, stopping};
use crate::listening::caller::{Caller, valid};
use crate::state::{Fault, State};
use crate::store::{AttemptRow, JobRow};
use crate::views::attempts::index_of;

/// For the worker to dial, and for a client to close its end after the worker has.
const PATIENCE: Duration = Duration::from_secs(10);
const TOKEN_CHECK_PERIOD: Duration = Duration::from_secs(2);

/// A tunnel, from when it is asked for. If it is dropped before it is `spared`, its client has gone,
/// and what runs on its terminal ends.
pub(crate) struct Visit {
    engine: Engine,
    caller: Caller,
    job: JobId,
    tunnel: Tunnel,
    /// With its worker's identity.
    attempt: Option<(AttemptId, String)>,
    is_spared: bool,
}

enum Broken {
    /// It was closed in good order.
    End,
    Source,
    Sink,
}

impl Visit {
    pub(crate) async fn begin(
        engine: Engine,
        caller: Caller,
        job: JobRef,
        tunnel: Tunnel,
    ) -> Result<Self, ApiError> {
        let (asker, to) = (caller.clone(), tunnel.to.clone());
        let job = engine.read(move |state| state.job_to_enter(&asker, job, &to)).await?;
        Ok(Self { engine, caller, job, tunnel, attempt: None, is_spared: false })
    }

    /// Returns the worker's end.
    pub(crate) async fn reach_worker(&mut self) -> Result<Pipe, ApiError> {
        let reached = async {
            let answer = timeout(PATIENCE, self.summon().await?).await;
            let answer = answer.ok().and_then(Result::ok);
            let answer = answer
                .ok_or_else(|| ErrorKind::Elsewhere.because("the job's worker does not answer"))?;
            answer.map_err(|refusal| ErrorKind::Refused.because(refusal))
        };
        reached.await.inspect_err(|_| self.is_spared = true)
    }

    pub(crate) async fn join(mut self, mut client: Pipe, mut worker: Pipe) {
        let relayed = async {
            if let End::Port { .. } = self.tunnel.to {
                return tokio::io::copy_bidirectional(&mut client, &mut worker).await.is_ok();
            }
            outlasts_worker(client, worker, self.caller.hops > 0).await
        };
        self.is_spared =
            tokio::select! { is_there = relayed => is_there, () = self.until_revoked() => false };
    }

    /// A job's own terminal is waited for.
    async fn summon(&mut self) -> Result<oneshot::Receiver<Answer>, ApiError> {
        let mut news = self.engine.news.subscribe();
        loop {
            let (job, tunnel) = (self.job, self.tunnel.clone());
            let asked =
                self.engine.write(move |state| state.summon(job, tunnel), |_, it| Ok(it)).await?;
            if let Some((attempt, answer)) = asked {
                self.attempt = Some(attempt);
                return Ok(answer);
            }
            let changed =
                async { while news.recv().await.is_ok_and(|it| !it.changed.contains(&job)) {} };
            tokio::select! {
                _ = timeout(TOKEN_CHECK_PERIOD, changed) => {}
                () = self.engine.reaches(Phase::Stopping) => return Err(stopping()),
            }
        }
    }

    async fn until_revoked(&self) {
        let Some(id) = self.caller.token else { return std::future::pending().await };
        let check = move |state: &State| Ok(valid(state.store.token_by_id(id)?)?);
        while !self.engine.peek(check).await.is_err_and(|it| it.kind == ErrorKind::Unauthorized) {
            sleep(TOKEN_CHECK_PERIOD).await;
        }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let (End::Terminal { key } | End::Shell { key, .. }, false) =
            (&self.tunnel.to, self.is_spared)
        else {
            return;
        };
        let (key, caller, job, attempt) =
            (*key, self.caller.clone(), self.job, self.attempt.take());
        self.engine.tell(move |state| {
            if let Some((attempt, worker)) = attempt {
                let tunnel = wire::Tunnel { attempt: Some(attempt.into()), key, to: None };
                state
                    .send_errand((state.scheduler.link_of(&worker), ""), Kind::HangUp(tunnel))
                    .ok();
            }
            if key == 0 && state.is_active() {
                state.cancel(&caller, job.into()).ok();
            }
        });
    }
}

impl State {
    fn job_to_enter(&self, caller: &Caller, job: JobRef, to: &End) -> Result<JobId, Fault> {
        let JobRow { id, owner, submission, .. } = self.find(caller, job)?;
        let refusal = match to {
            _ if caller.user != owner => ErrorKind::Forbidden
                .because(format!("job {id} belongs to {owner}, and only its owner gets in")),
            End::Terminal { key: 0 } if submission.terminal.is_none() => {
                ErrorKind::Refused.because(format!("job {id} has no terminal of its own"))
            }
            End::Shell { key: 0, .. } => {
                ErrorKind::Invalid.because("the key 0 is for the job's own terminal")
            }
            _ => return Ok(id),
        };
        Err(refusal.into())
    }

    /// Asks the worker to dial. `None` if the job's own terminal is yet to start.
    #[expect(clippy::type_complexity)]
    fn summon(
        &mut self,
        job: JobId,
        Tunnel { task, to }: Tunnel,
    ) -> Result<Option<((AttemptId, String), oneshot::Receiver<Answer>)>, Fault> {
        let (job, is_own) = (self.job(job)?, matches!(to, End::Terminal { key: 0 }));
        // A command may have ended before its terminal was reached, and the worker still has what it wrote.
        let is_open =
            |row: &AttemptRow| row.ended.is_none() || is_own && job.progress.ended.is_some();
        let Some(row) = self.latest_attempt(&job, task)?.filter(is_open) else {
            if is_own && job.progress.ended.is_none() {
                return Ok(None);
            }
            let what = task.map_or(String::new(), |task| format!("task {task} of "));
            let since = if job.progress.ended.is_some() { "any more" } else { "now" };
            let complaint = format!("{what}job {} is not running {since}", job.id);
            return Err(ErrorKind::Refused.because(complaint).into());
        };
        let (key, to) = match to {
            End::Terminal { key } => (key, To::Terminal(wire::Empty {})),
            End::Shell { key, command, terminal, term } => (
                key,
                To::Shell(wire::tunnel::Shell {
                    arguments: command,
                    terminal: Some(terminal.into()),
                    term,
                }),
            ),
            End::Port { port, probe: false } => (0, To::Port(port.into())),
            End::Port { port, probe: true } => (0, To::Probe(port.into())),
        };
        let attempt = AttemptId { job: job.id, task: row.task, number: row.number };
        let errand =
            Kind::Tunnel(wire::Tunnel { attempt: Some(attempt.into()), key, to: Some(to) });
        let answer =
            self.send_errand((self.scheduler.link_of(&row.worker_identity), &row.worker), errand)?;
        Ok(Some(((attempt, row.worker_identity), answer)))
    }

    fn latest_attempt(&self, job: &JobRow, task: Option<u64>) -> Result<Option<AttemptRow>, Fault> {
        let place = match (task, &self.store.running_indices(job.id)?[..]) {
            (Some(number), _) => index_of(job, number)?,
            (None, []) => 0,
            (None, [place]) => *place,
            (None, _) => {
                let complaint =
                    format!("several tasks of job {} are running; choose one with --task", job.id);
                return Err(ErrorKind::Invalid.because(complaint).into());
            }
        };
        Ok(self.store.attempts(job.id, place..place + 1)?.pop())
    }
}

/// Relays a terminal. Returns whether the client may still be there when it ends. A standby or a
/// dispatcher that `is_between` closes in good order if the client goes, and otherwise has itself gone.
async fn outlasts_worker(client: Pipe, worker: Pipe, is_between: bool) -> bool {
    let ((mut typed, mut shown), (mut from_worker, mut to_worker)) =
        (tokio::io::split(client), tokio::io::split(worker));
    let is_there = tokio::select! {
        biased;
        broken @ (Broken::End | Broken::Source) = pump(&mut typed, &mut to_worker) => {
            is_between && matches!(broken, Broken::Source)
        }
        broken = pump(&mut from_worker, &mut shown) => is_between || !matches!(broken, Broken::Sink),
    };
    if is_there && shown.shutdown().await.is_ok() {
        // To close with input unread would reset the connection, and could cost the last of the output.
        timeout(PATIENCE, pump(&mut typed, &mut tokio::io::sink())).await.ok();
    }
    is_there
}

async fn pump(from: &mut (impl AsyncRead + Unpin), to: &mut (impl AsyncWrite + Unpin)) -> Broken {
    let mut bytes = vec![0; 16 << 10];
    loop {
        match from.read(&mut bytes).await {
            Ok(0) => return Broken::End,
            Ok(length) if to.write_all(&bytes[..length]).await.and(to.flush().await).is_ok() => {}
            Ok(_) => return Broken::Sink,
            Err(_) => return Broken::Source,
        }
    }
}
