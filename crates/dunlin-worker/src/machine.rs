//! What this machine offers.

use std::net::IpAddr;

use anyhow::Context;
use dunlin_api::protocol::wire;
use dunlin_api::{user_name, wall_clock};
use dunlin_core::{
    Affinity, Bytes, Card, Instant, MilliCpus, Named, Resources, UserId, WorkerSettings,
};
use nix::unistd::{geteuid, gethostname};
use procfs::{Current, Meminfo};

use crate::cgroup::{Cgroup, inherited_memory_limit};
use crate::gpus::Inventory;

pub(crate) struct Machine {
    pub(crate) name: String,
    pub(crate) capacity: Resources,
    pub(crate) gpus: Inventory,
    /// Whom the worker runs as.
    pub(crate) user: String,
    pub(crate) is_root: bool,
    hostname: String,
    /// As it is set.
    host: Option<String>,
    started: Instant,
}

impl Machine {
    pub(crate) fn discover(
        name: Option<String>,
        settings: &WorkerSettings,
    ) -> anyhow::Result<Self> {
        let total = Bytes(Meminfo::current().context("cannot read /proc/meminfo")?.mem_total);
        // This heeds the affinity mask and a cgroup's quota.
        let cpus = MilliCpus(std::thread::available_parallelism()?.get() as u64 * 1000);
        let gpus = Inventory::discover(settings);
        let cards = Some(gpus.cards.clone())
            .filter(|all| all.iter().any(|it| *it != Card::default()))
            .unwrap_or_default();
        let hostname = String::from(gethostname()?.to_string_lossy());
        let (user, is_root) = (user_name(geteuid()), geteuid().is_root());
        let only_user = (!is_root && !settings.serve_others).then(|| UserId::named(&user));
        let affinity =
            Affinity { labels: settings.labels.clone(), user: only_user, cards, needs: None };
        Ok(Self {
            name: name.unwrap_or(hostname.clone()),
            capacity: Resources {
                cpus: settings.cpus.unwrap_or(cpus),
                mem: settings
                    .mem
                    .unwrap_or(inherited_memory_limit().map_or(total, |limit| limit.min(total))),
                gpus: gpus.devices.len() as u64,
                named: Named::new(settings.resources.clone(), affinity),
            }
            .with_gpu_reserve(settings.gpu_reserve.into()),
            gpus,
            user,
            is_root,
            hostname,
            host: settings.host.clone(),
            started: wall_clock(),
        })
    }

    /// Where a gang's other members reach it. `own_ip` is our end of the link to the server.
    pub(crate) fn host(&self, own_ip: Option<IpAddr>) -> String {
        let seen = own_ip.filter(|ip| !ip.is_loopback()).map(|ip| ip.to_string());
        self.host.clone().or(seen).unwrap_or(self.hostname.clone())
    }

    pub(crate) fn profile(&self, tree: Option<&Cgroup>) -> wire::Profile {
        let (isolation, mut caveats) = describe_isolation(tree);
        let only_user = self.capacity.named.affinity().user.map(|_| self.user.clone());
        if !self.is_root && only_user.is_none() {
            caveats.push(format!(
                "no root: it runs everyone's tasks as {}, so they can reach each other's",
                self.user
            ));
        }
        caveats.extend(
            self.gpus.trouble.iter().map(|it| format!("a GPU driver that does not answer: {it}")),
        );
        let version = env!("CARGO_PKG_VERSION").into();
        wire::Profile {
            version,
            pid: std::process::id(),
            isolation,
            caveats,
            takes_owners: true,
            takes_errands: true,
            started: self.started.0,
            only_user,
        }
    }
}

/// What `status` says about the worker's isolation: its kind, and what is weaker than it could be.
fn describe_isolation(tree: Option<&Cgroup>) -> (String, Vec<String>) {
    let has = |controller: fn(&Cgroup) -> bool| tree.is_some_and(controller);
    let caveats = [
        (
            has(Cgroup::has_memory),
            "no memory controller: --mem is enforced by polling, so a task can overshoot it for a moment, \
             tasks without --mem are not held to worker.mem, and memory is never overcommitted",
        ),
        (
            has(Cgroup::has_cpu),
            "no CPU controller: a task with more threads than --cpus takes time from its neighbours, \
             and a job in the express lane gets only an even share",
        ),
        (has(Cgroup::has_freezer), "no freezer: suspend uses SIGSTOP, which a task can notice"),
    ];
    let kind =
        tree.map_or("none".into(), |tree| format!("cgroup-{:?}", tree.version).to_lowercase());
    (kind, caveats.into_iter().filter(|(has, _)| !has).map(|(_, caveat)| caveat.into()).collect())
}
