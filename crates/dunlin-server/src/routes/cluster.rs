//! The routes about the server and its workers.

use std::collections::BTreeMap;

use axum::extract::{Query, State as Shared};
use axum::{Extension, Json};
use dunlin_api::{Drain, Report, ReportQuery, Restart, Status, Stop};

use super::Reply;
use crate::engine::Engine;
use crate::listening::caller::Caller;
use crate::restarting::{restart_server, restart_worker};
use crate::state::State;

/// The active server, its workers and its dispatchers.
#[utoipa::path(get, path = "/v1/status", responses((status = OK, description = "Success", body = Status)))]
pub(super) async fn status(Shared(engine): Shared<Engine>) -> Reply<Status> {
    Ok(Json(engine.read(State::status).await?))
}

/// The settings that were given to the active server and that bear on scheduling, by key.
#[utoipa::path(get, path = "/v1/settings", responses((status = OK, description = "Success", body = BTreeMap<String, String>)))]
pub(super) async fn settings(Shared(engine): Shared<Engine>) -> Reply<BTreeMap<String, String>> {
    Ok(Json(engine.read(|state| Ok(state.settings.scheduling.clone())).await?))
}

/// What jobs asked for, and what they used.
#[utoipa::path(get, path = "/v1/report", params(ReportQuery), responses((status = OK, description = "Success", body = Report)))]
pub(super) async fn report(
    Shared(engine): Shared<Engine>,
    Query(query): Query<ReportQuery>,
) -> Reply<Report> {
    Ok(Json(engine.read_throttled(&engine.reports, move |state| state.report(query)).await?))
}

/// Stop the active server or, on a standby's socket, that one. For administrators.
#[utoipa::path(post, path = "/v1/stop", request_body = Option<Stop>, responses((status = OK, description = "Success")))]
pub(super) async fn stop(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
    body: Option<Json<Stop>>,
) -> Reply<()> {
    caller.must_administer()?;
    let now = body.is_some_and(|body| body.now);
    let stop = move |state: &mut State| {
        if !caller.is_local {
            state.must_be_active()?;
        }
        state.stop(now || state.scheduler.is_stopping())
    };
    Ok(Json(engine.write_unchecked(stop, |_, ()| Ok(())).await?))
}

/// Have a worker, or the active server, become the binary that is now on its disk. Tasks keep
/// running. For a worker, the answer comes once it is back. For administrators.
#[utoipa::path(post, path = "/v1/restart", responses((status = OK, description = "Success")))]
pub(super) async fn restart(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
    Json(Restart { worker }): Json<Restart>,
) -> Reply<()> {
    caller.must_administer()?;
    match worker {
        Some(name) => restart_worker(engine, name).await?,
        None => {
            engine.read(|_| Ok(())).await?;
            restart_server(engine).await?
        }
    }
    Ok(Json(()))
}

/// Close a worker to new tasks, or open it. For administrators.
#[utoipa::path(post, path = "/v1/drain", responses((status = OK, description = "Success")))]
pub(super) async fn drain(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
    Json(drain): Json<Drain>,
) -> Reply<()> {
    caller.must_administer()?;
    Ok(Json(engine.write(|state| state.drain(drain), |_, ()| Ok(())).await?))
}
