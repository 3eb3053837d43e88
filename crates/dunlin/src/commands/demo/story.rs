//! The demo's jobs, and what it says of them. All that it says is read back from the server.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use dunlin_api::{AttemptsQuery, Job, Submission};
use tokio::time::sleep;

use crate::client::session::Session;
use crate::print::print_line;
use crate::wording::outlook::{standing, time_until};
use crate::wording::time::span;

/// Each of these takes about a second a round, with some of it on a CPU, on any machine.
const CHECKSUM: &str = "head -c 40000000 /dev/urandom | cksum";
const SORT: &str = "seq 400000 | sort -r | tail -n 1";
const COMPRESS: &str = "seq 1500000 | gzip | wc -c";
const PATIENCE: Duration = Duration::from_secs(30);

struct Story<'a> {
    session: Session,
    dir: &'a Path,
}

/// It goes on for ever.
pub(super) async fn tell(session: Session, dir: &Path) -> anyhow::Result<()> {
    let mut story = Story { session, dir };
    let mut long = story.fill().await?;
    sleep(Duration::from_secs(3)).await;
    story.pass().await?;
    story.promise().await?;
    print_line(
        "More keeps coming, with a `lint` that fails. The timeline shows the lane, and a job's page its output.",
    )?;
    for round in 0u32.. {
        if story.session.job(long.id, Duration::ZERO).await?.tasks.queued == 0 {
            long = story.submit(simulation()).await?;
        }
        let job = match round % 6 {
            1 => Submission { name: Some("lint".into()), ..script("sleep 1; wc -l results.csv") },
            3 => Submission { array: Some("1-3".into()), ..work("compress", 2, COMPRESS) },
            5 => story
                .with_deadline(work("report", 6, SORT))
                .await
                .unwrap_or(work("report", 6, SORT)),
            _ => work("sort", 2 + round % 4 / 2, SORT),
        };
        // The visitor's own jobs may have taken the room that was on offer.
        if let Ok(job) = story.submit(job).await {
            story.session.job(job.id, PATIENCE).await?;
        }
        sleep(Duration::from_secs(2)).await;
    }
    Ok(())
}

impl Story<'_> {
    async fn fill(&mut self) -> anyhow::Result<Job> {
        let long = self.submit(simulation()).await?;
        let summary =
            self.submit(Submission { after: vec![long.id], ..work("summarise", 5, SORT) }).await?;
        print_line(&format!(
            "Job {} has {} long tasks, which take every CPU. Job {} waits for it.",
            long.id, long.tasks.total, summary.id
        ))?;
        Ok(long)
    }

    async fn pass(&mut self) -> anyhow::Result<()> {
        let job = self
            .submit(Submission {
                name: Some("quick-look".into()),
                ..script(&format!("{SORT}; sleep 1"))
            })
            .await?;
        let job = self.until_end(job).await?;
        let attempts = self.session.attempts(job.id, AttemptsQuery::default()).await?;
        let attempt = attempts.last().context("the short job never ran")?;
        let way = if attempt.placement == "express" {
            "passed them in the express lane"
        } else {
            "took its turn"
        };
        let [wait, runtime] =
            [span(Some(job.submitted), job.started), span(job.started, job.ended)];
        print_line(&format!(
            "Job {} is short, and {way} on {}: it waited {wait}, and ran for {runtime}.",
            job.id, attempt.worker
        ))
    }

    async fn promise(&mut self) -> anyhow::Result<()> {
        let report = self.with_deadline(work("report", 6, SORT)).await?;
        let job = self.submit(report).await?;
        let promise = job.outlook.promise.context("the job has no promise")?;
        let (due, price) = (time_until(promise.deadline), promise.price);
        print_line(&format!(
            "Job {} buys a promise: to be done within {due}, for {price} credits.",
            job.id
        ))?;
        let job = self.until_end(job).await?;
        let standing = job.outlook.promise.as_ref().map_or("withdrawn", standing);
        print_line(&format!(
            "Job {} ended after {}, so the promise is {standing}.",
            job.id,
            span(Some(job.submitted), job.ended)
        ))
    }

    /// The earliest that is on offer.
    async fn with_deadline(&mut self, job: Submission) -> anyhow::Result<Submission> {
        let job = self.placed(job);
        let quote = self.session.call(async |client| client.quote(&job).await).await?;
        Ok(Submission { deadline: quote.offers.first().map(|offer| offer.deadline), ..job })
    }

    async fn submit(&mut self, job: Submission) -> anyhow::Result<Job> {
        let job = self.placed(job);
        self.session.call(async |client| client.submit(&job, Duration::ZERO).await).await
    }

    async fn until_end(&mut self, mut job: Job) -> anyhow::Result<Job> {
        while job.ended.is_none() {
            job = self.session.job(job.id, PATIENCE).await?;
        }
        Ok(job)
    }

    fn placed(&self, job: Submission) -> Submission {
        let env = std::env::var("PATH").map(|path| ("PATH".to_owned(), path)).into_iter().collect();
        Submission { cwd: self.dir.display().to_string(), env, ..job }
    }
}

fn simulation() -> Submission {
    Submission { array: Some("1-8".into()), mem: Some(512 << 20), ..work("simulate", 60, CHECKSUM) }
}

fn work(name: &str, rounds: u32, step: &str) -> Submission {
    let text = format!(
        "for round in $(seq {rounds}); do sleep 1 & echo \"round $round of {rounds}: $({step})\"; wait; done"
    );
    Submission {
        name: Some(name.into()),
        estimate: Some(rounds.into()),
        mem: Some(256 << 20),
        ..script(&text)
    }
}

fn script(text: &str) -> Submission {
    Submission { command: ["sh", "-c", text].map(String::from).into(), ..Submission::default() }
}
