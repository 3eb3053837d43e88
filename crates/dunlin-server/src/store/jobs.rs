//! Jobs as they were submitted: adding them, finding them, and their commands.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use dunlin_api::{Consumption, ListQuery, Submission};
use dunlin_core::{Array, Instant, JobId, JobSpec, JobState, Progress, Promise, TaskIndex};

use super::columns::progress;
use super::promises::read_promise;
use super::values::{Bits, Json, Row, values};
use super::{Error, Result, Store};

macro_rules! select_jobs {
    ($rest:literal) => {
        concat!(
            "SELECT fresh, running, succeeded, failed, time_limit, suspended, closed, closed_by,
                    started, ended, cpu_time, peak_mem, job, owner, submitted, submission,
                    output_bytes, EXISTS (SELECT 1 FROM lines WHERE lines.job = id),
                    deadline, price, state, task_time, padding, gid, cancelled
             FROM progress CROSS JOIN jobs LEFT JOIN promises USING (job) WHERE id = job AND ",
            $rest
        )
    };
}

#[derive(Debug)]
pub(crate) struct JobRow {
    pub(crate) id: JobId,
    pub(crate) owner: String,
    pub(crate) gid: Option<u32>,
    pub(crate) submitted: Instant,
    pub(crate) submission: Submission,
    pub(crate) spec: JobSpec,
    pub(crate) numbers: Array,
    pub(crate) has_lines: bool,
    pub(crate) progress: Progress,
    pub(crate) usage: Consumption,
    pub(crate) promise: Option<Promise>,
}

impl JobRow {
    pub(crate) fn state(&self) -> JobState {
        self.progress.state(self.spec.tasks)
    }

    /// The program's, unless it was given one.
    pub(crate) fn name(&self) -> &str {
        let program = || Path::new(self.submission.command.first()?).file_name()?.to_str();
        self.submission.name.as_deref().or_else(program).unwrap_or_default()
    }

    fn read(row: &Row) -> Result<Self> {
        let Json::<Submission>(submission) = row.get(15)?;
        let owner: String = row.get(13)?;
        Ok(Self {
            progress: progress(row, 24)?,
            usage: Consumption {
                cpu_time: Duration::from_micros(row.get(10)?).as_secs_f64(),
                peak_mem: row.get(11)?,
                output: row.get(16)?,
            },
            promise: read_promise(row, 18)?,
            id: JobId(row.get(12)?),
            submitted: Instant(row.get(14)?),
            spec: submission.spec(&owner, row.get(17)?).map_err(Error::damaged)?,
            owner,
            gid: row.get(23)?,
            has_lines: row.get(17)?,
            numbers: submission.task_numbers().map_err(Error::damaged)?,
            submission,
        })
    }
}

impl Store {
    /// The highest that was ever given, even if its job has been pruned.
    pub(crate) fn last_job_id(&self) -> Result<JobId> {
        let sql = match self.is_shared() {
            true => "SELECT last_value FROM jobs_id_seq WHERE is_called",
            false => "SELECT seq FROM sqlite_sequence WHERE name = 'jobs'",
        };
        Ok(JobId(self.row(sql, values![], |row| row.get(0))?.unwrap_or(0)))
    }

    /// In PostgreSQL it is used up, even if no job gets it.
    pub(crate) fn next_job_id(&self) -> Result<JobId> {
        if self.is_shared() {
            self.draw("jobs_id_seq").map(JobId)
        } else {
            Ok(JobId(self.last_job_id()?.0 + 1))
        }
    }

    /// Takes back the ids that a crash left unused, unless a dispatcher may be using one.
    pub(crate) fn reclaim_ids(&self) -> Result<()> {
        let sql = "SELECT setval('jobs_id_seq', greatest(last, 1), last > 0)
                   FROM (SELECT greatest(highest, (SELECT max(id) FROM jobs)) AS last FROM spent_ids) AS ids
                   WHERE NOT EXISTS (SELECT FROM seats WHERE NOT is_server)";
        self.shared_rows(sql, values![], |_| Ok(())).map(drop)
    }

    /// Call it before a job is deleted.
    pub(super) fn spend_id(&self, id: JobId) -> Result<()> {
        let sql = "UPDATE spent_ids SET highest = greatest(highest, ?)";
        if self.is_shared() { self.write(sql, values![id.0]) } else { Ok(()) }
    }

    pub(super) fn set_last_job_id(&self, id: JobId) -> Result<()> {
        if self.is_shared() {
            self.spend_id(id)?;
            let sql = "SELECT setval('jobs_id_seq', nullif(CAST(? AS BIGINT), 0))";
            return self.write(sql, values![id.0]);
        }
        self.write("DELETE FROM sqlite_sequence WHERE name = 'jobs'", values![])?;
        self.write("INSERT INTO sqlite_sequence VALUES ('jobs', ?)", values![id.0])
    }

    pub(crate) fn add_job(
        &self,
        id: JobId,
        (owner, gid): (&str, Option<u32>),
        now: Instant,
        mut submission: Submission,
        lines: &[String],
    ) -> Result<()> {
        let environment = self.add_environment(&std::mem::take(&mut submission.env))?;
        let script = submission.slurm.as_mut().and_then(|batch| batch.script.take());
        self.write(
            "INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            values![
                id.0,
                owner,
                submission.key.as_deref(),
                now.0,
                environment,
                Json(&submission),
                gid,
                submission.name.as_deref(),
                script.as_deref(),
            ],
        )?;
        (0u32..).zip(lines).try_for_each(|(task, line)| {
            self.write("INSERT INTO lines VALUES (?, ?, ?)", values![id.0, task, &**line])
        })
    }

    fn add_environment(&self, variables: &BTreeMap<String, String>) -> Result<u64> {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(variables);
        let sql = "SELECT id FROM environments WHERE hash = ? AND variables = ?";
        if let Some(id) = self.row(sql, values![Bits(hash), Json(variables)], |row| row.get(0))? {
            return Ok(id);
        }
        let id = match self.is_shared() {
            true => self.draw("environments_id_seq")?,
            false => self.number("SELECT coalesce(max(id), 0) + 1 FROM environments")?,
        };
        self.write(
            "INSERT INTO environments VALUES (?, ?, ?)",
            values![id, Bits(hash), Json(variables)],
        )?;
        Ok(id)
    }

    fn draw(&self, sequence: &str) -> Result<u64> {
        self.number(&format!("SELECT nextval('{sequence}')"))
    }

    fn number(&self, sql: &str) -> Result<u64> {
        Ok(self.row(sql, values![], |row| row.get(0))?.unwrap_or(0))
    }

    pub(crate) fn job(&self, id: JobId) -> Result<Option<JobRow>> {
        self.row(select_jobs!("job = ?"), values![id.0], JobRow::read)
    }

    /// Those of them that are on record.
    pub(crate) fn jobs(&self, ids: &[JobId]) -> Result<BTreeMap<JobId, JobRow>> {
        let sql = format!(select_jobs!("job IN ({})"), self.listed());
        let rows = self.rows(&sql, values![Json(ids)], JobRow::read)?;
        Ok(rows.into_iter().map(|row| (row.id, row)).collect())
    }

    /// Of those that are on record: whether each may have ended without success.
    pub(crate) fn may_have_failed(&self, jobs: &[JobId]) -> Result<BTreeMap<JobId, bool>> {
        let listed = self.listed();
        let sql = format!(
            "SELECT job, ended IS NOT NULL AND (failed + cancelled > 0 OR closed IS NOT NULL) FROM progress
             WHERE job IN ({listed})"
        );
        let ids: Vec<_> = jobs.iter().map(|job| job.0.min(i64::MAX as u64)).collect();
        let rows =
            self.rows(&sql, values![Json(ids)], |row| Ok((JobId(row.get(0)?), row.get(1)?)))?;
        Ok(rows.into_iter().collect())
    }

    /// For the rest of the transaction. Returns false if another process is adding a job with it.
    pub(crate) fn reserve_key(&self, owner: &str, key: &str) -> Result<bool> {
        if !self.is_shared() {
            return Ok(true);
        }
        self.write("SELECT 1", values![])?;
        let sql = "SELECT pg_try_advisory_xact_lock(hashtextextended(? || '/' || ?, 0))";
        Ok(self.row(sql, values![owner, key], |row| row.get(0))? == Some(true))
    }

    pub(crate) fn job_with_key(&self, owner: &str, key: &str) -> Result<Option<JobId>> {
        let sql = match self.is_shared() {
            true => {
                "SELECT id FROM jobs WHERE owner || '/' || key = ?1 || '/' || ?2 AND owner = ?1"
            }
            false => "SELECT id FROM jobs WHERE owner = ? AND key = ?",
        };
        self.row(sql, values![owner, key], |row| row.get(0).map(JobId))
    }

    pub(crate) fn last_job_of(&self, owner: &str) -> Result<Option<JobId>> {
        let sql = "SELECT id FROM jobs WHERE owner = ? ORDER BY id DESC LIMIT 1";
        self.row(sql, values![owner], |row| row.get(0).map(JobId))
    }

    pub(crate) fn list(&self, query: ListQuery) -> Result<Vec<JobRow>> {
        let sql = match query.ended {
            None => select_jobs!("job < ? ORDER BY job DESC LIMIT ?"),
            Some(false) => select_jobs!("ended IS NULL AND job < ? ORDER BY job DESC LIMIT ?"),
            Some(true) => select_jobs!("ended >= 0 AND job + 0 < ? ORDER BY ended DESC LIMIT ?"),
        };
        let limit = query.limit.unwrap_or(u32::MAX).min(ListQuery::PAGE);
        self.rows(sql, values![query.before.map_or(u64::MAX, |id| id.0), limit], JobRow::read)
    }

    pub(super) fn map_unfinished_jobs<T>(
        &self,
        mut map: impl FnMut(JobRow) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.rows(select_jobs!("ended IS NULL ORDER BY job"), values![], |row| {
            map(JobRow::read(row)?)
        })
    }

    /// The unfinished jobs that ask for notifications.
    pub(crate) fn notifying_jobs(&self) -> Result<Vec<JobRow>> {
        let sql = select_jobs!(r#"ended IS NULL AND submission LIKE '%"notify":[%'"#);
        self.rows(sql, values![], JobRow::read)
    }

    pub(crate) fn environment(&self, job: JobId) -> Result<BTreeMap<String, String>> {
        let sql = "SELECT variables FROM jobs JOIN environments e ON e.id = environment WHERE jobs.id = ?";
        let variables = self.row(sql, values![job.0], |row| row.get::<Json<_>>(0))?;
        Ok(variables.ok_or_else(|| Error::Damaged(format!("job {job} has no environment")))?.0)
    }

    pub(crate) fn script(&self, job: JobId) -> Result<Option<String>> {
        Ok(self
            .row("SELECT script FROM jobs WHERE id = ?", values![job.0], |row| row.get(0))?
            .flatten())
    }

    pub(crate) fn line(&self, job: JobId, task: TaskIndex) -> Result<Option<String>> {
        Ok(self.lines(job, task.0..task.0 + 1)?.pop())
    }

    /// Empty if the job was not made from lines.
    pub(crate) fn lines(&self, job: JobId, tasks: Range<u32>) -> Result<Vec<String>> {
        let sql = "SELECT line FROM lines WHERE job = ? AND task >= ? AND task < ? ORDER BY task";
        self.rows(sql, values![job.0, tasks.start, tasks.end], |row| row.get(0))
    }
}
