//! Hints for a driver that knows what comes next. See [`cache`].

use super::Scheduler;
use super::jobs::live_job::LiveJob;
use crate::{JobId, LinkId, WorkerId, cache};

impl Scheduler {
    /// Some report will soon come on this link.
    pub fn warm_link(&self, link: LinkId) {
        self.workers.guess_on_link(link).inspect(|worker| cache::warm(&worker.link));
    }

    /// A result will soon come on this link.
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

    /// The worker that will probably be the next to be stolen from.
    pub fn likely_victim(&self) -> Option<WorkerId> {
        self.hawk.as_ref()?.likely_victim()
    }
}
