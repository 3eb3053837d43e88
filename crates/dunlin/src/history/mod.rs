//! A cluster's history as a trace: fetching it, and writing a row for each task that has run.

mod aliases;
mod rows;
mod run;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use dunlin_api::{Attempt, AttemptsQuery, Job, JobTasks, TasksQuery};
use jiff::Timestamp;

use self::aliases::Aliases;
use self::rows::{HEADER, Moments, Rows};
use self::run::Run;
use crate::client::session::Session;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The tasks that have ended, of the jobs that were submitted in the period.
    Export,
    AnonymousExport,
    /// All that took room in the period. Only a job that lay wholly within it has a finish.
    Replay,
}

#[derive(Default)]
pub(crate) struct Written {
    pub(crate) users: BTreeSet<String>,
    pub(crate) rows: u64,
}

pub(crate) async fn write(
    session: &mut Session,
    since: Timestamp,
    purpose: Purpose,
    out: impl Write,
) -> anyhow::Result<Written> {
    let (mut out, mut aliases, mut written) =
        (csv::Writer::from_writer(out), Aliases::new(purpose), Written::default());
    out.write_record(HEADER).map_err(as_io_error)?;
    let mut query = TasksQuery { since: Some(since), ..TasksQuery::default() };
    loop {
        let page = session.call(async |client| client.tasks(&query).await).await?;
        for JobTasks { job, tasks, .. } in page.jobs {
            let is_replay = purpose == Purpose::Replay;
            if job.submitted < since && !is_replay {
                continue;
            }
            let latest = tasks
                .into_iter()
                .filter_map(|task| task.attempt)
                .filter(|it| it.is_last || is_replay);
            let attempts = with_earlier(session, &job, latest.collect()).await?;
            let moments = Moments {
                // What it waited for before the period is not in the trace.
                submit: job.submitted.max(job.started.unwrap_or(since).min(since)),
                has_finish: !is_replay || job.submitted >= since && job.ended.is_some(),
            };
            let has_lines = attempts.values().flatten().any(|attempt| attempt.line.is_some());
            let rows = Rows::new(&job, has_lines, moments, &mut aliases)?;
            for run in attempts.values().filter_map(|attempts| Run::of(&job, attempts)) {
                out.write_record(rows.of(&run, &mut aliases)).map_err(as_io_error)?;
                written.rows += 1;
            }
            written.users.insert(job.user);
        }
        let Some((job, index)) = page.next else { break };
        (query.from_job, query.from_index) = (Some(job), Some(index));
    }
    out.flush()?;
    Ok(written)
}

/// Each task's attempts in order, by its place. `latest` spans no more than a page.
async fn with_earlier(
    session: &mut Session,
    job: &Job,
    latest: Vec<Attempt>,
) -> anyhow::Result<BTreeMap<u32, Vec<Attempt>>> {
    let from_index = latest.iter().find(|attempt| attempt.attempt > 1).map(|attempt| attempt.index);
    let mut tasks: BTreeMap<_, _> = latest.into_iter().map(|it| (it.index, vec![it])).collect();
    if from_index.is_some() {
        let query = AttemptsQuery { from_index, ..AttemptsQuery::default() };
        for earlier in session.attempts(job.id, query).await?.into_iter().rev() {
            if let Some(known) = tasks.get_mut(&earlier.index)
                && earlier.attempt < known[0].attempt
            {
                known.insert(0, earlier);
            }
        }
    }
    Ok(tasks)
}

/// So that a reader who has had enough is seen as that.
fn as_io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
