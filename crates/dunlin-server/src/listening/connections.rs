//! Accepting connections, on sockets and over TLS, and serving HTTP on each.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use dunlin_api::tls;
use hyper::Request;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::caller::{Caller, Peer};

/// How long a stranger may hold a connection without showing a token.
const STRANGER_PATIENCE: Duration = Duration::from_secs(10);
/// After `accept` fails, as when there is no file descriptor left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(crate) struct Connections {
    app: Router,
    /// Each open connection has a receiver.
    closing: watch::Sender<bool>,
}

impl Connections {
    pub(crate) fn new(app: Router) -> Self {
        Self { app, closing: watch::Sender::new(false) }
    }

    pub(crate) async fn accept_on_socket(self, listener: UnixListener, own_user: String) {
        loop {
            let (stream, _) = next(|| listener.accept()).await;
            if let Ok(peer) = stream.peer_cred() {
                let peer = Peer::Socket(Caller::on_socket(peer, &own_user));
                tokio::spawn(self.clone().serve(stream, peer));
            }
        }
    }

    pub(crate) async fn accept_on_network(self, listener: TcpListener, acceptor: TlsAcceptor) {
        loop {
            let (stream, _) = next(|| listener.accept()).await;
            let (this, acceptor, is_known) =
                (self.clone(), acceptor.clone(), Arc::<AtomicBool>::default());
            let peer = Peer::Network(is_known.clone());
            let served = async move {
                tls::tune(&stream)?;
                this.serve(acceptor.accept(stream).await?, peer).await;
                io::Result::Ok(())
            };
            let outstayed = async move {
                sleep(STRANGER_PATIENCE).await;
                !is_known.load(Ordering::Relaxed)
            };
            tokio::spawn(async {
                tokio::select! { _ = served => {}, true = outstayed => {} }
            });
        }
    }

    /// In plain HTTP. None shows a token, so each is cut off in time.
    pub(crate) async fn accept_strangers(self, listener: TcpListener) {
        loop {
            let (stream, _) = next(|| listener.accept()).await;
            tokio::spawn(timeout(
                STRANGER_PATIENCE,
                self.clone().serve(stream, Peer::Network(Arc::default())),
            ));
        }
    }

    /// Returns once the answers that are on their way have left.
    pub(crate) async fn close(&self) {
        self.closing.send_replace(true);
        self.closing.closed().await;
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, peer: Peer) {
        let service = service_fn(|mut request: Request<_>| {
            request.extensions_mut().insert(peer.clone());
            self.app.clone().oneshot(request)
        });
        let (http, mut closing) =
            (auto::Builder::new(TokioExecutor::new()), self.closing.subscribe());
        let mut connection =
            std::pin::pin!(http.serve_connection_with_upgrades(TokioIo::new(stream), service));
        tokio::select! {
            _ = connection.as_mut() => return,
            _ = closing.wait_for(|closing| *closing) => connection.as_mut().graceful_shutdown(),
        }
        connection.await.ok();
    }
}

async fn next<T, F: Future<Output = io::Result<T>>>(accept: impl Fn() -> F) -> T {
    loop {
        match accept().await {
            Ok(accepted) => return accepted,
            Err(error) => tracing::warn!("cannot accept a connection: {error}"),
        }
        sleep(ACCEPT_PAUSE).await;
    }
}
