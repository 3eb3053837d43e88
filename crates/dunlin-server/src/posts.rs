//! Taking a post, keeping it and losing it, among processes that share a store.
//!
//! A process is *active* while it has a seat in the store, and otherwise *stands by*. Each job has one
//! keeper, which alone changes it: the dispatcher that accepted it until that dies or the job ends,
//! and otherwise the server. On SQLite there is only the server, and it is always active.

use std::time::Duration;

use dunlin_api::{ApiError, ErrorKind, wall_clock};
use dunlin_core::{JobSpec, JobState, Policy, Scheduler, UserId};
use serde::{Deserialize, Serialize};

use crate::stale_output;
use crate::state::{Fault, State};
use crate::store::{self, JobRow};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Post {
    Server,
    Dispatcher,
}

#[derive(PartialEq, Eq)]
pub(crate) enum AfterCommit {
    GoOn,
    /// Jobs have been adopted, which the scheduler lacks.
    Reload,
}

#[derive(Debug, Default)]
pub(crate) struct Standing {
    /// As the workers have been told.
    pub(crate) standbys: Vec<String>,
    is_active: bool,
    /// The active server as last seen, if that is another process, and it listens.
    pub(crate) server: Option<String>,
    terms: Option<DispatcherRules>,
}

/// What dispatchers must know of the server's settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct DispatcherRules {
    policy: String,
    cutoff: Duration,
    /// The users whom only the server can hold to their allowances. `None` is everyone.
    limited: Option<Vec<u64>>,
}

#[derive(Serialize)]
struct Claim<'a> {
    #[serde(flatten)]
    terms: DispatcherRules,
    home: &'a str,
}

impl DispatcherRules {
    fn probing_policy(&self) -> Option<Policy> {
        self.policy.parse().ok().filter(|policy: &Policy| policy.probes())
    }
}

impl State {
    pub(crate) fn is_active(&self) -> bool {
        self.standing.is_active && self.store.is_seated()
    }

    /// Does nothing while another has it.
    pub(crate) fn take_post(&mut self) -> store::Result<()> {
        // Which also mends a broken connection.
        self.store.leave_seat()?;
        self.look_for_server()?;
        let address = self.address.as_deref();
        let is_seated = match self.post {
            Post::Server => {
                let limited = self.settings.users.limited();
                let terms = DispatcherRules {
                    policy: self.settings.rules.policy.to_string(),
                    cutoff: self.settings.rules.hawk.cutoff,
                    limited: limited.map(|users| users.into_iter().map(|user| user.0).collect()),
                };
                self.store.take_server_seat(address, &Claim { terms, home: &self.own_worker })?
            }
            Post::Dispatcher => {
                self.standing.terms.as_ref().and_then(DispatcherRules::probing_policy).is_some()
                    && self.store.take_dispatcher_seat(address)?
            }
        };
        if !is_seated {
            let standby = address.filter(|_| self.post == Post::Server);
            return standby.map_or(Ok(()), |address| self.store.stand_by_at(address));
        }
        self.standing.is_active = true;
        if let Some(seat) = self.store.seat() {
            tracing::info!("active, with epoch {seat}");
            if self.post == Post::Server {
                self.standing.server = None;
                self.store.reclaim_ids()?;
                stale_output::set_aside_after(&self.home, self.store.last_job_id()?);
            }
        }
        self.trouble = None;
        self.reload()?;
        self.add_declared_pools()
    }

    pub(crate) fn stand_by(&mut self) {
        if std::mem::take(&mut self.standing.is_active) {
            tracing::warn!("standing by, having lost touch with the store or been replaced");
        }
        self.replace_scheduler(Scheduler::default());
        self.pools.replace(Vec::new());
    }

    /// Reads the scheduler back from the store. The workers reconnect, and say what they hold.
    pub(crate) fn reload(&mut self) -> store::Result<()> {
        let (now, seat) = (wall_clock(), self.store.seat());
        let mut rules = self.settings.seeded_rules(seat.unwrap_or(0));
        let mut scheduler = match (self.post, &self.standing.terms) {
            (Post::Dispatcher, Some(terms)) => {
                rules.policy = terms.probing_policy().unwrap_or_default();
                rules.hawk.cutoff = terms.cutoff;
                Scheduler::restore_dispatcher(now, rules, self.store.stored(seat)?)
            }
            _ => Scheduler::restore(now, rules, &self.settings.users, self.store.stored(None)?),
        };
        *scheduler.net_mut() = self.restore_arbiter()?;
        scheduler.continue_leases_of(&self.scheduler);
        self.replace_scheduler(scheduler);
        if self.post == Post::Server {
            self.restore_subscriptions()?;
        }
        self.restore_pools()
    }

    fn replace_scheduler(&mut self, scheduler: Scheduler) {
        if std::mem::replace(&mut self.scheduler, scheduler).is_stopping() {
            self.scheduler.stop(&self.own_worker);
        }
        self.links.clear();
        self.notifier.forget();
        (self.commands, self.spare_id) = Default::default();
    }

    /// What is due every so often.
    pub(crate) fn keep_post(&mut self, elapsed: Duration) -> store::Result<AfterCommit> {
        match self.post {
            _ if !self.is_active() => {
                self.stand_by();
                if !self.scheduler.is_stopping() {
                    self.take_post()?;
                }
            }
            Post::Dispatcher => self.follow_server()?,
            Post::Server => return self.mind_cluster(elapsed),
        }
        Ok(AfterCommit::GoOn)
    }

    fn mind_cluster(&mut self, elapsed: Duration) -> store::Result<AfterCommit> {
        let standbys = self.store.standbys()?;
        if standbys != self.standing.standbys {
            self.links.values().for_each(|link| link.send_standbys(&standbys));
            self.standing.standbys = standbys;
        }
        self.scheduler.pass_time(wall_clock(), elapsed);
        self.scheduler.add_dispatchers(self.store.dispatchers()?);
        let dead = self.store.dead_dispatchers()?;
        self.release_ended()?;
        for seat in &dead {
            tracing::warn!("adopting the jobs of the dispatcher with epoch {seat}");
            self.store.unseat(*seat)?;
        }
        Ok(if dead.is_empty() { AfterCommit::GoOn } else { AfterCommit::Reload })
    }

    fn follow_server(&mut self) -> store::Result<()> {
        let terms = self.standing.terms.clone();
        self.look_for_server()?;
        if self.standing.terms != terms {
            self.stand_by();
            return Ok(());
        }
        self.scheduler.follow_workers(wall_clock(), self.store.workers()?);
        self.restore_pools()?;
        self.drop_revoked_links()
    }

    fn look_for_server(&mut self) -> store::Result<()> {
        let (server, terms) = self.store.server::<DispatcherRules>()?;
        self.standing.server = server.filter(|server| Some(server) != self.address.as_ref());
        let Some(terms) = terms.filter(|terms| Some(terms) != self.standing.terms.as_ref()) else {
            return Ok(());
        };
        if self.post == Post::Dispatcher && terms.probing_policy().is_none() {
            tracing::warn!(
                "the server's policy is {}, and dispatchers serve only sparrow, hawk and eagle; passing every job on",
                terms.policy
            );
        }
        self.standing.terms = Some(terms);
        Ok(())
    }

    /// For the server: takes back the jobs that have ended at dispatchers.
    pub(crate) fn release_ended(&mut self) -> store::Result<()> {
        for id in self.store.release_ended()? {
            let has_succeeded =
                self.store.job(id)?.is_some_and(|it| it.state() == JobState::Succeeded);
            self.scheduler.handle_end_of(wall_clock(), id, has_succeeded);
            self.news.changed.push(id);
            self.news.ended.push(id);
        }
        Ok(())
    }

    pub(crate) fn await_dispatched(&mut self, spec: &JobSpec) -> store::Result<()> {
        if !spec.dependencies.is_empty() {
            self.store.kept()?.into_iter().for_each(|(job, _)| self.scheduler.expect_end_of(job));
        }
        Ok(())
    }

    pub(crate) fn must_be_active(&self) -> Result<(), ApiError> {
        if self.is_active() { Ok(()) } else { Err(self.ask_the_server()) }
    }

    pub(crate) fn must_keep(&self, job: &JobRow) -> Result<(), Fault> {
        let keeper =
            if job.progress.ended.is_some() { None } else { self.store.keeper_of(job.id)? };
        match keeper {
            Some((seat, _)) if Some(seat) == self.store.seat() => Ok(()),
            Some((_, address)) => {
                let message = format!("the dispatcher at {address} keeps job {}", job.id);
                Err(ApiError { server: Some(address), ..ErrorKind::Elsewhere.because(message) }
                    .into())
            }
            None if self.post == Post::Server => Ok(()),
            None => Err(self.ask_the_server().into()),
        }
    }

    /// Whether a new job is for this process to keep. Only the server promises and notifies.
    pub(crate) fn must_suit(&self, spec: &JobSpec, needs_server: bool) -> Result<(), ApiError> {
        let limited = self.standing.terms.as_ref().and_then(|terms| terms.limited.as_ref());
        let is_free = |user: UserId| limited.is_some_and(|users| !users.contains(&user.0));
        let suits = self.post == Post::Server
            || (!needs_server
                && is_free(spec.origin.user)
                && self.scheduler.suits_dispatcher(wall_clock(), spec));
        if suits { Ok(()) } else { Err(self.ask_the_server()) }
    }

    pub(crate) fn ask_the_server(&self) -> ApiError {
        let this = match self.post {
            Post::Server => "this server is standing by",
            Post::Dispatcher => "this is a dispatcher",
        };
        let message = match (&self.standing.server, &self.trouble) {
            (Some(address), _) => format!("{this}, and the active server is at {address}"),
            (None, Some(trouble)) => format!("{this}, and can't use the store: {trouble}"),
            (None, None) => format!("{this}, and no server that listens is active"),
        };
        ApiError { server: self.standing.server.clone(), ..ErrorKind::Elsewhere.because(message) }
    }
}
