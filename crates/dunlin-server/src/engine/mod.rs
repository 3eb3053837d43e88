//! The one task that owns the [`State`], and the rule that nothing leaves it before a commit.
//!
//! It takes all the input that has piled up, commits the lot with one sync, and only then sends
//! orders and answers. Reads wait for the commit too, so they never see what a crash could undo.
//!
//! Only errands and the list of standbys go at once, since they depend on nothing that is stored.
//!
//! It blocks the server's only thread while it syncs. Nearly every request needs it anyway, and
//! waking a thread of its own and back costs more than the sync does on a fast disk.

mod committer;
mod throttle;

use std::mem;
use std::sync::Arc;

use dunlin_api::{ApiError, ErrorKind};
use dunlin_core::FitRequest;
use tokio::sync::{broadcast, mpsc, oneshot, watch};

use self::committer::Committer;
use self::throttle::Throttle;
use crate::state::{Fault, News, State};
use crate::store;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    /// Requests wait for the worker, since they are judged by its size.
    Starting,
    Serving,
    Stopping,
}

/// Runs once the batch is committed, or is given the reason why it was not.
type Answer = Box<dyn FnOnce(&State, Option<&ApiError>) + Send>;
type Input = Box<dyn FnOnce(&mut State, &mut Vec<Answer>) -> store::Result<()> + Send>;

/// A handle on the engine's task.
#[derive(Clone)]
pub(crate) struct Engine {
    inbox: mpsc::UnboundedSender<Input>,
    /// Of each commit.
    pub(crate) news: broadcast::Sender<Arc<News>>,
    pub(crate) phase: watch::Sender<Phase>,
    pub(crate) views: Throttle,
    /// Its own, since one can take seconds, and metrics should not wait that off.
    pub(crate) reports: Throttle,
}

impl Engine {
    pub(crate) fn start(state: State) -> Self {
        let (inbox, inputs) = mpsc::unbounded_channel();
        let engine = Self {
            inbox,
            news: broadcast::Sender::new(256),
            phase: watch::Sender::new(Phase::Starting),
            views: Throttle::new(),
            reports: Throttle::new(),
        };
        tokio::spawn(Committer::new(state, engine.clone()).run(inputs));
        engine
    }

    /// Models are fitted one at a time, on a thread of their own.
    fn start_fitter(self) -> std::sync::mpsc::Sender<FitRequest> {
        let (fitter, requests) = std::sync::mpsc::channel::<FitRequest>();
        std::thread::spawn(move || {
            for fitted in requests.into_iter().map(FitRequest::run) {
                self.tell(|state| state.scheduler.handle_fit(fitted));
            }
        });
        fitter
    }

    /// Phases only move forwards.
    pub(crate) fn enter(&self, phase: Phase) {
        self.phase.send_if_modified(|current| phase > mem::replace(current, phase.max(*current)));
    }

    pub(crate) async fn reaches(&self, phase: Phase) {
        self.phase.subscribe().wait_for(|current| *current >= phase).await.ok();
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&State) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, ApiError> {
        self.peek(only_if_active(query)).await
    }

    /// Reads even while standing by.
    pub(crate) async fn peek<T: Send + 'static>(
        &self,
        query: impl FnOnce(&State) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, ApiError> {
        let (reply, answer) = oneshot::channel();
        self.send(move |_, answers| {
            answers.push(Box::new(move |state, _| drop(reply.send(state.explained(query(state))))));
            Ok(())
        });
        answer.await.map_err(|_| stopping())?
    }

    /// Makes a change, and once that is on disk, looks at what it led to.
    pub(crate) async fn write<T: Send + 'static, U: Send + 'static>(
        &self,
        change: impl FnOnce(&mut State) -> Result<T, Fault> + Send + 'static,
        then: impl FnOnce(&State, T) -> Result<U, Fault> + Send + 'static,
    ) -> Result<U, ApiError> {
        let checked = |state: &mut State| {
            if state.scheduler.is_stopping() {
                return Err(stopping().into());
            }
            state.must_be_active()?;
            change(state)
        };
        self.write_unchecked(checked, then).await
    }

    /// Writes even while standing by or stopping.
    pub(crate) async fn write_unchecked<T: Send + 'static, U: Send + 'static>(
        &self,
        change: impl FnOnce(&mut State) -> Result<T, Fault> + Send + 'static,
        then: impl FnOnce(&State, T) -> Result<U, Fault> + Send + 'static,
    ) -> Result<U, ApiError> {
        let (reply, answer) = oneshot::channel();
        self.send(move |state, answers| {
            let (changed, stored) = match change(state) {
                Ok(value) => (Ok(value), Ok(())),
                Err(Fault::Refused(refusal)) => (Err(refusal), Ok(())),
                Err(Fault::Store(error)) => (Err(state.storage_error(&error)), Err(error)),
            };
            answers.push(Box::new(move |state, failure| {
                let changed = failure.map_or(changed, |failure| Err(failure.clone()));
                reply.send(changed.and_then(|value| state.explained(then(state, value)))).ok();
            }));
            stored
        });
        answer.await.map_err(|_| stopping())?
    }

    /// Makes a change that nobody waits for.
    pub(crate) fn tell(&self, change: impl FnOnce(&mut State) + Send + 'static) {
        self.send(|state, _| {
            change(state);
            Ok(())
        });
    }

    fn send(
        &self,
        input: impl FnOnce(&mut State, &mut Vec<Answer>) -> store::Result<()> + Send + 'static,
    ) {
        self.inbox.send(Box::new(input)).ok();
    }
}

pub(crate) fn stopping() -> ApiError {
    ErrorKind::Stopping.because("the server is stopping")
}

fn only_if_active<T>(
    query: impl FnOnce(&State) -> Result<T, Fault>,
) -> impl FnOnce(&State) -> Result<T, Fault> {
    |state| {
        state.must_be_active()?;
        query(state)
    }
}
