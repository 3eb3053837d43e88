//! Who may write to a store in PostgreSQL: one server, and any number of dispatchers.
//!
//! Each has a *seat*, a row that expires on PostgreSQL's clock unless it is renewed. An expired
//! seat can be deleted, after which its holder's every transaction fails. An advisory lock would not
//! do, since a frozen process keeps it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use dunlin_api::{DispatcherStatus, boot_clock};
use dunlin_core::units::micros;
use dunlin_core::{DispatcherId, Dispatchers, JobId};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::task::JoinHandle;
use tokio_postgres::Config;

use super::postgres::{DRIVER, Postgres, connect};
use super::values::{Json, Value, values};
use super::{Database, Error, Result, Store};

const TERM: Duration = Duration::from_secs(5);
const RENEWAL_PERIOD: Duration = Duration::from_secs(1);
/// A holder that is stuck for so long has its seat given up for it.
const LONGEST_STALL: Duration = Duration::from_secs(60);

pub(super) struct Seat {
    pub(super) id: u64,
    times: Arc<Times>,
    renewer: JoinHandle<()>,
}

/// On our boot clock.
struct Times {
    /// Counted from before PostgreSQL was asked, so it is never later than the row.
    valid_until: AtomicU64,
    /// When the holder last looked at that.
    minded: AtomicU64,
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.renewer.abort();
    }
}

impl Store {
    /// Returns false while another server has the seat.
    pub(crate) fn take_server_seat(
        &mut self,
        address: Option<&str>,
        terms: &impl Serialize,
    ) -> Result<bool> {
        self.take_seat(true, values![address, Json(terms)])
    }

    pub(crate) fn take_dispatcher_seat(&mut self, address: Option<&str>) -> Result<bool> {
        self.take_seat(false, values![address, None::<&str>])
    }

    /// Spares a server the wait for the seat of the last one in its home, whose lock it now has.
    pub(crate) fn expire_predecessor(&self, home: &str) -> Result<()> {
        let sql =
            "UPDATE seats SET expires = '-infinity' WHERE is_server AND terms::json ->> 'home' = ?";
        self.shared_rows(sql, values![home], |_| Ok(())).map(drop)
    }

    /// A file needs none.
    pub(crate) fn is_seated(&self) -> bool {
        let is_valid = |Seat { times, .. }: &Seat| {
            let now = micros(boot_clock());
            times.minded.store(now, Ordering::Relaxed);
            now < times.valid_until.load(Ordering::Relaxed)
        };
        self.postgres().is_none_or(|it| it.seat.as_ref().is_some_and(is_valid))
    }

    pub(crate) fn seat(&self) -> Option<u64> {
        Some(self.postgres()?.seat.as_ref()?.id)
    }

    /// Stops renewing it and, if PostgreSQL can be reached, spares the successor the wait.
    pub(crate) fn leave_seat(&mut self) -> Result<()> {
        let Database::Postgres(db) = &mut self.db else { return Ok(()) };
        db.seat.iter().for_each(|seat| {
            seat.renewer.abort();
            seat.times.valid_until.store(0, Ordering::Relaxed);
        });
        if db.is_closed() || db.roll_back().is_err() {
            let mut fresh = Postgres::connect(db.config.clone())?;
            fresh.seat = db.seat.take();
            **db = fresh;
        }
        if let Some(seat) = &db.seat {
            db.now("UPDATE seats SET expires = '-infinity' WHERE id = ?", values![seat.id])?;
        }
        db.seat = None;
        Ok(())
    }

    /// The address of the active server if there is one, and the terms of the latest.
    pub(crate) fn server<T: DeserializeOwned>(&self) -> Result<(Option<String>, Option<T>)> {
        let sql =
            "SELECT CASE WHEN expires > now() THEN address END, terms FROM seats WHERE is_server";
        let read = |row: &super::Row| Ok((row.get(0)?, row.get::<Json<_>>(1).ok().map(|it| it.0)));
        Ok(self.shared_rows(sql, values![], read)?.pop().unwrap_or((None, None)))
    }

    /// It needs no seat, and writes only every so often.
    pub(crate) fn stand_by_at(&self, address: &str) -> Result<()> {
        let sql = format!(
            "WITH gone AS (DELETE FROM standbys WHERE expires < now() - interval '1 hour' AND address != ?1)
             INSERT INTO standbys SELECT ?1, now() + interval '{term} s'
             WHERE NOT EXISTS (SELECT FROM standbys WHERE address = ?1 AND expires > now() + interval '{term} s' / 2)
             ON CONFLICT (address) DO UPDATE SET expires = excluded.expires",
            term = TERM.as_secs()
        );
        self.shared_rows(&sql, values![address], |_| Ok(())).map(drop)
    }

    pub(crate) fn standbys(&self) -> Result<Vec<String>> {
        let sql = "SELECT address FROM standbys WHERE expires > now()
                   EXCEPT SELECT address FROM seats ORDER BY address";
        self.shared_rows(sql, values![], |row| row.get(0))
    }

    pub(crate) fn dispatchers(&self) -> Result<Dispatchers> {
        let sql = "SELECT id, address FROM seats WHERE NOT is_server";
        let rows =
            self.shared_rows(sql, values![], |row| Ok((DispatcherId(row.get(0)?), row.get(1)?)))?;
        Ok(rows.into_iter().collect())
    }

    pub(crate) fn dispatcher_statuses(&self) -> Result<Vec<DispatcherStatus>> {
        let sql = "SELECT address, (SELECT count(*) FROM kept WHERE seat = id) FROM seats
                   WHERE NOT is_server ORDER BY id";
        self.shared_rows(sql, values![], |row| {
            Ok(DispatcherStatus { address: row.get(0)?, jobs: row.get(1)? })
        })
    }

    /// The seats that have expired. Their holders can commit nothing more.
    pub(crate) fn dead_dispatchers(&self) -> Result<Vec<u64>> {
        let Some(db) = self.postgres() else { return Ok(Vec::new()) };
        let dead = disconnect_expired(db, false)?;
        let lock = "SELECT id FROM seats WHERE id = ? FOR UPDATE";
        dead.iter().try_for_each(|id| db.write(lock, values![*id]))?;
        Ok(dead)
    }

    /// A dispatcher's jobs are then the server's.
    pub(crate) fn unseat(&self, seat: u64) -> Result<()> {
        self.write("DELETE FROM seats WHERE id = ?", values![seat])
    }

    pub(crate) fn keep(&self, job: JobId) -> Result<()> {
        self.write("INSERT INTO kept VALUES (?, ?)", values![job.0, self.seat()])
    }

    /// The seat and address of the dispatcher that keeps it, if one does.
    pub(crate) fn keeper_of(&self, job: JobId) -> Result<Option<(u64, String)>> {
        let sql = "SELECT id, address FROM kept JOIN seats ON id = seat WHERE job = ?";
        Ok(self.shared_rows(sql, values![job.0], |row| Ok((row.get(0)?, row.get(1)?)))?.pop())
    }

    /// Each with its keeper's seat.
    pub(crate) fn kept(&self) -> Result<Vec<(JobId, u64)>> {
        self.shared_rows("SELECT job, seat FROM kept", values![], |row| {
            Ok((JobId(row.get(0)?), row.get(1)?))
        })
    }

    /// Takes from the dispatchers the jobs that have ended, and returns them.
    pub(crate) fn release_ended(&self) -> Result<Vec<JobId>> {
        let sql = "SELECT job FROM kept WHERE (SELECT ended FROM progress p WHERE p.job = kept.job) IS NOT NULL";
        let jobs = self.shared_rows(sql, values![], |row| row.get(0).map(JobId))?;
        jobs.iter()
            .try_for_each(|job| self.write("DELETE FROM kept WHERE job = ?", values![job.0]))?;
        Ok(jobs)
    }

    fn take_seat(&mut self, is_server: bool, details: Vec<Value>) -> Result<bool> {
        self.leave_seat()?;
        let Database::Postgres(db) = &mut self.db else { return Ok(true) };
        if is_server {
            for id in disconnect_expired(db, true)? {
                db.now("DELETE FROM seats WHERE id = ? AND expires < now()", values![id])?;
            }
        }
        // By the clock too, so that epochs still rise after the database is restored from a backup.
        let sql = format!(
            "INSERT INTO seats
             SELECT setval('seat_ids', greatest(nextval('seat_ids'), (extract(epoch FROM now()) * 1000)::BIGINT)),
                    {is_server}, ?, ?, now() + interval '{} s'
             WHERE NOT EXISTS (SELECT FROM seats WHERE is_server AND {is_server})
             ON CONFLICT DO NOTHING RETURNING id",
            TERM.as_secs()
        );
        let asked = boot_clock();
        let Some(row) = db.now(&sql, details)?.pop() else { return Ok(false) };
        let times =
            Times { valid_until: micros(asked + TERM).into(), minded: micros(asked).into() };
        let (id, times) = (row.get(0)?, Arc::new(times));
        let renewer = DRIVER.spawn(keep_renewing(db.config.clone(), id, times.clone()));
        db.seat = Some(Seat { id, times, renewer });
        db.run(&format!("SET application_name = 'dunlin {id}'"))?;
        Ok(true)
    }

    /// None, for a file.
    pub(super) fn shared_rows<T>(
        &self,
        sql: &str,
        values: Vec<Value>,
        read: impl FnMut(&super::Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.is_shared() { self.rows(sql, values, read) } else { Ok(Vec::new()) }
    }
}

/// Returns the seats that have expired. Their holders may have frozen with a lock on them.
fn disconnect_expired(db: &Postgres, of_server: bool) -> Result<Vec<u64>> {
    let sql = format!(
        "SELECT id, (SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
                     WHERE application_name = 'dunlin ' || id AND pid != pg_backend_pid()
                       AND datname = current_database() AND usename = current_user)
         FROM seats WHERE is_server = {of_server} AND expires < now()"
    );
    db.now(&sql, values![])?.iter().map(|row| row.get(0)).collect()
}

/// On a connection of its own, so that a long transaction doesn't cost the seat.
async fn keep_renewing(config: Config, id: u64, times: Arc<Times>) {
    let sql = format!(
        "UPDATE seats SET expires = now() + interval '{} s' WHERE id = {id} AND expires > now()",
        TERM.as_secs()
    );
    let renew = async || {
        let client = connect(&config).await?;
        loop {
            let asked = boot_clock();
            let is_stuck =
                micros(asked) > times.minded.load(Ordering::Relaxed) + micros(LONGEST_STALL);
            if is_stuck || client.execute(&sql, &[]).await? == 0 {
                return Ok::<_, Error>(());
            }
            times.valid_until.fetch_max(micros(asked + TERM), Ordering::Relaxed);
            tokio::time::sleep(RENEWAL_PERIOD).await;
        }
    };
    while renew().await.is_err() {
        tokio::time::sleep(RENEWAL_PERIOD).await;
    }
    times.valid_until.store(0, Ordering::Relaxed);
}
