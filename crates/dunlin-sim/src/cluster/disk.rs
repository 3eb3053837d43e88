//! The store, as maps. It keeps what the server's tables keep.

use std::collections::BTreeMap;

use dunlin_core::{
    Account, AttemptId, Both, ClassKey, DispatcherId, Dispatchers, Ended, Interruption, JobId,
    JobSpec, JobState, Keeper, Margin, Outcome, Placement, Progress, Promise, Record, Score,
    Stored, StoredClass, StoredJob, StoredWorker, TaskIndex, TaskState, UserId, WorkerId,
};

use super::Program;

#[derive(Clone, Debug)]
pub(super) enum Write {
    NewJob(JobId, JobSpec, Program, Keeper),
    NewDispatcher(DispatcherId),
    /// A dispatcher's jobs, or one that has ended, pass to the server.
    Adopt(DispatcherId),
    Release(JobId),
    Record(Record),
    /// It stores nothing, but its answer waits for the commit.
    Interruption(JobId, TaskIndex, Interruption),
}

#[derive(Clone, Debug, Default)]
pub struct Disk {
    pub(super) workers: BTreeMap<WorkerId, StoredWorker>,
    pub(super) jobs: BTreeMap<JobId, (JobSpec, Program)>,
    pub progress: BTreeMap<JobId, Progress>,
    pub(super) tasks: BTreeMap<(JobId, TaskIndex), TaskState>,
    pub attempts: BTreeMap<AttemptId, Ended>,
    pub promises: BTreeMap<JobId, Promise>,
    pub accounts: BTreeMap<UserId, Account>,
    pub peaks: Both<Score>,
    pub(super) dispatchers: Dispatchers,
    pub(super) kept: BTreeMap<JobId, DispatcherId>,
    classes: BTreeMap<ClassKey, StoredClass>,
    margins: BTreeMap<Margin, f64>,
}

impl Disk {
    pub(super) fn apply(&mut self, write: Write) {
        match write {
            Write::NewJob(id, spec, program, keeper) => {
                self.jobs.insert(id, (spec, program));
                if let Keeper::Dispatcher(dispatcher) = keeper {
                    self.kept.insert(id, dispatcher);
                }
            }
            Write::NewDispatcher(id) => drop(self.dispatchers.insert(id, String::new())),
            Write::Adopt(id) => {
                self.dispatchers.remove(&id);
                self.kept.retain(|_, keeper| *keeper != id);
            }
            Write::Interruption(..) => {}
            Write::Release(job) => drop(self.kept.remove(&job)),
            Write::Record(Record::Worker(worker)) => drop(self.workers.insert(worker.id, worker)),
            Write::Record(Record::Job { job, progress }) => {
                self.progress.insert(job, progress);
            }
            Write::Record(Record::Task { job, task, state }) => {
                self.tasks.remove(&(job, task));
                self.tasks.extend(state.map(|state| ((job, task), state)));
            }
            Write::Record(Record::Attempt { ended, .. }) => {
                self.attempts.insert(ended.attempt, ended);
            }
            Write::Record(Record::Promise { job, promise }) => {
                self.promises.insert(job, promise);
            }
            Write::Record(Record::Account { user, account }) => {
                self.accounts.insert(user, account);
            }
            Write::Record(Record::Peaks { resource, score, .. }) => self.peaks[resource] += score,
            Write::Record(Record::Class(class)) => drop(self.classes.insert(class.key, class)),
            Write::Record(Record::Margin { margin, value }) => {
                self.margins.insert(margin, value);
            }
        }
    }

    pub fn state(&self, id: JobId) -> Option<JobState> {
        Some(self.progress.get(&id)?.state(self.jobs.get(&id)?.0.tasks))
    }

    pub fn outcome(&self, attempt: AttemptId) -> Option<&Outcome> {
        self.attempts.get(&attempt).map(|ended| &ended.outcome)
    }

    /// Of the job's first task, while that is with a worker.
    pub fn placement(&self, job: JobId) -> Option<Placement> {
        let TaskState::Granted(_, holder) = self.tasks.get(&(job, TaskIndex(0)))? else {
            return None;
        };
        Some(holder.placement)
    }

    pub(super) fn keeper_of(&self, job: JobId) -> Keeper {
        self.kept.get(&job).map_or(Keeper::Server, |id| Keeper::Dispatcher(*id))
    }

    pub(super) fn job(&self, id: JobId) -> Option<StoredJob> {
        let tasks = self.tasks.range((id, TaskIndex(0))..=(id, TaskIndex(u32::MAX)));
        Some(StoredJob {
            id,
            spec: self.jobs.get(&id)?.0.clone(),
            progress: *self.progress.get(&id)?,
            tasks: tasks.map(|((_, task), state)| (*task, *state)).collect(),
            promise: self.promises.get(&id).copied(),
        })
    }

    pub(super) fn failed_dependency(&self, spec: &JobSpec) -> Option<JobId> {
        let needed = spec.dependencies.iter().filter(|dependency| dependency.needs_success);
        needed
            .map(|dependency| dependency.on)
            .find(|id| matches!(self.state(*id), Some(JobState::Failed | JobState::Cancelled)))
    }

    pub(super) fn stored(&self, keeper: Keeper) -> Stored {
        let jobs = self
            .jobs
            .keys()
            .filter(|id| self.keeper_of(**id) == keeper)
            .filter_map(|id| self.job(*id));
        let unfinished = jobs.filter(|job| job.progress.ended.is_none());
        Stored {
            workers: self.workers.values().cloned().collect(),
            jobs: unfinished.collect(),
            accounts: self.accounts.clone().into_iter().collect(),
            classes: self.classes.values().cloned().collect(),
            margins: self.margins.clone().into_iter().collect(),
            dispatchers: self.dispatchers.clone(),
            dispatched: self.kept.keys().copied().collect(),
        }
    }
}
