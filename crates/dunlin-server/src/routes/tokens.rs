//! The routes about tokens.

use axum::extract::State as Shared;
use axum::{Extension, Json};
use dunlin_api::{NewToken, Revocation, TokenInfo};

use super::Reply;
use crate::engine::Engine;
use crate::listening::caller::Caller;

/// Make a token, which only this answer shows. For administrators.
#[utoipa::path(post, path = "/v1/tokens", responses((status = OK, description = "Success", body = TokenInfo)))]
pub(super) async fn create_token(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
    Json(new): Json<NewToken>,
) -> Reply<TokenInfo> {
    caller.must_administer()?;
    Ok(Json(engine.write(move |state| state.create_token(&caller, new), |_, it| Ok(it)).await?))
}

/// Every token that was made. For administrators.
#[utoipa::path(get, path = "/v1/tokens", responses((status = OK, description = "Success", body = Vec<TokenInfo>)))]
pub(super) async fn tokens(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
) -> Reply<Vec<TokenInfo>> {
    caller.must_administer()?;
    Ok(Json(engine.read(|state| Ok(state.store.tokens()?)).await?))
}

/// Revoke a token, and drop the workers that joined with it. For administrators.
#[utoipa::path(post, path = "/v1/tokens/revoke", responses((status = OK, description = "Success", body = TokenInfo)))]
pub(super) async fn revoke_token(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
    Json(revocation): Json<Revocation>,
) -> Reply<TokenInfo> {
    caller.must_administer()?;
    Ok(Json(engine.write(|state| state.revoke_token(revocation), |_, it| Ok(it)).await?))
}
