//! A replay touches its workers at random, and is quicker on huge pages. glibc, from 2.35, asks the
//! kernel for them only if the environment says so when the process starts.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

const TUNABLES: &str = "GLIBC_TUNABLES";
/// It asks only when the heap grows by a large step, hence the `top_pad`.
const WITH_HUGE_PAGES: &str = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=0x4000000";
/// The tunables can't be the mark, since glibc hides them from a binary that has capabilities.
const MARK: &str = "DUNLIN_HAS_RESTARTED";

/// Call it before anything is read. It returns if this process is to go on as it is: it has
/// restarted already or can't, or the user has tunables of their own.
pub(super) fn restart_with_them() {
    let mut words = env::args_os();
    if [TUNABLES, MARK].iter().all(|name| env::var_os(name).is_none())
        && let (Ok(binary), Some(called)) = (env::current_exe(), words.next())
        // Under `ld.so dunlin`, the binary is the loader.
        && binary.file_name() == Path::new(&called).file_name()
    {
        let variables = [(TUNABLES, WITH_HUGE_PAGES), (MARK, "1")];
        let _ = Command::new(binary).args(words).envs(variables).exec();
    }
}
