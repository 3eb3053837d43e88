//! The cluster's certificate, and the TLS that presents it.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use dunlin_api::tls::{HTTP_1, HTTP_2, SERVER_NAME, provider};
use dunlin_api::{ErrorKind, Token};
use dunlin_core::ServerSettings;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use crate::state::Fault;
use crate::store::{self, Credentials, Store};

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
