//! A home and a working directory of a test's own, and the commands to use in them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const NOBODY: u32 = 65_534;
/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(120);
/// A script that runs until the test creates `go`.
pub(crate) const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.02; done";

pub(crate) struct Sandbox {
    dir: TempDir,
    pub(crate) binary: PathBuf,
    user: Option<u32>,
    /// The store's URL, under `.ci/postgres`.
    store: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Finished {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    #[track_caller]
    pub(crate) fn succeeds(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub(crate) fn fails(self, code: i32, message: &str) {
        assert!(
            self.code == code && self.stderr.contains(message),
            "wanted {code} and {message:?}: {self:?}"
        );
    }
}

impl Sandbox {
    /// The worker has two CPUs.
    pub(crate) fn new() -> Self {
        Self::with("")
    }

    pub(crate) fn with(settings: &str) -> Self {
        let store = std::env::var("DUNLIN_POSTGRES").ok().map(|server| new_database(&server));
        let sandbox =
            Self { dir: TempDir::new().unwrap(), binary: binary().into(), user: None, store };
        fs::create_dir(sandbox.home()).unwrap();
        sandbox.configure(settings);
        sandbox
    }

    pub(crate) fn configure(&self, settings: &str) {
        let cpus = if settings.contains("worker.cpus") { "" } else { "worker.cpus = 2" };
        let store =
            self.postgres().map(|url| format!("server.store = '{url}'")).unwrap_or_default();
        self.write("home/dunlin.toml", format!("{cpus}\n{settings}\n{store}"));
    }

    /// If the tests run as root, this one goes on as a user who can write to no cgroup.
    pub(crate) fn unprivileged(mut self) -> Self {
        if geteuid().is_root() {
            // A link spares an emulator from translating it all again. A copy goes through `cp`, since a file
            // that this process had open for writing could be inherited by another test's child, and not be run.
            let (copy, mut cp) = (self.path("dunlin"), Command::new("cp"));
            if fs::hard_link(&self.binary, &copy).is_err() {
                assert!(cp.arg(&self.binary).arg(&copy).status().unwrap().success());
            }
            (self.binary, self.user) = (copy, Some(NOBODY));
            for dir in [self.path(""), self.home()] {
                chown(dir, self.user, self.user).unwrap();
            }
        }
        self
    }

    /// For a test of the file itself.
    pub(crate) fn on_sqlite(mut self) -> Self {
        self.store = None;
        self.configure("");
        self
    }

    pub(crate) fn is_on_sqlite(&self) -> bool {
        self.store.is_none()
    }

    pub(crate) fn postgres(&self) -> Option<&str> {
        self.store.as_deref()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.path("home")
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn write_program(&self, name: &str, content: &str) {
        self.write(name, content);
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Empty if there is no such file.
    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Waits until the file has that many lines, and returns them.
    #[track_caller]
    pub(crate) fn lines(&self, name: &str, count: usize) -> Vec<String> {
        eventually(&format!("{name} has {count} lines"), || {
            self.read(name).matches('\n').count() >= count
        });
        self.read(name).lines().map(Into::into).collect()
    }

    pub(crate) fn pids(&self, name: &str, count: usize) -> Vec<Pid> {
        self.lines(name, count).iter().map(|pid| Pid::from_raw(pid.parse().unwrap())).collect()
    }

    pub(crate) fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(self.path(""))
            .env("DUNLIN_HOME", self.home())
            .env("CUDA_VISIBLE_DEVICES", "");
        command
            .env_remove("DUNLIN_SERVER")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        self.user.map(|user| command.uid(user).gid(user));
        command
    }

    /// `words` is split at spaces.
    pub(crate) fn command(&self, words: &str) -> Command {
        let mut command = self.program(&self.binary);
        command.args(words.split_whitespace());
        command
    }

    pub(crate) fn script(&self, words: &str, script: &str) -> Command {
        let mut command = self.command(words);
        command.args(["--", "sh", "-c", script]);
        command
    }

    pub(crate) fn dunlin(&self, words: &str) -> Finished {
        finish(self.command(words).spawn().unwrap())
    }

    pub(crate) fn run(&self, options: &str, script: &str) -> Finished {
        finish(self.script(&format!("run {options}"), script).spawn().unwrap())
    }

    /// Returns the job's id.
    #[track_caller]
    pub(crate) fn submit(&self, options: &str, script: &str) -> u64 {
        finish(self.script(&format!("submit {options}"), script).spawn().unwrap())
            .succeeds()
            .trim()
            .parse()
            .unwrap()
    }

    #[track_caller]
    pub(crate) fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.dunlin(&format!("{words} --json")).succeeds()).unwrap()
    }

    #[track_caller]
    pub(crate) fn show(&self, job: u64) -> Value {
        self.json(&format!("show {job}"))
    }

    /// Waits until the job is in that state, and returns it.
    #[track_caller]
    pub(crate) fn reaches(&self, job: u64, state: &str) -> Value {
        eventually(&format!("job {job} is {state}"), || self.show(job)["state"] == state);
        self.show(job)
    }

    /// Starts the server if need be.
    pub(crate) fn status(&self) -> Value {
        self.dunlin("list").succeeds();
        eventually("a worker has joined", || self.json("status")["workers"][0].is_object());
        self.json("status")
    }

    /// Its standard output goes to a file.
    pub(crate) fn in_background(&self, command: &mut Command, file: &str) -> Background {
        let file = fs::File::create(self.path(file)).unwrap();
        Background(command.stdout(file).stderr(Stdio::inherit()).spawn().unwrap())
    }

    /// Waits until the file has this text, and returns the rest of its line.
    #[track_caller]
    pub(crate) fn after(&self, name: &str, text: &str) -> String {
        let rest = || Some(self.read(name).split_once(text)?.1.split_once('\n')?.0.to_owned());
        eventually(&format!("{name} has {text:?}"), || rest().is_some());
        rest().unwrap()
    }

    pub(crate) fn server_pid(&self) -> Pid {
        pid(&self.status()["server"])
    }

    pub(crate) fn worker_pid(&self) -> Pid {
        pid(&self.status()["workers"][0])
    }
}

/// A child that is ended with SIGTERM, even if the test fails.
pub(crate) struct Background(pub(crate) Child);

impl Drop for Background {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            kill(Pid::from_raw(self.0.id().cast_signed()), Signal::SIGTERM).ok();
            self.0.wait().ok();
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.command("stop --now").output().ok();
    }
}

/// Returns its URL.
fn new_database(server: &str) -> String {
    let name = format!("live_{}", uuid::Uuid::new_v4().simple());
    let mut psql = Command::new("psql");
    psql.args([
        "--quiet",
        &format!("{server}/postgres"),
        "--command",
        &format!("CREATE DATABASE {name}"),
    ]);
    assert!(psql.status().unwrap().success());
    format!("{server}/{name}")
}

pub(crate) fn pid(of: &Value) -> Pid {
    Pid::from_raw(of["pid"].as_i64().unwrap() as i32)
}

pub(crate) fn finish(child: Child) -> Finished {
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into();
    Finished {
        code: output.status.code().unwrap_or(-1),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let since = Instant::now();
    while !holds() {
        assert!(since.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// One that the kernel is taking apart doesn't count.
pub(crate) fn is_alive(pid: Pid) -> bool {
    fs::read_link(format!("/proc/{pid}/exe")).is_ok()
}

/// It waits for every thread, since the last of them keeps the sockets and locks.
pub(crate) fn kill_9(pid: Pid) {
    kill(pid, Signal::SIGKILL).unwrap();
    let is_zombie = |it: &str| it.contains("State:\tZ") && it.contains("Threads:\t1\n");
    let status = || fs::read_to_string(format!("/proc/{pid}/status")).ok();
    eventually("it has died", || status().is_none_or(|it| is_zombie(&it)));
}

/// The one under test, which `DUNLIN_BINARY` can make another build.
pub(crate) fn binary() -> String {
    std::env::var("DUNLIN_BINARY").unwrap_or(env!("CARGO_BIN_EXE_dunlin").into())
}
