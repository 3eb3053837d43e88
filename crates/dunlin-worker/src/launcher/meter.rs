//! Measuring an attempt's memory, and holding it to its limit where no controller does.

use std::fs;
use std::time::{Duration, Instant};

use dunlin_core::Bytes;
use nix::unistd::Pid;

use crate::cgroup::Cgroup;
use crate::processes::{descendants, sum_fields};

const FIRST_PERIOD: Duration = Duration::from_millis(100);
const LONGEST_PERIOD: Duration = Duration::from_secs(1);
/// When polling is all that enforces the limit.
const ENFORCING_PERIOD: Duration = Duration::from_millis(25);
/// Polling a task of many processes slows down to take at most this share of a CPU.
const DUTY: u32 = 50;
/// `ru_maxrss` counts mapped files, which no limit does. This allows for those we never saw.
const UNSEEN_FILES: u64 = 64 << 20;

pub(super) struct Meter {
    /// The limit, if it falls to us to enforce it.
    polled_limit: Option<Bytes>,
    pub(super) due: Instant,
    period: Duration,
    working_set_peak: Bytes,
    max_rss: Bytes,
    mapped_files_peak: u64,
    /// Samples in a row that were over the limit.
    strikes: u32,
}

impl Meter {
    pub(super) fn new(limit: Option<Bytes>, cgroup: Option<&Cgroup>) -> Self {
        let polled_limit = limit.filter(|_| !cgroup.is_some_and(Cgroup::has_memory));
        let period = if polled_limit.is_some() { ENFORCING_PERIOD } else { FIRST_PERIOD };
        Self {
            polled_limit,
            due: Instant::now() + period,
            period,
            working_set_peak: Bytes(0),
            max_rss: Bytes(0),
            mapped_files_peak: 0,
            strikes: 0,
        }
    }

    /// Returns the working set.
    pub(super) fn sample(&mut self, cgroup: Option<&Cgroup>) -> Bytes {
        let began = Instant::now();
        let working_set =
            cgroup.and_then(Cgroup::working_set).unwrap_or_else(|| self.sample_processes());
        self.working_set_peak = self.working_set_peak.max(working_set);
        let is_over = self.polled_limit.is_some_and(|limit| working_set > limit);
        self.strikes = if is_over { self.strikes + 1 } else { 0 };
        if self.polled_limit.is_none() {
            self.period = LONGEST_PERIOD.min(self.period * 2);
        }
        self.due = Instant::now()
            + if is_over {
                ENFORCING_PERIOD
            } else {
                self.period.max(began.elapsed() * DUTY).min(LONGEST_PERIOD)
            };
        working_set
    }

    pub(super) fn note_exit(&mut self, max_rss: Bytes) {
        self.max_rss = self.max_rss.max(max_rss);
    }

    /// The cgroup's own peak won't do, since it counts the page cache.
    pub(super) fn peak(&self) -> Bytes {
        self.working_set_peak.max(self.max_rss)
    }

    /// One sample is not enough: between `vfork` and `exec` a child shows all its parent's memory.
    /// The second test catches a process that rose and exited between two samples.
    pub(super) fn is_over_limit(&self, cgroup: Option<&Cgroup>) -> bool {
        let spiked =
            |limit: Bytes| self.max_rss.0 > limit.0 + self.mapped_files_peak + UNSEEN_FILES;
        self.strikes >= 2
            || self.polled_limit.is_some_and(spiked)
            || cgroup.is_some_and(Cgroup::had_oom_kill)
    }

    fn sample_processes(&mut self) -> Bytes {
        let pids = descendants(Pid::this());
        let read = |file| {
            pids.iter().map(move |pid| {
                fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
            })
        };
        let mut resident = 0;
        for status in read("status") {
            resident += sum_fields(&status, &["RssAnon:", "RssShmem:"]) * 1024;
            self.mapped_files_peak =
                self.mapped_files_peak.max(sum_fields(&status, &["RssFile:"]) * 1024);
        }
        // That counts a page once for each process that shares it. The true figure is slow to get,
        // so it is asked for only when it decides something.
        if pids.len() > 1 && self.polled_limit.is_some_and(|limit| resident > limit.0) {
            let shares = read("smaps_rollup")
                .map(|rollup| sum_fields(&rollup, &["Pss_Anon:", "Pss_Shmem:"]) * 1024);
            resident = Some(shares.sum()).filter(|sum| *sum > 0).unwrap_or(resident);
        }
        Bytes(resident)
    }
}
