//! Running the commands, a few at once for each user, so that nobody's holds up another's.

use std::time::Duration;

use dunlin_api::{NOTIFY_VARIABLE, wall_clock};

use super::envoy::Mission;
use crate::engine::Engine;
use crate::state::State;
use crate::store::{self, Letter};

const AT_ONCE: usize = 4;
/// Of each user's, how many are looked at for some that can go.
const DEPTH: usize = 64;
/// Before each try after the first.
const PAUSES_SECONDS: [u64; 6] = [5, 30, 120, 600, 3600, 14_400];

impl State {
    /// Call it after each commit.
    pub(crate) fn send_couriers(&mut self, engine: &Engine) -> store::Result<()> {
        let now = wall_clock();
        if self.notifier.next_look.is_none_or(|at| at > now) || !self.is_active() {
            return Ok(());
        }
        let letters = self.store.letters(DEPTH)?;
        self.notifier.next_look = None;
        for letter in letters {
            let theirs =
                || self.notifier.under_way.iter().filter(|(.., owner)| *owner == letter.owner);
            if letter.due > now {
                self.notifier.next_look =
                    self.notifier.next_look.into_iter().chain([letter.due]).min();
            } else if theirs().count() < AT_ONCE && theirs().all(|(job, ..)| *job != letter.job) {
                let mission = self.mission_for(&letter)?;
                self.notifier.under_way.push((letter.job, letter.number, letter.owner.clone()));
                tokio::spawn(deliver(engine.clone(), letter, mission));
            }
        }
        Ok(())
    }

    fn mission_for(&self, letter: &Letter) -> store::Result<Mission> {
        let job = self.job(letter.job).map_err(crate::state::Fault::into_store_error)?;
        let environment = self.store.environment(job.id)?;
        Ok(Mission {
            owner: (job.owner != self.user).then_some((job.owner, job.gid)),
            command: environment.get(NOTIFY_VARIABLE).cloned().unwrap_or_default(),
            environment,
            cwd: job.submission.cwd,
            umask: job.submission.umask.unwrap_or(0o022),
            input: self.store.body_of(letter)? + "\n",
        })
    }
}

async fn deliver(engine: Engine, letter: Letter, mission: Mission) {
    let Letter { job, number, failures, .. } = letter;
    let failure = mission.run().await.err();
    if let Some(failure) = &failure {
        tracing::warn!("notification {job}.{number} was not delivered: {failure}");
    }
    let again = PAUSES_SECONDS
        .get(failures as usize)
        .map(|pause| wall_clock() + Duration::from_secs(*pause));
    let note = move |state: &mut State| {
        state.notifier.under_way.retain(|it| (it.0, it.1) != (job, number));
        state.notifier.next_look = Some(wall_clock());
        state.must_be_active()?;
        match failure {
            None => Ok(state.store.note_delivered(&letter)?),
            Some(failure) => Ok(state.store.note_undelivered(&letter, &failure, again)?),
        }
    };
    engine.force(note, |_, ()| Ok(())).await.ok();
}
