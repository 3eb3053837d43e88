//! Ports of this machine that lead to a job's, for our own user alone.

use std::io::{self, IsTerminal, Write};
use std::net::Ipv4Addr;
use std::str::FromStr;
use std::time::Duration;

use anyhow::Context;
use dunlin_api::tunnel::{End, Pipe, Tunnel};
use dunlin_api::{ApiError, ErrorKind};
use dunlin_core::JobId;
use dunlin_worker::user_of_connection;
use nix::unistd::geteuid;
use tokio::net::TcpListener;
use tokio::task::{JoinSet, LocalSet};
use tokio::time::sleep;

use crate::client::locate::Target;
use crate::client::session::Session;
use crate::exit::{BadInput, in_words};

/// Between looks at whether the job listens yet.
const PROBE_PERIOD: Duration = Duration::from_millis(200);
const PROBES_IN_SILENCE: u32 = 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Forward {
    local: Option<u16>,
    port: u16,
}

impl FromStr for Forward {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let port = |text: &str| {
            text.parse()
                .ok()
                .filter(|port| *port > 0)
                .ok_or("write a port from 1 to 65535, or LOCAL:PORT")
        };
        match text.split_once(':') {
            Some((local, remote)) => Ok(Self { local: Some(port(local)?), port: port(remote)? }),
            None => Ok(Self { local: None, port: port(text)? }),
        }
    }
}

/// Each of the job's ports, with ours if one was named.
#[derive(Default)]
pub(crate) struct Forwards(Vec<(u16, Option<TcpListener>)>);

/// The far end of one forward.
struct Far {
    session: Session,
    job: JobId,
    task: Option<u64>,
    port: u16,
}

impl Forwards {
    pub(crate) async fn bind(forwards: &[Forward]) -> anyhow::Result<Self> {
        let mut all = Vec::new();
        for &Forward { local, port } in forwards {
            let listener = match local {
                Some(local) => Some(
                    listen(local)
                        .await
                        .with_context(|| format!("cannot listen on port {local} here"))
                        .context(BadInput)?,
                ),
                None => None,
            };
            all.push((port, listener));
        }
        Ok(Self(all))
    }

    /// It ends only if it fails.
    pub(crate) async fn serve(
        self,
        target: Target,
        job: JobId,
        task: Option<u64>,
    ) -> anyhow::Error {
        let (mut all, here) = (JoinSet::new(), LocalSet::new());
        for (port, listener) in self.0 {
            let mut session = Session::to(target.clone());
            session.begin_following();
            all.spawn_local_on(Far { session, job, task, port }.serve(listener), &here);
        }
        match here.run_until(all.join_next()).await {
            Some(Ok(Err(failure))) => failure,
            _ => std::future::pending().await,
        }
    }
}

impl Far {
    /// It waits for the job to listen before it takes the same number here, since the job may be on
    /// this very machine.
    async fn serve(mut self, named: Option<TcpListener>) -> anyhow::Result<()> {
        let (mut last, mut times) = (String::new(), 0);
        while let Err(refusal) = self.open(true).await? {
            let cause = in_words(&refusal);
            (times, last) = (if cause == last { times + 1 } else { 0 }, cause);
            if times == PROBES_IN_SILENCE {
                say(&format!("waiting to forward: {last}"));
            }
            sleep(PROBE_PERIOD).await;
        }
        let listener = match named {
            Some(listener) => listener,
            None if let Ok(same) = listen(self.port).await => same,
            None => listen(0).await?,
        };
        let here = listener.local_addr()?;
        say(&format!("http://{here} leads to port {} of job {}", self.port, self.job));
        loop {
            let (mut near, from) = listener.accept().await?;
            if user_of_connection(from, here) != Some(geteuid()) {
                continue;
            }
            match self.open(false).await? {
                Ok(mut far) => {
                    near.set_nodelay(true).ok();
                    tokio::spawn(async move {
                        tokio::io::copy_bidirectional(&mut near, &mut far).await
                    });
                }
                Err(refusal) => say(&in_words(&refusal)),
            }
        }
    }

    /// The inner error is one that may pass: the job isn't running, or doesn't listen.
    async fn open(&mut self, probe: bool) -> anyhow::Result<anyhow::Result<Pipe>> {
        let (job, tunnel) =
            (self.job, Tunnel { task: self.task, to: End::Port { port: self.port, probe } });
        match self.session.call(async |client| client.tunnel(job, &tunnel).await).await {
            Err(error)
                if error
                    .downcast_ref::<ApiError>()
                    .is_none_or(|it| it.kind != ErrorKind::Refused) =>
            {
                Err(error)
            }
            opened => Ok(opened),
        }
    }
}

async fn listen(port: u16) -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await
}

/// Our terminal may be raw.
fn say(message: &str) {
    let end = if io::stderr().is_terminal() { "\r\n" } else { "\n" };
    write!(io::stderr(), "dunlin: {message}{end}").ok();
}
