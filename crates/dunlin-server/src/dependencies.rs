//! The jobs that another must come after, as far as they have ended and only the store knows them.

use std::collections::BTreeMap;

use dunlin_api::ErrorKind;
use dunlin_core::{JobId, JobSpec, JobState};

use crate::state::{Fault, State};

impl State {
    /// For a new job. Returns one that has failed, unless it is to have a promise.
    pub(crate) fn check_dependencies(
        &self,
        spec: &JobSpec,
        is_promised: bool,
    ) -> Result<Option<JobId>, Fault> {
        let known = self.parents(spec)?;
        if let Some(missing) = spec.dependencies.iter().find(|it| !known.contains_key(&it.on)) {
            self.job(missing.on)?;
        }
        match self.failed_dependency(spec)? {
            Some(parent) if is_promised => {
                let message = format!(
                    "job {parent} had to succeed first, and did not, so nothing can be promised"
                );
                Err(ErrorKind::Refused.because(message).into())
            }
            failed => Ok(failed),
        }
    }

    /// In one query, since there may be 100,000.
    fn parents(&self, spec: &JobSpec) -> Result<BTreeMap<JobId, bool>, Fault> {
        let ids: Vec<_> = spec.dependencies.iter().map(|it| it.on).collect();
        Ok(if ids.is_empty() { BTreeMap::new() } else { self.store.may_have_failed(&ids)? })
    }

    /// A dependency that is no longer on record is taken to have been met.
    pub(crate) fn failed_dependency(&self, spec: &JobSpec) -> Result<Option<JobId>, Fault> {
        let doubtful = self.parents(spec)?;
        for dependency in spec
            .dependencies
            .iter()
            .filter(|it| it.needs_success && doubtful.get(&it.on) == Some(&true))
        {
            let state = self.store.job(dependency.on)?.map(|job| job.state());
            if matches!(state, Some(JobState::Failed | JobState::Cancelled)) {
                return Ok(Some(dependency.on));
            }
        }
        Ok(None)
    }
}
