//! Measuring an attempt's memory, and holding it to its limit where no controller does.

use std::fs;

use dunlin_core::Bytes;
use nix::sys::resource::{UsageWho, getrusage};
use nix::unistd::Pid;

use crate::cgroup::Cgroup;
use crate::processes::sum_fields;

/// Allows for the libraries in a process's resident size, which no limit counts.
const LIBRARIES: u64 = 32 << 20;

#[derive(Default)]
pub(crate) struct MemoryMeter {
    /// The limit, if it falls to us to enforce it.
    polled_limit: Option<Bytes>,
    working_set_peak: Bytes,
    max_rss: Bytes,
    mapped_files_peak: u64,
    read_from_disk: Bytes,
    /// The most that a process which has exited can have had of its own.
    spike: u64,
    processes: usize,
    /// Samples in a row that were over the limit.
    strikes: usize,
}

impl MemoryMeter {
    pub(crate) fn new(limit: Option<Bytes>, cgroup: Option<&Cgroup>) -> Self {
        let polled_limit = limit.filter(|_| !cgroup.is_some_and(Cgroup::has_memory));
        Self { polled_limit, ..Self::default() }
    }

    pub(crate) fn is_polled(&self) -> bool {
        self.polled_limit.is_some()
    }

    pub(crate) fn seems_over_limit(&self) -> bool {
        self.strikes > 0
    }

    /// Returns the working set.
    pub(crate) fn sample(&mut self, cgroup: Option<&Cgroup>, processes: &[Pid]) -> Bytes {
        let working_set =
            cgroup.and_then(Cgroup::working_set).unwrap_or_else(|| self.sum_up(processes));
        self.working_set_peak = self.working_set_peak.max(working_set);
        let is_over = self.polled_limit.is_some_and(|limit| working_set > limit);
        self.strikes = if is_over { self.strikes + 1 } else { 0 };
        working_set
    }

    /// `max_rss` counts mapped files too. But the kernel maps those many pages at a fault, and a
    /// process's own memory only one, so the faults tell the two apart.
    pub(crate) fn note_exit(&mut self, max_rss: Bytes, page_faults: u64, read_from_disk: Bytes) {
        self.read_from_disk.0 += read_from_disk.0;
        let faulted = Bytes(page_faults * procfs::page_size());
        // A process's peak outlives `exec`, so a small one reports the launcher's.
        let is_inherited = getrusage(UsageWho::RUSAGE_SELF)
            .is_ok_and(|own| max_rss.0 <= own.max_rss() as u64 * 1024);
        self.max_rss = self.max_rss.max(if is_inherited { max_rss.min(faulted) } else { max_rss });
        let unmapped = max_rss.0.saturating_sub(self.mapped_files_peak);
        self.spike = self.spike.max(unmapped.min(faulted.0));
    }

    /// The cgroup's own peak counts the page cache, and a resident size the files that were mapped.
    /// But where the samples fall far short of the latter, the former can tell why.
    pub(crate) fn peak(&self, cgroup: Option<&Cgroup>) -> Bytes {
        let resident = if self.max_rss.0 <= self.working_set_peak.0 + LIBRARIES {
            self.max_rss.0
        } else if let Some(charged) =
            cgroup.and_then(|it| it.peak_without_cache(self.read_from_disk))
        {
            self.max_rss.0.min(charged.0.max(self.spike))
        } else if self.mapped_files_peak <= LIBRARIES {
            // Those may well be another process's, and to take them off would understate the peak.
            self.max_rss.0
        } else {
            self.max_rss.0.saturating_sub(self.mapped_files_peak)
        };
        self.working_set_peak.max(Bytes(resident))
    }

    /// Several processes need two samples, since between `vfork` and `exec` a child shows all its
    /// parent's memory. The spike catches a process that rose and exited between samples.
    pub(crate) fn is_over_limit(&self, cgroup: Option<&Cgroup>) -> bool {
        self.strikes >= self.processes.clamp(1, 2)
            || self.polled_limit.is_some_and(|limit| self.spike > limit.0 + LIBRARIES)
            || cgroup.is_some_and(Cgroup::had_oom_kill)
    }

    fn sum_up(&mut self, pids: &[Pid]) -> Bytes {
        let read = |file| {
            pids.iter().map(move |pid| {
                fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
            })
        };
        self.processes = pids.len();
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
