//! The two routes whose connections are upgraded: an owner's, and the worker's that answers it.

use axum::extract::{Path, State as Shared};
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use dunlin_api::ErrorKind;
use dunlin_api::tunnel::{PROTOCOL, Pipe, Tunnel};
use hyper::upgrade::OnUpgrade;

use super::jobs::Target;
use crate::engine::Engine;
use crate::listening::caller::Caller;
use crate::rejection::Rejection;
use crate::workers::tunnels::Visit;

/// Reach a terminal or a port inside a running job. It is for the owner alone, over HTTP/1.1 with
/// `Upgrade: dunlin-tunnel`.
#[utoipa::path(post, path = "/v1/jobs/{job}/tunnel", params(Target), responses((status = SWITCHING_PROTOCOLS, description = "The tunnel is open")))]
pub(super) async fn open(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
    Path(Target { job }): Path<Target>,
    upgrade: Option<Extension<OnUpgrade>>,
    Json(tunnel): Json<Tunnel>,
) -> Result<Response, Rejection> {
    let complaint =
        || ErrorKind::Invalid.because(format!("this needs HTTP/1.1, and `Upgrade: {PROTOCOL}`"));
    let Extension(upgrade) = upgrade.ok_or_else(complaint)?;
    let mut visit = Visit::begin(engine, caller, job.parse()?, tunnel).await?;
    let worker = visit.reach_worker().await?;
    Ok(switch(upgrade, |client| visit.join(client, worker)))
}

pub(super) async fn answer(
    Shared(engine): Shared<Engine>,
    Path(id): Path<u64>,
    Extension(upgrade): Extension<OnUpgrade>,
) -> Response {
    switch(upgrade, async move |worker| {
        engine.tell(move |state| state.errands.answer(id, Ok(worker)))
    })
}

/// The answer, after which the connection goes to `then`.
pub(crate) fn switch<F: Future<Output = ()> + Send>(
    upgrade: OnUpgrade,
    then: impl FnOnce(Pipe) -> F + Send + 'static,
) -> Response {
    tokio::spawn(async {
        if let Ok(upgraded) = upgrade.await {
            then(Pipe::new(upgraded)).await;
        }
    });
    (StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "upgrade"), (UPGRADE, PROTOCOL)])
        .into_response()
}
