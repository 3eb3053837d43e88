//! A method for each route of the HTTP API.

pub(crate) mod connection;

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use dunlin_core::JobId;
use dunlin_core::net::Declaration;
use http_body_util::BodyExt;
use hyper::body::{Bytes, Incoming};
use hyper::{Method, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::connection::Connection;
use crate::tunnel::{Line, Pipe, Tunnel};
use crate::{
    AddPoolQuery, ApiError, Attempt, AttemptsQuery, Credits, Declared, Drain, ErrorKind, Home,
    Identity, Interrupt, Job, JobQuery, JobRef, ListQuery, Network, NewToken, OutputQuery,
    PoolInfo, PoolRemoval, PoolTerms, QueuePage, QueueQuery, Quote, Report, ReportQuery, Restart,
    Retry, Revocation, Status, Stop, Submission, TasksPage, TasksQuery, TimeLimit, Timeline,
    TimelineQuery, Token, TokenInfo, UserInfo, Why,
};

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    Api(#[from] ApiError),
    /// The request may or may not have been carried out.
    #[error("lost the connection to the server")]
    Lost(#[from] hyper::Error),
    #[error("cannot understand the server's answer")]
    Garbled(#[from] serde_json::Error),
}

type Answer<T> = Result<T, ClientError>;

#[derive(Debug)]
pub struct Client {
    connection: Connection,
    endpoint: Endpoint,
    /// If it is on this machine, and our pid namespace has it.
    pub server_pid: Option<i32>,
}

#[derive(Debug)]
enum Endpoint {
    Socket(Home),
    Network(String, Token),
}

/// A file on its way. Read it to the end before the next request.
#[derive(Debug)]
pub struct Download {
    body: Incoming,
    /// Where in the file it begins, if the server says.
    pub offset: Option<u64>,
}

impl Download {
    fn new(response: Response<Incoming>) -> Self {
        let offset = response.headers().get(OutputQuery::OFFSET_HEADER);
        Self {
            offset: offset.and_then(|it| it.to_str().ok()?.parse().ok()),
            body: response.into_body(),
        }
    }

    pub async fn next_chunk(&mut self) -> Answer<Option<Bytes>> {
        let frame = self.body.frame().await.transpose()?;
        Ok(frame.and_then(|frame| frame.into_data().ok()))
    }
}

impl Client {
    pub async fn connect(home: &Home) -> io::Result<Self> {
        let (connection, server_pid) = Connection::local(home).await?;
        Ok(Self { connection, endpoint: Endpoint::Socket(home.clone()), server_pid })
    }

    /// It fails as [`tls::dial`](crate::tls::dial) does.
    pub async fn dial(address: &str, token: &Token) -> io::Result<Self> {
        let endpoint = Endpoint::Network(address.into(), token.clone());
        Ok(Self {
            connection: Connection::remote(address, token).await?,
            endpoint,
            server_pid: None,
        })
    }

    /// Answers when the job has ended, or after `wait`.
    pub async fn submit(&mut self, submission: &Submission, wait: Duration) -> Answer<Job> {
        let target = with_query("/v1/jobs", JobQuery { wait: Some(wait.as_secs_f64()) })?;
        self.call(Method::POST, &target, submission).await
    }

    pub async fn quote(&mut self, submission: &Submission) -> Answer<Quote> {
        self.call(Method::POST, "/v1/quote", submission).await
    }

    pub async fn credits(&mut self) -> Answer<Credits> {
        self.get("/v1/credits", ()).await
    }

    pub async fn list(&mut self, query: ListQuery) -> Answer<Vec<Job>> {
        self.get("/v1/jobs", query).await
    }

    /// Answers when the job has ended, or after `wait`.
    pub async fn job(&mut self, job: JobRef, wait: Duration) -> Answer<Job> {
        self.get(&format!("/v1/jobs/{job}"), JobQuery { wait: Some(wait.as_secs_f64()) }).await
    }

    pub async fn why(&mut self, job: JobRef) -> Answer<Why> {
        self.get(&format!("/v1/jobs/{job}/why"), ()).await
    }

    pub async fn attempts(&mut self, job: JobId, query: AttemptsQuery) -> Answer<Vec<Attempt>> {
        self.get(&format!("/v1/jobs/{job}/attempts"), query).await
    }

    pub async fn output(&mut self, job: JobId, query: OutputQuery) -> Answer<Download> {
        let target = with_query(&format!("/v1/jobs/{job}/output"), query)?;
        self.send(Method::GET, &target, Vec::new()).await.map(Download::new)
    }

    /// On a connection of its own.
    pub async fn tunnel(&mut self, job: JobId, tunnel: &Tunnel) -> Answer<Pipe> {
        let line = match &self.endpoint {
            Endpoint::Socket(home) => Line::local(home).await,
            Endpoint::Network(address, token) => Line::remote(address, token).await,
        };
        let line = line.map_err(|error| ErrorKind::Elsewhere.because(error))?;
        line.upgrade(&format!("/v1/jobs/{job}/tunnel"), serde_json::to_vec(tunnel)?).await
    }

    pub async fn cancel(&mut self, job: JobRef) -> Answer<Job> {
        self.call(Method::POST, &format!("/v1/jobs/{job}/cancel"), ()).await
    }

    pub async fn tasks(&mut self, query: &TasksQuery) -> Answer<TasksPage> {
        self.get("/v1/tasks", query).await
    }

    pub async fn interrupt(&mut self, job: JobRef, interrupt: &Interrupt) -> Answer<Job> {
        self.call(Method::POST, &format!("/v1/jobs/{job}/interrupt"), interrupt).await
    }

    pub async fn retry(&mut self, job: JobRef, retry: Retry) -> Answer<Job> {
        self.call(Method::POST, &format!("/v1/jobs/{job}/retry"), retry).await
    }

    pub async fn set_suspended(&mut self, job: JobRef, suspended: bool) -> Answer<Job> {
        let verb = if suspended { "suspend" } else { "resume" };
        self.call(Method::POST, &format!("/v1/jobs/{job}/{verb}"), ()).await
    }

    pub async fn set_time_limit(&mut self, job: JobId, time_limit: f64) -> Answer<Job> {
        let target = format!("/v1/jobs/{job}/time-limit");
        self.call(Method::PUT, &target, TimeLimit { time_limit }).await
    }

    pub async fn status(&mut self) -> Answer<Status> {
        self.get("/v1/status", ()).await
    }

    pub async fn identity(&mut self) -> Answer<Identity> {
        self.get("/v1/me", ()).await
    }

    pub async fn users(&mut self) -> Answer<Vec<UserInfo>> {
        self.get("/v1/users", ()).await
    }

    pub async fn queue(&mut self, query: &QueueQuery) -> Answer<QueuePage> {
        self.get("/v1/queue", query).await
    }

    pub async fn timeline(&mut self, query: &TimelineQuery) -> Answer<Timeline> {
        self.get("/v1/timeline", query).await
    }

    pub async fn settings(&mut self) -> Answer<BTreeMap<String, String>> {
        self.get("/v1/settings", ()).await
    }

    pub async fn report(&mut self, query: ReportQuery) -> Answer<Report> {
        self.get("/v1/report", query).await
    }

    pub async fn network(&mut self) -> Answer<Network> {
        self.get("/v1/net", ()).await
    }

    pub async fn declare(&mut self, declaration: &Declaration) -> Answer<Declared> {
        self.call(Method::PUT, "/v1/net/declaration", declaration).await
    }

    pub async fn pools(&mut self) -> Answer<Vec<PoolInfo>> {
        self.get("/v1/pools", ()).await
    }

    pub async fn add_pool(&mut self, terms: &PoolTerms, query: AddPoolQuery) -> Answer<PoolInfo> {
        self.call(Method::POST, &with_query("/v1/pools", query)?, terms).await
    }

    pub async fn remove_pool(&mut self, removal: &PoolRemoval) -> Answer<()> {
        self.call(Method::POST, "/v1/pools/remove", removal).await
    }

    pub async fn stop(&mut self, stop: Stop) -> Answer<()> {
        self.call(Method::POST, "/v1/stop", stop).await
    }

    pub async fn drain(&mut self, drain: &Drain) -> Answer<()> {
        self.call(Method::POST, "/v1/drain", drain).await
    }

    pub async fn restart(&mut self, restart: &Restart) -> Answer<()> {
        self.call(Method::POST, "/v1/restart", restart).await
    }

    pub async fn create_token(&mut self, token: &NewToken) -> Answer<TokenInfo> {
        self.call(Method::POST, "/v1/tokens", token).await
    }

    pub async fn tokens(&mut self) -> Answer<Vec<TokenInfo>> {
        self.get("/v1/tokens", ()).await
    }

    pub async fn revoke_token(&mut self, revocation: &Revocation) -> Answer<TokenInfo> {
        self.call(Method::POST, "/v1/tokens/revoke", revocation).await
    }

    pub async fn backup(&mut self) -> Answer<Download> {
        self.send(Method::GET, "/v1/backup", Vec::new()).await.map(Download::new)
    }

    async fn get<T: DeserializeOwned>(&mut self, path: &str, query: impl Serialize) -> Answer<T> {
        json(self.send(Method::GET, &with_query(path, query)?, Vec::new()).await?).await
    }

    async fn call<T: DeserializeOwned>(
        &mut self,
        method: Method,
        path: &str,
        body: impl Serialize,
    ) -> Answer<T> {
        json(self.send(method, path, serde_json::to_vec(&body)?).await?).await
    }

    async fn send(
        &mut self,
        method: Method,
        target: &str,
        body: Vec<u8>,
    ) -> Answer<Response<Incoming>> {
        let response = self.connection.send(method, target, body).await?;
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(ClientError::Api(json(response).await?))
        }
    }
}

fn with_query(path: &str, query: impl Serialize) -> Result<String, ApiError> {
    let query = serde_urlencoded::to_string(query).map_err(|e| ErrorKind::Invalid.because(e))?;
    Ok(format!("{path}?{query}"))
}

pub(crate) async fn json<T: DeserializeOwned>(response: Response<Incoming>) -> Answer<T> {
    Ok(serde_json::from_slice(&response.collect().await?.to_bytes())?)
}
