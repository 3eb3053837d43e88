//! The worker's decisions: what starts when, on which GPUs, and when it is signalled.

mod attempts;
mod cache_hints;
mod displacing;
mod effects;
mod gpus;
mod handover;
mod leasing;
mod linking;
mod pressure;
mod probes;
mod room;
mod running;
mod switchboard;
mod watch;
mod yielding;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::ops::Range;
use std::time::Duration;

use smallvec::SmallVec;

pub use self::effects::{Action, NodeEffects};
pub(crate) use self::gpus::FreeCards;
use self::gpus::Gpus;
pub use self::handover::Handover;
pub use self::pressure::Memory;
use self::probes::Probes;
use self::room::Room;
use self::running::Running;
pub use self::switchboard::{Keeper, Switchboard};
use self::watch::Watch;
use crate::lease::Lessee;
use crate::slim_map::SlimMap;
use crate::{
    Admission, AttemptId, Bytes, Ended, Grant, Incarnation, Instant, JobId, Load, Loan, Order,
    Outcome, Report, Resources, Usage,
};

/// One incarnation of a worker, and the last judge of its capacity.
///
/// After each `handle_*` call, carry out the actions in order, send the reports if there is a
/// link and drop them if not, and call [`handle_timeout`](Self::handle_timeout) at
/// [`next_timeout`](Self::next_timeout). Answer every [`Action::Start`] with exactly one
/// [`handle_exit`](Self::handle_exit). Time must not go back.
#[derive(Debug)]
pub struct Node<C = ()> {
    /// Boxed, out of the way of what every event touches.
    cold: Box<Cold>,
    room: Room,
    /// Grants that were fetched ahead, in the order that they will start.
    queue: VecDeque<Grant<C>>,
    /// Grants of one task each, that wait for those whom they displace.
    claims: Vec<Grant<C>>,
    probes: Probes,
    running: SlimMap<AttemptId, Running>,
    /// Whether the cold `yielders` has any.
    has_yielders: bool,
    /// Whether there is a cold `watch`, and a cold `lessee`.
    is_watching: bool,
    is_leased: bool,
    keeps_results: bool,
    dismissed: bool,
}

#[derive(Debug)]
struct Cold {
    identity: String,
    name: String,
    incarnation: Incarnation,
    grace: Duration,
    lessee: Option<Box<Lessee>>,
    loan: Option<Box<Loan>>,
    /// When it is to leave, which may be never.
    ends: Instant,
    gpus: Gpus,
    /// As last reported, if it has been measured.
    memory_free: Option<Bytes>,
    /// Those that were last told to yield.
    yielders: SmallVec<[AttemptId; 1]>,
    /// Once there have been terms.
    watch: Option<Box<Watch>>,
    memory: Option<Memory>,
    /// How many tasks are on reclaimed memory, and roughly the room that was last reported.
    evictable: u32,
    offered: Option<Load>,
    /// When the last of them ended.
    last_evictable: Option<Instant>,
    timers: BTreeSet<(Instant, AttemptId)>,
    unacknowledged: BTreeMap<AttemptId, Ended>,
}

impl<C: Clone> Node<C> {
    /// `grace` is the time between SIGTERM and SIGKILL.
    pub fn new(
        identity: String,
        name: String,
        incarnation: Incarnation,
        capacity: Resources,
        grace: Duration,
    ) -> Self {
        let mut node = Self {
            cold: Box::new(Cold {
                identity,
                name,
                incarnation,
                grace,
                lessee: None,
                loan: None,
                ends: Instant::NEVER,
                gpus: Gpus::new(capacity.clone()),
                memory_free: None,
                yielders: SmallVec::new(),
                watch: None,
                memory: None,
                evictable: 0,
                offered: None,
                last_evictable: None,
                timers: BTreeSet::new(),
                unacknowledged: BTreeMap::new(),
            }),
            room: Room::new(capacity),
            queue: VecDeque::new(),
            claims: Vec::new(),
            probes: Probes::default(),
            running: SlimMap::default(),
            has_yielders: false,
            is_watching: false,
            is_leased: false,
            keeps_results: true,
            dismissed: false,
        };
        node.review_gpus(&mut Vec::new());
        node
    }

    /// For a replay, whose links never break. It keeps no result once it has sent it.
    pub fn without_store(self) -> Self {
        Self { keeps_results: false, ..self }
    }

    /// For a pool's worker, and for any that has only until it `ends` before it must leave.
    pub fn borrowed(mut self, loan: Option<Loan>, ends: Option<Instant>) -> Self {
        (self.cold.loan, self.cold.ends) = (loan.map(Box::new), ends.unwrap_or(Instant::NEVER));
        self
    }

    pub fn handle_order(&mut self, now: Instant, order: &Order<C>, out: &mut NodeEffects<C>) {
        if self.is_leased {
            self.mind_lease(now, out);
        }
        match order {
            Order::Grant(grant) if grant.admission == Admission::Ahead && !self.room.leaving => {
                self.queue.push_back(grant.clone())
            }
            Order::Grant(grant) if let Some(displacement) = &grant.displaces => {
                self.displace_for(now, grant, displacement, out)
            }
            Order::Grant(grant) => {
                let mut is_long = false;
                for _ in grant.tasks.clone() {
                    is_long |= self.probes.release_hold(grant.job, &mut self.room);
                }
                let rest = self.start_what_fits(now, grant, is_long, out);
                give_back(grant.job, rest, out);
            }
            Order::Recall => self.give_back_queue(out),
            Order::Steer { job, mode, time_limit } => {
                self.steer(now, *job, *mode, *time_limit, out)
            }
            Order::Interrupt(attempt, with) => self.interrupt(now, *attempt, *with, out),
            Order::Acknowledge(attempts) => {
                for attempt in attempts {
                    self.cold.unacknowledged.remove(attempt);
                }
                return;
            }
            Order::Yield(attempts) => return self.set_yielders(now, attempts, out),
            Order::Terms(terms) => return self.accept_terms(now, **terms, out),
            Order::Leave => self.leave(now, out),
            Order::Dismiss => {
                self.dismissed = true;
                self.leave(now, out);
            }
            Order::Renew { sent, term } => self.renew(now, *sent, *term, out),
            Order::Dispatchers(_) | Order::Shares(_) => return,
            Order::Probing(_) if self.room.leaving => return,
            Order::Probing(order) => {
                return self.probes.handle_order(order, &mut self.room, &mut out.reports);
            }
        }
        self.end_needless_yields(now, out);
        self.start_queued(now, out);
        self.probes.advance(&mut self.room, &mut out.reports);
        if self.is_watching {
            self.offer_room(true, out);
        }
    }

    /// The attempt's last process is gone.
    pub fn handle_exit(
        &mut self,
        now: Instant,
        attempt: AttemptId,
        outcome: Outcome,
        usage: Option<Box<Usage>>,
        out: &mut NodeEffects<C>,
    ) {
        let Some(run) = self.unbook(attempt) else { return };
        let yielded = run.yielded(now);
        let (started, mut outcome, gpus) =
            (Some(run.started), run.verdict(outcome), mem::take(&mut run.gpus));
        if self.is_watching {
            outcome = self.watch_exit(now, attempt, outcome, usage.as_deref(), out);
        }
        self.running.discard(attempt);
        if !gpus.is_empty() {
            self.cold.gpus.unheld.extend(gpus);
            self.review_gpus(&mut out.reports);
        }
        let ended = Ended { attempt, started, at: now, yielded, outcome, usage };
        if self.keeps_results {
            self.cold.unacknowledged.insert(attempt, ended.clone());
        }
        out.reports.push(Report::Ended(ended));
        if !self.claims.is_empty() {
            self.start_claims(now, out);
        }
        self.end_needless_yields(now, out);
        self.start_queued(now, out);
        self.probes.handle_vacancy(&mut self.room, &mut out.reports);
        if self.is_watching {
            self.offer_room(true, out);
        }
    }

    /// `free` is what measured use leaves for more tasks. At zero, none starts that books none.
    pub fn handle_memory(&mut self, free: Bytes, out: &mut NodeEffects<C>) {
        let (free, short) = (Bytes(first_bits(free.0, 4)), free == Bytes(0));
        if self.cold.memory_free.replace(free) != Some(free) {
            out.reports.push(Report::MemoryFree(free));
        }
        if short != self.room.memory_short {
            self.room.memory_short = short;
            out.reports.push(Report::MemoryShort(short));
            self.give_back_queue(out);
            self.probes.advance(&mut self.room, &mut out.reports);
        }
    }

    pub fn handle_timeout(&mut self, now: Instant, out: &mut NodeEffects<C>) {
        if self.is_leased {
            self.beat(now, out);
        }
        if self.cold.ends <= now {
            self.leave(now, out);
        }
        let grace = self.cold.grace;
        while let Some(&(_, attempt)) = self.cold.timers.first().filter(|(due, _)| *due <= now) {
            self.change(attempt, |run| run.fire_timer(attempt, now, grace, &mut out.actions));
        }
    }

    /// An idle node has none, unless it has a lease or an end.
    pub fn next_timeout(&self) -> Option<Instant> {
        let timer = self.cold.timers.first().map(|(due, _)| *due);
        let lease = if self.is_leased { self.lease_timeout() } else { None };
        [timer, lease, self.end_to_come()].into_iter().flatten().min()
    }

    /// How many tasks wait here for their turn.
    pub fn queued(&self) -> usize {
        self.queue.iter().map(|grant| grant.tasks.len()).sum()
    }

    pub fn running(&self) -> usize {
        self.running.len()
    }

    /// Whether the worker could stop without losing anything.
    pub fn holds_nothing(&self) -> bool {
        self.running.is_empty() && (self.cold.unacknowledged.is_empty() || self.dismissed)
    }

    pub fn is_leaving(&self) -> bool {
        self.room.leaving
    }

    pub fn is_dismissed(&self) -> bool {
        self.dismissed
    }

    fn end_to_come(&self) -> Option<Instant> {
        Some(self.cold.ends).filter(|ends| *ends != Instant::NEVER)
    }

    fn start_queued(&mut self, now: Instant, out: &mut NodeEffects<C>) {
        if !self.queue.is_empty() {
            self.serve_queue(now, out);
        }
    }

    #[inline(never)]
    fn serve_queue(&mut self, now: Instant, out: &mut NodeEffects<C>) {
        while let Some(mut grant) = self.queue.pop_front() {
            grant.tasks = self.start_what_fits(now, &grant, false, out);
            if !grant.tasks.is_empty() {
                self.queue.push_front(grant);
                break;
            }
        }
        // Only the scheduler can tell whether a free CPU should be held for them, or lent out.
        if self.room.has_free_cpu() {
            self.give_back_queue(out);
        }
    }

    /// After something that a task must not start without having heard of.
    fn give_back_all(&mut self, out: &mut NodeEffects<C>) {
        self.take_claims().into_iter().for_each(|claim| give_back(claim.job, claim.tasks, out));
        self.give_back_queue(out);
    }

    fn give_back_queue(&mut self, out: &mut NodeEffects<C>) {
        self.queue.drain(..).for_each(|grant| give_back(grant.job, grant.tasks, out));
    }
}

/// Rounds down, so that not every sample is news.
fn first_bits(amount: u64, bits: u32) -> u64 {
    let noise = amount.checked_ilog2().unwrap_or(0).saturating_sub(bits - 1);
    amount >> noise << noise
}

fn give_back<C>(job: JobId, tasks: Range<u32>, out: &mut NodeEffects<C>) {
    if !tasks.is_empty() {
        out.reports.push(Report::Returned { job, tasks });
    }
}
