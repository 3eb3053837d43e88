//! The user whom a task runs as, when the worker is root.

use std::io;
use std::time::{Duration, Instant};

use dunlin_api::account::{Owner, look_up};
use nix::unistd::{Uid, getegid, getgroups, setegid, seteuid, setgroups};

/// An answer may have come from across the network, and short tasks come in hundreds.
const SHELF_LIFE: Duration = Duration::from_secs(10);

/// The latest look-up.
#[derive(Default)]
pub(super) struct Accounts(Option<((String, Option<u32>), Instant, Owner)>);

impl Accounts {
    pub(super) fn find(&mut self, who: (String, Option<u32>)) -> io::Result<Owner> {
        match &self.0 {
            Some((known, at, owner)) if *known == who && at.elapsed() < SHELF_LIFE => {
                Ok(owner.clone())
            }
            _ => {
                let owner = look_up(&who.0, who.1)?;
                Ok(self.0.insert((who, Instant::now(), owner)).2.clone())
            }
        }
    }
}

/// With the owner's rights to files and none of root's, if there is an owner. The real user stays
/// root, so the owner can't signal or trace the launcher meanwhile.
pub(super) fn as_owner<T>(owner: Option<&Owner>, act: impl FnOnce() -> T) -> io::Result<T> {
    let Some(owner) = owner else { return Ok(act()) };
    let (gid, groups) = (getegid(), getgroups()?);
    let became = setgroups(&owner.groups)
        .and_then(|()| setegid(owner.gid))
        .and_then(|()| seteuid(owner.uid));
    let done = became.map(|()| act());
    seteuid(Uid::from_raw(0)).and_then(|()| setegid(gid)).expect("the real user is root");
    setgroups(&groups)?;
    Ok(done?)
}
