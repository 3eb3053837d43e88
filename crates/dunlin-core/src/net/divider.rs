//! A worker's part on a cluster: it measures what each user wants, and divides its two links.
//!
//! A user's ceiling is their share, and not their cap. A receiver can slow senders only by making
//! them wait, and under an open ceiling the user with the most connections would win again. So the
//! spare moves between users here, at each sample, and not in the kernel.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::meter::{Meter, Sample};
use super::{
    Allotment, Claim, Direction, Presence, Rate, Shares, Sharing, Traffic, UserTraffic, Ways,
    divide,
};
use crate::{Instant, Share};

/// A user with neither tasks nor traffic is kept for this long, so that a run of short tasks doesn't
/// rearrange the kernel's queues for each.
const LINGER: Duration = Duration::from_secs(30);
/// Anyone may have this share, to show that they want more. All together get no more than the second.
const TRICKLE: f64 = 0.02;
const ALL_TRICKLES: f64 = 0.25;
/// TCP answers with at most this share of what it gets, at the usual packet size.
const ACKNOWLEDGEMENTS: f64 = 0.05;
/// Where the other link is faster than this many times, acknowledgements are a demand like any other.
const MOST_LOPSIDED: f64 = 2.0;
/// A demand that is seen is rounded up to one of so many steps, so that it seldom changes.
const STEPS: f64 = 16.0;
/// How often traffic is reported when no demand has changed, and it is only for people to see.
const FIGURES_PERIOD: Duration = Duration::from_secs(2);

/// One user's tasks on the worker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tasks {
    pub needs: Ways<Rate>,
    /// Whether there is one that gave no needs.
    pub is_any_silent: bool,
}

impl Tasks {
    /// By user, from each task's owner and needs.
    pub fn count<'a>(all: impl Iterator<Item = (&'a str, Ways<Rate>)>) -> BTreeMap<String, Self> {
        let mut by_user = BTreeMap::<_, Self>::new();
        for (owner, needs) in all {
            let tasks = by_user.entry(owner.into()).or_default();
            tasks.needs =
                Ways::from_fn(|way| Rate(tasks.needs[way].0.saturating_add(needs[way].0)));
            tasks.is_any_silent |= needs == Ways::default();
        }
        by_user
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limit {
    pub assured: Rate,
    /// What it gets while other traffic leaves its own share unused.
    pub ceiling: Rate,
}

#[derive(Debug, Default)]
struct User {
    tasks: Option<Tasks>,
    last_active: Instant,
    counted: Ways<u64>,
    meters: Ways<Meter>,
    limits: Ways<Limit>,
}

/// After any change, enforce the [`limits`](Self::limits). While it has any, give it a
/// [`sample`](Self::sample) every [`PERIOD`](Self::PERIOD), and pass its [`news`](Self::news) on.
#[derive(Debug)]
pub struct Divider {
    links: Ways<Rate>,
    /// For traffic that is no user's.
    kept_for_others: f64,
    shares: Shares,
    users: BTreeMap<String, User>,
    sampled: Instant,
    /// The last news, and whether there has been a sample since it was last asked for.
    reported: (Instant, Traffic),
    has_sample: bool,
}

impl Divider {
    pub const PERIOD: Duration = Duration::from_millis(500);

    pub fn new(links: Ways<Rate>, kept_for_others: Share) -> Self {
        Self {
            links,
            kept_for_others: kept_for_others.as_fraction(),
            shares: Shares::default(),
            users: BTreeMap::new(),
            sampled: Instant(0),
            reported: Default::default(),
            has_sample: false,
        }
    }

    /// `tasks` has every user who has any.
    pub fn update(&mut self, now: Instant, tasks: &BTreeMap<String, Tasks>, shares: Shares) {
        if self.users.is_empty() {
            self.sampled = now;
        }
        for name in tasks.keys() {
            self.users.entry(name.clone()).or_default().last_active = now;
        }
        self.users.iter_mut().for_each(|(name, user)| user.tasks = tasks.get(name).copied());
        if shares.policy == Sharing::PerFlow {
            self.users.clear();
        }
        self.shares = shares;
        self.divide();
    }

    pub fn next_sample(&self) -> Option<Instant> {
        (!self.users.is_empty()).then(|| self.sampled + Self::PERIOD)
    }

    /// `counted` gives the bytes that a user has moved since they first had limits.
    pub fn sample(&mut self, now: Instant, counted: impl Fn(&str) -> Ways<u64>) {
        let seconds = (now - std::mem::replace(&mut self.sampled, now)).as_secs_f64().max(1e-3);
        let (links, trickle) = (self.links, self.trickle());
        for (name, user) in &mut self.users {
            let before = std::mem::replace(&mut user.counted, counted(name));
            let moved = Ways::from_fn(|way| user.counted[way].saturating_sub(before[way]) as f64);
            let used = Ways::from_fn(|way| moved[way] / (links[way].0 as f64 * seconds));
            for way in Direction::BOTH {
                user.meters[way].note(Sample {
                    used: used[way],
                    assured: user.limits[way].assured.share_of(links[way]),
                    kept_for_others: self.kept_for_others,
                    noise: trickle / 2.0 + answers(links, way, used[way.opposite()]),
                });
                if user.tasks.is_none() {
                    user.meters[way].keep_only_latest();
                }
                if user.tasks.is_some() || user.meters[way].want() > 0.0 {
                    user.last_active = now;
                }
            }
        }
        self.users.retain(|_, user| now - user.last_active < LINGER);
        self.has_sample = true;
        self.divide();
    }

    pub fn limits(&self) -> impl Iterator<Item = (&str, Ways<Limit>)> {
        self.users.iter().map(|(name, user)| (name.as_str(), user.limits))
    }

    /// Its traffic, if the scheduler should hear of that now.
    pub fn news(&mut self, now: Instant) -> Option<Traffic> {
        let (at, last) = &self.reported;
        if !std::mem::take(&mut self.has_sample) && self.users.len() == last.users.len() {
            return None;
        }
        let traffic = self.traffic();
        let has_new_figures = traffic != *last && now - *at >= FIGURES_PERIOD;
        (has_new_figures || !traffic.presences().eq(last.presences())).then(|| {
            self.reported = (now, traffic.clone());
            traffic
        })
    }

    pub fn traffic(&self) -> Traffic {
        let of = |(name, user): (&String, &User)| {
            let progress = self.allotment(name).progress.as_fraction();
            // Enough of a demand for the guarantee to cover what is wanted.
            let seen = |way| match user.meters[way].want() {
                0.0 => 0.0,
                _ if user.tasks.is_some_and(|tasks| !tasks.is_any_silent) => 0.0,
                want => (want / progress * STEPS).ceil() / STEPS,
            };
            let traffic = UserTraffic {
                presence: Presence {
                    has_tasks: user.tasks.is_some(),
                    needs: user.tasks.unwrap_or_default().needs,
                    seen: Ways::from_fn(seen).map(Share::from_fraction),
                },
                measured: Ways::from_fn(|way| self.links[way].times(user.meters[way].mean_use())),
                allowed: user.limits.map(|limit| limit.ceiling),
            };
            (name.clone(), traffic)
        };
        Traffic { links: self.links, users: self.users.iter().map(of).collect() }
    }

    /// The kernel honours whatever is assured, so that must fit in the link. The floors go first.
    fn divide(&mut self) {
        let (links, room) = (self.links, 1.0 - self.kept_for_others);
        for way in Direction::BOTH {
            let floor = |user: &User| {
                self.trickle() + answers(links, way, user.meters[way.opposite()].latest_use())
            };
            let floors: Vec<_> = self.users.values().map(floor).collect();
            let shares = self.shares_of(way);
            let above = |(floor, share): (&f64, &f64)| (share * room - floor).max(0.0);
            let [low, high] = [floors.iter().sum(), floors.iter().zip(&shares).map(above).sum()];
            let part_of = |wanted: f64, left: f64| if wanted > left { left / wanted } else { 1.0 };
            let parts = [part_of(low, room), part_of(high, (room - low).max(0.0))];
            for (user, (floor, share)) in self.users.values_mut().zip(floors.iter().zip(&shares)) {
                user.limits[way] = Limit {
                    assured: links[way].times(floor * parts[0] + above((floor, share)) * parts[1]),
                    ceiling: links[way].times(floor.max(*share)),
                };
            }
        }
    }

    /// For each user, and then for each tenant who has a guarantee here but is elsewhere.
    fn shares_of(&self, way: Direction) -> Vec<f64> {
        let present = self.users.iter().map(|(name, user)| (name, Some(user.meters[way].want())));
        let absent = self.shares.users.keys().filter(|name| !self.users.contains_key(*name));
        let (policy, mut claims, mut caps) = (self.shares.policy, Vec::new(), Vec::new());
        for (name, want) in present.chain(absent.map(|name| (name, None))) {
            let entitlement = self.allotment(name).entitlement(way);
            claims.push(policy.claim(entitlement, want.unwrap_or(0.0)));
            caps.push(want.map_or(0.0, |_| policy.cap(entitlement)));
        }
        // What nobody is known to want is handed out too, so that a burst needn't wait for a sample.
        let raised = claims.iter().zip(divide(&claims)).zip(caps);
        let raise = |((claim, floor), cap): ((&Claim, f64), f64)| Claim {
            floor,
            ceiling: cap.max(floor),
            ..*claim
        };
        divide(&raised.map(raise).collect::<Vec<_>>()).collect()
    }

    fn allotment(&self, user: &str) -> Allotment {
        self.shares.users.get(user).copied().unwrap_or(Allotment::new(1.0, 1.0))
    }

    fn trickle(&self) -> f64 {
        TRICKLE.min(ALL_TRICKLES / self.users.len() as f64)
    }
}

/// The share of a link that it takes to acknowledge this share of the other.
fn answers(links: Ways<Rate>, way: Direction, used: f64) -> f64 {
    ACKNOWLEDGEMENTS * used * links[way.opposite()].share_of(links[way]).min(MOST_LOPSIDED)
}
