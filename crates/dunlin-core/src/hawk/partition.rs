//! The workers of one deal, and Hawk's reserve among them.

use std::borrow::Cow;
use std::sync::Arc;

use super::Orders;
use crate::{
    ClearWorkers, LinkId, MilliCpus, Order, Probe, ProbeOrder, Resources, Share, WorkerId,
};

/// A job has probes out for at most this many tasks, or for this many to each CPU if that is more.
const LEAST_WINDOW: u64 = 10_000;
const WINDOW_PER_CPU: u64 = 4;

#[derive(Debug)]
pub(crate) struct DealtWorker {
    pub(crate) id: WorkerId,
    pub(crate) link: LinkId,
    pub(crate) capacity: Resources,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Part {
    All,
    /// The workers that may run long jobs.
    General,
    Reserved,
}

/// The reserve is the last CPUs, by worker id. One worker may so be in both parts.
#[derive(Debug)]
pub(super) struct Partition {
    ids: Vec<WorkerId>,
    general_end: usize,
    reserved_start: usize,
    /// On the worker that is in both.
    split_cpus: MilliCpus,
    /// Whether the workers are `0..n` and so are their links, which spares a look in `links`.
    links_are_ids: bool,
    /// These two are by id.
    links: Vec<Option<LinkId>>,
    capacities: Vec<Resources>,
    /// What every worker has at least, which spares most jobs a search.
    smallest: Resources,
    window: u32,
}

impl Partition {
    pub(super) fn new(members: Vec<DealtWorker>, reserve: Share) -> Self {
        let total: u64 = members.iter().map(|member| member.capacity.cpus.0).sum();
        let whole_cpus = total / MilliCpus::ONE.0;
        // Long jobs keep a CPU, whatever the share.
        let mut left = reserve.of(whole_cpus).min(whole_cpus.saturating_sub(1)) * MilliCpus::ONE.0;
        let mut general_end = members.len();
        while let Some(last) = members[..general_end].last()
            && last.capacity.cpus.0 <= left
        {
            left -= last.capacity.cpus.0;
            general_end -= 1;
        }

        let id_limit = members.last().map_or(0, |member| member.id.0 as usize + 1);
        let (mut links, mut capacities) =
            (vec![None; id_limit], vec![Resources::default(); id_limit]);
        for DealtWorker { id, link, capacity } in &members {
            (links[id.0 as usize], capacities[id.0 as usize]) = (Some(*link), capacity.clone());
        }
        Self {
            ids: members.iter().map(|member| member.id).collect(),
            general_end,
            reserved_start: general_end - usize::from(left > 0),
            split_cpus: MilliCpus(left),
            links_are_ids: (0..).zip(&links).all(|(id, link)| *link == Some(LinkId(id))),
            links,
            capacities,
            smallest: (members.into_iter().map(|member| member.capacity))
                .reduce(|least, other| least.least(&other))
                .unwrap_or_default(),
            window: (whole_cpus * WINDOW_PER_CPU).clamp(LEAST_WINDOW, 1 << 30) as u32,
        }
    }

    pub(super) fn all(&self) -> &[WorkerId] {
        &self.ids
    }

    pub(super) fn general(&self) -> &[WorkerId] {
        &self.ids[..self.general_end]
    }

    pub(super) fn wholly_reserved(&self) -> &[WorkerId] {
        &self.ids[self.general_end..]
    }

    /// Every id is below this.
    pub(super) fn id_limit(&self) -> usize {
        self.links.len()
    }

    pub(super) fn window(&self) -> u32 {
        self.window
    }

    pub(super) fn capacity(&self, worker: WorkerId) -> &Resources {
        &self.capacities[worker.0 as usize]
    }

    /// Zero for a worker that is wholly reserved, since it is sent no long job that fits elsewhere.
    pub(super) fn reserved_on(&self, worker: WorkerId) -> MilliCpus {
        if self.general().last() == Some(&worker) { self.split_cpus } else { MilliCpus(0) }
    }

    fn all_could_hold(&self, request: &Resources) -> bool {
        request.fits_in(&self.smallest)
    }

    pub(super) fn could_hold(&self, worker: WorkerId, request: &Resources) -> bool {
        let is_member = self.link(worker).is_some();
        is_member && (self.all_could_hold(request) || request.fits_in(self.capacity(worker)))
    }

    /// The workers of a part that are large enough or, if there is none, those of the whole.
    pub(super) fn fit(&self, part: Part, probe: &Probe) -> Cow<'_, [WorkerId]> {
        let among = |ids: &[WorkerId]| -> Vec<_> {
            ids.iter().copied().filter(|id| self.could_hold(*id, &probe.request)).collect()
        };
        let ids = match part {
            Part::All => self.all(),
            Part::General => self.general(),
            Part::Reserved => &self.ids[self.reserved_start..],
        };
        if self.all_could_hold(&probe.request) {
            return Cow::Borrowed(if ids.is_empty() { self.all() } else { ids });
        }
        Cow::Owned(
            Some(among(ids)).filter(|fit| !fit.is_empty()).unwrap_or_else(|| among(&self.ids)),
        )
    }

    #[inline(always)]
    pub(super) fn send(&self, worker: WorkerId, order: ProbeOrder, out: &mut Orders) {
        if let Some(link) = self.link(worker) {
            out.push((link, Order::Probing(order)));
        }
    }

    fn link(&self, worker: WorkerId) -> Option<LinkId> {
        let link = self.links.get(worker.0 as usize)?;
        if self.links_are_ids { Some(LinkId(worker.0.into())) } else { *link }
    }

    /// Probes alike that go to one worker in a row share a message.
    #[inline(always)]
    pub(super) fn enqueue(
        &self,
        worker: WorkerId,
        probe: &Probe,
        clear: Option<&Arc<ClearWorkers>>,
        out: &mut Orders,
    ) {
        match out.last_mut() {
            Some((link, Order::Probing(ProbeOrder::Enqueue(last, _))))
                if last.is_like(probe) && self.link(worker) == Some(*link) =>
            {
                last.count += probe.count;
            }
            _ => self.send(worker, ProbeOrder::Enqueue(probe.clone(), clear.cloned()), out),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The general workers, and the CPUs that are reserved on the last of them.
    fn split(cpus: &[u64], percent: u32) -> (usize, u64) {
        let member = |(id, cpus): (u32, &u64)| DealtWorker {
            id: WorkerId(id),
            link: LinkId(id.into()),
            capacity: Resources::cpus(*cpus),
        };
        let partition =
            Partition::new((0..).zip(cpus).map(member).collect(), Share::percent(percent));
        let last = *partition.general().last().unwrap();
        (partition.general().len(), partition.reserved_on(last).0 / 1000)
    }

    #[test]
    fn the_reserve_is_whole_workers_and_then_part_of_one() {
        assert_eq!(split(&[1; 11_000], 17), (9130, 0));
        assert_eq!(split(&[8, 8, 8, 8], 35), (3, 3));
        assert_eq!(split(&[20], 10), (1, 2));
    }

    #[test]
    fn the_reserve_rounds_down_and_never_takes_the_last_cpu() {
        assert_eq!(split(&[1; 9], 10), (9, 0));
        assert_eq!(split(&[1], 100), (1, 0));
        assert_eq!(split(&[2, 2], 100), (1, 1));
    }
}
