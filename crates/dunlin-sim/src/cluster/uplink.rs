//! A machine's uplink: the real [`Divider`], over flows that take all that they are allowed.

use std::collections::BTreeMap;

use dunlin_core::net::{Claim, Divider, Limit, Rate, Shares, Tasks, Traffic, Ways, divide};
use dunlin_core::{Instant, Share};

/// What a task sends, when it runs at full speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub rate: Rate,
    pub connections: u32,
}

#[derive(Debug)]
pub(super) struct Uplink {
    pub(super) rate: Rate,
    pub(super) divider: Divider,
    pub(super) shares: Shares,
    /// The divider's last news, which opens each link to the server.
    pub(super) traffic: Traffic,
    /// By user: bytes, and bytes a second from `since` on.
    sent: BTreeMap<String, f64>,
    sending: Vec<(&'static str, f64)>,
    since: Instant,
    /// What the divider was last told, unless the shares have changed since.
    owners: Option<Vec<&'static str>>,
}

impl Uplink {
    pub(super) fn new(rate: Rate) -> Self {
        let divider = Divider::new(Ways::from_fn(|_| rate), Share::percent(10));
        let (shares, sent, sending, since) = Default::default();
        Self {
            rate,
            traffic: divider.traffic(),
            divider,
            shares,
            sent,
            sending,
            since,
            owners: None,
        }
    }

    pub(super) fn set_shares(&mut self, shares: &Shares) {
        (self.shares, self.owners) = (shares.clone(), None);
    }

    /// Does what a worker's shaper would, for tasks with these owners. Returns any news.
    pub(super) fn shape(&mut self, now: Instant, owners: Vec<&'static str>) -> Option<Traffic> {
        let seconds = (now - std::mem::replace(&mut self.since, now)).as_secs_f64();
        for (user, rate) in &self.sending {
            *self.sent.entry((*user).into()).or_default() += rate * seconds;
        }
        if self.owners.as_ref() != Some(&owners) {
            let tasks = Tasks::count(owners.iter().map(|owner| (*owner, Ways::default())));
            self.divider.update(now, &tasks, self.shares.clone());
            self.owners = Some(owners);
        }
        if self.divider.next_sample().is_some_and(|due| due <= now) {
            let sent = |user: &str| self.sent.get(user).map_or(0, |bytes| *bytes as u64);
            self.divider.sample(now, |user| Ways { send: sent(user), receive: 0 });
            // A user's counter goes with their queue.
            self.sent.retain(|user, _| self.divider.limits().any(|(name, _)| name == user));
        }
        self.divider.news(now).inspect(|news| self.traffic = news.clone())
    }

    /// The part of its rate that each transfer gets. Where no limit tells users apart, every
    /// connection gets the same, as under TCP.
    pub(super) fn carry(&mut self, transfers: &[(&'static str, Transfer)]) -> Vec<f64> {
        if transfers.is_empty() {
            self.sending.clear();
            return Vec::new();
        }
        let link = self.rate;
        let claim = |(_, it): &(&str, Transfer)| Claim {
            weight: it.connections.into(),
            floor: 0.0,
            ceiling: it.rate.share_of(link),
        };
        let mut claims: Vec<_> = transfers.iter().map(claim).collect();
        let senders =
            self.divider.limits().filter(|(user, _)| transfers.iter().any(|it| it.0 == *user));
        let limits: Vec<_> = senders.map(|(user, it)| (user, it.send)).collect();
        let places = |user| (0..transfers.len()).filter(move |at| transfers[*at].0 == user);
        let class = |(user, limit): &(_, Limit)| {
            let wanted: f64 = places(*user).map(|at| claims[at].ceiling).sum();
            let [floor, ceiling] = [limit.assured, limit.ceiling].map(|it| it.share_of(link));
            Claim {
                weight: floor.max(1e-6),
                floor: floor.min(wanted),
                ceiling: ceiling.min(wanted),
            }
        };
        let classes: Vec<_> = limits.iter().map(class).collect();
        for ((user, _), share) in limits.iter().zip(divide(&classes)) {
            let within = |at: usize| Claim { ceiling: claims[at].ceiling / share, ..claims[at] };
            let own: Vec<_> = places(*user).map(within).collect();
            places(*user)
                .zip(divide(&own))
                .for_each(|(at, part)| claims[at].ceiling = part * share);
        }
        let rate = |(share, (user, _)): (f64, &(_, _))| (*user, share * link.0 as f64);
        self.sending = divide(&claims).zip(transfers).map(rate).collect();
        let part = |((_, gets), (_, it)): (&(_, f64), &(_, Transfer))| gets / it.rate.0 as f64;
        self.sending.iter().zip(transfers).map(part).collect()
    }
}
