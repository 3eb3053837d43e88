//! What a waiting command shows on standard error: a bar on a terminal, and trouble anywhere.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use dunlin_api::Job;
use dunlin_core::{JobId, JobState};
use indicatif::{ProgressBar, ProgressStyle};

use crate::client::session::Session;
use crate::exit::warn;
use crate::print::printable;
use crate::wording::endings::task_counts;
use crate::wording::outlook::{briefly, standing};

/// A quick job ends before anything is drawn.
const QUIET_START: Duration = Duration::from_millis(300);

pub(crate) struct Progress {
    since: Instant,
    bar: Option<ProgressBar>,
    trouble: Option<String>,
    /// The job whose promise was last said to be in danger, and in what way.
    danger: Option<(JobId, &'static str)>,
}

impl Progress {
    pub(crate) fn new() -> Self {
        Self { since: Instant::now(), bar: None, trouble: None, danger: None }
    }

    pub(crate) fn is_visible() -> bool {
        io::stderr().is_terminal()
    }

    /// Says it once, however long it lasts.
    pub(crate) fn mention_trouble(&mut self, job: &Job) {
        if let Some(trouble) =
            job.trouble.as_ref().filter(|new| Some(*new) != self.trouble.as_ref())
        {
            self.clear();
            warn(&format!("job {} waits for the store: {trouble}", job.id));
            self.trouble = Some(trouble.clone());
        }
        let in_danger = job.outlook.promise.filter(|it| it.at_risk || it.kept == Some(false));
        if let Some(promise) = in_danger.filter(|it| self.danger != Some((job.id, standing(it)))) {
            self.clear();
            let refund = if promise.refunded { ", and refunded" } else { "; a miss is refunded" };
            warn(&format!("job {}'s promise is {}{refund}", job.id, standing(&promise)));
            self.danger = Some((job.id, standing(&promise)));
        }
    }

    /// `prefix` goes before the job's id.
    pub(crate) async fn draw(
        &mut self,
        session: &mut Session,
        job: &Job,
        prefix: &str,
    ) -> anyhow::Result<()> {
        if !Self::is_visible() || self.since.elapsed() < QUIET_START {
            return Ok(());
        }
        let tasks = job.tasks;
        let message = match job.state {
            JobState::Running if tasks.total == 1 => format!("job {} is running", job.id),
            JobState::Running | JobState::Queued if tasks.queued < tasks.total => {
                format!("job {}: {}", job.id, task_counts(tasks))
            }
            _ => session.call(async |client| client.why(job.id.into()).await).await?.message,
        };
        let template = if tasks.total == 1 {
            "{spinner} {elapsed} {msg}"
        } else {
            "{bar:24} {pos}/{len} {elapsed} {msg}"
        };
        let bar = self
            .bar
            .get_or_insert_with(|| ProgressBar::no_length().with_elapsed(self.since.elapsed()));
        bar.set_style(ProgressStyle::with_template(template)?);
        bar.update(|state| {
            state.set_len(tasks.total.into());
            state.set_pos((tasks.succeeded + tasks.failed + tasks.cancelled).into());
        });
        let ends = briefly(&job.outlook).map(|ends| format!("[ends {ends}] ")).unwrap_or_default();
        bar.set_message(format!("{prefix}{ends}{}", printable(&message)));
        Ok(())
    }

    /// Call it before anything else is written to the terminal.
    pub(crate) fn clear(&mut self) {
        self.bar.take().inspect(ProgressBar::finish_and_clear);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
