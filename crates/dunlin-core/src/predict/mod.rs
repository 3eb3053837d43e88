//! How long a task will take: its likely runtime, and a bound that 95% stay within.
//!
//! MRM (Moshref and others, 2013) uses a Gaussian process on a job's features, which is in `gp`.
//! Most jobs have none, and on cluster logs a plain rule does better: the longest of the class's
//! last runs, with a [margin](crate::margin) that learns from its own misses.

mod class;
mod features;
mod finishes;
mod fitting;
mod gp;
mod history;
mod peaks;

use std::collections::BTreeSet;
use std::time::Duration;
use std::{fmt, mem};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::class::Level;
pub use self::class::{ClassKey, Classes};
pub use self::features::Features;
pub(crate) use self::finishes::{FinishForecast, WaitingTasks};
pub use self::fitting::{FitRequest, Fitted};
use self::history::History;
pub use self::history::{MAX_FEATURED_RUNS, Run, StoredClass};
use crate::margin::{Margin, Margins};
use crate::units::scaled;
use crate::{Instant, JobId, Load, Record, TaskIndex};

/// Past this, the class that has gone longest without a run is forgotten.
const MAX_CLASSES: usize = 20_000;
/// How many whole runs each level needs.
const LEVELS: [(Level, u32, Basis); 4] = [
    (Level::Command, 1, Basis::Command),
    (Level::Request, 3, Basis::Class),
    (Level::Shape, 5, Basis::Class),
    (Level::Limit, 5, Basis::User),
];
/// A command that has run this often knows better than the model of its class.
const RUNS_OVER_MODEL: u32 = 5;
/// How fast a bound widens with the jobs that are under way, for each run that is known. A burst
/// may be something new, and all of it is predicted before the first result can say so.
const BURST_EXPONENT: f64 = 0.6;
/// However low the margin has sunk, a job that always takes the same time stays within its bound.
const LEAST_OVER_MEDIAN: f64 = 1.02;
/// A runtime this short is mostly the noise of starting a process, and sets no margin.
const NOISE: Duration = Duration::from_millis(500);

/// What a prediction rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    /// Runs of this very command.
    Command,
    /// The Gaussian process, on its features.
    Features,
    Class,
    /// Its user's other jobs with the same time limit.
    User,
    Estimate,
    TimeLimit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prediction {
    pub likely: Duration,
    pub bound: Duration,
    pub basis: Basis,
    /// How many whole runs are behind it.
    pub runs: u32,
}

#[derive(Debug, Default)]
pub struct Predictor {
    histories: FxHashMap<ClassKey, History>,
    by_last_run: BTreeSet<(Instant, ClassKey)>,
    /// How many jobs have not ended, by [`Level::Request`].
    unfinished: FxHashMap<ClassKey, u32>,
    /// The tasks that are still going, by their start.
    going: BTreeSet<(ClassKey, Instant, JobId, TaskIndex)>,
    pub(crate) margins: Margins,
    changed: BTreeSet<ClassKey>,
    /// The classes with features whose model is out of date.
    unfitted: BTreeSet<ClassKey>,
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Prediction {
    /// What the job itself says.
    pub fn stated(estimate: Option<Duration>, limit: Option<Duration>) -> Option<Self> {
        let estimate = estimate.filter(|estimate| limit.is_none_or(|limit| *estimate < limit));
        let (likely, basis) =
            estimate.map(|it| (it, Basis::Estimate)).or(limit.map(|it| (it, Basis::TimeLimit)))?;
        Some(Self { likely, bound: likely, basis, runs: 0 })
    }

    pub(crate) fn is_learned(&self) -> bool {
        self.runs > 0
    }

    fn within(self, limit: Option<Duration>) -> Self {
        let limit = limit.unwrap_or(Duration::MAX);
        Self { likely: self.likely.min(limit), bound: self.bound.min(limit), ..self }
    }
}

impl Predictor {
    /// `None` if the job has no history, no estimate and no time limit.
    pub fn predict(
        &self,
        now: Instant,
        classes: &Classes,
        limit: Option<Duration>,
    ) -> Option<Prediction> {
        let by_rule = LEVELS.into_iter().find_map(|it| self.by_rule(now, classes, it, limit));
        let knows_best = |it: &Prediction| it.basis == Basis::Command && it.runs >= RUNS_OVER_MODEL;
        let learned = by_rule.filter(knows_best).or_else(|| self.by_model(classes)).or(by_rule);
        learned.map(|it| it.within(limit)).or_else(|| self.unlearned(classes, limit))
    }

    /// As [`predict`](Self::predict), but other programs' runs are too little to promise on.
    pub(crate) fn predict_firmly(
        &self,
        now: Instant,
        classes: &Classes,
        limit: Option<Duration>,
    ) -> Option<Prediction> {
        let prediction = self.predict(now, classes, limit).filter(|it| it.basis != Basis::User);
        prediction.or_else(|| self.unlearned(classes, limit))
    }

    /// The poster's bound: the model's mean and 1.645 standard deviations, with no calibration.
    pub fn uncalibrated_bound(&self, classes: &Classes) -> Option<Duration> {
        let model = self.history(classes, Level::Featured)?.model.as_ref()?;
        Some(model.guess(&classes.features).at(gp::NORMAL_95))
    }

    /// The job is under way until [`leave`](Self::leave).
    pub fn admit(&mut self, classes: &Classes) {
        classes.key(Level::Request).inspect(|key| *self.unfinished.entry(*key).or_default() += 1);
    }

    pub fn leave(&mut self, classes: &Classes) {
        let Some(key) = classes.key(Level::Request) else { return };
        let others = self.unfinished.remove(&key).filter(|jobs| *jobs > 1);
        self.unfinished.extend(others.map(|jobs| (key, jobs - 1)));
    }

    pub(crate) fn set_going(
        &mut self,
        classes: &Classes,
        (since, job, task): (Instant, JobId, TaskIndex),
        is_going: bool,
    ) {
        for entry in classes.keys().map(|key| (key, since, job, task)) {
            if is_going {
                self.going.insert(entry)
            } else {
                self.going.remove(&entry)
            };
        }
    }

    pub fn learn(
        &mut self,
        now: Instant,
        classes: &Classes,
        runtime: Duration,
        is_whole: bool,
        peak: Option<Load>,
    ) {
        let [of_command, of_peaks] = [Level::Command, Level::Peak].map(|it| classes.key(it));
        for key in classes.keys().chain(peak.and(of_peaks)) {
            let peak = peak.filter(|_| [of_command, of_peaks].contains(&Some(key)));
            let is_featured = Some(key) == classes.key(Level::Featured);
            let features = if is_featured { classes.features.clone() } else { Features::default() };
            let history = self.histories.entry(key).or_default();
            history.add(Run { runtime, is_whole, features, peak });
            self.by_last_run.remove(&(mem::replace(&mut history.last_run, now), key));
            self.by_last_run.insert((now, key));
            self.changed.insert(key);
            self.unfitted.extend(is_featured.then_some(key));
        }
        while self.histories.len() > MAX_CLASSES
            && let Some((_, key)) = self.by_last_run.pop_first()
        {
            self.histories.remove(&key);
            self.changed.insert(key);
        }
    }

    /// Call it for one task of each job, so that a long array doesn't set the margin for all.
    pub fn judge(&mut self, told: Prediction, has_limit: bool, runtime: Duration, is_whole: bool) {
        let missed = runtime > told.bound;
        if runtime >= NOISE && (missed || is_whole) {
            let margin = match told.basis {
                Basis::Features => Margin::Model,
                Basis::Estimate => Margin::Estimate,
                _ => margin_of_rule(has_limit),
            };
            self.margins.judge(margin, missed);
        }
    }

    pub(crate) fn restore(&mut self, StoredClass { key, last_run, runs }: StoredClass) {
        let seen = runs.len();
        let mut history = History { runs: runs.into(), last_run, seen, ..History::default() };
        history.summarise();
        self.unfitted.extend(history.runs.iter().any(|it| !it.features.is_empty()).then_some(key));
        self.by_last_run.insert((last_run, key));
        self.histories.insert(key, history);
    }

    /// What has changed since the last call, whether or not the records are then read.
    pub(crate) fn take_records(&mut self) -> impl Iterator<Item = Record> {
        let margins = self.margins.take_records();
        let classes = mem::take(&mut self.changed).into_iter().map(|key| {
            let history = self.histories.get(&key);
            Record::Class(StoredClass {
                key,
                last_run: history.map(|it| it.last_run).unwrap_or_default(),
                runs: history.iter().flat_map(|it| it.runs.iter().cloned()).collect(),
            })
        });
        classes.chain(margins)
    }

    fn history(&self, classes: &Classes, level: Level) -> Option<&History> {
        self.histories.get(&classes.key(level)?)
    }

    fn by_rule(
        &self,
        now: Instant,
        classes: &Classes,
        (level, least_runs, basis): (Level, u32, Basis),
        limit: Option<Duration>,
    ) -> Option<Prediction> {
        let key = classes.key(level)?;
        let history = self.histories.get(&key).filter(|it| it.whole_runs >= least_runs)?;
        let age = self.oldest_going(now, key);
        let burst = classes.key(Level::Request).filter(|_| level != Level::Command);
        let burst = burst.and_then(|key| self.unfinished.get(&key)).copied().unwrap_or(0);

        let runs = f64::from(history.whole_runs);
        let factor = self.margins.factor(margin_of_rule(limit.is_some()))
            * runs.recip().exp()
            * (1.0 + f64::from(burst) / runs).powf(BURST_EXPONENT);
        let bound =
            scaled(history.longest.max(age), factor).max(scaled(history.median, LEAST_OVER_MEDIAN));
        let least = self.least_runtime(now, classes).filter(|_| level != Level::Command);
        let likely = history.median.max(least.unwrap_or_default());
        Some(Prediction { likely, bound: bound.max(likely), basis, runs: history.whole_runs })
    }

    /// The age of the class's oldest task that is still going.
    fn oldest_going(&self, now: Instant, key: ClassKey) -> Duration {
        let oldest = self.going.range((key, Instant(0), JobId(0), TaskIndex(0))..).next();
        oldest.filter(|it| it.0 == key).map_or(Duration::ZERO, |it| now - it.1)
    }

    /// For a command that has never run to its end: how long it has been seen to outlast.
    fn least_runtime(&self, now: Instant, classes: &Classes) -> Option<Duration> {
        let key = classes.key(Level::Command)?;
        let cut_short = self.histories.get(&key).map_or(Duration::ZERO, |it| it.longest);
        Some(cut_short.max(self.oldest_going(now, key)))
    }

    fn by_model(&self, classes: &Classes) -> Option<Prediction> {
        let history = self.history(classes, Level::Featured)?;
        let model = history.model.as_ref().filter(|model| model.can_read(&classes.features))?;
        let guess = model.guess(&classes.features);
        Some(Prediction {
            likely: guess.at(0.0),
            bound: scaled(guess.at(model.deviations), self.margins.factor(Margin::Model)),
            basis: Basis::Features,
            runs: history.whole_runs.max(1),
        })
    }

    fn unlearned(&self, classes: &Classes, limit: Option<Duration>) -> Option<Prediction> {
        let stated = Prediction::stated(classes.estimate, limit)?;
        let bound = scaled(stated.bound, self.margins.factor(Margin::Estimate));
        Some(Prediction { bound, ..stated }.within(limit))
    }
}

/// A limit caps a bound at no risk, so jobs that have one miss less often.
fn margin_of_rule(has_limit: bool) -> Margin {
    if has_limit { Margin::Limited } else { Margin::Unlimited }
}
