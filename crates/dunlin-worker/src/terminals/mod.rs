//! The pseudo-terminals of attempts and their guests. The worker has the master's end of each, and a
//! terminal outlasts a tunnel that breaks, so that a shell lives through a restart.

mod pty;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use dunlin_api::protocol::wire;
use dunlin_api::tunnel::Pipe;
use dunlin_core::{AttemptId, Instant, Outcome};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use self::pty::Master;
use crate::handover::KeptFiles;
use crate::sys::take_inherited;
use crate::worker::Event;

/// For someone to come to a terminal, or come back.
const PATIENCE: Duration = Duration::from_secs(60);

/// An attempt, and the guest's key. That of its own command is zero.
pub(crate) type TerminalId = (AttemptId, u64);

pub(crate) struct Terminals {
    all: BTreeMap<TerminalId, Terminal>,
    events: UnboundedSender<Event>,
}

struct Terminal {
    /// Until it is hung up.
    master: Option<Arc<Master>>,
    /// While this is open, its name can't be given to another, and no output is lost.
    slave: OwnedFd,
    exit: watch::Sender<Option<Outcome>>,
    company: Company,
}

enum Company {
    AloneSince(Instant),
    /// By the errand that brought it.
    Tunnel(u64, #[expect(dead_code, reason = "it is only dropped")] AbortOnDropHandle<()>),
}

/// What a restart in place carries over.
#[derive(Serialize, Deserialize)]
pub(crate) struct Handover(Vec<Inherited>);

#[derive(Serialize, Deserialize)]
struct Inherited {
    id: TerminalId,
    master: Option<RawFd>,
    slave: RawFd,
    exit: Option<Outcome>,
}

impl Terminals {
    pub(crate) fn new(events: UnboundedSender<Event>) -> Self {
        Self { all: BTreeMap::new(), events }
    }

    pub(crate) fn hand_over<'a>(&'a self, kept_files: &mut KeptFiles<'a>) -> Handover {
        let leave = |(id, it): (&TerminalId, &'a Terminal)| {
            let master = it.master.as_deref().map(|master| kept_files.leave(master));
            Inherited {
                id: *id,
                master,
                slave: kept_files.leave(&it.slave),
                exit: it.exit.borrow().clone(),
            }
        };
        Handover(self.all.iter().map(leave).collect())
    }

    pub(crate) fn inherit(&mut self, now: Instant, handed: Handover) -> io::Result<()> {
        for Inherited { id, master, slave, exit } in handed.0 {
            let master = master.map(|fd| Master::new(take_inherited(fd)?)).transpose()?;
            self.all.insert(id, Terminal::new(now, master, take_inherited(slave)?, exit));
        }
        Ok(())
    }

    pub(crate) fn has(&self, id: TerminalId) -> bool {
        self.all.get(&id).is_some_and(|terminal| terminal.master.is_some())
    }

    /// Returns the name by which a launcher opens it.
    pub(crate) fn open(
        &mut self,
        now: Instant,
        id: TerminalId,
        modes: wire::Terminal,
    ) -> io::Result<PathBuf> {
        if self.all.contains_key(&id) {
            return Err(io::Error::other("its key is taken"));
        }
        let (master, slave, name) = Master::open(modes)?;
        self.all.insert(id, Terminal::new(now, Some(master), slave, None));
        Ok(name)
    }

    /// It takes the place of any other tunnel.
    pub(crate) fn join(
        &mut self,
        id: TerminalId,
        errand: u64,
        dial: impl Future<Output = Option<Pipe>> + Send + 'static,
    ) {
        let Some(Terminal { master: Some(master), exit, company, .. }) = self.all.get_mut(&id)
        else {
            return;
        };
        let (master, exit, events) = (master.clone(), exit.subscribe(), self.events.clone());
        let relay = tokio::spawn(async move {
            let is_over = match dial.await {
                Some(pipe) => master.relay(pipe, exit).await.is_ok(),
                None => false,
            };
            events.send(Event::TunnelClosed { id, errand, is_over }).ok();
        });
        *company = Company::Tunnel(errand, AbortOnDropHandle::new(relay));
    }

    /// `is_over` says that the tunnel has carried the exit.
    pub(crate) fn note_closed(&mut self, now: Instant, id: TerminalId, errand: u64, is_over: bool) {
        match self.all.get_mut(&id) {
            _ if is_over => drop(self.all.remove(&id)),
            Some(it) if matches!(it.company, Company::Tunnel(own, _) if own == errand) => {
                it.company = Company::AloneSince(now)
            }
            _ => {}
        }
    }

    pub(crate) fn note_guest_exit(&mut self, id: TerminalId, outcome: Outcome) {
        match self.all.get(&id) {
            Some(Terminal { master: None, .. }) => drop(self.all.remove(&id)),
            Some(terminal) => terminal.exit.send_modify(|exit| _ = exit.get_or_insert(outcome)),
            None => {}
        }
    }

    pub(crate) fn note_exit(&mut self, attempt: AttemptId, outcome: &Outcome) {
        let ids: Vec<_> =
            self.all.range((attempt, 0)..=(attempt, u64::MAX)).map(|(id, _)| *id).collect();
        for id in ids {
            self.note_guest_exit(
                id,
                if id.1 == 0 { outcome.clone() } else { Outcome::Signal(libc::SIGHUP) },
            );
        }
    }

    /// Returns whether anything still runs on it.
    pub(crate) fn hang_up(&mut self, now: Instant, id: TerminalId) -> bool {
        match self.all.get_mut(&id) {
            Some(it) if it.exit.borrow().is_none() => {
                (it.master, it.company) = (None, Company::AloneSince(now));
                true
            }
            _ => {
                self.all.remove(&id);
                false
            }
        }
    }

    /// The next to be hung up for want of company, and when.
    pub(crate) fn due(&self) -> Option<(Instant, TerminalId)> {
        let due = |(id, it): (&TerminalId, &Terminal)| match it.company {
            Company::AloneSince(since) if it.master.is_some() => Some((since + PATIENCE, *id)),
            _ => None,
        };
        self.all.iter().filter_map(due).min()
    }
}

impl Terminal {
    fn new(now: Instant, master: Option<Master>, slave: OwnedFd, exit: Option<Outcome>) -> Self {
        Self {
            master: master.map(Arc::new),
            slave,
            exit: watch::Sender::new(exit),
            company: Company::AloneSince(now),
        }
    }
}
