//! Becoming the binary that is now on disk, with the same arguments and pid.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;
use tokio::process::Child;
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::time::timeout;

/// It asks a server or a worker to restart.
const SIGNAL: Signal = Signal::SIGUSR2;
/// A worker's flag, for the descriptor in which it is left its predecessor's state.
pub const TAKE_OVER: &str = "--take-over=";
/// What a rehearsal prints, since any program might exit with 0.
const READY: &str = "Dunlin could take over";
const REHEARSAL_PATIENCE: Duration = Duration::from_secs(10);

/// How this process was started.
pub struct Invocation {
    pub program: PathBuf,
    dir: Option<PathBuf>,
}

/// Call it first before the current directory changes.
pub fn invocation() -> &'static Invocation {
    static INVOCATION: OnceLock<Invocation> = OnceLock::new();
    INVOCATION.get_or_init(|| {
        // As it was called, so that a link which has been turned to a new release is followed.
        let called =
            std::env::args_os().next().map(PathBuf::from).filter(|it| it.components().count() > 1);
        let program =
            called.map_or_else(std::env::current_exe, std::path::absolute).unwrap_or_default();
        Invocation { program, dir: std::env::current_dir().ok() }
    })
}

/// The requests to restart. One that came while the last was under way is among them.
pub fn requests() -> io::Result<unix::Signal> {
    let requests = signal(SignalKind::from_raw(SIGNAL as i32))?;
    SigSet::from(SIGNAL).thread_unblock()?;
    Ok(requests)
}

/// The last step of a rehearsal that has found nothing wrong.
pub fn say_ready() -> io::Result<()> {
    writeln!(io::stdout(), "{READY}")
}

impl Invocation {
    /// Has the binary check its settings and whatever it is left, and exit. Returns its pid, and then what is wrong.
    pub fn rehearse(
        &'static self,
        more: Option<String>,
    ) -> (Option<Pid>, impl Future<Output = Result<(), String>>) {
        let mut command = tokio::process::Command::from(self.command(more));
        command
            .arg("--rehearse")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let child = command.kill_on_drop(true).spawn();
        let pid =
            child.as_ref().ok().and_then(|child| Some(Pid::from_raw(child.id()?.cast_signed())));
        (pid, async { verdict(child).await.map_err(|cause| self.complaint(cause)) })
    }

    /// It returns only if that fails.
    pub fn become_again(&self, more: Option<String>) -> String {
        // Until the successor has a handler, the signal would kill it.
        SigSet::from(SIGNAL).thread_block().ok();
        let error = self.command(more).exec();
        SigSet::from(SIGNAL).thread_unblock().ok();
        self.complaint(error.to_string())
    }

    fn command(&self, more: Option<String>) -> Command {
        let is_kept = |word: &OsString| !word.as_encoded_bytes().starts_with(TAKE_OVER.as_bytes());
        let mut command = Command::new(&self.program);
        command.args(std::env::args_os().skip(1).filter(is_kept)).args(more);
        command
            .current_dir(self.dir.as_deref().filter(|dir| dir.exists()).unwrap_or(Path::new("/")));
        command
    }

    fn complaint(&self, cause: String) -> String {
        format!("{} can't take over, so nothing has changed: {cause}", self.program.display())
    }
}

async fn verdict(child: io::Result<Child>) -> Result<(), String> {
    let output = timeout(REHEARSAL_PATIENCE, async { child?.wait_with_output().await });
    let Output { status, stdout, stderr } =
        output.await.map_err(|_| "it hangs")?.map_err(|error| error.to_string())?;
    match status.success() {
        true if String::from_utf8_lossy(&stdout).contains(READY) => Ok(()),
        true => Err("it is not Dunlin".into()),
        false if stderr.is_empty() => Err(status.to_string()),
        false => Err(String::from_utf8_lossy(&stderr).trim().replace("dunlin: ", "")),
    }
}
