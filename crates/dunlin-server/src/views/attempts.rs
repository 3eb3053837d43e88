//! A job's attempts, and where each one's output lies.

use std::ops::Range;
use std::path::PathBuf;

use dunlin_api::protocol::OWN_WORKER;
use dunlin_api::slurm::{Names, member_id};
use dunlin_api::template::Subject;
use dunlin_api::{
    Attempt, AttemptUsage, AttemptsQuery, CardUse, Consumption, ErrorKind, ListQuery, OutputQuery,
    Stream, timestamp,
};
use dunlin_core::{AttemptId, Bytes, Load, Usage};

use crate::state::{Fault, State};
use crate::store::{AttemptRow, JobRow};

impl State {
    pub(crate) fn attempts(
        &self,
        job: &JobRow,
        query: AttemptsQuery,
    ) -> Result<Vec<Attempt>, Fault> {
        let (first, tasks) = match query.task {
            Some(number) => (index_of(job, number)?, 1),
            None => (
                query.from_index.unwrap_or(0),
                query.limit.unwrap_or(u32::MAX).min(ListQuery::PAGE),
            ),
        };
        self.attempts_of(job, first..first.saturating_add(tasks))
    }

    /// `None` if the task has written nothing.
    pub(crate) fn output_file(
        &self,
        job: &JobRow,
        query: OutputQuery,
    ) -> Result<Option<PathBuf>, Fault> {
        let index = query.task.map_or(Ok(0), |number| index_of(job, number))?;
        let attempts = self.attempts_of(job, index..index + 1)?;
        let attempt = match query.attempt {
            None => attempts.last(),
            Some(number) => {
                Some(attempts.iter().find(|a| a.attempt == number).ok_or_else(|| {
                    ErrorKind::NotFound
                        .because(format!("that task of job {} has had no attempt {number}", job.id))
                })?)
            }
        };
        Ok(attempt.and_then(|attempt| attempt.file(query.stream)).cloned())
    }

    pub(crate) fn attempts_of(
        &self,
        job: &JobRow,
        tasks: Range<u32>,
    ) -> Result<Vec<Attempt>, Fault> {
        let mut rows = self.store.attempts(job.id, tasks)?.into_iter().peekable();
        let mut attempts = Vec::new();
        while let Some(row) = rows.next() {
            let has_successor = rows.peek().is_some_and(|next| next.task == row.task);
            let may_get_one = row.task_is_open && job.progress.ended.is_none();
            let line = if job.has_lines { self.store.line(job.id, row.task)? } else { None };
            attempts.push(Attempt {
                task: job.numbers.number(row.task),
                index: row.task.0,
                attempt: row.number,
                started: row.started.map(timestamp),
                ended: row.ended.map(timestamp),
                usage: row.usage.as_ref().map(|usage| view_of(usage, &row.worker)),
                using: row.ended.is_none().then(|| self.using(job, &row)).flatten().map(Into::into),
                reclaimed: row.reclaimed.resources().collect(),
                yielded: row.yielded.map(|yielded| yielded.as_secs_f64()),
                is_last: !has_successor && !may_get_one,
                stdout: self.file_of(job, &row, line.as_deref(), Stream::Stdout),
                stderr: self.file_of(job, &row, line.as_deref(), Stream::Stderr),
                line,
                worker: row.worker,
                placement: row.placement,
                result: row.ending,
            });
        }
        Ok(attempts)
    }

    fn using(&self, job: &JobRow, row: &AttemptRow) -> Option<Load> {
        let link = self.links.get(&self.scheduler.link_of(&row.worker_identity)?)?;
        let id = AttemptId { job: job.id, task: row.task, number: row.number }.into();
        link.gauges.attempts.iter().find(|it| it.attempt == Some(id))?.used.map(Into::into)
    }

    fn file_of(
        &self,
        job: &JobRow,
        row: &AttemptRow,
        line: Option<&str>,
        stream: Stream,
    ) -> Option<PathBuf> {
        let (template, written) = match stream {
            Stream::Stdout => {
                (&job.submission.output, row.usage.as_ref().map(|usage| usage.stdout))
            }
            Stream::Stderr => (&job.submission.error, row.usage.as_ref().map(|usage| usage.stderr)),
        };
        let number = job.numbers.number(row.task);
        let is_array = job.submission.array.is_some();
        let slurm = job.submission.slurm.as_ref().map(|batch| Names {
            id: member_id(job.id, row.task, job.spec.tasks),
            job: job.id,
            task: is_array.then_some(number),
            step: batch.digest.is_none().then_some(0),
            name: job.submission.name.as_deref().unwrap_or_default(),
            user: &job.owner,
            node: &row.worker,
        });
        let subject = Subject { job: job.id, number, line, is_array, slurm };
        // Any other would be read with our rights rather than its owner's, or on the wrong machine.
        let is_ours = job.owner == self.user
            && [OWN_WORKER, &self.own_worker].contains(&&*row.worker_identity);
        let Some(template) = template.as_ref().filter(|it| is_ours && !subject.shares(it)) else {
            let attempt = AttemptId { job: job.id, task: row.task, number: row.number };
            return (written != Some(Bytes(0))).then(|| self.home.output(attempt, number, stream));
        };
        Some(subject.path(&job.submission.cwd, template))
    }
}

fn view_of(usage: &Usage, worker: &str) -> AttemptUsage {
    AttemptUsage {
        totals: Consumption {
            cpu_time: usage.cpu_time.as_secs_f64(),
            peak_mem: usage.peak_mem.0,
            output: usage.stdout.0 + usage.stderr.0,
        },
        cpu_wait: usage.cpu_wait.as_secs_f64(),
        peak_cpus: usage.peak_cpus.as_cpus(),
        curve: usage.curve.iter().map(|load| (load.cpus.as_cpus(), load.mem.0)).collect(),
        gpus: usage.gpus.iter().map(|it| CardUse::new(worker, it)).collect(),
    }
}

pub(crate) fn index_of(job: &JobRow, number: u64) -> Result<u32, Fault> {
    let index = job.numbers.index(number).ok_or_else(|| {
        let has = job
            .submission
            .array
            .as_ref()
            .map_or("its one task is 0".into(), |array| format!("its tasks are {array}"));
        ErrorKind::NotFound.because(format!("job {} has no task {number}; {has}", job.id))
    });
    Ok(index?.0)
}
