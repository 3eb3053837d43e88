//! The lab's machines, and what happens to them. The first server and the first worker are never
//! killed, so that a leak in either has time to show.

use std::ops::Range;
use std::thread::sleep;
use std::time::Duration;

use dunlin_sim::lab;
use jiff::Timestamp;
use nix::sys::signal::{Signal, kill};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::cluster::postgres::Postgres;
use crate::cluster::site::{Daemon, Host, Shell, Site};
use crate::sandbox::eventually;

/// So that the store fills, and starts to forget, within five minutes.
const JOBS_KEPT: u32 = 300;
/// From the end of a fault, for a lease to run out or a worker to be back.
const AFTERMATH: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug)]
enum Fault {
    ServerCutOff,
    ServerHangs,
    ServerKilled,
    StoreCrashes,
    LinkBlinks,
    LauncherOrShaperKilled,
    WorkerCutOff,
    WorkerHangs,
    WorkerKilled,
    WorkerRestarts,
}

const FAULTS: [Fault; 10] = [
    Fault::ServerCutOff,
    Fault::ServerHangs,
    Fault::ServerKilled,
    Fault::StoreCrashes,
    Fault::LinkBlinks,
    Fault::LauncherOrShaperKilled,
    Fault::WorkerCutOff,
    Fault::WorkerHangs,
    Fault::WorkerKilled,
    Fault::WorkerRestarts,
];

pub(super) struct Machine {
    pub(super) daemon: Daemon,
    host: Host,
    shell: Shell,
    words: String,
}

pub(super) struct Premises {
    pub(super) workers: Vec<Machine>,
    pub(super) servers: Vec<Machine>,
    pub(super) postgres: Postgres,
    /// Where the users sit. It never fails.
    pub(super) desk: Host,
    pub(super) admin: Shell,
    dice: ChaCha8Rng,
    /// Each fault comes once before any comes again.
    deck: Vec<Fault>,
    /// When each worker may have lost tasks.
    harms: Vec<(String, Range<Timestamp>)>,
}

impl Premises {
    pub(super) fn open(site: &Site, seed: u64) -> Self {
        let (postgres, desk) = (Postgres::start(site), site.host("desk"));
        let server = |name| {
            let host = site.host(name);
            site.write(&format!("{name}.home/dunlin.toml"), lab::SETTINGS);
            host.root().sh("mkdir -p output; ln -s $PWD/output /mnt/output").succeeds();
            let options = format!("--store {} --set history.jobs={JOBS_KEPT}", postgres.url());
            let words = format!("server --no-worker {options} --listen {}", host.address());
            Machine { daemon: host.serve(&options), shell: host.root(), host, words }
        };
        let servers = Vec::from(["a", "b"].map(server));
        let hosts: Vec<_> = servers.iter().map(|it| &it.host).collect();
        let admin = desk.root().calling(&hosts, &hosts[0].root().token("--admin"));
        let worker = |number| {
            let host = site.host(&format!("node{number}"));
            let shell = host.root().with("DUNLIN_TOKEN", &admin.token("--worker"));
            let words = format!(
                "worker --server {} --cpus {} --mem {} --set net.interface=eth0 --set net.rate={}",
                admin.variable("DUNLIN_SERVER"),
                lab::CPUS,
                lab::MEM,
                lab::UPLINK,
            );
            let daemon = host.start(&shell, &words);
            eventually("it has joined", || admin.worker(&host.name).is_object());
            Machine { daemon, host, shell, words }
        };
        let workers = (1..=lab::WORKERS).map(worker).collect();
        let dice = ChaCha8Rng::seed_from_u64(seed);
        Self { workers, servers, postgres, desk, admin, dice, deck: Vec::new(), harms: Vec::new() }
    }

    pub(super) fn user(&self, name: &str) -> Shell {
        self.admin.clone().with("DUNLIN_TOKEN", &self.admin.token(&format!("--user {name}")))
    }

    pub(super) fn may_have_lost_tasks(&self, worker: &str, at: Timestamp) -> bool {
        self.harms.iter().any(|(name, span)| name == worker && span.contains(&at))
    }

    /// A calm spell, and then one fault from its start to its end.
    pub(super) fn suffer(&mut self) {
        let mut seconds = |range| Duration::from_secs_f64(self.dice.random_range(range));
        // The lease is 8 s, and a server's seat lasts less.
        let (calm, brief, long) = (seconds(2.0..12.0), seconds(0.5..3.0), seconds(4.0..14.0));
        sleep(calm);
        let server = &self.servers[self.dice.random_range(0..2)];
        let [any, mortal] = [0, 1].map(|first| self.dice.random_range(first..lab::WORKERS));
        if self.deck.is_empty() {
            self.deck.extend(FAULTS);
            self.deck.shuffle(&mut self.dice);
        }
        let (fault, began) = (self.deck.pop().unwrap(), Timestamp::now());
        println!("{fault:?}");
        match fault {
            Fault::ServerCutOff => server.unplug_for(long),
            Fault::ServerHangs => server.hang_for(long),
            Fault::ServerKilled => self.servers[1].kill_for(brief),
            Fault::StoreCrashes => self.postgres.restart(),
            Fault::LinkBlinks => self.workers[any].unplug_for(brief),
            Fault::LauncherOrShaperKilled => self.workers[any].lose_a_child(&mut self.dice),
            Fault::WorkerCutOff => self.workers[mortal].unplug_for(long),
            Fault::WorkerHangs => self.workers[mortal].hang_for(long),
            Fault::WorkerKilled => self.workers[mortal].kill_for(brief),
            Fault::WorkerRestarts => self.workers[mortal].daemon.signal(Signal::SIGUSR2),
        }
        let harmed = match fault {
            // A worker can take longer than the lab's lease to give up on a silent server.
            Fault::ServerCutOff | Fault::ServerHangs => &self.workers[..],
            Fault::LauncherOrShaperKilled => &self.workers[any..=any],
            Fault::WorkerCutOff | Fault::WorkerHangs | Fault::WorkerKilled => {
                &self.workers[mortal..=mortal]
            }
            Fault::ServerKilled
            | Fault::StoreCrashes
            | Fault::LinkBlinks
            | Fault::WorkerRestarts => &[],
        };
        let span = began..Timestamp::now() + AFTERMATH;
        self.harms.extend(harmed.iter().map(|it| (it.host.name.clone(), span.clone())));
        for machine in self.servers.iter_mut().chain(&mut self.workers) {
            assert!(machine.daemon.is_running(), "{} has died by itself", machine.host.name);
        }
    }
}

impl Machine {
    fn unplug_for(&self, span: Duration) {
        self.host.set_plugged(false);
        sleep(span);
        self.host.set_plugged(true);
    }

    fn hang_for(&self, span: Duration) {
        self.daemon.signal(Signal::SIGSTOP);
        sleep(span);
        self.daemon.signal(Signal::SIGCONT);
    }

    fn kill_for(&mut self, span: Duration) {
        self.daemon.signal(Signal::SIGKILL);
        self.daemon.wait();
        sleep(span);
        self.daemon = self.host.start(&self.shell, &self.words);
    }

    /// The worker is stopped meanwhile, so that it can't reap the child and free its id.
    fn lose_a_child(&self, dice: &mut ChaCha8Rng) {
        self.daemon.signal(Signal::SIGSTOP);
        if let Some(child) = self.daemon.children().choose(dice) {
            kill(*child, Signal::SIGKILL).unwrap();
        }
        self.daemon.signal(Signal::SIGCONT);
    }
}
