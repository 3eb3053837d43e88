//! A connection to something inside a running attempt: a terminal, or a port.
//!
//! The client and the worker each upgrade a connection of their own to the server, which joins the
//! two. So a worker still only dials out, and a tunnel that stalls holds up nothing else.

use std::io;

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::client::conn::http1;
use hyper::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE, HOST, UPGRADE, USER_AGENT};
use hyper::upgrade::Upgraded;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use utoipa::ToSchema;

use crate::client::connection::local_stream;
use crate::client::json;
use crate::protocol::wire;
use crate::{AGENT, ClientError, ErrorKind, Home, Token, tls};

/// What a connection is upgraded to.
pub const PROTOCOL: &str = "dunlin-tunnel";

pub type Pipe = TokioIo<Upgraded>;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Tunnel {
    /// It can be left out if only one is running.
    pub task: Option<u64>,
    #[serde(flatten)]
    pub to: End,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "to", rename_all = "lowercase")]
pub enum End {
    /// One that exists. The job's own has the key 0, and the answer waits until that has started.
    Terminal {
        #[serde(default)]
        key: u64,
    },
    /// A new terminal with a key of the caller's choice, and a command on it: by default, the job's `SHELL`.
    Shell {
        key: u64,
        #[serde(default)]
        command: Vec<String>,
        terminal: Terminal,
        /// For `TERM`.
        #[serde(default)]
        term: String,
    },
    /// One that a process of the task listens on. With `probe`, nothing connects to it.
    Port {
        port: u16,
        #[serde(default)]
        probe: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Terminal {
    pub rows: u16,
    pub columns: u16,
    /// Whether it shows what is typed, and turns each line feed that is written into CR LF.
    pub echo: bool,
    pub crlf: bool,
}

impl From<Terminal> for wire::Terminal {
    fn from(Terminal { rows, columns, echo, crlf }: Terminal) -> Self {
        Self { rows: rows.into(), columns: columns.into(), echo, crlf }
    }
}

/// What goes over a tunnel to a terminal: a byte for its kind, two for the length, and the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    Data(Vec<u8>),
    Resize {
        rows: u16,
        columns: u16,
    },
    /// For the process group in the foreground: SIGINT, SIGQUIT or SIGTSTP.
    Signal(u8),
    /// The last: the status that a shell would give and, if the command could not start, why not.
    Exit(u8, String),
}

impl Frame {
    pub const MAX_DATA_BYTES: usize = 16 << 10;

    pub async fn write(&self, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let (kind, body) = match self {
            Self::Data(bytes) => (0, bytes.clone()),
            Self::Resize { rows, columns } => {
                (1, [rows.to_be_bytes(), columns.to_be_bytes()].concat())
            }
            Self::Signal(number) => (2, vec![*number]),
            Self::Exit(status, cause) => {
                (3, [*status].into_iter().chain(cause.bytes().take(Self::MAX_DATA_BYTES)).collect())
            }
        };
        to.write_all(&[&[kind][..], &(body.len() as u16).to_be_bytes(), &body].concat()).await?;
        to.flush().await
    }

    /// It passes over kinds that are newer than we are.
    pub async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        loop {
            let kind = from.read_u8().await?;
            let mut body = vec![0; from.read_u16().await?.into()];
            from.read_exact(&mut body).await?;
            return Ok(match (kind, &body[..]) {
                (0, _) => Self::Data(body),
                (1, &[a, b, c, d]) => Self::Resize {
                    rows: u16::from_be_bytes([a, b]),
                    columns: u16::from_be_bytes([c, d]),
                },
                (2, &[number]) => Self::Signal(number),
                (3, [status, cause @ ..]) => {
                    Self::Exit(*status, String::from_utf8_lossy(cause).into())
                }
                _ => continue,
            });
        }
    }
}

/// A new connection to a server, for one tunnel.
pub struct Line {
    sender: http1::SendRequest<Full<Bytes>>,
    request: hyper::http::request::Builder,
}

impl Line {
    pub async fn local(home: &Home) -> io::Result<Self> {
        Self::over(local_stream(home).await?.0).await
    }

    pub async fn remote(address: &str, token: &Token) -> io::Result<Self> {
        let line = Self::over(tls::dial(address, token, tls::HTTP_1).await?).await?;
        Ok(line.with_header(AUTHORIZATION.as_str(), &token.as_bearer()))
    }

    pub fn with_header(self, name: &str, value: &str) -> Self {
        Self { request: self.request.header(name, value), ..self }
    }

    pub async fn upgrade(mut self, path: &str, body: Vec<u8>) -> Result<Pipe, ClientError> {
        let request = self
            .request
            .uri(path)
            .body(body.into())
            .map_err(|it| ErrorKind::Invalid.because(it))?;
        let response = self.sender.send_request(request).await?;
        match response.status() {
            StatusCode::SWITCHING_PROTOCOLS => {
                Ok(TokioIo::new(hyper::upgrade::on(response).await?))
            }
            _ => Err(ClientError::Api(json(response).await?)),
        }
    }

    async fn over(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> io::Result<Self> {
        let (sender, connection) =
            http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
        tokio::spawn(connection.with_upgrades());
        let request = Request::post("/")
            .header(HOST, tls::SERVER_NAME)
            .header(USER_AGENT, AGENT)
            .header(CONTENT_TYPE, "application/json")
            .header(CONNECTION, "upgrade")
            .header(UPGRADE, PROTOCOL);
        Ok(Self { sender, request })
    }
}
