//! The notifications that jobs have asked for, from what they tell of until they are pruned.

use std::collections::BTreeSet;

use dunlin_api::{Delivery, Notification, timestamp};
use dunlin_core::{Instant, JobId};

use super::columns::instant;
use super::values::{Json, Word, values};
use super::{Result, Store};

/// One that is still to be delivered.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PendingNotification {
    pub(crate) job: JobId,
    pub(crate) number: u32,

    pub(crate) failures: u32,
    pub(crate) due: Instant,
}

impl Store {
    pub(crate) fn next_notification(&self, job: JobId) -> Result<u32> {
        let sql = "SELECT coalesce(max(number), 0) + 1 FROM notifications WHERE job = ?";
        Ok(self.row(sql, values![job.0], |row| row.get(0))?.unwrap_or(1))
    }

    pub(crate) fn add_notification(
        &self,
        number: u32,
        topic: &str,
        it: &Notification,
        due: Instant,
    ) -> Result<()> {
        let sql = "INSERT INTO notifications VALUES (?, ?, ?, ?, ?, 0, ?, NULL, ?)";
        self.write(
            sql,
            values![it.job.id.0, number, Word(it.event), topic, Json(it), due.0, &*it.job.user],
        )
    }

    /// Those that the job has been told of.
    pub(crate) fn topics(&self, job: JobId) -> Result<BTreeSet<String>> {
        let sql = "SELECT topic FROM notifications WHERE job = ? AND topic IS NOT NULL";
        Ok(self.rows(sql, values![job.0], |row| row.get(0))?.into_iter().collect())
    }

    pub(crate) fn forget_topics(&self, job: JobId) -> Result<()> {
        self.write("UPDATE notifications SET topic = NULL WHERE job = ?", values![job.0])
    }

    /// Those who have any still to be delivered.
    pub(crate) fn owners_with_pending(&self) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT owner FROM notifications WHERE due IS NOT NULL";
        self.rows(sql, values![], |row| row.get(0))
    }

    /// The first so many, by when they are due.
    pub(crate) fn letters(&self, owner: &str, most: usize) -> Result<Vec<PendingNotification>> {
        let sql = "SELECT job, number, failures, due FROM notifications
                   WHERE owner = ? AND due IS NOT NULL ORDER BY due, number LIMIT ?";
        self.rows(sql, values![owner, most], |row| {
            Ok(PendingNotification {
                job: JobId(row.get(0)?),
                number: row.get(1)?,
                failures: row.get(2)?,
                due: Instant(row.get(3)?),
            })
        })
    }

    pub(crate) fn body_of(&self, letter: &PendingNotification) -> Result<String> {
        let sql = "SELECT body FROM notifications WHERE job = ? AND number = ?";
        Ok(self
            .row(sql, values![letter.job.0, letter.number], |row| row.get(0))?
            .unwrap_or_default())
    }

    pub(crate) fn note_delivered(&self, letter: &PendingNotification) -> Result<()> {
        let sql = "UPDATE notifications SET body = NULL, due = NULL WHERE job = ? AND number = ?";
        self.write(sql, values![letter.job.0, letter.number])
    }

    pub(crate) fn note_undelivered(
        &self,
        letter: &PendingNotification,
        failure: &str,
        again: Option<Instant>,
    ) -> Result<()> {
        let sql = "UPDATE notifications SET failures = failures + 1, due = ?, failure = ?
                   WHERE job = ? AND number = ?";
        self.write(sql, values![again.map(|at| at.0), failure, letter.job.0, letter.number])
    }

    /// The latest hundred, in order.
    pub(crate) fn deliveries(&self, job: JobId) -> Result<Vec<Delivery>> {
        let sql =
            "SELECT event, body IS NULL, failures, due, failure FROM notifications WHERE job = ?
                   ORDER BY number DESC LIMIT 100";
        let latest = self.rows(sql, values![job.0], |row| {
            let next_try = instant(row, 3)?.map(timestamp);
            Ok(Delivery {
                event: row.get(0)?,
                delivered: row.get(1)?,
                failures: row.get(2)?,
                failure: row.get(4)?,
                next_try,
            })
        });
        Ok(latest?.into_iter().rev().collect())
    }
}
