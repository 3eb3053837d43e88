//! Scenarios from a seed: every policy and kind of job and request, amid crashes and broken links.
//! Odd seeds also have leases, standby servers and dispatchers. In two of three, single tasks are
//! cancelled and requeued. In two of five, tasks compete for the CPUs and for a shaped link.

use std::time::Duration;

use dunlin_core::net::{Rate, Sharing};
use dunlin_core::{
    Affinity, Bid, Bytes, Card, CreditSettings, Credits, Dependency, GpuSettings, HawkSettings,
    Interruption, JobId, JobSpec, Load, MilliCpus, Named, Origin, OvercommitSettings, Policy,
    Resources, Rules, Share, TaskIndex, TyrexSettings, UserId, Warning,
};
use rand::RngExt;

use super::dice::Dice;
use super::{Cluster, Program, Setup, Transfer};

const STEPS: usize = 200;
const LEASE: Duration = Duration::from_secs(8);
const USERS: [&str; 3] = ["a", "b", "c"];

/// Plays the seed's scenario, then lets the faults stop and the cluster finish its work.
pub fn play(seed: u64) -> Cluster {
    let (mut dice, has_leases) = (Dice::new(seed), seed % 2 == 1);
    let capacities: Vec<_> = (0..dice.up_to(4)).map(|place| dice.capacity(place)).collect();
    let mut setup = Setup { has_leases, ..Setup::default() };
    if matches!(seed % 5, 2 | 4) {
        (setup.uplink, setup.sharing) = (Some(Rate(1 << 20)), dice.pick(&Sharing::ALL));
    }
    let quota = dice.chance(0.4).then(|| MilliCpus(dice.up_to(4) * 1000));
    if let Some(cpus) = quota {
        setup.users.set(&format!("{}.cpus", USERS[0]), &cpus.to_string()).ok();
        setup.users.set(&format!("{}.weight", USERS[1]), "3").ok();
    }
    let rules = Rules { by_size: seed % 7 != 3, ..dice.rules(has_leases) };
    let mut cluster = Cluster::with(rules, &capacities, setup);
    cluster.history.quotas.extend(quota.map(|cpus| (UserId::named(USERS[0]), cpus)));
    // Rare faults leave room for deep queues and pipelines; frequent ones strike mid-recovery.
    let fault_chance = dice.pick(&[0.02, 0.1, 0.4]);
    cluster.set_stall_chance(fault_chance / 20.0);

    for _ in 0..STEPS {
        if has_leases && cluster.dispatchers().len() < 2 && dice.chance(0.2) {
            cluster.add_dispatcher();
        }
        if dice.chance(fault_chance) {
            cluster.strike(&mut dice, |dice| dice.rules(has_leases));
        } else {
            dice.request(&mut cluster, !seed.is_multiple_of(3));
        }
        cluster.run_for(dice.span());
    }

    cluster.recover();
    // A resume is refused while it would break a promise.
    for _ in 0..2 {
        for job in 1..=STEPS as u64 {
            cluster.set_suspended(JobId(job), false).ok();
        }
        cluster.run_until_quiet();
    }
    cluster
}

impl Dice {
    /// Refusals are part of the play.
    fn request(&mut self, cluster: &mut Cluster, interrupts: bool) {
        let recent = cluster.history.acknowledged.iter().rev().nth(self.below(8));
        let (recent, tasks) = recent.map_or((JobId(0), 1), |(id, spec)| (*id, spec.tasks));
        match self.up_to(if interrupts { 15 } else { 13 }) {
            1 => cluster.cancel(recent),
            2 => drop(cluster.retry(recent)),
            3 => drop(cluster.set_suspended(recent, true)),
            4..=6 => drop(cluster.set_suspended(recent, false)),
            7 => drop(cluster.extend(recent, self.span())),
            8 => {
                let spec = JobSpec { estimate: Some(self.span()), ..self.spec(recent) };
                let program = self.program(&spec, cluster);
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
                let program = self.program(&spec, cluster);
                drop(match cluster.some_dispatcher(self) {
                    Some(id) => cluster.dispatch(id, spec, program),
                    None => cluster.submit(spec, program),
                });
            }
        }
    }

    fn rules(&mut self, has_leases: bool) -> Rules {
        let hawk = HawkSettings {
            cutoff: self.span(),
            reserve: self.share(),
            central: self.chance(0.8),
            steal: self.chance(0.8),
            victims: self.up_to(10) as u16,
            dispatchers: self.up_to(3) as u16,
        };
        let any = Policy::ALL[self.random.random_range(0..Policy::ALL.len())];
        let probing = self.pick(&[Policy::Sparrow, Policy::Hawk, Policy::Eagle]);
        let policy = match self.up_to(4) {
            1 => Policy::default(),
            2 | 3 if has_leases => probing,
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
        Share::percent(self.pick(&[0, 30, 50, 100]))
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
        UserId::named(self.pick(&USERS))
    }

    fn odd_request(&mut self) -> Resources {
        let labels = self.sometimes(|_| ("rack".into(), "1".into())).into_iter().collect();
        let gpus = self.pick(&[0, 0, 1, 1, 2]);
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
    fn program(&mut self, spec: &JobSpec, cluster: &Cluster) -> Program {
        let request = Load::of(&spec.request).max(Load { mem: Bytes(1 << 30), ..Load::default() });
        let little = Load::from_fn(|resource| request[resource] / 8);
        Program {
            runtime: self.span(),
            failing_stride: self.up_to(5) as u32,
            failing_attempts: self.sometimes(|dice| dice.up_to(3) as u32).unwrap_or(0),
            ignores_sigterm: self.chance(0.2),
            cannot_launch: self.chance(0.02),
            uses: Some([little, if self.chance(0.2) { request } else { little }]),
            owner: USERS
                .into_iter()
                .find(|name| UserId::named(name) == spec.origin.user)
                .unwrap_or_default(),
            sends: cluster.setup.uplink.filter(|_| self.chance(0.3)).map(|link| Transfer {
                rate: link.times(self.within(0.01..1.0)),
                connections: self.up_to(16) as u32,
            }),
        }
    }
}
