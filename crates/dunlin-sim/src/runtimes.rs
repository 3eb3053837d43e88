//! Scoring runtime predictors: on a trace as its jobs come, or on a table after training on another.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use dunlin_core::{
    Classes, Features, Instant, JobSpec, MAX_FEATURED_RUNS, Origin, Predictor, Resources,
};
use serde::Serialize;

use crate::metrics::Distribution;
use crate::trace::{RuntimeTable, Trace, TraceJob};

/// The first of this many parts of a trace is only learned from.
const WARM_UP_PARTS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// What a server does.
    Auto,
    /// The poster's Gaussian process, with no calibration.
    Gp,
    /// The time limit.
    Request,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Scores {
    pub predictor: Method,
    #[serde(flatten)]
    pub score: Score,
    /// Jobs with no time limit, if the trace has some with one too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub without_request: Option<Score>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Score {
    pub jobs: usize,
    /// The share that stayed within their bounds. A job that was given none didn't.
    pub coverage: Option<f64>,
    /// The median of `ratio`.
    pub tightness: Option<f64>,
    /// Bound over runtime, for the jobs that were given a bound.
    pub ratio: Distribution,
}

impl Score {
    fn of(ratios: Vec<Option<f64>>) -> Self {
        let (jobs, covered) = (ratios.len(), ratios.iter().filter(|it| **it >= Some(1.0)).count());
        let ratio = Distribution::of(ratios.into_iter().flatten().collect());
        let coverage = (jobs > 0).then(|| covered as f64 / jobs as f64);
        Self { jobs, coverage, tightness: ratio.p50, ratio }
    }
}

/// Each job sees only those that had ended when it came: in the log, or if they had not waited.
/// A job is scored by its longest task.
pub fn online(trace: &Trace, method: Method) -> Scores {
    let (mut predictor, mut ends) = (Predictor::default(), BinaryHeap::new());
    let mut told = Vec::with_capacity(trace.jobs.len());
    let (mut limited, mut unlimited) = (Vec::new(), Vec::new());
    for (place, job) in trace.jobs.iter().enumerate() {
        while let Some(&Reverse((end, ended, runtime))) = ends.peek()
            && end <= job.submit
        {
            ends.pop();
            let spec = method.spec_of(&trace.jobs[ended]);
            let classes = Classes::of(&spec);
            if let Some(prediction) = told[ended] {
                predictor.judge(prediction, spec.time_limit.is_some(), runtime, true);
            }
            predictor.learn(end, &classes, runtime, true, None);
            predictor.leave(&classes);
        }
        fit(&mut predictor);

        let runtime = Duration::from_micros(trace.runtimes_us(job).max().unwrap_or(0));
        let classes = Classes::of(&method.spec_of(job));
        told.push(predictor.predict(job.submit, &classes, job.time_limit));
        if place >= trace.jobs.len() / WARM_UP_PARTS {
            let bound = method.bound(&predictor, job.submit, &classes, job.time_limit);
            let scored = if job.time_limit.is_some() { &mut limited } else { &mut unlimited };
            scored.push(bound.map(|bound| ratio(bound, runtime)));
        }
        predictor.admit(&classes);
        ends.push(Reverse((job.logged_start.unwrap_or(job.submit) + runtime, place, runtime)));
    }
    if limited.is_empty() {
        std::mem::swap(&mut limited, &mut unlimited);
    }
    let without_request = (!unlimited.is_empty()).then(|| Score::of(unlimited));
    Scores { predictor: method, score: Score::of(limited), without_request }
}

/// Of more rows than a server would keep, it learns from that many, evenly spaced.
pub fn held_out(train: &RuntimeTable, test: &RuntimeTable, method: Method) -> Scores {
    let classes_of = |features: &Features| {
        let origin = Origin { class: Some(0), command: Some(0), ..Origin::default() };
        let spec = JobSpec::new(1, Resources::cpus(1));
        Classes::of(&JobSpec { origin, features: features.clone(), ..spec })
    };
    let mut predictor = Predictor::default();
    let kept = train.rows.len().min(MAX_FEATURED_RUNS);
    for (features, runtime) in (0..kept).map(|nth| &train.rows[nth * train.rows.len() / kept]) {
        predictor.learn(Instant(0), &classes_of(features), *runtime, true, None);
    }
    fit(&mut predictor);
    let score = |(features, runtime): &(Features, Duration)| {
        Some(ratio(method.bound(&predictor, Instant(0), &classes_of(features), None)?, *runtime))
    };
    let score = Score::of(test.rows.iter().map(score).collect());
    Scores { predictor: method, score, without_request: None }
}

fn fit(predictor: &mut Predictor) {
    while let Some(request) = predictor.next_fit() {
        predictor.handle_fit(request.run());
    }
}

fn ratio(bound: Duration, runtime: Duration) -> f64 {
    bound.div_duration_f64(runtime.max(Duration::from_micros(1)))
}

impl Method {
    pub const ALL: [Self; 3] = [Self::Auto, Self::Gp, Self::Request];

    /// A trace's own estimates are left out, since for some formats they are the truth. A trace has
    /// no features, so the Gaussian process gets the time limit beside the CPUs, which it always has.
    fn spec_of(self, job: &TraceJob) -> JobSpec {
        let request = Resources { cpus: job.cpus, mem: job.mem, ..Resources::default() };
        let spec =
            JobSpec { origin: job.origin, time_limit: job.time_limit, ..JobSpec::new(1, request) };
        match self {
            Self::Auto | Self::Request => spec,
            Self::Gp => JobSpec {
                origin: Origin { class: Some(0), ..job.origin },
                features: match job.time_limit {
                    Some(limit) => Features::default().with("limit", limit.as_secs_f64()),
                    None => Features::default().with("unlimited", "yes"),
                },
                ..spec
            },
        }
    }

    fn bound(
        self,
        predictor: &Predictor,
        now: Instant,
        classes: &Classes,
        limit: Option<Duration>,
    ) -> Option<Duration> {
        match self {
            Self::Auto => Some(predictor.predict(now, classes, limit)?.bound),
            Self::Gp => predictor.uncalibrated_bound(classes).into_iter().chain(limit).min(),
            Self::Request => limit,
        }
    }
}

impl FromStr for Method {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named =
            Self::ALL.into_iter().find(|it| it.to_string().eq_ignore_ascii_case(text.trim()));
        named.ok_or("choose from auto, gp and request")
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
