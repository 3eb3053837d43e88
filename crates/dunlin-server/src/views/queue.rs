//! The queue, page by page.

use dunlin_api::{Part, QueuePage, QueueQuery, QueuedJob};
use dunlin_core::{JobId, UserId, Wait};

use crate::state::{Fault, State};

impl State {
    pub(crate) fn queue(&self, query: &QueueQuery) -> Result<QueuePage, Fault> {
        let (user, limit) =
            (query.user.as_deref(), query.limit.unwrap_or(u32::MAX).min(QueueQuery::PAGE));
        let (total, ids) = match query.part {
            Part::Ended => (None, self.store.ended_jobs(user, query.offset, limit)?),
            part => {
                let (total, ids) = self.unfinished(
                    part == Part::Running,
                    user,
                    query.offset as usize,
                    limit as usize,
                )?;
                (Some(total as u64), ids)
            }
        };
        let (mut rows, mut jobs) = (self.store.jobs(&ids)?, Vec::new());
        for (id, wait) in ids.iter().zip(self.scheduler.why_each(&ids)) {
            let Some(row) = rows.remove(id) else { continue };
            let why = wait
                .filter(|wait| *wait != Wait::Nothing)
                .map(|wait| self.explain(&row, Some(wait)));
            jobs.push(QueuedJob { why, job: self.view(row)? });
        }
        Ok(QueuePage { total, jobs })
    }

    /// The jobs that dispatchers keep come after ours.
    fn unfinished(
        &self,
        running: bool,
        user: Option<&str>,
        offset: usize,
        limit: usize,
    ) -> Result<(usize, Vec<JobId>), Fault> {
        let (ours, mut ids) =
            self.scheduler.line_up(running, user.map(UserId::named), offset..offset + limit);
        let mut theirs = self.store.dispatched_jobs()?;
        theirs.retain(|(_, owner, runs)| *runs == running && user.is_none_or(|user| user == owner));
        ids.extend(
            theirs
                .iter()
                .map(|(id, ..)| *id)
                .skip(offset.saturating_sub(ours))
                .take(limit - ids.len()),
        );
        Ok((ours + theirs.len(), ids))
    }
}
