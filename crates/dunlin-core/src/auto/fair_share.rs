//! Fair shares: the user who has used least goes first.
//!
//! Use is the user's dominant share (Ghodsi and others, NSDI 2011) over time, and it halves in a
//! week. It is the user's, so it doesn't matter how the work is cut into jobs, and it is divided by
//! the user's weight. What preemptible tasks add to it counts half.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::f64::consts::LN_2;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::overdue::Waiting;
use crate::queue::Group;
use crate::{Allowances, Instant, Resources, UserId};

const HALF_LIFE_US: f64 = 7.0 * 86_400e6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct UserSlot(u32);

impl UserSlot {
    /// Group 0 is for overdue jobs.
    pub(super) fn group(self) -> Group {
        Group(self.0 + 1)
    }
}

#[derive(Debug, Default)]
pub(super) struct User {
    /// A yielding task's CPUs are not among them.
    pub(super) holding: Resources,
    /// The part of that which could be displaced.
    pub(super) borrowing: Resources,
    /// The moving mean of its dominant share, as it was when last read.
    used: Cell<(Instant, f64)>,
    pub(super) waiting: Waiting,
    weight: f64,
}

impl User {
    fn used(&self, now: Instant, total: &Resources) -> f64 {
        let (then, used) = self.used.get();
        if now > then {
            let faded = faded((now.0 - then.0) as f64);
            self.used.set((now, used + faded * (self.share(total) - used)));
        }
        self.used.get().1
    }

    fn share(&self, total: &Resources) -> f64 {
        let whole = self.share_of(&self.holding, total);
        match self.borrowing.gpus {
            0 => whole,
            _ => whole.midpoint(self.share_of(&self.holding.minus(&self.borrowing), total)),
        }
    }

    fn share_of(&self, held: &Resources, total: &Resources) -> f64 {
        held.dominant_share(total) / self.weight
    }
}

/// The share of past use that is forgotten in this time.
fn faded(span_us: f64) -> f64 {
    -(-LN_2 * span_us / HALF_LIFE_US).exp_m1()
}

#[derive(Debug, Default)]
pub(super) struct Users {
    all: Vec<User>,
    slots: FxHashMap<UserId, UserSlot>,
    /// Those with a job in the queue.
    pub(super) waiting: BTreeSet<UserSlot>,
    /// What the shares are of.
    pub(super) total: Resources,
    pub(super) allowances: Allowances,
}

impl Users {
    pub(super) fn slot_of(&mut self, user: UserId) -> UserSlot {
        *self.slots.entry(user).or_insert_with(|| {
            self.all.push(User { weight: self.allowances.of(user).weight(), ..User::default() });
            UserSlot(self.all.len() as u32 - 1)
        })
    }

    /// Charges for what the user has held so far, and returns that for a change.
    pub(super) fn holding_from(&mut self, now: Instant, slot: UserSlot) -> &mut Resources {
        let user = &mut self.all[slot.0 as usize];
        user.used(now, &self.total);
        &mut user.holding
    }

    /// Takes back the charge for having held this for that long, until now.
    pub(super) fn refund(
        &mut self,
        now: Instant,
        user: UserSlot,
        held: &Resources,
        span: Duration,
    ) {
        let charge = faded(span.as_micros() as f64) * self[user].share_of(held, &self.total);
        self[user].used.set((now, (self.used(now, user) - charge).max(0.0)));
    }

    pub(super) fn used(&self, now: Instant, user: UserSlot) -> f64 {
        self[user].used(now, &self.total)
    }

    /// Whatever the user's weight.
    pub(super) fn unweighted_use(&self, now: Instant, user: UserId) -> f64 {
        self.slots.get(&user).map_or(0.0, |slot| self.used(now, *slot) * self[*slot].weight)
    }

    /// What the user whose turn it is has used.
    pub(super) fn least_used(&self, now: Instant) -> f64 {
        self.waiting.iter().map(|user| self.used(now, *user)).fold(f64::INFINITY, f64::min)
    }

    /// Whether the express lane may take from one user for another, without unsettling the shares.
    pub(super) fn may_take(&self, now: Instant, taker: UserSlot, giver: UserSlot) -> bool {
        let (taker, giver) = (&self[taker], &self[giver]);
        let cpus = |user: &User| user.holding.cpus.0 as f64 / user.weight;
        cpus(taker) < cpus(giver)
            && (taker.holding.cpus.0 == 0
                || taker.used(now, &self.total) < giver.used(now, &self.total))
    }

    /// Appends the groups of the users who wait, from the one who has used least.
    pub(super) fn order(&self, now: Instant, groups: &mut Vec<Group>) {
        let first = groups.len();
        groups.extend(self.waiting.iter().map(|slot| slot.group()));
        // None is negative, so their bits are in the same order.
        let used = |group: &Group| self.all[group.0 as usize - 1].used(now, &self.total).to_bits();
        groups[first..].sort_by_cached_key(used);
    }
}

impl Index<UserSlot> for Users {
    type Output = User;

    fn index(&self, slot: UserSlot) -> &User {
        &self.all[slot.0 as usize]
    }
}

impl IndexMut<UserSlot> for Users {
    fn index_mut(&mut self, slot: UserSlot) -> &mut User {
        &mut self.all[slot.0 as usize]
    }
}
