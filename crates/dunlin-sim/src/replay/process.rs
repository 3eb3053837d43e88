//! A task that follows its usage curves. It moves along them only as fast as it gets the CPU time
//! that they call for.

use std::time::Duration;

use dunlin_core::{AttemptId, Instant, Load, Resource, Usage};

use super::workers::Work;
use crate::trace::Curves;

#[derive(Clone, Debug)]
pub(super) struct Process<'a> {
    pub(super) attempt: AttemptId,
    pub(super) request: Load,
    pub(super) is_evictable: bool,
    pub(super) yields: bool,
    pub(super) started: Instant,
    /// What it would use now, if it had no rival, and what the node last saw of that.
    pub(super) wants: Load,
    pub(super) sampled: Option<Load>,
    /// When its step ends, at its speed.
    pub(super) due: Instant,
    curves: Option<&'a Curves>,
    /// Each of a gang uses its part.
    members: u64,
    speed: f64,
    /// These three are at full speed.
    runtime_us: u64,
    step_ends_us: u64,
    done_us: f64,
    peak: Load,
    pub(super) cpu_seconds: f64,
    pub(super) waited_seconds: f64,
}

impl<'a> Process<'a> {
    pub(super) fn start(
        now: Instant,
        attempt: AttemptId,
        request: Load,
        work: Work<'a>,
        saved_us: u64,
    ) -> Self {
        let mut process = Self {
            attempt,
            request,
            is_evictable: false,
            yields: false,
            started: now,
            wants: Load::default(),
            sampled: None,
            due: now,
            curves: work.job.curves_of(attempt.task.0),
            members: work.members.into(),
            speed: 1.0,
            runtime_us: work.runtimes.of_task_us(attempt.task.0),
            step_ends_us: saved_us,
            done_us: saved_us as f64,
            peak: Load::default(),
            cpu_seconds: 0.0,
            waited_seconds: 0.0,
        };
        process.begin_step();
        process
    }

    pub(super) fn done_us(&self) -> u64 {
        self.done_us as u64
    }

    pub(super) fn is_done(&self) -> bool {
        self.done_us >= self.runtime_us as f64
    }

    /// `now` is no later than it is due.
    pub(super) fn advance(&mut self, since: Instant, now: Instant) {
        let span_us = (now.0 - since.0) as f64;
        let wanted_seconds = span_us / 1e6 * self.wants.cpus.as_cpus();
        self.cpu_seconds += wanted_seconds * self.speed;
        self.waited_seconds += wanted_seconds * (1.0 - self.speed);
        self.done_us += span_us * self.speed;
        if now >= self.due {
            self.done_us = self.step_ends_us as f64;
            self.begin_step();
        }
    }

    pub(super) fn set_speed(&mut self, now: Instant, speed: f64) {
        let left_us = (self.step_ends_us as f64 - self.done_us) / speed;
        (self.speed, self.due) = (speed, Instant(now.0.saturating_add(left_us.round() as u64)));
    }

    pub(super) fn usage(&self) -> Usage {
        let duration = |seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        Usage {
            cpu_time: duration(self.cpu_seconds),
            cpu_wait: duration(self.waited_seconds),
            peak_cpus: self.peak.cpus,
            peak_mem: self.peak.mem,
            ..Usage::default()
        }
    }

    /// A request caps the use, unless it is of no memory.
    fn begin_step(&mut self) {
        if self.is_done() {
            return;
        }
        let (done, runtime) = (u128::from(self.step_ends_us), u128::from(self.runtime_us));
        self.step_ends_us = self.runtime_us;
        self.wants = Load::from_fn(|resource: Resource| {
            let limit = self.request[resource];
            let Some(curve) = self.curves.map(|it| &it[resource]).filter(|it| !it.is_empty())
            else {
                return limit;
            };
            let steps = curve.len() as u128;
            let step = done * steps / runtime;
            self.step_ends_us =
                self.step_ends_us.min(((step + 1) * runtime).div_ceil(steps) as u64);
            let used = curve[step as usize] / self.members;
            if limit > 0 { used.min(limit) } else { used }
        });
        self.peak = self.peak.max(self.wants);
    }
}
