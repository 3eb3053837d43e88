//! Who uses what, as the API shows it.

use std::collections::BTreeMap;

use dunlin_api::{PromiseCounts, Quota, Role, UserInfo, wall_clock};
use dunlin_core::{Allowance, Footprint, PromiseState, UserId};

use crate::listening::caller::Caller;
use crate::state::{Fault, State};

impl State {
    /// By name: the caller, and everyone who has a job on record.
    pub(crate) fn users(&self, caller: &Caller) -> Result<Vec<UserInfo>, Fault> {
        let (mut footprints, promises) = (self.footprints()?, self.promise_counts()?);
        footprints.entry(caller.user.clone()).or_default();
        let now = wall_clock();
        let recent_use = |name: &str| self.scheduler.recent_use(now, UserId::named(name));
        let all_recent_use: f64 = footprints.keys().filter_map(|name| recent_use(name)).sum();
        let info = |(name, footprint): (String, Footprint)| {
            let Allowance { cpus, mem, gpus, jobs, .. } =
                self.settings.users.of(UserId::named(&name));
            UserInfo {
                weight: self.settings.users.weight_of(UserId::named(&name)),
                running_jobs: footprint.running_jobs,
                waiting_jobs: footprint.waiting_jobs,
                requested: (&footprint.requested).into(),
                share: footprint.share,
                recent_share: recent_use(&name)
                    .map(|used| used / all_recent_use.max(f64::MIN_POSITIVE)),
                quota: Quota {
                    cpus: cpus.map(|it| it.as_cpus()),
                    mem: mem.map(|it| it.0),
                    gpus,
                    jobs,
                },
                credits: (caller.role == Role::Admin || caller.user == name)
                    .then(|| self.credits(&name)),
                promises: promises.get(&name).copied().unwrap_or_default(),
                name,
            }
        };
        Ok(footprints.into_iter().map(info).collect())
    }

    pub(crate) fn footprints(&self) -> Result<BTreeMap<String, Footprint>, Fault> {
        let mut by_id = self.scheduler.footprints();
        let named = |name: String| {
            let footprint = by_id.remove(&UserId::named(&name)).unwrap_or_default();
            (name, footprint)
        };
        Ok(self.store.owners()?.into_iter().map(named).collect())
    }

    fn promise_counts(&self) -> Result<BTreeMap<String, PromiseCounts>, Fault> {
        let mut users = BTreeMap::<_, PromiseCounts>::new();
        for (owner, state, count) in self.store.promise_counts()? {
            let counts = users.entry(owner).or_default();
            *match state {
                PromiseState::Open => &mut counts.open,
                PromiseState::Kept => &mut counts.kept,
                PromiseState::Missed => &mut counts.missed,
                PromiseState::Withdrawn | PromiseState::Forfeited => &mut counts.withdrawn,
            } += count;
        }
        Ok(users)
    }
}
