//! The worker's links: one to the server, and one to each dispatcher.

pub(crate) mod dialing;

use std::collections::BTreeMap;

use dunlin_api::protocol::{TUNNEL_PATH, encode_report, wire};
use dunlin_api::tunnel::{Line, Pipe};
use dunlin_api::{Token, wall_clock};
use dunlin_core::{Dispatchers, Instant, Keeper, Report};
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::task::AbortOnDropHandle;

use self::dialing::{Link, Place, Route, keep_linked};
use crate::worker::Event;

pub(crate) struct Links {
    open: BTreeMap<Keeper, Link>,
    dialers: BTreeMap<Keeper, AbortOnDropHandle<()>>,
    /// The one that the server took, or gave.
    token: Option<Token>,
    events: UnboundedSender<Event>,
}

impl Links {
    pub(crate) fn new(to_server: Route, events: UnboundedSender<Event>) -> Self {
        let mut links =
            Self { open: BTreeMap::new(), dialers: BTreeMap::new(), token: None, events };
        links.dial(Keeper::Server, to_server);
        links
    }

    pub(crate) fn has(&self, keeper: Keeper) -> bool {
        self.open.contains_key(&keeper)
    }

    pub(crate) fn wants(&self, keeper: Keeper) -> bool {
        self.dialers.contains_key(&keeper)
    }

    pub(crate) fn open(&mut self, keeper: Keeper, link: Link, profile: wire::Profile) {
        let clock = link.remote.is_some().then(|| wall_clock().0);
        link.reports
            .send(wire::Reports { profile: Some(profile), clock, ..Default::default() })
            .ok();
        self.token = link.token.clone();
        self.open.insert(keeper, link);
    }

    /// Returns whether there was a link. Another is dialed.
    pub(crate) fn close(&mut self, keeper: Keeper) -> bool {
        self.open.remove(&keeper).is_some()
    }

    pub(crate) fn follow(&mut self, dispatchers: &Dispatchers) {
        let is_alive = |keeper: &Keeper| match keeper {
            Keeper::Server => true,
            Keeper::Dispatcher(id) => dispatchers.contains_key(id),
        };
        self.dialers.retain(|keeper, _| is_alive(keeper));
        self.open.retain(|keeper, _| is_alive(keeper));
        for (id, address) in dispatchers {
            if !self.wants(Keeper::Dispatcher(*id)) {
                let route = Route::new(vec![Place::Network(address.clone())], self.token.clone());
                self.dial(Keeper::Dispatcher(*id), route);
            }
        }
    }

    /// One message to each keeper. `now` is on the node's clock.
    pub(crate) fn send(&self, now: Instant, mail: impl IntoIterator<Item = (Keeper, Report)>) {
        let origin = Instant(wall_clock().0.saturating_sub(now.0));
        let mut messages = BTreeMap::<_, wire::Reports>::new();
        for (keeper, report) in mail {
            messages.entry(keeper).or_default().reports.push(encode_report(report, origin));
        }
        for (keeper, message) in messages {
            self.open.get(&keeper).and_then(|link| link.reports.send(message).ok());
        }
    }

    pub(crate) fn send_gauges(&self, gauges: wire::Gauges) {
        let message = wire::Reports { gauges: Some(gauges), ..Default::default() };
        self.open.get(&Keeper::Server).and_then(|link| link.reports.send(message).ok());
    }

    /// Says why an errand was not done.
    pub(crate) fn refuse(&self, errand: u64, message: String) {
        let message = wire::Reports {
            refusals: vec![wire::Refusal { errand, message }],
            ..Default::default()
        };
        self.open.get(&Keeper::Server).and_then(|link| link.reports.send(message).ok());
    }

    /// Opens our end of an errand's tunnel, on a connection of its own to the server.
    pub(crate) fn dial_back(&self, errand: u64) -> impl Future<Output = Option<Pipe>> + use<> {
        let server =
            self.open.get(&Keeper::Server).map(|link| (link.place.clone(), link.token.clone()));
        async move {
            let line = match server? {
                (Place::Socket(home), _) => Line::local(&home).await,
                (Place::Network(address), token) => Line::remote(&address, &token?).await,
            };
            line.ok()?.upgrade(&format!("{TUNNEL_PATH}{errand}"), Vec::new()).await.ok()
        }
    }

    fn dial(&mut self, keeper: Keeper, route: Route) {
        let dialer = tokio::spawn(keep_linked(keeper, route, self.events.clone()));
        self.dialers.insert(keeper, AbortOnDropHandle::new(dialer));
    }
}
