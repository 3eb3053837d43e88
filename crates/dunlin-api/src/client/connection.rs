//! One HTTP connection to a server: on its socket, or over the network.

use std::io;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::{http1, http2};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, USER_AGENT};
use hyper::{Method, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::UnixStream;

use crate::{AGENT, ClientError, ErrorKind, Home, Token, tls};

/// A request can be held for long, so pings tell a server that is frozen from one that waits.
const PING_PERIOD: Duration = Duration::from_secs(2);
const PING_PATIENCE: Duration = Duration::from_secs(8);

/// Its clones share one connection.
pub type HttpSender = http2::SendRequest<Full<Bytes>>;

/// It fails as [`tls::dial`] does.
pub async fn dial_http(address: &str, token: &Token) -> io::Result<HttpSender> {
    let (sender, connection) = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_PERIOD)
        .keep_alive_timeout(PING_PATIENCE)
        .handshake(TokioIo::new(tls::dial(address, token, tls::HTTP_2).await?))
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(connection);
    Ok(sender)
}

/// With the server's pid, as our own namespace numbers it, which may be not at all.
pub(crate) async fn local_stream(home: &Home) -> io::Result<(UnixStream, Option<i32>)> {
    let stream = UnixStream::connect(&home.socket()?.path).await?;
    // Whoever listens is about to be sent our environment.
    let peer = stream.peer_cred()?;
    if ![0, nix::unistd::geteuid().as_raw()].contains(&peer.uid()) {
        let complaint = format!("the server there belongs to another user (uid {})", peer.uid());
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, complaint));
    }
    Ok((stream, peer.pid()))
}

#[derive(Debug)]
pub(crate) enum Connection {
    Local(http1::SendRequest<Full<Bytes>>),
    Remote(HttpSender, Token),
}

impl Connection {
    pub(crate) async fn local(home: &Home) -> io::Result<(Self, Option<i32>)> {
        let (stream, pid) = local_stream(home).await?;
        let (sender, connection) =
            http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
        tokio::spawn(connection);
        Ok((Self::Local(sender), pid))
    }

    pub(crate) async fn remote(address: &str, token: &Token) -> io::Result<Self> {
        Ok(Self::Remote(dial_http(address, token).await?, token.clone()))
    }

    pub(crate) async fn send(
        &mut self,
        method: Method,
        target: &str,
        body: Vec<u8>,
    ) -> Result<Response<Incoming>, ClientError> {
        let request = Request::builder()
            .method(method)
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, AGENT);
        let request = match self {
            Self::Local(_) => request.uri(target).header(HOST, "dunlin"),
            Self::Remote(_, token) => request
                .uri(format!("https://{}{target}", tls::SERVER_NAME))
                .header(AUTHORIZATION, token.as_bearer()),
        };
        let request =
            request.body(Full::from(body)).map_err(|error| ErrorKind::Invalid.because(error))?;
        Ok(match self {
            Self::Local(sender) => {
                sender.ready().await?;
                sender.send_request(request).await?
            }
            Self::Remote(sender, _) => sender.send_request(request).await?,
        })
    }
}
