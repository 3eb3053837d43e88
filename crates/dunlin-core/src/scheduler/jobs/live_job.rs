//! An unfinished job. Its size doesn't follow the length of its array.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::auto::Member;
use crate::queue::Rank;
use crate::scheduler::learning::Outlook;
use crate::{
    Holder, Instant, JobId, JobSpec, Mode, Order, Progress, Promise, PromiseState, Resources,
    TaskIndex, Tries,
};

#[derive(Debug)]
pub(crate) struct LiveJob {
    pub(crate) id: JobId,
    pub(crate) spec: JobSpec,
    pub(crate) progress: Progress,
    /// Tasks that were granted before and wait again. They go before the fresh ones.
    pub(crate) again: BTreeMap<TaskIndex, Tries>,
    /// Fresh tasks that have been cancelled.
    pub(crate) struck: BTreeSet<TaskIndex>,
    /// How many are with workers, in whose books they stand.
    pub(crate) granted: u32,
    pub(crate) waits_for: Vec<JobId>,
    pub(crate) dependents: Vec<JobId>,
    /// Where the queue has it, while it has a task to grant.
    pub(crate) queued_as: Option<Rank>,
    pub(crate) queued_for_stay: u8,
    /// How many tasks the policy was last told that it could start.
    pub(crate) startable: u32,
    /// Its place in its series, under `auto`.
    pub(crate) member: Option<Member>,
    pub(crate) changed: bool,
    /// When its latest attempt ended on its worker, which may be long before that was heard.
    pub(crate) last_exit: Instant,
    /// Whether the plan starts its tasks, rather than the queue.
    pub(crate) is_planned: bool,
    pub(crate) is_extended: bool,
    /// Whether a worker has been put in quarantine on its word.
    pub(crate) has_accused: bool,
    pub(crate) promise: Option<Promise>,
    pub(crate) outlook: Box<Outlook>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Granted {
    pub(crate) tries: Tries,
    pub(crate) holder: Holder,
    pub(crate) booking: Booking,
    /// When it started or last resumed, as near as is known.
    pub(crate) since: Instant,
    /// Whether a much shorter promise has been planned on top of it.
    pub(crate) lends_cpus: bool,
}

/// What a granted task takes from its worker's capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Booking {
    /// It waits in the worker's queue.
    Nothing,
    Whole,
    /// It is suspended.
    AllButCpus,
}

impl Granted {
    /// What it takes from the capacity, which is never what it reclaims.
    #[inline]
    pub(crate) fn booked(&self, request: &Resources) -> Resources {
        self.holder.reclaimed.booked(match self.booking {
            Booking::Nothing => Resources::default(),
            Booking::Whole => request.clone(),
            Booking::AllButCpus => request.without_cpus(),
        })
    }
}

impl LiveJob {
    pub(crate) fn new(id: JobId, spec: JobSpec, progress: Progress, outlook: Outlook) -> Self {
        Self {
            id,
            spec,
            progress,
            again: BTreeMap::new(),
            struck: BTreeSet::new(),
            granted: 0,
            waits_for: Vec::new(),
            dependents: Vec::new(),
            queued_as: None,
            queued_for_stay: 0,
            startable: 0,
            member: None,
            changed: false,
            last_exit: Instant(0),
            is_planned: false,
            is_extended: false,
            has_accused: false,
            promise: None,
            outlook: Box::new(outlook),
        }
    }

    pub(crate) fn rank(&self) -> Rank {
        Rank::new(self.spec.priority, self.id)
    }

    pub(crate) fn open_promise(&self) -> Option<Promise> {
        self.promise.filter(|promise| promise.state == PromiseState::Open)
    }

    pub(crate) fn planned_promise(&self) -> Option<Promise> {
        self.promise.filter(|_| self.is_planned)
    }

    /// How long backfill expects a task to take.
    pub(crate) fn expected_runtime(&self) -> Option<Duration> {
        self.planned_promise().map(|it| it.task_time).or_else(|| self.spec.expected_runtime())
    }

    pub(crate) fn has_waiting_tasks(&self) -> bool {
        self.progress.closed.is_none() && self.waiting() > 0
    }

    pub(crate) fn is_at_its_limit(&self) -> bool {
        self.spec.max_running.is_some_and(|limit| self.granted >= limit)
    }

    /// How many tasks it would start now, given the room.
    pub(crate) fn grantable(&self) -> u32 {
        if self.progress.closed.is_some() || self.progress.suspended || !self.waits_for.is_empty() {
            return 0;
        }
        let waiting = if self.spec.gang && self.granted > 0 { 0 } else { self.waiting() };
        self.spec.max_running.map_or(waiting, |most| waiting.min(most.saturating_sub(self.granted)))
    }

    /// How many tasks are still to be granted, unless it is closed.
    pub(crate) fn waiting(&self) -> u32 {
        let spent = self.progress.fresh + self.struck.len() as u32;
        self.spec.tasks.saturating_sub(spent) + self.again.len() as u32
    }

    /// Whether it is a gang of which a member waits to run again.
    pub(crate) fn is_broken_gang(&self) -> bool {
        self.spec.gang && !self.again.is_empty()
    }

    /// How many tasks must find room together.
    pub(crate) fn tasks_at_once(&self) -> u32 {
        if self.spec.gang { self.grantable() } else { 1 }
    }

    pub(crate) fn take_next_task(&mut self) -> (TaskIndex, Tries) {
        self.again.pop_first().unwrap_or_else(|| {
            while self.struck.remove(&TaskIndex(self.progress.fresh)) {
                self.progress.fresh += 1;
            }
            self.progress.fresh += 1;
            (TaskIndex(self.progress.fresh - 1), Tries::FIRST)
        })
    }

    /// What a task of this job takes once it has started.
    pub(crate) fn running_booking(&self) -> Booking {
        if self.progress.suspended { Booking::AllButCpus } else { Booking::Whole }
    }

    /// The order that brings a node's tasks of this job up to date.
    pub(crate) fn steering(&self) -> Order {
        let mode = match self.progress {
            Progress { closed: Some(_), .. } => Mode::Cancel,
            _ if self.is_broken_gang() => Mode::Cancel,
            Progress { suspended: true, .. } => Mode::Suspend,
            _ => Mode::Run,
        };
        Order::Steer { job: self.id, mode, time_limit: self.spec.time_limit }
    }
}
