//! The account that a job's processes run as.

use std::ffi::CString;
use std::io;

use nix::unistd::{Gid, Uid, User, getgrouplist};

/// For a uid that has no account, and came with no group.
const NO_GROUP: u32 = 65_534;

#[derive(Clone)]
pub struct Owner {
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
}

/// By an account's name, or else by a uid and its group.
pub fn look_up(name: &str, gid: Option<u32>) -> io::Result<Owner> {
    if let Some(User { uid, gid, .. }) = User::from_name(name)? {
        return Ok(Owner { uid, gid, groups: getgrouplist(&CString::new(name)?, gid)? });
    }
    // The highest means "leave it as it is".
    let uid = name
        .parse()
        .ok()
        .filter(|uid| *uid != u32::MAX)
        .ok_or(io::Error::other("there is no such account"))?;
    let gid = Gid::from_raw(gid.filter(|gid| *gid != u32::MAX).unwrap_or(NO_GROUP));
    Ok(Owner { uid: Uid::from_raw(uid), gid, groups: vec![gid] })
}
