//! Output that a remote worker never delivered: the server had no room for it, or the worker died.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use dunlin_api::Home;

/// By default a server has forgotten the job by then.
const KEPT_FOR: Duration = Duration::from_hours(90 * 24);

/// Call it only while the worker has no attempts.
pub(crate) fn remove_old(home: &Home) {
    for job in entries(&home.outputs()).filter(|job| !job.is_symlink()) {
        entries(&job).filter(|file| is_old(file)).for_each(|file| drop(fs::remove_file(file)));
        fs::remove_dir(job).ok();
    }
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_old(file: &Path) -> bool {
    let written = file.metadata().and_then(|file| file.modified());
    written.is_ok_and(|written| written.elapsed().is_ok_and(|age| age > KEPT_FOR))
}
