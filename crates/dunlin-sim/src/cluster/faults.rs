//! Scenarios from a seed: every policy and kind of job and request, amid crashes and broken links.
//! Odd seeds also have leases, standby servers and dispatchers. In two of three, single tasks are
//! cancelled and requeued.

use std::collections::BTreeSet;
use std::time::Duration;

use dunlin_core::{
    Affinity, Bid, Bytes, Card, CreditSettings, Credits, Dependency, DispatcherId, GpuSettings,
    HawkSettings, Interruption, JobId, JobSpec, Load, MilliCpus, Named, Origin, OvercommitSettings,
    Policy, Resources, Rules, Share, TaskIndex, TyrexSettings, UserId, Warning,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Cluster, Program, Setup};

const STEPS: usize = 200;
const LEASE: Duration = Duration::from_secs(8);
const USERS: [&str; 3] = ["a", "b", "c"];

/// Plays the seed's scenario, then lets the faults stop and the cluster finish its work.
pub fn play(seed: u64) -> Cluster {
    let mut dice = Dice {
        random: ChaCha8Rng::seed_from_u64(seed),
        has_leases: seed % 2 == 1,
        interrupts: !seed.is_multiple_of(3),
    };
    let capacities: Vec<_> = (0..dice.up_to(4)).map(|place| dice.capacity(place)).collect();
    let mut setup = Setup { has_leases: dice.has_leases, ..Setup::default() };
    let quota = dice.chance(0.4).then(|| MilliCpus(dice.up_to(4) * 1000));
    if let Some(cpus) = quota {
        setup.users.set(&format!("{}.cpus", USERS[0]), &cpus.to_string()).ok();
        setup.users.set(&format!("{}.weight", USERS[1]), "3").ok();
    }
    let mut cluster = Cluster::with(dice.rules(), &capacities, setup);
    cluster.history.quotas.extend(quota.map(|cpus| (UserId::named(USERS[0]), cpus)));
    // Rare faults leave room for deep queues and pipelines; frequent ones strike mid-recovery.
    let fault_chance = [0.02, 0.1, 0.4][dice.up_to(3) as usize - 1];
    cluster.set_stall_chance(fault_chance / 20.0);

    for _ in 0..STEPS {
        if dice.has_leases && cluster.dispatchers().len() < 2 && dice.chance(0.2) {
            cluster.add_dispatcher();
        }
        if !dice.chance(fault_chance) {
            dice.request(&mut cluster);
        } else if dice.has_leases && dice.chance(0.4) {
            dice.strike_cluster(&mut cluster);
        } else {
            dice.strike(&mut cluster);
        }
        cluster.run_for(dice.span());
    }

    cluster.set_stall_chance(0.0);
    cluster.run_for(3 * LEASE);
    for machine in 0..capacities.len() {
        cluster.set_memory_free(machine, Bytes::MAX);
        cluster.set_broken(machine, false);
        cluster.set_outsiders(machine, BTreeSet::new());
        cluster.set_drained(machine, false);
    }
    // A resume is refused while it would break a promise.
    for _ in 0..2 {
        for job in 1..=STEPS as u64 {
            cluster.set_suspended(JobId(job), false).ok();
        }
        cluster.run_until_quiet();
    }
    cluster
}

struct Dice {
    random: ChaCha8Rng,
    has_leases: bool,
    interrupts: bool,
}

impl Dice {
    fn strike(&mut self, cluster: &mut Cluster) {
        let machine = self.up_to(cluster.history.capacities.len() as u64) as usize - 1;
        match self.up_to(12) {
            1 if self.chance(0.2) => cluster.restart_with(self.rules()),
            1..=3 => cluster.crash_server(),
            4..=5 => cluster.cut_link(machine),
            6 => cluster.kill_worker(machine),
            7 if self.chance(0.2) => cluster.drain_by(machine, cluster.now() + self.span() * 10),
            7 => cluster.set_drained(machine, self.chance(0.3)),
            9 => cluster.restart_worker(machine),
            10 => cluster.set_outsiders(machine, (0..3).filter(|_| self.chance(0.2)).collect()),
            8 => cluster.set_broken(machine, self.chance(0.3)),
            _ => cluster.set_memory_free(machine, Bytes((self.up_to(3) - 1) << 30)),
        }
    }

    fn strike_cluster(&mut self, cluster: &mut Cluster) {
        let machine = self.up_to(cluster.history.capacities.len() as u64) as usize - 1;
        // Around the end of a lease, on either side.
        let long = LEASE.mul_f64(self.random.random_range(0.5..2.0));
        match (self.up_to(6), self.dispatcher(cluster)) {
            (1, Some(id)) => cluster.kill_dispatcher(id),
            (2, Some(id)) => cluster.freeze_dispatcher(id, self.span()),
            (3, _) => cluster.freeze_server(self.span(), self.span()),
            (4, _) => cluster.freeze_server(long, self.span()),
            _ => {
                cluster.cut_off(machine, long);
                // Or the next crash of the server would nearly always renew the lease.
                cluster.run_for(if self.chance(0.5) { long } else { Duration::ZERO });
            }
        }
    }

    fn dispatcher(&mut self, cluster: &Cluster) -> Option<DispatcherId> {
        cluster.dispatchers().get(self.up_to(3) as usize - 1).copied()
    }

    /// Refusals are part of the play.
    fn request(&mut self, cluster: &mut Cluster) {
        let recent = cluster.history.acknowledged.iter().rev().nth(self.up_to(8) as usize - 1);
        let (recent, tasks) = recent.map_or((JobId(0), 1), |(id, spec)| (*id, spec.tasks));
        match self.up_to(if self.interrupts { 15 } else { 13 }) {
            1 => cluster.cancel(recent),
            2 => drop(cluster.retry(recent)),
            3 => drop(cluster.set_suspended(recent, true)),
            4..=6 => drop(cluster.set_suspended(recent, false)),
            7 => drop(cluster.extend(recent, self.span())),
            8 => {
                let spec = JobSpec { estimate: Some(self.span()), ..self.spec(recent) };
                let program = self.program(&spec);
                drop(cluster.buy(spec, program, Bid::Patience(self.span() * 10)));
            }
            14 | 15 => {
                let task = TaskIndex(self.up_to(tasks.min(6).into()) as u32 - 1);
                let with =
                    if self.chance(0.7) { Interruption::Cancel } else { Interruption::Requeue };
                drop(cluster.interrupt(recent, task, with));
            }
            _ => {
                let spec = self.spec(recent);
                let program = self.program(&spec);
                drop(match self.dispatcher(cluster) {
                    Some(id) => cluster.dispatch(id, spec, program),
                    None => cluster.submit(spec, program),
                });
            }
        }
    }

    fn rules(&mut self) -> Rules {
        let hawk = HawkSettings {
            cutoff: self.span(),
            reserve: self.share(),
            central: self.chance(0.8),
            steal: self.chance(0.8),
            victims: self.up_to(10) as u16,
            dispatchers: self.up_to(3) as u16,
        };
        let any = Policy::ALL[self.random.random_range(0..Policy::ALL.len())];
        let probing = [Policy::Sparrow, Policy::Hawk, Policy::Eagle][self.up_to(3) as usize - 1];
        let policy = match self.up_to(4) {
            1 => Policy::default(),
            2 | 3 if self.has_leases => probing,
            _ => any,
        };
        let tyrex = TyrexSettings { capacity: self.share(), timer: self.span() };
        let (express_share, seed) = (self.share(), self.random.random());
        // With no refill, every credit can be accounted for.
        let credits = CreditSettings { rate: Some(Credits(0)), cap: Some(Credits(2000)) };
        let overcommit = OvercommitSettings {
            enabled: self.chance(0.5),
            risk: self.share(),
            slot: Duration::from_millis(100),
            warm_up: Duration::from_millis(300),
            history: Duration::from_secs(1),
            horizon: Duration::from_secs(2),
            ..OvercommitSettings::default()
        };
        Rules {
            policy,
            express_share,
            hawk,
            tyrex,
            credits,
            overcommit,
            gpu: GpuSettings {
                short: Duration::from_secs(2),
                min_run: self.span(),
                grace: self.span(),
            },
            seed,
            lease: LEASE,
            ..Rules::default()
        }
    }

    fn share(&mut self) -> Share {
        Share::percent([0, 30, 50, 100][self.up_to(4) as usize - 1])
    }

    /// The first worker serves everyone.
    fn capacity(&mut self, place: u64) -> Resources {
        let user = self.sometimes(Self::user).filter(|_| place > 0);
        let labels = [("rack".into(), self.up_to(2).to_string())].into();
        let gpus = self.up_to(4) - 1;
        let cards = (0..gpus).map(|_| self.card()).collect();
        let capacity = Resources {
            cpus: MilliCpus(self.up_to(6) * 1000),
            mem: Bytes(self.up_to(8) << 30),
            gpus,
            named: Named::new(
                [("licence".into(), self.up_to(2))],
                Affinity { labels, user, cards, needs: None },
            ),
        };
        capacity.with_gpu_reserve(self.up_to(3) - 1)
    }

    fn card(&mut self) -> Card {
        let (model, mem) = if self.chance(0.7) { ("t4", 16) } else { ("a100", 40) };
        Card { model: model.into(), mem: Bytes(mem << 30) }
    }

    fn spec(&mut self, recent: JobId) -> JobSpec {
        let plain = self.chance(0.6);
        let request = if plain { Resources::cpus(1) } else { self.odd_request() };
        let (user, gang) = (self.user(), self.chance(0.1));
        let most_tasks = if self.chance(0.3) && !gang { 60 } else { 3 };
        let dependency =
            (recent.0 > 0).then(|| Dependency { on: recent, needs_success: self.chance(0.5) });
        let (preemptible, interactive) = (request.gpus > 0 && self.chance(0.4), self.chance(0.05));
        let may_be_short = request.gpus > 0 && !preemptible && self.chance(0.5);
        JobSpec {
            origin: Origin {
                user,
                command: self.chance(0.5).then(|| self.up_to(3)),
                class: self.chance(0.5).then(|| self.up_to(2)),
                name: None,
            },
            time_limit: if may_be_short { Some(self.span()) } else { self.sometimes(Self::span) },
            estimate: self.sometimes(Self::span),
            warning: self.sometimes(|dice| Warning { signal: 10, before: dice.span() }),
            priority: self.sometimes(|dice| dice.up_to(3) as i32 - 2).unwrap_or(0),
            max_running: self.sometimes(|dice| dice.up_to(3) as u32).filter(|_| !gang),
            gang,
            dependencies: dependency.filter(|_| self.chance(0.2)).into_iter().collect(),
            retries: self.sometimes(|dice| dice.up_to(2) as u32).unwrap_or(0),
            max_fails: self.sometimes(|dice| dice.up_to(3) as u32),
            requeue: preemptible || self.chance(0.8),
            preemptible,
            interactive: interactive && !preemptible,
            ..JobSpec::new(self.up_to(most_tasks) as u32, request.for_user(user))
        }
    }

    fn user(&mut self) -> UserId {
        UserId::named(USERS[self.up_to(3) as usize - 1])
    }

    fn odd_request(&mut self) -> Resources {
        let labels = self.sometimes(|_| ("rack".into(), "1".into())).into_iter().collect();
        let gpus = [0, 0, 1, 1, 2][self.up_to(5) as usize - 1];
        let needs = self.sometimes(Self::card).filter(|_| gpus > 0);
        Resources {
            cpus: MilliCpus(self.up_to(8) * 500),
            mem: Bytes((self.up_to(4) - 1) << 30),
            gpus,
            named: Named::new(
                self.sometimes(|_| ("licence".into(), 1)),
                Affinity { labels, needs, ..Affinity::default() },
            ),
        }
    }

    /// One that asks for no memory may use 1G.
    fn program(&mut self, spec: &JobSpec) -> Program {
        let request = Load::of(&spec.request).max(Load { mem: Bytes(1 << 30), ..Load::default() });
        let little = Load::from_fn(|resource| request[resource] / 8);
        Program {
            runtime: self.span(),
            failing_stride: self.up_to(5) as u32,
            failing_attempts: self.sometimes(|dice| dice.up_to(3) as u32).unwrap_or(0),
            ignores_sigterm: self.chance(0.2),
            cannot_launch: self.chance(0.02),
            uses: Some([little, if self.chance(0.2) { request } else { little }]),
        }
    }

    /// From 100 µs to 3 s, evenly in the exponent, to land inside every window that there is.
    fn span(&mut self) -> Duration {
        let most = 100 << self.up_to(15);
        Duration::from_micros(most / 2 + self.up_to(most / 2))
    }

    fn sometimes<T>(&mut self, value: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.chance(0.2).then(|| value(self))
    }

    fn up_to(&mut self, most: u64) -> u64 {
        self.random.random_range(1..=most)
    }

    fn chance(&mut self, chance: f64) -> bool {
        self.random.random_bool(chance)
    }
}
