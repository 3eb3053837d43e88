//! Starting an attempt's command, or saying exactly why it can't start.

use std::ffi::CString;
use std::fmt::Display;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use dunlin_api::account::Owner;
use dunlin_core::{Bytes, MilliCpus, Outcome, Recipients};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::poll::PollFlags;
use nix::sys::stat::{Mode, umask};
use nix::unistd::{AccessFlags, Pid, chdir, eaccess, fchown};

use super::meter::Meter;
use super::output::Output;
use super::owner::as_owner;
use super::script::{Script, interpreter};
use super::{Launcher, is_ready};
use crate::launchers::messages::Launch;
use crate::sys::{self, Exec, Reaped, SpawnError};

/// What shells exit with.
const NOT_FOUND: i32 = 127;
const NOT_EXECUTABLE: i32 = 126;
const OTHER: i32 = 1;
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub(super) struct Started {
    pub(super) pid: Pid,
    pub(super) setting: Surroundings,
    pub(super) meter: Meter,
    pub(super) outputs: [Output; 2],
    pub(super) script: Option<Script>,
    pub(super) warns: Recipients,
    pub(super) has_terminal: bool,
}

/// What an attempt's command starts in, and any guest after it.
#[derive(Clone)]
pub(super) struct Surroundings {
    pub(super) environment: Vec<String>,
    cwd: String,
    owner: Option<Owner>,
    cpus: MilliCpus,
    mem: Option<Bytes>,
    is_evictable: bool,
}

impl Surroundings {
    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.environment.iter().find_map(|variable| variable.strip_prefix(name)?.strip_prefix('='))
    }
}

impl Launcher {
    pub(super) fn start(&mut self, launch: Launch) -> Result<Started, Outcome> {
        let started = self.start_inside(launch);
        while started.is_err() && matches!(sys::reap(), Reaped::Child { .. } | Reaped::NoneYet) {
            std::thread::yield_now();
        }
        // An idle launcher must not keep a file system from being unmounted.
        chdir("/").ok();
        started
    }

    fn start_inside(&mut self, launch: Launch) -> Result<Started, Outcome> {
        let Launch {
            mut arguments, environment, cwd, cpus, mem, is_evictable, stdout, stderr, ..
        } = launch;
        let name = launch.owner.as_ref().map(|(name, _)| name.clone()).unwrap_or_default();
        let owner = launch.owner.map(|who| self.accounts.find(who)).transpose();
        let owner =
            owner.map_err(|error| self.failure(OTHER, &format_args!("run as {name}"), &error))?;
        let mut setting = Surroundings { environment, cwd, owner, cpus, mem, is_evictable };
        let create = |text| as_owner(setting.owner.as_ref(), || Script::create(text)).flatten();
        let script = launch.script.as_deref().map(create).transpose();
        let script = script.map_err(|error| self.failure(OTHER, &"write its script", &error))?;
        if let Some((script, text)) = script.as_ref().zip(launch.script) {
            let (path, variable) = script.path_and_variable();
            arguments = interpreter(&text)
                .into_iter()
                .chain([path])
                .chain(arguments.into_iter().skip(1))
                .collect();
            setting.environment.push(variable);
        }
        umask(Mode::from_bits_truncate(launch.umask));
        let terminal =
            launch.terminal.map(|path| self.open_terminal(&path, &setting)).transpose()?;
        let has_terminal = terminal.is_some();
        let (path, outputs) = self.enter(&setting, &arguments, || {
            let open = |destination| Output::open(destination, setting.owner.clone());
            let stdout = terminal.map_or_else(|| open(stdout), |it| Ok(Output::direct(it)))?;
            let stderr = stderr.filter(|_| !has_terminal).map_or_else(|| stdout.share(), open)?;
            Ok([stdout, stderr])
        })?;
        // The worker may have hung since its decision, or we on a file system.
        if self.lease_has_lapsed() {
            return Err(Outcome::WorkerLost);
        }
        let streams = outputs.each_ref().map(Output::for_task);
        let (pid, started) = self.spawn(&setting, path, arguments, streams, has_terminal)?;
        let meter = Meter::new(started, cpus, mem, self.enclosure.cgroup());
        Ok(Started { pid, setting, meter, outputs, script, warns: launch.warns, has_terminal })
    }

    /// It becomes the owner's, for programs that open it again by its name.
    pub(super) fn open_terminal(
        &self,
        path: &Path,
        setting: &Surroundings,
    ) -> Result<OwnedFd, Outcome> {
        let fail = |errno: Errno| self.failure(OTHER, &"open its terminal", &errno.desc());
        let terminal =
            open(path, OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC, Mode::empty())
                .map_err(fail)?;
        // Only the worker keeps that name from being given to someone else's.
        if is_ready(self.control.0.as_fd(), PollFlags::POLLHUP) {
            return Err(Outcome::WorkerLost);
        }
        fchown(&terminal, setting.owner.as_ref().map(|owner| owner.uid), None).map_err(fail)?;
        Ok(terminal)
    }

    /// As the owner: changes to the directory, opens the outputs, and finds the program.
    pub(super) fn enter<T>(
        &self,
        setting: &Surroundings,
        arguments: &[String],
        open_outputs: impl FnOnce() -> Result<T, String>,
    ) -> Result<(PathBuf, T), Outcome> {
        let (cwd, program) = (&setting.cwd, arguments.first().map_or("", String::as_str));
        let enter = || {
            chdir(cwd.as_str()).map_err(|errno| {
                self.failure(OTHER, &format_args!("enter the directory {cwd:?}"), &errno.desc())
            })?;
            let outputs =
                open_outputs().map_err(|cause| self.failure(OTHER, &"open its output", &cause))?;
            let path = find_program(program, setting.variable("PATH").unwrap_or(DEFAULT_PATH));
            Ok((path.map_err(|(code, cause)| self.cannot_run(program, code, cause))?, outputs))
        };
        as_owner(setting.owner.as_ref(), enter)
            .map_err(|error| self.failure(OTHER, &"run as its owner", &error))?
    }

    /// With a terminal, the first of the `outputs` is that. Returns the process, and when it started.
    pub(super) fn spawn(
        &mut self,
        setting: &Surroundings,
        path: PathBuf,
        arguments: Vec<String>,
        [stdout, stderr]: [BorrowedFd; 2],
        has_terminal: bool,
    ) -> Result<(Pid, Instant), Outcome> {
        let program = arguments.first().cloned().unwrap_or_default();
        let c_string = |bytes: &[u8]| {
            CString::new(bytes).map_err(|it| self.cannot_run(&program, OTHER, &it.to_string()))
        };
        let c_strings = |texts: &[String]| {
            texts.iter().map(|it| c_string(it.as_bytes())).collect::<Result<Vec<_>, _>>()
        };
        let (path, arguments, environment) = (
            c_string(path.as_os_str().as_bytes())?,
            c_strings(&arguments)?,
            c_strings(&setting.environment)?,
        );
        let cgroup = match self.enclosure.prepare(setting.cpus, setting.mem) {
            Ok(cgroup) => cgroup,
            Err(error) => return Err(self.failure(OTHER, &"set up a cgroup", &error)),
        };
        let started = Instant::now();
        let spawned = self.spawner.spawn(&Exec {
            path: &path,
            arguments: &arguments,
            environment: &environment,
            stdio: [if has_terminal { stdout } else { self.null.as_fd() }, stdout, stderr],
            has_terminal,
            cgroup_dir: cgroup.and_then(|open| open.dir.as_ref()).map(AsFd::as_fd),
            cgroup_doors: cgroup.map_or(&[], |open| &open.doors),
            owner: setting.owner.as_ref(),
            // When the worker as a whole runs out, the kernel should take a task on reclaimed memory,
            // and failing that one that booked nothing.
            oom_score_adj: setting
                .is_evictable
                .then_some(c"1000")
                .or(setting.mem.is_none().then_some(c"900")),
        });
        let (code, cause) = match spawned {
            Ok(pid) => return Ok((pid, started)),
            Err(SpawnError::Prepare(errno)) => {
                return Err(self.failure(OTHER, &"make a process", &errno.desc()));
            }
            Err(SpawnError::Exec(Errno::ENOENT)) => (
                NOT_FOUND,
                "its interpreter is missing; check its #! line, and that its lines don't end in CRLF",
            ),
            Err(SpawnError::Exec(Errno::ENOEXEC)) => {
                (NOT_EXECUTABLE, "it is not a program for this machine; a script needs a #! line")
            }
            Err(SpawnError::Exec(errno)) => (NOT_EXECUTABLE, errno.desc()),
        };
        Err(self.cannot_run(&program, code, cause))
    }

    fn cannot_run(&self, program: &str, exit_code: i32, cause: &str) -> Outcome {
        self.failure(exit_code, &format_args!("run {program:?}"), &cause)
    }

    fn failure(&self, exit_code: i32, what: &dyn Display, cause: &dyn Display) -> Outcome {
        Outcome::Launch { message: format!("cannot {what} on {}: {cause}", self.host), exit_code }
    }
}

/// Looks as a shell would, but in the job's `PATH` rather than ours.
fn find_program(program: &str, search_path: &str) -> Result<PathBuf, (i32, &'static str)> {
    let is_path = program.contains('/');
    let dirs = if is_path { "" } else { search_path };
    let mut problem = None;
    for path in dirs.split(':').map(|dir| Path::new(dir).join(program)) {
        match eaccess(&path, AccessFlags::X_OK) {
            Ok(()) if !path.is_dir() => return Ok(path),
            Ok(()) if is_path => problem = Some((NOT_EXECUTABLE, "it is a directory")),
            Err(Errno::EACCES) if is_path || path.is_file() => {
                problem = Some((NOT_EXECUTABLE, "permission denied; it may need chmod +x"));
            }
            _ => {}
        }
    }
    Err(problem.unwrap_or(match program {
        _ if program.contains(' ') => (
            NOT_FOUND,
            "command not found; no shell splits it, so pass separate words, or use sh -c",
        ),
        _ if is_path => (NOT_FOUND, "no such file or directory"),
        _ if Path::new(program).is_file() => {
            (NOT_FOUND, "command not found; for the file in this directory, put ./ before it")
        }
        _ => (NOT_FOUND, "command not found"),
    }))
}
