//! The gauges, made anew for each scrape so that a worker which has gone leaves no series.

use dunlin_api::{CardStatus, Size, WorkerStatus};
use dunlin_core::Footprint;
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, Opts, Registry};

use super::WELL_NAMED;
use crate::posts::Post;
use crate::state::{Fault, State};

const WORKER_STATES: [&str; 4] = ["open", "draining", "drained", "quarantined"];

#[derive(Default)]
struct Snapshot(Registry);

pub(super) fn take(state: &State) -> Result<Vec<MetricFamily>, Fault> {
    let snapshot = Snapshot::default();
    let (version, policy) = (env!("CARGO_PKG_VERSION"), state.scheduler.rules().policy.name());
    snapshot.add(
        "info",
        "The version and the policy.",
        ["version", "policy"],
        [([version, policy], 1.0)],
    );
    let post = if state.post == Post::Server { "server" } else { "dispatcher" };
    snapshot.add(
        "active",
        "Whether this process is at its post, and not standing by.",
        ["post"],
        [([post], state.is_active().into())],
    );
    snapshot.add(
        "store_failing",
        "Whether the last write to the store failed.",
        [],
        [([], state.trouble.is_some().into())],
    );
    let started = state.started.as_second() as f64;
    snapshot.add(
        "start_time_seconds",
        "When this process started, since 1970.",
        [],
        [([], started)],
    );
    if state.is_active() {
        snapshot.add_users(state)?;
    }
    if state.is_active() && state.post == Post::Server {
        let status = state.status()?;
        snapshot.add_workers(&status.workers, status.absent.len());
    }
    Ok(snapshot.0.gather())
}

impl Snapshot {
    fn add<'a, const N: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; N],
        series: impl IntoIterator<Item = ([&'a str; N], f64)>,
    ) {
        let gauge =
            GaugeVec::new(Opts::new(name, help).namespace("dunlin"), &labels).expect(WELL_NAMED);
        // Two workers can share a name.
        series.into_iter().for_each(|(values, value)| gauge.with_label_values(&values).add(value));
        self.0.register(Box::new(gauge)).expect(WELL_NAMED);
    }

    fn add_users(&self, state: &State) -> Result<(), Fault> {
        let users = state.footprints()?;
        let each =
            |of: fn(&Footprint) -> f64| users.iter().map(move |(name, it)| ([&**name], of(it)));
        let jobs = users.iter().flat_map(|(name, it)| {
            [
                ([name, "running"], it.running_jobs as f64),
                ([name, "waiting"], it.waiting_jobs as f64),
            ]
        });
        self.add("jobs", "Unfinished jobs.", ["user", "state"], jobs);
        self.add(
            "tasks_waiting",
            "Tasks that have yet to start.",
            ["user"],
            each(|it| it.waiting_tasks as f64),
        );
        self.add(
            "user_cpus",
            "CPUs that running tasks asked for.",
            ["user"],
            each(|it| it.requested.cpus.as_cpus()),
        );
        self.add(
            "user_share_ratio",
            "Dominant share of the workers.",
            ["user"],
            each(|it| it.share),
        );

        let network = state.network("");
        let rates = network.users.iter().flat_map(|user| {
            let ways =
                user.workers.iter().flat_map(|it| [("send", it.send), ("receive", it.receive)]);
            ways.flat_map(|(way, it)| {
                [("guaranteed", it.guarantee), ("measured", it.measured)]
                    .map(|(kind, rate)| ([&user.name, way, kind], rate.0 as f64))
            })
        });
        self.add(
            "user_network_bytes_per_second",
            "Over all shaped links.",
            ["user", "direction", "kind"],
            rates,
        );
        Ok(())
    }

    fn add_workers(&self, workers: &[WorkerStatus], absent: usize) {
        let count = |state| workers.iter().filter(|it| it.state.as_deref() == Some(state)).count();
        let counts = WORKER_STATES
            .map(|state| (state, count(state)))
            .into_iter()
            .chain([("absent", absent)]);
        self.add(
            "workers",
            "Workers, by their state.",
            ["state"],
            counts.map(|(state, count)| ([state], count as f64)),
        );
        let tasks = workers.iter().map(|it| ([&*it.name], it.tasks as f64));
        self.add("worker_tasks", "Tasks that run.", ["worker"], tasks);

        let amounts = |of: fn(Size) -> f64| {
            workers.iter().flat_map(move |it| {
                let kinds = [
                    ("capacity", Some(it.size())),
                    ("requested", Some(it.requested())),
                    ("used", it.used),
                    ("predicted_peak", it.predicted_peak),
                ];
                kinds
                    .into_iter()
                    .filter_map(move |(kind, size)| Some(([&*it.name, kind], of(size?))))
            })
        };
        let labels = ["worker", "kind"];
        self.add("worker_cpus", "CPUs.", labels, amounts(|size| size.cpus));
        self.add(
            "worker_memory_bytes",
            "Memory.",
            labels,
            amounts(|size| size.mem.unwrap_or(0) as f64),
        );
        let gpus = workers.iter().filter(|it| it.capacity.gpus > 0).flat_map(|it| {
            [
                ([&*it.name, "capacity"], it.capacity.gpus as f64),
                ([&*it.name, "requested"], it.booked.gpus as f64),
            ]
        });
        self.add("worker_gpus", "GPUs.", labels, gpus);
        let of_cards = |value: fn(&CardStatus) -> Option<f64>| {
            let cards = workers.iter().flat_map(|it| it.cards.iter().map(move |card| (it, card)));
            cards.filter_map(move |(it, card)| Some(([&*it.name, &*card.device], value(card)?)))
        };
        let labels = ["worker", "device"];
        self.add(
            "gpu_busy_ratio",
            "The share of the last second in which a kernel ran.",
            labels,
            of_cards(|it| it.busy),
        );
        self.add(
            "gpu_held_idle_seconds",
            "For how long a task has now held it idle.",
            labels,
            of_cards(|it| Some(it.holder.as_ref()?.idle_for)),
        );
        self.add(
            "gpu_outsider",
            "Whether a process that is no task is using it.",
            labels,
            of_cards(|it| Some(it.outsider.into())),
        );
    }
}
