//! One incarnation's loop: events go into the node, and its effects out to launchers and links.

mod linking;

use std::process::Command;
use std::time::Duration;

use anyhow::bail;
use dunlin_api::protocol::{Assignment, OWN_WORKER};
use dunlin_api::{Home, boot_clock};
use dunlin_core::net::Traffic;
use dunlin_core::{
    Action, AttemptId, Bytes, Instant, Interruption, Keeper, Node, NodeEffects, Order, Outcome,
    Report, Shaping, Switchboard, Usage, WorkerSettings,
};
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::{sleep, timeout};

use crate::dialing::{Link, Route};
use crate::gauges::Gauges;
use crate::joining::Stay;
use crate::launch::{Instruction, Launch, Notice, Seat};
use crate::launchers::Launchers;
use crate::lease::Clock;
use crate::links::Links;
use crate::machine::Machine;
use crate::memory::MemoryWatch;
use crate::shaping::Shaper;
use crate::succession::Tenure;
use crate::uploads::Uploads;

/// For the server to hear that we have left, which spares it the wait for our lease.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(1);
/// A launcher that dies on a later attempt than this is taken to have been killed by its task.
const MAX_LAUNCHER_DEATHS: u32 = 5;
/// In a task's memory, for the worker's own to be checked at once.
const TELLING_CHANGE: Bytes = Bytes(4 << 20);

/// Slurm sends SIGTERM to the tasks and to us alike. A task that dies of it waits this long to be
/// judged, so that it is taken to have lost its worker even if ours came second.
const SHARED_FATE: Duration = Duration::from_millis(500);

/// What lasts from one incarnation to the next.
pub(crate) struct Member {
    pub(crate) home: Home,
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
    Notice(Pid, Notice),
    /// An exit that has waited for [`SHARED_FATE`].
    LateExit(AttemptId, Outcome, Usage),
    LauncherDied(Pid),
    Uploaded(AttemptId, Result<(), String>),
    Traffic(Traffic),
    ShaperDied,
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
    shaper: Option<Shaper>,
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
    /// Whether to go even with results that no server has taken.
    abandoned: bool,
    refusal: Option<String>,
    events: UnboundedSender<Event>,
}

pub(crate) async fn serve(member: &Member, reviver: Option<Command>) -> anyhow::Result<Departure> {
    let (events, mut inbox) = mpsc::unbounded_channel();
    let mut worker = Worker::new(member, reviver, events.clone())?;
    // Only now, since on cgroup v2 another process beside us would have cost the tasks their limits.
    if let Some(shaping) = member.shaping.clone() {
        match Shaper::start(shaping, events).await {
            Ok(shaper) => worker.shaper = Some(shaper),
            Err(error) => return worker.depart(inbox).await.and(Err(error)),
        }
    }
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    while !worker.is_done() {
        let node = &worker.board.node;
        let due =
            [node.next_timeout(), worker.reports_due, worker.memory.due(node), worker.gauges.due()];
        let due = due.into_iter().flatten().min();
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
            event = other => event,
        };
        worker.handle(event).await;
        worker.carry_out_actions().await;
        worker.send_reports();
        worker.launchers.retire_surplus().await;
    }
    worker.depart(inbox).await
}

impl<'a> Worker<'a> {
    fn new(
        member: &'a Member,
        reviver: Option<Command>,
        events: UnboundedSender<Event>,
    ) -> anyhow::Result<Self> {
        let Member { home, identity, machine, settings, route, stay, .. } = member;
        let (tenure, is_leased) = (Tenure::begin(home, settings.cgroups)?, identity != OWN_WORKER);
        let (name, tree, clock) =
            (machine.name.clone(), tenure.tree.clone(), Clock::start(is_leased)?);
        let node = Node::new(
            identity.clone(),
            name.clone(),
            tenure.incarnation,
            machine.capacity.clone(),
            settings.grace,
        );
        let ends = stay.ends.map(|ends| clock.now() + ends.saturating_sub(boot_clock()));
        let node = node.borrowed(stay.loan.clone(), ends);
        Ok(Self {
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
            events,
            shaper: None,
            last_linked: Instant(0),
            reviver,
            last_revival: Instant(0),
            reports_due: None,
            memory: MemoryWatch::new(machine.capacity.mem, tree)?,
            gauges: Gauges::default(),
            abandoned: false,
            refusal: None,
            member,
            tenure,
            clock,
        })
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
            Event::Notice(launcher, Notice::Sample(used, cpu_time)) => {
                if let Some((attempt, before)) = self.launchers.note_sample(launcher, used).await {
                    self.memory.is_stale |= used.mem.0.abs_diff(before.mem.0) > TELLING_CHANGE.0;
                    self.gauges.note_sample(now, attempt, cpu_time, used.mem);
                    self.board.node.handle_sample(now, attempt, used, out);
                }
            }
            Event::Notice(launcher, Notice::Requeue) => {
                if let Some(attempt) = self.launchers.attempt_of(launcher) {
                    let order = Order::Interrupt(attempt, Interruption::Requeue);
                    self.board.node.handle_order(now, &order, out);
                }
            }
            Event::Notice(launcher, Notice::Exit(outcome, usage)) => {
                self.memory.is_stale |= self.launchers.has_sampled(launcher);
                if let Some(attempt) = self.launchers.release(launcher) {
                    self.exit_soon(attempt, outcome, usage);
                }
            }
            Event::LateExit(attempt, outcome, usage) => self.exit(attempt, outcome, Some(usage)),
            Event::LauncherDied(launcher) => {
                let shaper = self.shaper.as_ref().and_then(Shaper::pid);
                if let Some(attempt) = self.launchers.bury(launcher, shaper) {
                    tracing::warn!("the launcher of a task of job {} died", attempt.job);
                    let is_forgiven = attempt.number <= MAX_LAUNCHER_DEATHS;
                    let outcome = if is_forgiven {
                        Outcome::WorkerLost
                    } else {
                        Outcome::Signal(libc::SIGKILL)
                    };
                    self.exit(attempt, outcome, None);
                }
            }
            Event::Uploaded(attempt, sent) => {
                let held = self.uploads.as_mut().and_then(|uploads| uploads.finish(attempt, sent));
                out.reports.extend(held.map(Report::Ended));
            }
            Event::Traffic(traffic) => {
                self.shaper.iter_mut().for_each(|shaper| shaper.traffic = traffic.clone());
                out.reports.push(Report::Traffic(traffic.into()));
            }
            Event::ShaperDied => self.shaper.iter_mut().for_each(Shaper::restart),
            Event::Terminated if !self.abandoned && !self.member.stay.drain.is_zero() => {
                tracing::info!("draining");
                self.abandoned = true;
                self.board.node.drain_until(now + self.member.stay.drain, out);
            }
            Event::Terminated | Event::Interrupted => self.abandon(now),
            Event::Timeout => self.board.node.handle_timeout(now, out),
        }
        self.memory.check(now, &mut self.board.node, &self.launchers, &mut self.effects);
    }

    fn exit_soon(&mut self, attempt: AttemptId, outcome: Outcome, usage: Usage) {
        let is_terminated =
            [Outcome::Signal(libc::SIGTERM), Outcome::Exit(128 + libc::SIGTERM)].contains(&outcome);
        if !is_terminated || self.member.is_own() || self.board.node.is_leaving() {
            return self.exit(attempt, outcome, Some(usage));
        }
        let events = self.events.clone();
        tokio::spawn(async move {
            sleep(SHARED_FATE).await;
            events.send(Event::LateExit(attempt, outcome, usage)).ok();
        });
    }

    fn exit(&mut self, attempt: AttemptId, outcome: Outcome, usage: Option<Usage>) {
        self.gauges.note_exit(attempt, usage.as_ref().map(|usage| usage.cpu_time));
        self.shaper.iter_mut().for_each(|shaper| shaper.note_exit(attempt));
        self.uploads.iter_mut().for_each(|uploads| uploads.note_exit(attempt, usage.as_ref()));
        self.board.node.handle_exit(
            self.clock.now(),
            attempt,
            outcome,
            usage.map(Box::new),
            &mut self.effects,
        );
    }

    fn abandon(&mut self, now: Instant) {
        self.abandoned = true;
        self.board.node.handle_order(now, &Order::Leave, &mut self.effects);
    }

    async fn carry_out_actions(&mut self) {
        while !self.effects.actions.is_empty() {
            for action in std::mem::take(&mut self.effects.actions) {
                self.carry_out(action).await;
            }
        }
    }

    async fn carry_out(&mut self, action: Action<Assignment>) {
        let (attempt, instruction) = match action {
            Action::Start { attempt, request, reclaimed, gpus, command } => {
                let Member { home, machine, .. } = self.member;
                let seat = Seat { home, machine, marker: &self.tenure.marker, gpus: &gpus };
                let launch = Launch::new(attempt, &command, &request, reclaimed.mem, seat);
                self.gauges.note_start(self.clock.now(), attempt);
                self.shaper.iter_mut().for_each(|it| it.note_start(attempt, &command.command));
                self.uploads.iter_mut().for_each(|it| it.begin(attempt, &launch));
                if let Err(error) = self.launchers.launch(attempt, launch).await {
                    let message = format!("cannot start a launcher on {}: {error}", machine.name);
                    self.exit(attempt, Outcome::Launch { message, exit_code: 1 }, None);
                }
                return;
            }
            Action::RunUntil(end) => return self.clock.end_lease_at(end),
            Action::Redial => return self.close_link(self.clock.now(), Keeper::Server),
            Action::Warn { attempt, signal } => (attempt, Instruction::Warn(signal)),
            Action::Signal(attempt, signal, to) => (attempt, Instruction::Signal(signal, to)),
            Action::Terminate(attempt) => (attempt, Instruction::Terminate),
            Action::Kill(attempt) => (attempt, Instruction::Kill),
            Action::Freeze(attempt) => {
                if self.board.node.is_lapsed() {
                    self.launchers.stop_directly(attempt);
                }
                (attempt, Instruction::Freeze)
            }
            Action::Thaw(attempt) => (attempt, Instruction::Thaw),
            Action::Yield(attempt) => (attempt, Instruction::Yield(true)),
            Action::StopYielding(attempt) => (attempt, Instruction::Yield(false)),
        };
        self.launchers.instruct(attempt, &instruction).await;
    }
}
