//! Jobs as the API shows them.

use dunlin_api::{
    Ending, ErrorKind, Failure, Job, ListQuery, Reason, Yielding, timestamp, wall_clock,
};
use dunlin_core::{Closure, JobId, TaskIndex, Yield};

use crate::state::{Fault, State};
use crate::store::JobRow;

const MAX_FAILURES_SHOWN: u32 = 100;
/// Of all their lines together, since a page has a thousand jobs. The attempts have the rest.
const MAX_LINE_BYTES_SHOWN: usize = 256 << 10;

impl State {
    pub(crate) fn show(&self, id: JobId) -> Result<Job, Fault> {
        self.view(self.job(id)?)
    }

    /// `command` is what was submitted, which a key may have answered with another job.
    pub(crate) fn show_submitted(&self, id: JobId, command: &[String]) -> Result<Job, Fault> {
        let mut job = self.show(id)?;
        if job.submission.command != command {
            job.notes
                .push(format!("job {id} has this key and another command; nothing was submitted"));
        }
        let is_personal = self.address.is_none() && job.user == self.user;
        if is_personal
            && job.submission.gpus.is_none()
            && self.scheduler.workers().any(|worker| worker.stored.capacity.gpus > 0)
        {
            job.notes
                .push("this job sees no GPU; ask for one with --gpus 1, or say --gpus 0".into());
        }
        if job.submission.preemptible && !self.scheduler.has_gpu_reserve() {
            job.notes
                .push("no worker sets worker.gpu_reserve, so --preemptible changes nothing".into());
        }
        Ok(job)
    }

    pub(crate) fn list(&self, query: ListQuery) -> Result<Vec<Job>, Fault> {
        if query.ended == Some(true) && query.before.is_some() {
            let complaint = "`before` pages by id, so it can't go with ended=true";
            return Err(ErrorKind::Invalid.because(complaint).into());
        }
        self.store.list(query)?.into_iter().map(|row| self.view(row)).collect()
    }

    pub(crate) fn view(&self, mut row: JobRow) -> Result<Job, Fault> {
        // With it, anyone could check a guess at the script.
        row.submission.slurm.iter_mut().flat_map(|batch| &mut batch.digest).for_each(String::clear);
        Ok(Job {
            id: row.id,
            name: row.name().into(),
            state: row.state(),
            tasks: row.progress.counts(row.spec.tasks),
            failures: self.failures(&row)?,
            yielding: self.yielding(&row),
            outlook: self.outlook(&row),
            submitted: timestamp(row.submitted),
            started: row.progress.started.map(timestamp),
            ended: row.progress.ended.map(timestamp),
            time_limit: row.progress.time_limit.map(|limit| limit.as_secs_f64()),
            usage: row.usage,
            notifications: if row.submission.notify.is_empty() {
                Vec::new()
            } else {
                self.store.deliveries(row.id)?
            },
            trouble: self.trouble.clone().filter(|_| row.progress.ended.is_none()),
            notes: Vec::new(),
            user: row.owner,
            submission: row.submission,
        })
    }

    pub(crate) fn yielding(&self, row: &JobRow) -> Vec<Yielding> {
        let yields =
            if row.progress.running > 0 { self.scheduler.yields(row.id) } else { Vec::new() };
        let view = |Yield { task, to, since }| Yielding {
            task: row.numbers.number(task),
            to,
            since: timestamp(since),
            duration: (wall_clock() - since).as_secs_f64(),
        };
        yields.into_iter().map(view).collect()
    }

    fn failures(&self, row: &JobRow) -> Result<Vec<Failure>, Fault> {
        let failures = if let Some(Closure::Dependency(parent)) = row.progress.closed {
            let message = Some(format!("job {parent} had to succeed first, and did not"));
            let ending = Ending { message, ..Reason::Dependency.into() };
            (0..row.spec.tasks.min(MAX_FAILURES_SHOWN))
                .map(|task| (TaskIndex(task), ending.clone()))
                .collect()
        } else if row.progress.failed > 0 {
            self.store.failures(row.id, MAX_FAILURES_SHOWN)?
        } else {
            Vec::new()
        };
        let mut line_bytes = 0;
        let failure = |(task, ending)| {
            let is_shown = row.has_lines && line_bytes < MAX_LINE_BYTES_SHOWN;
            let line = if is_shown { self.store.line(row.id, task)? } else { None };
            line_bytes += line.as_ref().map_or(0, String::len);
            Ok(Failure { task: row.numbers.number(task), line, ending })
        };
        failures.into_iter().map(failure).collect()
    }
}
