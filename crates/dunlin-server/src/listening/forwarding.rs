//! Passing a request on to the process that can serve it, so that a client may ask any of them.

use std::collections::HashMap;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use dunlin_api::tls::SERVER_NAME;
use dunlin_api::tunnel::Line;
use dunlin_api::{ApiError, ClientError, ErrorKind, HttpSender, Token, dial_http};
use hyper::upgrade::OnUpgrade;
use tokio::io::{AsyncWriteExt, copy_bidirectional};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::caller::{Caller, ON_BEHALF_HEADER};
use crate::rejection::Rejection;
use crate::routes::switch;

/// From a standby to the server, and on to a dispatcher.
const MAX_HOPS: u8 = 2;
const FAREWELL_PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Forwarder {
    token: Token,
    peers: Mutex<HashMap<String, HttpSender>>,
}

impl Forwarder {
    pub(crate) fn new(token: Token) -> Self {
        Self { token, peers: Mutex::default() }
    }

    /// Tries `next` first. It names whom to ask only if it has changed nothing.
    pub(crate) async fn serve(
        &self,
        caller: Caller,
        parts: Parts,
        body: Bytes,
        next: Next,
    ) -> Response {
        let response = next.run(Request::from_parts(parts.clone(), body.clone().into())).await;
        let server = response.extensions().get::<ApiError>().and_then(|error| error.server.clone());
        let Some(address) = server.filter(|_| caller.hops < MAX_HOPS) else { return response };
        let caller = Caller { hops: caller.hops + 1, ..caller };
        self.forward(&address, &caller, parts, body).await.unwrap_or_else(|error| {
            let message = format!("{address} must serve this, and can't: {error}");
            Rejection(ErrorKind::Elsewhere.because(message)).into_response()
        })
    }

    async fn forward(
        &self,
        address: &str,
        caller: &Caller,
        parts: Parts,
        body: Bytes,
    ) -> anyhow::Result<Response> {
        let target = parts.uri.path_and_query().map_or("/", |target| target.as_str());
        if let Some(upgrade) = parts.extensions.get::<OnUpgrade>().cloned() {
            let line = Line::remote(address, &self.token).await?;
            let line = line.with_header(ON_BEHALF_HEADER, &serde_urlencoded::to_string(caller)?);
            return match line.upgrade(target, body.into()).await {
                Ok(mut far) => Ok(switch(upgrade, async move |mut near| {
                    copy_bidirectional(&mut near, &mut far).await.ok();
                    // This tells the server that it is not we who have gone.
                    timeout(FAREWELL_PATIENCE, far.shutdown()).await.ok();
                })),
                Err(ClientError::Api(refusal)) if refusal.kind != ErrorKind::Stopping => {
                    Ok(Rejection(refusal).into_response())
                }
                Err(error) => Err(error.into()),
            };
        }
        let mut request = Request::builder()
            .method(parts.method)
            .uri(format!("https://{SERVER_NAME}{target}"))
            .header(AUTHORIZATION, self.token.as_bearer())
            .header(ON_BEHALF_HEADER, serde_urlencoded::to_string(caller)?);
        for (name, value) in
            parts.headers.iter().filter(|(name, _)| [CONTENT_TYPE, USER_AGENT].contains(name))
        {
            request = request.header(name, value);
        }
        let response = self.peer(address).await?.send_request(request.body(body.into())?).await?;
        let response = response.map(Body::new);
        // If it is stopping, we are not, and the caller should ask again.
        if response.status() == StatusCode::SERVICE_UNAVAILABLE {
            let refusal = axum::body::to_bytes(response.into_body(), 1 << 16).await?;
            return Err(serde_json::from_slice::<ApiError>(&refusal)?.into());
        }
        Ok(response)
    }

    async fn peer(&self, address: &str) -> std::io::Result<HttpSender> {
        let mut peers = self.peers.lock().await;
        peers.retain(|_, peer| !peer.is_closed());
        if let Some(peer) = peers.get(address) {
            return Ok(peer.clone());
        }
        drop(peers);
        let peer = dial_http(address, &self.token).await?;
        self.peers.lock().await.insert(address.into(), peer.clone());
        Ok(peer)
    }
}
