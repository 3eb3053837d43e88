//! How many more workers the queue can use, and from which pools: the tasks that wait are packed
//! into workers that don't exist yet, in order of priority and age.

use std::time::Duration;

use super::Pool;
use crate::Resources;

/// A seat is asked for only for this much work, so quicker tasks count as sharing one.
const WORTH_A_SEAT: Duration = Duration::from_secs(10);

/// Tasks that could start now, and haven't for want of room.
#[derive(Clone, Debug)]
pub(crate) struct Want {
    pub(crate) request: Resources,
    pub(crate) tasks: u64,
    /// How long each is likely to take, and how long a worker must stay for it.
    pub(crate) likely: Option<Duration>,
    pub(crate) needs: Option<Duration>,
}

/// What one pool is to supply.
#[derive(Debug)]
pub(super) struct Supply<'a> {
    pub(super) pool: &'a Pool,
    /// How many workers it could add, counting those on their way.
    most: usize,
    /// What is still free on each that it is to add.
    workers: Vec<Resources>,
    /// The most that is needed by a task which it would take, if it could add more.
    pub(super) longest_unmet: Option<Duration>,
}

/// Wants that pack alike.
struct Kind<'a> {
    request: &'a Resources,
    /// The places of the orders that can take it, in order of preference.
    orders: Vec<usize>,
    seats: f64,
    needs: Option<Duration>,
}

impl<'a> Supply<'a> {
    pub(super) fn new(pool: &'a Pool, most: usize) -> Self {
        Self { pool, most, workers: Vec::new(), longest_unmet: None }
    }

    pub(super) fn workers(&self) -> usize {
        self.workers.len()
    }

    /// Returns how many are left.
    fn seat(&mut self, request: &Resources, mut seats: u64, may_add: bool) -> u64 {
        let mut place = 0;
        while seats > 0 && (place < self.workers.len() || may_add && place < self.most) {
            if place == self.workers.len() {
                self.workers.push(self.pool.shape.clone());
            }
            let free = &mut self.workers[place];
            let taken = request.times_in(free).min(seats);
            *free -= &request.times(taken);
            (seats, place) = (seats - taken, place + 1);
        }
        seats
    }
}

pub(super) fn fill(orders: &mut [Supply], wants: &[Want]) {
    for Kind { request, orders: choices, seats, needs } in kinds(orders, wants) {
        let mut seats = seats.ceil() as u64;
        for may_add in [false, true] {
            choices.iter().for_each(|at| seats = orders[*at].seat(request, seats, may_add));
        }
        for at in choices.into_iter().filter(|_| seats > 0) {
            orders[at].longest_unmet = orders[at].longest_unmet.max(needs);
        }
    }
}

fn kinds<'a>(orders: &[Supply], wants: &'a [Want]) -> Vec<Kind<'a>> {
    let (mut kinds, mut places) = (Vec::new(), rustc_hash::FxHashMap::default());
    for Want { request, tasks, likely, needs } in wants {
        let choices = choices(orders, request, *needs);
        let place = *places.entry((request, choices.clone())).or_insert_with(|| {
            kinds.push(Kind { request, orders: choices, seats: 0.0, needs: None });
            kinds.len() - 1
        });
        let part = likely.map_or(1.0, |it| it.div_duration_f64(WORTH_A_SEAT).clamp(1e-6, 1.0));
        kinds[place].seats += *tasks as f64 * part;
        kinds[place].needs = kinds[place].needs.max(*needs);
    }
    kinds
}

/// The smallest workers first. GPUs are borrowed for a task that has no use for them only if no
/// other pool suits it.
fn choices(orders: &[Supply], request: &Resources, needs: Option<Duration>) -> Vec<usize> {
    let shape = |at: &usize| &orders[*at].pool.shape;
    let mut places: Vec<_> =
        (0..orders.len()).filter(|at| orders[*at].pool.suits(request, needs)).collect();
    places.sort_by_key(|at| (shape(at).gpus, shape(at).cpus, shape(at).mem));
    if places.first().is_some_and(|first| shape(first).gpus == 0) {
        places.retain(|at| shape(at).gpus == 0);
    }
    places
}
