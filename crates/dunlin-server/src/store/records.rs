//! The scheduler's records going in, and the same state coming back after a restart.

use std::collections::BTreeMap;

use dunlin_api::Ending;
use dunlin_core::{
    Ended, Holder, Incarnation, JobId, Placement, Progress, Reclaimed, Record, Stored, StoredJob,
    TaskIndex, TaskState, Tries, Usage, WorkerId,
};

use super::columns::{
    closure_columns, gpu_column, instant, load_pair, micros, reclaimed, reclaimed_column,
    unknown_word,
};
use super::values::{Bits, Json, Row, Word, values};
use super::{JobRow, Result, Store};

impl Store {
    /// Writes only the last record for each row: a short task's start and end often come together.
    pub(crate) fn apply(&self, records: impl IntoIterator<Item = Record>) -> Result<()> {
        let (mut jobs, mut tasks) = (BTreeMap::new(), BTreeMap::new());
        let mut consumed = BTreeMap::<JobId, Usage>::new();
        for record in records {
            match record {
                Record::Worker(worker) => self.put_worker(&worker)?,
                Record::Job { job, progress } => drop(jobs.insert(job, progress)),
                Record::Task { job, task, state } => drop(tasks.insert((job, task), state)),
                Record::Promise { job, promise } => self.put_promise(job, promise)?,
                Record::Account { user, account } => self.put_account(user, account)?,
                Record::Class(class) => self.put_class(class)?,
                Record::Margin { margin, value } => self.put_margin(margin, value)?,
                Record::Peaks { at, resource, score } => self.add_score(at, resource, score)?,
                Record::Attempt { ended, worker, placement, reclaimed } => {
                    if let Some(usage) = &ended.usage {
                        let sum = consumed.entry(ended.attempt.job).or_default();
                        sum.cpu_time += usage.cpu_time;
                        sum.stdout.0 += usage.stdout.0;
                        sum.stderr.0 += usage.stderr.0;
                        sum.peak_mem = sum.peak_mem.max(usage.peak_mem);
                    }
                    self.add_attempt(ended, worker, placement, reclaimed)?;
                }
            }
        }
        tasks.into_iter().try_for_each(|((job, task), state)| self.put_task(job, task, state))?;
        jobs.into_iter().try_for_each(|(job, progress)| {
            self.put_progress(job, progress, consumed.remove(&job).unwrap_or_default())
        })
    }

    /// For the dispatcher with this seat, or else for the server. It reads only the unfinished
    /// jobs, so start-up doesn't slow as the others pile up.
    pub(crate) fn stored(&self, dispatcher: Option<u64>) -> Result<Stored> {
        let (dispatchers, workers) = (self.dispatchers()?, self.workers()?);
        let mut jobs = self.map_unfinished_jobs(|row| self.stored_job(&row))?;
        // After the jobs, since a dispatcher adds to both at once, and only we take any away.
        let kept: BTreeMap<_, _> = self.kept()?.into_iter().collect();
        jobs.retain(|job| kept.get(&job.id).copied() == dispatcher);
        let (accounts, classes, margins) = (self.accounts()?, self.classes()?, self.margins()?);
        let dispatched = kept.into_keys().collect();
        Ok(Stored { workers, jobs, accounts, classes, margins, dispatchers, dispatched })
    }

    pub(crate) fn stored_job(&self, job: &JobRow) -> Result<StoredJob> {
        let tasks = self.task_states(job, 0, u32::MAX, true)?;
        Ok(StoredJob {
            id: job.id,
            spec: job.spec.clone(),
            progress: job.progress,
            tasks,
            promise: job.promise,
        })
    }

    /// In order, from a place on. A task that is fresh or has succeeded has none.
    pub(crate) fn task_states(
        &self,
        job: &JobRow,
        from: u32,
        limit: u32,
        with_failed: bool,
    ) -> Result<Vec<(TaskIndex, TaskState)>> {
        let Progress { fresh, succeeded, cancelled, .. } = job.progress;
        if fresh == succeeded && cancelled == 0 {
            return Ok(Vec::new());
        }
        let sql = "SELECT task, state, attempt, failures, worker, placement, started, reclaimed,
                          was_evicted, incarnation, is_cancelled
                   FROM tasks WHERE job = ? AND task >= ? AND state != ? ORDER BY task LIMIT ?";
        let left_out = if with_failed { "" } else { "failed" };
        self.rows(sql, values![job.id.0, from, left_out, limit], read_task)
    }

    fn put_progress(&self, job: JobId, progress: Progress, consumed: Usage) -> Result<()> {
        let (closed, closed_by) = closure_columns(progress.closed);
        self.write(
            "INSERT INTO progress
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15)
             ON CONFLICT (job) DO UPDATE SET
                 fresh = ?2, running = ?3, succeeded = ?4, failed = ?5, time_limit = ?6,
                 suspended = ?7, closed = ?8, closed_by = ?9, started = ?10, ended = ?11, cancelled = ?15,
                 cpu_time = progress.cpu_time + ?12, output_bytes = progress.output_bytes + ?14,
                 peak_mem = CASE WHEN progress.peak_mem > ?13 THEN progress.peak_mem ELSE ?13 END",
            values![
                job.0,
                progress.fresh,
                progress.running,
                progress.succeeded,
                progress.failed,
                progress.time_limit.map(micros),
                progress.suspended,
                closed,
                closed_by,
                progress.started.map(|at| at.0),
                progress.ended.map(|at| at.0),
                micros(consumed.cpu_time),
                consumed.peak_mem.0,
                consumed.stdout.0 + consumed.stderr.0,
                progress.cancelled,
            ],
        )
    }

    fn put_task(&self, job: JobId, task: TaskIndex, state: Option<TaskState>) -> Result<()> {
        let (word, tries, holder) = match state {
            None => {
                return self
                    .write("DELETE FROM tasks WHERE job = ? AND task = ?", values![job.0, task.0]);
            }
            Some(TaskState::Waiting(tries)) => ("waiting", tries, None),
            Some(TaskState::Granted(tries, holder)) => ("granted", tries, Some(holder)),
            Some(TaskState::Failed(tries)) => ("failed", tries, None),
            Some(TaskState::Cancelled(tries)) => ("cancelled", tries, None),
        };
        self.write(
            "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
             ON CONFLICT (job, task) DO UPDATE SET
                 state = ?3, attempt = ?4, failures = ?5, worker = ?6, placement = ?7, started = ?8,
                 reclaimed = ?9, was_evicted = ?10, incarnation = ?11, is_cancelled = ?12",
            values![
                job.0,
                task.0,
                word,
                tries.attempt,
                tries.failures,
                holder.map(|holder| holder.worker.0),
                holder.map(|holder| Word(holder.placement)),
                holder.and_then(|holder| holder.started).map(|at| at.0),
                holder.map_or(0, |holder| reclaimed_column(holder.reclaimed)),
                tries.was_evicted,
                holder.map(|holder| Bits(holder.incarnation.0)),
                holder.is_some_and(|holder| holder.is_cancelled),
            ],
        )
    }

    fn add_attempt(
        &self,
        ended: Ended,
        worker: WorkerId,
        placement: Placement,
        reclaimed: Reclaimed,
    ) -> Result<()> {
        let Ended { attempt, started, at, yielded, outcome, usage } = ended;
        let Ending { reason, exit_code, signal, message, displaced_by } = outcome.into();
        let usage = usage.as_deref();
        let gpus = usage.map(|usage| &usage.gpus).filter(|gpus| !gpus.is_empty());
        let curve = usage.map(|usage| &usage.curve).filter(|curve| !curve.is_empty());
        self.write(
            "INSERT INTO attempts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,
                 (SELECT name FROM workers WHERE id = ? AND pool IS NOT NULL), ?, ?)",
            values![
                attempt.job.0,
                attempt.task.0,
                attempt.number,
                worker.0,
                Word(placement),
                started.map(|at| at.0),
                at.0,
                Word(reason),
                exit_code,
                signal,
                message.as_deref(),
                usage.map(|usage| micros(usage.cpu_time)),
                usage.map(|usage| usage.peak_mem.0),
                usage.map(|usage| usage.stdout.0),
                usage.map(|usage| usage.stderr.0),
                micros(yielded),
                reclaimed_column(reclaimed),
                usage.map_or(0, |usage| micros(usage.cpu_wait)),
                usage.map_or(0, |usage| usage.peak_cpus.0),
                curve.map(|curve| Json(Vec::from_iter(curve.iter().copied().map(load_pair)))),
                worker.0,
                gpus.map(|gpus| Json(Vec::from_iter(gpus.iter().map(gpu_column)))),
                displaced_by.map(|job| job.0),
            ],
        )
    }
}

fn read_task(row: &Row) -> Result<(TaskIndex, TaskState)> {
    let tries = Tries { attempt: row.get(2)?, failures: row.get(3)?, was_evicted: row.get(8)? };
    let state = match &*row.get::<String>(1)? {
        "waiting" => TaskState::Waiting(tries),
        "failed" => TaskState::Failed(tries),
        "cancelled" => TaskState::Cancelled(tries),
        "granted" => {
            let (worker, placement) = (WorkerId(row.get(4)?), row.get::<Word<_>>(5)?.0);
            let (started, reclaimed) = (instant(row, 6)?, reclaimed(row, 7)?);
            let (incarnation, is_cancelled) = (Incarnation(row.get::<Bits>(9)?.0), row.get(10)?);
            TaskState::Granted(
                tries,
                Holder { worker, incarnation, placement, reclaimed, started, is_cancelled },
            )
        }
        word => return Err(unknown_word(word)),
    };
    Ok((TaskIndex(row.get(0)?), state))
}
