//! Measuring what CPU time an attempt uses, and for how long it waits for more.
//!
//! The kernel counts each thread's wait, and forgets it when the thread exits. So the threads that a
//! sample finds stand for the rest: all the CPU time is taken to have been waited for as theirs was.

use std::collections::HashMap;
use std::fs;
use std::time::{Duration, Instant};

use dunlin_core::MilliCpus;
use nix::unistd::Pid;
use procfs::FromRead;
use procfs::process::{Schedstat, Stat};

/// A rate is over at least this long, or nearly every program's start-up would be its peak.
const WINDOW: Duration = Duration::from_secs(5);
/// Threads that have run for less than this stand only for themselves.
const LEAST_TELLING: Duration = Duration::from_millis(1);

pub(crate) struct CpuMeter {
    /// In a second, an attempt can have waited this many.
    most_waiting: u32,
    /// How long each thread had run and waited, in nanoseconds.
    threads: HashMap<i32, (u64, u64)>,
    pub(crate) used: Duration,
    pub(crate) waited: Duration,
    last_sample: Instant,
    /// When the window began, and the demand until then.
    window: (Instant, Duration),
    /// Over the last window, and the highest.
    pub(crate) rate: MilliCpus,
    pub(crate) peak: MilliCpus,
}

impl CpuMeter {
    pub(crate) fn new(now: Instant, cpus: MilliCpus) -> Self {
        Self {
            most_waiting: cpus.as_cpus().ceil() as u32,
            threads: HashMap::new(),
            used: Duration::ZERO,
            waited: Duration::ZERO,
            last_sample: now,
            window: (now, Duration::ZERO),
            rate: MilliCpus(0),
            peak: MilliCpus(0),
        }
    }

    /// What it would have used so far, with CPUs to itself. Use alone would fall under contention,
    /// and invite more.
    pub(crate) fn demand(&self) -> Duration {
        self.used + self.waited
    }

    /// `reaped` is the CPU time of the processes that the launcher has waited for.
    pub(crate) fn sample(&mut self, now: Instant, processes: &[Pid], reaped: Duration) {
        let stat = |pid| Stat::from_file(format!("/proc/{pid}/stat")).ok();
        let stats: Vec<_> = processes.iter().filter_map(stat).collect();
        let ticks = stats.iter().map(|it| it.utime + it.stime + (it.cutime + it.cstime) as u64);
        let alive = Duration::from_secs(ticks.sum()) / procfs::ticks_per_second() as u32;
        let used = (reaped + alive).saturating_sub(self.used);
        let (ran, waited) =
            if used.is_zero() { Default::default() } else { self.read_threads(&stats) };
        let scale = if ran < LEAST_TELLING { 1.0 } else { used.div_duration_f64(ran).max(1.0) };
        self.add(now, used, waited.mul_f64(scale));
        if now - self.window.0 >= WINDOW {
            self.rate = rate(self.demand() - self.window.1, now - self.window.0);
            (self.peak, self.window) = (self.peak.max(self.rate), (now, self.demand()));
        }
    }

    /// The attempt ran for `runtime`, and used `total`.
    pub(crate) fn finish(&mut self, now: Instant, total: Duration, runtime: Duration) {
        let rest = total.saturating_sub(self.used);
        self.add(
            now,
            rest,
            rest.mul_f64(self.waited.div_duration_f64(self.used.max(LEAST_TELLING))),
        );
        let last = rate(self.demand() - self.window.1, (now - self.window.0).max(WINDOW));
        self.peak = self.peak.max(last).max(rate(self.demand(), runtime));
    }

    fn add(&mut self, now: Instant, used: Duration, waited: Duration) {
        self.used += used;
        self.waited += waited.min((now - self.last_sample).saturating_mul(self.most_waiting));
        self.last_sample = now;
    }

    /// How long they have run and waited since they were last read.
    fn read_threads(&mut self, processes: &[Stat]) -> (Duration, Duration) {
        let (earlier, mut ran, mut waited) = (std::mem::take(&mut self.threads), 0, 0);
        for (process, thread) in processes.iter().flat_map(threads_of) {
            let path = format!("/proc/{process}/task/{thread}/schedstat");
            let Ok(stat) = Schedstat::from_file(path) else { continue };
            let (had_run, had_waited) = earlier.get(&thread).copied().unwrap_or_default();
            ran += stat.sum_exec_runtime.saturating_sub(had_run);
            waited += stat.run_delay.saturating_sub(had_waited);
            self.threads.insert(thread, (stat.sum_exec_runtime, stat.run_delay));
        }
        (Duration::from_nanos(ran), Duration::from_nanos(waited))
    }
}

pub(crate) fn rate(cpu_time: Duration, span: Duration) -> MilliCpus {
    MilliCpus((cpu_time.as_micros() * 1000 / span.as_micros().max(1)) as u64)
}

/// Each with its process.
fn threads_of(process: &Stat) -> Vec<(i32, i32)> {
    let pid = process.pid;
    if process.num_threads <= 1 {
        return vec![(pid, pid)];
    }
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((pid, entry.file_name().to_str()?.parse().ok()?))).collect()
}
