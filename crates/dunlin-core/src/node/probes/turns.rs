//! Whose turn it is in a worker's queue of probes.
//!
//! All the worker's CPUs share the one queue. A probe that doesn't fit holds up those behind it,
//! so none starves. There are two exceptions: short probes reach Hawk's reserve past a long one,
//! and a probe that needs what a suspended task holds is passed, since waiting wouldn't help it.

use std::cell::Cell;

use super::{Entry, Hold, Probes, eagle};
use crate::node::room::Room;
use crate::{JobId, Length, MilliCpus, Probe, ProbeReport, Report, Resources};

impl Probes {
    /// `is_informed` says that the jobs' `tasks_left` have just been heard.
    pub(super) fn ask_while_room(
        &mut self,
        is_informed: bool,
        room: &mut Room,
        out: &mut Vec<Report>,
    ) {
        while room.has_free_cpu()
            && let Some(head) = self.queue.front()
        {
            let next = if self.goes_if_first(&head.probe, room) {
                Some(0)
            } else {
                self.choose(is_informed, room, out)
            };
            let Some(next) = next else { return };
            let probe = self.take_turn(next);
            self.ask(probe, room, out);
        }
    }

    /// Whether it would ask at once from the head of the queue, with no more to consider.
    #[inline(always)]
    pub(super) fn goes_if_first(&self, probe: &Probe, room: &Room) -> bool {
        let is_in_order = !self.is_eagle() && room.suspended.is_none();
        is_in_order && room.has_free_cpu() && self.may_start(probe, room)
    }

    /// The place of the probe that is to ask. If there is none, it reports what it waits for.
    #[inline(never)]
    fn choose(&mut self, is_informed: bool, room: &Room, out: &mut Vec<Report>) -> Option<usize> {
        // A gang passes nothing, or it could hold room that what it passed then waits for.
        let is_past_one = Cell::new(false);
        let is_stranded = |probe: &Probe| {
            let is_stranded = room.is_kept_from(&probe.request)
                || (is_past_one.get() && probe.length == Length::Gang);
            is_past_one.update(|is_past| is_past || is_stranded);
            is_stranded
        };
        let next = if self.is_eagle() && self.short_entries > 0 {
            let head = &self.queue.front()?.probe;
            let goes_at_once = !head.is_short() && self.may_start(head, room);
            if !goes_at_once && !is_informed {
                self.query(out);
                return None;
            }
            eagle::choose(&self.queue, is_stranded)?
        } else {
            self.queue.iter().position(|entry| !is_stranded(&entry.probe))?
        };
        let probe = &self.queue[next].probe;
        if self.may_start(probe, room) {
            return Some(next);
        }
        let passer = self.passer_into_reserve(probe, room);
        if passer.is_none() {
            self.watch(probe.job, probe.length, out);
        }
        passer
    }

    /// A long task leaves the reserve alone, unless it can't run without it.
    #[inline(always)]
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

    /// Takes one probe from the entry at this place, unless it is one of Eagle's that stay.
    fn take_turn(&mut self, at: usize) -> Probe {
        let (is_eagle, queued) = (self.is_eagle(), &mut self.queue[at].probe);
        let probe = Probe { count: 1, ..queued.clone() };
        if !(is_eagle && probe.is_short()) {
            queued.count -= 1;
            self.long_cpus -= probe.long_cpus();
        }
        let is_spent = queued.count == 0;
        if is_eagle {
            eagle::serve(&mut self.queue, at);
        }
        if is_spent {
            self.remove(at);
        }
        probe
    }

    /// Holds room for one of the probe's tasks, and asks for it.
    #[inline(always)]
    pub(super) fn ask(&mut self, probe: Probe, room: &mut Room, out: &mut Vec<Report>) {
        let (job, is_long) = (probe.job, !probe.is_short());
        room.book(&probe.request, is_long);
        match self.holds.last_mut() {
            Some(hold) if (hold.job, hold.is_long) == (job, is_long) => hold.count += 1,
            _ => self.holds.push(Hold { job, request: probe.request.clone(), is_long, count: 1 }),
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

    /// A gang's watchers are taken to hold room for it.
    fn watch(&mut self, job: JobId, length: Length, out: &mut Vec<Report>) {
        if length != Length::Gang && self.watched.replace(job) != Some(job) {
            self.report(ProbeReport::Watch(job), out);
        }
    }
}
