//! Leases (Gray and Cheriton, SOSP 1989), which keep two attempts of a task from running at once.
//!
//! A worker may run tasks for one term from the *sending* of the last heartbeat that was answered.
//! The server counts the same term from the *arrival* of the last that it heard, and adds a margin.
//! So the worker's tasks are frozen before the server gives them up, whatever the network does and
//! whatever time either clock shows.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Instant, WorkerId};

const BEATS_PER_TERM: u32 = 5;
/// However long the term, so that a silent server is soon noticed.
const LONGEST_BEAT: Duration = Duration::from_secs(3);
/// A link is given up after this many beats without a word, and no sooner than the least.
const MISSED_BEATS: u32 = 3;
const LEAST_SILENCE: Duration = Duration::from_secs(2);
/// For the freezing to take effect. A hundredth of the term is added for clocks that drift.
const MARGIN: Duration = Duration::from_secs(1);

/// In a hello, where it serves as the first heartbeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeaseRequest {
    /// `None` leaves it to the server.
    pub term: Option<Duration>,
    pub sent: Instant,
}

fn beat(term: Duration) -> Duration {
    LONGEST_BEAT.min(term / BEATS_PER_TERM)
}

fn longest_silence(beat: Duration) -> Duration {
    LEAST_SILENCE.max(beat * MISSED_BEATS)
}

/// The worker's half. Its clock must go on while the machine sleeps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Lessee {
    wanted: Option<Duration>,
    beat: Duration,
    until: Instant,
    /// While there is a link: when the last heartbeat was sent, and when an answer last came.
    link: Option<(Instant, Instant)>,
}

impl Lessee {
    pub(crate) fn new(wanted: Option<Duration>) -> Self {
        Self { wanted, beat: LONGEST_BEAT, until: Instant(0), link: None }
    }

    pub(crate) fn connect(&mut self, now: Instant) -> LeaseRequest {
        self.link = Some((now, now));
        LeaseRequest { term: self.wanted, sent: now }
    }

    pub(crate) fn disconnect(&mut self) {
        self.link = None;
    }

    pub(crate) fn renew(&mut self, now: Instant, sent: Instant, term: Duration) {
        (self.beat, self.until) = (beat(term), self.until.max(sent.min(now) + term));
        self.link.iter_mut().for_each(|(_, answered)| *answered = now);
    }

    pub(crate) fn until(&self) -> Instant {
        self.until
    }

    /// Whether a heartbeat is to be sent now.
    pub(crate) fn beats(&mut self, now: Instant) -> bool {
        let due = self.link.as_mut().filter(|(sent, _)| now >= *sent + self.beat);
        due.map(|(sent, _)| *sent = now).is_some()
    }

    /// Whether the link is to be given up now.
    pub(crate) fn gives_up(&mut self, now: Instant) -> bool {
        let silence = longest_silence(self.beat);
        self.link.take_if(|(_, answered)| now >= *answered + silence).is_some()
    }

    pub(crate) fn next_beat(&self) -> Option<Instant> {
        self.link.map(|(sent, _)| sent + self.beat)
    }
}

/// The server's half. It has no clock, and is told how much time has passed.
#[derive(Debug, Default)]
pub(crate) struct Lessor {
    leases: BTreeMap<WorkerId, Lease>,
}

#[derive(Debug)]
struct Lease {
    term: Duration,
    /// No more than the truth. `None` if the worker has spoken since time last passed.
    silence: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lapse {
    /// Its link is dead, though its lease is not.
    Silent,
    Expired,
}

impl Lessor {
    /// Also for each lease that an earlier server may have given.
    pub(crate) fn renew(&mut self, worker: WorkerId, term: Duration) {
        self.leases.insert(worker, Lease { term, silence: None });
    }

    pub(crate) fn continue_from(&mut self, earlier: &Self) {
        for (worker, lease) in &mut self.leases {
            lease.silence = earlier.leases.get(worker).and_then(|it| it.silence);
        }
    }

    pub(crate) fn end(&mut self, worker: WorkerId) {
        self.leases.remove(&worker);
    }

    /// How long the worker's tasks will still be waited for.
    pub(crate) fn left(&self, worker: WorkerId) -> Option<Duration> {
        self.leases
            .get(&worker)
            .map(|it| it.length().saturating_sub(it.silence.unwrap_or_default()))
    }

    /// Each lapse is told until the lease is renewed or ended.
    pub(crate) fn pass(&mut self, elapsed: Duration) -> Vec<(WorkerId, Lapse)> {
        let lapses = self.leases.iter_mut().filter_map(|(worker, lease)| {
            let silence = lease.silence.map_or(Duration::ZERO, |silence| silence + elapsed);
            lease.silence = Some(silence);
            if silence > lease.length() {
                Some((*worker, Lapse::Expired))
            } else {
                (silence > longest_silence(beat(lease.term))).then_some((*worker, Lapse::Silent))
            }
        });
        lapses.collect()
    }
}

impl Lease {
    fn length(&self) -> Duration {
        self.term + self.term / 100 + MARGIN
    }
}
