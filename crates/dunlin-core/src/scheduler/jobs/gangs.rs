//! A gang's tasks run together or not at all. Once one of them has to run again, the others are
//! ended, and when the last is gone all of them wait for a new round, even those that succeeded.

use crate::scheduler::Scheduler;
use crate::{JobId, TaskIndex, TaskState, Tries};

impl Scheduler {
    /// Call this after a member has left its worker. `was_whole` is whether none waited before.
    #[cold]
    pub(crate) fn mind_gang(&mut self, id: JobId, was_whole: bool) {
        if was_whole && self.jobs.get(&id).is_some_and(|job| job.is_broken_gang()) {
            self.steer(id);
        }
        self.regroup(id);
    }

    pub(crate) fn regroup(&mut self, id: JobId) {
        let job = self.jobs.get_mut(&id).filter(|job| job.is_broken_gang() && job.granted == 0);
        let Some(job) = job.filter(|job| job.progress.closed.is_none()) else { return };
        let most = |of: fn(&Tries) -> u32| job.again.values().map(of).max().unwrap_or(0);
        let (attempt, failures) = (most(|it| it.attempt), most(|it| it.failures));
        job.progress.succeeded = 0;
        for task in (0..job.spec.tasks).map(TaskIndex) {
            let tries = Tries { attempt, failures, ..Tries::FIRST };
            self.set_task(id, task, Some(TaskState::Waiting(tries)));
        }
    }
}
