//! Who is calling, and what they may do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use dunlin_api::{ApiError, ErrorKind, Role, Token, TokenInfo, user_name};
use nix::unistd::{Uid, geteuid};
use serde::{Deserialize, Serialize};
use tokio::net::unix::UCred;

use crate::engine::Engine;
use crate::store::JobRow;

/// With the peer token: the caller for whom another of the cluster's processes asks.
pub(crate) const ON_BEHALF_HEADER: &str = "dunlin-for";

/// What a connection says of its other end. Every request has it as an extension.
#[derive(Clone)]
pub(crate) enum Peer {
    Socket(Caller),
    /// Whether it has shown a token that holds.
    Network(Arc<AtomicBool>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Caller {
    /// Empty for a worker's token.
    pub(crate) user: String,
    pub(crate) gid: Option<u32>,
    pub(crate) role: Role,
    /// Its id.
    pub(crate) token: Option<u64>,
    /// How many of the cluster's processes have passed the request on.
    pub(crate) hops: u8,
    #[serde(skip)]
    pub(crate) is_local: bool,
}

impl Caller {
    /// `own_user` spares the usual caller a look-up.
    pub(crate) fn on_socket(peer: UCred, own_user: &str) -> Self {
        let uid = Uid::from_raw(peer.uid());
        Self {
            user: if uid == geteuid() { own_user.into() } else { user_name(uid) },
            gid: Some(peer.gid()),
            role: if uid == geteuid() || uid.is_root() { Role::Admin } else { Role::User },
            token: None,
            hops: 0,
            is_local: true,
        }
    }

    pub(crate) async fn identify(
        peer: Peer,
        headers: &HeaderMap,
        engine: &Engine,
        peer_token: Option<&Token>,
    ) -> Result<Self, ApiError> {
        let is_known = match peer {
            Peer::Socket(caller) => return Ok(caller),
            Peer::Network(is_known) => is_known,
        };
        let token = bearer_token(headers)?;
        let caller = if peer_token.is_some_and(|ours| ours.hash() == token.hash()) {
            let on_behalf =
                headers.get(ON_BEHALF_HEADER).map(|it| serde_urlencoded::from_bytes(it.as_bytes()));
            let on_behalf =
                on_behalf.transpose().map_err(|error| ErrorKind::Invalid.because(error))?;
            on_behalf.unwrap_or(Self::remote(Role::Worker, None, None))
        } else {
            let info = valid(engine.peek(move |state| Ok(state.store.token(&token)?)).await?)?;
            Self::remote(info.role, info.user, Some(info.id))
        };
        is_known.store(true, Ordering::Relaxed);
        Ok(caller)
    }

    fn remote(role: Role, user: Option<String>, token: Option<u64>) -> Self {
        Self { user: user.unwrap_or_default(), gid: None, role, token, hops: 0, is_local: false }
    }

    pub(crate) fn must_be_a_person(&self) -> Result<(), ApiError> {
        let complaint =
            "a worker's token only joins a worker; use one from `dunlin token create --user NAME`";
        allowed(self.role != Role::Worker, || complaint.into())
    }

    /// Of those on the socket, only the server's own can be.
    pub(crate) fn must_be_a_worker(&self) -> Result<(), ApiError> {
        let complaint =
            "only a worker's token joins a worker; use one from `dunlin token create --worker`";
        allowed(self.role == if self.is_local { Role::Admin } else { Role::Worker }, || {
            complaint.into()
        })
    }

    pub(crate) fn must_administer(&self) -> Result<(), ApiError> {
        allowed(self.role == Role::Admin, || "only an administrator may do that".into())
    }

    pub(crate) fn must_own(&self, job: &JobRow) -> Result<(), ApiError> {
        allowed(self.role == Role::Admin || self.user == job.owner, || {
            format!(
                "job {} belongs to {}; only its owner and administrators may do that",
                job.id, job.owner
            )
        })
    }
}

pub(crate) fn valid(token: Option<TokenInfo>) -> Result<TokenInfo, ApiError> {
    match token {
        None => Err(ErrorKind::Unauthorized.because("this cluster does not know that token")),
        Some(TokenInfo { id, revoked: Some(_), .. }) => {
            Err(ErrorKind::Unauthorized.because(format!("token {id} has been revoked")))
        }
        Some(token) => Ok(token),
    }
}

fn bearer_token(headers: &HeaderMap) -> Result<Token, ApiError> {
    let words = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    match words {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token.parse(),
        _ => Err(ErrorKind::Unauthorized
            .because("there is no token; send `Authorization: Bearer TOKEN`")),
    }
}

fn allowed(is_allowed: bool, complaint: impl FnOnce() -> String) -> Result<(), ApiError> {
    if is_allowed { Ok(()) } else { Err(ErrorKind::Forbidden.because(complaint())) }
}
