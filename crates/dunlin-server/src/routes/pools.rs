//! The routes about pools.

use axum::extract::{Query, State as Shared};
use axum::{Extension, Json};
use dunlin_api::{AddPoolQuery, ErrorKind, PoolInfo, PoolRemoval, PoolTerms, Role};

use super::Reply;
use crate::engine::Engine;
use crate::listening::caller::Caller;
use crate::pools::{Provider, pin_pool};
use crate::state::State;

/// The pools, their allocations and their failures.
#[utoipa::path(get, path = "/v1/pools", responses((status = OK, description = "Success", body = Vec<PoolInfo>)))]
pub(super) async fn pools(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
) -> Reply<Vec<PoolInfo>> {
    Ok(Json(engine.read(move |state| Ok(state.pool_infos(caller.role == Role::Admin))).await?))
}

/// Add a pool. To add the same again changes nothing. For administrators.
#[utoipa::path(post, path = "/v1/pools", params(AddPoolQuery), responses((status = OK, description = "Success", body = PoolInfo)))]
pub(super) async fn add(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
    Query(query): Query<AddPoolQuery>,
    Json(mut terms): Json<PoolTerms>,
) -> Reply<PoolInfo> {
    caller.must_administer()?;
    pin_pool(&mut terms).await;
    let (name, proposed) = (terms.name.clone(), terms.clone());
    let trial = engine.read(move |state| state.trial_of(proposed, query.replace)).await?;
    if !query.unchecked {
        let checked = Provider::new(trial).check().await;
        checked.map_err(|message| {
            ErrorKind::Refused.because(format!("pool {name} would fail: {message}"))
        })?;
    }
    let add = move |state: &mut State| state.add_pool(terms, query.replace);
    Ok(Json(engine.write(add, move |state, ()| state.pool_info(&name)).await?))
}

/// End a pool's allocations. It is listed until they are gone. For administrators.
#[utoipa::path(post, path = "/v1/pools/remove", responses((status = OK, description = "Success")))]
pub(super) async fn remove(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
    Json(removal): Json<PoolRemoval>,
) -> Reply<()> {
    caller.must_administer()?;
    Ok(Json(engine.write(|state| state.remove_pool(removal), |_, ()| Ok(())).await?))
}
