//! What each user may have: the `users` settings.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;

use crate::{Bytes, MilliCpus, Resources, UserId};

const EVERYONE: &str = "*";

/// What is `None` has no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Allowance {
    weight: Option<f64>,
    /// The quota: what the user's tasks may ask for together.
    pub cpus: Option<MilliCpus>,
    pub mem: Option<Bytes>,
    pub gpus: Option<u64>,
    /// Unfinished ones.
    pub jobs: Option<u32>,
}

impl Allowance {
    pub(crate) fn weight(self) -> f64 {
        self.weight.unwrap_or(1.0)
    }

    /// What the quota leaves beside `held`, in a form that this request can be fitted into.
    pub(crate) fn room_for(self, request: &Resources, held: &Resources) -> Option<Resources> {
        let left = |most: Option<u64>, held| most.map_or(u64::MAX, |it| it.saturating_sub(held));
        (self.cpus.is_some() || self.mem.is_some() || self.gpus.is_some()).then(|| Resources {
            cpus: MilliCpus(left(self.cpus.map(|it| it.0), held.cpus.0)),
            mem: Bytes(left(self.mem.map(|it| it.0), held.mem.0)),
            gpus: left(self.gpus, held.gpus),
            named: crate::Named::new(
                request.named.iter().map(|(name, _)| (name.clone(), u64::MAX)),
                request.named.affinity().clone(),
            ),
        })
    }

    fn has_limit(self) -> bool {
        Self { weight: None, ..self } != Self::default()
    }
}

/// By user. What a user's own entry leaves open is taken from the one for `*`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allowances(Arc<BTreeMap<UserId, Allowance>>);

impl Allowances {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The users who have a quota or a limit. `None` if that is everyone.
    pub fn limited(&self) -> Option<Vec<UserId>> {
        let limited = self.0.iter().filter(|(_, it)| it.has_limit()).map(|(user, _)| *user);
        Some(limited.collect::<Vec<_>>()).filter(|it| !it.contains(&UserId::named(EVERYONE)))
    }

    pub fn weight_of(&self, user: UserId) -> f64 {
        self.of(user).weight()
    }

    pub fn of(&self, user: UserId) -> Allowance {
        let entry = |user| self.0.get(&user).copied().unwrap_or_default();
        let (own, all) = (entry(user), entry(UserId::named(EVERYONE)));
        Allowance {
            weight: own.weight.or(all.weight),
            cpus: own.cpus.or(all.cpus),
            mem: own.mem.or(all.mem),
            gpus: own.gpus.or(all.gpus),
            jobs: own.jobs.or(all.jobs),
        }
    }

    /// `key` is what follows `users.`. Returns whether it is known.
    pub fn set(&mut self, key: &str, value: &str) -> Result<bool, Box<dyn Error>> {
        let Some((name, field)) = key.rsplit_once('.') else { return Ok(false) };
        let entry = Arc::make_mut(&mut self.0).entry(UserId::named(name)).or_default();
        let count = || value.parse::<u32>().map_err(|_| format!("{value:?} is not a whole number"));
        match field {
            "weight" => {
                let weight = value.parse().ok().filter(|it| (0.001..=1000.0).contains(it));
                entry.weight = Some(weight.ok_or("a weight is a number from 0.001 to 1000")?);
            }
            "cpus" => entry.cpus = Some(value.parse()?),
            "mem" => entry.mem = Some(value.parse()?),
            "gpus" => entry.gpus = Some(count()?.into()),
            "jobs" => entry.jobs = Some(count()?),
            _ => return Ok(false),
        }
        Ok(true)
    }
}
