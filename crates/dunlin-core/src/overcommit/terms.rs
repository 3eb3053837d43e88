//! What an operator sets, and what a worker is told.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::Both;
use crate::Share;
use crate::units::{ParseError, decimal};

/// In any one window. This bounds what is kept of a task.
const MAX_SLOTS: u128 = 20_000;
/// How many horizons `auto` looks back, for a peak and for its calibration: a week.
pub(super) const LOOKBACK: u32 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OvercommitSettings {
    /// If not, workers predict all the same, to be scored.
    pub enabled: bool,
    /// How often the true peak may pass the prediction.
    pub risk: Share,
    pub predictor: Method,
    /// A task's samples within one count as their largest.
    pub slot: Duration,
    /// For how long a task must have been seen, before its own past counts.
    pub warm_up: Duration,
    /// How far `percentile` and `sigma` look back.
    pub history: Duration,
    /// How far ahead a prediction should hold.
    pub horizon: Duration,
    pub fraction: Share,
    pub percentile: Share,
    pub sigmas: Multiple,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    pub settings: OvercommitSettings,
    /// `auto`'s, from the cluster's [`Calibration`](super::Calibration).
    pub multiples: Both<Multiple>,
}

/// The largest of the predictions that it names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Method {
    pub(super) auto: bool,
    pub(super) fraction: bool,
    pub(super) percentile: bool,
    pub(super) sigma: bool,
}

/// How many spreads a margin is, in thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Multiple(pub u32);

/// The paper's constants.
impl Default for OvercommitSettings {
    fn default() -> Self {
        let hours = |hours: u64| Duration::from_secs(hours * 3600);
        Self {
            enabled: false,
            risk: Share::percent(5),
            predictor: Method { auto: true, ..Method::default() },
            slot: Duration::from_secs(300),
            warm_up: hours(2),
            history: hours(10),
            horizon: hours(24),
            fraction: Share::percent(90),
            percentile: Share::percent(99),
            sigmas: Multiple(5000),
        }
    }
}

impl OvercommitSettings {
    /// Rounded up, and at least one.
    pub fn slots_in(&self, span: Duration) -> usize {
        span.as_micros().div_ceil(self.slot.as_micros().max(1)).clamp(1, MAX_SLOTS) as usize
    }
}

impl FromStr for Method {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let remedy = "choose auto, fraction, percentile, sigma or max, or join some with +";
        let mut method = Self::default();
        for name in text.to_lowercase().split('+') {
            match name.trim() {
                "auto" => method.auto = true,
                "fraction" => method.fraction = true,
                "percentile" => method.percentile = true,
                "sigma" => method.sigma = true,
                "max" => (method.percentile, method.sigma) = (true, true),
                _ => return Err(ParseError::new(text, "a predictor", remedy)),
            }
        }
        Ok(method)
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { auto, fraction, percentile, sigma } = *self;
        let names = [
            (auto, "auto"),
            (fraction, "fraction"),
            (percentile && sigma, "max"),
            (percentile && !sigma, "percentile"),
            (sigma && !percentile, "sigma"),
        ];
        let names: Vec<_> = names.iter().filter(|(is_in, _)| *is_in).map(|it| it.1).collect();
        names.join("+").fmt(f)
    }
}

impl Multiple {
    /// Where `auto` starts. It is near the paper's five deviations, and errs on the safe side.
    pub const FIRST: Self = Self(4000);
    pub(super) const MAX: Self = Self(1_000_000);

    /// Rounds up, and stops at the largest.
    pub fn from_f64(multiple: f64) -> Self {
        Self((multiple * 1000.0 - 1e-6).ceil() as u32).min(Self::MAX)
    }

    pub fn as_f64(self) -> f64 {
        f64::from(self.0) / 1000.0
    }
}

impl FromStr for Multiple {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let number = decimal(text.trim()).filter(|number| *number <= Self::MAX.as_f64());
        number
            .map(Self::from_f64)
            .ok_or_else(|| ParseError::new(text, "a multiple", "write 5 or 2.5, up to 1000"))
    }
}
