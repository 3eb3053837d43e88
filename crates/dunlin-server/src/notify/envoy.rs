//! One run of a user's command. It starts as a process of our own binary, which gives up root before
//! anything of the user's, such as `LD_PRELOAD`, is in its environment.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use dunlin_api::account::{Owner, look_up};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{Pid, setgid, setgroups, setsid, setuid};
use serde::{Deserialize, Serialize};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub(super) struct Mission {
    /// `None` stays the server's user.
    pub(super) owner: Option<(String, Option<u32>)>,
    pub(super) command: String,
    pub(super) environment: BTreeMap<String, String>,
    pub(super) cwd: String,
    pub(super) umask: u32,
    pub(super) input: String,
}

/// To drop it is to kill what is left of the command.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        killpg(self.0, Signal::SIGKILL).ok();
    }
}

impl Mission {
    /// Anyone may read the error, so it has none of what the command printed.
    pub(super) async fn run(&self) -> Result<(), String> {
        let start = || {
            let mut envoy = tokio::process::Command::new("/proc/self/exe");
            envoy.arg0("dunlin").arg("envoy").stdin(in_memory(&serde_json::to_vec(self)?)?);
            envoy.stdout(Stdio::null()).stderr(Stdio::null()).spawn()
        };
        let mut envoy = start().map_err(|error| format!("it could not be started: {error}"))?;
        let group = envoy.id().map(|pid| Group(Pid::from_raw(pid.cast_signed())));
        let ended = tokio::time::timeout(PATIENCE, envoy.wait())
            .await
            .map_err(|_| "it took over a minute")?;
        // A mailer may well have left its work to a child.
        std::mem::forget(group);
        match ended.map_err(|error| error.to_string())? {
            status if status.success() => Ok(()),
            status => Err(status.to_string()),
        }
    }
}

/// Becomes the command of the mission that is on standard input.
pub fn run_envoy() -> anyhow::Result<()> {
    let mission: Mission = serde_json::from_reader(io::stdin().lock())?;
    setsid()?;
    if let Some((name, gid)) = &mission.owner {
        let Owner { uid, gid, groups } = look_up(name, *gid)?;
        setgroups(&groups).and_then(|()| setgid(gid)).and_then(|()| setuid(uid))?;
    }
    umask(Mode::from_bits_truncate(mission.umask));
    // The server's machine may not have the job's directory.
    std::env::set_current_dir(&mission.cwd).or_else(|_| std::env::set_current_dir("/"))?;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &mission.command]).env_clear().envs(&mission.environment);
    Err(shell.stdin(in_memory(mission.input.as_bytes())?).exec().into())
}

/// Unlike a pipe, it needs nobody to read it.
fn in_memory(bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create(c"dunlin", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(bytes).and_then(|()| file.rewind())?;
    Ok(file)
}
