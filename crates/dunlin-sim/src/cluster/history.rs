//! What truly happened, written down by the fake processes and users rather than by the state
//! machines, so that it can be held against them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use dunlin_core::{
    AttemptId, Instant, Interruption, JobId, JobSpec, MilliCpus, Outcome, Policy, Reclaimed,
    Resources, Rules, TaskIndex, UserId,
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
    pub was_frozen: bool,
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

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    pub capacities: Vec<Resources>,
    /// The jobs whose submitter was given an id.
    pub acknowledged: Vec<(JobId, JobSpec)>,
    /// In order of start.
    pub runs: Vec<Run>,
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
    pub server_crashes: u32,
    /// The largest express lane that any of the servers allowed.
    pub express_share: f64,
}

impl History {
    pub fn runs_of(&self, job: JobId) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(move |run| run.attempt.job == job)
    }

    pub(super) fn allow_lane(&mut self, rules: Rules) {
        if rules.policy == Policy::Auto {
            self.express_share = self.express_share.max(rules.express_share.as_fraction());
        }
    }

    pub(super) fn runs_by_task(&self) -> BTreeMap<(JobId, TaskIndex), Vec<&Run>> {
        let mut tasks = BTreeMap::<_, Vec<_>>::new();
        for run in &self.runs {
            tasks.entry((run.attempt.job, run.attempt.task)).or_default().push(run);
        }
        tasks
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
