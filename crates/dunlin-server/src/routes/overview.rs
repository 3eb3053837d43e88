//! The routes that show the whole at a glance.

use axum::extract::{Query, State as Shared};
use axum::{Extension, Json};
use dunlin_api::{Identity, QueuePage, QueueQuery, Timeline, TimelineQuery, UserInfo};

use super::Reply;
use crate::engine::Engine;
use crate::listening::caller::Caller;

/// Whom the server takes the caller for.
#[utoipa::path(get, path = "/v1/me", responses((status = OK, description = "Success", body = Identity)))]
pub(super) async fn me(Extension(caller): Extension<Caller>) -> Json<Identity> {
    Json(Identity { user: caller.user, role: caller.role })
}

/// A page of at most 200 jobs that run, wait or have ended, with what each waits for.
#[utoipa::path(get, path = "/v1/queue", params(QueueQuery), responses((status = OK, description = "Success", body = QueuePage)))]
pub(super) async fn queue(
    Shared(engine): Shared<Engine>,
    Query(query): Query<QueueQuery>,
) -> Reply<QueuePage> {
    Ok(Json(engine.read_throttled(&engine.views, move |state| state.queue(&query)).await?))
}

/// Each user's share, quota, credits and promises.
#[utoipa::path(get, path = "/v1/users", responses((status = OK, description = "Success", body = Vec<UserInfo>)))]
pub(super) async fn users(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
) -> Reply<Vec<UserInfo>> {
    Ok(Json(engine.read_throttled(&engine.views, move |state| state.users(&caller)).await?))
}

/// What has run on each of a page of 16 workers, up to now.
#[utoipa::path(get, path = "/v1/timeline", params(TimelineQuery), responses((status = OK, description = "Success", body = Timeline)))]
pub(super) async fn timeline(
    Shared(engine): Shared<Engine>,
    Query(query): Query<TimelineQuery>,
) -> Reply<Timeline> {
    Ok(Json(engine.read_throttled(&engine.views, move |state| state.timeline(&query)).await?))
}
