//! Submitting a job and seeing it to its end, as `run` and `srun` do.

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use dunlin_api::tunnel::{End, Tunnel};
use dunlin_api::{Job, Reason, Stream, Submission};
use dunlin_core::{JobId, JobState};
use dunlin_worker::die_of;
use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGTERM};
use tokio::signal::unix::{self, SignalKind, signal};

use super::output::{Follower, SHORTEST_PAUSE, Tap};
use super::progress::Progress;
use crate::client::locate::Target;
use crate::client::session::Session;
use crate::exit::{self, warn};
use crate::interactive::{Conversation, Forwards, TerminalEnd};
use crate::wording::endings::bad_ending;
use crate::wording::outlook::tell;

/// Submits the job, joins its terminal or copies these streams to our own, and exits as it did.
pub(crate) async fn attend(
    mut session: Session,
    submission: &Submission,
    streams: &[Stream],
    forwards: Forwards,
) -> anyhow::Result<ExitCode> {
    if submission.terminal.is_some() {
        return attend_on_terminal(session, submission, forwards).await;
    }
    // Listen first, so that no Ctrl-C can leave a job behind.
    let mut interrupts = Interrupts::listen(submission.interactive)?;
    let job = tokio::select! {
        job = send(&mut session, submission, SHORTEST_PAUSE) => job?,
        signal = interrupts.second() => die_of(signal),
    };

    // Standard error is the command's, so an estimate shows only in the progress bar.
    tell(&job, if submission.deadline.is_some() { &["promise"] } else { &[] });
    let (id, target) = (job.id, session.target().clone());
    let tap = |stream: &Stream| match stream {
        Stream::Stdout => Tap::new(*stream, tokio::io::stdout()),
        Stream::Stderr => Tap::new(*stream, tokio::io::stderr()),
    };
    let taps = streams.iter().map(tap).collect();
    let forwarding = forwards.serve(target.clone(), id, None);
    let followed = tokio::select! {
        failure = forwarding => Err(failure),
        followed = Follower::new(id, taps, None, false).follow(&mut session, job) => followed,
        signal = async {
            interrupts.first().await;
            tokio::select! { signal = interrupts.second() => Ok(signal), Err(error) = cancel(&target, id) => Err(error) }
        } => die_of(signal?),
    };
    if followed.as_ref().is_err_and(exit::is_broken_pipe) {
        cancel(&target, id).await?;
    } else if followed.is_err() && submission.interactive {
        cancel(&target, id).await.ok();
    }
    let job = followed.map_err(|error| error.context(format!("stopped following job {id}")))?;

    warn_of_bad_ending(&job);
    Ok(match interrupts.first {
        Some(signal) if job.state == JobState::Cancelled => die_of(signal),
        _ => exit::as_command_did(&job),
    })
}

async fn attend_on_terminal(
    mut session: Session,
    submission: &Submission,
    forwards: Forwards,
) -> anyhow::Result<ExitCode> {
    let mut conversation = Conversation::new()?;
    let job = send(&mut session, submission, Duration::ZERO).await?;
    tell(&job, if submission.deadline.is_some() { &["promise"] } else { &[] });
    session.begin_following();
    let (id, target) = (job.id, session.target().clone());
    let waiting = show_wait(Session::to(target.clone()), job);
    let tunnel = Tunnel { task: None, to: End::Terminal { key: 0 } };
    let farewell = tokio::select! {
        farewell = conversation.hold(&mut session, id, tunnel, waiting) => farewell,
        failure = forwards.serve(target.clone(), id, None) => Err(failure),
    };
    if let Ok(TerminalEnd::Signal(signal)) = farewell {
        tokio::select! { _ = cancel(&target, id) => {}, _ = conversation.interruption() => {} }
        die_of(signal);
    }
    let ended = async {
        let job = session.job(id, Duration::ZERO).await?;
        match farewell {
            Err(failure) if !job.state.has_ended() => cancel(&target, id).await.and(Err(failure)),
            // Such as on a worker that is too old to have given it a terminal.
            Err(failure) if job.state == JobState::Succeeded => Err(failure),
            _ => session.until_ended(job).await,
        }
    };
    let job = tokio::select! { job = ended => job?, signal = conversation.interruption() => die_of(signal) };
    warn_of_bad_ending(&job);
    Ok(exit::as_command_did(&job))
}

/// It ends only if it fails.
async fn show_wait(mut session: Session, mut job: Job) -> anyhow::Error {
    let mut progress = Progress::new();
    session.begin_following();
    loop {
        let step = async {
            progress.draw(&mut session, &job, "").await?;
            tokio::time::sleep(Duration::from_millis(250)).await;
            session.job(job.id, Duration::ZERO).await
        };
        job = match step.await {
            Ok(job) => job,
            Err(failure) => return failure,
        };
    }
}

fn warn_of_bad_ending(job: &Job) {
    // A command that chose its exit code has said for itself what went wrong.
    let spoke_for_itself = job.tasks.total == 1
        && job.failures.iter().any(|failure| failure.ending.reason == Reason::Exit);
    bad_ending(job).filter(|_| !spoke_for_itself).inspect(|line| warn(line));
}

pub(crate) async fn send(
    session: &mut Session,
    submission: &Submission,
    wait: Duration,
) -> anyhow::Result<Job> {
    let job = session.call(async |client| client.submit(submission, wait).await).await?;
    job.notes.iter().for_each(|note| warn(note));
    Ok(job)
}

/// On a connection of its own, since the other may be in the middle of a request.
async fn cancel(target: &Target, id: JobId) -> anyhow::Result<()> {
    Session::to(target.clone()).call(async |client| client.cancel(id.into()).await).await.map(drop)
}

/// The first interrupt cancels the job, whose last words are still shown. The second leaves at once.
struct Interrupts {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    /// Nobody is left to work in an interactive job. Any other runs on.
    hang_up: Option<unix::Signal>,
    first: Option<Signal>,
}

impl Interrupts {
    fn listen(is_interactive: bool) -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hang_up: is_interactive.then(|| signal(SignalKind::hangup())).transpose()?,
            first: None,
        })
    }

    async fn first(&mut self) {
        if self.first.is_none() {
            self.first = Some(self.next().await);
        }
    }

    async fn second(&mut self) -> Signal {
        self.first().await;
        // A closed terminal's hang-up can come both from the kernel and from the shell.
        loop {
            match self.next().await {
                SIGHUP => {}
                signal => return signal,
            }
        }
    }

    async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => SIGINT,
            _ = self.terminate.recv() => SIGTERM,
            Some(()) = async { self.hang_up.as_mut()?.recv().await } => SIGHUP,
        }
    }
}
