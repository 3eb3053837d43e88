//! Whether one series may pass on one worker, and over which tasks. `why` asks the same code.

use smallvec::SmallVec;

use super::Auto;
use super::express::{Hopeful, Search};
use super::lane::{Lane, MOST_PASSERS, Role, Seat};
use super::series::{Member, SeriesId};
use crate::{Instant, JobId, MilliCpus, WorkerId};

/// See [`Lane::is_open_out_of_turn`].
const MOST_OUT_OF_TURN: u32 = 2;

/// Why a job that lacks only CPUs doesn't take a worker's lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoLane {
    /// This job of its series is still to start.
    Follows(JobId),
    /// The lane has only these CPUs.
    TooWide(MilliCpus),
    NotSmaller,
    /// It would have to yield, once it had outgrown the task that it passed.
    Interactive,
    /// Too many of its sweep have.
    ProvedLong,
    /// This job of its sweep has their half of the lane.
    Sibling(JobId),
    /// This is the latest job in it.
    Full(JobId),
    Memory,
    /// Its user has a job of a higher priority.
    Priority,
    /// It would take from another user's share.
    Shares,
    /// It only might be short, and jobs that go before it are waiting.
    OutOfTurn,
    /// It would take what a reservation needs.
    Reserved,
    /// It might still hold what a promise needs, or outlast the worker.
    Plan,
}

/// The places of the seats that are to host it.
pub(super) type Hosts = SmallVec<[usize; 2]>;

impl Lane {
    /// A CPU that comes free goes to a task in the lane, rather than to the job whose turn it is. So
    /// only a few come out of turn, and once one has taken a CPU, none until a job has had its turn.
    pub(crate) fn is_open_out_of_turn(&self) -> bool {
        self.passers < MOST_OUT_OF_TURN && self.since_last_turn.0 <= self.excess()
    }

    pub(super) fn is_open_to(&self, hopeful: &Hopeful) -> bool {
        !hopeful.is_out_of_turn || self.is_open_out_of_turn()
    }
}

impl Auto {
    /// `Ok` if nothing that is known here stands in its way.
    pub(crate) fn why_no_lane(
        &self,
        now: Instant,
        member: &Member,
        worker: WorkerId,
    ) -> Result<(), NoLane> {
        if self.series[member.series.0].is_interactive {
            return Err(NoLane::Interactive);
        }
        let first = self.series[member.series.0].offered.filter(|first| *first != member.job);
        first.map_or(Ok(()), |first| Err(NoLane::Follows(first)))?;
        let (hopeful, lane) = (
            self.hopeful(&Search::new(now), member.series, member.priority, member.job),
            self.lane(worker),
        );
        let largest = lane.seats.iter().max_by_key(|seat| self.series[seat.series.0].size_in_lane);
        self.may_pass_on(lane, &hopeful, largest.ok_or(NoLane::NotSmaller)?.series).map(drop)
    }

    /// The tasks of `host` are the first choice.
    pub(super) fn may_pass_on(
        &self,
        lane: &Lane,
        hopeful: &Hopeful,
        host: SeriesId,
    ) -> Result<Hosts, NoLane> {
        let passer = &self.series[hopeful.series.0];
        let lacking = lane.lacking(passer.request.cpus);
        if passer.work.yielding > 0 || !self.is_much_larger(host, hopeful) {
            return Err(NoLane::NotSmaller);
        }
        if self.is_barred(hopeful) {
            return Err(NoLane::ProvedLong);
        }
        if passer.request.mem.0.max(1) > lane.memory_free.0 {
            return Err(NoLane::Memory);
        }
        if !lane.is_open_to(hopeful) {
            return Err(NoLane::Shares);
        }
        self.check_room(lane, hopeful, lacking)?;
        self.check_siblings(lane, hopeful)?;
        self.choose_hosts(lane, hopeful, host, lacking)
    }

    pub(super) fn is_barred(&self, hopeful: &Hopeful) -> bool {
        let passer = &self.series[hopeful.series.0];
        passer.work.is_unproven() && self.sweeps.has_proved_long(passer.burst.sweep)
    }

    /// In a [stall](super::stall), the lane grows by the tasks in it that could be passed in turn.
    fn check_room(&self, lane: &Lane, hopeful: &Hopeful, lacking: u64) -> Result<(), NoLane> {
        let passers = lane.seats.iter().filter(|seat| seat.is_passer());
        let passable = passers.clone().filter(|seat| self.may_pass(hopeful, seat).is_ok());
        let more = || passable.map(|seat| seat.cpus.0).sum::<u64>().min(lane.size.0);
        let fits = lacking <= lane.size.0 || self.is_stalled() && lacking <= lane.size.0 + more();
        if fits && lane.passers < MOST_PASSERS {
            return Ok(());
        }
        let job = |seat: &Seat| seat.attempt.job;
        // A promised task, or one that has resumed, fills it too.
        let last = passers.map(job).max().or_else(|| lane.seats.iter().map(job).max());
        let last = last.filter(|_| self.series[hopeful.series.0].request.cpus <= lane.size);
        Err(last.map_or(NoLane::TooWide(lane.size), NoLane::Full))
    }

    /// Jobs that came together and have shown nothing yet leave half of the lane to others.
    fn check_siblings(&self, lane: &Lane, hopeful: &Hopeful) -> Result<(), NoLane> {
        let passer = &self.series[hopeful.series.0];
        if !passer.work.is_unproven() {
            return Ok(());
        }
        let passers = lane.seats.iter().filter(|seat| seat.is_passer());
        let mut siblings = passers.filter(|seat| self.series[seat.series.0].burst == passer.burst);
        let taken: u64 = siblings.clone().map(|seat| seat.cpus.0).sum();
        let half = MilliCpus(lane.size.0 / 2).rounded_up();
        let in_the_way = siblings.next().filter(|_| taken + passer.request.cpus.0 > half.0);
        in_the_way.map_or(Ok(()), |seat| Err(NoLane::Sibling(seat.attempt.job)))
    }

    /// At least one task that it may pass, and as many as it takes beside those that host already.
    fn choose_hosts(
        &self,
        lane: &Lane,
        hopeful: &Hopeful,
        host: SeriesId,
        lacking: u64,
    ) -> Result<Hosts, NoLane> {
        let hosting =
            lane.seats.iter().filter(|it| it.role == Role::Host && it.series != hopeful.series);
        let mut lacking = lacking.saturating_sub(hosting.map(|seat| seat.cpus.0).sum());
        let (mut hosts, mut refusal) = (Hosts::new(), NoLane::NotSmaller);
        let seats = || lane.seats.iter().enumerate();
        let first_choice = seats().filter(|(_, seat)| seat.series == host);
        for (place, seat) in first_choice.chain(seats().filter(|(_, seat)| seat.series != host)) {
            match self.may_pass(hopeful, seat) {
                Ok(()) if seat.role == Role::Host => {}
                Ok(()) => {
                    hosts.push(place);
                    lacking = lacking.saturating_sub(seat.cpus.0);
                }
                Err(NoLane::NotSmaller) => continue,
                Err(cause) => {
                    refusal = cause;
                    continue;
                }
            }
            if lacking == 0 {
                return Ok(hosts);
            }
        }
        Err(refusal)
    }

    /// The lane is no way round fair shares, nor round a user's own priorities.
    fn may_pass(&self, hopeful: &Hopeful, seat: &Seat) -> Result<(), NoLane> {
        let is_own = self.series[hopeful.series.0].user == self.series[seat.series.0].user;
        // Tasks that kept passing each other would hold CPUs that their user never had a turn for.
        let is_chain =
            is_own && hopeful.is_out_of_turn && seat.came_by_lane.is_some() && !self.is_stalled();
        if !self.is_much_larger(seat.series, hopeful) || seat.cpus.0 == 0 {
            Err(NoLane::NotSmaller)
        } else if is_chain || !self.may_take_from(seat.series, hopeful) {
            Err(NoLane::Shares)
        } else if is_own && seat.priority < hopeful.priority {
            Err(NoLane::Priority)
        } else {
            Ok(())
        }
    }

    fn is_much_larger(&self, host: SeriesId, hopeful: &Hopeful) -> bool {
        let host = &self.series[host.0];
        !host.is_gang
            && host.may_yield()
            && self.series[hopeful.series.0].size_in_lane.doubled() <= host.size_in_lane
    }

    pub(super) fn may_take_from(&self, host: SeriesId, hopeful: &Hopeful) -> bool {
        let [taker, giver] = [hopeful.series, host].map(|id| self.series[id.0].user);
        taker == giver || self.users.may_take(hopeful.now, taker, giver)
    }
}
