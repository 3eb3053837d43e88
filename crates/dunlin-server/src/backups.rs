//! Filling a new store: from a backup, or from the home's own. No server may be running in the home.

use std::path::Path;

use anyhow::ensure;
use dunlin_api::Home;

use crate::listening::credentials::credentials;
use crate::serve::take_home;
use crate::stale_output;
use crate::store::{self, Location, Store};

/// Into PostgreSQL if there is a `url`, and otherwise into the home. Returns how many jobs it has.
pub fn restore_store(home: &Home, backup: &Path, url: Option<&str>) -> anyhow::Result<u64> {
    let _lock = take_home(home)?;
    let jobs = store::import(backup, &Location::new(home, url)?, home.dir())?;
    if url.is_none() {
        std::fs::remove_file(home.postgres_marker()).ok();
    }
    Ok(jobs)
}

/// Returns how many jobs there are. The home's next server must use the copy.
pub fn copy_store(home: &Home, url: &str) -> anyhow::Result<u64> {
    let (_lock, target) = (take_home(home)?, Location::new(home, Some(url))?);
    ensure!(home.store().exists(), "there is no SQLite store in {}", home.dir().display());
    let mut source = Store::open(&Location::Home(home.clone()))?;
    let cluster = credentials(&source)?;
    source.close()?;
    drop(source);
    let jobs = store::import(&home.store(), &target, home.dir())?;
    stale_output::return_to_sqlite(home);
    stale_output::hand_to(home, &cluster)?;
    // From now on it would be stale.
    std::fs::rename(home.store(), home.store().with_extension("db.copied"))?;
    Ok(jobs)
}
