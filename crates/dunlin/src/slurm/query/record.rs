//! One line of `squeue` or `sacct`: a job, a member of an array, or members that have not started.

use std::ops::Range;
use std::rc::Rc;

use dunlin_api::slurm::{Batch, member_id};
use dunlin_api::{Attempt, Ending, Job, JobTasks, Reason};
use dunlin_core::{Array, JobId, JobState, TaskIndex};
use jiff::{SignedDuration, Timestamp};

use super::State;
use crate::slurm::MAIN_PARTITION;

#[derive(Clone)]
pub(in crate::slurm) struct Record {
    pub(in crate::slurm) job: Rc<Job>,
    pub(super) array: Rc<Array>,
    pub(super) waits_for: Rc<[JobId]>,
    /// Never empty.
    pub(super) places: Vec<Range<u32>>,
    pub(super) state: State,
    pub(super) attempt: Option<Rc<Attempt>>,
}

impl Record {
    pub(super) fn all_of(
        JobTasks { job, waits_for, tasks }: JobTasks,
    ) -> anyhow::Result<Vec<Self>> {
        let (array, job, waits_for) =
            (Rc::new(job.submission.task_numbers()?), Rc::new(job), Rc::from(waits_for));
        let record = |tasks: dunlin_api::Tasks| Self {
            job: job.clone(),
            array: array.clone(),
            waits_for: Rc::clone(&waits_for),
            places: Vec::from_iter(Some(tasks.index..tasks.index + tasks.count)),
            state: State::of(&tasks),
            attempt: tasks.attempt.map(Rc::new),
        };
        Ok(tasks.into_iter().map(record).collect())
    }

    /// Joins the members of each job that are in one state and have no attempt.
    pub(super) fn join(records: Vec<Self>) -> Vec<Self> {
        let (mut joined, mut groups) = (Vec::<Self>::new(), Vec::<usize>::new());
        for record in records {
            groups.retain(|group| joined[*group].job.id == record.job.id);
            match groups.iter().find(|group| joined[**group].state == record.state) {
                _ if record.attempt.is_some() => joined.push(record),
                Some(&group) => record.places.into_iter().for_each(|it| joined[group].take_in(it)),
                None => {
                    groups.push(joined.len());
                    joined.push(record);
                }
            }
        }
        joined
    }

    pub(super) fn members(&self) -> impl Iterator<Item = Self> {
        let bare = Self { places: Vec::new(), ..self.clone() };
        self.places.iter().cloned().flatten().map(move |place| bare.only(place))
    }

    fn only(&self, place: u32) -> Self {
        Self { places: Vec::from_iter(Some(place..place + 1)), ..self.clone() }
    }

    pub(super) fn take_in(&mut self, places: Range<u32>) {
        match self.places.last_mut().filter(|last| last.end == places.start) {
            Some(last) => last.end = places.end,
            None => self.places.push(places),
        }
    }

    /// Whether it is less than its job, and the rest could go on without it.
    pub(in crate::slurm) fn is_separable(&self) -> bool {
        self.count() < self.array.tasks() as usize && !self.job.submission.gang
    }

    pub(super) fn is_member(&self) -> bool {
        self.job.submission.array.is_some()
    }

    pub(super) fn count(&self) -> usize {
        self.places.iter().map(ExactSizeIterator::len).sum()
    }

    pub(in crate::slurm) fn numbers(&self) -> String {
        self.places
            .iter()
            .map(|places| self.array.excerpt(places.clone()))
            .collect::<Vec<_>>()
            .join(",")
    }

    /// With the limit, if there are several.
    pub(super) fn task_id(&self) -> Option<String> {
        let limit =
            self.array.max_running.filter(|_| self.count() > 1).map(|most| format!("%{most}"));
        self.is_member().then(|| self.numbers() + &limit.unwrap_or_default())
    }

    pub(super) fn id(&self) -> String {
        match self.task_id() {
            None => self.job.id.to_string(),
            Some(number) if self.count() == 1 => format!("{}_{number}", self.job.id),
            Some(numbers) => format!("{}_[{numbers}]", self.job.id),
        }
    }

    pub(super) fn raw_id(&self) -> u64 {
        let last = self.places.last().map_or(0, |places| places.end - 1);
        member_id(self.job.id, TaskIndex(last), self.array.tasks())
    }

    pub(super) fn label(&self, of: fn(&Batch) -> &Option<String>) -> Option<&str> {
        of(self.job.submission.slurm.as_ref()?).as_deref()
    }

    pub(super) fn partition(&self) -> &str {
        self.label(|batch| &batch.partition).unwrap_or(MAIN_PARTITION)
    }

    pub(super) fn qos(&self) -> &str {
        self.label(|batch| &batch.qos).unwrap_or("normal")
    }

    pub(super) fn cpus(&self) -> u64 {
        self.job.submission.cpus.unwrap_or(1.0).ceil() as u64
    }

    pub(super) fn gpus(&self) -> Option<u32> {
        self.job.submission.gpus.filter(|gpus| *gpus > 0)
    }

    pub(super) fn node(&self) -> Option<&str> {
        self.attempt.as_ref().map(|attempt| &*attempt.worker)
    }

    pub(super) fn limit(&self) -> Option<u64> {
        self.job.time_limit.map(|seconds| seconds.ceil() as u64)
    }

    pub(super) fn start(&self) -> Option<Timestamp> {
        self.attempt.as_ref()?.started
    }

    pub(super) fn end(&self) -> Option<Timestamp> {
        let own = self.attempt.as_ref().and_then(|attempt| attempt.ended);
        own.or(self.job.ended).filter(|_| self.state.has_ended())
    }

    /// From the job's estimate. Of several members, it is the last one's.
    pub(super) fn expected_start(&self) -> Option<Timestamp> {
        let estimate = self.job.outlook.estimate.as_ref().filter(|_| self.state == State::PENDING);
        let expected = || {
            let runtime = SignedDuration::try_from_secs_f64(estimate?.runtime.likely).ok()?;
            estimate?.finish.checked_sub(runtime).ok()
        };
        self.start().or_else(expected)
    }

    /// If it runs to its limit.
    pub(super) fn latest_end(&self) -> Option<Timestamp> {
        let by_limit = || {
            self.expected_start()?.checked_add(SignedDuration::from_secs(self.limit()? as i64)).ok()
        };
        self.end().or_else(by_limit)
    }

    pub(super) fn elapsed(&self) -> u64 {
        let end = self.end().unwrap_or_else(Timestamp::now).as_second();
        self.start().map_or(0, |start| (end - start.as_second()).max(0) as u64)
    }

    pub(super) fn ending(&self) -> Option<&Ending> {
        self.attempt.as_ref()?.result.as_ref()
    }

    /// `CODE:SIGNAL`.
    pub(super) fn exit_code(&self) -> String {
        match self.ending() {
            Some(Ending { reason: Reason::OutOfMemory, .. }) => "0:125".into(),
            Some(Ending { reason: Reason::Output | Reason::Evicted, .. }) => "1:0".into(),
            Some(Ending { exit_code, signal, .. }) => {
                format!("{}:{}", exit_code.unwrap_or(0), signal.unwrap_or(0))
            }
            None => "0:0".into(),
        }
    }

    pub(super) fn reason(&self) -> &'static str {
        let is_at_its_limit =
            self.array.max_running.is_some_and(|most| self.job.tasks.running >= most);
        match (self.state, self.ending().map(|ending| ending.reason)) {
            (State::PENDING, _) if self.job.state == JobState::Suspended => "JobHeldUser",
            (State::PENDING, _) if !self.waits_for.is_empty() => "Dependency",
            (State::PENDING, _) if is_at_its_limit => "JobArrayTaskLimit",
            (State::PENDING, _) => "Resources",
            (State::CANCELLED, None)
                if self.job.failures.iter().any(|it| it.ending.reason == Reason::Dependency) =>
            {
                "DependencyNeverSatisfied"
            }
            (State::TIMEOUT, _) => "TimeLimit",
            (State::OUT_OF_MEMORY, _) => "OutOfMemory",
            (State::FAILED, Some(Reason::Exit)) => "NonZeroExitCode",
            (State::FAILED, _) => "JobLaunchFailure",
            _ => "None",
        }
    }

    /// Those that are still to be met.
    pub(super) fn dependencies(&self) -> Option<String> {
        let describe = |id: &JobId| {
            let kind = if self.job.submission.after.contains(id) { "afterok" } else { "afterany" };
            format!("{kind}:{id}(unfulfilled)")
        };
        (!self.waits_for.is_empty())
            .then(|| self.waits_for.iter().map(describe).collect::<Vec<_>>().join(","))
    }
}
