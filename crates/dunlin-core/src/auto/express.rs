//! The express lane's search: which job starts next on CPUs that are taken, and where.
//!
//! The smallest series that waits passes a task of the largest that runs, if that has at least
//! twice its work left. Both are kept in order, so a search that finds nothing ends at once.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::ops::Bound;

use super::Auto;
use super::fair_share::UserSlot;
use super::lane::{Lane, Role};
use super::passing::Hosts;
use super::series::SeriesId;
use super::size::Size;
use crate::queue::Rank;
use crate::{Instant, JobId, WorkerId};

/// A series may have this many tasks in lanes, and two more for each that it has finished. So a
/// large job that only looks short can't fill every lane before it is found out.
const FIRST_LANES: u64 = 100;
/// How many series and workers are looked at for one job, and for all the jobs of one search. So
/// its cost grows with neither the cluster nor the queue.
const DEPTH_FOR_ONE: usize = 100;
const DEPTH_FOR_ALL: usize = 1000;
/// Up to this many workers, it pays to see whether any lane is open before searching.
const FEW_WORKERS: usize = 16;

/// A job that wants a lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hopeful {
    pub(crate) job: JobId,
    pub(super) priority: Reverse<i32>,
    pub(super) series: SeriesId,
    /// Whether a user who has used less is waiting.
    pub(super) is_out_of_turn: bool,
    pub(super) now: Instant,
}

/// A search goes through the hopefuls up to three times.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Round {
    First,
    /// For the sweeps that have had a job prove long.
    Suspects,
    Stalled,
}

/// How far a search has come.
pub(crate) struct Search {
    now: Instant,
    round: Round,
    passed: Bound<Rank>,
    budget: usize,
    has_suspects: bool,
    /// The users who have found no task that they may pass. Their larger jobs would find none either.
    shut_out: Vec<UserSlot>,
    /// Worked out when first needed.
    least_used: OnceCell<f64>,
}

impl Search {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            now,
            round: Round::First,
            passed: Bound::Unbounded,
            budget: DEPTH_FOR_ALL,
            has_suspects: false,
            shut_out: Vec::new(),
            least_used: OnceCell::new(),
        }
    }

    fn next_round(&mut self, is_stalled: bool) -> Option<()> {
        (self.round, self.budget) = match self.round {
            Round::First if self.has_suspects => (Round::Suspects, self.budget),
            Round::First | Round::Suspects if is_stalled => (Round::Stalled, DEPTH_FOR_ONE),
            _ => return None,
        };
        self.passed = Bound::Unbounded;
        self.shut_out.clear();
        Some(())
    }
}

impl Auto {
    /// The next job to start in a lane, and its worker. The caller must grant it. `suits` judges
    /// what only the scheduler knows: the queue, the reservation, and all resources but CPUs.
    pub(crate) fn next_passer(
        &mut self,
        search: &mut Search,
        suits: impl Fn(&Self, &Hopeful, WorkerId) -> bool,
    ) -> Option<(JobId, WorkerId)> {
        loop {
            let Some((rank, hopeful)) = self.next_hopeful(search) else {
                search.next_round(self.is_stalled())?;
                continue;
            };
            let passer = &self.series[hopeful.series.0];
            let is_suspect =
                passer.work.is_unproven() && self.sweeps.has_strikes(passer.burst.sweep);
            search.has_suspects |= is_suspect;
            search.budget -= 1;
            let found = match (search.round, is_suspect) {
                _ if self.is_barred(&hopeful) || search.shut_out.contains(&passer.user) => None,
                (Round::First, true) | (Round::Suspects, false) => None,
                (Round::Stalled, _) => self.find_stalled_lane(&hopeful, &mut search.budget, &suits),
                _ => self.find_lane(&hopeful, search, &suits),
            };
            if let Some((worker, hosts)) = found {
                self.take_lane(&hopeful, worker, &hosts);
                search.budget = DEPTH_FOR_ALL;
                return Some((hopeful.job, worker));
            }
            search.passed = Bound::Excluded(rank);
        }
    }

    pub(super) fn hopeful(
        &self,
        search: &Search,
        series: SeriesId,
        priority: Reverse<i32>,
        job: JobId,
    ) -> Hopeful {
        let (now, user) = (search.now, self.series[series.0].user);
        let least_used = || *search.least_used.get_or_init(|| self.users.least_used(now));
        let is_out_of_turn =
            self.users.waiting.len() > 1 && least_used() < self.users.used(now, user);
        Hopeful { job, priority, series, is_out_of_turn, now }
    }

    /// The smallest that is left, if anything that runs is large enough for it to pass.
    fn next_hopeful(&self, search: &Search) -> Option<(Rank, Hopeful)> {
        let (rank, (id, priority)) = self.hopefuls.heads_from(search.passed).next()?;
        let has_hope = search.round == Round::Stalled
            || self.series[id.0].size_in_lane.doubled() <= self.hosts.last()?.0
                && (self.lanes.len() > FEW_WORKERS || self.lanes.iter().any(Lane::has_room));
        (has_hope && search.budget > 0)
            .then(|| (rank, self.hopeful(search, id, priority, rank.job)))
    }

    fn find_lane(
        &mut self,
        hopeful: &Hopeful,
        Search { budget, shut_out, .. }: &mut Search,
        suits: impl Fn(&Self, &Hopeful, WorkerId) -> bool,
    ) -> Option<(WorkerId, Hosts)> {
        if self.lanes.len() <= FEW_WORKERS
            && !self.lanes.iter().any(|lane| lane.is_open_to(hopeful))
        {
            return None;
        }
        let least = (self.series[hopeful.series.0].size_in_lane.doubled(), SeriesId(0));
        let (mut next, floor) = (self.hosts.last().copied(), budget.saturating_sub(DEPTH_FOR_ONE));
        // Many series share a large worker, and its answer is the same for all of them.
        let mut refused = Vec::new();
        while let Some(host @ (_, id)) = next.filter(|host| *host >= least)
            && *budget > floor
            && refused.len() < self.lanes.len()
        {
            *budget -= 1;
            let mut hosts_on = |auto: &Self, worker| {
                if refused.contains(&worker) {
                    return None;
                }
                let hosts = suits(auto, hopeful, worker)
                    .then(|| auto.may_pass_on(auto.lane(worker), hopeful, id).ok());
                let hosts = hosts.flatten();
                refused.extend(hosts.is_none().then_some(worker));
                hosts
            };
            if self.may_take_from(id, hopeful)
                && let Some(found) = self.find_host(id, (&mut *budget, floor), &mut hosts_on)
            {
                return Some(found);
            }
            next = self.hosts.range(..host).next_back().copied();
        }
        shut_out.extend(refused.is_empty().then_some(self.series[hopeful.series.0].user));
        None
    }

    fn take_lane(&mut self, hopeful: &Hopeful, worker: WorkerId, hosts: &Hosts) {
        let seats = &mut self.lanes[worker.0 as usize].seats;
        for place in hosts {
            seats[*place].role = seats[*place].role.max(Role::Host);
        }
        let passed =
            hosts.first().map(|place| self.series[seats[*place].series.0].work.known_task_time());
        let passer = &mut self.series[hopeful.series.0];
        self.sweeps.note_start(
            passer.burst.sweep,
            &mut passer.trial,
            Some(passed.unwrap_or_default()),
        );
    }

    pub(super) fn rank_as_hopeful(&mut self, id: SeriesId, size: Size) {
        let series = &mut self.series[id.0];
        // With a task yielding, it could come to have more tasks on a worker than there are CPUs.
        let may_try = self.has_lanes
            && !series.is_gang
            && !series.is_interactive
            && series.work.yielding == 0
            && u64::from(series.in_lanes) < FIRST_LANES + 2 * series.work.finished;
        // Those on trial all look alike here, so they go as the queue would have them.
        let order = u64::from(series.size_in_lane.0) << u16::BITS | u64::from(size.0);
        let first = series.ready.first().filter(|_| may_try);
        let place = first.map(|&(priority, job)| (priority, Rank { order, ..Rank::new(0, job) }));
        if place != series.as_hopeful {
            if let Some((priority, rank)) = series.as_hopeful {
                self.hopefuls.remove((series.burst, priority), rank);
            }
            if let Some((priority, rank)) = place {
                self.hopefuls.insert((series.burst, priority), rank, (id, priority));
            }
            series.as_hopeful = place;
        }
    }
}
