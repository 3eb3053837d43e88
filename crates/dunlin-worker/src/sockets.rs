//! Whose a TCP socket on this machine is. The kernel lets any user connect to any port.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use nix::unistd::{Pid, Uid};
use procfs::net::{TcpNetEntry, TcpState, tcp, tcp6};
use procfs::process::{FDTarget, Process};

use crate::processes::descendants;

/// Where to connect to the port, if a descendant of `launcher` listens on it. Otherwise a tunnel
/// would lead to any service of this machine, such as another user's notebook.
pub(crate) fn listener_under(launcher: Pid, port: u16) -> Option<SocketAddr> {
    let mut listeners = all()
        .filter(|it| it.state == TcpState::Listen && it.local_address.port() == port)
        .peekable();
    listeners.peek()?;
    let files = descendants(launcher)
        .into_iter()
        .filter_map(|pid| Process::new(pid.as_raw()).ok()?.fd().ok());
    let socket = |target| if let FDTarget::Socket(inode) = target { Some(inode) } else { None };
    let held: BTreeSet<_> = files.flatten().filter_map(|file| socket(file.ok()?.target)).collect();
    Some(match listeners.find(|it| held.contains(&it.inode))?.local_address {
        SocketAddr::V4(any) if any.ip().is_unspecified() => (Ipv4Addr::LOCALHOST, port).into(),
        SocketAddr::V6(any) if any.ip().is_unspecified() => (Ipv6Addr::LOCALHOST, port).into(),
        address => address,
    })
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
