//! Tokens, which say who a remote caller is, and which server it can trust.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ApiError, ErrorKind};

const PREFIX: &str = "dunlin_";
const FINGERPRINT_BYTES: usize = 32;
/// With the fingerprint, a multiple of three, so that every character counts in full.
const SECRET_BYTES: usize = 34;

/// The SHA-256 of the cluster's certificate, and then a secret.
#[derive(Clone, PartialEq, Eq)]
pub struct Token([u8; FINGERPRINT_BYTES + SECRET_BYTES]);

impl Token {
    pub fn generate(certificate: &[u8]) -> Result<Self, ApiError> {
        let random = generate::<[u8; 64]>(&SystemRandom::new());
        let random =
            random.map_err(|_| ErrorKind::Other.because("the system gives no randomness"))?;
        let mut token = Self([0; _]);
        token.0[..FINGERPRINT_BYTES].copy_from_slice(digest(&SHA256, certificate).as_ref());
        token.0[FINGERPRINT_BYTES..].copy_from_slice(&random.expose()[..SECRET_BYTES]);
        Ok(token)
    }

    pub(crate) fn vouches_for(&self, certificate: &[u8]) -> bool {
        digest(&SHA256, certificate).as_ref() == &self.0[..FINGERPRINT_BYTES]
    }

    /// All that is stored. The secret is random, so a quick hash is enough.
    pub fn hash(&self) -> String {
        BASE64.encode(digest(&SHA256, &self.0))
    }

    pub fn reveal(&self) -> String {
        format!("{PREFIX}{}", BASE64.encode(self.0))
    }

    /// For the `Authorization` header.
    pub fn as_bearer(&self) -> String {
        format!("Bearer {}", self.reveal())
    }
}

impl FromStr for Token {
    type Err = ApiError;

    fn from_str(text: &str) -> Result<Self, ApiError> {
        let bytes = text.trim().strip_prefix(PREFIX).and_then(|it| BASE64.decode(it).ok());
        bytes.and_then(|bytes| bytes.try_into().ok()).map(Self).ok_or_else(|| {
            ErrorKind::Unauthorized
                .because("that is not a whole token, as `dunlin token create` prints it")
        })
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(…)")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Runs jobs as one user, and sees the queue.
    User,
    /// Also has every job, the workers, the tokens and the store.
    Admin,
    /// Joins as a worker, and nothing else.
    Worker,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub role: Role,
    /// Whose jobs it submits. A worker's has none, and an administrator's defaults to the caller.
    pub user: Option<String>,
    /// To tell it by in the list.
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TokenInfo {
    pub id: u64,
    pub role: Role,
    pub user: Option<String>,
    pub note: Option<String>,
    pub created: Timestamp,
    pub revoked: Option<Timestamp>,
    /// Only in the answer that creates it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Revocation {
    /// Its id, or the token itself.
    pub token: String,
}
