//! A worker: the real node, over processes that only count down. They are sampled whenever one of
//! them starts, grows or ends. Unless the machine has an uplink, nothing slows them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use dunlin_core::net::{Claim, Divider, divide};
use dunlin_core::{
    Action, AttemptId, Bytes, Incarnation, Instant, Keeper, LinkId, Load, Memory, Node,
    NodeEffects, Outcome, Report, Resources, Switchboard, Usage, WEIGHT_RATIO,
};

use super::agenda::{Agenda, Event};
use super::history::{History, Run};
use super::process::Process;
use super::uplink::Uplink;
use super::{Program, Setup};

pub(super) const GRACE: Duration = Duration::from_secs(10);
const SIGKILL: i32 = 9;
const SIGTERM: i32 = 15;

#[derive(Debug)]
pub(super) struct Machine {
    index: usize,
    incarnation: Incarnation,
    ceiling: Bytes,
    pub(super) outsiders: BTreeSet<u16>,
    pub(super) board: Switchboard<Program>,
    pub(super) links: BTreeMap<Keeper, LinkId>,
    pub(super) to_redial: Vec<Keeper>,
    /// No link up to this one is read, since the process that had them has restarted.
    last_old_link: Option<LinkId>,
    /// These three outlast an incarnation.
    pub(super) last_heard: Instant,
    pub(super) cut_off_until: Instant,
    pub(super) is_broken: bool,
    lease_end: Instant,
    pub(super) effects: NodeEffects<Program>,
    processes: BTreeMap<AttemptId, Process>,
    pub(super) uplink: Option<Uplink>,
    /// When it is next sampled for no other reason.
    pulse: Instant,
}

impl Machine {
    pub(super) fn boot(
        index: usize,
        incarnation: Incarnation,
        capacity: Resources,
        setup: &Setup,
    ) -> Self {
        let ceiling = capacity.mem;
        let node = Node::new(Self::name(index), Self::name(index), incarnation, capacity, GRACE);
        Self {
            index,
            incarnation,
            ceiling,
            outsiders: BTreeSet::new(),
            board: Switchboard::new(if setup.has_leases { node.with_lease(None) } else { node }),
            links: BTreeMap::new(),
            to_redial: Vec::new(),
            last_old_link: None,
            last_heard: Instant(0),
            cut_off_until: Instant(0),
            is_broken: false,
            lease_end: Instant::NEVER,
            effects: NodeEffects::default(),
            processes: BTreeMap::new(),
            uplink: setup.uplink.map(Uplink::new),
            pulse: Instant(0),
        }
    }

    pub(super) fn name(index: usize) -> String {
        format!("worker-{index}")
    }

    pub(super) fn hears(&self, from: Keeper, link: LinkId) -> bool {
        self.links.get(&from) == Some(&link) && Some(link) > self.last_old_link
    }

    pub(super) fn is_idle(&self) -> bool {
        self.processes.is_empty() && !self.board.node.is_lapsed()
    }

    pub(super) fn restart(&mut self, capacity: Resources, setup: &Setup) {
        self.last_old_link = self.links.values().copied().max();
        let handed = self.board.hand_over();
        Self { board: self.board, uplink: self.uplink, .. } =
            Self::boot(self.index, self.incarnation, capacity, setup);
        self.board.inherit(handed);
        self.board.node.handle_outsiders(self.outsiders.clone(), &mut self.effects);
    }

    /// Its launchers kill everything.
    pub(super) fn give_way_to(&mut self, next: Self, now: Instant, history: &mut History) {
        self.processes.values().for_each(|process| self.note_end(now, process, history));
        let Self { last_heard, cut_off_until, is_broken, .. } = *self;
        *self = Self { last_heard, cut_off_until, is_broken, ..next };
    }

    fn note_end(&self, now: Instant, process: &Process, history: &mut History) {
        let run = &mut history.runs[process.run];
        run.ended = process.frozen_since.map_or(now, |since| now.min(self.lease_end.max(since)));
        run.frozen_for += run.ended - process.frozen_since.unwrap_or(now);
    }

    pub(super) fn process_due(&mut self, now: Instant, attempt: AttemptId, history: &mut History) {
        let is_due = |process: &Process| {
            process.due <= now
                && (process.frozen_since.is_none() || process.outcome == Outcome::Signal(SIGKILL))
        };
        if self.processes.get(&attempt).is_some_and(is_due)
            && let Some(process) = self.processes.remove(&attempt)
        {
            let as_usage =
                |it: Load| Usage { peak_cpus: it.cpus, peak_mem: it.mem, ..Usage::default() };
            let usage = process.used(now).map(as_usage).map(Box::new);
            self.note_end(now, &process, history);
            let Process { run, outcome, .. } = process;
            let was_measured = usage.is_some();
            history.runs[run].outcome = Some(outcome.clone());
            self.board.node.handle_exit(now, attempt, outcome, usage, &mut self.effects);
            if was_measured {
                self.sample(now);
            }
        }
    }

    /// A process that has been sent SIGKILL counts until it is gone.
    pub(super) fn sample(&mut self, now: Instant) {
        let mut used = Bytes(0);
        for (attempt, process) in &self.processes {
            let Some(load) = process.used(now) else { continue };
            self.board.node.handle_sample(now, *attempt, load, &mut self.effects);
            used.0 += load.mem.0;
        }
        self.board.node.handle_pressure(
            now,
            Memory { used, ceiling: self.ceiling },
            &mut self.effects,
        );
    }

    pub(super) fn carry_out_actions(&mut self, agenda: &mut Agenda, history: &mut History) {
        let now = agenda.now;
        for action in std::mem::take(&mut self.effects.actions) {
            if let Action::Yield(attempt) | Action::StopYielding(attempt) = action {
                self.process(attempt).yields = matches!(action, Action::Yield(_));
            }
            let attempt = match action {
                Action::Start { attempt, request, reclaimed, gpus, command } => {
                    let mut process = Process::new(now, attempt, command, history.runs.len());
                    if self.is_broken || command.cannot_launch {
                        let failure = Outcome::Launch { message: String::new(), exit_code: 1 };
                        (process.due, process.outcome) = (now, failure);
                    }
                    for at in command.uses.into_iter().flat_map(|_| [now, process.grows_at]) {
                        agenda.add(at, Event::Sample { machine: self.index });
                    }
                    self.processes.insert(attempt, process);
                    history.runs.push(Run {
                        attempt,
                        machine: self.index,
                        request,
                        reclaimed,
                        met_outsider: gpus.iter().any(|gpu| self.outsiders.contains(gpu)),
                        gpus,
                        started: now,
                        ended: Instant::NEVER,
                        first_frozen: None,
                        frozen_for: Duration::ZERO,
                        yields: Vec::new(),
                        signals: Vec::new(),
                        outcome: None,
                    });
                    attempt
                }
                Action::RunUntil(end) => {
                    self.lease_end = end;
                    continue;
                }
                Action::Redial => {
                    self.to_redial.push(Keeper::Server);
                    continue;
                }
                Action::Warn { attempt, signal } | Action::Signal(attempt, signal, _) => {
                    self.signal(now, attempt, signal, history)
                }
                Action::Terminate(attempt) => self.signal(now, attempt, SIGTERM, history),
                Action::Kill(attempt) => self.signal(now, attempt, SIGKILL, history),
                Action::Freeze(attempt) => {
                    let process = self.process(attempt);
                    process.frozen_since = Some(now);
                    history.runs[process.run].first_frozen.get_or_insert(now);
                    attempt
                }
                // On reclaimed CPUs it has a yielder's weight, but its time counts in full.
                Action::Yield(attempt) | Action::StopYielding(attempt)
                    if history.runs[self.processes[&attempt].run].reclaimed.cpu =>
                {
                    continue;
                }
                Action::Yield(attempt) => {
                    history.runs[self.process(attempt).run].yields.push(now..Instant::NEVER);
                    continue;
                }
                Action::StopYielding(attempt) => {
                    let spell = history.runs[self.process(attempt).run].yields.last_mut();
                    spell.expect("only those that yield stop yielding").end = now;
                    continue;
                }
                Action::Thaw(attempt) => {
                    let process = self.process(attempt);
                    let paused = now - process.frozen_since.take().expect("only the frozen thaw");
                    process.due = process.due + paused;
                    history.runs[process.run].frozen_for += paused;
                    attempt
                }
            };
            agenda
                .add(self.process(attempt).due, Event::ProcessDue { machine: self.index, attempt });
        }
    }

    /// Shares out the CPUs by weight, and the uplink. A process goes at the pace of the scarcer.
    pub(super) fn contend(&mut self, agenda: &mut Agenda, history: &History) {
        let (now, machine) = (agenda.now, self.index);
        let Some(uplink) = &mut self.uplink else { return };
        let owners: Vec<_> = self.processes.values().map(|it| it.program.owner).collect();
        let news = uplink.shape(now, owners).filter(|_| self.links.contains_key(&Keeper::Server));
        self.effects.reports.extend(news.map(|news| Report::Traffic(news.into())));
        let pulse = (!self.processes.is_empty()).then(|| now + Divider::PERIOD);
        if let Some(due) = uplink.divider.next_sample().or(pulse)
            && (self.pulse <= now || due < self.pulse)
        {
            self.pulse = due;
            agenda.add(due, Event::Sample { machine });
        }

        let cpus = history.capacities[machine].cpus.0 as f64;
        let running = || self.processes.values().filter(|it| it.frozen_since.is_none());
        let claim = |it: &Process| Claim {
            weight: (history.runs[it.run].request.cpus.0 * if it.yields { 1 } else { WEIGHT_RATIO })
                as f64,
            floor: 0.0,
            ceiling: it.used(now).unwrap_or_default().cpus.0 as f64 / cpus,
        };
        let claims: Vec<_> = running().map(claim).collect();
        let transfers = running().filter_map(|it| Some((it.program.owner, it.program.sends?)));
        let mut on_link = uplink.carry(&transfers.collect::<Vec<_>>()).into_iter();
        let running = self.processes.iter_mut().filter(|(_, it)| it.frozen_since.is_none());
        for ((&attempt, process), (claim, gets)) in running.zip(claims.iter().zip(divide(&claims)))
        {
            let on_cpus = if gets < claim.ceiling { gets / claim.ceiling } else { 1.0 };
            let on_link = process.program.sends.and_then(|_| on_link.next()).unwrap_or(1.0);
            if process.set_speed(now, on_cpus.min(on_link)) {
                agenda.add(process.due, Event::ProcessDue { machine, attempt });
                if process.grows_at > now {
                    agenda.add(process.grows_at, Event::Sample { machine });
                }
            }
        }
    }

    fn signal(
        &mut self,
        now: Instant,
        attempt: AttemptId,
        signal: i32,
        history: &mut History,
    ) -> AttemptId {
        let process = self.process(attempt);
        history.runs[process.run].signals.push((now, signal));
        if signal == SIGKILL || (signal == SIGTERM && !process.program.ignores_sigterm) {
            (process.due, process.outcome) = (now, Outcome::Signal(signal));
        }
        attempt
    }

    fn process(&mut self, attempt: AttemptId) -> &mut Process {
        self.processes.get_mut(&attempt).expect("a node acts only on attempts that run")
    }
}
