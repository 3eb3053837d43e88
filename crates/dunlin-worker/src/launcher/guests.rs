//! The shells that an owner opens inside a running attempt. They are its processes like any other,
//! with its user, variables, cgroup and limits, but they don't keep it going.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use dunlin_core::Outcome;
use nix::sys::signal::Signal;
use nix::unistd::{Pid, chdir, getsid};

use super::Launcher;
use super::start::Surroundings;
use crate::launchers::messages::{Guest, Notice};
use crate::processes::{descendants, signal_all};

const DEFAULT_SHELL: &str = "/bin/sh";
/// Between a hang-up and the killing of what has ignored it.
const GRACE: Duration = Duration::from_secs(1);

/// Each leads a session, which has its pid.
#[derive(Default)]
pub(super) struct Guests {
    present: Vec<(u64, Pid)>,
    dismissed: Vec<(Instant, Pid)>,
}

impl Guests {
    /// `refusal` is why the attempt can take none just now.
    pub(super) fn admit(
        &mut self,
        guest: Guest,
        setting: &Surroundings,
        refusal: Option<&str>,
        launcher: &mut Launcher,
    ) {
        let key = guest.key;
        let refuse = |cause: &str| Err(Outcome::Launch { message: cause.into(), exit_code: 1 });
        match refusal.map_or_else(|| start(guest, setting.clone(), launcher), refuse) {
            Ok(pid) => self.present.push((key, pid)),
            Err(failure) => launcher.control.send(&Notice::GuestExit(key, failure)),
        }
        chdir("/").ok();
    }

    pub(super) fn note_exit(&mut self, pid: Pid, outcome: Outcome, launcher: &mut Launcher) {
        if let Some((key, _)) = self.present.extract_if(.., |(_, guest)| *guest == pid).next() {
            launcher.control.send(&Notice::GuestExit(key, outcome));
        }
    }

    /// All of them, if there is no key.
    pub(super) fn dismiss(&mut self, key: Option<u64>) {
        for (_, pid) in self.present.iter().filter(|(own, _)| key.is_none_or(|key| key == *own)) {
            signal_all(session(*pid), Signal::SIGHUP);
            self.dismissed.push((Instant::now() + GRACE, *pid));
        }
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.dismissed.first().map(|(due, _)| *due)
    }

    pub(super) fn kill_overdue(&mut self) {
        for (_, pid) in self.dismissed.extract_if(.., |(due, _)| *due <= Instant::now()) {
            signal_all(session(pid), Signal::SIGKILL);
        }
    }
}

fn start(
    Guest { mut arguments, terminal, term, .. }: Guest,
    mut setting: Surroundings,
    launcher: &mut Launcher,
) -> Result<Pid, Outcome> {
    let terminal = launcher.open_terminal(&terminal, &setting)?;
    if arguments.is_empty() {
        arguments.push(setting.variable("SHELL").unwrap_or(DEFAULT_SHELL).into());
    }
    setting.environment.retain(|variable| !variable.starts_with("TERM="));
    setting.environment.extend((!term.is_empty()).then(|| format!("TERM={term}")));
    let (path, ()) = launcher.enter(&setting, &arguments, || Ok(()))?;
    Ok(launcher.spawn(&setting, path, arguments, [terminal.as_fd(); 2], true)?.0)
}

fn session(leader: Pid) -> impl Iterator<Item = Pid> {
    descendants(Pid::this()).into_iter().filter(move |pid| getsid(Some(*pid)) == Ok(leader))
}
