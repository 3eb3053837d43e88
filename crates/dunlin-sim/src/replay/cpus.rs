//! One worker's CPUs, shared by weight as the kernel shares them between cgroups.
//!
//! Every task is taken to keep all its CPUs busy, which is the worst case for the express lane.

use dunlin_core::{AttemptId, Instant, MilliCpus, WEIGHT_RATIO};
use smallvec::SmallVec;

#[derive(Clone, Debug)]
struct Process {
    attempt: AttemptId,
    cpus: MilliCpus,
    yields: bool,
    /// At full speed.
    left_us: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Cpus {
    capacity: MilliCpus,
    processes: SmallVec<[Process; 2]>,
    /// The speed of a task that doesn't yield and of one that does, from `since` on.
    speeds: [f64; 2],
    since: Instant,
    /// When the next one ends, and its place.
    next: Option<(Instant, usize)>,
    /// The thousandths of a CPU in use, as of the last [`share`](Self::share).
    pub(super) busy: u64,
}

impl Cpus {
    pub(super) fn new(capacity: MilliCpus) -> Self {
        Self {
            capacity,
            processes: SmallVec::new(),
            speeds: [1.0; 2],
            since: Instant(0),
            next: None,
            busy: 0,
        }
    }

    /// Call this before any change, and [`share`](Self::share) after.
    pub(super) fn advance(&mut self, now: Instant) {
        let span_us = (now.0 - self.since.0) as f64;
        for process in &mut self.processes {
            process.left_us -= span_us * self.speeds[usize::from(process.yields)];
        }
        self.since = now;
    }

    pub(super) fn start(&mut self, attempt: AttemptId, cpus: MilliCpus, runtime_us: u64) {
        self.processes.push(Process { attempt, cpus, yields: false, left_us: runtime_us as f64 });
    }

    pub(super) fn set_yielding(&mut self, attempt: AttemptId, yields: bool) {
        self.processes
            .iter_mut()
            .filter(|it| it.attempt == attempt)
            .for_each(|it| it.yields = yields);
    }

    pub(super) fn take_ended(&mut self, now: Instant) -> Option<AttemptId> {
        let (_, place) = self.next.take_if(|(due, _)| *due == now)?;
        Some(self.processes.swap_remove(place).attempt)
    }

    /// Returns the next task to end and when, if that time is new.
    pub(super) fn share(&mut self) -> Option<(Instant, AttemptId)> {
        let (mut asked, mut first) = ([0; 2], [(f64::INFINITY, 0); 2]);
        for (place, process) in self.processes.iter().enumerate() {
            let kind = usize::from(process.yields);
            asked[kind] += process.cpus.0;
            if process.left_us < first[kind].0 {
                first[kind] = (process.left_us, place);
            }
        }
        self.busy = self.capacity.0.min(asked[0] + asked[1]);
        self.speeds = speeds(self.capacity.0 as f64, asked.map(|cpus| cpus as f64));

        let due = |kind: usize| {
            let (left_us, place) = first[kind];
            (Instant(self.since.0 + (left_us / self.speeds[kind] + 0.5) as u64), place)
        };
        let next = (0..2).filter(|kind| asked[*kind] > 0).map(due).min();
        let old = std::mem::replace(&mut self.next, next);
        let (due, place) = next.filter(|(due, _)| old.is_none_or(|(old, _)| old != *due))?;
        Some((due, self.processes[place].attempt))
    }
}

/// What a task can't use of its share goes to the others.
fn speeds(capacity: f64, [plain, yielding]: [f64; 2]) -> [f64; 2] {
    if plain + yielding <= capacity {
        return [1.0; 2];
    }
    let ratio = WEIGHT_RATIO as f64;
    match capacity / (plain + yielding / ratio) {
        speed if speed <= 1.0 => [speed, speed / ratio],
        _ => [1.0, (capacity - plain) / yielding],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpus_are_split_ten_to_one_and_none_is_left_idle() {
        let hundredths = |capacity, asked| speeds(capacity, asked).map(|it| (it * 100.0).round());
        assert_eq!(hundredths(1.0, [1.0, 1.0]), [91.0, 9.0]);
        assert_eq!(hundredths(8.0, [1.0, 8.0]), [100.0, 88.0]);
        assert_eq!(hundredths(2.0, [3.0, 0.0])[0], 67.0);
    }
}
