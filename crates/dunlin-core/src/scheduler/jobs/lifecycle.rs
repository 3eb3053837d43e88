//! The steps of a job's life, which requests and reports both lead to.

use std::collections::BTreeSet;
use std::mem;

use super::live_job::{Granted, LiveJob};
use crate::auto::Entry;
use crate::scheduler::Scheduler;
use crate::scheduler::promises::replanning::Planned;
use crate::{
    Closure, Ended, JobId, JobState, Outcome, Prediction, PromiseState, Record, StoredJob,
    TaskIndex, TaskState, Tries, WorkerId,
};

/// Stops a task that takes its worker down each time from being requeued for ever.
const MAX_ATTEMPTS: u32 = 1000;

impl Scheduler {
    /// Takes in a job as it is stored. Dependencies that have ended are the caller's business.
    pub(crate) fn admit(&mut self, stored: StoredJob) {
        let StoredJob { id, mut spec, progress, tasks, promise } = stored;
        let is_extended =
            mem::replace(&mut spec.time_limit, progress.time_limit) != progress.time_limit;
        if spec.request.gpus > 0 {
            spec.request = self.request_of(&spec);
        }
        if let Some(quotas) = &mut self.quotas {
            quotas.admit(&spec);
            // So that in the queue no user's job hides behind another's that is over its quota.
            spec.request = spec.request.for_user(spec.origin.user);
        }
        let outlook = self.outlook(self.now, &spec);
        self.predictor.admit(&outlook.classes);
        let learned = outlook.predicted.filter(Prediction::is_learned);
        if let Some(learned) = learned.filter(|_| self.rules.policy.probes()) {
            spec.estimate = Some(learned.likely);
        }
        let open = promise.filter(|promise| promise.state == PromiseState::Open);
        self.deadlines.extend(open.map(|promise| (promise.deadline, id)));
        let is_planned = open.is_some() && self.rules.policy.promises();
        self.planned.extend(is_planned.then(|| (id, Planned::default())));

        let is_borrower = spec.preemptible && self.has_gpu_reserve();
        let entry =
            Entry { learned, has_run: progress.fresh > 0, is_promised: is_planned, is_borrower };
        let member = self.auto.as_mut().map(|auto| auto.admit(self.now, id, &spec, entry));
        self.tyrex.iter_mut().for_each(|tyrex| tyrex.admit());
        let job = LiveJob::new(id, spec, progress, outlook);
        let mut job = LiveJob { member, promise, is_planned, is_extended, ..job };
        // One that has begun is past its dependencies, even if they have since been retried.
        let dependencies = if progress.fresh == 0 { &job.spec.dependencies[..] } else { &[] };
        for dependency in dependencies {
            let own = self.jobs.get_mut(&dependency.on).map(|parent| &mut parent.dependents);
            if let Some(dependents) = own.or(self.awaited.get_mut(&dependency.on)) {
                dependents.push(id);
                job.waits_for.push(dependency.on);
            }
        }
        for &(task, state) in &tasks {
            match state {
                TaskState::Waiting(tries) => _ = job.again.insert(task, tries),
                TaskState::Cancelled(_) if task.0 >= progress.fresh => _ = job.struck.insert(task),
                _ => {}
            }
        }
        let booking = job.running_booking();
        self.jobs.insert(id, Box::new(job));
        for (task, state) in tasks {
            if let TaskState::Granted(tries, holder) = state {
                let since = holder.started.unwrap_or(self.now);
                self.book(id, task, Granted { tries, holder, booking, since, lends_cpus: false });
            }
        }
    }

    /// Requeues a task that is known never to have started.
    pub(crate) fn take_back(&mut self, worker: WorkerId, id: JobId, task: TaskIndex) {
        let Some(Granted { tries, holder, .. }) = self.unbook(worker, id, task) else { return };
        let (is_gang, was_whole) = (self.jobs[&id].spec.gang, self.jobs[&id].again.is_empty());
        // Its peers may have started, and a gang's members keep one number.
        let tries = Tries { attempt: tries.attempt + u32::from(is_gang), ..tries };
        let state = if holder.is_cancelled { TaskState::Cancelled } else { TaskState::Waiting };
        self.set_task(id, task, Some(state(tries)));
        if is_gang {
            self.mind_gang(id, was_whole);
        }
        self.settle(id);
    }

    /// Records a result, and decides whether the task runs again.
    pub(crate) fn conclude(&mut self, worker: WorkerId, ended: &Ended) {
        let (id, task) = (ended.attempt.job, ended.attempt.task);
        let Some(Granted { tries, holder, since, .. }) = self.unbook(worker, id, task) else {
            return;
        };
        let is_workers_fault = (matches!(ended.outcome, Outcome::Launch { .. })
            || !self.quarantine.is_idle())
            && self.judge_launch(worker, ended);
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let (is_gang, was_whole) = (job.spec.gang, job.again.is_empty());
        job.progress.running -= u32::from(holder.started.is_some());
        job.progress.started = job.progress.started.or(ended.started);
        job.last_exit = job.last_exit.max(ended.at);

        let state = match next_state(job, tries, &ended.outcome, is_workers_fault) {
            Some(TaskState::Waiting(tries)) if holder.is_cancelled => {
                Some(TaskState::Cancelled(tries))
            }
            state => state,
        };
        let failed = matches!(state, Some(TaskState::Failed(_)));
        job.progress.succeeded += u32::from(state.is_none());
        job.progress.failed += u32::from(failed);
        let gives_up = failed
            && (is_gang || job.spec.max_fails.is_some_and(|most| job.progress.failed >= most));

        if !self.has_no_store {
            self.out.records.push(Record::Attempt {
                ended: ended.clone(),
                worker,
                placement: holder.placement,
                reclaimed: holder.reclaimed,
            });
        }
        self.set_task(id, task, state);
        if gives_up {
            self.close(id, Closure::TooManyFailures);
        } else if is_gang {
            self.mind_gang(id, was_whole);
        }
        if self.has_learner() {
            self.learn(worker, ended, holder.started.is_some_and(|at| at < since).then_some(since));
        }
        if !self.planned.is_empty() {
            self.note_promised_exit(ended);
        }
        self.settle(id);
        self.move_between_partitions();
    }

    #[inline(always)]
    pub(crate) fn set_task(&mut self, id: JobId, task: TaskIndex, state: Option<TaskState>) {
        if let Some(TaskState::Waiting(tries)) = state
            && let Some(job) = self.jobs.get_mut(&id)
        {
            job.again.insert(task, tries);
        } else if let Some(TaskState::Cancelled(_)) = state
            && let Some(job) = self.jobs.get_mut(&id)
        {
            job.progress.cancelled += 1;
        }
        if !self.has_no_store {
            self.out.records.push(Record::Task { job: id, task, state });
        }
    }

    /// Starts no more of the job's tasks, and ends those that run. [`settle`](Self::settle) next.
    pub(crate) fn close(&mut self, id: JobId, closure: Closure) {
        if let Some(job) = self.jobs.get_mut(&id).filter(|job| job.progress.closed.is_none()) {
            job.progress.closed = Some(closure);
            job.progress.suspended = false;
            // A job that gives up has its promise judged by when it ends.
            if closure == Closure::TooManyFailures {
                self.make_ordinary(id)
            } else {
                self.withdraw_promise(id)
            }
            self.steer(id);
        }
    }

    /// Brings the bookings and nodes of a job's tasks up to date with the job.
    pub(crate) fn steer(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(&id) else { return };
        let (order, booking, now) = (job.steering(), job.running_booking(), self.now);
        let tasks: Vec<_> = self.workers.tasks_of(id).take(job.granted as usize).collect();
        let workers: BTreeSet<_> = tasks.iter().map(|(_, held)| held.holder.worker).collect();
        for (task, held) in tasks {
            if held.holder.started.is_some() && held.booking != booking {
                self.rebook(id, task, Granted { booking, since: now, ..held });
            }
        }
        for worker in workers {
            self.send(worker, order.clone());
            self.plan.touch(worker);
        }
    }

    /// Call after any change to a job. Ends it if nothing is left, and in turn its dependents.
    #[inline]
    pub(crate) fn settle(&mut self, id: JobId) {
        self.note_change(id);
        if self.has_nothing_left(id) {
            self.end_with_dependents(id);
        }
    }

    fn has_nothing_left(&self, id: JobId) -> bool {
        self.jobs.get(&id).is_some_and(|job| job.granted == 0 && !job.has_waiting_tasks())
    }

    /// Not recursive, since a chain of dependencies can be as long as the queue.
    #[inline(never)]
    fn end_with_dependents(&mut self, id: JobId) {
        let mut affected = self.end(id);
        while let Some(id) = affected.pop() {
            self.note_change(id);
            if self.has_nothing_left(id) {
                affected.append(&mut self.end(id));
            }
        }
    }

    /// Forgets the job, and returns those that waited for it.
    fn end(&mut self, id: JobId) -> Vec<JobId> {
        self.judge_promise(id);
        let Some(mut job) = self.jobs.remove(&id) else { return Vec::new() };
        self.close_outlook(&job);
        if let Some((auto, member)) = self.auto.as_mut().zip(job.member.take()) {
            auto.forget(member);
        }
        self.tyrex.iter_mut().for_each(|tyrex| tyrex.forget(id));
        self.quotas.iter_mut().for_each(|quotas| quotas.forget(&job));
        job.progress.ended = Some(self.now);
        job.progress.suspended = false;
        self.out.records.push(Record::Job { job: id, progress: job.progress });
        self.reservation.take_if(|reservation| reservation.job == id);

        let has_succeeded = job.progress.state(job.spec.tasks) == JobState::Succeeded;
        self.release_dependents(id, has_succeeded, &job.dependents);
        job.dependents
    }

    /// [`settle`](Self::settle) each of them next.
    pub(crate) fn release_dependents(&mut self, id: JobId, has_succeeded: bool, all: &[JobId]) {
        for &waiter in all {
            let Some(dependent) = self.jobs.get_mut(&waiter) else { continue };
            dependent.waits_for.retain(|parent| *parent != id);
            let mut needs = dependent.spec.dependencies.iter().filter(|it| it.needs_success);
            if !has_succeeded && needs.any(|it| it.on == id) {
                self.close(waiter, Closure::Dependency(id));
            }
        }
    }
}

/// What becomes of a task after this attempt. `None` if it has succeeded.
#[inline]
fn next_state(
    job: &LiveJob,
    tries: Tries,
    outcome: &Outcome,
    is_workers_fault: bool,
) -> Option<TaskState> {
    let blameless = Tries { attempt: tries.attempt + 1, ..tries };
    let may_requeue = tries.attempt < MAX_ATTEMPTS;
    Some(match outcome {
        Outcome::Exit(0) => return None,
        Outcome::Cancelled | Outcome::Preempted { .. } => TaskState::Waiting(blameless),
        Outcome::WorkerLost | Outcome::Requeued if job.spec.requeue && may_requeue => {
            TaskState::Waiting(blameless)
        }
        Outcome::WorkerLost | Outcome::Requeued => TaskState::Failed(tries),
        // A gang's member may well fail for want of its peers.
        _ if (is_workers_fault || job.is_broken_gang()) && may_requeue => {
            TaskState::Waiting(blameless)
        }
        Outcome::Evicted(_) if job.spec.requeue && !tries.was_evicted => {
            TaskState::Waiting(Tries { was_evicted: true, ..blameless })
        }
        _ if tries.failures < job.spec.retries => {
            TaskState::Waiting(Tries { failures: tries.failures + 1, ..blameless })
        }
        _ => TaskState::Failed(tries),
    })
}
