//! Links that delay messages, keep their order, and lose the rest once they break.

use std::time::Duration;

use dunlin_core::{Instant, Keeper, LinkId, Order, Report};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Program;
use super::agenda::{Agenda, Event};

#[derive(Debug)]
struct Link {
    ends: (usize, Keeper),
    broken: bool,
    /// When the last message each way arrives.
    up: Instant,
    down: Instant,
}

#[derive(Debug)]
pub(super) struct Network {
    links: Vec<Link>,
    random: ChaCha8Rng,
    /// How often a message takes up to seconds rather than up to half a millisecond.
    pub(super) stall_chance: f64,
}

impl Network {
    pub(super) fn new(seed: u64) -> Self {
        Self { links: Vec::new(), random: ChaCha8Rng::seed_from_u64(seed), stall_chance: 0.0 }
    }

    pub(super) fn open(&mut self, machine: usize, to: Keeper) -> LinkId {
        self.links.push(Link {
            ends: (machine, to),
            broken: false,
            up: Instant(0),
            down: Instant(0),
        });
        LinkId(self.links.len() as u64 - 1)
    }

    pub(super) fn ends(&self, link: LinkId) -> (usize, Keeper) {
        self.links[link.0 as usize].ends
    }

    pub(super) fn is_whole(&self, link: LinkId) -> bool {
        !self.links[link.0 as usize].broken
    }

    pub(super) fn report(&mut self, agenda: &mut Agenda, link: LinkId, report: Report) {
        self.send(agenda, link, |it| &mut it.up, Event::ToServer(link, report));
    }

    pub(super) fn order(&mut self, agenda: &mut Agenda, link: LinkId, order: Order<Program>) {
        self.send(agenda, link, |it| &mut it.down, Event::ToMachine(link, order));
    }

    /// Each end learns of it in its own time, so a message on a broken link may still arrive,
    /// even after the sender has opened a new one. Whatever arrives later than that is lost.
    pub(super) fn cut(&mut self, agenda: &mut Agenda, link: LinkId) {
        self.cut_unseen_until(agenda.now, agenda, link);
    }

    pub(super) fn cut_unseen_until(&mut self, until: Instant, agenda: &mut Agenda, link: LinkId) {
        if !std::mem::replace(&mut self.links[link.0 as usize].broken, true) {
            for event in [Event::ServerSeesBreak(link), Event::MachineSeesBreak(link)] {
                let chance = if self.stall_chance > 0.0 { 0.3 } else { 0.0 };
                agenda.add(until + self.delay(chance), event);
            }
        }
    }

    /// `last` picks the direction, by when its last message arrives.
    fn send(
        &mut self,
        agenda: &mut Agenda,
        link: LinkId,
        last: fn(&mut Link) -> &mut Instant,
        event: Event,
    ) {
        let at = agenda.now + self.delay(self.stall_chance);
        let link = &mut self.links[link.0 as usize];
        if !link.broken {
            let last = last(link);
            *last = at.max(*last);
            agenda.add(*last, event);
        }
    }

    fn delay(&mut self, stall_chance: f64) -> Duration {
        let most = if self.random.random_bool(stall_chance) { 2_000_000 } else { 500 };
        Duration::from_micros(self.random.random_range(1..most))
    }
}
