//! Output that is no longer a job's: that of jobs which are forgotten, and of others that had the
//! same ids, in another store or before a backup was restored.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use dunlin_api::Home;
use dunlin_core::JobId;
use tokio::task::spawn_blocking;

use crate::engine::Engine;
use crate::state::State;
use crate::store::Credentials;

const SETTLED: Duration = Duration::from_secs(300);
const JOBS_AT_ONCE: usize = 1000;

/// If there is any such thing.
pub(crate) fn set_aside(path: &Path) {
    let now = jiff::Timestamp::now().as_millisecond();
    fs::rename(path, format!("{}.before-{now}", path.display())).ok();
}

pub(crate) fn set_aside_after(home: &Home, last: JobId) {
    jobs(home).filter(|(id, _)| *id > last).for_each(|(_, dir)| set_aside(&dir));
}

/// Removes the output of jobs that were on record, and are no longer.
pub(crate) async fn remove_forgotten(engine: Engine, home: Home) -> Option<()> {
    let mut rest = jobs(&home);
    loop {
        let next = move || (Vec::from_iter(rest.by_ref().take(JOBS_AT_ONCE)), rest);
        let mut dirs;
        (dirs, rest) = spawn_blocking(next).await.ok()?;
        if dirs.is_empty() {
            return Some(());
        }
        let ids: Vec<_> = dirs.iter().map(|(id, _)| *id).collect();
        let look = move |state: &State| {
            Ok((state.store.last_job_id()?, state.store.may_have_failed(&ids)?))
        };
        let (last, on_record) = engine.peek(look).await.ok()?;
        dirs.retain(|(id, _)| *id <= last && !on_record.contains_key(id));
        let remove = move || dirs.iter().for_each(|(_, dir)| drop(remove_if_settled(dir)));
        spawn_blocking(remove).await.ok()?;
    }
}

/// A job that is newer may be a dispatcher's, which has yet to commit it.
fn remove_if_settled(dir: &Path) -> io::Result<()> {
    let is_settled = dir.metadata()?.modified()?.elapsed().is_ok_and(|age| age > SETTLED);
    if is_settled { fs::remove_dir_all(dir) } else { Ok(()) }
}

fn jobs(home: &Home) -> impl Iterator<Item = (JobId, PathBuf)> + use<> {
    let entries = fs::read_dir(home.outputs()).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Some((JobId(entry.file_name().to_str()?.parse().ok()?), entry.path())))
}

/// For a server on PostgreSQL. A link is left alone, since servers may share what it leads to.
pub(crate) fn claim_for(home: &Home, cluster: &Credentials) -> io::Result<()> {
    match fs::read_to_string(home.postgres_marker()) {
        _ if home.outputs().is_symlink() => {}
        Ok(certificate) if certificate == cluster.certificate => {}
        Ok(_) => set_aside(&home.outputs()),
        Err(_) => drop(fs::rename(home.outputs(), of_sqlite(home))),
    }
    hand_to(home, cluster)
}

/// Undoes [`claim_for`].
pub(crate) fn return_to_sqlite(home: &Home) {
    if of_sqlite(home).exists() {
        set_aside(&home.outputs());
        fs::rename(of_sqlite(home), home.outputs()).ok();
    }
}

fn of_sqlite(home: &Home) -> PathBuf {
    home.outputs().with_extension("sqlite")
}

/// The home's output is of this cluster's jobs.
pub(crate) fn hand_to(home: &Home, cluster: &Credentials) -> io::Result<()> {
    fs::write(home.postgres_marker(), &cluster.certificate)
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn output_stays_until_it_has_settled() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("1"), "hello").unwrap();
        remove_if_settled(dir.path()).unwrap();
        assert!(dir.path().exists());

        fs::File::open(dir.path()).unwrap().set_modified(SystemTime::now() - 2 * SETTLED).unwrap();
        remove_if_settled(dir.path()).unwrap();
        assert!(!dir.path().exists());
    }
}
