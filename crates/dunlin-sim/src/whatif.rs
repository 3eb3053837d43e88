//! A cluster's own history, replayed as it was and with changes, beside what really happened.
//!
//! A job is judged if the trace has its real finish. The others are replayed too, since they took room.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use dunlin_core::{Bytes, MilliCpus, Settings, UserId};
use rayon::prelude::*;
use serde::Serialize;

use crate::metrics::{Completion, Distribution, between, is_for_reserve};
use crate::replay::{Fleet, Replayed, Span, replay};
use crate::sweep::{MAX_RUNS, SweepError};
use crate::trace::{Trace, TraceJob};

/// How far the unchanged replay's p50 and p90 may be from the real ones, for it to match.
pub const TOLERANCE: f64 = 0.1;
/// On a small, busy cluster, one probe or one millisecond can change who waits for minutes. So each
/// scenario is replayed with another seed and each of these factors on its delay, and the middle one counts.
const DRAWS: [f64; 5] = [1.0, 0.8, 0.9, 1.1, 1.2];
/// A longer history evens out by itself, and gets only the first.
const MOST_TASKS_TO_REDRAW: u64 = 200_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Workers(u32),
    /// These two are each worker's.
    Cpus(MilliCpus),
    Mem(Bytes),
    Setting(String, String),
}

pub struct Question {
    /// These two are the cluster as it is.
    pub fleet: Fleet,
    pub settings: Settings,
    /// Each way to take one from every list is an alternative.
    pub changes: Vec<Vec<Change>>,
    pub cutoff: Duration,
    pub seed: u64,
    pub user_names: BTreeMap<UserId, String>,
}

#[derive(Debug, Serialize)]
pub struct Answer {
    pub real: Outcome,
    pub unchanged: Outcome,
    #[serde(rename = "match")]
    pub agreement: Agreement,
    pub alternatives: Vec<Outcome>,
    pub cutoff: f64,
}

/// What became of the jobs that are judged. Times are in seconds.
#[derive(Debug, Serialize)]
pub struct Outcome {
    pub changes: BTreeMap<String, String>,
    pub jobs: usize,
    /// Those that fit no worker, ran one out of memory, or depend on such a job. No figure has them.
    pub too_large: usize,
    pub completion: Completion,
    pub wait: Distribution,
    /// Of the jobs that a reserve of GPUs is, or would be, kept for.
    pub short_gpu_wait: Distribution,
    pub deadlines: usize,
    pub deadlines_met: usize,
    /// Each one's completion times.
    pub users: BTreeMap<String, Distribution>,
}

/// The errors of the unchanged replay's completion times, as shares of the real ones.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Agreement {
    pub p50_error: Option<f64>,
    pub p90_error: Option<f64>,
    pub is_close: bool,
    /// The most by which another draw's p50 or p90 differs from its own. `None` if there was no other.
    pub chance: Option<f64>,
}

struct Scenario {
    fleet: Fleet,
    settings: Settings,
    changes: BTreeMap<String, String>,
}

impl Question {
    /// Fails if any setting's value is bad, or there are too many combinations.
    pub fn check(&self) -> Result<(), SweepError> {
        self.scenarios().map(drop)
    }

    /// How many replays it takes.
    pub fn runs(&self, trace: &Trace) -> Result<usize, SweepError> {
        Ok(self.scenarios()?.len() * draws_for(trace).len())
    }

    /// `on_job_done` is called for each of the trace's jobs in each run.
    pub fn answer(
        &self,
        trace: &Trace,
        on_job_done: impl Fn() + Sync,
    ) -> Result<Answer, SweepError> {
        let scenarios = self.scenarios()?.into_par_iter().with_max_len(1);
        let drawn = scenarios.map(|scenario| self.draw(trace, &scenario, &on_job_done));
        let mut drawn = drawn.collect::<Result<Vec<_>, SweepError>>()?;
        let mut alternatives: Vec<_> = drawn.iter_mut().map(|it| it.remove(it.len() / 2)).collect();
        let unchanged = alternatives.remove(0);
        let real = self.judge(trace, trace.jobs.iter().map(|job| job.details().recorded_span()));
        let agreement = Agreement::of(&real, &unchanged, &drawn[0]);
        Ok(Answer { real, unchanged, agreement, alternatives, cutoff: self.cutoff.as_secs_f64() })
    }

    /// In the order of their mean completion times.
    fn draw(
        &self,
        trace: &Trace,
        Scenario { fleet, settings, changes }: &Scenario,
        on_job_done: &(impl Fn() + Sync),
    ) -> Result<Vec<Outcome>, SweepError> {
        let play = |(number, factor): (usize, &f64)| {
            let (mut settings, seed) = (settings.clone(), self.seed.wrapping_add(number as u64));
            settings.sim.delay = settings.sim.delay.mul_f64(*factor);
            let Replayed { mut spans, out_of_memory, .. } =
                replay(trace, fleet, &settings, seed, on_job_done)?;
            // To be killed is not to finish early.
            out_of_memory.iter().for_each(|job| spans[job.0 as usize] = None);
            Ok(Outcome { changes: changes.clone(), ..self.judge(trace, spans) })
        };
        let outcomes = draws_for(trace).par_iter().enumerate().map(play);
        let mut outcomes = outcomes.collect::<Result<Vec<_>, SweepError>>()?;
        let mean = |outcome: &Outcome| outcome.completion.all.mean.unwrap_or(0.0);
        outcomes.sort_by(|a, b| mean(a).total_cmp(&mean(b)));
        Ok(outcomes)
    }

    /// The first changes nothing.
    fn scenarios(&self) -> Result<Vec<Scenario>, SweepError> {
        let alternatives = self.changes.iter().map(Vec::len).fold(1, usize::saturating_mul);
        if alternatives >= MAX_RUNS {
            return Err(SweepError::TooManyRuns);
        }
        let mut combinations = vec![Vec::new()];
        for list in &self.changes {
            let extend =
                |chosen: Vec<_>| list.iter().map(move |change| [&chosen[..], &[change]].concat());
            combinations = combinations.into_iter().flat_map(extend).collect();
        }
        combinations.retain(|changes| !changes.is_empty());
        [Vec::new()].iter().chain(&combinations).map(|changes| self.with(changes)).collect()
    }

    fn with(&self, changes: &[&Change]) -> Result<Scenario, SweepError> {
        let (mut fleet, mut settings) = (self.fleet.clone(), self.settings.clone());
        for change in changes {
            match change {
                Change::Workers(workers) => fleet.workers = *workers,
                Change::Cpus(cpus) => fleet.set_cpus(*cpus),
                Change::Mem(mem) => fleet.set_mem(*mem),
                Change::Setting(key, value) => {
                    settings.set(key, value)?;
                    if key == "worker.gpu_reserve" {
                        fleet.set_gpu_reserve(settings.worker.gpu_reserve);
                    }
                }
            }
        }
        Ok(Scenario { fleet, settings, changes: changes.iter().map(|it| it.label()).collect() })
    }

    fn judge(&self, trace: &Trace, spans: impl IntoIterator<Item = Option<Span>>) -> Outcome {
        let is_judged = |(job, _): &(&TraceJob, _)| job.details().recorded_span().is_some();
        let judged: Vec<_> = trace.jobs.iter().zip(spans).filter(is_judged).collect();
        let ran = || judged.iter().filter_map(|(job, span)| Some((*job, (*span)?)));
        let (mut by_length, mut by_user) = ([Vec::new(), Vec::new()], BTreeMap::<_, Vec<_>>::new());
        for (job, span) in ran() {
            let completion = between(job.submit, span.finish);
            by_length[usize::from(trace.is_long(job, self.cutoff))].push(completion);
            by_user.entry(job.origin.user).or_default().push(completion);
        }
        let all = Distribution::of(by_length.concat());
        let [short, long] = by_length.map(Distribution::of);
        let wait = |(job, span): (&TraceJob, Span)| between(job.submit, span.start);
        let is_met = |(job, span): &(&TraceJob, Span)| Some(span.finish) <= job.details().deadline;
        let named =
            |(user, times)| Some((self.user_names.get(&user)?.clone(), Distribution::of(times)));
        Outcome {
            changes: BTreeMap::new(),
            jobs: all.count,
            too_large: judged.len() - all.count,
            completion: Completion { all, short, long },
            wait: Distribution::of(ran().map(wait).collect()),
            short_gpu_wait: Distribution::of(
                ran()
                    .filter(|(job, _)| is_for_reserve(job, self.settings.rules.gpu))
                    .map(wait)
                    .collect(),
            ),
            deadlines: judged.iter().filter(|(job, _)| job.details().deadline.is_some()).count(),
            deadlines_met: ran().filter(is_met).count(),
            users: by_user.into_iter().filter_map(named).collect(),
        }
    }
}

impl Change {
    fn label(&self) -> (String, String) {
        let (key, value): (&str, &dyn fmt::Display) = match self {
            Self::Workers(workers) => ("workers", workers),
            Self::Cpus(cpus) => ("cpus", cpus),
            Self::Mem(mem) => ("mem", mem),
            Self::Setting(key, value) => (key, value),
        };
        (key.into(), value.to_string())
    }
}

impl Agreement {
    fn of(real: &Outcome, replayed: &Outcome, other_draws: &[Outcome]) -> Self {
        let [p50_error, p90_error] = differences(replayed, real);
        let are_small = [p50_error, p90_error]
            .iter()
            .all(|error| error.is_some_and(|it| it.abs() <= TOLERANCE));
        let by_chance = other_draws.iter().flat_map(|other| differences(other, replayed));
        Self {
            p50_error,
            p90_error,
            is_close: are_small && replayed.too_large == 0,
            chance: by_chance.flatten().map(f64::abs).reduce(f64::max),
        }
    }
}

/// Of the p50 and p90 completion times, as shares of those of `base`.
fn differences(outcome: &Outcome, base: &Outcome) -> [Option<f64>; 2] {
    let (own, base) = (&outcome.completion.all, &base.completion.all);
    [own.p50.zip(base.p50), own.p90.zip(base.p90)]
        .map(|pair| pair.map(|(own, base)| own / base - 1.0).filter(|it| it.is_finite()))
}

fn draws_for(trace: &Trace) -> &'static [f64] {
    let tasks: u64 = trace.jobs.iter().map(|job| u64::from(job.tasks)).sum();
    if tasks <= MOST_TASKS_TO_REDRAW { &DRAWS } else { &DRAWS[..1] }
}
