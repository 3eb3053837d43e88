//! Reaching a server over the network, and trusting it by the token alone.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::Token;

/// The name in the cluster's own certificate. Whoever asks for another gets the operator's.
pub const SERVER_NAME: &str = "dunlin.invalid";
/// Versions of HTTP, as TLS names them.
pub const HTTP_1: &[u8] = b"http/1.1";
pub const HTTP_2: &[u8] = b"h2";
/// A frozen server's kernel still accepts connections.
const DIAL_PATIENCE: Duration = Duration::from_secs(3);
/// For a peer that no longer acknowledges anything.
const DEAD_AFTER: Duration = Duration::from_secs(20);

/// The error is [`PermissionDenied`](io::ErrorKind::PermissionDenied) if the token doesn't vouch
/// for whoever answers, which is then sent nothing.
pub async fn dial(
    address: &str,
    token: &Token,
    version: &[u8],
) -> io::Result<TlsStream<TcpStream>> {
    let algorithms = provider().signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider().into())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(io::Error::other)?;
    let pin = Arc::new(Pin { token: token.clone(), algorithms });
    let mut config =
        builder.dangerous().with_custom_certificate_verifier(pin).with_no_client_auth();
    config.alpn_protocols = vec![version.into()];
    let handshake = async {
        let stream = TcpStream::connect(address).await?;
        tune(&stream)?;
        let name = ServerName::try_from(SERVER_NAME).map_err(io::Error::other)?;
        TlsConnector::from(Arc::new(config)).connect(name, stream).await
    };
    let timed_out = |_| io::Error::new(io::ErrorKind::TimedOut, "it does not answer");
    tokio::time::timeout(DIAL_PATIENCE, handshake).await.map_err(timed_out)?.map_err(|error| {
        match error.get_ref().and_then(|it| it.downcast_ref()) {
            Some(Error::InvalidCertificate(_)) => io::Error::new(
                io::ErrorKind::PermissionDenied,
                "the token does not vouch for its certificate, so it is another cluster, or an impostor",
            ),
            _ => error,
        }
    })
}

#[expect(deprecated, reason = "it has no post-quantum key exchange, as docs/security.md says")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// For both ends of every connection.
pub fn tune(stream: &TcpStream) -> io::Result<()> {
    let socket = SockRef::from(stream);
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_user_timeout(Some(DEAD_AFTER))?;
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(DEAD_AFTER / 2).with_interval(DEAD_AFTER / 4),
    )
}

/// Accepts one certificate, whatever the address or the date.
#[derive(Debug)]
struct Pin {
    token: Token,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pin {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_ours = self.token.vouches_for(certificate);
        is_ours.then(ServerCertVerified::assertion).ok_or(CertificateError::UnknownIssuer.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
