//! The time that decisions take.
//!
//! The scheduler and each dispatcher make one decision at a time. An order is what its decider
//! would have said at once, and leaves when its turn has come and gone.

use std::collections::BTreeMap;
use std::time::Duration;

use dunlin_core::{Decider, Instant, LinkId, Order, Scheduler};

type Orders = Vec<(LinkId, Order)>;

#[derive(Debug)]
pub(super) struct Deciders {
    cost: Duration,
    /// When the scheduler, and then each dispatcher, will be through with what it has to decide.
    busy_until: Vec<Instant>,
    /// By when they leave, and then by when they came.
    pending: BTreeMap<(Instant, u64), (LinkId, Order)>,
    taken: u64,
    next_done: Instant,
}

impl Deciders {
    pub(super) fn new(cost: Duration) -> Self {
        let (busy_until, pending) = Default::default();
        Self { cost, busy_until, pending, taken: 0, next_done: Instant::NEVER }
    }

    pub(super) fn next_done(&self) -> Instant {
        self.next_done
    }

    /// Takes out the orders that have to be decided, and adds those that now have been.
    pub(super) fn exchange(&mut self, now: Instant, orders: &mut Orders, scheduler: &Scheduler) {
        if !self.cost.is_zero() {
            self.decide(now, orders, scheduler);
        }
    }

    #[inline(never)]
    fn decide(&mut self, now: Instant, orders: &mut Orders, scheduler: &Scheduler) {
        for (link, order) in std::mem::take(orders) {
            match scheduler.decisions_in(&order) {
                Some((decider, count)) => {
                    let done = self.occupy(now, decider, count);
                    self.pending.insert((done, self.taken), (link, order));
                    self.taken += 1;
                }
                None => orders.push((link, order)),
            }
        }
        while let Some(done) = self.pending.first_entry().filter(|first| first.key().0 <= now) {
            orders.push(done.remove());
        }
        self.next_done = self.pending.first_key_value().map_or(Instant::NEVER, |((at, _), _)| *at);
    }

    fn occupy(&mut self, now: Instant, decider: Decider, decisions: u32) -> Instant {
        let index = match decider {
            Decider::Central => 0,
            Decider::Dispatcher(index) => 1 + index,
        };
        self.busy_until.resize(self.busy_until.len().max(index + 1), now);
        self.busy_until[index] =
            self.busy_until[index].max(now) + self.cost.saturating_mul(decisions);
        self.busy_until[index]
    }
}
