//! What every request passes first: who it is from, and whether they may ask so often.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Extension;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State as Shared};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use dunlin_api::{ApiError, ErrorKind, MAX_BODY_BYTES, Role, Submission, Token};
use governor::{DefaultKeyedRateLimiter, Quota};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::engine::{Engine, Phase};
use crate::housekeeping::LastRequest;
use crate::listening::caller::{Caller, Peer, valid};
use crate::listening::forwarding::Forwarder;
use crate::rejection::{Rejection, as_status, other_protocol, too_large};

const MAX_DECLARATION_BYTES: usize = 16 << 20;
const MAX_OTHER_BYTES: usize = 4 << 20;
/// Larger ones take turns to arrive.
const SMALL_BODY_BYTES: u64 = 1 << 20;
const LARGE_BODIES: usize = 4;
const BODY_PATIENCE: Duration = Duration::from_secs(120);
/// A token is checked again if the body took longer, since it may have been revoked meanwhile.
const FRESH: Duration = Duration::from_millis(10);

pub(crate) struct Gate {
    pub(super) engine: Engine,
    /// If the store is shared.
    pub(super) peer_token: Option<Token>,
    forwarder: Option<Forwarder>,
    last_request: LastRequest,
    rate: NonZeroU32,
    limiter: DefaultKeyedRateLimiter<String>,
    large_bodies: Semaphore,
}

impl Gate {
    pub(crate) fn new(
        engine: Engine,
        peer_token: Option<Token>,
        last_request: LastRequest,
        rate: NonZeroU32,
    ) -> Self {
        let limiter = DefaultKeyedRateLimiter::keyed(Quota::per_second(rate));
        Self {
            engine,
            forwarder: peer_token.clone().map(Forwarder::new),
            peer_token,
            last_request,
            rate,
            limiter,
            large_bodies: Semaphore::new(LARGE_BODIES),
        }
    }

    /// Parsing JSON can take fifty times its size in memory, so each route has as little as will do.
    async fn receive(&self, path: &str, body: Body) -> Result<Bytes, Response> {
        let (limit, is_submission) = match path {
            "/v1/jobs" | "/v1/quote" => (MAX_BODY_BYTES, true),
            "/v1/net/declaration" => (MAX_DECLARATION_BYTES, false),
            _ => (MAX_OTHER_BYTES, false),
        };
        let is_small = body.size_hint().upper().is_some_and(|bytes| bytes <= SMALL_BODY_BYTES);
        let _turn = if is_small { None } else { self.large_bodies.acquire().await.ok() };
        let refuse = |error: ApiError| Rejection(error).into_response();
        let late =
            |_| refuse(ErrorKind::Invalid.because("the request took over two minutes to arrive"));
        let body = match timeout(BODY_PATIENCE, Limited::new(body, limit).collect())
            .await
            .map_err(late)?
        {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => return Err(too_large(limit)),
            Err(error) => return Err(refuse(ErrorKind::Invalid.because(error))),
        };
        if is_submission {
            Submission::check_bulk(&body).map_err(refuse)?;
        }
        Ok(body)
    }

    fn check_person(&self, caller: &Caller) -> Result<(), ApiError> {
        caller.must_be_a_person()?;
        if caller.role != Role::Admin && self.limiter.check_key(&caller.user).is_err() {
            let message =
                format!("you may make {} requests in a second (server.rate); try again", self.rate);
            return Err(ErrorKind::TooFast.because(message));
        }
        Ok(())
    }
}

pub(super) async fn admit_monitor(
    Shared(gate): Shared<Arc<Gate>>,
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Result<Response, Rejection> {
    let caller =
        Caller::identify(peer, request.headers(), &gate.engine, gate.peer_token.as_ref()).await?;
    gate.check_person(&caller)?;
    Ok(next.run(request).await)
}

pub(super) async fn admit_person(
    Shared(gate): Shared<Arc<Gate>>,
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Result<Response, Rejection> {
    let caller =
        Caller::identify(peer, request.headers(), &gate.engine, gate.peer_token.as_ref()).await?;
    if let Some(mismatch) = other_protocol(&request) {
        return Ok(mismatch.into_http());
    }
    gate.check_person(&caller)?;
    gate.last_request.touch();
    gate.engine.reaches(Phase::Serving).await;

    let (began, (mut parts, body)) = (Instant::now(), request.into_parts());
    let body = match gate.receive(parts.uri.path(), body).await {
        Ok(body) => body,
        Err(refusal) => return Ok(refusal),
    };
    if let Some(id) = caller.token.filter(|_| began.elapsed() > FRESH) {
        valid(gate.engine.peek(move |state| Ok(state.store.token_by_id(id)?)).await?)?;
    }

    parts.extensions.insert(caller.clone());
    Ok(match &gate.forwarder {
        Some(forwarder) => forwarder.serve(caller, parts, body, next).await,
        None => next.run(Request::from_parts(parts, body.into())).await,
    })
}

pub(super) async fn admit_worker(
    Shared(gate): Shared<Arc<Gate>>,
    Extension(peer): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Response {
    let caller =
        Caller::identify(peer, request.headers(), &gate.engine, gate.peer_token.as_ref()).await;
    match caller.and_then(|caller| caller.must_be_a_worker().map(|()| caller)) {
        Ok(caller) => {
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
        Err(refusal) => as_status(refusal).into_http(),
    }
}
