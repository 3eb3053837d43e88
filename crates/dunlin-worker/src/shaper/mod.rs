//! The shaper, which drives a [`Divider`] and has the kernel enforce its limits.
//!
//! It is a process of its own so that it outlives a worker that is killed: when its socket closes,
//! it puts the interface back as it was. If both are killed, the next shaper does that first.

pub(crate) mod handle;
mod interface;
mod queues;
mod sorting;
mod tools;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::Context;
use dunlin_api::boot_clock;
use dunlin_core::net::{Divider, Shares, Tasks, Traffic};
use dunlin_core::{Instant, Shaping};
use nix::sys::signal::{SigSet, Signal};
use serde::{Deserialize, Serialize};

use self::interface::Interface;
use self::queues::Queues;
use crate::frames::{frame, read_frame};

/// A firewall or a network manager that is reloaded may remove our parts, and tells nobody.
const CHECK_PERIOD: Duration = Duration::from_secs(3);

/// From the worker.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Situation {
    pub(crate) tasks: BTreeMap<String, Tasks>,
    pub(crate) shares: Shares,
}

/// To the worker. The first says whether the links are shaped, and an error is the last.
pub(crate) type Finding = Result<Traffic, String>;

/// Says what would keep a worker from shaping, and changes nothing.
pub fn check_shaping(settings: &Shaping) -> anyhow::Result<()> {
    Interface::inspect(&settings.interface).map(drop).with_context(|| cannot_shape(settings))
}

/// Its standard input is a socket to the worker.
pub fn run_shaper(settings: &Shaping) -> anyhow::Result<()> {
    nix::sys::prctl::set_name(c"dunlin-shaper")?;
    // A service manager sends these to all at once, and we are to go last.
    SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]).thread_block()?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let tell = |finding: Finding| drop((&socket).write_all(&frame(&finding)));
    let situations = listen(socket.try_clone()?);
    if let Err(error) = shape(settings, &situations, |traffic| tell(Ok(traffic))) {
        tell(Err(format!("{}: {error:#}", cannot_shape(settings))));
    }
    Ok(())
}

fn shape(
    settings: &Shaping,
    situations: &Receiver<Situation>,
    report: impl Fn(Traffic),
) -> anyhow::Result<()> {
    let now = || Instant(0) + boot_clock();
    let mut queues = Queues::install(Interface::inspect(&settings.interface)?, settings)?;
    let mut divider = Divider::new(queues.links, settings.other);
    let mut checked = now();
    report(divider.traffic());
    loop {
        let patience = divider.next_sample().map_or(CHECK_PERIOD, |due| due - now());
        match situations.recv_timeout(patience) {
            Ok(first) => {
                let Situation { tasks, shares } = situations.try_iter().last().unwrap_or(first);
                divider.update(now(), &tasks, shares);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        if divider.next_sample().is_some_and(|due| due <= now()) {
            let counts = queues.counts()?;
            divider.sample(now(), |user| counts.get(user).copied().unwrap_or_default());
        }
        if now() - checked >= CHECK_PERIOD {
            queues.check()?;
            checked = now();
        }
        queues.enforce(divider.limits().collect())?;
        divider.news(now()).into_iter().for_each(&report);
    }
}

fn listen(socket: UnixStream) -> Receiver<Situation> {
    let (sender, situations) = mpsc::channel();
    let read = move || read_frame(&socket);
    std::thread::spawn(move || {
        std::iter::from_fn(read).flatten().try_for_each(|it| sender.send(it))
    });
    situations
}

fn cannot_shape(settings: &Shaping) -> String {
    format!("cannot shape {}", settings.interface)
}
