//! The sockets that a server listens on, and who can reach them.

use std::fs::{self, File, Permissions};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::Path;

use anyhow::Context;
use axum::Router;
use dunlin_api::Home;
use dunlin_core::ServerSettings;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::connections::Connections;
use super::credentials::acceptor;
use crate::store::Credentials;

/// To drop it is to stop listening.
#[derive(Default)]
pub(crate) struct Listeners {
    sockets: Vec<UnixListener>,
    /// Where those are.
    homes: Vec<Home>,
    monitors: Option<TcpListener>,
    accepting: JoinSet<()>,
    _shared_lock: Option<File>,
}

/// A socket on the network. Clients can connect, and wait until it is admitted.
pub(crate) struct NetworkListener {
    listener: TcpListener,
    acceptor: TlsAcceptor,
    pub(crate) bound: SocketAddr,
    /// Where others reach it.
    pub(crate) address: String,
}

impl NetworkListener {
    pub(crate) fn open(
        listen: &str,
        cluster: &Credentials,
        settings: &ServerSettings,
    ) -> anyhow::Result<Self> {
        let acceptor = acceptor(cluster, settings)?;
        let listener =
            TcpListener::bind(listen).with_context(|| format!("cannot listen at {listen}"))?;
        listener.set_nonblocking(true)?;
        // The default is too short for every worker coming back at once.
        socket2::SockRef::from(&listener).listen(i32::MAX)?;
        allow_many_files();
        let bound = listener.local_addr()?;
        let address = match &settings.address {
            Some(address) => address.clone(),
            None if bound.ip().is_unspecified() => {
                format!("{}:{}", nix::unistd::gethostname()?.to_string_lossy(), bound.port())
            }
            None => bound.to_string(),
        };
        Ok(Self { listener, acceptor, bound, address })
    }
}

impl Listeners {
    /// The caller holds that home's lock.
    pub(crate) fn open_socket(&mut self, home: &Home) -> anyhow::Result<()> {
        let socket = home.socket()?;
        fs::remove_file(&socket.path).ok();
        let listener = UnixListener::bind(&socket.path)
            .with_context(|| format!("cannot make a socket in {}", home.dir().display()))?;
        listener.set_nonblocking(true)?;
        self.sockets.push(listener);
        self.homes.push(home.clone());
        Ok(())
    }

    /// Others may then pass through the home, but not list it, and its files are still ours alone.
    pub(crate) fn share(&mut self, home: &Home, is_default: bool) -> anyhow::Result<()> {
        let shared = Home::shared();
        if is_default && *home != shared {
            shared.create().with_context(|| format!("cannot create {}", shared.dir().display()))?;
            let lock = shared.server_lock()?;
            lock.try_lock().ok().context(
                "this machine has a shared server already; set DUNLIN_HOME to run another",
            )?;
            self._shared_lock = Some(lock);
            self.open_socket(&shared)?;
        }
        allow_many_files();
        self.homes.iter().try_for_each(|home| {
            widen(home.dir(), 0o011)?;
            widen(&home.socket()?.path, 0o666)
        })
    }

    pub(crate) fn open_for_monitors(&mut self, address: &str) -> anyhow::Result<()> {
        let listener = TcpListener::bind(address)
            .with_context(|| format!("cannot listen at {address}, for server.metrics"))?;
        listener.set_nonblocking(true)?;
        self.monitors = Some(listener);
        Ok(())
    }

    pub(crate) fn admit_monitors(&mut self, app: impl FnOnce() -> Router) -> anyhow::Result<()> {
        let Some(listener) = self.monitors.take() else { return Ok(()) };
        tracing::info!("serving metrics at http://{}/metrics", listener.local_addr()?);
        let listener = tokio::net::TcpListener::from_std(listener)?;
        self.accepting.spawn(Connections::new(app()).accept_strangers(listener));
        Ok(())
    }

    /// Starts to accept, and on the `network` whenever that door is opened.
    pub(crate) fn admit(
        &mut self,
        connections: &Connections,
        own_user: &str,
        network: oneshot::Receiver<NetworkListener>,
    ) -> anyhow::Result<()> {
        for listener in self.sockets.drain(..) {
            let listener = tokio::net::UnixListener::from_std(listener)?;
            self.accepting.spawn(connections.clone().accept_on_socket(listener, own_user.into()));
        }
        let connections = connections.clone();
        self.accepting.spawn(async move {
            let Ok(NetworkListener { listener, acceptor, .. }) = network.await else { return };
            match tokio::net::TcpListener::from_std(listener) {
                Ok(listener) => connections.accept_on_network(listener, acceptor).await,
                Err(error) => tracing::error!("cannot listen: {error}"),
            }
        });
        Ok(())
    }
}

impl Drop for Listeners {
    fn drop(&mut self) {
        for home in &self.homes {
            home.socket().and_then(|socket| fs::remove_file(socket.path)).ok();
        }
    }
}

/// Puts the cluster's certificate where people can get it.
pub(crate) fn publish(home: &Home, cluster: &Credentials) -> anyhow::Result<()> {
    fs::write(home.certificate(), &cluster.certificate)?;
    widen(&home.certificate(), 0o044)
}

fn widen(path: &Path, bits: u32) -> anyhow::Result<()> {
    let mode = fs::metadata(path)?.permissions().mode();
    fs::set_permissions(path, Permissions::from_mode(mode | bits))
        .with_context(|| format!("cannot let others into {}", path.display()))
}

/// Each worker and each waiting client takes one.
fn allow_many_files() {
    getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most))
        .ok();
}
