//! A worker's queue of probes: what joins it, and what is dropped or stolen from it.

mod eagle;
mod turns;

use std::collections::VecDeque;
use std::sync::Arc;

use smallvec::SmallVec;

use super::room::Room;
use crate::{
    ClearWorkers, Deal, Discipline, JobId, Probe, ProbeOrder, ProbeReport, Report, Resources,
    Theft, cache,
};

/// A queue with room for this many entries doesn't shrink.
const KEPT_CAPACITY: usize = 8;

#[derive(Debug)]
struct Entry {
    probe: Probe,
    /// The estimates of the tasks that have passed it.
    passed_us: u64,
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
                // This spares an idle worker a cache miss, since its queue is long unused.
                if self.queue.is_empty() && probe.count == 1 && self.goes_if_first(probe, room) {
                    self.ask(probe.clone(), room, out);
                } else {
                    self.push(probe);
                }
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
                self.short_entries -= eagle::update(&mut self.queue, tasks_left.clone());
                self.ask_while_room(true, room, out);
            }
        }
    }

    /// Frees the room of one ask, if the job has any. Returns whether it was for a long task.
    #[inline(always)]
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

    pub(super) fn warm_head(&self) {
        self.queue.front().into_iter().for_each(cache::warm_with_next);
    }

    pub(super) fn warm_tail(&self) {
        self.queue.back().into_iter().for_each(cache::warm_with_next);
    }

    pub(super) fn next_job(&self) -> Option<JobId> {
        self.queue.front().map(|entry| entry.probe.job)
    }

    /// Ends the deal.
    #[cold]
    pub(super) fn forget(&mut self, room: &mut Room) {
        while let Some(hold) = self.holds.first() {
            self.release_hold(hold.job, room);
        }
        *self = Self::default();
    }

    /// Drops only these jobs' probes and asks. Whatever was said of the rest may be said again.
    pub(super) fn forget_jobs(&mut self, of: impl Fn(JobId) -> bool, room: &mut Room) {
        while let Some(hold) = self.holds.iter().find(|hold| of(hold.job)) {
            self.release_hold(hold.job, room);
        }
        self.queue.retain(|entry| !of(entry.probe.job));
        self.short_entries = self.queue.iter().filter(|it| it.probe.is_short()).count() as u32;
        self.long_cpus = self.queue.iter().map(|entry| entry.probe.long_cpus()).sum();
        self.watched.take_if(|job| of(*job));
        self.is_querying = false;
    }

    /// Takes new terms, and keeps what is queued.
    pub(super) fn amend(&mut self, deal: Deal) {
        (self.deal, self.is_blocked) = (deal, false);
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = JobId> {
        self.queue.iter().map(|it| it.probe.job).chain(self.holds.iter().map(|hold| hold.job))
    }

    /// Call this when a CPU has come free.
    #[inline(always)]
    pub(super) fn handle_vacancy(&mut self, room: &mut Room, out: &mut Vec<Report>) {
        self.advance(room, out);
        let steals = self.deal.discipline == Discipline::Stealing;
        if steals && self.queue.is_empty() && room.has_free_cpu() {
            self.report(ProbeReport::Idle(room.free()), out);
        }
    }

    /// Call this after any other change to the room.
    #[inline]
    pub(super) fn advance(&mut self, room: &mut Room, out: &mut Vec<Report>) {
        if room.has_free_cpu() && !self.queue.is_empty() {
            self.ask_while_room(false, room, out);
        }
        let is_blocked = self.has_short_and_long(room);
        if is_blocked != self.is_blocked && self.deal.discipline == Discipline::Stealing {
            self.is_blocked = is_blocked;
            self.report(ProbeReport::Blocked(is_blocked), out);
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
    #[inline(never)]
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
        self.shed_capacity();
        self.is_blocked = self.has_short_and_long(room);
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
        self.shed_capacity();
        Some(probe)
    }

    /// Or else each of a replay's thousands of queues would stay as large as it ever was.
    fn shed_capacity(&mut self) {
        let enough = self.queue.capacity() / 2;
        if enough >= KEPT_CAPACITY && self.queue.len() <= enough / 2 {
            self.move_queue(enough);
        }
    }

    /// To shrink in place would leave holes of odd sizes, which nothing fills.
    #[cold]
    fn move_queue(&mut self, capacity: usize) {
        let mut smaller = VecDeque::with_capacity(capacity);
        smaller.append(&mut self.queue);
        self.queue = smaller;
    }

    fn has_short_and_long(&self, room: &Room) -> bool {
        self.short_entries > 0 && self.long_cpus + room.long_cpus > 0
    }

    fn is_eagle(&self) -> bool {
        self.deal.discipline == Discipline::LeastWork
    }

    #[inline(always)]
    fn report(&self, report: ProbeReport, out: &mut Vec<Report>) {
        out.push(Report::Probing { deal: self.deal.number, report });
    }
}
