//! `cancel`, `retry`, `suspend`, `resume` and `extend`.

use std::time::{Duration, Instant};

use dunlin_api::{
    Action, ApiError, AttemptsQuery, Client, ClientError, ErrorKind, Interrupt, Job, JobRef,
    ListQuery, Retry,
};
use dunlin_core::{JobId, JobState, Refusal};
use jiff::Timestamp;

use crate::client::selection::{Selection, resolve};
use crate::client::session::Session;
use crate::exit::warn;
use crate::flags::{Format, ManyJobs, OneJob};
use crate::print::print_json;
use crate::wording::outlook::tell;
use crate::wording::time::seconds;

/// Long enough for tasks that heed SIGTERM, so that a script sees them gone.
const CANCEL_PATIENCE: Duration = Duration::from_secs(2);

pub(super) async fn cancel(ManyJobs { jobs, format }: ManyJobs) -> anyhow::Result<()> {
    let mut session = Session::new()?;
    let ids = existing(&jobs, &mut session).await?;
    // The latest first, or each would start in the room that the one before it left.
    let mut batch =
        Batch::run(&mut session, ids.iter().rev(), async |client, job| client.cancel(job).await)
            .await?;
    let deadline = Instant::now() + CANCEL_PATIENCE;
    for job in &mut batch.done {
        if !job.state.has_ended() {
            *job = session.job(job.id, deadline.saturating_duration_since(Instant::now())).await?;
        }
        if !job.state.has_ended() {
            warn(&format!(
                "job {} has had SIGTERM, and is killed if it outlasts its grace",
                job.id
            ));
        } else if job.state != JobState::Cancelled {
            batch.unchanged += 1;
            if ids.len() == 1 {
                warn(&format!("job {} had already {}", job.id, job.state));
            }
        }
    }
    batch.report(format, "cancelled")
}

pub(super) async fn cancel_tasks(
    ManyJobs { jobs, format }: ManyJobs,
    tasks: Option<String>,
) -> anyhow::Result<()> {
    let mut session = Session::new()?;
    let ids = existing(&jobs, &mut session).await?;
    let request = Interrupt { tasks, action: Action::Cancel };
    Batch::run(&mut session, &ids, async |client, job| client.interrupt(job, &request).await)
        .await?
        .report(format, "cancelled tasks of")
}

pub(super) async fn retry(
    ManyJobs { jobs, format }: ManyJobs,
    time: Option<Duration>,
) -> anyhow::Result<()> {
    let mut session = Session::new()?;
    let ids = existing(&jobs, &mut session).await?;
    let retry = Retry { time_limit: time.map(|time| time.as_secs_f64()) };
    Batch::run(&mut session, &ids, async |client, job| client.retry(job, retry).await)
        .await?
        .report(format, "retried")
}

pub(super) async fn set_suspended(
    ManyJobs { jobs, format }: ManyJobs,
    suspended: bool,
) -> anyhow::Result<()> {
    let mut session = Session::new()?;
    let mut ids = existing(&jobs, &mut session).await?;
    if suspended {
        ids.reverse();
    }
    let batch = Batch::run(&mut session, &ids, async |client, job| {
        client.set_suspended(job, suspended).await
    })
    .await?;
    for job in batch
        .done
        .iter()
        .filter(|job| suspended && job.outlook.promise.is_some_and(|it| it.withdrawn))
    {
        tell(job, &["promise"]);
    }
    batch.report(format, if suspended { "suspended" } else { "resumed" })
}

/// Sends the new total rather than the addition, so that a repeated request adds nothing twice.
pub(super) async fn extend(OneJob { job, format }: OneJob, by: Duration) -> anyhow::Result<()> {
    let mut session = Session::new()?;
    let Job { id, time_limit, .. } = session.job(job, Duration::ZERO).await?;
    let old = time_limit.ok_or(Refusal::NoTimeLimit(id))?;
    let new = old + by.as_secs_f64();
    let job = session.call(async |client| client.set_time_limit(id, new).await).await?;
    warn(&format!("job {id} now has a time limit of {}", seconds(new)));

    let attempts = session.attempts(id, AttemptsQuery::default()).await?;
    let mut running = attempts
        .iter()
        .filter(|attempt| attempt.ended.is_none())
        .filter_map(|attempt| attempt.started);
    if running.any(|started| Timestamp::now().duration_since(started).as_secs_f64() >= old) {
        warn(
            "a task that has already had SIGTERM for the old limit still ends; `dunlin retry` runs it again",
        );
    }
    if format.json { print_json(&job) } else { Ok(()) }
}

/// A range that runs past the last job is worth one complaint, not thousands.
async fn existing(jobs: &[Selection], session: &mut Session) -> anyhow::Result<Vec<JobId>> {
    let mut ids = resolve(jobs, session).await?;
    if ids.len() > 1 {
        let query = ListQuery { limit: Some(1), ..ListQuery::default() };
        let latest = session.call(async |client| client.list(query).await).await?;
        let last = latest.first().map_or(JobId(0), |job| job.id);
        ids.truncate(ids.partition_point(|id| *id <= last) + 1);
    }
    Ok(ids)
}

/// One request for each of several jobs. A job that is missing or refuses doesn't stop the rest.
struct Batch {
    done: Vec<Job>,
    /// How many of those the request did nothing to.
    unchanged: usize,
    refusals: Vec<anyhow::Error>,
}

impl Batch {
    async fn run(
        session: &mut Session,
        ids: impl IntoIterator<Item = &JobId>,
        request: impl AsyncFn(&mut Client, JobRef) -> Result<Job, ClientError>,
    ) -> anyhow::Result<Self> {
        let mut batch = Self { done: Vec::new(), unchanged: 0, refusals: Vec::new() };
        let is_about_the_job = |error: &ApiError| {
            matches!(error.kind, ErrorKind::NotFound | ErrorKind::Refused | ErrorKind::Forbidden)
        };
        for &id in ids {
            match session.call(async |client| request(client, id.into()).await).await {
                Ok(job) => batch.done.push(job),
                Err(error) if error.downcast_ref().is_some_and(is_about_the_job) => {
                    batch.refusals.push(error)
                }
                Err(error) => return Err(error),
            }
        }
        batch.done.sort_by_key(|job| job.id);
        Ok(batch)
    }

    fn report(mut self, format: Format, verb: &str) -> anyhow::Result<()> {
        if format.json {
            print_json(&self.done)?;
        }
        let (done, all) = (self.done.len() - self.unchanged, self.done.len() + self.refusals.len());
        match self.refusals.pop() {
            None => Ok(()),
            Some(error) if all == 1 => Err(error),
            Some(error) => Err(error.context(format!("{verb} {done} of {all} jobs"))),
        }
    }
}
