//! Running the commands, a few at once for each user, so that nobody's holds up another's.

use std::time::Duration;

use dunlin_api::{ErrorKind, NOTIFY_VARIABLE, wall_clock};
use dunlin_core::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::envoy::Mission;
use crate::engine::Engine;
use crate::state::State;
use crate::store::{self, PendingNotification};

const AT_ONCE: usize = 4;
/// Of each user's, how many are looked at for some that can go.
const DEPTH: usize = 64;
/// Before each try after the first.
const PAUSES_SECONDS: [u64; 6] = [5, 30, 120, 600, 3600, 14_400];
const STORE_PAUSE: Duration = Duration::from_secs(5);

/// To drop it is to kill its command.
pub(super) struct Courier {
    owner: String,
    _task: AbortOnDropHandle<()>,
}

impl State {
    /// Call it after each commit.
    pub(crate) fn send_couriers(&mut self, engine: &Engine) -> store::Result<()> {
        if self.notifier.next_looks.is_empty() || !self.is_active() {
            return Ok(());
        }
        let now = wall_clock();
        let due = self.notifier.next_looks.iter().filter(|(_, at)| **at <= now);
        for owner in Vec::from_iter(due.map(|(owner, _)| owner.clone())) {
            match self.send_for(&owner, now, engine)? {
                Some(next) => self.notifier.next_looks.insert(owner, next),
                None => self.notifier.next_looks.remove(&owner),
            };
        }
        Ok(())
    }

    /// Returns when to look again, unless that is when a command ends.
    fn send_for(
        &mut self,
        owner: &str,
        now: Instant,
        engine: &Engine,
    ) -> store::Result<Option<Instant>> {
        let mut running = self.notifier.under_way.values().filter(|it| it.owner == owner).count();
        if running >= AT_ONCE {
            return Ok(None);
        }
        for letter in self.store.letters(owner, DEPTH)? {
            if letter.due > now {
                return Ok(Some(letter.due));
            } else if running < AT_ONCE && !self.notifier.under_way.contains_key(&letter.job) {
                let task =
                    tokio::spawn(deliver(engine.clone(), letter, self.mission_for(&letter)?));
                let courier = Courier { owner: owner.into(), _task: AbortOnDropHandle::new(task) };
                self.notifier.under_way.insert(letter.job, courier);
                running += 1;
            }
        }
        Ok(None)
    }

    fn mission_for(&self, letter: &PendingNotification) -> store::Result<Mission> {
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

async fn deliver(engine: Engine, letter: PendingNotification, mission: Mission) {
    let PendingNotification { job, number, failures, .. } = letter;
    let failure = mission.run().await.err();
    if let Some(failure) = &failure {
        tracing::warn!("notification {job}.{number} was not delivered: {failure}");
    }
    let again = PAUSES_SECONDS
        .get(failures as usize)
        .map(|pause| wall_clock() + Duration::from_secs(*pause));
    let note = move |state: &mut State| {
        state.must_be_active()?;
        match failure {
            None => Ok(state.store.note_delivered(&letter)?),
            Some(failure) => Ok(state.store.note_undelivered(&letter, &failure, again)?),
        }
    };
    // On a full disk it stays under way, or it would be sent again and again.
    while engine
        .write_unchecked(note.clone(), |_, ()| Ok(()))
        .await
        .is_err_and(|it| it.kind == ErrorKind::Storage)
    {
        tokio::time::sleep(STORE_PAUSE).await;
    }
    engine.tell(move |state| {
        let ended = state.notifier.under_way.remove(&job);
        state.notifier.next_looks.extend(ended.map(|it| (it.owner, Instant(0))));
    });
}
