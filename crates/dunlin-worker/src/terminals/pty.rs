//! One pseudo-terminal's master, and what passes between it and a tunnel.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::Duration;

use dunlin_api::protocol::wire;
use dunlin_api::tunnel::{Frame, Pipe};
use dunlin_core::Outcome;
use nix::fcntl::{OFlag, open};
use nix::pty::{posix_openpt, ptsname_r, unlockpt};

use nix::sys::stat::Mode;
use nix::sys::termios::{InputFlags, LocalFlags, OutputFlags, SetArg, tcgetattr, tcsetattr};

use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, Interest};
use tokio::sync::watch;

use crate::sys::{resize, signal_foreground, watch_file};

/// For the other end to close, after the exit.
const PATIENCE: Duration = Duration::from_secs(10);
/// Behind input that nothing reads, only a write can tell that the client has gone.
const PULSE: Duration = Duration::from_secs(2);

pub(super) struct Master(AsyncFd<File>);

impl AsFd for Master {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.get_ref().as_fd()
    }
}

impl Master {
    pub(super) fn new(master: OwnedFd) -> io::Result<Self> {
        watch_file(master.into()).map(Self)
    }

    /// With its slave, and the name of that.
    pub(super) fn open(modes: wire::Terminal) -> io::Result<(Self, OwnedFd, PathBuf)> {
        let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let master = posix_openpt(flags | OFlag::O_NONBLOCK)?;
        unlockpt(&master)?;
        let name = PathBuf::from(ptsname_r(&master)?);
        let slave = open(&name, flags, Mode::empty())?;
        let mut termios = tcgetattr(&slave)?;
        termios.input_flags.insert(InputFlags::IUTF8);
        termios.local_flags.set(LocalFlags::ECHO, modes.echo);
        termios.output_flags.set(OutputFlags::OPOST, modes.crlf);
        tcsetattr(&slave, SetArg::TCSANOW, &termios)?;
        resize(slave.as_fd(), modes.rows as u16, modes.columns as u16);
        Ok((Self::new(master.into())?, slave, name))
    }

    /// It succeeds once all the output and the exit are sent.
    pub(super) async fn relay(
        &self,
        pipe: Pipe,
        exit: watch::Receiver<Option<Outcome>>,
    ) -> io::Result<()> {
        let (mut from, mut to) = tokio::io::split(pipe);
        tokio::select! {
            broken = self.take_input(&mut from) => broken?,
            shown = self.show_output(&mut to, exit) => shown?,
        }
        // To close with input unread would reset the connection, and could cost the last of the output.
        to.shutdown().await?;
        tokio::time::timeout(PATIENCE, tokio::io::copy(&mut from, &mut tokio::io::sink()))
            .await
            .ok();
        Ok(())
    }

    /// It ends only in an error.
    async fn take_input(&self, from: &mut (impl AsyncRead + Unpin)) -> io::Result<()> {
        loop {
            match Frame::read(from).await? {
                Frame::Data(mut bytes) => {
                    while !bytes.is_empty() {
                        bytes.drain(
                            ..self
                                .0
                                .async_io(Interest::WRITABLE, |mut it| it.write(&bytes))
                                .await?,
                        );
                    }
                }
                Frame::Resize { rows, columns } => resize(self.as_fd(), rows, columns),
                Frame::Signal(number) => signal_foreground(self.as_fd(), number),
                Frame::Exit(..) => {}
            }
        }
    }

    async fn show_output(
        &self,
        to: &mut (impl AsyncWrite + Unpin),
        mut exit: watch::Receiver<Option<Outcome>>,
    ) -> io::Result<()> {
        let mut bytes = vec![0; Frame::MAX_DATA_BYTES];
        let outcome = loop {
            let exited =
                async { exit.wait_for(Option::is_some).await.ok().and_then(|it| it.clone()) };
            let length = tokio::select! {
                biased;
                outcome = exited => break outcome,
                length = self.0.async_io(Interest::READABLE, |mut it| it.read(&mut bytes)) => length?,
                () = tokio::time::sleep(PULSE) => 0,
            };
            Frame::Data(bytes[..length].into()).write(to).await?;
        };
        // What a guest has left running could write for ever, but the kernel holds less than this.
        for _ in 0..64 {
            let Ok(length @ 1..) = self.0.get_ref().read(&mut bytes) else { break };
            Frame::Data(bytes[..length].into()).write(to).await?;
        }
        let exit = match outcome {
            Some(Outcome::Exit(code)) => Frame::Exit(code as u8, String::new()),
            Some(Outcome::Signal(signal)) => Frame::Exit(128 + signal as u8, String::new()),
            Some(Outcome::Launch { message, exit_code }) => Frame::Exit(exit_code as u8, message),
            _ => Frame::Exit(1, String::new()),
        };
        exit.write(to).await
    }
}
