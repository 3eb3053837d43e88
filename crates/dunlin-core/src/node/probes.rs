//! A worker's queue of probes: whose turn it is, and which of them may be stolen.
//!
//! All the worker's CPUs share the one queue. A probe that doesn't fit holds up those behind it,
//! so none starves. There are two exceptions: short probes reach Hawk's reserve past a long one,
//! and a probe that needs what a suspended task holds is passed, since waiting wouldn't help it.

use std::collections::VecDeque;
use std::sync::Arc;

use smallvec::SmallVec;

use super::eagle;
use super::room::Room;
use crate::{
    ClearWorkers, Deal, Discipline, JobId, Length, MilliCpus, Probe, ProbeOrder, ProbeReport,
    Report, Resources, Theft, cache,
};

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) probe: Probe,
    /// The estimates of the short tasks that have passed it.
    pub(super) passed_us: u64,
}

/// Room that is held for some of a job's tasks, until their asks are answered.
#[derive(Debug)]
struct Hold {
    job: JobId,
    request: Resources,
    is_long: bool,
    count: u32,
}

#[derive(Debug, Default)]
pub(super) struct Probes {
    deal: Deal,
    queue: VecDeque<Entry>,
    /// How many of the entries are short, and the CPUs that all the long ones ask for.
    short_entries: u32,
    long_cpus: u64,
    holds: SmallVec<[Hold; 1]>,
    /// What the dispatchers were last told.
    is_blocked: bool,
    watched: Option<JobId>,
    is_querying: bool,
    clear: Option<Arc<ClearWorkers>>,
}

impl Probes {
    pub(super) fn handle_order(
        &mut self,
        order: &ProbeOrder,
        room: &mut Room,
        out: &mut Vec<Report>,
    ) {
        match order {
            ProbeOrder::Deal(deal) => {
                self.forget(room);
                self.deal = *deal;
            }
            ProbeOrder::Enqueue(probe, clear) => {
                if self.refuses(probe, room) {
                    return self
                        .report(ProbeReport::Refused(probe.clone(), self.clear.clone()), out);
                }
                if clear.is_some() {
                    self.clear.clone_from(clear);
                }
                self.push(probe);
                self.advance(room, out);
            }
            ProbeOrder::Decline(job) => {
                self.release_hold(*job, room);
                self.drop_spent(*job, out);
                self.handle_vacancy(room, out);
            }
            ProbeOrder::Surrender(theft) => self.surrender(theft, room, out),
            ProbeOrder::TasksLeft(tasks_left) => {
                self.is_querying = false;
                eagle::update(&mut self.queue, tasks_left.clone());
                self.short_entries =
                    self.queue.iter().filter(|it| it.probe.is_short()).count() as u32;
                self.ask_while_room(true, room, out);
            }
        }
    }

    /// Frees the room of one ask, if the job has any. Returns whether it was for a long task.
    pub(super) fn release_hold(&mut self, job: JobId, room: &mut Room) -> bool {
        let Some(at) = self.holds.iter().position(|hold| hold.job == job) else { return false };
        let hold = &mut self.holds[at];
        let is_long = hold.is_long;
        room.release(&hold.request, is_long);
        hold.count -= 1;
        match (hold.count, self.holds.len()) {
            (0, 1) => self.holds.clear(),
            (0, _) => drop(self.holds.swap_remove(at)),
            _ => {}
        }
        is_long
    }

    pub(super) fn warm(&self) {
        if let Some((front, back)) = self.queue.front().zip(self.queue.back()) {
            cache::warm(front);
            cache::warm(back);
        }
    }

    pub(super) fn next_job(&self) -> Option<JobId> {
        self.queue.front().map(|entry| entry.probe.job)
    }

    /// Ends the deal.
    pub(super) fn forget(&mut self, room: &mut Room) {
        while let Some(hold) = self.holds.first() {
            self.release_hold(hold.job, room);
        }
        *self = Self::default();
    }

    /// Call this when a CPU has come free.
    pub(super) fn handle_vacancy(&mut self, room: &mut Room, out: &mut Vec<Report>) {
        self.advance(room, out);
        let steals = self.deal.discipline == Discipline::Stealing;
        if steals && self.queue.is_empty() && room.has_free_cpu() {
            self.report(ProbeReport::Idle(room.free()), out);
        }
    }

    /// Call this after any other change to the room.
    pub(super) fn advance(&mut self, room: &mut Room, out: &mut Vec<Report>) {
        self.ask_while_room(false, room, out);
        let is_blocked = self.short_entries > 0 && self.long_cpus + room.long_cpus > 0;
        if is_blocked != self.is_blocked && self.deal.discipline == Discipline::Stealing {
            self.is_blocked = is_blocked;
            self.report(ProbeReport::Blocked(is_blocked), out);
        }
    }

    /// `is_informed` says that the jobs' `tasks_left` have just been heard.
    fn ask_while_room(&mut self, is_informed: bool, room: &mut Room, out: &mut Vec<Report>) {
        while room.has_free_cpu()
            && let Some(head) = self.queue.front()
        {
            let is_stranded = |probe: &Probe| room.is_kept_from(&probe.request);
            let next = if self.is_eagle() && self.short_entries > 0 {
                let goes_at_once = !head.probe.is_short() && self.may_start(&head.probe, room);
                if !goes_at_once && !is_informed {
                    return self.query(out);
                }
                eagle::choose(&self.queue, is_stranded)
            } else {
                self.queue.iter().position(|entry| !is_stranded(&entry.probe))
            };
            let Some(next) = next else { return };
            let probe = &self.queue[next].probe;
            if self.may_start(probe, room) {
                self.ask(next, room, out);
            } else if let Some(short) = self.passer_into_reserve(probe, room) {
                self.ask(short, room, out);
            } else {
                return self.watch(probe.job, out);
            }
        }
    }

    /// A long task leaves the reserve alone, unless it can't run without it.
    fn may_start(&self, probe: &Probe, room: &Room) -> bool {
        let general = room.capacity.cpus.0.saturating_sub(self.deal.reserved.0);
        let needs_reserve = room.long_cpus > 0 && room.long_cpus + probe.request.cpus.0 > general;
        room.admits(&probe.request) && !(probe.length == Length::Long && needs_reserve)
    }

    /// The first short probe that fits in the reserve and takes nothing that `waiting` needs.
    fn passer_into_reserve(&self, waiting: &Probe, room: &Room) -> Option<usize> {
        let short_cpus = MilliCpus(room.booked.cpus.0 - room.long_cpus);
        if waiting.length != Length::Long
            || self.short_entries == 0
            || short_cpus >= self.deal.reserved
        {
            return None;
        }
        let mut taken = Resources { cpus: short_cpus, ..room.booked.clone() };
        taken += &waiting.request;
        let mut spare = room.capacity.minus(&taken);
        spare.cpus = spare.cpus.min(MilliCpus(self.deal.reserved.0 - short_cpus.0));
        self.queue.iter().position(|Entry { probe, .. }| {
            probe.is_short()
                && probe.tasks_left > 0
                && probe.request.fits_in(&spare)
                && room.admits(&probe.request)
        })
    }

    fn ask(&mut self, at: usize, room: &mut Room, out: &mut Vec<Report>) {
        let probe = Probe { count: 1, ..self.queue[at].probe.clone() };
        let (job, is_long) = (probe.job, !probe.is_short());
        room.book(&probe.request, is_long);
        match self.holds.last_mut() {
            Some(hold) if (hold.job, hold.is_long) == (job, is_long) => hold.count += 1,
            _ => self.holds.push(Hold { job, request: probe.request.clone(), is_long, count: 1 }),
        }
        if self.is_eagle() {
            eagle::serve(&mut self.queue, at);
        }
        let is_sticky = self.is_eagle() && !is_long;
        if !is_sticky {
            self.queue[at].probe.count -= 1;
            self.long_cpus -= probe.long_cpus();
        }
        if self.queue[at].probe.count == 0 {
            self.remove(at);
        }
        self.report(ProbeReport::Ask(probe), out);
    }

    /// An answer that is on its way will lead here again, and would outdate this one's.
    fn query(&mut self, out: &mut Vec<Report>) {
        if !self.is_querying && self.holds.iter().all(|hold| hold.is_long) {
            self.is_querying = true;
            self.report(ProbeReport::Query(eagle::contenders(&self.queue)), out);
        }
    }

    fn watch(&mut self, job: JobId, out: &mut Vec<Report>) {
        let is_gang = self.queue.front().is_some_and(|head| head.probe.length == Length::Gang);
        if !is_gang && self.watched.replace(job) != Some(job) {
            self.report(ProbeReport::Watch(job), out);
        }
    }

    /// Saves the job's next probes a round trip each.
    fn drop_spent(&mut self, job: JobId, out: &mut Vec<Report>) {
        let was_watched = self.watched.take_if(|watched| *watched == job).is_some();
        let depth = if was_watched {
            usize::MAX
        } else if self.is_eagle() {
            eagle::DEPTH
        } else {
            1
        };
        while let Some(at) = self.queue.iter().take(depth).position(|it| it.probe.job == job) {
            if let Some(probe) = self.remove(at).filter(|probe| !probe.is_short()) {
                self.report(ProbeReport::Dropped(probe), out);
            }
        }
    }

    /// Gives up the first run of short probes that waits behind long work, running or queued.
    fn surrender(&mut self, theft: &Theft, room: &mut Room, out: &mut Vec<Report>) {
        let is_loot = |it: &Entry| it.probe.is_short() && it.probe.request.fits_in(&theft.room);
        let mut is_behind_long = room.long_cpus > 0;
        let first = self.queue.iter().position(|entry| {
            is_behind_long |= !entry.probe.is_short();
            is_behind_long && is_loot(entry)
        });
        let first = first.unwrap_or(self.queue.len());
        let run = self.queue.range(first..).take_while(|entry| is_loot(entry)).count();
        let probes = self.queue.drain(first..first + run).map(|entry| entry.probe).collect();
        self.short_entries -= run as u32;
        self.is_blocked = self.short_entries > 0 && self.long_cpus + room.long_cpus > 0;
        self.report(
            ProbeReport::Surrendered { theft: theft.clone(), probes, is_blocked: self.is_blocked },
            out,
        );
        self.advance(room, out);
    }

    /// Under Eagle, a short probe is turned away if long work leaves it no CPUs.
    fn refuses(&self, probe: &Probe, room: &Room) -> bool {
        let (long_cpus, cpus) = (self.long_cpus + room.long_cpus, probe.request.cpus.0);
        self.is_eagle()
            && probe.is_short()
            && probe.refusals < Probe::MAX_REFUSALS
            && cpus > self.deal.reserved.0
            && long_cpus + cpus > room.capacity.cpus.0
    }

    fn push(&mut self, probe: &Probe) {
        self.long_cpus += probe.long_cpus();
        match self.queue.back_mut() {
            Some(Entry { probe: last, .. }) if last.is_like(probe) => {
                last.count = last.count.saturating_add(probe.count);
                last.tasks_left = probe.tasks_left;
            }
            _ => {
                self.short_entries += u32::from(probe.is_short());
                self.queue.push_back(Entry { probe: probe.clone(), passed_us: 0 });
            }
        }
    }

    #[inline(always)]
    fn remove(&mut self, at: usize) -> Option<Probe> {
        let Entry { probe, .. } =
            if at == 0 { self.queue.pop_front() } else { self.queue.remove(at) }?;
        self.short_entries -= u32::from(probe.is_short());
        self.long_cpus -= probe.long_cpus();
        Some(probe)
    }

    fn is_eagle(&self) -> bool {
        self.deal.discipline == Discipline::LeastWork
    }

    #[inline(always)]
    fn report(&self, report: ProbeReport, out: &mut Vec<Report>) {
        out.push(Report::Probing { deal: self.deal.number, report });
    }
}
