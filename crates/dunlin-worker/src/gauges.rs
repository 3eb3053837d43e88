//! What the tasks are using just now, for people to see.
//!
//! Samples come at their own pace, and short tasks have none. So each task's CPU time is carried
//! forward from its last sample, and put right at its next or at its exit.

use std::collections::BTreeMap;
use std::time::Duration;

use dunlin_api::protocol::wire;
use dunlin_core::{AttemptId, Bytes, Instant, Load, MilliCpus};

const PERIOD: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Gauges {
    attempts: BTreeMap<AttemptId, Gauge>,
    /// When this period began, unless the last reading was of nothing and nothing has started since.
    since: Option<Instant>,
    /// In this period, by the attempts that have exited.
    exited_cpu_seconds: f64,
    /// Of the last period.
    pub(crate) latest: wire::Gauges,
}

#[derive(Default)]
struct Gauge {
    /// These two are as of the last sample.
    at: Instant,
    cpu_seconds: f64,
    cpus: f64,
    mem: Bytes,
    /// The CPU time that earlier readings have counted.
    counted: f64,
    /// If so, its first sample only says how much CPU time it had by then.
    is_inherited: bool,
}

impl Gauges {
    pub(crate) fn due(&self) -> Option<Instant> {
        self.since.map(|since| since + PERIOD)
    }

    pub(crate) fn note_start(&mut self, now: Instant, attempt: AttemptId) {
        self.since.get_or_insert(now);
        self.attempts.insert(attempt, Gauge { at: now, ..Gauge::default() });
    }

    pub(crate) fn inherit(&mut self, now: Instant, attempt: AttemptId) {
        self.note_start(now, attempt);
        self.attempts.entry(attempt).and_modify(|gauge| gauge.is_inherited = true);
    }

    pub(crate) fn note_sample(
        &mut self,
        now: Instant,
        attempt: AttemptId,
        cpu_time: Duration,
        mem: Bytes,
    ) {
        let Some(gauge) = self.attempts.get_mut(&attempt).filter(|gauge| gauge.at < now) else {
            return;
        };
        if std::mem::take(&mut gauge.is_inherited) {
            (gauge.cpu_seconds, gauge.counted) = (cpu_time.as_secs_f64(), cpu_time.as_secs_f64());
        }
        gauge.cpus = (cpu_time.as_secs_f64() - gauge.cpu_seconds) / (now - gauge.at).as_secs_f64();
        (gauge.at, gauge.cpu_seconds, gauge.mem) = (now, cpu_time.as_secs_f64(), mem);
    }

    pub(crate) fn note_exit(&mut self, attempt: AttemptId, cpu_time: Option<Duration>) {
        if let Some((gauge, cpu_time)) =
            self.attempts.remove(&attempt).filter(|it| !it.is_inherited).zip(cpu_time)
        {
            self.exited_cpu_seconds += cpu_time.as_secs_f64() - gauge.counted;
        }
    }

    /// Ends the period.
    pub(crate) fn read(&mut self, now: Instant, predicted_peak: Option<Load>) {
        let period = (now - self.since.unwrap_or(now)).as_secs_f64().max(1e-3);
        let load = |cpus: f64, mem| Load { cpus: MilliCpus((cpus * 1000.0).round() as u64), mem };
        let (mut cpu_seconds, mut mem) = (std::mem::take(&mut self.exited_cpu_seconds), Bytes(0));
        let mut attempts = Vec::new();
        for (attempt, gauge) in &mut self.attempts {
            let by_now = gauge.cpu_seconds + gauge.cpus * (now - gauge.at).as_secs_f64();
            cpu_seconds += by_now - std::mem::replace(&mut gauge.counted, by_now);
            mem.0 += gauge.mem.0;
            let used = Some(load(gauge.cpus, gauge.mem).into());
            attempts.push(wire::AttemptLoad { attempt: Some((*attempt).into()), used });
        }
        self.since = (cpu_seconds > 0.0 || !attempts.is_empty()).then_some(now);
        let used = Some(load(cpu_seconds / period, mem).into());
        self.latest = wire::Gauges {
            used,
            predicted_peak: predicted_peak.map(Into::into),
            attempts,
            gpus: Vec::new(),
        };
    }
}

#[cfg(test)]
mod tests {
    use dunlin_core::{JobId, TaskIndex};

    use super::*;

    #[test]
    fn long_tasks_and_unsampled_ones_count_alike_and_an_idle_worker_falls_silent() {
        let at = |seconds: u64| Instant(seconds * 1_000_000);
        let [long, brief] =
            [1, 2].map(|job| AttemptId { job: JobId(job), task: TaskIndex(0), number: 1 });
        let mut gauges = Gauges::default();
        let read = |gauges: &mut Gauges, seconds| {
            gauges.read(at(seconds), None);
            gauges.latest.used.unwrap().milli_cpus
        };
        [long, brief].into_iter().for_each(|attempt| gauges.note_start(at(0), attempt));
        gauges.note_sample(at(1), long, Duration::from_secs(1), Bytes(5));
        gauges.note_exit(brief, Some(Duration::from_millis(1500)));
        assert_eq!(read(&mut gauges, 3), 1500);
        gauges.note_exit(long, Some(Duration::from_millis(3600)));
        assert_eq!([read(&mut gauges, 6), read(&mut gauges, 9)], [200, 0]);
        assert_eq!(gauges.due(), None);
    }
}
