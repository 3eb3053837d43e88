//! Which of a node's GPUs are free, and which of those a task gets.

use std::collections::BTreeSet;

use super::{Node, NodeEffects};
use crate::resources::in_order;
use crate::{Card, FreeGpus, Report, Resources};

/// A GPU goes by its place in the worker's list.
#[derive(Debug)]
pub(super) struct Gpus {
    /// The node's whole capacity. The room's lacks what outsiders use.
    pub(super) whole: Resources,
    pub(super) unheld: BTreeSet<u16>,
    outside: BTreeSet<u16>,
    /// As it was last reported.
    pub(super) told: FreeGpus,
}

impl Gpus {
    pub(super) fn new(whole: Resources) -> Self {
        let unheld = (0..=u16::MAX).take(whole.gpus as usize).collect();
        Self { whole, unheld, outside: BTreeSet::new(), told: FreeGpus::default() }
    }

    /// With those that are `coming` free, in the order that they are given out.
    pub(super) fn usable(&self, coming: impl Iterator<Item = u16>) -> Vec<u16> {
        let places = self.unheld.iter().copied().chain(coming);
        in_order(self.cards(), places.filter(|place| !self.outside.contains(place)))
    }

    /// Takes the request's out of `usable`, or as many as there are.
    pub(super) fn pick(&self, request: &Resources, usable: &mut Vec<u16>) -> Vec<u16> {
        let needs = request.named.affinity().needs.as_ref();
        let serves = |place: &mut u16| {
            needs.is_none_or(|needs| {
                self.cards().get(usize::from(*place)).is_some_and(|it| it.serves(needs))
            })
        };
        usable.extract_if(.., serves).take(request.gpus as usize).collect()
    }

    fn cards(&self) -> &[Card] {
        &self.whole.named.affinity().cards
    }
}

impl<C: Clone> Node<C> {
    /// These GPUs, and no others, are in use by processes that are no tasks. None is given out.
    pub fn handle_outsiders(&mut self, places: BTreeSet<u16>, out: &mut NodeEffects<C>) {
        if places != self.cold.gpus.outside {
            self.cold.gpus.outside = places;
            self.review_gpus(&mut out.reports);
            self.give_back_queue(out);
            self.probes.advance(&mut self.room, &mut out.reports);
        }
    }

    /// The request must have been admitted.
    #[cold]
    pub(super) fn take_gpus(&mut self, request: &Resources, out: &mut Vec<Report>) -> Vec<u16> {
        let gpus = &mut self.cold.gpus;
        let taken = gpus.pick(request, &mut gpus.usable(std::iter::empty()));
        gpus.unheld.retain(|place| !taken.contains(place));
        self.review_gpus(out);
        taken
    }

    /// Brings the room and the scheduler up to date, after any change to the GPUs.
    #[cold]
    pub(super) fn review_gpus(&mut self, out: &mut Vec<Report>) {
        let gpus = &mut self.cold.gpus;
        let is_mixed = gpus.cards().windows(2).any(|pair| pair[0] != pair[1]);
        let free = FreeGpus {
            outside: gpus.unheld.intersection(&gpus.outside).count() as u64,
            places: is_mixed.then(|| gpus.usable(std::iter::empty())),
        };
        if free != gpus.told {
            self.room.capacity = gpus.whole.less_gpus(free.outside);
            self.room.free_cards = free.cards_of(&gpus.whole).map(Box::new);
            out.push(Report::Gpus(free.clone().into()));
            gpus.told = free;
        }
    }
}

impl FreeGpus {
    pub(crate) fn cards_of(&self, capacity: &Resources) -> Option<FreeCards> {
        let cards = &capacity.named.affinity().cards;
        let places = in_order(cards, self.places.clone()?);
        Some(FreeCards(
            places.iter().filter_map(|at| cards.get(usize::from(*at)).cloned()).collect(),
        ))
    }
}

/// Of a worker whose cards differ, in the order that they are given out.
#[derive(Debug)]
pub(crate) struct FreeCards(pub(crate) Vec<Card>);
