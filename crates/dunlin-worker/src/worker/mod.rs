//! One incarnation's loop: events go into the node, and its effects out to launchers and links.

mod attempts;
mod errands;
mod linking;
mod restarting;

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::process::Command;
use std::time::Duration;

use anyhow::bail;
use dunlin_api::protocol::{Assignment, OWN_WORKER, wire};
use dunlin_api::{Home, boot_clock, restart};
use dunlin_core::net::Traffic;
use dunlin_core::{
    AttemptId, Instant, Keeper, Node, NodeEffects, Order, Report, Shaping, Switchboard,
    WorkerSettings,
};
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::{sleep, timeout};

use self::attempts::LateExit;
use crate::clock::Clock;
use crate::gauges::Gauges;
use crate::gpus::{Gpus, Reading};
use crate::handover::Handover;
use crate::joining::Stay;
use crate::launchers::Launchers;
use crate::links::Links;
use crate::links::dialing::{Link, Route};
use crate::machine::Machine;
use crate::memory::MemoryWatch;
use crate::shaper::handle::ShaperHandle;
use crate::sys::take_inherited;
use crate::tenure::Tenure;
use crate::terminals::{TerminalId, Terminals};
use crate::uploads::Uploads;

/// For the server to hear that we have left, which spares it the wait for our lease.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(1);

/// What lasts from one incarnation to the next.
pub(crate) struct Member {
    pub(crate) home: Home,
    /// On the home. A server's own worker has it as its standard input instead.
    pub(crate) lock: Option<File>,
    pub(crate) identity: String,
    pub(crate) machine: Machine,
    pub(crate) settings: WorkerSettings,
    pub(crate) shaping: Option<Shaping>,
    pub(crate) route: Route,
    pub(crate) stay: Stay,
}

impl Member {
    /// Whether a server started it.
    fn is_own(&self) -> bool {
        self.route.token.is_none()
    }
}

#[derive(PartialEq, Eq)]
pub(crate) enum Departure {
    Left,
    Dismissed,
}

pub(crate) enum Event {
    Linked(Keeper, Box<Link>),
    Orders(Keeper, Vec<Order<Assignment>>),
    /// Also after each dial that fails.
    Unlinked(Keeper),
    /// The server will not have us, for this reason.
    Refused(String),
    Errand(wire::Errand),
    /// An errand that has failed, and why.
    Undone(u64, String),
    TunnelClosed {
        id: TerminalId,
        errand: u64,
        is_over: bool,
    },
    /// From a launcher.
    Heard(Pid, Vec<u8>),
    LauncherDied(Pid),
    Uploaded(AttemptId, Result<(), String>),
    Traffic(Traffic),
    ShaperDied,
    /// With when the reading began.
    Gpus(std::time::Instant, Vec<Reading>),
    /// By a signal.
    Restart,
    Rehearsed(Result<(), String>),
    Terminated,
    Interrupted,
    Timeout,
}

struct Worker<'a> {
    member: &'a Member,
    tenure: Tenure,
    clock: Clock,
    board: Switchboard<Assignment>,
    effects: NodeEffects<Assignment>,
    launchers: Launchers,
    links: Links,
    shaper: Option<ShaperHandle>,
    /// Unless the server can only ever be in our home.
    uploads: Option<Uploads>,
    /// When there last was a link to the server.
    last_linked: Instant,
    /// The command that starts a server, and when it was last tried.
    reviver: Option<Command>,
    last_revival: Instant,
    /// When the oldest report that is held back must go.
    reports_due: Option<Instant>,
    memory: MemoryWatch,
    gauges: Gauges,
    gpus: Gpus<'a>,
    terminals: Terminals,
    late_exits: VecDeque<LateExit>,
    restart: Option<restarting::Restart>,
    /// Whether to go even with results that no server has taken.
    abandoned: bool,
    refusal: Option<String>,
    events: UnboundedSender<Event>,
}

pub(crate) async fn serve(
    member: &Member,
    reviver: Option<Command>,
    handover: Option<Handover>,
) -> anyhow::Result<Departure> {
    let ((events, mut inbox), is_successor) = (mpsc::unbounded_channel(), handover.is_some());
    let mut worker = Worker::new(member, reviver, handover, events)?;
    // Only now, since on cgroup v2 another process beside us would have cost the tasks their limits.
    if let Some(shaper) = &mut worker.shaper
        && let Err(error) = shaper.start().await
    {
        if !is_successor {
            return worker.depart(inbox).await.and(Err(error));
        }
        tracing::error!("{error:#}");
        worker.events.send(Event::ShaperDied).ok();
    }
    let (mut interrupt, mut terminate, mut restarts) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, restart::requests()?);
    while !worker.is_done() {
        let due = worker.due();
        let other = async {
            tokio::select! {
                Some(event) = inbox.recv() => event,
                () = sleep(due.unwrap_or_default() - worker.clock.now()), if due.is_some() => Event::Timeout,
            }
        };
        let event = tokio::select! {
            biased;
            _ = terminate.recv() => Event::Terminated,
            _ = interrupt.recv() => Event::Interrupted,
            _ = restarts.recv() => Event::Restart,
            event = other => event,
        };
        worker.handle(event).await;
        if worker.restart.as_ref().is_some_and(|it| it.is_rehearsed) {
            worker.judge_late_exits(Instant::NEVER);
        }
        worker.carry_out_actions().await;
        worker.send_reports();
        worker.launchers.retire_surplus().await;
        if inbox.is_empty() && !worker.abandoned {
            worker.restart_if_rehearsed();
        }
    }
    worker.depart(inbox).await
}

impl<'a> Worker<'a> {
    fn new(
        member: &'a Member,
        reviver: Option<Command>,
        handover: Option<Handover>,
        events: UnboundedSender<Event>,
    ) -> anyhow::Result<Self> {
        let Member { home, identity, machine, settings, route, stay, .. } = member;
        let is_leased = identity != OWN_WORKER;
        let (tenure, clock) = match &handover {
            None => (Tenure::begin(home, settings.cgroups)?, Clock::start(is_leased)?),
            Some(it) => (
                Tenure::go_on(
                    it.incarnation,
                    it.tree.clone(),
                    take_inherited(it.launchers_lock)?.into(),
                ),
                Clock::inherit(it.born, it.lease_timer),
            ),
        };
        let (name, tree, now) = (machine.name.clone(), tenure.tree.clone(), clock.now());
        let node = Node::new(
            identity.clone(),
            name.clone(),
            tenure.incarnation,
            machine.capacity.clone(),
            settings.grace,
        );
        let node = node.borrowed(
            stay.loan.clone(),
            stay.ends.map(|ends| now + ends.saturating_sub(boot_clock())),
        );
        let mut worker = Self {
            board: Switchboard::new(if is_leased { node.with_lease(settings.lease) } else { node }),
            effects: NodeEffects::default(),
            uploads: is_leased
                .then(|| Uploads::new(identity.clone(), !member.is_own(), events.clone())),
            launchers: Launchers::new(
                name,
                tree.clone(),
                tenure.lock.try_clone()?,
                clock.lease_timer(),
                events.clone(),
            )?,
            links: Links::new(route.clone(), events.clone()),
            shaper: member
                .shaping
                .clone()
                .map(|it| ShaperHandle::new(it, HashMap::new(), events.clone())),
            last_linked: Instant(0),
            reviver,
            last_revival: Instant(0),
            reports_due: None,
            memory: MemoryWatch::new(machine.capacity.mem, tree, handover.is_some())?,
            gauges: Gauges::default(),
            gpus: Gpus::new(&machine.gpus),
            terminals: Terminals::new(events.clone()),
            late_exits: VecDeque::new(),
            restart: None,
            abandoned: false,
            refusal: None,
            events,
            member,
            tenure,
            clock,
        };
        handover.map(|handover| worker.inherit(now, handover)).transpose()?;
        // Before the hello, so that not even the first task joins an outsider.
        worker.note_gpus(std::time::Instant::now(), machine.gpus.read());
        machine.gpus.watch(worker.events.clone());
        Ok(worker)
    }

    fn due(&self) -> Option<Instant> {
        let (node, terminal) = (&self.board.node, self.terminals.due().map(|(due, _)| due));
        let late_exit = self.late_exits.front().map(|late| late.due);
        [
            node.next_timeout(),
            self.reports_due,
            self.memory.due(node),
            self.gauges.due(),
            terminal,
            late_exit,
        ]
        .into_iter()
        .flatten()
        .min()
    }

    fn is_done(&self) -> bool {
        let node = &self.board.node;
        let gives_up = self.abandoned && !self.links.has(Keeper::Server) && node.running() == 0;
        node.is_leaving() && (node.holds_nothing() || gives_up)
    }

    async fn depart(self, mut inbox: UnboundedReceiver<Event>) -> anyhow::Result<Departure> {
        let is_dismissed = self.board.node.is_dismissed();
        self.launchers.dismiss();
        self.tenure.end();
        if let Some(shaper) = self.shaper {
            shaper.dismiss().await;
        }
        if self.uploads.is_some() && self.links.has(Keeper::Server) && !is_dismissed {
            self.links.send(self.clock.now(), [(Keeper::Server, Report::Left)]);
            let heard = async {
                while !matches!(inbox.recv().await, Some(Event::Unlinked(Keeper::Server))) {}
            };
            timeout(FAREWELL_PATIENCE, heard).await.ok();
        }
        match self.refusal {
            Some(refusal) => bail!("cannot join {refusal}"),
            None if is_dismissed && !self.abandoned => Ok(Departure::Dismissed),
            None => Ok(Departure::Left),
        }
    }

    async fn handle(&mut self, event: Event) {
        let (now, out) = (self.clock.now(), &mut self.effects);
        match event {
            Event::Linked(keeper, link) => self.open_link(now, keeper, *link),
            Event::Orders(keeper, orders) => {
                orders.iter().for_each(|order| self.obey(now, keeper, order))
            }
            Event::Unlinked(keeper) => {
                self.close_link(now, keeper);
                if keeper == Keeper::Server {
                    self.do_without_server(now);
                }
            }
            Event::Refused(refusal) => {
                self.refusal = Some(refusal);
                self.abandon(now);
            }
            Event::Heard(launcher, bytes) => {
                for notice in self.launchers.hear(launcher, &bytes) {
                    self.heed(now, launcher, notice).await;
                }
            }
            Event::LauncherDied(launcher) => self.bury(launcher),
            Event::Errand(errand) => self.run_errand(now, errand).await,
            Event::Undone(errand, refusal) => self.links.refuse(errand, refusal),
            Event::TunnelClosed { id, errand, is_over } => {
                self.terminals.note_closed(now, id, errand, is_over)
            }
            Event::Gpus(began, readings) => self.note_gpus(began, readings),
            Event::Restart => {
                self.rehearse(None).unwrap_or_else(|cause| self.refuse_restart(None, cause))
            }
            Event::Rehearsed(verdict) => self.note_rehearsal(verdict),
            Event::Uploaded(attempt, sent) => {
                let held = self.uploads.as_mut().and_then(|uploads| uploads.finish(attempt, sent));
                out.reports.extend(held.map(Report::Ended));
            }
            Event::Traffic(traffic) => {
                self.shaper.iter_mut().for_each(|shaper| shaper.traffic = traffic.clone());
                out.reports.push(Report::Traffic(traffic.into()));
            }
            Event::ShaperDied => self.shaper.iter_mut().for_each(ShaperHandle::restart),
            Event::Terminated if !self.abandoned && !self.member.stay.drain.is_zero() => {
                tracing::info!("draining");
                self.abandoned = true;
                self.board.node.drain_until(now + self.member.stay.drain, out);
            }
            Event::Terminated | Event::Interrupted => self.abandon(now),
            Event::Timeout => {
                self.board.node.handle_timeout(now, out);
                self.judge_late_exits(now);
                if let Some((_, id)) = self.terminals.due().filter(|(due, _)| *due <= now) {
                    self.hang_up(now, id).await;
                }
            }
        }
        self.memory.check(now, &mut self.board.node, &self.launchers, &mut self.effects);
    }

    fn note_gpus(&mut self, began: std::time::Instant, readings: Vec<Reading>) {
        let outside = self.gpus.note_readings(self.clock.now(), began, readings);
        if !self.member.settings.share_gpus {
            self.board.node.handle_outsiders(outside, &mut self.effects);
        }
    }

    fn abandon(&mut self, now: Instant) {
        self.abandoned = true;
        self.board.node.handle_order(now, &Order::Leave, &mut self.effects);
    }
}
