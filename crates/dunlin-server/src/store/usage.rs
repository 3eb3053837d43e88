//! Sums of what jobs used, and of how the predictions of peaks turned out.

use dunlin_api::Totals;
use dunlin_core::{GpuUsage, Instant, JobId, Load, Resource, Score};

use super::columns::{gpus, load};
use super::values::{Word, values};
use super::{Result, Store};

const MINUTE_US: u64 = 60_000_000;

/// Over some of one job's attempts. The totals lack what the job requested.
#[derive(Debug)]
pub(crate) struct JobUse {
    pub(crate) job: JobId,
    pub(crate) totals: Totals,
    pub(crate) peak: Load,
    pub(crate) has_succeeded: bool,
    pub(crate) ran_out_of_memory: bool,
}

impl Store {
    pub(super) fn add_score(&self, at: Instant, resource: Resource, score: Score) -> Result<()> {
        let Score { seconds, violations, shortfalls, limits, predicted, peaks } = score;
        let minute = at.0 - at.0 % MINUTE_US;
        self.write(
            "INSERT INTO peaks AS p VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
             ON CONFLICT (minute, resource) DO UPDATE SET
                 seconds = p.seconds + ?3, violations = p.violations + ?4,
                 shortfalls = p.shortfalls + ?5, limits = p.limits + ?6,
                 predicted = p.predicted + ?7, peaks = p.peaks + ?8",
            values![
                minute,
                Word(resource),
                seconds,
                violations,
                shortfalls,
                limits,
                predicted,
                peaks
            ],
        )
    }

    pub(crate) fn score(&self, since: Instant, resource: Resource) -> Result<Score> {
        let sql = "SELECT sum(seconds), sum(violations), sum(shortfalls), sum(limits),
                          sum(predicted), sum(peaks)
                   FROM peaks WHERE minute >= ? AND resource = ? GROUP BY resource";
        let score = self.row(sql, values![since.0 - since.0 % MINUTE_US, Word(resource)], |row| {
            Ok(Score {
                seconds: row.get(0)?,
                violations: row.get(1)?,
                shortfalls: row.get(2)?,
                limits: row.get(3)?,
                predicted: row.get(4)?,
                peaks: row.get(5)?,
            })
        });
        Ok(score?.unwrap_or_default())
    }

    /// The owner, worker and GPUs of the latest `limit` attempts that had any, and ended since then.
    pub(crate) fn gpu_use(
        &self,
        since: Instant,
        limit: usize,
    ) -> Result<Vec<(String, String, Vec<GpuUsage>)>> {
        let sql = "SELECT owner, coalesce(borrowed_name, w.name), a.gpus
                   FROM attempts a JOIN jobs j ON j.id = job JOIN workers w ON w.id = worker
                   WHERE a.gpus IS NOT NULL AND ended >= ? ORDER BY ended DESC LIMIT ?";
        self.rows(sql, values![since.0, limit], |row| Ok((row.get(0)?, row.get(1)?, gpus(row, 2)?)))
    }

    /// Of the attempts that were measured, and ended since then. The latest `limit` jobs come first.
    pub(crate) fn use_by_job(&self, since: Instant, limit: usize) -> Result<Vec<JobUse>> {
        let sql = "
            SELECT job, count(*), sum(ran), sum(CAST(cpu_time AS FLOAT8)) / 1e6, sum(ran * peak_mem),
                   sum(CAST(cpu_wait AS FLOAT8)) / 1e6, count(*) FILTER (WHERE reclaimed > 0),
                   count(*) FILTER (WHERE reason = 'evicted'),
                   sum(CASE reason WHEN 'evicted' THEN ran ELSE 0 END),
                   max(peak_milli_cpus), max(peak_mem), count(*) FILTER (WHERE exit_code = 0) > 0,
                   count(*) FILTER (WHERE reason = 'out-of-memory') > 0,
                   max(CASE WHEN ran > 0 THEN cpu_time * 1000 / (ended - started) ELSE 0 END)
            FROM (SELECT *, CASE WHEN ended > started THEN CAST(ended - started AS FLOAT8) / 1e6
                            ELSE 0 END AS ran FROM attempts) AS timed
            WHERE job IN (SELECT job FROM progress WHERE ended IS NULL OR ended >= ?1)
              AND ended >= ?1 AND started IS NOT NULL AND cpu_time IS NOT NULL
            GROUP BY job ORDER BY job DESC LIMIT ?2";
        self.rows(sql, values![since.0, limit], |row| {
            let totals = Totals {
                attempts: row.get(1)?,
                runtime: row.get(2)?,
                cpu_time: row.get(3)?,
                mem_at_peak: row.get(4)?,
                cpu_wait: row.get(5)?,
                reclaiming: row.get(6)?,
                evicted: row.get(7)?,
                lost: row.get(8)?,
                ..Totals::default()
            };
            Ok(JobUse {
                job: JobId(row.get(0)?),
                totals,
                peak: load((u64::max(row.get(9)?, row.get(13)?), row.get(10)?)),
                has_succeeded: row.get(11)?,
                ran_out_of_memory: row.get(12)?,
            })
        })
    }
}
