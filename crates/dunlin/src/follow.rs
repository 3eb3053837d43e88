//! Printing a job's output: task by task in order, and each as it is written.
//!
//! All the state is here rather than in the server, so a server's death costs no byte and
//! repeats none.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use dunlin_api::{Attempt, AttemptsQuery, Job, ListQuery, OutputQuery, Stream};
use dunlin_core::JobId;

use crate::progress::Progress;
use crate::session::Session;

/// How long to wait between looks at running tasks' output. A job's end is heard at once.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
const FIRST_PAGE: u32 = 4;

/// One of the job's streams, and how far it has been copied to one of ours.
pub(crate) struct Tap {
    stream: Stream,
    sink: Box<dyn Write>,
    /// Attempts and tasks can share a named file, and then each takes up where the last left off.
    file: Option<PathBuf>,
    offset: u64,
}

impl Tap {
    pub(crate) fn new(stream: Stream, sink: impl Write + 'static) -> Self {
        Self { stream, sink: Box::new(sink), file: None, offset: 0 }
    }
}

pub(crate) struct Follower {
    job: JobId,
    taps: Vec<Tap>,
    only_task: Option<u64>,
    /// Whether to pass over attempts that another has followed.
    latest_only: bool,
    /// The next attempt to print, by its task's place and its number.
    next: (u32, u32),
    progress: Progress,
    printed: bool,
    mid_line: bool,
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
            next: (0, 0),
            progress: Progress::new(),
            printed: false,
            mid_line: false,
        }
    }

    /// Prints what there is now.
    pub(crate) async fn print(mut self, session: &mut Session, job: &Job) -> anyhow::Result<()> {
        self.catch_up(session, job, false).await.map(drop)
    }

    /// Prints until the job, or the one task, has ended. Returns the job as it then is.
    pub(crate) async fn follow(mut self, session: &mut Session) -> anyhow::Result<Job> {
        session.yield_to_stop();
        let mut pause = SHORTEST_PAUSE;
        loop {
            let job = session.job(self.job, pause).await?;
            let has_ended = job.state.has_ended();
            if self.catch_up(session, &job, !has_ended).await? && self.only_task.is_some()
                || has_ended
            {
                return Ok(job);
            }
            self.latest_only = false;
            self.progress.mention_trouble(&job);
            // A lone task that runs has the terminal to itself, and a bar would erase half a line.
            if self.mid_line
                || (job.tasks.total == 1 && job.state == dunlin_core::JobState::Running)
            {
                self.progress.clear();
            } else {
                self.progress.draw(session, &job, "").await?;
            }
            pause = if std::mem::take(&mut self.printed) {
                SHORTEST_PAUSE
            } else {
                LONGEST_PAUSE.min(pause * 2)
            };
        }
    }

    /// With `in_turn`, it stops at the first task that has more to come. Returns whether it got
    /// to the end.
    async fn catch_up(
        &mut self,
        session: &mut Session,
        job: &Job,
        in_turn: bool,
    ) -> anyhow::Result<bool> {
        let mut limit = FIRST_PAGE;
        while self.next.0 < job.tasks.total {
            let query = AttemptsQuery {
                task: self.only_task,
                from_index: Some(self.next.0),
                limit: Some(limit),
            };
            let (page, page_end) = (
                session.call(async |client| client.attempts(job.id, query).await).await?,
                self.next.0 + limit,
            );
            for (at, attempt) in page.iter().enumerate() {
                if in_turn && self.only_task.is_none() && attempt.index != self.next.0 {
                    return Ok(false);
                }
                let is_superseded =
                    page.get(at + 1).is_some_and(|later| later.index == attempt.index);
                if (attempt.index, attempt.attempt) >= self.next
                    && !(self.latest_only && is_superseded)
                {
                    self.copy(session, attempt).await?;
                }
                let after = (attempt.index, attempt.attempt + u32::from(attempt.ended.is_some()));
                self.next =
                    self.next.max(if attempt.is_last { (attempt.index + 1, 0) } else { after });
            }
            if self.only_task.is_some() {
                return Ok(page.last().is_some_and(|attempt| attempt.is_last));
            }
            if in_turn && self.next.0 < page_end {
                return Ok(false);
            }
            (self.next, limit) = ((page_end, 0), ListQuery::PAGE.min(limit * 4));
        }
        Ok(true)
    }

    async fn copy(&mut self, session: &mut Session, attempt: &Attempt) -> anyhow::Result<()> {
        let streams = if attempt.stdout == attempt.stderr { 1 } else { 2 };
        for tap in self.taps.iter_mut().take(streams) {
            let Some(file) = attempt.file(tap.stream) else { continue };
            if tap.file.as_ref() != Some(file) {
                (tap.file, tap.offset) = (Some(file.clone()), 0);
            }
            let copied = session.call(async |client| {
                let (task, number) = (Some(attempt.task), Some(attempt.attempt));
                let query =
                    OutputQuery { task, attempt: number, stream: tap.stream, offset: tap.offset };
                let mut download = client.output(self.job, query).await?;
                while let Some(chunk) = download.next_chunk().await? {
                    self.progress.clear();
                    if let Err(error) = tap.sink.write_all(&chunk).and_then(|()| tap.sink.flush()) {
                        return Ok(Err(error));
                    }
                    tap.offset += chunk.len() as u64;
                    (self.printed, self.mid_line) = (true, !chunk.ends_with(b"\n"));
                }
                Ok(io::Result::Ok(()))
            });
            anyhow::Context::context(copied.await?, "cannot pass on the job's output")?;
        }
        Ok(())
    }
}
