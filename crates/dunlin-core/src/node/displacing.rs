//! Taking borrowed GPUs back. The grant that needs them waits here, with its room booked, so that
//! it starts the moment that they are free and nothing else can come between.

use std::mem;

use super::{Node, NodeEffects, give_back};
use crate::{Admission, AttemptId, Displacement, Grant, Instant, Resources};

impl<C: Clone> Node<C> {
    /// Nobody is displaced for a task that would not fit even so.
    #[cold]
    pub(super) fn displace_for(
        &mut self,
        now: Instant,
        grant: &Grant<C>,
        Displacement { candidates, grace }: &Displacement,
        out: &mut NodeEffects<C>,
    ) {
        for task in grant.tasks.clone() {
            let Some(victims) = self.fewest_victims(candidates, grant) else {
                give_back(grant.job, task..grant.tasks.end, out);
                break;
            };
            for victim in victims {
                self.change(victim, |run| {
                    run.preempt(victim, now, *grace, grant.job, &mut out.actions)
                });
            }
            self.room.book(&grant.request, false);
            self.claims.push(Grant { tasks: task..task + 1, ..grant.clone() });
        }
        self.start_claims(now, out);
    }

    /// Call it at each exit, before anything else can have the room.
    #[cold]
    pub(super) fn start_claims(&mut self, now: Instant, out: &mut NodeEffects<C>) {
        let mut claims = self.take_claims();
        claims.retain(|claim| !self.start_what_fits(now, claim, false, out).is_empty());
        if self.running.values().any(|run| run.is_ending()) {
            claims.iter().for_each(|claim| self.room.book(&claim.request, false));
            self.claims = claims;
        } else {
            claims.into_iter().for_each(|claim| give_back(claim.job, claim.tasks, out));
        }
    }

    pub(super) fn take_claims(&mut self) -> Vec<Grant<C>> {
        self.claims.iter().for_each(|claim| self.room.release(&claim.request, false));
        mem::take(&mut self.claims)
    }

    fn fewest_victims(&self, candidates: &[AttemptId], grant: &Grant<C>) -> Option<Vec<AttemptId>> {
        let enough =
            (0..=candidates.len()).find(|count| self.would_fit(&candidates[..*count], grant))?;
        let mut victims = candidates[..enough].to_vec();
        for place in (0..enough).rev() {
            let spared = victims.remove(place);
            if !self.would_fit(&victims, grant) {
                victims.push(spared);
            }
        }
        Some(victims)
    }

    /// After the earlier claims, once these attempts and those that are ending anyway have gone.
    fn would_fit(
        &self,
        victims: &[AttemptId],
        Grant { request, admission, .. }: &Grant<C>,
    ) -> bool {
        let going =
            || self.running.iter().filter(|(id, run)| run.is_ending() || victims.contains(id));
        let mut booked = self.room.booked.clone();
        going().for_each(|(_, run)| booked -= &run.booking());
        if let Admission::Express { cpus } = admission {
            booked -= &Resources::cpus((*cpus).into());
        }
        let gpus = &self.cold.gpus;
        let mut usable = gpus.usable(going().flat_map(|(_, run)| run.gpus.iter().copied()));
        let mut requests = self.claims.iter().map(|claim| &claim.request).chain([request]);
        self.room.is_open_to(request)
            && request.fits_beside(&booked, &self.room.capacity)
            && requests.all(|request| gpus.pick(request, &mut usable).len() as u64 == request.gpus)
    }
}
