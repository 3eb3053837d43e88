//! Reads that look at the whole cluster, and that pages and monitors repeat for ever. However many
//! ask, those of one kind get a share of the server's time, and scheduling keeps the rest.

use std::sync::Arc;
use std::time::Duration;

use dunlin_api::ApiError;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use super::{Engine, only_if_active};
use crate::state::{Fault, State};

const ONE_PART_IN: u32 = 4;
/// How much idleness they can save up, so that a page's few reads come at once, even after one that
/// had a long queue's estimates worked out again.
const CREDIT: Duration = Duration::from_secs(3);

/// When the next read of one kind may begin.
#[derive(Clone)]
pub(crate) struct Throttle(Arc<Mutex<Instant>>);

impl Throttle {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Instant::now()).into())
    }
}

impl Engine {
    pub(crate) async fn read_throttled<T: Send + 'static>(
        &self,
        throttle: &Throttle,
        query: impl FnOnce(&State) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, ApiError> {
        self.peek_throttled(throttle, only_if_active(query)).await
    }

    pub(crate) async fn peek_throttled<T: Send + 'static>(
        &self,
        throttle: &Throttle,
        query: impl FnOnce(&State) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, ApiError> {
        let mut next = throttle.0.clone().lock_owned().await;
        sleep_until(*next).await;
        // It is charged for on the engine's side, since the client may have given up.
        self.peek(move |state| {
            let (began, answer) = (Instant::now(), query(state));
            *next = next.max(Instant::now() - CREDIT) + began.elapsed() * ONE_PART_IN;
            answer
        })
        .await
    }
}
