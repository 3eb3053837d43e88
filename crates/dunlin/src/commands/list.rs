//! `list`, once or as things change.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use console::{Term, truncate_str};
use dunlin_api::{Job, ListQuery, Part, QueueQuery, user_name};
use dunlin_core::JobId;

use crate::client::session::Session;
use crate::exit::warn;
use crate::flags::Format;
use crate::print::{columns, print_json, print_line};
use crate::wording::endings::task_counts;
use crate::wording::job::state;
use crate::wording::outlook::{briefly, standing};
use crate::wording::time::{local_now, span};
use crate::wording::{command_line, shorten};

const RECENT: usize = 20;
const LEAST_PAUSE: Duration = Duration::from_secs(1);
/// A list that is slow to fetch is asked for less often.
const PAUSE_PER_WAIT: u32 = 8;

pub(super) async fn list(all: bool, format: Format) -> anyhow::Result<()> {
    let (jobs, has_more) = fetch(&mut Session::new()?, all).await?;
    if format.json {
        return print_json(&jobs);
    }
    if jobs.is_empty() {
        warn("there are no jobs; try `dunlin run -- echo hello`");
        return Ok(());
    }
    print_line(&table(&jobs))?;
    if has_more {
        warn("more jobs have ended; --all lists them");
    }
    Ok(())
}

/// A terminal is redrawn. Anything else gets the list again whenever a job's state changes.
pub(super) async fn watch(format: Format) -> anyhow::Result<()> {
    let mut session = Session::new()?;
    session.call(async |client| client.identity().await).await?;
    // It must not undo a `stop`.
    let (mut session, mut printed) = (session.without_starting(), None);
    session.begin_following();
    let mut last_wait = Duration::MAX;
    loop {
        let began = Instant::now();
        if io::stdout().is_terminal() && !format.json {
            redraw(&mut session).await?;
        } else {
            let (jobs, _) = fetch(&mut session, false).await?;
            let states =
                Some(jobs.iter().map(|job| (job.id, job.state, job.tasks)).collect::<Vec<_>>());
            if std::mem::replace(&mut printed, states) != printed {
                print_line(&if format.json {
                    serde_json::to_string(&jobs)?
                } else {
                    table(&jobs) + "\n"
                })?;
            }
        }
        // One long wait may have been for a server that was away.
        let wait = began.elapsed();
        let usual = wait.min(std::mem::replace(&mut last_wait, wait));
        tokio::time::sleep(LEAST_PAUSE.max(usual * PAUSE_PER_WAIT)).await;
    }
}

/// As many as fit, of those that run, then those that wait in their order, and then those that have ended.
async fn redraw(session: &mut Session) -> anyhow::Result<()> {
    let (height, width) = Term::stdout().size();
    let room = usize::from(height).saturating_sub(3);
    let mut parts = Vec::new();
    for part in [Part::Running, Part::Waiting, Part::Ended] {
        let query = QueueQuery { part, limit: Some(room as u32), ..QueueQuery::default() };
        parts.push(session.call(async |client| client.queue(&query).await).await?);
    }
    let [running, waiting] = [0, 1].map(|part| parts[part].total.unwrap_or(0));
    parts[0].jobs.truncate(room - (waiting as usize).min(room / 2));
    let jobs: Vec<_> =
        parts.into_iter().flat_map(|page| page.jobs).map(|it| it.job).take(room).collect();
    let now = local_now().strftime("%H:%M:%S").to_string();
    let frame =
        format!("{now}  {running} running, {waiting} waiting. Ctrl-C leaves.\n{}", table(&jobs));
    // Each line is written over the last frame's, so nothing flickers.
    let lines: String = frame
        .lines()
        .map(|line| format!("\x1b[2K{}\n", truncate_str(line, width.into(), "…")))
        .collect();
    write!(io::stdout(), "\x1b[H{lines}\x1b[J")?;
    Ok(io::stdout().flush()?)
}

/// By rising id, and whether more have ended.
async fn fetch(session: &mut Session, all: bool) -> anyhow::Result<(Vec<Job>, bool)> {
    // Unfinished jobs first: one that ends meanwhile is then seen twice, rather than not at all.
    let mut jobs = every_page(session, if all { None } else { Some(false) }).await?;
    let mut has_more = false;
    if !all {
        let query = ListQuery { ended: Some(true), before: None, limit: Some(RECENT as u32 + 1) };
        let recent = session.call(async |client| client.list(query).await).await?;
        has_more = recent.len() > RECENT;
        jobs.extend(recent.into_iter().take(RECENT).map(|job| (job.id, job)));
    }
    Ok((jobs.into_values().collect(), has_more))
}

async fn every_page(
    session: &mut Session,
    ended: Option<bool>,
) -> anyhow::Result<BTreeMap<JobId, Job>> {
    let mut jobs = BTreeMap::new();
    loop {
        let query = ListQuery { ended, before: jobs.keys().next().copied(), limit: None };
        let page = session.call(async |client| client.list(query).await).await?;
        let is_last = page.len() < ListQuery::PAGE as usize;
        jobs.extend(page.into_iter().map(|job| (job.id, job)));
        if is_last {
            return Ok(jobs);
        }
    }
}

fn table(jobs: &[Job]) -> String {
    let header = ["ID", "USER", "NAME", "STATE", "TASKS", "TIME", "ENDS", "PROMISE", "COMMAND"];
    let me = user_name(nix::unistd::geteuid());
    let idle = [
        ("USER", jobs.iter().all(|job| job.user == me)),
        ("PROMISE", jobs.iter().all(|job| job.outlook.promise.is_none())),
    ];
    columns(header, jobs.iter().map(row), &idle)
}

fn row(job: &Job) -> [String; 9] {
    [
        job.id.to_string(),
        job.user.clone(),
        shorten(&job.name, 24),
        state(job),
        if job.tasks.total == 1 { "1".into() } else { task_counts(job.tasks) },
        span(job.started, job.ended),
        briefly(&job.outlook).unwrap_or("-".into()),
        job.outlook.promise.as_ref().map_or("-", standing).into(),
        shorten(&command_line(&job.submission.command), 48),
    ]
}
