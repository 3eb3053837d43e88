//! Every combination of sizes, settings, policies and seeds, replayed on all cores.

use std::collections::BTreeMap;
use std::time::Duration;

use dunlin_core::units::micros;
use dunlin_core::{Bytes, MilliCpus, Policy, Settings, SettingsError};
use rayon::prelude::*;
use serde::Serialize;

use crate::metrics::Metrics;
use crate::replay::{Fleet, Size, Span, Stuck, replay};
use crate::trace::Trace;

pub const MAX_RUNS: usize = 10_000;
/// Where a trace has usage, each task is looked at in each slot of its life.
const MAX_SAMPLES: u64 = 1_000_000_000;
/// How many jobs end between two reports of progress.
const PROGRESS_STEP: u64 = 256;

/// None of the lists is empty, apart from `overrides`.
#[derive(Clone, Debug)]
pub struct Sweep {
    pub workers: Vec<u32>,
    pub cpus: Vec<MilliCpus>,
    pub mem: Vec<Option<Bytes>>,
    pub gpus: Vec<u16>,
    pub settings: Settings,
    /// Each key with the values that it takes in turn.
    pub overrides: Vec<(String, Vec<String>)>,
    pub policies: Vec<Policy>,
    pub seeds: Vec<u64>,
    /// What the report calls long, if that is not to follow `hawk.cutoff`.
    pub cutoff: Option<Duration>,
    /// Whether to keep each job's times.
    pub keeps_spans: bool,
}

/// A cluster and its settings, on which each policy is run with each seed.
#[derive(Clone, Debug)]
pub struct Variant {
    pub size: Size,
    pub settings: Settings,
    pub(crate) overrides: BTreeMap<String, String>,
    /// The sizes and settings in which it differs from other variants.
    pub labels: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Run {
    pub policy: Policy,
    pub seed: u64,
    pub workers: u32,
    pub cpus: f64,
    pub mem: Option<u64>,
    pub worker_gpus: u16,
    /// What `--set` gave, as it was typed.
    pub settings: BTreeMap<String, String>,
    pub cutoff: f64,
    #[serde(flatten)]
    pub metrics: Metrics,
    #[serde(skip)]
    pub labels: Vec<(String, String)>,
    /// For each of the trace's jobs, if they were kept.
    #[serde(skip)]
    pub spans: Vec<Option<Span>>,
}

#[derive(Debug, thiserror::Error)]
pub enum SweepError {
    #[error(transparent)]
    Setting(#[from] SettingsError),
    #[error("these lists make more than {MAX_RUNS} runs; shorten them")]
    TooManyRuns,
    #[error(
        "no job fits with --workers {} --cpus {}{}; make the cluster larger",
        .0.workers, .0.cpus, .0.mem.map_or(String::new(), |mem| format!(" --mem {mem}"))
    )]
    NothingFits(Size),
    #[error("its tasks' use would be sampled over {MAX_SAMPLES} times; raise overcommit.slot")]
    TooManySamples,
    #[error(transparent)]
    Stuck(#[from] Stuck),
    #[error("cannot start the threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
}

impl Variant {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            size: Size { workers: 1, cpus: MilliCpus::ONE, mem: None, gpus: 0 },
            settings: settings.clone(),
            overrides: BTreeMap::new(),
            labels: Vec::new(),
        }
    }

    fn fleet(&self) -> Fleet {
        let mut fleet = Fleet::from(self.size);
        fleet.set_gpu_reserve(self.settings.worker.gpu_reserve);
        fleet
    }

    /// Makes of each variant one for each combination of the keys' values.
    pub(crate) fn overriding(
        mut variants: Vec<Self>,
        overrides: &[(String, Vec<String>)],
    ) -> Result<Vec<Self>, SweepError> {
        for (key, values) in overrides {
            variants = vary(variants, key, values, |variant, value| {
                variant.settings.set(key, value)?;
                variant.overrides.insert(key.clone(), value.clone());
                Ok(value.clone())
            })?;
        }
        Ok(variants)
    }
}

impl Sweep {
    /// The last list varies fastest. It fails if any setting's value is bad.
    pub fn variants(&self) -> Result<Vec<Variant>, SweepError> {
        if self.runs() > MAX_RUNS {
            return Err(SweepError::TooManyRuns);
        }
        let mut variants = vec![Variant::new(&self.settings)];
        variants = vary(variants, "workers", &self.workers, |variant, workers| {
            variant.size.workers = *workers;
            Ok(workers.to_string())
        })?;
        variants = vary(variants, "cpus", &self.cpus, |variant, cpus| {
            variant.size.cpus = *cpus;
            Ok(cpus.to_string())
        })?;
        variants = vary(variants, "mem", &self.mem, |variant, mem| {
            variant.size.mem = *mem;
            Ok(mem.unwrap_or_default().to_string())
        })?;
        variants = vary(variants, "gpus", &self.gpus, |variant, gpus| {
            variant.size.gpus = *gpus;
            Ok(gpus.to_string())
        })?;
        Variant::overriding(variants, &self.overrides)
    }

    pub fn runs(&self) -> usize {
        let sizes = [self.workers.len(), self.cpus.len(), self.mem.len(), self.gpus.len()];
        let settings = self.overrides.iter().map(|(_, values)| values.len());
        let lists =
            sizes.into_iter().chain(settings).chain([self.policies.len(), self.seeds.len()]);
        lists.fold(1, usize::saturating_mul)
    }

    /// The runs come by variant, then by policy, then by seed, however many threads there are.
    /// `on_progress` is told of jobs as they end, out of the trace's jobs times the runs.
    pub fn run(
        &self,
        trace: &Trace,
        threads: Option<usize>,
        on_progress: impl Fn(u64) + Sync,
    ) -> Result<Vec<Run>, SweepError> {
        let variants = self.variants()?;
        let mut plans = Vec::new();
        let watched = if trace.has_usage() { &trace.jobs[..] } else { &[] };
        let watched_us: u64 = watched.iter().flat_map(|job| trace.runtimes_us(job)).sum();
        for variant in &variants {
            let fleet = variant.fleet();
            if !trace.jobs.iter().any(|job| fleet.fit(job).is_some()) {
                return Err(SweepError::NothingFits(variant.size));
            }
            if watched_us / micros(variant.settings.rules.overcommit.slot) > MAX_SAMPLES {
                return Err(SweepError::TooManySamples);
            }
            for policy in &self.policies {
                plans.extend(self.seeds.iter().map(|seed| (variant, *policy, *seed)));
            }
        }
        let run =
            |(variant, policy, seed)| self.run_one(trace, variant, policy, seed, &on_progress);
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = threads.unwrap_or_else(cores).min(plans.len());
        if threads == 1 {
            return plans.into_iter().map(run).collect();
        }
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
        pool.install(|| plans.into_par_iter().with_max_len(1).map(run).collect())
    }

    fn run_one(
        &self,
        trace: &Trace,
        variant: &Variant,
        policy: Policy,
        seed: u64,
        on_progress: &impl Fn(u64),
    ) -> Result<Run, SweepError> {
        let (size, mut settings) = (variant.size, variant.settings.clone());
        settings.rules.policy = policy;
        let (fleet, mut done) = (variant.fleet(), 0);
        let replayed = replay(trace, &fleet, &settings, seed, || {
            done += 1;
            if done % PROGRESS_STEP == 0 {
                on_progress(PROGRESS_STEP);
            }
        })?;
        on_progress(done % PROGRESS_STEP);

        let cutoff = self.cutoff.unwrap_or(settings.rules.hawk.cutoff);
        Ok(Run {
            policy,
            seed,
            workers: size.workers,
            cpus: size.cpus.as_cpus(),
            mem: size.mem.map(|mem| mem.0),
            worker_gpus: size.gpus,
            settings: variant.overrides.clone(),
            cutoff: cutoff.as_secs_f64(),
            metrics: Metrics::of(trace, &fleet, &replayed, cutoff, &settings),
            labels: variant.labels.clone(),
            spans: if self.keeps_spans { replayed.spans } else { Vec::new() },
        })
    }
}

/// Makes of each variant one for each value. `apply` returns the value as a label shows it.
fn vary<T>(
    variants: Vec<Variant>,
    name: &str,
    values: &[T],
    apply: impl Fn(&mut Variant, &T) -> Result<String, SettingsError>,
) -> Result<Vec<Variant>, SettingsError> {
    let pairs =
        variants.iter().flat_map(|variant| values.iter().map(move |value| (variant, value)));
    let varied = pairs.map(|(variant, value)| {
        let mut variant = variant.clone();
        let label = apply(&mut variant, value)?;
        variant.labels.extend((values.len() > 1).then(|| (name.into(), label)));
        Ok(variant)
    });
    varied.collect()
}
