//! What only Dunlin's own CSV says about a job. It is kept apart, so that other traces stay small.

use std::collections::{BTreeMap, HashMap};

use dunlin_core::{Dependency, Instant, JobId};

use super::field::quoted;
use super::{TraceError, TraceJob};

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
    /// These three are for each task.
    pub gpus: u64,
    pub resources: BTreeMap<String, u64>,
    pub labels: BTreeMap<String, String>,
    pub is_gang: bool,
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
    resources: BTreeMap::new(),
    labels: BTreeMap::new(),
    is_gang: false,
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

/// Turns the names of dependencies into places. Returns how many jobs name one that is not there.
pub(super) fn link(jobs: &mut [TraceJob]) -> Result<u64, TraceError> {
    if jobs.iter().all(|job| job.details().parents.is_empty()) {
        return Ok(0);
    }
    // Backwards, so that the first with a name has it.
    let named = jobs.iter().enumerate().rev().map(|(place, job)| (job.name.clone(), place));
    let (places, mut orphans): (HashMap<_, _>, _) = (named.collect(), 0);
    for (place, TraceJob { name, details, .. }) in jobs.iter_mut().enumerate() {
        let Some(details) = details else { continue };
        let parents = std::mem::take(&mut details.parents);
        orphans += u64::from(parents.iter().any(|(parent, _)| !places.contains_key(parent)));
        for (parent, needs_success) in parents {
            let Some(&on) = places.get(&parent) else { continue };
            if on >= place {
                let (name, parent) = (quoted(name), quoted(&parent));
                let cause =
                    format!("job {name} is after {parent}, which must then be submitted before it");
                return Err(TraceError::File(cause));
            }
            details.dependencies.push(Dependency { on: JobId(on as u64), needs_success });
        }
    }
    Ok(orphans)
}
