//! Hints for a driver that knows what comes next. See [`cache`].

use super::Scheduler;
use super::jobs::live_job::LiveJob;
use crate::hawk::Hawk;
use crate::{JobId, LinkId, WorkerId, cache};

impl Scheduler {
    /// A task will soon start or end on the worker with this link.
    pub fn warm_worker(&self, link: LinkId) {
        self.workers.guess_on_link(link).into_iter().for_each(cache::warm);
        self.auto.iter().for_each(|auto| auto.warm(WorkerId(link.0 as u32)));
        self.hawk.iter().for_each(|hawk| hawk.warm(WorkerId(link.0 as u32)));
    }

    /// The same, once the worker is warm.
    pub fn warm_tasks(&self, link: LinkId) {
        self.workers.guess_on_link(link).inspect(|worker| worker.tasks.warm_second());
    }

    /// A report about this job will soon come.
    pub fn warm_job(&self, job: JobId) {
        self.jobs.get(&job).inspect(|job| cache::warm::<LiveJob>(job));
    }

    /// The two workers that will probably be the next to be stolen from.
    pub fn likely_victims(&self) -> [Option<WorkerId>; 2] {
        self.hawk.as_ref().map(Hawk::likely_victims).unwrap_or_default()
    }
}
