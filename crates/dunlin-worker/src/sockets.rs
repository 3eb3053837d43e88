//! Whose a TCP socket on this machine is. The kernel lets any user connect to any port.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use nix::unistd::{Pid, Uid};
use procfs::net::{TcpNetEntry, TcpState, tcp, tcp6};
use procfs::process::{FDTarget, Process};

use crate::processes::descendants;

/// Where to connect to each port that a descendant of `launcher` listens on. A tunnel to any other
/// would lead to any service of this machine, such as another user's notebook.
pub(crate) fn listeners_under(launcher: Pid) -> BTreeMap<u16, SocketAddr> {
    let files = descendants(launcher)
        .into_iter()
        .filter_map(|pid| Process::new(pid.as_raw()).ok()?.fd().ok());
    let socket = |target| if let FDTarget::Socket(inode) = target { Some(inode) } else { None };
    let held: BTreeSet<_> = files.flatten().filter_map(|file| socket(file.ok()?.target)).collect();
    let reach = |mut address: SocketAddr| {
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        (address.port(), address)
    };
    let own = all().filter(|it| it.state == TcpState::Listen && held.contains(&it.inode));
    own.map(|it| reach(it.local_address)).collect()
}

/// The user who has connected `from` there `to` here. `None` if they have already let go.
pub fn user_of_connection(from: SocketAddr, to: SocketAddr) -> Option<Uid> {
    let plain = |address: SocketAddr| (address.ip().to_canonical(), address.port());
    let is_it = |it: &TcpNetEntry| {
        [it.local_address, it.remote_address].map(plain) == [from, to].map(plain)
    };
    // One that is closed shows as root's.
    all().find(is_it).filter(|it| it.inode != 0).map(|it| Uid::from_raw(it.uid))
}

fn all() -> impl Iterator<Item = TcpNetEntry> {
    [tcp, tcp6].into_iter().flat_map(|table| table().unwrap_or_default())
}
