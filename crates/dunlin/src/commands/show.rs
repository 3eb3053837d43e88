//! `show` and `why`.

use std::iter;
use std::time::Duration;

use dunlin_api::{Attempt, AttemptsQuery, Job, Why};
use serde::Serialize;

use crate::client::session::Session;
use crate::flags::OneJob;
use crate::print::{print_json, print_line, print_table, printable};
use crate::wording::job::{attempt_row, facts};
use crate::wording::outlook::in_full;

const TASKS_IN_JSON: u32 = 100;
const ROWS_IN_TEXT: usize = 10;

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    job: Job,
    attempts: Vec<Attempt>,
}

pub(super) async fn show(OneJob { job, format }: OneJob, task: Option<u64>) -> anyhow::Result<()> {
    let mut session = Session::new()?;
    let job = session.job(job, Duration::ZERO).await?;
    let query = AttemptsQuery { task, from_index: None, limit: Some(TASKS_IN_JSON) };
    let attempts = session.attempts(job.id, query).await?;
    if format.json {
        return print_json(&Shown { job, attempts });
    }

    let mut facts = facts(&job);
    if job.tasks.queued > 0 {
        let why = session.call(async |client| client.why(job.id.into()).await).await?;
        // It may have started since it was looked at.
        facts.extend((why.cause != Why::RUNNING).then_some(("waiting", why.message)));
    }
    print_table(facts.into_iter().map(|(label, value)| [label.into(), value]))?;
    if !attempts.is_empty() {
        let rows = if task.is_some() || job.tasks.total == 1 { usize::MAX } else { ROWS_IN_TEXT };
        let header =
            ["TASK", "ATTEMPT", "WORKER", "TIME", "CPU", "PEAK MEM", "RESULT"].map(String::from);
        print_line("")?;
        print_table(
            iter::once(header)
                .chain(attempts.iter().take(rows).map(|attempt| attempt_row(attempt, &job))),
        )?;
        if attempts.len() > rows {
            print_line("… and more; --task N shows any one")?;
        }
    }
    Ok(())
}

pub(super) async fn why(OneJob { job, format }: OneJob) -> anyhow::Result<()> {
    let why = Session::new()?.call(async |client| client.why(job).await).await?;
    if format.json {
        return print_json(&why);
    }
    print_line(&printable(&why.message))?;
    let mut facts = in_full(&why.outlook).into_iter().chain(why.remedy.map(|it| ("remedy", it)));
    facts.try_for_each(|(label, fact)| print_line(&format!("{label}: {}", printable(&fact))))
}
