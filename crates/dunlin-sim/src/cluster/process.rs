//! A process that only counts down, at the speed that its machine gives it.

use std::time::Duration;

use dunlin_core::{AttemptId, Instant, Load, Outcome};

use super::Transfer;

/// So that it ends some day.
const LEAST_SPEED: f64 = 1e-3;

/// What a job's command does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// At full speed.
    pub runtime: Duration,
    /// Every task whose index is a multiple of this fails its first `failing_attempts`.
    pub failing_stride: u32,
    pub failing_attempts: u32,
    pub ignores_sigterm: bool,
    pub cannot_launch: bool,
    /// In the first half of its run, and in the second. If `None`, nothing is measured.
    pub uses: Option<[Load; 2]>,
    /// These two count only on a machine that has an uplink.
    pub owner: &'static str,
    pub sends: Option<Transfer>,
}

#[derive(Debug)]
pub(super) struct Process {
    /// Its place in the history.
    pub(super) run: usize,
    pub(super) program: Program,
    pub(super) due: Instant,
    pub(super) grows_at: Instant,
    pub(super) frozen_since: Option<Instant>,
    pub(super) yields: bool,
    pub(super) outcome: Outcome,
    speed: f64,
}

impl Process {
    pub(super) fn new(now: Instant, attempt: AttemptId, program: Program, run: usize) -> Self {
        let fails = attempt.number <= program.failing_attempts
            && attempt.task.0.is_multiple_of(program.failing_stride);
        let outcome = Outcome::Exit(fails.into());
        let (due, grows_at) = (now + program.runtime, now + program.runtime / 2);
        Self { run, program, due, grows_at, frozen_since: None, yields: false, outcome, speed: 1.0 }
    }

    pub(super) fn used(&self, now: Instant) -> Option<Load> {
        Some(self.program.uses?[usize::from(now >= self.grows_at)])
    }

    /// Returns whether that has moved its times.
    pub(super) fn set_speed(&mut self, now: Instant, speed: f64) -> bool {
        let stretch = self.speed / speed.clamp(LEAST_SPEED, 1.0);
        let is_changed = (stretch - 1.0).abs() > 1e-6;
        if is_changed {
            self.speed /= stretch;
            for at in [&mut self.due, &mut self.grows_at].into_iter().filter(|at| **at > now) {
                *at = now + (*at - now).mul_f64(stretch);
            }
        }
        is_changed
    }
}
