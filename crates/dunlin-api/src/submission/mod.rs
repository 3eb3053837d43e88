//! A job as it is submitted and stored, and what the scheduler makes of it.

mod limits;
pub(crate) mod origin;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use dunlin_core::net::Rate;
use dunlin_core::units::duration_from_seconds;
use dunlin_core::{
    Affinity, Array, Bid, Bytes, Card, Credits, Dependency, JobId, JobSpec, MilliCpus, Named,
    Resources, UserId, Warning,
};
use jiff::Timestamp;
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::slurm::Batch;
use crate::tunnel::Terminal;
use crate::{ApiError, ErrorKind, Occasion, instant};

pub const MAX_BODY_BYTES: usize = 256 << 20;

/// What is not given is left out of the JSON, so that older servers take it from newer clients.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Submission {
    pub command: Vec<String>,
    pub cwd: String,
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub umask: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub output: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<String>,

    #[serde(skip_serializing_if = "is_default")]
    pub cpus: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub mem: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub gpus: Option<u32>,
    /// Words of the model that each GPU must be, and the memory that it must have.
    #[serde(skip_serializing_if = "is_default")]
    pub gpu_model: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub gpu_mem: Option<u64>,
    /// Whether it may borrow the GPUs that are kept for short jobs, and be displaced by one.
    #[serde(skip_serializing_if = "is_default")]
    pub preemptible: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub resources: BTreeMap<String, u32>,
    /// What each task needs of its worker's links at full speed.
    #[serde(skip_serializing_if = "is_default")]
    pub send: Option<Rate>,
    #[serde(skip_serializing_if = "is_default")]
    pub receive: Option<Rate>,
    /// Labels that the worker must have.
    #[serde(skip_serializing_if = "is_default")]
    pub on: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub time_limit: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub estimate: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub signal: Option<SignalBefore>,
    /// Each value is a number or a string.
    #[serde(skip_serializing_if = "is_default")]
    pub features: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub deadline: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_price: Option<f64>,

    #[serde(skip_serializing_if = "is_default")]
    pub array: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub lines: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub gang: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub max_running: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub after: Vec<JobId>,
    #[serde(skip_serializing_if = "is_default")]
    pub after_any: Vec<JobId>,
    #[serde(skip_serializing_if = "is_default")]
    pub priority: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub retries: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub max_fails: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub no_requeue: bool,
    /// Whether it begins suspended.
    #[serde(skip_serializing_if = "is_default")]
    pub hold: bool,
    /// Whether someone works in it. If so it never yields, and never reclaims.
    #[serde(skip_serializing_if = "is_default")]
    pub interactive: bool,
    /// It runs on this, which a tunnel reaches, and none of its output is kept.
    #[serde(skip_serializing_if = "is_default")]
    pub terminal: Option<Terminal>,
    /// On these, the server runs the command in the job's `DUNLIN_NOTIFY`.
    #[serde(skip_serializing_if = "is_default")]
    pub notify: BTreeSet<Occasion>,

    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub class: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub slurm: Option<Batch>,

    /// A client keeps what a newer server adds. A server refuses it, rather than ignore an option.
    #[serde(flatten)]
    #[schema(ignore)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SignalBefore {
    /// Such as `SIGUSR1`.
    pub name: String,
    pub before: f64,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Submission {
    /// A job that is no array has the one task 0.
    pub fn task_numbers(&self) -> Result<Array, ApiError> {
        let array = self.array.as_ref().map_or(Ok(Array::counting(0, 1)), |text| text.parse());
        array.map_err(|error| ErrorKind::Invalid.because(error))
    }

    /// `has_lines` says whether [`accept`](Self::accept) took any.
    pub fn spec(&self, owner: &str, has_lines: bool) -> Result<JobSpec, ApiError> {
        let array = self.task_numbers()?;
        let after = self.after.iter().map(|&on| Dependency { on, needs_success: true });
        let after_any = self.after_any.iter().map(|&on| Dependency { on, needs_success: false });
        Ok(JobSpec {
            origin: self.origin(owner, has_lines),
            tasks: array.tasks(),
            request: self.request(owner)?,
            time_limit: self
                .time_limit
                .map(|time| checked_duration(time, "the time limit"))
                .transpose()?,
            estimate: self
                .estimate
                .map(|time| checked_duration(time, "the estimate"))
                .transpose()?,
            features: self
                .features
                .iter()
                .map(|(name, value)| (name.clone(), text_of(value)))
                .collect::<BTreeMap<_, _>>()
                .into(),
            warning: self.signal.as_ref().map(SignalBefore::warning).transpose()?,
            priority: self.priority,
            max_running: self.max_running.into_iter().chain(array.max_running).min(),
            dependencies: after.chain(after_any).collect(),
            retries: self.retries,
            max_fails: self.max_fails,
            requeue: !self.no_requeue && self.terminal.is_none(),
            gang: self.gang,
            preemptible: self.preemptible,
            interactive: self.interactive || self.terminal.is_some(),
        })
    }

    /// `None` if it asks for no deadline.
    pub fn bid(&self) -> Option<Bid> {
        let at = instant(self.deadline?);
        Some(Bid::Deadline { at, max_price: self.max_price.and_then(Credits::from_f64) })
    }

    fn request(&self, owner: &str) -> Result<Resources, ApiError> {
        let cpus = MilliCpus::from_cpus(self.cpus.unwrap_or(1.0));
        let needs = Card {
            model: self.gpu_model.clone().unwrap_or_default(),
            mem: Bytes(self.gpu_mem.unwrap_or(0)),
        };
        Ok(Resources {
            cpus: cpus.ok_or_else(|| {
                ErrorKind::Invalid.because("cpus must be from 0.001 to 1000000000")
            })?,
            mem: Bytes(self.mem.unwrap_or(0)),
            gpus: self.gpus.unwrap_or(0).into(),
            named: Named::new(
                self.resources.iter().map(|(name, n)| (name.clone(), (*n).into())),
                Affinity {
                    labels: self.on.clone(),
                    user: Some(UserId::named(owner)),
                    cards: Vec::new(),
                    needs: Some(needs).filter(|it| *it != Card::default()),
                },
            ),
        })
    }
}

impl SignalBefore {
    fn warning(&self) -> Result<Warning, ApiError> {
        Ok(Warning {
            signal: checked_signal(&self.name)?,
            before: checked_duration(self.before, "the signal's notice")?,
        })
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// `what` names it in the error.
pub fn checked_duration(seconds: f64, what: &str) -> Result<Duration, ApiError> {
    duration_from_seconds(seconds)
        .filter(|duration| *duration >= Duration::from_millis(1))
        .ok_or_else(|| ErrorKind::Invalid.because(format!("{what} must be from 1ms to 100 years")))
}

pub fn checked_signal(name: &str) -> Result<i32, ApiError> {
    let unknown =
        |_| ErrorKind::Invalid.because(format!("{name:?} is not a signal, such as SIGUSR1"));
    name.parse::<Signal>().map(|signal| signal as i32).map_err(unknown)
}
