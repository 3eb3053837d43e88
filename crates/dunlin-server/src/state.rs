//! The scheduler and the store together.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use dunlin_api::protocol::OWN_WORKER;
use dunlin_api::{ApiError, ErrorKind, Home, user_name};
use dunlin_core::{JobId, LinkId, Scheduler, Settings};
use nix::unistd::geteuid;
use tokio::sync::oneshot;

use crate::listening::listeners::NetworkListener;
use crate::metrics::Events;
use crate::notify::Notifier;
use crate::pools::Pools;
use crate::posts::{Post, Standing};
use crate::store::{self, Store};
use crate::workers::errands::Errands;
use crate::workers::links::Link;
use crate::workers::orders::Commands;

/// Belongs to the engine.
pub(crate) struct State {
    pub(crate) home: Home,
    pub(crate) settings: Settings,
    /// Whom this process runs as.
    pub(crate) user: String,
    /// The identity of the worker that shares our home.
    pub(crate) own_worker: String,
    /// Where others reach us, if we listen.
    pub(crate) address: Option<String>,
    pub(crate) bound: Option<SocketAddr>,
    /// To whoever accepts connections, until we listen.
    pub(crate) porter: Option<oneshot::Sender<NetworkListener>>,
    pub(crate) started: jiff::Timestamp,
    pub(crate) post: Post,
    pub(crate) standing: Standing,
    /// Empty while standing by.
    pub(crate) scheduler: Scheduler,
    pub(crate) store: Store,
    pub(crate) pools: Pools,
    pub(crate) links: BTreeMap<LinkId, Link>,
    pub(crate) commands: Commands,
    pub(crate) errands: Errands,
    pub(crate) notifier: Notifier,
    /// An id that was drawn for a job that was then refused.
    pub(crate) spare_id: Option<JobId>,
    /// What this transaction has done to jobs.
    pub(crate) news: News,
    pub(crate) events: Events,
    /// Why the last write failed, until one succeeds.
    pub(crate) trouble: Option<String>,
}

#[derive(Debug, Default)]
pub(crate) struct News {
    pub(crate) changed: Vec<JobId>,
    pub(crate) ended: Vec<JobId>,
}

/// A refused change has changed nothing, but one that met a store error may be half made.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Refused(#[from] ApiError),
    #[error(transparent)]
    Store(#[from] store::Error),
}

impl Fault {
    /// For a read of something that the store must have.
    pub(crate) fn into_store_error(self) -> store::Error {
        match self {
            Self::Refused(refusal) => store::Error::damaged(refusal),
            Self::Store(error) => error,
        }
    }
}

impl From<dunlin_core::Refusal> for Fault {
    fn from(refusal: dunlin_core::Refusal) -> Self {
        Self::Refused(refusal.into())
    }
}

impl State {
    /// It stands by until it [takes its post](Self::take_post).
    pub(crate) fn new(post: Post, home: Home, settings: Settings, store: Store) -> Self {
        Self {
            home,
            settings,
            user: user_name(geteuid()),
            own_worker: OWN_WORKER.into(),
            address: None,
            bound: None,
            porter: None,
            pools: Pools::default(),
            started: jiff::Timestamp::now(),
            post,
            standing: Standing::default(),
            scheduler: Scheduler::default(),
            store,
            links: BTreeMap::new(),
            commands: Commands::default(),
            errands: Errands::default(),
            notifier: Notifier::default(),
            spare_id: None,
            news: News::default(),
            events: Events::new(),
            trouble: None,
        }
    }

    pub(crate) fn listen_at(&mut self, door: NetworkListener) {
        (self.address, self.bound) = (Some(door.address.clone()), Some(door.bound));
        self.porter.take().map(|porter| porter.send(door));
    }

    pub(crate) fn storage_error(&self, error: &store::Error) -> ApiError {
        let kind = if error.is_passing() { ErrorKind::Elsewhere } else { ErrorKind::Storage };
        kind.because(self.store.explain(error))
    }

    pub(crate) fn explained<T>(&self, result: Result<T, Fault>) -> Result<T, ApiError> {
        result.map_err(|fault| match fault {
            Fault::Refused(refusal) => refusal,
            Fault::Store(error) => self.storage_error(&error),
        })
    }
}
