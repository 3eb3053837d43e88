//! What truly happened, written down by the fake processes and users rather than by the state
//! machines, so that it can be held against them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use dunlin_core::{
    AttemptId, Instant, Interruption, JobId, JobSpec, LinkId, MilliCpus, Outcome, Policy,
    Reclaimed, Resources, Rules, TaskIndex, UserId,
};

/// One process, from its start to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub attempt: AttemptId,
    pub machine: usize,
    pub request: Resources,
    pub reclaimed: Reclaimed,
    pub gpus: Vec<u16>,
    /// Whether an outsider was known to be on one of those when it started.
    pub met_outsider: bool,
    pub started: Instant,
    /// [`Instant::NEVER`] while it runs. For one that died frozen after its lease, the lease's end.
    pub ended: Instant,
    pub first_frozen: Option<Instant>,
    pub frozen_for: Duration,
    /// Each spell of yielding. The last ends at [`Instant::NEVER`] if the process ended in it.
    pub yields: Vec<Range<Instant>>,
    /// Each signal that it got, in order.
    pub signals: Vec<(Instant, i32)>,
    /// `None` while it runs, or if it died with its worker.
    pub outcome: Option<Outcome>,
}

impl Run {
    pub fn yielded(&self) -> Duration {
        self.yields.iter().map(|spell| spell.end.min(self.ended) - spell.start).sum()
    }
}

/// How one machine's uplink was divided at one instant. The amounts are shares of it, for all users.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Division {
    pub at: Instant,
    pub machine: usize,
    pub guaranteed: f64,
    pub assured: f64,
    /// Its link to the server, if it had other shares than that meant it to have.
    pub out_of_step_on: Option<LinkId>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    pub capacities: Vec<Resources>,
    /// The jobs whose submitter was given an id.
    pub acknowledged: Vec<(JobId, JobSpec)>,
    /// In order of start.
    pub runs: Vec<Run>,
    /// When each result reached the disk, and each time that a worker was told so.
    pub results_stored: BTreeMap<AttemptId, Instant>,
    pub results_acknowledged: Vec<(Instant, AttemptId)>,
    /// Each lease that a machine was given, from when it heard of it.
    pub leases: Vec<(Range<Instant>, usize)>,
    pub divisions: Vec<Division>,
    pub worker_kills: Vec<(Instant, usize)>,
    /// The spells of a lease or more in which no server heard from a machine.
    pub silences: Vec<(Range<Instant>, usize)>,
    /// The jobs that a dispatcher accepted, and those of them that a server adopted unfinished.
    pub dispatched: Vec<JobId>,
    pub adopted: Vec<JobId>,
    /// Each user who has a quota of CPUs.
    pub quotas: BTreeMap<UserId, MilliCpus>,
    pub retries: Vec<(Instant, JobId)>,
    pub interruptions: Vec<(Instant, JobId, TaskIndex, Interruption)>,
    pub extended: Vec<JobId>,
    /// The jobs for which their owners asked these, even if the server then crashed.
    pub cancelled: Vec<JobId>,
    pub interrupted: Vec<JobId>,
    pub suspended: Vec<JobId>,
    pub server_crashes: u32,
    /// The largest express lane that any of the servers allowed.
    pub express_share: f64,
}

impl History {
    pub fn runs_of(&self, job: JobId) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(move |run| run.attempt.job == job)
    }

    pub(super) fn specs(&self) -> BTreeMap<JobId, &JobSpec> {
        self.acknowledged.iter().map(|(id, spec)| (*id, spec)).collect()
    }

    pub(super) fn was_retried(&self, job: JobId) -> bool {
        self.retries.iter().any(|(_, retried)| *retried == job)
    }

    /// Whether its machine was killed, or out of touch for a lease, at some time up to `until`.
    pub(super) fn may_have_lost(&self, run: &Run, until: Instant) -> bool {
        let kills = self.worker_kills.iter().map(|(at, machine)| (*at..*at, *machine));
        kills.chain(self.silences.iter().cloned()).any(|(spell, machine)| {
            machine == run.machine && spell.start <= until && run.started <= spell.end
        })
    }

    pub(super) fn allow_lane(&mut self, rules: Rules) {
        if rules.policy == Policy::Auto {
            self.express_share = self.express_share.max(rules.express_share.as_fraction());
        }
    }

    /// Calls `check` with each run that had a successor, and with that.
    pub(super) fn at_each_rerun(
        &self,
        mut check: impl FnMut(&Run, &Run) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut latest = BTreeMap::new();
        self.runs.iter().try_for_each(|run| {
            let earlier = latest.insert((run.attempt.job, run.attempt.task), run);
            earlier.map_or(Ok(()), |earlier| check(earlier, run))
        })
    }

    /// Calls `check` at each start, with the runs then alive. The new one is last.
    pub(super) fn at_each_start(
        &self,
        mut check: impl FnMut(&Run, &[&Run]) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut alive: Vec<&Run> = Vec::new();
        self.runs.iter().try_for_each(|run| {
            alive.retain(|other| other.ended > run.started);
            alive.push(run);
            check(run, &alive)
        })
    }
}
