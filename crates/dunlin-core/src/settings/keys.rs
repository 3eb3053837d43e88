//! The keys of `dunlin.toml` and `--set`. Both go through one table.

use std::error::Error;
use std::time::Duration;

use serde::de::{DeserializeOwned, IntoDeserializer};

use super::{Estimates, Settings};
use crate::units::parse_duration;

const MAX_DISPATCHERS: u16 = 1000;
const MAX_VICTIMS: u16 = 1000;

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error(transparent)]
    Syntax(#[from] toml::de::Error),
    #[error("unknown setting {key:?}; the nearest is {nearest}")]
    Unknown { key: String, nearest: &'static str },
    #[error("{0:?} is no setting; put policy at the top of the file, above any [table]")]
    MisplacedPolicy(String),
    #[error("setting {key}: {cause}")]
    Value { key: String, cause: String },
}

const KEYS: [&str; 80] = [
    "credits.cap",
    "credits.rate",
    "express.share",
    "gpu.grace",
    "gpu.min_run",
    "gpu.short",
    "hawk.central",
    "hawk.cutoff",
    "hawk.dispatchers",
    "hawk.reserve",
    "hawk.steal",
    "hawk.victims",
    "history.jobs",
    "history.keep",
    "log.format",
    "log.level",
    "mrm.pricing",
    "net.interface",
    "net.other",
    "net.policy",
    "net.rate",
    "net.receive_rate",
    "notify.command",
    "overcommit.enabled",
    "overcommit.fraction",
    "overcommit.history",
    "overcommit.horizon",
    "overcommit.percentile",
    "overcommit.predictor",
    "overcommit.risk",
    "overcommit.sigmas",
    "overcommit.slot",
    "overcommit.warm_up",
    "policy",
    "queue.by_size",
    "server.address",
    "server.certificate",
    "server.idle",
    "server.key",
    "server.listen",
    "server.metrics",
    "server.notify",
    "server.output",
    "server.rate",
    "server.store",
    "sim.checkpoint",
    "sim.decision_cost",
    "sim.delay",
    "sim.estimate_error",
    "sim.estimates",
    "sim.job_overhead",
    "sim.patience",
    "sim.pool",
    "sim.pool_idle",
    "sim.pool_time",
    "sim.pool_wait",
    "sim.quote_all",
    "sim.trim",
    "sim.urgent",
    "tyrex.capacity",
    "tyrex.timer",
    "users.NAME.cpus",
    "users.NAME.gpus",
    "users.NAME.jobs",
    "users.NAME.mem",
    "users.NAME.weight",
    "worker.cgroups",
    "worker.cpus",
    "worker.gpu_mem",
    "worker.gpu_model",
    "worker.gpu_reserve",
    "worker.gpus",
    "worker.grace",
    "worker.host",
    "worker.labels.NAME",
    "worker.lease",
    "worker.mem",
    "worker.resources.NAME",
    "worker.serve_others",
    "worker.share_gpus",
];

impl Settings {
    pub fn from_toml(text: &str) -> Result<Self, SettingsError> {
        let mut settings = Self::default();
        settings.set_table("", &text.parse()?)?;
        Ok(settings)
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<(), SettingsError> {
        match self.assign(key, value) {
            Ok(true) => {
                self.scheduling
                    .extend(bears_on_scheduling(key).then(|| (key.into(), value.into())));
                Ok(())
            }
            Ok(false) if key.ends_with(".policy") => {
                Err(SettingsError::MisplacedPolicy(key.into()))
            }
            Ok(false) => Err(SettingsError::Unknown { key: key.into(), nearest: nearest(key) }),
            Err(cause) => Err(SettingsError::Value { key: key.into(), cause: cause.to_string() }),
        }
    }

    /// Returns whether the key is known.
    fn assign(&mut self, key: &str, value: &str) -> Result<bool, Box<dyn Error>> {
        let not_a_count = |_| format!("{value:?} is not a whole number, or is too large");
        let up_to = |most: u16| {
            let count = value.parse().ok().filter(|count| (1..=most).contains(count));
            count.ok_or_else(|| format!("{value:?} is not a whole number from 1 to {most}"))
        };
        match key {
            "credits.cap" => self.rules.credits.cap = Some(value.parse()?),
            "credits.rate" => self.rules.credits.rate = Some(value.parse()?),
            "express.share" => self.rules.express_share = value.parse()?,
            "gpu.grace" => self.rules.gpu.grace = brief(value)?,
            "gpu.min_run" => self.rules.gpu.min_run = parse_duration(value)?,
            "gpu.short" => self.rules.gpu.short = window(value)?,
            "hawk.central" => self.rules.hawk.central = value.parse()?,
            "hawk.cutoff" => self.rules.hawk.cutoff = parse_duration(value)?,
            "hawk.dispatchers" => self.rules.hawk.dispatchers = up_to(MAX_DISPATCHERS)?,
            "hawk.reserve" => self.rules.hawk.reserve = value.parse()?,
            "hawk.steal" => self.rules.hawk.steal = value.parse()?,
            "hawk.victims" => self.rules.hawk.victims = up_to(MAX_VICTIMS)?,
            "history.jobs" => self.history_jobs = value.parse().map_err(not_a_count)?,
            "history.keep" => self.history_keep = parse_duration(value)?,
            "log.format" => self.log.format = variant(value)?,
            "log.level" => self.log.level = variant(value)?,
            "mrm.pricing" => self.rules.pricing = value.parse()?,
            "notify.command" => self.notify_command = Some(value.into()),
            "overcommit.enabled" => self.rules.overcommit.enabled = value.parse()?,
            "overcommit.fraction" => self.rules.overcommit.fraction = value.parse()?,
            "overcommit.history" => self.rules.overcommit.history = window(value)?,
            "overcommit.horizon" => self.rules.overcommit.horizon = window(value)?,
            "overcommit.percentile" => self.rules.overcommit.percentile = value.parse()?,
            "overcommit.predictor" => self.rules.overcommit.predictor = value.parse()?,
            "overcommit.risk" => self.rules.overcommit.risk = value.parse()?,
            "overcommit.sigmas" => self.rules.overcommit.sigmas = value.parse()?,
            "overcommit.slot" => self.rules.overcommit.slot = window(value)?,
            "overcommit.warm_up" => self.rules.overcommit.warm_up = window(value)?,
            "policy" => self.rules.policy = value.parse()?,
            "queue.by_size" => self.rules.by_size = value.parse()?,
            "server.address" => self.server.address = Some(word(value)?),
            "server.certificate" => self.server.certificate = Some(value.into()),
            "server.idle" => self.server.idle = parse_duration(value)?,
            "server.key" => self.server.key = Some(value.into()),
            "server.listen" => self.server.listen = Some(word(value)?),
            "server.metrics" => self.server.metrics = Some(word(value)?),
            "server.notify" => self.server.notify = value.parse()?,
            "server.output" => self.server.output = value.parse()?,
            "server.rate" => self.server.rate = value.parse().map_err(not_a_count)?,
            "server.store" => self.server.store = Some(value.into()),
            "sim.checkpoint" => self.sim.checkpoint = brief(value)?,
            "sim.decision_cost" => self.sim.decision_cost = brief(value)?,
            "sim.delay" => self.sim.delay = brief(value)?,
            "sim.estimate_error" => self.sim.estimate_error = value.parse()?,
            "sim.estimates" => {
                self.sim.estimates = match value {
                    "none" => Estimates::None,
                    "trace" => Estimates::Trace,
                    "learned" => Estimates::Learned,
                    _ => return Err(format!("{value:?} is not trace, learned or none").into()),
                }
            }
            "sim.job_overhead" => self.sim.job_overhead = brief(value)?,
            "sim.patience" => self.sim.patience = parse_duration(value)?,
            "sim.pool" => self.sim.pool.share = value.parse()?,
            "sim.pool_idle" => self.sim.pool.idle = window(value)?,
            "sim.pool_time" => self.sim.pool.time = Some(window(value)?),
            "sim.pool_wait" => self.sim.pool.wait = parse_duration(value)?,
            "sim.quote_all" => self.sim.quote_all = value.parse()?,
            "sim.trim" => self.sim.trim = parse_duration(value)?,
            "sim.urgent" => self.sim.urgent = value.parse()?,
            "tyrex.capacity" => self.rules.tyrex.capacity = value.parse()?,
            "tyrex.timer" => self.rules.tyrex.timer = parse_duration(value)?,
            "worker.cgroups" => self.worker.cgroups = value.parse()?,
            "worker.cpus" => self.worker.cpus = Some(value.parse()?),
            "worker.gpu_mem" => self.worker.gpu_mem = Some(value.parse()?),
            "worker.gpu_model" => {
                self.worker.gpu_model = Some(word(&value.replace(' ', "_")).map(|_| value.into())?)
            }
            "worker.gpu_reserve" => self.worker.gpu_reserve = value.parse().map_err(not_a_count)?,
            "worker.gpus" => self.worker.gpus = Some(value.parse().map_err(not_a_count)?),
            "worker.grace" => self.worker.grace = parse_duration(value)?,
            "worker.host" => self.worker.host = Some(word(value)?),
            "worker.lease" => self.worker.lease = Some(window(value)?),
            "worker.mem" => self.worker.mem = Some(value.parse()?),
            "worker.serve_others" => self.worker.serve_others = value.parse()?,
            "worker.share_gpus" => self.worker.share_gpus = value.parse()?,
            _ if let Some(key) = key.strip_prefix("net.") => return self.net.set(key, value),
            _ if let Some(name) = key.strip_prefix("worker.resources.") => {
                let count: u32 = value.parse().map_err(not_a_count)?;
                self.worker.resources.insert(name.into(), count.into());
            }
            _ if let Some(name) = key.strip_prefix("worker.labels.") => {
                self.worker.labels.insert(word(name)?, word(value)?);
            }
            _ => {
                return key
                    .strip_prefix("users.")
                    .map_or(Ok(false), |it| self.users.set(it, value));
            }
        }
        Ok(true)
    }

    fn set_table(&mut self, prefix: &str, table: &toml::Table) -> Result<(), SettingsError> {
        for (name, value) in table {
            let key = format!("{prefix}{name}");
            match value {
                toml::Value::Table(table) => self.set_table(&format!("{key}."), table)?,
                toml::Value::String(text) => self.set(&key, text)?,
                toml::Value::Integer(number) => self.set(&key, &number.to_string())?,
                toml::Value::Float(number) => self.set(&key, &number.to_string())?,
                toml::Value::Boolean(flag) => self.set(&key, &flag.to_string())?,
                toml::Value::Datetime(time) => self.set(&key, &time.to_string())?,
                toml::Value::Array(_) => {
                    return Err(SettingsError::Value {
                        key,
                        cause: "write it as one value, and not as a list".into(),
                    });
                }
            }
        }
        Ok(())
    }
}

/// Whether the key changes which task runs when. Anyone may read those: none holds a secret.
pub fn bears_on_scheduling(key: &str) -> bool {
    let tables = [
        "policy",
        "credits",
        "express",
        "gpu",
        "hawk",
        "mrm",
        "overcommit",
        "queue",
        "tyrex",
        "users",
    ];
    key.split('.').next().is_some_and(|table| tables.contains(&table))
}

fn variant<T: DeserializeOwned>(name: &str) -> Result<T, serde::de::value::Error> {
    T::deserialize(name.into_deserializer())
}

/// So brief that a replay's clock can't overflow on it.
fn brief(value: &str) -> Result<Duration, Box<dyn Error>> {
    let duration = Some(parse_duration(value)?).filter(|it| *it <= Duration::from_secs(3600));
    Ok(duration.ok_or("the most is 1h")?)
}

fn word(value: &str) -> Result<String, String> {
    let is_word = (1..=255).contains(&value.len())
        && !value.contains(|c: char| c.is_whitespace() || c.is_control() || c == ',');
    let complaint = || format!("{value:?} is not 1 to 255 characters without spaces or commas");
    is_word.then(|| value.into()).ok_or_else(complaint)
}

fn window(value: &str) -> Result<Duration, Box<dyn Error>> {
    let duration = Some(parse_duration(value)?).filter(|it| *it >= Duration::from_secs(1));
    Ok(duration.ok_or("the least is 1s")?)
}

/// Compares what follows the first dot too, to catch a key that is only missing its `[table]`.
fn nearest(key: &str) -> &'static str {
    // The cost is the square of the length.
    let key = &key[..key.floor_char_boundary(100)];
    let distance = |known: &&str| {
        let known = &known.replace("NAME", key.split('.').nth(1).unwrap_or("NAME"));
        let last = known.split_once('.').map_or(&**known, |(_, rest)| rest);
        let whole = strsim::damerau_levenshtein(key, known);
        (whole.min(strsim::damerau_levenshtein(key, last)), whole)
    };
    KEYS.into_iter().min_by_key(distance).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Bytes, MilliCpus};

    fn error(text: &str) -> String {
        Settings::from_toml(text).unwrap_err().to_string()
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_any_other() {
        let text = "\u{feff}[worker]\r\ncpus = 2\r\nmem = \"4G\"\r\nresources.licence = 3";
        let worker = Settings::from_toml(text).unwrap().worker;
        assert_eq!((worker.cpus, worker.mem), (Some(MilliCpus(2000)), Some(Bytes(4 << 30))));
        assert_eq!(worker.resources["licence"], 3);
    }

    #[test]
    fn an_unknown_key_names_the_nearest() {
        assert!(error("[worker]\nmemory = \"4G\"").ends_with("the nearest is worker.mem"));
        assert!(error("cpus = 2").ends_with("the nearest is worker.cpus"));
    }

    #[test]
    fn a_bad_value_names_its_key_and_the_units() {
        assert!(
            error("worker.mem = 4096").starts_with("setting worker.mem: \"4096\" is not a size")
        );
    }

    #[test]
    fn a_list_is_not_taken_for_text() {
        assert!(error("worker.labels.zone = ['x', 'y']").ends_with("not as a list"));
    }

    #[test]
    fn every_key_that_is_suggested_exists() {
        for key in KEYS {
            let result = Settings::default().set(key, "?");
            assert!(matches!(result, Ok(()) | Err(SettingsError::Value { .. })), "{key}");
        }
    }
}
