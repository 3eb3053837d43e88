//! The worker's end of its shaper: it says whose tasks run and what the shares are, and keeps the
//! latest traffic for the server.

use std::collections::HashMap;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Context, bail};
use dunlin_api::protocol::wire;
use dunlin_core::net::{Rate, Shares, Tasks, Traffic, Ways};
use dunlin_core::{AttemptId, Shaping};
use nix::unistd::Pid;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{Finding, Situation};
use crate::frames::{Frames, frame, helper};
use crate::worker::Event;

const RESTART_AFTER: Duration = Duration::from_secs(2);

/// An attempt's owner, and what it needs at full speed.
pub(crate) type Needs = (String, Ways<Rate>);

pub(crate) struct ShaperHandle {
    settings: Shaping,
    pub(crate) attempts: HashMap<AttemptId, Needs>,
    situation: watch::Sender<Situation>,
    pub(crate) traffic: Traffic,
    process: Option<(Child, AbortOnDropHandle<()>)>,
    events: UnboundedSender<Event>,
}

impl ShaperHandle {
    pub(crate) fn new(
        settings: Shaping,
        attempts: HashMap<AttemptId, Needs>,
        events: UnboundedSender<Event>,
    ) -> Self {
        let (situation, traffic) = Default::default();
        let shaper = Self { settings, attempts, situation, traffic, process: None, events };
        shaper.count_tasks();
        shaper
    }

    /// Returns once the links are shaped.
    pub(crate) async fn start(&mut self) -> anyhow::Result<()> {
        let mut findings = self.spawn().context("cannot start a shaper")?;
        match findings.next::<Finding>().await {
            Some(Ok(traffic)) => self.traffic = traffic,
            Some(Err(cause)) => bail!(cause),
            None => bail!("the shaper died as it started"),
        }
        tokio::spawn(relay(findings, self.events.clone()));
        Ok(())
    }

    /// After an [`Event::ShaperDied`]. The new one clears up after the last.
    pub(crate) fn restart(&mut self) {
        if let Some((mut dead, _)) = self.process.take() {
            dead.wait().ok();
        }
        match self.spawn() {
            Ok(findings) => drop(tokio::spawn(relay(findings, self.events.clone()))),
            Err(error) => {
                tracing::error!("cannot start a shaper: {error}");
                tokio::spawn(mourn(self.events.clone()));
            }
        }
    }

    pub(crate) fn pid(&self) -> Option<Pid> {
        self.process.as_ref().map(|(child, _)| Pid::from_raw(child.id().cast_signed()))
    }

    pub(crate) fn set_shares(&self, shares: &Shares) {
        self.situation.send_modify(|situation| situation.shares = shares.clone());
    }

    pub(crate) fn note_start(&mut self, attempt: AttemptId, command: &wire::Command) {
        let needs = Ways { send: Rate(command.send), receive: Rate(command.receive) };
        self.attempts.insert(attempt, (command.owner.clone(), needs));
        self.count_tasks();
    }

    pub(crate) fn note_exit(&mut self, attempt: AttemptId) {
        self.attempts.remove(&attempt);
        self.count_tasks();
    }

    /// Returns once the interface is as it was found.
    pub(crate) async fn dismiss(self) {
        drop(self.situation);
        if let Some((mut child, informer)) = self.process {
            informer.await.ok();
            child.wait().ok();
        }
    }

    fn count_tasks(&self) {
        let all = Tasks::count(self.attempts.values().map(|(owner, needs)| (&**owner, *needs)));
        self.situation.send_if_modified(|it| std::mem::replace(&mut it.tasks, all) != it.tasks);
    }

    /// It has a process group of its own, so that a Ctrl-C doesn't end it, or a `tc`, before us.
    fn spawn(&mut self) -> io::Result<Frames> {
        let (mut command, findings, control) = helper("shaper")?;
        command.arg(serde_json::to_string(&self.settings)?).stdout(Stdio::null());
        let child = command.process_group(0).spawn()?;
        let informer = tokio::spawn(inform(control, self.situation.subscribe()));
        self.process = Some((child, AbortOnDropHandle::new(informer)));
        Ok(Frames::new(findings))
    }
}

/// A shaper that is slow misses all but the latest, and holds up nothing.
async fn inform(mut control: OwnedWriteHalf, mut situation: watch::Receiver<Situation>) {
    situation.mark_changed();
    while situation.changed().await.is_ok() {
        let message = frame(&*situation.borrow_and_update());
        control.write_all(&message).await.ok();
    }
}

async fn relay(mut findings: Frames, events: UnboundedSender<Event>) {
    while let Some(finding) = findings.next::<Finding>().await {
        match finding {
            Ok(traffic) => drop(events.send(Event::Traffic(traffic))),
            Err(cause) => tracing::error!("{cause}"),
        }
    }
    mourn(events).await;
}

async fn mourn(events: UnboundedSender<Event>) {
    events.send(Event::Traffic(Traffic::default())).ok();
    tokio::time::sleep(RESTART_AFTER).await;
    events.send(Event::ShaperDied).ok();
}
