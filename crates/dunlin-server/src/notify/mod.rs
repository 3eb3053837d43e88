//! Telling owners what becomes of their jobs.
//!
//! A notification is stored in the transaction of what it tells of, and struck out only once its
//! command has succeeded. So none is lost to a crash, and one may come twice. `occasions` finds
//! them, `couriers` runs their commands, and `envoy` is the process that becomes the owner.

mod couriers;
mod envoy;
mod occasions;

use std::collections::{BTreeMap, BTreeSet};

use dunlin_api::account::look_up;
use dunlin_api::{ApiError, ErrorKind, Notification, Occasion, timestamp, wall_clock};
use dunlin_core::{Instant, JobId};
use nix::unistd::geteuid;

use self::couriers::Courier;
pub use self::envoy::run_envoy;
use crate::listening::caller::Caller;
use crate::state::{Fault, State};
use crate::store::{self, JobRow};

#[derive(Default)]
pub(crate) struct Notifier {
    /// Of the unfinished jobs that ask for any.
    subscriptions: BTreeMap<JobId, Subscription>,
    /// When the store is next to be looked at for each user's.
    next_looks: BTreeMap<String, Instant>,
    /// The jobs whose commands are running, one for each.
    under_way: BTreeMap<JobId, Courier>,
}

struct Subscription {
    occasions: BTreeSet<Occasion>,
    told: BTreeSet<String>,
}

/// Something to tell of, unless its `topic` has been.
pub(crate) struct Happening {
    job: JobId,
    occasion: Occasion,
    topic: String,
    /// It follows `job 7`.
    words: String,
}

impl Notifier {
    /// Commands that are running go on.
    pub(crate) fn forget(&mut self) {
        self.subscriptions.clear();
        self.next_looks.clear();
    }

    /// Kills the commands, which the next server runs again.
    pub(crate) fn kill_commands(&mut self) {
        self.under_way.clear();
    }

    pub(crate) fn has_work(&self) -> bool {
        !self.next_looks.is_empty() || !self.under_way.is_empty()
    }
}

impl State {
    /// A server that is not root can run a command only as itself.
    pub(crate) fn must_be_able_to_notify(&self, caller: &Caller) -> Result<(), ApiError> {
        let cause = if !self.settings.server.notify {
            "its setting server.notify is off".into()
        } else if caller.user == self.user {
            return Ok(());
        } else {
            match look_up(&caller.user, caller.gid) {
                Ok(_) if geteuid().is_root() => return Ok(()),
                Ok(_) => "it is not root".into(),
                Err(error) => error.to_string(),
            }
        };
        let message =
            format!("the server can't run a command as {} to notify you: {cause}", caller.user);
        Err(ErrorKind::Refused.because(message))
    }

    pub(crate) fn subscribe(
        &mut self,
        job: JobId,
        occasions: BTreeSet<Occasion>,
    ) -> store::Result<()> {
        if !occasions.is_empty() {
            self.notifier
                .subscriptions
                .insert(job, Subscription { occasions, told: self.store.topics(job)? });
        }
        Ok(())
    }

    /// For a job that is retried, and so can fail and end again.
    pub(crate) fn subscribe_anew(&mut self, job: JobRow) -> store::Result<()> {
        if !job.submission.notify.is_empty() {
            self.store.forget_topics(job.id)?;
        }
        self.subscribe(job.id, job.submission.notify)
    }

    pub(crate) fn restore_subscriptions(&mut self) -> store::Result<()> {
        self.notifier.next_looks = self
            .store
            .owners_with_pending()?
            .into_iter()
            .map(|owner| (owner, Instant(0)))
            .collect();
        self.store
            .notifying_jobs()?
            .into_iter()
            .try_for_each(|job| self.subscribe(job.id, job.submission.notify))
    }

    /// Call it once the store has the records that they come of.
    pub(crate) fn tell_of(&mut self, happenings: Vec<Happening>) -> store::Result<()> {
        for Happening { job, occasion, topic, words } in happenings {
            let Some(wanted) = self.notifier.subscriptions.get_mut(&job) else { continue };
            if wanted.occasions.contains(&occasion) && wanted.told.insert(topic.clone()) {
                let (now, number) = (wall_clock(), self.store.next_notification(job)?);
                let notification = Notification {
                    id: format!("{job}.{number}"),
                    event: occasion,
                    time: timestamp(now),
                    message: format!("job {job} {words}"),
                    job: self.show(job).map_err(Fault::into_store_error)?,
                };
                self.store.add_notification(number, &topic, &notification, now)?;
                self.notifier.next_looks.insert(notification.job.user, now);
            }
            if occasion == Occasion::End {
                self.notifier.subscriptions.remove(&job);
            }
        }
        Ok(())
    }
}
