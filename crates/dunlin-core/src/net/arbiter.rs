//! The scheduler's part on a cluster: from what workers report and users declare to each user's
//! demand, and from the guarantees to each worker's [`Shares`].

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Allotment, Declaration, Demand, Direction, Guarantees, Link, Presence, Shares, Sharing,
    Traffic, Ways,
};
use crate::{Allowances, Instant, Share, UserId, WorkerId};

/// So that a job which starts on many workers costs a few updates, and not one for each.
const LEAST_PAUSE: Duration = Duration::from_millis(100);
/// Workers dial twice a second.
const RETURN_TIME: Duration = Duration::from_secs(1);

/// Where a user's demand comes from. It is the first of these that says anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Declaration,
    /// What their running tasks need, and the traffic of those that didn't say.
    Jobs,
    Traffic,
}

/// A worker that shapes its links.
#[derive(Debug)]
pub struct Shaped {
    pub name: String,
    pub traffic: Traffic,
    /// `None` until it has been told.
    pub shares: Option<Shares>,
}

#[derive(Debug, Default)]
pub struct Arbiter {
    policy: Sharing,
    weights: Allowances,
    declarations: BTreeMap<String, Declaration>,
    workers: BTreeMap<WorkerId, Shaped>,
    /// Where each user has tasks or traffic. Anyone else is no tenant, whatever they have declared.
    active: BTreeMap<String, BTreeMap<WorkerId, Presence>>,
    guarantees: Guarantees<String>,
    sources: BTreeMap<String, Source>,
    /// Users whose demands may have changed.
    stale: BTreeSet<String>,
    has_news: bool,
    updated: Instant,
}

impl Arbiter {
    pub fn new(policy: Sharing, weights: Allowances) -> Self {
        Self { policy, weights, ..Self::default() }
    }

    /// For a new server. Until the workers are back, it would work from a part of each demand.
    pub fn wait_for_workers(&mut self, now: Instant) {
        self.updated = now + RETURN_TIME;
    }

    /// An empty one takes the last away.
    pub fn declare(&mut self, user: String, declaration: Declaration) {
        if declaration.is_empty() {
            self.declarations.remove(&user);
        } else {
            self.declarations.insert(user.clone(), declaration);
        }
        self.has_news |= self.stale.insert(user);
    }

    pub fn declaration(&self, user: &str) -> Option<&Declaration> {
        self.declarations.get(user)
    }

    pub fn workers(&self) -> impl Iterator<Item = &Shaped> {
        self.workers.values()
    }

    /// `None` for a user who is no tenant.
    pub fn source(&self, user: &str) -> Option<Source> {
        self.sources.get(user).copied()
    }

    /// How many users want some of the worker's links.
    pub(crate) fn users_of_links(&self, id: WorkerId) -> usize {
        let all = self.workers.get(&id).into_iter().flat_map(|it| it.traffic.presences());
        all.filter(|(_, it)| it.needs != Ways::default() || it.seen != Ways::default()).count()
    }

    pub(crate) fn note_traffic(&mut self, id: WorkerId, name: &str, traffic: &Traffic) {
        if self.workers.get(&id).is_some_and(|known| known.traffic.links != traffic.links) {
            self.forget(id);
        }
        if traffic.links == Ways::default() {
            return;
        }
        let known = self.workers.entry(id).or_insert_with(|| {
            self.stale.extend(self.declarations.keys().cloned());
            self.has_news = true;
            Shaped { name: name.into(), traffic: Traffic::default(), shares: None }
        });
        let before = mem::replace(&mut known.traffic, traffic.clone());
        for user in before.users.keys().chain(traffic.users.keys()) {
            let presence = |traffic: &Traffic| traffic.users.get(user).map(|it| it.presence);
            if presence(&before) != presence(traffic) {
                self.set_presence(user, id, presence(traffic).unwrap_or_default());
            }
        }
    }

    /// A worker that is only out of touch is not forgotten, since it goes on with its last shares.
    pub(crate) fn forget(&mut self, id: WorkerId) {
        let Some(worker) = self.workers.remove(&id) else { return };
        for user in worker.traffic.users.keys() {
            self.set_presence(user, id, Presence::default());
        }
        self.stale.extend(self.declarations.keys().cloned());
        self.has_news = true;
    }

    pub(crate) fn next_update(&self) -> Option<Instant> {
        self.has_news.then(|| self.updated + LEAST_PAUSE)
    }

    /// Returns the shares that have changed.
    pub(crate) fn update(&mut self, now: Instant) -> Vec<(WorkerId, Shares)> {
        if (self.updated.before(RETURN_TIME)..self.updated + LEAST_PAUSE).contains(&now) {
            return Vec::new();
        }
        (self.updated, self.has_news) = (now, false);
        for user in mem::take(&mut self.stale) {
            let (demand, source) = self.demand_of(&user);
            if demand.entries().is_empty() {
                self.sources.remove(&user);
            } else {
                self.sources.insert(user.clone(), source);
            }
            let weight = self.weight_of(&user);
            self.guarantees.insert(user, weight, demand);
        }
        let mut changed = Vec::new();
        let all = self.allot();
        for ((id, worker), shares) in self.workers.iter_mut().zip(all.into_values()) {
            if worker.shares.as_ref() != Some(&shares) {
                changed.push((*id, worker.shares.insert(shares).clone()));
            }
        }
        changed
    }

    fn set_presence(&mut self, user: &str, id: WorkerId, presence: Presence) {
        let places = self.active.entry(user.into()).or_default();
        if presence != Presence::default() {
            places.insert(id, presence);
        } else {
            places.remove(&id);
        }
        if places.is_empty() {
            self.active.remove(user);
        }
        self.stale.insert(user.into());
        self.has_news = true;
    }

    fn demand_of(&self, user: &str) -> (Demand, Source) {
        let Some(places) = self.active.get(user) else {
            return (Demand::default(), Source::Traffic);
        };
        let declared = self.declarations.get(user).into_iter().flat_map(|declaration| {
            let workers = self.workers.iter();
            workers.flat_map(|(id, it)| on_links(*id, declaration.on(&it.name, it.traffic.links)))
        });
        let declared = Demand::new(declared);
        if !declared.entries().is_empty() {
            return (declared, Source::Declaration);
        }
        let needed = Demand::new(places.iter().flat_map(|(id, presence)| {
            let links = self.workers[id].traffic.links;
            on_links(*id, Ways::from_fn(|way| presence.needs[way].share_of(links[way])))
        }));
        let source = if needed.entries().is_empty() { Source::Traffic } else { Source::Jobs };
        let seen =
            places.iter().flat_map(|(id, it)| on_links(*id, it.seen.map(Share::as_fraction)));
        (needed.at_least(seen), source)
    }

    /// For every worker. Each hears of those who have a guarantee there, and of those whom it named.
    fn allot(&self) -> BTreeMap<WorkerId, Shares> {
        let nobody = Shares { policy: self.policy, users: BTreeMap::new() };
        let mut all: BTreeMap<_, _> = self.workers.keys().map(|id| (*id, nobody.clone())).collect();
        let mut tenants = BTreeMap::new();
        for (user, demand, progress) in self.guarantees.progress(self.policy) {
            let unplaced = Allotment::new(self.weight_of(user), progress);
            tenants.insert(user, unplaced);
            for (link, share) in demand.entries() {
                let shares =
                    all.get_mut(&WorkerId(link.machine())).expect("it made the demand stale");
                let allotment = shares.users.entry(user.clone()).or_insert(unplaced);
                // Only a demand that is seen to be small gets past 1, and has no use for more.
                allotment.guarantee[link.direction()] =
                    Share::from_fraction(progress.min(1.0) * share);
            }
        }
        for (worker, shares) in self.workers.values().zip(all.values_mut()) {
            for user in worker.traffic.users.keys() {
                shares.users.entry(user.clone()).or_insert_with(|| {
                    let weight = self.weight_of(user);
                    let guest = Allotment::new(weight, weight * self.guarantees.common_level());
                    tenants.get(user).copied().unwrap_or(guest)
                });
            }
        }
        all
    }

    fn weight_of(&self, user: &str) -> f64 {
        self.weights.weight_of(UserId::named(user))
    }
}

fn on_links(id: WorkerId, shares: Ways<f64>) -> [(Link, f64); 2] {
    Direction::BOTH.map(|direction| (Link::of(id.0, direction), shares[direction]))
}
