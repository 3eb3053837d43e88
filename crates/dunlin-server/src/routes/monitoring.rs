//! The routes for monitors. Each process answers for itself, and none is kept from leaving by them.

use axum::Router;
use axum::extract::State as Shared;
use axum::http::header::{CONNECTION, CONTENT_TYPE};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use dunlin_api::ErrorKind;

use crate::engine::{Engine, Phase, stopping};
use crate::rejection::Rejection;
use crate::state::State;

/// For `server.metrics`, which has no gate. So no stranger's connection is kept open.
pub(crate) fn open_to_all(engine: Engine) -> Router {
    let close = async |response: Response| ([(CONNECTION, "close")], response);
    probes().route("/metrics", get(metrics)).layer(map_response(close)).with_state(engine)
}

pub(super) fn probes() -> Router<Engine> {
    Router::new().route("/healthz", get(health)).route("/readyz", get(readiness))
}

pub(super) async fn metrics(
    Shared(engine): Shared<Engine>,
) -> Result<impl IntoResponse, Rejection> {
    let families = engine.peek_throttled(&engine.views, State::metrics).await?;
    let text = prometheus::TextEncoder::new().encode_to_string(&families);
    Ok((
        [(CONTENT_TYPE, prometheus::TEXT_FORMAT)],
        text.map_err(|it| ErrorKind::Other.because(it))?,
    ))
}

async fn health(Shared(engine): Shared<Engine>) -> Result<&'static str, Rejection> {
    Ok(engine.peek(|_| Ok("ok\n")).await?)
}

/// A standby is ready too, if it can pass requests on. Strangers are told no paths or addresses.
async fn readiness(Shared(engine): Shared<Engine>) -> Result<&'static str, Rejection> {
    let phase = *engine.phase.borrow();
    let not_ready = |cause| Err(ErrorKind::Elsewhere.because(cause).into());
    let judge = move |state: &State| match phase {
        Phase::Starting => not_ready("the server is starting"),
        Phase::Stopping => Err(stopping().into()),
        _ if state.is_active() => Ok("active\n"),
        _ if state.standing.server.is_some() => Ok("standby\n"),
        _ => not_ready("no server is active"),
    };
    Ok(engine.peek(judge).await?)
}
