//! Servers, dispatchers and workers, and the things that users and bad luck can do to them.
//!
//! A [`Cluster`] plays a scenario and writes down what truly happened as a [`History`].
//! [`chaos`] makes up any scenario at all from a seed, and [`checkers`] judges it by the guarantees.

mod agenda;
pub mod chaos;
pub mod checkers;
pub(crate) mod dice;
mod disk;
mod events;
pub(crate) mod faults;
mod history;
mod machine;
mod mishaps;
mod network;
mod process;
mod server;
mod uplink;

use std::collections::BTreeMap;
use std::time::Duration;

use dunlin_core::net::{Arbiter, Rate, Sharing};
use dunlin_core::{
    Allowances, Bid, DispatcherId, Incarnation, Instant, Interruption, JobId, JobSpec, Keeper,
    Refusal, Resources, Rules, Scheduler, TaskIndex, Wait, Yield,
};

use self::agenda::{Agenda, Event};
pub use self::disk::Disk;
use self::disk::Write;
pub use self::history::{Division, History, Run};
use self::machine::Machine;
use self::network::Network;
pub use self::process::Program;
use self::server::Server;
pub use self::uplink::Transfer;

const SYNC_TIME: Duration = Duration::from_millis(2);
const REDIAL_TIME: Duration = Duration::from_millis(20);

/// Beyond the rules and the workers' sizes.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub users: Allowances,
    /// Only then can a worker be cut off, a server freeze, or a dispatcher run.
    pub has_leases: bool,
    /// If the machines have one, their processes compete for it and for the CPUs.
    pub uplink: Option<Rate>,
    pub sharing: Sharing,
}

#[derive(Debug)]
pub struct Cluster {
    pub disk: Disk,
    pub history: History,
    rules: Rules,
    setup: Setup,
    agenda: Agenda,
    network: Network,
    /// Those that are up.
    keepers: BTreeMap<Keeper, Server>,
    machines: Vec<Machine>,
    /// Each is a count of what there has been.
    jobs: u64,
    dispatchers: u64,
    incarnations: u64,
}

impl Cluster {
    /// Returns once the workers have joined.
    pub fn new(rules: Rules, capacities: &[Resources]) -> Self {
        Self::with(rules, capacities, Setup::default())
    }

    pub fn with(rules: Rules, capacities: &[Resources], setup: Setup) -> Self {
        let boot = |(index, capacity): (usize, &Resources)| {
            Machine::boot(index, Incarnation(0), capacity.clone(), &setup)
        };
        let mut cluster = Self {
            disk: Disk::default(),
            history: History { capacities: capacities.to_vec(), ..History::default() },
            agenda: Agenda::default(),
            network: Network::new(rules.seed),
            keepers: BTreeMap::new(),
            machines: capacities.iter().enumerate().map(boot).collect(),
            jobs: 0,
            dispatchers: 0,
            incarnations: 0,
            rules,
            setup,
        };
        cluster.start_server();
        if cluster.setup.has_leases {
            cluster.agenda.add(Instant(0), Event::Tick);
        }
        for machine in 0..capacities.len() {
            cluster.agenda.add(cluster.now(), Event::Dial { machine, to: Keeper::Server });
            cluster.run_for(2 * SYNC_TIME);
        }
        cluster
    }

    pub fn now(&self) -> Instant {
        self.agenda.now
    }

    pub fn run_for(&mut self, span: Duration) {
        let deadline = self.now() + span;
        self.run_until(deadline);
        self.agenda.now = deadline;
    }

    /// Runs until nothing is left to happen, or a virtual month has passed. Heartbeats never end, so
    /// with leases it is until every job has, or for an hour.
    pub fn run_until_quiet(&mut self) {
        if !self.setup.has_leases {
            return self.run_until(self.now() + Duration::from_secs(30 * 86_400));
        }
        for _ in 0..360 {
            self.run_for(Duration::from_secs(10));
            let has_work =
                self.disk.progress.values().any(|it| it.ended.is_none() && !it.suspended);
            if !has_work && self.machines.iter().all(Machine::is_idle) {
                return;
            }
        }
    }

    /// The job is acknowledged at the next commit, unless the server crashes first.
    pub fn submit(&mut self, spec: JobSpec, program: Program) -> Result<JobId, Refusal> {
        self.submit_to(Keeper::Server, spec, program, None)
    }

    pub fn buy(&mut self, spec: JobSpec, program: Program, bid: Bid) -> Result<JobId, Refusal> {
        self.submit_to(Keeper::Server, spec, program, Some(bid))
    }

    /// It goes to the server if the dispatcher is down, or doesn't take such a job.
    pub fn dispatch(
        &mut self,
        via: DispatcherId,
        spec: JobSpec,
        program: Program,
    ) -> Result<JobId, Refusal> {
        let via = Keeper::Dispatcher(via);
        let is_free = self.setup.users.limited().is_some_and(|it| !it.contains(&spec.origin.user));
        let dispatcher = self.keepers.get(&via).filter(|_| is_free);
        let suits = dispatcher.is_some_and(|it| it.scheduler.suits_dispatcher(self.now(), &spec));
        self.submit_to(if suits { via } else { Keeper::Server }, spec, program, None)
    }

    pub fn add_dispatcher(&mut self) -> DispatcherId {
        self.dispatchers += 1;
        let id = DispatcherId(self.dispatchers);
        let keeper = Keeper::Dispatcher(id);
        self.store(keeper, Write::NewDispatcher(id));
        let scheduler =
            Scheduler::restore_dispatcher(self.now(), self.rules, self.disk.stored(keeper));
        self.keepers.insert(keeper, Server::new(scheduler, &self.disk));
        id
    }

    pub fn dispatchers(&self) -> Vec<DispatcherId> {
        let is_up = |id: &DispatcherId| self.keepers.contains_key(&Keeper::Dispatcher(*id));
        self.disk.dispatchers.keys().copied().filter(is_up).collect()
    }

    pub fn has_server(&self) -> bool {
        self.keepers.contains_key(&Keeper::Server)
    }

    /// The server's, for questions, which change nothing.
    pub fn scheduler(&self) -> &Scheduler {
        &self.keepers[&Keeper::Server].scheduler
    }

    pub fn cancel(&mut self, job: JobId) {
        self.history.cancelled.push(job);
        self.ask(self.disk.keeper_of(job), |it, now| it.scheduler.cancel(now, job));
    }

    pub fn interrupt(
        &mut self,
        job: JobId,
        task: TaskIndex,
        with: Interruption,
    ) -> Result<(), Refusal> {
        self.history.interrupted.push(job);
        self.ask_about(job, |it, now| {
            it.scheduler.interrupt(now, job, Some(&[task].into()), with)?;
            it.write(Write::Interruption(job, task, with));
            Ok(())
        })
    }

    pub fn set_suspended(&mut self, job: JobId, suspended: bool) -> Result<(), Refusal> {
        self.history.suspended.extend(suspended.then_some(job));
        self.ask_about(job, |it, now| it.scheduler.set_suspended(now, job, suspended))
    }

    pub fn extend(&mut self, job: JobId, time_limit: Duration) -> Result<(), Refusal> {
        self.ask_about(job, |it, now| it.scheduler.extend(now, job, time_limit))?;
        self.history.extended.push(job);
        Ok(())
    }

    pub fn retry(&mut self, job: JobId) -> Result<(), Refusal> {
        self.ask_about(job, |Server { view, scheduler, .. }, now| {
            // A dispatcher's job that has ended is on its way to the server.
            let is_between =
                |ended: Option<Instant>| ended.is_some() && view.kept.contains_key(&job);
            let stored = view.job(job).filter(|it| !is_between(it.progress.ended));
            let stored = stored.ok_or(Refusal::NothingToRetry(job))?;
            let failed_dependency = view.failed_dependency(&stored.spec);
            scheduler.retry(now, stored, failed_dependency, None)
        })?;
        self.history.retries.push((self.now(), job));
        Ok(())
    }

    pub fn set_drained(&mut self, machine: usize, is_drained: bool) {
        let name = Machine::name(machine);
        self.ask(Keeper::Server, |it, now| it.scheduler.set_drained(now, &name, is_drained, None));
    }

    pub fn drain_by(&mut self, machine: usize, by: Instant) {
        let name = Machine::name(machine);
        self.ask(Keeper::Server, |it, now| it.scheduler.set_drained(now, &name, true, Some(by)));
    }

    pub fn why(&self, job: JobId) -> Option<Wait> {
        self.scheduler().why(job)
    }

    pub fn yields(&self, job: JobId) -> Vec<Yield> {
        self.scheduler().yields(job)
    }

    fn start_server(&mut self) {
        self.history.allow_lane(self.rules);
        let stored = self.disk.stored(Keeper::Server);
        let mut scheduler = Scheduler::restore(self.now(), self.rules, &self.setup.users, stored);
        *scheduler.net_mut() = Arbiter::new(self.setup.sharing, self.setup.users.clone());
        scheduler.net_mut().wait_for_workers(self.now());
        self.keepers.insert(Keeper::Server, Server::new(scheduler, &self.disk));
    }

    fn submit_to(
        &mut self,
        keeper: Keeper,
        spec: JobSpec,
        program: Program,
        bid: Option<Bid>,
    ) -> Result<JobId, Refusal> {
        let id = JobId(self.jobs + 1);
        let answer = self.ask(keeper, |it, now| it.submit(now, (id, keeper), spec, program, bid));
        answer.unwrap_or(Err(Refusal::NoWorker))?;
        self.jobs += 1;
        Ok(id)
    }

    /// A request that finds its keeper down is as good as refused.
    fn ask_about(
        &mut self,
        job: JobId,
        request: impl FnOnce(&mut Server, Instant) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        self.ask(self.disk.keeper_of(job), request).unwrap_or(Err(Refusal::Ending(job)))
    }
}
