//! The stream of changes to jobs.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State as Shared;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use dunlin_api::{Job, ListQuery};
use dunlin_core::JobId;
use futures_util::StreamExt;
use futures_util::stream::{iter, unfold};
use tokio::sync::broadcast::Receiver;
use tokio::time::{sleep, timeout};

use crate::engine::{Engine, Phase};
use crate::listening::caller::{Caller, valid};
use crate::rejection::Rejection;
use crate::state::{Fault, News, State};

/// A job's changes within this time make one event.
const GATHERING: Duration = Duration::from_millis(100);
/// A quiet stream checks this often that its token holds, and that this server is still active.
const CHECK_PERIOD: Duration = Duration::from_secs(2);

/// Server-sent events. Each is called `job`, and has a job whose state or counts have changed.
///
/// Open the stream, and then list the jobs. When it ends, do both again: it ends rather than leave a
/// change out.
#[utoipa::path(get, path = "/v1/events", responses((status = OK, description = "Success", content_type = "text/event-stream", body = Job)))]
pub(super) async fn events(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
) -> Result<impl IntoResponse, Rejection> {
    let news = engine.news.subscribe();
    let epoch = engine.read(|state| Ok(state.store.seat())).await?;
    let listener = Listener { engine, news, epoch, token: caller.token, changed: BTreeSet::new() };
    let batches =
        unfold(listener, |mut listener| async { Some((iter(listener.next().await?), listener)) });
    let events = batches.flatten().map(|job| Event::default().event("job").json_data(job));
    Ok(Sse::new(events).keep_alive(KeepAlive::default()))
}

struct Listener {
    engine: Engine,
    news: Receiver<Arc<News>>,
    epoch: Option<u64>,
    token: Option<u64>,
    changed: BTreeSet<JobId>,
}

impl Listener {
    /// `None` ends the stream.
    async fn next(&mut self) -> Option<Vec<Job>> {
        if self.changed.is_empty() {
            tokio::select! {
                news = timeout(CHECK_PERIOD, self.news.recv()) => if let Ok(news) = news {
                    self.changed.extend(&news.ok()?.changed);
                },
                () = self.engine.reaches(Phase::Stopping) => return None,
            }
        }
        let mut gathered = std::pin::pin!(sleep(GATHERING));
        loop {
            tokio::select! {
                news = self.news.recv() => self.changed.extend(&news.ok()?.changed),
                () = &mut gathered => break,
            }
        }
        let page: Vec<_> = std::iter::from_fn(|| self.changed.pop_first())
            .take(ListQuery::PAGE as usize)
            .collect();
        let (epoch, token) = (self.epoch, self.token);
        let view = move |state: &State| {
            if let Some(id) = token {
                valid(state.store.token_by_id(id)?)?;
            }
            let rows = page.into_iter().filter_map(|id| state.store.job(id).transpose());
            let jobs = rows.map(|row| state.view(row?)).collect::<Result<_, Fault>>()?;
            Ok((state.store.seat() == epoch).then_some(jobs))
        };
        self.engine.read(view).await.ok()?
    }
}
