//! The single tasks of many jobs, page by page, as `squeue` and `sacct` need them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use dunlin_api::{Attempt, ErrorKind, JobTasks, ListQuery, Tasks, TasksPage, TasksQuery};
use dunlin_core::{Closure, Instant, JobId, JobState, TaskIndex, TaskState};

use crate::state::{Fault, State};
use crate::store::JobRow;

/// The most jobs in a page. It has about [`ListQuery::PAGE`] tasks at most, too.
const JOBS: u32 = 200;
const MAX_DEPENDENCIES_SHOWN: usize = 100;

impl State {
    pub(crate) fn tasks(&self, query: &TasksQuery) -> Result<TasksPage, Fault> {
        let since = query.since.map(dunlin_api::instant);
        let (first, cutoff) = (query.from_job.unwrap_or(JobId(0)), since.unwrap_or(Instant::NEVER));
        let (user, name) = (query.user.as_deref(), query.name.as_deref());
        let ids = match &query.jobs {
            Some(list) => parse_ids(list)?.range(first..).copied().collect(),
            None => self.store.search((user, name), cutoff, first, JOBS + 1)?,
        };
        let is_wanted = |row: &JobRow| {
            row.progress.ended.is_none_or(|ended| ended >= cutoff)
                && user.is_none_or(|user| user == row.owner)
                && name.is_none_or(|name| name == row.name())
        };

        let (mut page, mut room) = (TasksPage::default(), ListQuery::PAGE);
        for (id, place) in ids.into_iter().zip(0..) {
            if place == JOBS || room == 0 {
                return Ok(TasksPage { next: Some((id, 0)), ..page });
            }
            let Some(row) = self.store.job(id)?.filter(is_wanted) else { continue };
            let from = query.from_index.filter(|_| id == first).unwrap_or(0).min(row.spec.tasks);
            let (tasks, end) = self.tasks_of(&row, from, room, since.is_some())?;
            page.next = (end < row.spec.tasks).then_some((id, end));
            room = room.saturating_sub(tasks.len() as u32);
            let waits_for = self.scheduler.waits_for(id).iter().take(MAX_DEPENDENCIES_SHOWN);
            page.jobs.push(JobTasks {
                job: self.view(row)?,
                waits_for: waits_for.copied().collect(),
                tasks,
            });
            if page.next.is_some() {
                break;
            }
        }
        Ok(page)
    }

    /// Returns them, and the place up to which they go.
    fn tasks_of(
        &self,
        job: &JobRow,
        from: u32,
        room: u32,
        with_ended: bool,
    ) -> Result<(Vec<Tasks>, u32), Fault> {
        let states = self.store.task_states(job, from, room + 1, with_ended)?;
        let mut end = states.get(room as usize).map_or(job.spec.tasks, |(task, _)| task.0);
        if with_ended && from + room < job.progress.fresh {
            end = from + room;
        }
        let mut latest =
            if with_ended { self.latest_attempts(job, from..end)? } else { BTreeMap::new() };

        let mut tasks = Vec::<Tasks>::new();
        for (places, state) in stretches(job, from..end, &states) {
            if state.has_ended() && !with_ended {
                continue;
            } else if state == JobState::Succeeded {
                let one = |index| Tasks { index, count: 1, state, attempt: latest.remove(&index) };
                tasks.extend(places.map(one));
                continue;
            }
            let (index, count) = (places.start, places.len() as u32);
            let attempt = match state {
                JobState::Queued => None,
                _ if with_ended => latest.remove(&index),
                _ => self.latest_attempts(job, places)?.remove(&index),
            };
            match tasks.last_mut().filter(|last| last.attempt.is_none() && attempt.is_none()) {
                Some(last) if (last.index + last.count, last.state) == (index, state) => {
                    last.count += count
                }
                _ => tasks.push(Tasks { index, count, state, attempt }),
            }
        }
        Ok((tasks, end))
    }

    fn latest_attempts(
        &self,
        job: &JobRow,
        places: Range<u32>,
    ) -> Result<BTreeMap<u32, Attempt>, Fault> {
        let places = places.start..places.end.min(job.progress.fresh);
        let all = if places.is_empty() { Vec::new() } else { self.attempts_of(job, places)? };
        Ok(all.into_iter().map(|attempt| (attempt.index, attempt)).collect())
    }
}

/// Fills the gaps between the tasks that have a record. Those of a held job count as queued.
fn stretches(
    job: &JobRow,
    within: Range<u32>,
    states: &[(TaskIndex, TaskState)],
) -> Vec<(Range<u32>, JobState)> {
    let unstarted = match job.progress.closed {
        None => JobState::Queued,
        Some(Closure::Dependency(_)) => JobState::Failed,
        Some(Closure::Cancelled | Closure::TooManyFailures) => JobState::Cancelled,
    };
    let gap = |Range { start, end }: Range<u32>| {
        let fresh = job.progress.fresh.clamp(start, end);
        [(start..fresh, JobState::Succeeded), (fresh..end, unstarted)]
    };
    let (mut all, mut next) = (Vec::new(), within.start);
    for (task, state) in states.iter().filter(|(task, _)| within.contains(&task.0)) {
        let state = match state {
            TaskState::Granted(_, holder) if holder.started.is_none() => unstarted,
            TaskState::Granted(..) if job.progress.suspended => JobState::Suspended,
            TaskState::Granted(..) => JobState::Running,
            TaskState::Waiting(_) => unstarted,
            TaskState::Failed(_) => JobState::Failed,
            TaskState::Cancelled(_) => JobState::Cancelled,
        };
        all.extend(gap(next..task.0));
        next = task.0 + 1;
        all.push((task.0..next, state));
    }
    all.extend(gap(next..within.end));
    all.retain(|(places, _)| !places.is_empty());
    all
}

fn parse_ids(list: &str) -> Result<BTreeSet<JobId>, Fault> {
    let ids: Result<BTreeSet<_>, _> = list.split(',').map(|id| id.parse().map(JobId)).collect();
    let ids = ids.ok().filter(|ids| ids.len() <= ListQuery::PAGE as usize);
    Ok(ids.ok_or(
        ErrorKind::Invalid.because("jobs must be at most 1,000 ids, with commas between them"),
    )?)
}
