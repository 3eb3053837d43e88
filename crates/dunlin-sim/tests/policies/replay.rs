//! A replay in a line or two.

use std::sync::Arc;

use dunlin_core::{MilliCpus, Settings};
use dunlin_sim::generate::{self, Arrivals, Mix};
use dunlin_sim::metrics::Metrics;
use dunlin_sim::replay::{Size, replay};
use dunlin_sim::trace::{ReadOptions, Trace};

/// Messages take no time, unless a setting says so.
#[derive(Clone)]
pub(crate) struct Replay {
    pub(crate) trace: Arc<Trace>,
    pub(crate) size: Size,
    pub(crate) settings: Settings,
}

/// Each row is `submit,tasks,cpus,runtime,estimate`.
pub(crate) fn jobs(rows: &[&str]) -> Replay {
    text(format!("submit,tasks,cpus,runtime,estimate\n{}", rows.join("\n")).as_bytes())
}

pub(crate) fn text(text: &[u8]) -> Replay {
    let trace = Arc::new(Trace::read(text, ReadOptions::default()).unwrap());
    let size = Size { workers: 1, cpus: MilliCpus::ONE, mem: None, gpus: 0 };
    Replay { trace, size, settings: Settings::default() }.with("sim.delay=0")
}

pub(crate) fn mixed(jobs: u32, cpus: u32, task_seconds: (f64, f64)) -> Replay {
    let [short, long] = [task_seconds.0, task_seconds.1].map(std::time::Duration::from_secs_f64);
    let (mix, mut out) =
        (Mix { long_share: "10%".parse().unwrap(), short, long, tasks: 10 }, Vec::new());
    generate::mixed(Arrivals { jobs, load: 0.9, cpus, seed: 1 }, mix, &mut out).unwrap();
    text(&out)
}

pub(crate) fn rigid(jobs: u32, cpus: u32) -> Replay {
    let mut out = Vec::new();
    generate::rigid(Arrivals { jobs, load: 0.9, cpus, seed: 1 }, &mut out).unwrap();
    text(&out)
}

impl Replay {
    pub(crate) fn on(mut self, workers: u32, cpus: u64) -> Self {
        (self.size.workers, self.size.cpus) = (workers, MilliCpus(cpus * 1000));
        self
    }

    pub(crate) fn with(mut self, settings: &str) -> Self {
        for (key, value) in settings.split(' ').filter_map(|it| it.split_once('=')) {
            self.settings.set(key, value).unwrap();
        }
        self
    }

    /// Each job's start and finish, in seconds.
    pub(crate) fn spans(&self) -> Vec<(f64, f64)> {
        let spans = replay(&self.trace, &self.size.into(), &self.settings, 1, || ()).unwrap().spans;
        spans
            .iter()
            .flatten()
            .map(|it| (it.start.0 as f64 / 1e6, it.finish.0 as f64 / 1e6))
            .collect()
    }

    pub(crate) fn starts(&self) -> Vec<f64> {
        self.spans().into_iter().map(|(start, _)| start).collect()
    }

    pub(crate) fn metrics(&self) -> Metrics {
        let replayed = replay(&self.trace, &self.size.into(), &self.settings, 1, || ()).unwrap();
        Metrics::of(
            &self.trace,
            &self.size.into(),
            &replayed,
            self.settings.rules.hawk.cutoff,
            &self.settings,
        )
    }
}
