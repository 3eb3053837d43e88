//! The routes about sharing the network.

use axum::extract::State as Shared;
use axum::{Extension, Json};
use dunlin_api::{Declared, Network};
use dunlin_core::net::Declaration;

use super::Reply;
use crate::engine::Engine;
use crate::listening::caller::Caller;

/// Each user's guarantee, cap and measured rate on each shaped link, in bytes a second.
#[utoipa::path(get, path = "/v1/net", responses((status = OK, description = "Success", body = Network)))]
pub(super) async fn network(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
) -> Reply<Network> {
    Ok(Json(engine.read(move |state| Ok(state.network(&caller.user))).await?))
}

/// Replace the caller's declared demand. An empty one takes it away.
#[utoipa::path(put, path = "/v1/net/declaration", responses((status = OK, description = "Success", body = Declared)))]
pub(super) async fn declare(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
    Json(declaration): Json<Declaration>,
) -> Reply<Declared> {
    Ok(Json(engine.write(|state| state.declare(caller.user, declaration), |_, it| Ok(it)).await?))
}
