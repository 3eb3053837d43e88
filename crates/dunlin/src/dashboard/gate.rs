//! Who may use the dashboard, and what the browser may do with it.
//!
//! The key is sent as a header, from the page's own storage. A cookie would also go to every other
//! port of the host, where other users listen, and along with other sites' requests.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use axum::extract::{FromRequestParts, Query, Request, State};
use axum::http::header::{self, ACCEPT, AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use dunlin_api::{Client, Identity};
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::layout;
use super::problem::Problem;
use crate::client::locate::Target;
use crate::client::session::Session;

const PATIENCE: Duration = Duration::from_secs(30);
const CONFINEMENT: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

pub(super) struct Gate {
    target: Target,
    pub(super) key: String,
    last_visit: Mutex<Instant>,
}

/// A request that has been let in, with a connection of its own to the server.
pub(super) struct Visit {
    pub(super) client: Client,
    pub(super) me: Identity,
    /// Of the page's content, in pixels.
    pub(super) width: u32,
}

#[derive(Deserialize)]
struct KeyQuery {
    key: String,
}

impl Gate {
    pub(super) fn new(target: Target) -> Self {
        Self {
            target,
            key: uuid::Uuid::new_v4().simple().to_string(),
            last_visit: Instant::now().into(),
        }
    }

    pub(super) fn idle(&self) -> Duration {
        self.last_visit.lock().unwrap_or_else(PoisonError::into_inner).elapsed()
    }

    /// In an address, it serves only for looking.
    fn is_opened_by(&self, request: &Request) -> bool {
        let in_header = request
            .headers()
            .get(AUTHORIZATION)
            .and_then(|it| it.as_bytes().strip_prefix(b"Bearer "));
        let in_address = Query::<KeyQuery>::try_from_uri(request.uri())
            .ok()
            .filter(|_| request.method() == Method::GET);
        let key = in_header.or(in_address.as_ref().map(|query| query.key.as_bytes()));
        key.is_some_and(|key| key.ct_eq(self.key.as_bytes()).into())
    }
}

pub(super) async fn admit(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    if gate.is_opened_by(&request) {
        *gate.last_visit.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
        let answer = tokio::time::timeout(PATIENCE, next.run(request)).await;
        return answer.unwrap_or_else(|_| {
            Problem::from(anyhow!("the server does not answer")).into_response()
        });
    }
    // A link carries no header. It gets an empty page, whose script asks again with the key.
    let accepts = request.headers().get(ACCEPT).map(HeaderValue::as_bytes);
    if request.method() == Method::GET && accepts.is_some_and(|it| it.starts_with(b"text/html")) {
        return layout::empty_page().into_response();
    }
    let advice = "this browser doesn't have the dashboard's key; open the address that `dunlin dashboard` prints";
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], advice).into_response()
}

pub(super) async fn confine(mut response: Response) -> Response {
    response
        .headers_mut()
        .extend(CONFINEMENT.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

impl FromRequestParts<Arc<Gate>> for Visit {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, gate: &Arc<Gate>) -> Result<Self, Problem> {
        let width = parts.headers.get("dunlin-width").and_then(|it| it.to_str().ok()?.parse().ok());
        let mut client = Session::to(gate.target.clone()).without_starting().connect().await?;
        Ok(Self {
            me: client.identity().await?,
            client,
            width: width.unwrap_or(1200).clamp(280, 4000),
        })
    }
}
