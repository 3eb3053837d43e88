//! Joining our terminal to one on a worker, and again if the server or the worker restarts.

use std::collections::VecDeque;
use std::io;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use dunlin_api::JobRef;
use dunlin_api::tunnel::{End, Frame, Pipe, Tunnel};
use dunlin_core::JobId;
use dunlin_worker::die_of;
use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, sink, stdout};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{self, Receiver, UnboundedReceiver};
use tokio::time::timeout;

use super::keyboard::{Raw, keys, our_terminal};
use crate::client::session::Session;
use crate::exit::warn;

/// For the server to close its end, after the exit.
const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Conversation {
    signals: UnboundedReceiver<Signal>,
    /// From the first tunnel on.
    keys: Option<Receiver<Vec<u8>>>,
}

pub(crate) enum TerminalEnd {
    /// With why the command could not start, if it couldn't.
    Exit(u8, String),
    /// We are to die of it.
    Signal(Signal),
}

/// Runs a command inside a job, and exits as that did.
pub(crate) async fn attach(
    mut session: Session,
    job: JobRef,
    task: Option<u64>,
    command: Vec<String>,
) -> anyhow::Result<ExitCode> {
    let job = session.job(job, Duration::ZERO).await?.id;
    let (key, term) =
        (uuid::Uuid::new_v4().as_u64_pair().1, std::env::var("TERM").unwrap_or_default());
    let tunnel = Tunnel { task, to: End::Shell { key, command, terminal: our_terminal(), term } };
    match Conversation::new()?.hold(&mut session, job, tunnel, std::future::pending()).await? {
        TerminalEnd::Signal(signal) => die_of(signal),
        TerminalEnd::Exit(status, cause) => {
            Some(cause).filter(|cause| !cause.is_empty()).inspect(|cause| warn(cause));
            Ok(status.into())
        }
    }
}

impl Conversation {
    /// From now on it catches signals.
    pub(crate) fn new() -> io::Result<Self> {
        let (caught, signals) = mpsc::unbounded_channel();
        for which in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH] {
            let (mut stream, caught) =
                (signal(SignalKind::from_raw(which as i32))?, caught.clone());
            tokio::spawn(async move {
                while stream.recv().await.is_some() && caught.send(which).is_ok() {}
            });
        }
        Ok(Self { signals, keys: None })
    }

    /// Waits for a signal that ends us, while there is no terminal to pass it on to.
    pub(crate) async fn interruption(&mut self) -> Signal {
        loop {
            if let Some(signal @ (SIGHUP | SIGINT | SIGQUIT | SIGTERM)) = self.signals.recv().await
            {
                return signal;
            }
        }
    }

    /// `waiting` runs until the first tunnel is open, and ends only if it fails.
    pub(crate) async fn hold(
        &mut self,
        session: &mut Session,
        job: JobId,
        mut tunnel: Tunnel,
        waiting: impl Future<Output = anyhow::Error>,
    ) -> anyhow::Result<TerminalEnd> {
        let mut waiting = Some(Box::pin(waiting));
        loop {
            let (waiting, is_first) = (waiting.take(), self.keys.is_none());
            let opened = tokio::select! {
                opened = session.call(async |client| client.tunnel(job, &tunnel).await) => opened,
                Some(failure) = async { Some(waiting?.await) } => Err(failure),
                signal = self.interruption() => return Ok(TerminalEnd::Signal(signal)),
            };
            let pipe = if is_first { opened? } else { opened.context("lost the terminal")? };
            if let Some(farewell) = self.relay(pipe).await? {
                return Ok(farewell);
            }
            warn(
                "the connection has broken, and lost what was on its way; joining the terminal again",
            );
            if let End::Shell { key, .. } = tunnel.to {
                tunnel.to = End::Terminal { key };
            }
        }
    }

    /// `None` if the tunnel breaks.
    async fn relay(&mut self, pipe: Pipe) -> io::Result<Option<TerminalEnd>> {
        let ((mut from, mut to), _raw) = (tokio::io::split(pipe), Raw::enter());
        let keys = self.keys.get_or_insert_with(keys);
        tokio::select! {
            Some(signal) = send_input(keys, &mut self.signals, &mut to) => Ok(Some(TerminalEnd::Signal(signal))),
            exit = show_output(&mut from) => exit,
        }
    }
}

/// Until a signal says to leave, or the tunnel breaks.
async fn send_input(
    keys: &mut Receiver<Vec<u8>>,
    signals: &mut UnboundedReceiver<Signal>,
    to: &mut (impl AsyncWrite + Unpin),
) -> Option<Signal> {
    let size = || {
        let ours = our_terminal();
        Frame::Resize { rows: ours.rows, columns: ours.columns }
    };
    // It may have changed while we waited.
    let (mut frame, mut later) = (size(), VecDeque::new());
    loop {
        let written = {
            let mut write = pin!(frame.write(to));
            // It blocks for as long as the job leaves its input unread.
            loop {
                tokio::select! {
                    written = &mut write => break written,
                    signal = signals.recv() => match signal? {
                        signal @ (SIGHUP | SIGTERM) => return Some(signal),
                        signal => later.push_back(signal),
                    },
                }
            }
        };
        written.ok()?;
        let signal =
            async { if later.is_empty() { signals.recv().await } else { later.pop_front() } };
        frame = tokio::select! {
            Some(bytes) = keys.recv() => Frame::Data(bytes),
            signal = signal => match signal? {
                signal @ (SIGHUP | SIGTERM) => return Some(signal),
                SIGWINCH => size(),
                signal => Frame::Signal(signal as u8),
            },
        };
    }
}

async fn show_output(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<TerminalEnd>> {
    let mut screen = stdout();
    while let Ok(frame) = Frame::read(from).await {
        match frame {
            Frame::Data(bytes) => {
                screen.write_all(&bytes).await?;
                screen.flush().await?;
            }
            Frame::Exit(status, cause) => {
                // If we closed first, the server would take us to have gone away.
                timeout(PATIENCE, tokio::io::copy(from, &mut sink())).await.ok();
                return Ok(Some(TerminalEnd::Exit(status, cause)));
            }
            Frame::Resize { .. } | Frame::Signal(_) => {}
        }
    }
    Ok(None)
}
