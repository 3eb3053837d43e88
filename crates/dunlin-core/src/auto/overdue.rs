//! Against starvation: a series that has long been passed over becomes *overdue*, and goes before
//! all others until it has started one task. So it is the one that backfill reserves for.
//!
//! "Long" is counted in the tasks that started meanwhile, which suits a stream of one-second jobs
//! as well as one of day-long ones. A user has one overdue series at most, and the count starts
//! again after each, so overdue jobs can't crowd out short ones.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use super::Auto;
use super::series::SeriesId;
use crate::Instant;

/// It takes this many starts for each CPU of the cluster, and at least this many and this long.
const STARTS_PER_CPU: u64 = 4;
const LEAST_STARTS: u64 = 32;
const LEAST_WAIT: Duration = Duration::from_secs(10);
/// After this it is overdue however few have passed it, and whatever its user's priorities.
const LONGEST_WAIT: Duration = Duration::from_secs(2 * 86_400);

/// Since when a series has waited without a start.
#[derive(Clone, Copy, Debug)]
pub(super) struct Passed {
    priority: Reverse<i32>,
    /// How many tasks had started by then.
    starts: u64,
    since: Instant,
}

/// One user's series that wait.
#[derive(Debug, Default)]
pub(super) struct Waiting {
    by_starts: BTreeSet<(Reverse<i32>, u64, SeriesId)>,
    by_time: BTreeSet<(Instant, u64, SeriesId)>,
    /// With when its wait began, by which all users' overdue series are ordered.
    pub(super) overdue: Option<(SeriesId, Instant)>,
    /// When the last one stopped being overdue.
    relieved: (u64, Instant),
}

impl Waiting {
    fn next_overdue(&self, now: Instant, starts: u64, patience: u64) -> Option<SeriesId> {
        let is_too_long = |(since, ..): &&(Instant, u64, _)| now - *since >= LONGEST_WAIT;
        let &(_, from, passed) = self.by_starts.first().filter(|_| self.overdue.is_none())?;
        let is_passed =
            starts - from.max(self.relieved.0) >= patience && now - self.relieved.1 >= LEAST_WAIT;
        self.by_time
            .first()
            .filter(is_too_long)
            .map(|(.., series)| *series)
            .or(is_passed.then_some(passed))
    }
}

impl Auto {
    /// Returns a series that has just become overdue, which is then to be ranked.
    pub(crate) fn find_overdue(&mut self, now: Instant) -> Option<SeriesId> {
        let patience = (STARTS_PER_CPU * self.users.total.cpus.0 / 1000).max(LEAST_STARTS);
        let (user, id, since) = self.users.waiting.iter().find_map(|&user| {
            let id = self.users[user].waiting.next_overdue(now, self.starts, patience)?;
            let since = self.series[id.0].passed?.since;
            (now - since >= LEAST_WAIT).then_some((user, id, since))
        })?;
        self.users[user].waiting.overdue = Some((id, since));
        Some(id)
    }

    /// Of a burst of starts, only the first moves it in its user's lists, which is near enough.
    pub(super) fn restart_wait(&mut self, now: Instant, id: SeriesId) {
        let series = &self.series[id.0];
        let is_fresh = series.passed.is_some_and(|passed| passed.since == now);
        if !is_fresh {
            self.stop_waiting(now, id);
        }
    }

    /// `priority` is that of the job that the series offers, if any.
    pub(super) fn track_wait(
        &mut self,
        now: Instant,
        id: SeriesId,
        priority: Option<Reverse<i32>>,
    ) {
        if self.series[id.0].passed.map(|passed| passed.priority) == priority {
            return;
        }
        self.stop_waiting(now, id);
        let (Some(priority), series) = (priority, &mut self.series[id.0]) else { return };
        series.passed = Some(Passed { priority, starts: self.starts, since: now });
        let waiting = &mut self.users[series.user].waiting;
        waiting.by_starts.insert((priority, self.starts, id));
        waiting.by_time.insert((now, self.starts, id));
        self.users.waiting.insert(series.user);
    }

    /// Its wait starts afresh when it is next ranked. Call this when no reservation could help it.
    pub(crate) fn stop_waiting(&mut self, now: Instant, id: SeriesId) {
        let series = &mut self.series[id.0];
        let Some(Passed { priority, starts, since }) = series.passed.take() else { return };
        let waiting = &mut self.users[series.user].waiting;
        waiting.by_starts.remove(&(priority, starts, id));
        waiting.by_time.remove(&(since, starts, id));
        if waiting.overdue.take_if(|(overdue, _)| *overdue == id).is_some() {
            waiting.relieved = (self.starts, now);
        }
        if waiting.by_time.is_empty() {
            self.users.waiting.remove(&series.user);
        }
    }
}
