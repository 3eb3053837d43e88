//! `cancel`, `retry`, `suspend`, `resume` and `extend`.

use std::time::{Duration, Instant};

use dunlin_api::{ApiError, ErrorKind, Job, JobRef};
use dunlin_core::{JobState, Refusal};

use crate::cli::{Format, ManyJobs, OneJob};
use crate::exit::warn;
use crate::selection::resolve;
use crate::session::Session;
use crate::text::{print_json, seconds};

/// Long enough for tasks that heed SIGTERM, so that a script sees them gone.
const CANCEL_PATIENCE: Duration = Duration::from_secs(2);

pub(super) async fn cancel(ManyJobs { jobs, format }: ManyJobs) -> anyhow::Result<()> {
    let mut session = Session::new()?;
    let mut ids = resolve(&jobs, &mut session).await?;
    if ids.len() > 1 {
        // A range that runs past the last job is worth one complaint, not thousands.
        let last = session.job(JobRef::Last, Duration::ZERO).await?.id;
        ids.truncate(ids.partition_point(|id| *id <= last) + 1);
    }

    // The latest first, or each would start in the room that the one before it left.
    let (mut cancelled, mut missing) = (Vec::new(), None);
    for id in ids.into_iter().rev() {
        match session.call(async |client| client.cancel(id.into()).await).await {
            Ok(job) => cancelled.push(job),
            Err(error)
                if error
                    .downcast_ref::<ApiError>()
                    .is_some_and(|error| error.kind == ErrorKind::NotFound) =>
            {
                missing = Some(error)
            }
            Err(error) => return Err(error),
        }
    }
    cancelled.reverse();

    let (deadline, is_alone) = (Instant::now() + CANCEL_PATIENCE, cancelled.len() == 1);
    for job in &mut cancelled {
        if !job.state.has_ended() {
            *job = session.job(job.id, deadline.saturating_duration_since(Instant::now())).await?;
        }
        if !job.state.has_ended() {
            warn(&format!(
                "job {} has had SIGTERM, and is killed if it outlasts its grace",
                job.id
            ));
        } else if job.state != JobState::Cancelled && is_alone {
            warn(&format!("job {} had already {}", job.id, job.state));
        }
    }
    if format.json {
        print_json(&cancelled)?;
    }
    missing.map_or(Ok(()), Err)
}

pub(super) async fn retry(OneJob { job, format }: OneJob) -> anyhow::Result<()> {
    report(&Session::new()?.call(async |client| client.retry(job).await).await?, format)
}

pub(super) async fn set_suspended(
    OneJob { job, format }: OneJob,
    suspended: bool,
) -> anyhow::Result<()> {
    report(
        &Session::new()?.call(async |client| client.set_suspended(job, suspended).await).await?,
        format,
    )
}

/// Sends the new total rather than the addition, so that a repeated request adds nothing twice.
pub(super) async fn extend(OneJob { job, format }: OneJob, by: Duration) -> anyhow::Result<()> {
    let mut session = Session::new()?;
    let Job { id, time_limit, .. } = session.job(job, Duration::ZERO).await?;
    let time_limit = time_limit.ok_or(Refusal::NoTimeLimit(id))? + by.as_secs_f64();
    let job = session.call(async |client| client.set_time_limit(id, time_limit).await).await?;
    warn(&format!("job {id} now has a time limit of {}", seconds(time_limit)));
    report(&job, format)
}

fn report(job: &Job, format: Format) -> anyhow::Result<()> {
    if format.json { print_json(job) } else { Ok(()) }
}
