//! What ran where, for a page of workers.

use std::collections::BTreeSet;
use std::time::Duration;

use dunlin_api::{
    Stint, Timeline, TimelineQuery, WorkerTimeline, checked_duration, timestamp, wall_clock,
};
use dunlin_core::{Instant, JobState, StoredWorker, WorkerId};

use crate::state::{Fault, State};
use crate::store::StintRow;

const HOUR: Duration = Duration::from_secs(3600);
/// Of those that have ended. More would be too thin to see.
const MAX_ATTEMPTS: usize = 1500;

impl State {
    pub(crate) fn timeline(&self, query: &TimelineQuery) -> Result<Timeline, Fault> {
        let (now, span) =
            (wall_clock(), query.since.map_or(Ok(HOUR), |it| checked_duration(it, "since"))?);
        let since = Instant(now.0.saturating_sub(span.as_micros() as u64));
        let mut workers: Vec<_> = self.scheduler.workers().map(|worker| worker.stored).collect();
        workers.retain(|worker| worker.name.contains(query.worker.as_deref().unwrap_or_default()));
        workers.sort_by_key(|worker| (worker.is_gone, &worker.name));
        let page = workers.iter().skip(query.offset as usize).take(TimelineQuery::PAGE as usize);

        let ids: Vec<_> = page.clone().map(|worker| worker.id).collect();
        let (mut stints, from) = self.store.stints(&ids, since, MAX_ATTEMPTS)?;
        stints.extend(ids.iter().flat_map(|worker| self.running_stints(*worker)));
        stints.sort_by_key(|stint| (stint.started, stint.job, stint.task));
        let jobs = self
            .store
            .jobs(&Vec::from_iter(BTreeSet::from_iter(stints.iter().map(|it| it.job))))?;
        let view = |stint: &StintRow, worker: &String| {
            let job = jobs.get(&stint.job)?;
            Some(Stint {
                job: job.id,
                task: job.numbers.number(stint.task),
                attempt: stint.attempt,
                worker: stint.borrowed_name.as_ref().unwrap_or(worker).clone(),
                name: job.name().into(),
                user: job.owner.clone(),
                cpus: job.spec.request.cpus.as_cpus(),
                started: timestamp(stint.started),
                ended: stint.ended.map(timestamp),
                state: stint.state,
                placement: stint.placement.clone(),
            })
        };
        let of_worker = |worker: &&StoredWorker| WorkerTimeline {
            name: worker.name.clone(),
            cpus: worker.capacity.cpus.as_cpus(),
            attempts: stints
                .iter()
                .filter(|it| it.worker == worker.id)
                .filter_map(|it| view(it, &worker.name))
                .collect(),
        };
        Ok(Timeline {
            from: timestamp(from),
            is_cut_short: from > since,
            to: timestamp(now),
            total: workers.len() as u64,
            workers: page.map(of_worker).collect(),
        })
    }

    fn running_stints(&self, worker: WorkerId) -> impl Iterator<Item = StintRow> {
        self.scheduler.attempts_on(worker).map(move |(attempt, holder)| StintRow {
            worker,
            job: attempt.job,
            task: attempt.task,
            attempt: attempt.number,
            borrowed_name: None,
            started: holder.started.unwrap_or_default(),
            ended: None,
            state: JobState::Running,
            placement: holder.placement.to_string(),
        })
    }
}
