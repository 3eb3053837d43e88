//! Scoring peak predictors on a usage file. No task is moved: each prediction is only held against
//! what the machine's tasks then went on to use.

mod play;
mod slots;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use dunlin_core::units::{ParseError, show_duration};
use dunlin_core::{Method, Resource, Score, Settings};
use rayon::prelude::*;
use serde::Serialize;

pub use self::play::Point;
use self::play::{Played, play};
use self::slots::Slots;
use crate::metrics::Distribution;
use crate::sweep::{MAX_RUNS, SweepError, Variant};
use crate::trace::UsageFile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Predictor {
    /// It sees the future.
    Oracle,
    Online(Method),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Figures {
    /// Those that were scored, over all the machines.
    pub slots: u64,
    pub violation_rate: Option<f64>,
    pub severity: Option<f64>,
    pub savings: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct MachineFigures {
    pub machine: String,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Clone, Debug, Serialize)]
pub struct PeakRun {
    pub predictor: String,
    pub resource: Resource,
    /// What `--set` gave, as it was typed.
    pub settings: BTreeMap<String, String>,
    #[serde(flatten)]
    pub pooled: Figures,
    /// In order of name.
    pub machines: Vec<MachineFigures>,
    #[serde(skip)]
    pub labels: Vec<(String, String)>,
    /// Of the machine that is shown.
    #[serde(skip)]
    pub over_time: Vec<Point>,
    #[serde(skip)]
    pub had_warm_tasks: bool,
}

/// Every combination of settings and predictors.
#[derive(Clone, Debug)]
pub struct Study {
    pub resource: Resource,
    pub settings: Settings,
    /// Each key with the values that it takes in turn.
    pub overrides: Vec<(String, Vec<String>)>,
    pub predictors: Vec<Predictor>,
}

#[derive(Debug, thiserror::Error)]
pub enum StudyError {
    #[error(transparent)]
    Sweep(#[from] SweepError),
    #[error(
        "the file covers {0}, and the first and last {1} are not scored, which leaves nothing; \
         lower sim.trim and overcommit.horizon"
    )]
    NothingToScore(String, String),
    #[error("{0} is {1}, which is not from 1 to 20000 slots of {2}; change it or the slot")]
    Window(&'static str, String, String),
}

impl Study {
    /// It fails if any setting's value is bad.
    pub fn variants(&self) -> Result<Vec<Variant>, StudyError> {
        let counts = self.overrides.iter().map(|(_, values)| values.len());
        if counts.fold(self.predictors.len(), usize::saturating_mul) > MAX_RUNS {
            return Err(SweepError::TooManyRuns.into());
        }
        let variants = Variant::overriding(vec![Variant::new(&self.settings)], &self.overrides)?;
        for it in variants.iter().map(|variant| variant.settings.rules.overcommit) {
            let windows = [
                ("overcommit.warm_up", it.warm_up),
                ("overcommit.history", it.history),
                ("overcommit.horizon", it.horizon),
            ];
            for (key, span) in windows {
                if !(it.slot..=it.slot * it.slots_in(span) as u32).contains(&span) {
                    return Err(StudyError::Window(
                        key,
                        show_duration(span),
                        show_duration(it.slot),
                    ));
                }
            }
        }
        Ok(variants)
    }

    /// The runs come by variant, and then by predictor. The file's first resource is scored, and
    /// the machine at the place `shown` is kept over time.
    pub fn run(&self, file: &UsageFile, shown: Option<usize>) -> Result<Vec<PeakRun>, StudyError> {
        let mut runs = Vec::new();
        let slot = |variant: &Variant| variant.settings.rules.overcommit.slot;
        for variants in self.variants()?.chunk_by(|a, b| slot(a) == slot(b)) {
            let slots = Slots::of(file, slot(&variants[0]));
            let plans =
                variants.iter().flat_map(|it| self.predictors.iter().map(move |p| (it, *p)));
            let run = |(variant, predictor): (&Variant, Predictor)| {
                let played = play(&slots, file.machines.len(), &variant.settings, predictor, shown);
                let run = self.sum_up(file, variant, predictor, played);
                (run.pooled.slots > 0).then_some(run).ok_or_else(|| {
                    let covered = slots.span().end - slots.span().start;
                    let [covered, trim] = [covered, variant.settings.sim.trim].map(show_duration);
                    StudyError::NothingToScore(covered, trim)
                })
            };
            let plans: Vec<_> = plans.collect();
            runs.extend(plans.into_par_iter().map(run).collect::<Result<Vec<_>, _>>()?);
        }
        Ok(runs)
    }

    fn sum_up(
        &self,
        file: &UsageFile,
        variant: &Variant,
        predictor: Predictor,
        played: Played,
    ) -> PeakRun {
        let figures = |score: Score| Figures {
            slots: (score.seconds / variant.settings.rules.overcommit.slot.as_secs_f64()).round()
                as u64,
            violation_rate: score.violation_rate(),
            severity: score.severity(),
            savings: score.savings(),
        };
        let by_name: BTreeMap<_, _> = file.machines.iter().zip(played.scores).collect();
        let mut pooled = Score::default();
        by_name.values().for_each(|score| pooled += *score);
        let of_machine = |(name, score): (&String, Score)| MachineFigures {
            machine: name.clone(),
            figures: figures(score),
        };
        PeakRun {
            predictor: predictor.to_string(),
            resource: self.resource,
            settings: variant.overrides.clone(),
            pooled: figures(pooled),
            machines: by_name.into_iter().map(of_machine).collect(),
            labels: variant.labels.clone(),
            over_time: played.over_time,
            had_warm_tasks: played.had_warm_tasks,
        }
    }
}

impl PeakRun {
    pub fn across_machines(&self, of: fn(&Figures) -> Option<f64>) -> Distribution {
        Distribution::of(self.machines.iter().filter_map(|it| of(&it.figures)).collect())
    }
}

impl FromStr for Predictor {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let is_oracle = text.trim().eq_ignore_ascii_case("oracle");
        if is_oracle { Ok(Self::Oracle) } else { text.parse().map(Self::Online) }
    }
}

impl fmt::Display for Predictor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Oracle => f.write_str("oracle"),
            Self::Online(method) => method.fmt(f),
        }
    }
}
