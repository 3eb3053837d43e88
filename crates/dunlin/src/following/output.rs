//! Printing a job's output: task by task in order, and each as it is written.
//!
//! All the state is here rather than in the server, so a server's death costs no byte and
//! repeats none.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::slice;
use std::time::Duration;

use anyhow::Context;
use dunlin_api::{Attempt, AttemptsQuery, Job, ListQuery, OutputQuery, Reason, Stream, TasksQuery};
use dunlin_core::{JobId, JobState};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::progress::Progress;
use crate::client::session::Session;
use crate::exit::warn;
use crate::wording::endings::{ending, task_label};

/// How long to wait between looks at running tasks' output. A job's end is heard at once.
pub(crate) const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
const FIRST_PAGE: u32 = 4;

/// One of the job's streams, and how far it has been copied to one of ours.
pub(crate) struct Tap {
    stream: Stream,
    /// Not a blocking one, or a reader that has stalled would keep Ctrl-C from being heard.
    sink: Box<dyn AsyncWrite + Unpin>,
    /// A task's attempts can share a named file, and then each takes up where the last left off.
    file: Option<PathBuf>,
    /// One attempt's file has another path at another server.
    attempt: Option<Cursor>,
    offset: u64,
}

impl Tap {
    pub(crate) fn new(stream: Stream, sink: impl AsyncWrite + Unpin + 'static) -> Self {
        Self { stream, sink: Box::new(sink), file: None, attempt: None, offset: 0 }
    }

    async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.offset += bytes.len() as u64;
        self.sink.write_all(bytes).await?;
        self.sink.flush().await
    }
}

/// The next attempt to print, by its task's place and its number.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cursor {
    index: u32,
    attempt: u32,
}

pub(crate) struct Follower {
    job: JobId,
    taps: Vec<Tap>,
    only_task: Option<u64>,
    /// Whether to pass over attempts that another has followed.
    latest_only: bool,
    next: Cursor,
    /// The next attempt of each task that was passed, but that `retry` or its gang may yet revive.
    revivable: BTreeMap<u32, u32>,
    progress: Progress,
    printed: bool,
    mid_line: bool,
    has_mentioned_loss: bool,
}

impl Follower {
    pub(crate) fn new(
        job: JobId,
        taps: Vec<Tap>,
        only_task: Option<u64>,
        latest_only: bool,
    ) -> Self {
        Self {
            job,
            taps,
            only_task,
            latest_only,
            next: Cursor::default(),
            revivable: BTreeMap::new(),
            progress: Progress::new(),
            printed: false,
            mid_line: false,
            has_mentioned_loss: false,
        }
    }

    /// Prints what there is now, and returns whether there was anything.
    pub(crate) async fn print(mut self, session: &mut Session, job: &Job) -> anyhow::Result<bool> {
        self.catch_up(session, job, false).await?;
        Ok(self.printed)
    }

    /// Prints until the job, or the one task, has ended. Returns the job as it then is.
    pub(crate) async fn follow(
        mut self,
        session: &mut Session,
        mut job: Job,
    ) -> anyhow::Result<Job> {
        session.begin_following();
        let mut pause = SHORTEST_PAUSE;
        loop {
            let has_ended = job.state.has_ended();
            let task_has_ended = self.catch_up(session, &job, !has_ended).await?;
            if has_ended || task_has_ended {
                self.print_revived(session, &job).await?;
                return Ok(job);
            }
            self.latest_only = false;
            self.progress.mention_trouble(&job);
            // A lone task that runs has the terminal to itself, and a bar would erase half a line.
            if self.mid_line || (job.tasks.total == 1 && job.state == JobState::Running) {
                self.progress.clear();
            } else {
                self.progress.draw(session, &job, "").await?;
            }
            pause = if std::mem::take(&mut self.printed) {
                SHORTEST_PAUSE
            } else {
                LONGEST_PAUSE.min(pause * 2)
            };
            job = session.job(self.job, pause).await?;
        }
    }

    /// With `in_turn`, it stops at the first task that has more to come. Returns true if it follows
    /// one task, and that has ended.
    async fn catch_up(
        &mut self,
        session: &mut Session,
        job: &Job,
        in_turn: bool,
    ) -> anyhow::Result<bool> {
        if let Some(number) = self.only_task {
            let place = job.submission.task_numbers()?.index(number).map_or(0, |task| task.0);
            let is_over = first_open_task(session, job, place).await? > place;
            let attempts = session
                .attempts(
                    job.id,
                    AttemptsQuery { task: self.only_task, ..AttemptsQuery::default() },
                )
                .await?;
            self.print_task(session, job, &attempts).await?;
            return Ok(is_over || attempts.last().is_some_and(|attempt| attempt.is_last));
        }
        if job.state == JobState::Succeeded && job.usage.output == 0 {
            return Ok(false);
        }
        // Pages start small, since the first task may be all that there is to print.
        let (mut limit, open) = (FIRST_PAGE, first_open_task(session, job, self.next.index).await?);
        while self.next.index < job.tasks.total {
            let query =
                AttemptsQuery { task: None, from_index: Some(self.next.index), limit: Some(limit) };
            let (page, page_end) =
                (session.attempts(job.id, query).await?, self.next.index + limit);
            for attempts in page.chunk_by(|a, b| a.index == b.index) {
                if in_turn && attempts[0].index > self.next.index.max(open) {
                    break;
                }
                self.print_task(session, job, attempts).await?;
            }
            if in_turn && self.next.index.max(open) < page_end {
                break;
            }
            self.next = Cursor { index: page_end, attempt: 0 };
            limit = ListQuery::PAGE.min(limit * 4);
        }
        Ok(false)
    }

    /// Prints what is new in one task's attempts, and moves the cursor past what is complete.
    async fn print_task(
        &mut self,
        session: &mut Session,
        job: &Job,
        attempts: &[Attempt],
    ) -> anyhow::Result<()> {
        let Some(latest) = attempts.last() else { return Ok(()) };
        for attempt in if self.latest_only { slice::from_ref(latest) } else { attempts } {
            if (Cursor { index: attempt.index, attempt: attempt.attempt }) >= self.next {
                self.print_attempt(session, job, attempt).await?;
            }
        }
        let (index, attempt) = (latest.index, latest.attempt + u32::from(latest.ended.is_some()));
        self.next = if latest.is_last {
            Cursor { index: index + 1, attempt: 0 }
        } else {
            Cursor { index, attempt }
        };
        let has_failed = latest.result.as_ref().is_some_and(|end| end.exit_code != Some(0));
        if latest.is_last && (has_failed || job.submission.gang) && !job.state.has_ended() {
            self.revivable.insert(index, attempt);
        }
        Ok(())
    }

    async fn print_revived(&mut self, session: &mut Session, job: &Job) -> anyhow::Result<()> {
        while let Some(&first) = self.revivable.keys().next() {
            let query = AttemptsQuery { from_index: Some(first), ..AttemptsQuery::default() };
            for attempt in session.attempts(job.id, query).await? {
                if self.revivable.get(&attempt.index).is_some_and(|next| attempt.attempt >= *next) {
                    self.print_attempt(session, job, &attempt).await?;
                }
            }
            self.revivable = self.revivable.split_off(&(first + ListQuery::PAGE));
        }
        Ok(())
    }

    /// Says when another attempt follows, or its output would look like a stutter.
    async fn print_attempt(
        &mut self,
        session: &mut Session,
        job: &Job,
        attempt: &Attempt,
    ) -> anyhow::Result<()> {
        self.copy(session, job, attempt).await?;
        self.mention_loss(job, attempt);
        let may_have_run = attempt.started.is_some() || self.taps.iter().any(|tap| tap.offset > 0);
        if let Some(result) = attempt.result.as_ref().filter(|_| may_have_run && !attempt.is_last)
            && result.reason != Reason::Cancelled
        {
            self.progress.clear();
            let task = task_label(attempt.task, attempt.line.as_deref());
            warn(&format!(
                "task {task} runs again after attempt {}: {}",
                attempt.attempt,
                ending(result, job)
            ));
        }
        Ok(())
    }

    /// Or what was printed would pass for all that the task wrote.
    fn mention_loss(&mut self, job: &Job, attempt: &Attempt) {
        let is_named = job.submission.output.is_some() || job.submission.error.is_some();
        let Some(usage) = attempt.usage.as_ref().filter(|_| !is_named && !self.has_mentioned_loss)
        else {
            return;
        };
        let tapped = || self.taps.iter().filter(|tap| attempt.file(tap.stream).is_some());
        let has_all_streams =
            tapped().count() == attempt.stdout.iter().chain(&attempt.stderr).count();
        let loss = if tapped().any(|tap| tap.offset == 0) {
            "output that this server doesn't have; after a failover, that stays with the earlier one"
        } else if has_all_streams
            && tapped().map(|tap| tap.offset).sum::<u64>() < usage.totals.output
        {
            "more than this server has; for more than server.output, use --output"
        } else {
            return;
        };
        self.has_mentioned_loss = true;
        self.progress.clear();
        warn(&format!("task {} wrote {loss}", task_label(attempt.task, attempt.line.as_deref())));
    }

    async fn copy(
        &mut self,
        session: &mut Session,
        job: &Job,
        attempt: &Attempt,
    ) -> anyhow::Result<()> {
        let starts_afresh = job.submission.slurm.as_ref().is_some_and(|batch| !batch.append);
        let streams = if attempt.stdout == attempt.stderr { 1 } else { 2 };
        for tap in self.taps.iter_mut().take(streams) {
            let Some(file) = attempt.file(tap.stream) else { continue };
            let place = Some(Cursor { index: attempt.index, attempt: attempt.attempt });
            if (starts_afresh || tap.file.as_ref() != Some(file)) && tap.attempt != place {
                tap.offset = 0;
            }
            (tap.file, tap.attempt) = (Some(file.clone()), place);
            let copied = session.call(async |client| {
                let (task, number) = (Some(attempt.task), Some(attempt.attempt));
                let query = OutputQuery {
                    task,
                    attempt: number,
                    stream: tap.stream,
                    offset: tap.offset,
                    last: None,
                };
                let mut download = client.output(self.job, query).await?;
                while let Some(chunk) = download.next_chunk().await? {
                    self.progress.clear();
                    if let Err(error) = tap.write(&chunk).await {
                        return Ok(Err(error));
                    }
                    (self.printed, self.mid_line) = (true, !chunk.ends_with(b"\n"));
                }
                Ok(io::Result::Ok(()))
            });
            copied.await?.context("cannot pass on the job's output")?;
        }
        Ok(())
    }
}

/// A place, from this one on, before which every task has ended. Only of a task that was cancelled
/// as it waited do the attempts not say that.
async fn first_open_task(session: &mut Session, job: &Job, from: u32) -> anyhow::Result<u32> {
    if job.tasks.cancelled == 0 || job.state.has_ended() {
        return Ok(from);
    }
    let (jobs, from_job) = (Some(job.id.to_string()), Some(job.id));
    let query = TasksQuery { jobs, from_job, from_index: Some(from), ..TasksQuery::default() };
    let page = session.call(async |client| client.tasks(&query).await).await?;
    let first = page.jobs.iter().flat_map(|job| &job.tasks).next().map(|tasks| tasks.index);
    Ok(first.or(page.next.map(|(_, index)| index)).unwrap_or(job.tasks.total))
}
