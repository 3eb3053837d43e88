//! A throwaway server on the build's own disk, and stopwatches.

use std::ffi::OsStr;
use std::fs;
use std::process::{Command, Stdio};
use std::time::Instant;

use dunlin_api::{Home, Status};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use tempfile::TempDir;

pub(crate) struct Rig {
    dir: TempDir,
}

impl Rig {
    /// Every setting but the two CPUs is the default.
    pub(crate) fn start() -> Self {
        Self::with("worker.cpus = 2")
    }

    pub(crate) fn with(settings: &str) -> Self {
        let rig = Self::unused(settings);
        rig.output("run --array 1-4 -- true");
        rig
    }

    /// Its server has yet to start.
    pub(crate) fn unused(settings: &str) -> Self {
        let rig = Self { dir: scratch() };
        fs::write(rig.dir.path().join("dunlin.toml"), settings).unwrap();
        rig
    }

    pub(crate) fn home(&self) -> Home {
        Home::new(self.dir.path().into())
    }

    pub(crate) fn command(&self, words: &str) -> Command {
        let mut command = program(env!("CARGO_BIN_EXE_dunlin"), words);
        command.env("DUNLIN_HOME", self.dir.path());
        command
    }

    pub(crate) fn output(&self, words: &str) -> String {
        let output = self.command(words).stdout(Stdio::piped()).output().unwrap();
        assert!(output.status.success(), "dunlin {words}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    pub(crate) fn status(&self) -> Status {
        serde_json::from_str(&self.output("status --json")).unwrap()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.command("stop --now").status().ok();
    }
}

/// The linker leaves the binary in the page cache in pieces that are slower to map than those of
/// one that was installed, or read from the disk.
pub(crate) fn forget_linkers_pages() {
    let binary = fs::File::open(env!("CARGO_BIN_EXE_dunlin")).unwrap();
    binary.sync_all().unwrap();
    posix_fadvise(&binary, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED).unwrap();
}

/// `/tmp` is often in memory, where a sync is free.
pub(crate) fn scratch() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Cargo's library path would slow every `true`, which flatters whatever is compared with it.
pub(crate) fn program(name: impl AsRef<OsStr>, words: &str) -> Command {
    let mut command = Command::new(name);
    command.args(words.split_whitespace()).env_clear().env("PATH", "/usr/bin:/usr/sbin:/bin:/sbin");
    command.envs(std::env::vars().filter(|(name, _)| {
        !["LD_", "CARGO", "RUST", "DUNLIN", "PATH"].iter().any(|own| name.starts_with(own))
    }));
    command.stdin(Stdio::null()).stdout(Stdio::null());
    command
}

pub(crate) fn shell(script: &str) -> Command {
    let mut command = program("/bin/sh", "-ec");
    command.arg(script);
    command
}

pub(crate) fn seconds(command: &mut Command) -> f64 {
    let start = Instant::now();
    assert!(command.status().unwrap().success(), "{command:?}");
    start.elapsed().as_secs_f64()
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Takes turns, so that a busy moment on the machine falls on both.
pub(crate) fn medians(
    rounds: usize,
    mut a: impl FnMut() -> f64,
    mut b: impl FnMut() -> f64,
) -> (f64, f64) {
    let (a, b) = (0..rounds).map(|_| (a(), b())).unzip();
    (median(a), median(b))
}

/// `field` is `VmRSS` for now, or `VmHWM` for the peak. Zero once the process has exited.
pub(crate) fn megabytes(pid: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1)?.parse().ok());
    kibibytes.unwrap_or(0.0) * 1024.0 / 1e6
}
