//! When an attempt is sampled, and what the samples add up to.

pub(super) mod cpu;
pub(super) mod curve;
pub(super) mod memory;

use std::time::{Duration, Instant};

use dunlin_core::{Bytes, Load, MilliCpus, Usage};
use nix::unistd::Pid;

use self::cpu::CpuMeter;
use self::curve::Curve;
use self::memory::MemoryMeter;
use crate::cgroup::Cgroup;
use crate::processes::descendants;

/// Each period is three times the last, up to the pace that the worker sets.
const FIRST_PERIOD: Duration = Duration::from_millis(100);
/// Between looks at its memory, when polling is all that enforces the limit.
const POLLING: std::ops::Range<Duration> = Duration::from_millis(25)..Duration::from_secs(1);
/// Polling a task of many processes slows down to take at most this share of a CPU.
const DUTY: u32 = 50;

pub(super) struct Meter {
    pub(super) memory: MemoryMeter,
    pub(super) cpu: CpuMeter,
    curve: Curve,
    /// Of the processes that the launcher has waited for.
    pub(super) cpu_time: Duration,
    started: Instant,
    period: Duration,
    next_sample: Instant,
    /// The next sample or poll.
    pub(super) due: Instant,
}

impl Meter {
    pub(super) fn new(
        started: Instant,
        cpus: MilliCpus,
        limit: Option<Bytes>,
        cgroup: Option<&Cgroup>,
    ) -> Self {
        let memory = MemoryMeter::new(limit, cgroup);
        Self {
            due: started + if memory.is_polled() { POLLING.start } else { FIRST_PERIOD },
            memory,
            cpu: CpuMeter::new(started, cpus),
            curve: Curve::default(),
            cpu_time: Duration::ZERO,
            started,
            period: FIRST_PERIOD,
            next_sample: started + FIRST_PERIOD,
        }
    }

    /// Returns a sample, unless it was only a poll.
    pub(super) fn measure(&mut self, cgroup: Option<&Cgroup>, pace: Duration) -> Option<Load> {
        let now = Instant::now();
        let has_controller = cgroup.filter(|cgroup| cgroup.has_memory());
        let processes = has_controller.map_or_else(|| descendants(Pid::this()), Cgroup::processes);
        let mem = self.memory.sample(cgroup, &processes);
        let pause =
            if self.memory.seems_over_limit() { Duration::ZERO } else { now.elapsed() * DUTY };
        let next_poll = Instant::now() + pause.clamp(POLLING.start, POLLING.end);

        let is_sample = now >= self.next_sample;
        if is_sample {
            self.cpu.sample(now, &processes, self.cpu_time);
            self.curve.add(now - self.started, self.cpu.demand(), mem);
            self.period = pace.min(self.period * 3);
            self.next_sample = now + self.period;
        }
        self.due = if self.memory.is_polled() { next_poll } else { self.next_sample };
        is_sample.then_some(Load { cpus: self.cpu.rate, mem })
    }

    /// All but what it wrote.
    pub(super) fn finish(mut self, cgroup: Option<&Cgroup>) -> Usage {
        let (now, peak_mem) = (Instant::now(), self.memory.peak(cgroup));
        self.cpu.finish(now, self.cpu_time, now - self.started);
        Usage {
            cpu_time: self.cpu_time,
            cpu_wait: self.cpu.waited,
            peak_cpus: self.cpu.peak,
            peak_mem,
            curve: self.curve.finish(now - self.started, self.cpu.demand(), peak_mem),
            ..Usage::default()
        }
    }
}
