//! What only Dunlin's own CSV says about a job. It is kept apart, so that other traces stay small.

use std::collections::{BTreeMap, HashMap};

use dunlin_core::{Card, Dependency, Instant, JobId};

use super::TraceJob;

/// From the start of a job's first task to the end of its last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: Instant,
    pub finish: Instant,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Details {
    /// What its owner called it. Unlike the trace's name for it, many may share this.
    pub title: Option<String>,
    /// These four are for each task.
    pub gpus: u64,
    pub card: Option<Card>,
    pub resources: BTreeMap<String, u64>,
    pub labels: BTreeMap<String, String>,
    pub is_gang: bool,
    pub is_preemptible: bool,
    pub is_interactive: bool,
    pub deadline: Option<Instant>,
    /// By name, each with whether it must succeed, until they are [linked](link).
    pub(super) parents: Vec<(String, bool)>,
    /// A job's id is its place in the trace.
    pub dependencies: Vec<Dependency>,
    /// On the live cluster that it is a record of.
    pub(super) start: Option<Instant>,
    pub(super) finish: Option<Instant>,
}

pub(super) static NONE: Details = Details {
    title: None,
    gpus: 0,
    card: None,
    resources: BTreeMap::new(),
    labels: BTreeMap::new(),
    is_gang: false,
    is_preemptible: false,
    is_interactive: false,
    deadline: None,
    parents: Vec::new(),
    dependencies: Vec::new(),
    start: None,
    finish: None,
};

impl Details {
    /// If so, it says all that the scheduler was told, and nothing is to be assumed.
    pub fn is_recorded(&self) -> bool {
        self.start.is_some()
    }

    pub fn recorded_span(&self) -> Option<Span> {
        Some(Span { start: self.start?, finish: self.finish? })
    }
}

/// Turns the names of dependencies into places. Returns how many jobs name one that is not before them.
pub(super) fn link(jobs: &mut [TraceJob]) -> u64 {
    if jobs.iter().all(|job| job.details().parents.is_empty()) {
        return 0;
    }
    let (mut earlier, mut orphans) = (HashMap::new(), 0);
    for (id, TraceJob { name, details, .. }) in (0..).map(JobId).zip(jobs) {
        if let Some(Details { parents, dependencies, .. }) = details.as_deref_mut() {
            let named = parents.len();
            dependencies.extend(parents.drain(..).filter_map(|(parent, needs_success)| {
                Some(Dependency { on: *earlier.get(parent.as_str())?, needs_success })
            }));
            orphans += u64::from(dependencies.len() < named);
        }
        earlier.insert(name.as_str(), id);
    }
    orphans
}
