//! Where a pool's workers dial. A personal server listens on the network only once it has a pool.

use std::fs;
use std::net::SocketAddr;

use dunlin_api::ErrorKind;
use nix::net::if_::InterfaceFlags;

use crate::listening::credentials::credentials;
use crate::listening::listeners::{NetworkListener, publish};
use crate::state::{Fault, State};
use crate::store::PoolRow;

impl State {
    /// On the same port as last time if that is free, since workers may be dialing it.
    pub(super) fn listen_for_pools(&mut self) -> Result<(), Fault> {
        if self.address.is_some() {
            return Ok(());
        }
        let (cluster, file) = (credentials(&self.store)?, self.home.pool_port());
        let open = |port: &str| {
            NetworkListener::open(&format!("0.0.0.0:{port}"), &cluster, &self.settings.server)
        };
        let opened =
            open(fs::read_to_string(&file).unwrap_or("0".into()).trim()).or_else(|_| open("0"));
        let door = opened.and_then(|door| {
            fs::write(&file, door.bound.port().to_string())?;
            publish(&self.home, &cluster).map(|()| door)
        });
        let door = door.map_err(|error| ErrorKind::Refused.because(format!("{error:#}")))?;
        tracing::info!("opened {} to the workers of pools", door.address);
        self.listen_at(door);
        Ok(())
    }

    /// Which of a login node's names and addresses the nodes can reach varies, so they get all.
    /// That is safe, because a worker shows its token only to the server that the token names.
    pub(super) fn addresses_for(&self, pool: &PoolRow) -> Vec<String> {
        if !pool.terms.servers.is_empty() {
            return pool.terms.servers.clone();
        }
        let is_open =
            |it: &SocketAddr| it.ip().is_unspecified() && self.settings.server.address.is_none();
        let own =
            self.bound.filter(is_open).map(|bound| interfaces(bound.port())).unwrap_or_default();
        self.address.iter().cloned().chain(own).chain(self.standing.standbys.clone()).collect()
    }
}

/// Loopback is among them only on a machine that has nothing else.
fn interfaces(port: u16) -> Vec<String> {
    let all = nix::ifaddrs::getifaddrs().into_iter().flatten();
    let up = all.filter(|interface| interface.flags.contains(InterfaceFlags::IFF_RUNNING));
    let ips = up.filter_map(|interface| Some(interface.address?.as_sockaddr_in()?.ip()));
    let (loopback, others): (Vec<_>, Vec<_>) = ips.partition(|ip| ip.is_loopback());
    let ips = if others.is_empty() { loopback } else { others };
    ips.into_iter().map(|ip| format!("{ip}:{port}")).collect()
}
