//! What the queue, the users and the timeline need.

use dunlin_api::{Ending, Reason};
use dunlin_core::{Instant, JobId, JobState, PromiseState, TaskIndex, WorkerId};

use super::columns::instant;
use super::values::{Json, Word, values};
use super::{Result, Store};

const MAX_PROMISES: u32 = 10_000;
/// Of all workers' attempts, in search of those of a few.
const MAX_SCANNED: u32 = 200_000;

pub(crate) struct StintRow {
    pub(crate) worker: WorkerId,
    pub(crate) job: JobId,
    pub(crate) task: TaskIndex,
    pub(crate) attempt: u32,
    /// Its worker's, if that was borrowed.
    pub(crate) borrowed_name: Option<String>,
    pub(crate) started: Instant,
    pub(crate) ended: Option<Instant>,
    pub(crate) state: JobState,
    pub(crate) placement: String,
}

impl Store {
    pub(crate) fn ended_jobs(
        &self,
        owner: Option<&str>,
        offset: u32,
        limit: u32,
    ) -> Result<Vec<JobId>> {
        let (sql, values) = match owner {
            None => (
                "SELECT job FROM progress WHERE ended >= 0 ORDER BY ended DESC, job DESC LIMIT ? OFFSET ?",
                values![limit, offset],
            ),
            Some(owner) => (
                "SELECT id FROM jobs CROSS JOIN progress WHERE job = id AND owner = ? AND ended + 0 >= 0
                 ORDER BY id DESC LIMIT ? OFFSET ?",
                values![owner, limit, offset],
            ),
        };
        self.rows(sql, values, |row| row.get(0).map(JobId))
    }

    /// The unfinished jobs that dispatchers keep, each with its owner and whether it runs.
    pub(crate) fn dispatched_jobs(&self) -> Result<Vec<(JobId, String, bool)>> {
        let sql = "SELECT id, owner, running > 0 AND suspended = 0
                   FROM kept JOIN progress USING (job) JOIN jobs ON id = job WHERE ended IS NULL ORDER BY id";
        self.shared_rows(sql, values![], |row| Ok((JobId(row.get(0)?), row.get(1)?, row.get(2)?)))
    }

    /// Everyone who has a job on record. It hops along the index from name to name.
    pub(crate) fn owners(&self) -> Result<Vec<String>> {
        let sql = "WITH RECURSIVE owners (found) AS (
                       SELECT min(owner) FROM jobs
                       UNION ALL
                       SELECT (SELECT min(owner) FROM jobs WHERE owner > found) FROM owners WHERE found IS NOT NULL
                   )
                   SELECT found FROM owners WHERE found IS NOT NULL";
        self.rows(sql, values![], |row| row.get(0))
    }

    /// How many of the latest promises each owner has in each state.
    pub(crate) fn promise_counts(&self) -> Result<Vec<(String, PromiseState, u64)>> {
        let sql = "SELECT owner, state, count(*)
                   FROM (SELECT job, state FROM promises ORDER BY job DESC LIMIT ?) AS latest
                   CROSS JOIN jobs WHERE id = job GROUP BY owner, state";
        self.rows(sql, values![MAX_PROMISES], |row| {
            Ok((row.get(0)?, row.get::<Word<_>>(1)?.0, row.get(2)?))
        })
    }

    /// The attempts that have ended on these workers, and the time from which none is left out.
    pub(crate) fn stints(
        &self,
        workers: &[WorkerId],
        since: Instant,
        limit: usize,
    ) -> Result<(Vec<StintRow>, Instant)> {
        let sql =
            "SELECT ended FROM attempts WHERE ended >= ? ORDER BY ended DESC LIMIT 1 OFFSET ?";
        let since = self
            .row(sql, values![since.0, MAX_SCANNED], |row| instant(row, 0))?
            .flatten()
            .unwrap_or(since);
        let sql = format!(
            "SELECT worker, job, task, started, ended, reason, exit_code, placement, attempt, borrowed_name
             FROM attempts
             WHERE ended >= ? AND worker + 0 IN ({}) AND started IS NOT NULL ORDER BY ended DESC LIMIT ?",
            self.listed()
        );
        let ids: Vec<_> = workers.iter().map(|worker| worker.0).collect();
        let stints = self.rows(&sql, values![since.0, Json(ids), limit], |row| {
            let ending = Ending { exit_code: row.get(6)?, ..row.get::<Word<Reason>>(5)?.0.into() };
            Ok(StintRow {
                worker: WorkerId(row.get(0)?),
                job: JobId(row.get(1)?),
                task: TaskIndex(row.get(2)?),
                started: Instant(row.get(3)?),
                ended: instant(row, 4)?,
                state: ending.state(),
                placement: row.get(7)?,
                attempt: row.get(8)?,
                borrowed_name: row.get(9)?,
            })
        })?;
        let whole_from = stints.get(limit - 1).and_then(|oldest| oldest.ended).unwrap_or(since);
        Ok((stints, whole_from))
    }
}
