//! What attempts did, and forgetting old jobs.

use std::ops::Range;
use std::time::Duration;

use dunlin_api::Ending;
use dunlin_core::{Bytes, Instant, JobId, MilliCpus, Reclaimed, TaskIndex, Usage};

use super::columns::{gpus, instant, load, reclaimed};
use super::values::{Json, Row, Word, values};
use super::{Result, Store};

/// Past so many, a transaction takes no further job, since nothing is dispatched meanwhile.
const TASKS_PRUNED_AT_ONCE: u64 = 50_000;

/// An attempt that has ended or is running.
#[derive(Debug)]
pub(crate) struct AttemptRow {
    pub(crate) task: TaskIndex,
    pub(crate) number: u32,
    pub(crate) worker: String,
    pub(crate) worker_identity: String,
    pub(crate) placement: String,
    pub(crate) reclaimed: Reclaimed,
    pub(crate) started: Option<Instant>,
    pub(crate) ended: Option<Instant>,
    pub(crate) ending: Option<Ending>,
    pub(crate) usage: Option<Usage>,
    pub(crate) yielded: Option<Duration>,
    /// Whether its task waits or is granted.
    pub(crate) task_is_open: bool,
}

impl Store {
    /// In order of task and number.
    pub(crate) fn attempts(&self, job: JobId, tasks: Range<u32>) -> Result<Vec<AttemptRow>> {
        let sql = "
            SELECT reason, exit_code, signal, message, a.task, a.attempt,
                   coalesce(borrowed_name, name), a.placement, a.started,
                   ended, cpu_time, peak_mem, stdout_bytes, stderr_bytes,
                   coalesce(state IN ('waiting', 'granted'), FALSE), yielded, a.reclaimed, cpu_wait,
                   peak_milli_cpus, curve, identity, a.gpus, displaced_by
            FROM attempts a JOIN workers ON id = a.worker LEFT JOIN tasks USING (job, task)
            WHERE a.job = ?1 AND a.task >= ?2 AND a.task < ?3
            UNION ALL
            SELECT NULL, NULL, NULL, NULL, task, attempt, name, placement,
                   started, NULL, NULL, NULL, NULL, NULL, TRUE, NULL, reclaimed, NULL, NULL, NULL,
                   identity, NULL, NULL
            FROM tasks JOIN workers ON id = worker
            WHERE job = ?1 AND task >= ?2 AND task < ?3 AND started IS NOT NULL
            ORDER BY 5, 6";
        self.rows(sql, values![job.0, tasks.start, tasks.end], |row| {
            let ended = instant(row, 9)?;
            Ok(AttemptRow {
                ending: ended
                    .map(|_| read_ending(row, row.get::<Option<u64>>(22)?.map(JobId)))
                    .transpose()?,
                task: TaskIndex(row.get(4)?),
                number: row.get(5)?,
                worker: row.get(6)?,
                worker_identity: row.get(20)?,
                placement: row.get(7)?,
                reclaimed: reclaimed(row, 16)?,
                started: instant(row, 8)?,
                ended,
                usage: read_usage(row)?,
                yielded: row.get::<Option<u64>>(15)?.map(Duration::from_micros),
                task_is_open: row.get(14)?,
            })
        })
    }

    pub(crate) fn failures(&self, job: JobId, limit: u32) -> Result<Vec<(TaskIndex, Ending)>> {
        let sql =
            "SELECT reason, exit_code, signal, message, t.task FROM tasks t CROSS JOIN attempts a
                   WHERE a.job = t.job AND a.task = t.task AND a.attempt = t.attempt
                     AND t.job = ? AND state = 'failed' ORDER BY t.task LIMIT ?";
        self.rows(sql, values![job.0, limit], |row| {
            Ok((TaskIndex(row.get(4)?), read_ending(row, None)?))
        })
    }

    /// Forgets up to `limit` jobs, and returns them: those that ended before `cutoff`, or before
    /// the newest `keep` jobs were submitted. So a long job outlasts the short ones that passed it.
    pub(crate) fn prune(&self, cutoff: Instant, keep: u32, limit: u32) -> Result<Vec<JobId>> {
        let oldest_kept = (self.last_job_id()?.0 + 1).saturating_sub(keep.max(1).into());
        let submitted =
            self.row("SELECT submitted FROM jobs WHERE id = ?", values![oldest_kept], |row| {
                row.get(0)
            })?;
        let cutoff = cutoff.0.max(submitted.unwrap_or(0));
        let sql = "SELECT job, fresh FROM progress WHERE ended < ?
                   AND job NOT IN (SELECT job FROM notifications WHERE due IS NOT NULL) LIMIT ?";
        let due = self.rows(sql, values![cutoff, limit], |row| {
            Ok((JobId(row.get(0)?), row.get::<u64>(1)?))
        })?;
        let mut tasks = 0;
        let has_room = |(_, more): &(_, u64)| {
            let before = tasks;
            tasks += more;
            before < TASKS_PRUNED_AT_ONCE
        };
        let jobs: Vec<_> = due.into_iter().take_while(has_room).map(|(job, _)| job).collect();
        if let Some(highest) = jobs.iter().max() {
            self.spend_id(*highest)?;
            self.write("DELETE FROM peaks WHERE minute < ?", values![cutoff])?;
        }
        for job in &jobs {
            for sql in [
                "DELETE FROM attempts WHERE job = ?",
                "DELETE FROM tasks WHERE job = ?",
                "DELETE FROM lines WHERE job = ?",
                "DELETE FROM notifications WHERE job = ?",
                "DELETE FROM promises WHERE job = ?",
                "DELETE FROM progress WHERE job = ?",
                "DELETE FROM environments WHERE id = (SELECT environment FROM jobs WHERE id = ?1)
                 AND NOT EXISTS (SELECT 1 FROM jobs WHERE environment = environments.id AND id != ?1)",
                "DELETE FROM jobs WHERE id = ?",
            ] {
                self.write(sql, values![job.0])?;
            }
        }
        Ok(jobs)
    }
}

fn read_ending(row: &Row, displaced_by: Option<JobId>) -> Result<Ending> {
    let reason = row.get::<Word<_>>(0)?.0;
    Ok(Ending {
        reason,
        exit_code: row.get(1)?,
        signal: row.get(2)?,
        message: row.get(3)?,
        displaced_by,
    })
}

fn read_usage(row: &Row) -> Result<Option<Usage>> {
    let Some(cpu_time) = row.get(10)? else { return Ok(None) };
    let curve: Option<Json<Vec<_>>> = row.get(19)?;
    Ok(Some(Usage {
        cpu_time: Duration::from_micros(cpu_time),
        peak_mem: Bytes(row.get(11)?),
        stdout: Bytes(row.get(12)?),
        stderr: Bytes(row.get(13)?),
        cpu_wait: Duration::from_micros(row.get(17)?),
        peak_cpus: MilliCpus(row.get(18)?),
        curve: curve.into_iter().flat_map(|curve| curve.0).map(load).collect(),
        gpus: gpus(row, 21)?,
    }))
}
