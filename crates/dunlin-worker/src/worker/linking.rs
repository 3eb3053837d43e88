//! What the worker does as links open and close, and what it sends on them.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use dunlin_api::protocol::{Assignment, wire};
use dunlin_core::units::show_duration;
use dunlin_core::{Instant, Keeper, Order, Report, Switchboard};
use nix::sys::prctl::set_child_subreaper;

use super::Worker;
use crate::links::dialing::Link;
use crate::uploads::Server;

/// How long a report may wait for others to share its commit, when no CPU is idle for it.
const REPORT_DELAY: Duration = Duration::from_millis(10);
/// How long a server's own worker that holds nothing waits for it to come back.
const ORPHAN_PATIENCE: Duration = Duration::from_secs(60);
/// The same for a pool's worker that has no `worker.lease`, and how much longer if it holds anything.
const LOAN_PATIENCE: Duration = Duration::from_secs(120);
const HOLDING_PATIENCE: Duration = Duration::from_secs(3600);
/// How long a server that was started on demand may be missing before we start another.
const REVIVE_AFTER: Duration = Duration::from_secs(10);

impl Worker<'_> {
    pub(super) fn open_link(&mut self, now: Instant, keeper: Keeper, link: Link) {
        let is_server = keeper == Keeper::Server;
        if !self.links.wants(keeper) || !self.board.accepts_epoch(keeper, link.epoch) {
            return;
        }
        let (machine, remote) = (&self.member.machine, link.remote.clone());
        self.links.open(keeper, link, machine.profile(self.tenure.tree.as_ref()));
        let host = machine.host(remote.as_ref().map(|remote| remote.own_ip));
        self.board.handle_connect(now, keeper, &host, &mut self.effects);
        if is_server {
            // After a restart in place there are some already, which need the token that this link brings.
            self.links.follow(self.board.dispatchers());
            self.send_gauges(now, self.gauges.due().is_none());
        }
        if let Some(shaper) = self.shaper.as_ref().filter(|_| is_server) {
            self.effects.reports.push(Report::Traffic(shaper.traffic.clone().into()));
        }
        if let Some(uploads) = self.uploads.as_ref().filter(|_| is_server) {
            uploads.send_to(remote.map(Box::new).map_or(Server::AtHome, Server::Remote));
        }
    }

    pub(super) fn close_link(&mut self, now: Instant, keeper: Keeper) {
        if self.links.close(keeper) {
            self.board.handle_disconnect(keeper, &mut self.effects);
            if keeper == Keeper::Server {
                self.last_linked = now;
                self.uploads.iter().for_each(|uploads| uploads.send_to(Server::Absent));
            }
        }
    }

    pub(super) fn obey(&mut self, now: Instant, keeper: Keeper, order: &Order<Assignment>) {
        self.board.handle_order(now, keeper, order, &mut self.effects);
        match (order, &mut self.uploads) {
            (Order::Dispatchers(_), _) => self.links.follow(self.board.dispatchers()),
            (Order::Shares(shares), _) => self.shaper.iter().for_each(|it| it.set_shares(shares)),
            (Order::Acknowledge(attempts), Some(uploads)) => uploads.forget(attempts),
            _ => {}
        }
    }

    pub(super) fn do_without_server(&mut self, now: Instant) {
        let home_is_gone = self.tenure.lock.metadata().is_ok_and(|lock| lock.nlink() == 0);
        let is_orphaned = self.member.is_own() && now - self.last_linked > ORPHAN_PATIENCE;
        if home_is_gone || (is_orphaned && self.board.node.holds_nothing()) {
            self.abandon(now);
        } else if self.is_stranded(now) && !self.abandoned {
            let away = show_duration(now - self.last_linked);
            self.refusal = Some(format!("a server: none has answered for {away}"));
            self.abandon(now);
        } else if now - self.last_linked.max(self.last_revival) > REVIVE_AFTER {
            self.last_revival = now;
            self.revive_server();
        }
    }

    /// Nobody else would hand back the allocation of a pool whose server is gone for good.
    fn is_stranded(&self, now: Instant) -> bool {
        let more = if self.board.node.holds_nothing() { Duration::ZERO } else { HOLDING_PATIENCE };
        let patience = self.member.settings.lease.unwrap_or(LOAN_PATIENCE) + more;
        self.member.stay.loan.is_some() && now - self.last_linked > patience
    }

    fn revive_server(&mut self) {
        let Some(reviver) = self.reviver.as_mut().filter(|_| !self.board.node.is_leaving()) else {
            return;
        };
        tracing::warn!("the server is gone; starting another");
        // As our orphan it would be taken for a task's, and killed.
        set_child_subreaper(false).ok();
        if let Err(error) = reviver.status() {
            tracing::error!("cannot start a server: {error}");
        }
        set_child_subreaper(true).ok();
    }

    /// A start can wait, since a short task's end will soon join it. So can a result, while
    /// plenty of tasks are queued here.
    pub(super) fn send_reports(&mut self) {
        self.board.sort(&mut self.effects);
        let (now, Switchboard { node, mail, .. }) = (self.clock.now(), &mut self.board);
        if let Some(uploads) = &mut self.uploads {
            mail.retain_mut(|(_, report)| !uploads.hold_back(report));
        }
        let well_stocked = node.queued() > 2 * node.running();
        let can_wait = |(_, report): &(Keeper, Report)| match report {
            Report::Started(_) | Report::MemoryFree(_) | Report::Room(_) | Report::Verdicts(..) => {
                true
            }
            Report::Ended(_) => well_stocked,
            _ => false,
        };
        if mail.is_empty() {
            self.reports_due = None;
        } else if *self.reports_due.get_or_insert(now + REPORT_DELAY) <= now
            || !mail.iter().all(can_wait)
        {
            self.links.send(now, mail.drain(..));
            self.reports_due = None;
        }
        let is_due = self.gauges.due().is_some_and(|due| due <= now);
        if is_due || self.gpus.has_news {
            self.send_gauges(now, is_due);
        }
    }

    fn send_gauges(&mut self, now: Instant, ends_period: bool) {
        if ends_period {
            self.gauges.read(now, self.board.node.predicted_peak());
        }
        self.links.send_gauges(wire::Gauges {
            gpus: self.gpus.gauges(now),
            ..self.gauges.latest.clone()
        });
    }
}
