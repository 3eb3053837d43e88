//! Messages on their way, and the time that it takes to decide on them.
//!
//! Every message takes the same time, so each direction is a plain queue and needs no sorting.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use dunlin_core::{Decider, Instant, LinkId, Order, Report, Scheduler, SimSettings};

#[derive(Debug)]
pub(super) struct Wires {
    delay_us: u64,
    reports: VecDeque<(Instant, LinkId, Report)>,
    orders: VecDeque<(Instant, LinkId, Order)>,
    decision_cost: Duration,
    /// Orders that are late because they had to be decided, by arrival and then by sending.
    decided: BTreeMap<(Instant, u64), (LinkId, Order)>,
    decisions: u64,
    /// When the scheduler, and then each dispatcher, will be through with what it has to decide.
    busy_until: Vec<Duration>,
}

impl Wires {
    pub(super) fn new(settings: SimSettings) -> Self {
        Self {
            delay_us: settings.delay.as_micros() as u64,
            reports: VecDeque::new(),
            orders: VecDeque::new(),
            decision_cost: settings.decision_cost,
            decided: BTreeMap::new(),
            decisions: 0,
            busy_until: Vec::new(),
        }
    }

    pub(super) fn send_report(&mut self, now: Instant, link: LinkId, report: Report) {
        self.reports.push_back((Instant(now.0.saturating_add(self.delay_us)), link, report));
    }

    /// A decider makes one decision at a time. Its order is what it would have said at once, and
    /// leaves when its turn has come and gone.
    pub(super) fn send_order(&mut self, now: Instant, link: LinkId, order: Order, by: &Scheduler) {
        let arrival = Instant(now.0.saturating_add(self.delay_us));
        let decisions = if self.decision_cost.is_zero() { None } else { by.decisions_in(&order) };
        let Some((decider, count)) = decisions else {
            return self.orders.push_back((arrival, link, order));
        };
        let index = match decider {
            Decider::Central => 0,
            Decider::Dispatcher(index) => 1 + index,
        };
        self.busy_until.resize(self.busy_until.len().max(index + 1), Duration::ZERO);
        let begins = self.busy_until[index].max(now - Instant(0));
        self.busy_until[index] = begins.saturating_add(self.decision_cost.saturating_mul(count));
        self.decisions += 1;
        let arrival = Instant(self.delay_us) + self.busy_until[index];
        self.decided.insert((arrival, self.decisions), (link, order));
    }

    pub(super) fn next_arrival(&self) -> Instant {
        let report = self.reports.front().map_or(Instant::NEVER, |(at, ..)| *at);
        let order = self.orders.front().map_or(Instant::NEVER, |(at, ..)| *at);
        let decided = self.decided.first_key_value().map_or(Instant::NEVER, |((at, _), _)| *at);
        report.min(order).min(decided)
    }

    pub(super) fn take_report(&mut self, now: Instant) -> Option<(LinkId, Report)> {
        self.reports.pop_front_if(|(at, ..)| *at <= now).map(|(_, link, report)| (link, report))
    }

    pub(super) fn take_order(&mut self, now: Instant) -> Option<(LinkId, Order)> {
        match self.orders.pop_front_if(|(at, ..)| *at <= now) {
            Some((_, link, order)) => Some((link, order)),
            None => self.decided.first_entry().filter(|it| it.key().0 <= now).map(|it| it.remove()),
        }
    }
}
