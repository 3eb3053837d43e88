//! Holding an answer until a job ends.

use std::sync::Arc;
use std::time::Duration;

use dunlin_api::{ApiError, ErrorKind, Job, JobQuery};
use dunlin_core::units::duration_from_seconds;
use tokio::sync::broadcast;

use crate::engine::{Engine, Phase, stopping};
use crate::state::News;

pub(super) struct Watch<'a> {
    engine: &'a Engine,
    news: broadcast::Receiver<Arc<News>>,
    wait: Duration,
}

impl<'a> Watch<'a> {
    /// Begin before looking at the job, so that no end can fall between the two.
    pub(super) fn begin(engine: &'a Engine, query: JobQuery) -> Result<Self, ApiError> {
        let wait = duration_from_seconds(query.wait.unwrap_or(0.0));
        let wait =
            wait.ok_or_else(|| ErrorKind::Invalid.because("wait must be from 0 to 100 years"))?;
        Ok(Self { engine, news: engine.news.subscribe(), wait })
    }

    /// The job at its end or after the wait. `None` if there was nothing to wait for.
    pub(super) async fn until_end(self, job: &Job) -> Result<Option<Job>, ApiError> {
        let (Self { engine, mut news, wait }, id) = (self, job.id);
        if job.state.has_ended() || wait.is_zero() {
            return Ok(None);
        }
        // A listener that has lagged may have missed the end, and so answers early.
        let ended =
            async { while news.recv().await.is_ok_and(|news| !news.ended.contains(&id)) {} };
        tokio::select! {
            _ = tokio::time::timeout(wait, ended) => {}
            () = engine.reaches(Phase::Stopping) => return Err(stopping()),
        }
        engine.read(move |state| state.show(id)).await.map(Some)
    }
}
