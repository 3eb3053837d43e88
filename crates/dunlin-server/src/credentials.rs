//! The cluster's certificate, and the tokens that vouch for it.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use dunlin_api::tls::{HTTP_1, HTTP_2, SERVER_NAME, provider};
use dunlin_api::{ApiError, ErrorKind, NewToken, Revocation, Role, Token, TokenInfo, wall_clock};
use dunlin_core::ServerSettings;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use crate::caller::Caller;
use crate::state::{Fault, State};
use crate::store::{self, Credentials, Store};

const MAX_NAME_BYTES: usize = 255;
const MAX_NOTE_BYTES: usize = 1000;

/// They are made when they are first needed.
pub(crate) fn credentials(store: &Store) -> Result<Credentials, Fault> {
    if store.credentials()?.is_none() {
        let made = rcgen::generate_simple_self_signed([SERVER_NAME.into()]);
        let made = made.map_err(|error| ErrorKind::Other.because(error))?;
        store.offer_credentials(&Credentials {
            certificate: made.cert.pem(),
            key: made.signing_key.serialize_pem(),
            peer_token: Token::generate(made.cert.der())?,
        })?;
    }
    Ok(store.credentials()?.ok_or(store::Error::damaged("it has no credentials"))?)
}

impl State {
    pub(crate) fn create_token(
        &self,
        caller: &Caller,
        mut new: NewToken,
    ) -> Result<TokenInfo, Fault> {
        if new.role == Role::Admin {
            new.user.get_or_insert_with(|| caller.user.clone());
        }
        check(&new)?;
        let token = self.issue_token(&new)?;
        let info =
            self.store.token(&token)?.ok_or(store::Error::damaged("a token was not kept"))?;
        Ok(TokenInfo { token: Some(token.reveal()), ..info })
    }

    pub(crate) fn issue_token(&self, new: &NewToken) -> Result<Token, Fault> {
        let certificate =
            CertificateDer::from_pem_slice(credentials(&self.store)?.certificate.as_bytes());
        let token = Token::generate(&certificate.map_err(store::Error::damaged)?)?;
        self.store.add_token(&token, new, wall_clock())?;
        Ok(token)
    }

    pub(crate) fn revoke_token(
        &mut self,
        Revocation { token }: Revocation,
    ) -> Result<TokenInfo, Fault> {
        let find = |store: &Store| {
            let found = match (token.parse(), token.parse()) {
                (Ok(id), _) => store.token_by_id(id)?,
                (_, Ok(token)) => store.token(&token)?,
                _ => None,
            };
            let complaint = "there is no such token; `dunlin token list` shows their ids";
            found.ok_or_else(|| Fault::from(ErrorKind::NotFound.because(complaint)))
        };
        self.store.revoke_token(find(&self.store)?.id, wall_clock())?;
        self.drop_revoked_links()?;
        find(&self.store)
    }
}

fn check(NewToken { role, user, note }: &NewToken) -> Result<(), ApiError> {
    let is_name = |name: &str| {
        (1..=MAX_NAME_BYTES).contains(&name.len())
            && name != "*"
            && !name.contains(|c: char| c.is_whitespace() || c.is_control() || c == '/' || c == ':')
    };
    let complaint = match (role, user) {
        (Role::Worker, Some(_)) => "a worker's token has no user".into(),
        (Role::User, None) => "a user's token needs the user's name".into(),
        (_, Some(user)) if !is_name(user) => format!("{user:?} can't be the name of an account"),
        _ if note.as_ref().is_some_and(|note| note.len() > MAX_NOTE_BYTES) => {
            format!("a note can have at most {MAX_NOTE_BYTES} bytes")
        }
        _ => return Ok(()),
    };
    Err(ErrorKind::Invalid.because(complaint))
}

pub(crate) fn acceptor(
    credentials: &Credentials,
    settings: &ServerSettings,
) -> anyhow::Result<TlsAcceptor> {
    let builder = ServerConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()?;
    let own = certified(credentials.certificate.as_bytes(), credentials.key.as_bytes())?;
    let read = |path: &Path| {
        std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let operators = match (&settings.certificate, &settings.key) {
        (None, None) => own.clone(),
        (Some(chain), Some(key)) => certified(&read(chain)?, &read(key)?).context(
            "server.certificate and server.key must be a certificate and its key, in PEM",
        )?,
        _ => bail!("set both server.certificate and server.key, or neither"),
    };
    let mut config =
        builder.with_no_client_auth().with_cert_resolver(Arc::new(ByName { own, operators }));
    // Over HTTP/2, curl can miss a refusal that comes before it has sent its whole request.
    config.alpn_protocols = vec![HTTP_1.into(), HTTP_2.into()];
    Ok(Arc::new(config).into())
}

fn certified(chain: &[u8], key: &[u8]) -> anyhow::Result<Arc<CertifiedKey>> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>()?;
    Ok(CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(key)?, &provider())?.into())
}

/// Our own clients ask for the cluster's certificate, so tokens outlive the operator's.
#[derive(Debug)]
struct ByName {
    own: Arc<CertifiedKey>,
    operators: Arc<CertifiedKey>,
}

impl ResolvesServerCert for ByName {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        Some(
            if hello.server_name() == Some(SERVER_NAME) { &self.own } else { &self.operators }
                .clone(),
        )
    }
}
