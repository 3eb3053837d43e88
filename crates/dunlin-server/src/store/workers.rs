//! Every worker that has joined, and which tasks they have.

use std::collections::BTreeMap;
use std::time::Duration;

use dunlin_core::{
    Affinity, AttemptId, Bytes, Card, Incarnation, JobId, Loan, MilliCpus, Named, Resources,
    StoredWorker, UserId, WorkerId,
};

use super::columns::{instant, micros};
use super::values::{Bits, Json, Row, values};
use super::{Result, Store};

impl Store {
    pub(crate) fn workers(&self) -> Result<Vec<StoredWorker>> {
        self.rows("SELECT * FROM workers ORDER BY id", values![], read_worker)
    }

    pub(super) fn put_worker(&self, worker: &StoredWorker) -> Result<()> {
        let Resources { cpus, mem, gpus, named } = &worker.capacity;
        self.write("DELETE FROM workers WHERE id = ?", values![worker.id.0])?;
        self.write(
            "INSERT INTO workers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            values![
                worker.id.0,
                &*worker.identity,
                &*worker.name,
                Bits(worker.incarnation.0),
                cpus.0,
                mem.0,
                *gpus,
                Json(named.to_map::<BTreeMap<_, _>>()),
                &*worker.host,
                Json(&named.affinity().labels),
                named.affinity().user.map(|user| Bits(user.0)),
                worker.lease.map(micros),
                worker.is_gone,
                worker.is_drained,
                worker.loan.as_ref().map(|loan| &*loan.pool),
                worker.loan.as_ref().map(|loan| &*loan.allocation),
                worker.ends.map(|ends| ends.0),
                Json(Vec::from_iter(named.affinity().cards.iter().map(|card| (&card.model, card.mem)))),
                worker.capacity.gpu_reserve(),
                worker.drain_by.map(|by| by.0),
            ],
        )
    }

    /// Where each of the job's granted tasks is, in order.
    pub(crate) fn hosts(&self, job: JobId) -> Result<Vec<String>> {
        let sql = "SELECT host FROM tasks JOIN workers ON id = worker WHERE job = ? ORDER BY task";
        self.rows(sql, values![job.0], |row| row.get(0))
    }

    /// How many have started and not ended: on one worker, or on all.
    pub(crate) fn running_tasks(&self, identity: Option<&str>) -> Result<usize> {
        let sql = "SELECT count(*) FROM tasks JOIN workers ON id = worker
                   WHERE job IN (SELECT job FROM progress WHERE ended IS NULL AND running > 0)
                     AND started IS NOT NULL AND identity = coalesce(?, identity)";
        Ok(self.row(sql, values![identity], |row| row.get(0))?.unwrap_or(0))
    }

    /// The places of at most two of the job's tasks that have started and not ended.
    pub(crate) fn running_indices(&self, job: JobId) -> Result<Vec<u32>> {
        let sql =
            "SELECT task FROM tasks WHERE job = ? AND started IS NOT NULL ORDER BY task LIMIT 2";
        self.rows(sql, values![job.0], |row| row.get(0))
    }

    pub(crate) fn is_granted_to(&self, identity: &str, attempt: AttemptId) -> Result<bool> {
        let sql = "SELECT 1 FROM tasks JOIN workers ON id = worker
                   WHERE job = ? AND task = ? AND attempt = ? AND identity = ?";
        let values = values![attempt.job.0, attempt.task.0, attempt.number, identity];
        Ok(self.row(sql, values, |_| Ok(()))?.is_some())
    }
}

fn read_worker(row: &Row) -> Result<StoredWorker> {
    let user = row.get::<Option<Bits>>(10)?.map(|user| UserId(user.0));
    let cards = row
        .get::<Json<Vec<_>>>(17)?
        .0
        .into_iter()
        .map(|(model, mem)| Card { model, mem })
        .collect();
    let affinity = Affinity { labels: row.get::<Json<_>>(9)?.0, user, cards, needs: None };
    Ok(StoredWorker {
        id: WorkerId(row.get(0)?),
        identity: row.get(1)?,
        name: row.get(2)?,
        incarnation: Incarnation(row.get::<Bits>(3)?.0),
        capacity: Resources {
            cpus: MilliCpus(row.get(4)?),
            mem: Bytes(row.get(5)?),
            gpus: row.get(6)?,
            named: Named::new(row.get::<Json<BTreeMap<_, _>>>(7)?.0, affinity),
        }
        .with_gpu_reserve(row.get(18)?),
        host: row.get(8)?,
        lease: row.get::<Option<u64>>(11)?.map(Duration::from_micros),
        loan: Option::zip(row.get(14)?, row.get(15)?)
            .map(|(pool, allocation)| Loan { pool, allocation }),
        ends: instant(row, 16)?,
        is_gone: row.get(12)?,
        is_drained: row.get(13)?,
        drain_by: instant(row, 19)?,
    })
}
