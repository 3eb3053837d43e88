//! Machines made of namespaces, on a network of their own.
//!
//! Each has its own address, `/run` and `/mnt`, which is its `DUNLIN_HOME`, and accounts for ada, bob
//! and the rest of the [lab](dunlin_sim::lab). They share only the site's directory, where commands run.

use std::cell::Cell;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;

use nix::sched::{CloneFlags, setns};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use crate::sandbox::{Finished, binary, eventually, finish};

pub(super) const ADA: u32 = 61_001;
pub(super) const BOB: u32 = 61_002;

const GROUP: &str = "root:x:0:\nada:x:61001:\nbob:x:61002:\nlab:x:61100:ada\n";

pub(super) struct Site {
    switch: Daemon,
    hosts: Cell<u8>,
    dir: TempDir,
}

pub(super) struct Host {
    keeper: Daemon,
    switch: Pid,
    port: String,
    dir: PathBuf,
    pub(super) name: String,
    pub(super) ip: String,
}

/// Someone at a machine's shell.
#[derive(Clone)]
pub(super) struct Shell {
    namespaces: Pid,
    dir: PathBuf,
    uid: u32,
    variables: Vec<(&'static str, String)>,
}

/// A process that goes with its test.
pub(super) struct Daemon(Child);

impl Site {
    pub(super) fn new() -> Self {
        let dir = TempDir::new().unwrap();
        fs::set_permissions(dir.path(), Permissions::from_mode(0o1777)).unwrap();
        let accounts = [(0, "root")].into_iter().chain((ADA..).zip(dunlin_sim::lab::USERS));
        let passwd: String =
            accounts.map(|(id, name)| format!("{name}:x:{id}:{id}::/:/bin/sh\n")).collect();
        for (name, content) in [("passwd", &*passwd), ("group", GROUP), ("dunlin", "")] {
            fs::write(dir.path().join(name), content).unwrap();
        }
        let switch =
            keep_namespaces(dir.path(), "ip link add wire type bridge; ip link set wire up");
        Self { switch, hosts: Cell::new(0), dir }
    }

    pub(super) fn host(&self, name: &str) -> Host {
        self.hosts.update(|hosts| hosts + 1);
        let (binary, switch) = (binary(), self.switch.pid());
        let (ip, port) =
            (format!("10.77.0.{}", self.hosts.get()), format!("port{}", self.hosts.get()));
        let script = format!(
            "mkdir -m 755 {name}.home; mount --bind '{binary}' dunlin; mount --bind {name}.home /mnt
             mount --bind passwd /etc/passwd; mount --bind group /etc/group; mount -t tmpfs -o mode=755 run /run
             hostname {name}; ip link add eth0 type veth peer name {port} netns {switch}
             ip address add {ip}/24 dev eth0; ip link set eth0 up; ip link set lo up"
        );
        let keeper = keep_namespaces(self.dir.path(), &script);
        let host =
            Host { keeper, switch, port, dir: self.dir.path().into(), name: name.into(), ip };
        host.set_plugged(true);
        host
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Empty if there is no such file.
    pub(super) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub(super) fn write(&self, name: &str, content: &str) {
        fs::write(self.path(name), content).unwrap();
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let logs = fs::read_dir(self.dir.path()).unwrap().map(|entry| entry.unwrap().path());
        for log in
            logs.filter(|path| std::thread::panicking() && path.extension() == Some("log".as_ref()))
        {
            eprintln!("{}:\n{}", log.display(), fs::read_to_string(&log).unwrap_or_default());
        }
    }
}

/// It ends when we do, since it reads from us.
fn keep_namespaces(dir: &Path, set_up: &str) -> Daemon {
    let mut command = Command::new("unshare");
    command.args([
        "--net",
        "--mount",
        "--uts",
        "sh",
        "-ec",
        &format!("{set_up}; echo ready; exec cat"),
    ]);
    let mut child =
        command.current_dir(dir).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    assert_eq!(
        BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(),
        "ready"
    );
    Daemon(child)
}

impl Host {
    /// Where its server or dispatcher listens.
    pub(super) fn address(&self) -> String {
        format!("{}:7440", self.ip)
    }

    pub(super) fn root(&self) -> Shell {
        let variables = vec![("DUNLIN_HOME", "/mnt".into())];
        Shell { namespaces: self.keeper.pid(), dir: self.dir.clone(), uid: 0, variables }
    }

    /// It reads and drops all that comes to this port, for as long as the test runs.
    pub(super) fn discard_at(&self, port: u16) {
        let network = File::open(format!("/proc/{}/ns/net", self.keeper.pid())).unwrap();
        thread::spawn(move || {
            setns(network, CloneFlags::CLONE_NEWNET).unwrap();
            for mut stream in TcpListener::bind(("0.0.0.0", port)).unwrap().incoming().flatten() {
                thread::spawn(move || io::copy(&mut stream, &mut io::sink()));
            }
        });
    }

    /// Neither end of a connection is told of a cut.
    pub(super) fn set_plugged(&self, is_plugged: bool) {
        let master = if is_plugged { "master wire" } else { "nomaster" };
        self.at_switch(&format!("ip link set {} up {master}", self.port));
    }

    /// What the switch passes to it, with a queue such as a real one has.
    pub(super) fn slow_down_to(&self, rate: &str) {
        let port = &self.port;
        self.at_switch(&format!(
            "tc qdisc add dev {port} root tbf rate {rate} burst 128kb latency 20ms"
        ));
    }

    fn at_switch(&self, words: &str) {
        let mut command = Command::new("nsenter");
        command.args(["--net", "--target", &self.switch.to_string()]).args(words.split(' '));
        assert!(command.status().unwrap().success());
    }

    /// It has no worker of its own, and returns once it listens.
    pub(super) fn serve(&self, options: &str) -> Daemon {
        self.listen(&format!("server --no-worker {options}"))
    }

    pub(super) fn listen(&self, words: &str) -> Daemon {
        let starts =
            || fs::read_to_string(self.log()).unwrap_or_default().matches("listening at").count();
        let (before, daemon) =
            (starts(), self.start(&self.root(), &format!("{words} --listen {}", self.address())));
        eventually("it listens", || starts() > before);
        daemon
    }

    /// With two CPUs, unless the options say otherwise. `admin` says where the servers are.
    pub(super) fn join(&self, admin: &Shell, options: &str) -> Daemon {
        self.join_as(self.root(), admin, options)
    }

    pub(super) fn join_as(&self, shell: Shell, admin: &Shell, options: &str) -> Daemon {
        let shell = shell.with("DUNLIN_TOKEN", &admin.token("--worker"));
        let servers = admin.variable("DUNLIN_SERVER");
        let worker =
            self.start(&shell, &format!("worker --server {servers} --set worker.cpus=2 {options}"));
        eventually("it has joined", || admin.worker(&self.name)["pid"] == worker.pid().as_raw());
        worker
    }

    pub(super) fn start(&self, shell: &Shell, words: &str) -> Daemon {
        self.spawn(shell.command(words))
    }

    pub(super) fn spawn(&self, mut command: Command) -> Daemon {
        let log = File::options().append(true).create(true).open(self.log()).unwrap();
        Daemon(command.stdout(Stdio::null()).stderr(log).spawn().unwrap())
    }

    pub(super) fn log(&self) -> PathBuf {
        self.dir.join(format!("{}.log", self.name))
    }
}

impl Shell {
    pub(super) fn become_user(self, uid: u32) -> Self {
        Self { uid, ..self }
    }

    pub(super) fn with(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    pub(super) fn calling(self, servers: &[&Host], token: &str) -> Self {
        let addresses: Vec<_> = servers.iter().map(|host| host.address()).collect();
        self.with("DUNLIN_SERVER", &addresses.join(",")).with("DUNLIN_TOKEN", token)
    }

    pub(super) fn variable(&self, name: &str) -> &str {
        &self.variables.iter().rfind(|(known, _)| *known == name).unwrap().1
    }

    pub(super) fn program(&self, program: impl AsRef<Path>) -> Command {
        let (mut command, uid) = (Command::new("env"), self.uid.to_string());
        // Tests run in the background inherit an ignored SIGINT, which a script could not trap.
        command.args(["--default-signal=INT", "nsenter"]).args([
            "--net",
            "--mount",
            "--uts",
            "--wd",
            "--target",
            &self.namespaces.to_string(),
        ]);
        command.args(["--setuid", &uid, "--setgid", &uid]).arg(program.as_ref());
        command
            .env_clear()
            .env("PATH", "/usr/bin:/usr/sbin")
            .env("CUDA_VISIBLE_DEVICES", "")
            .envs(self.variables.clone());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `words` is split at spaces.
    pub(super) fn command(&self, words: &str) -> Command {
        let mut command = self.program(self.dir.join("dunlin"));
        command.args(words.split_whitespace());
        command
    }

    pub(super) fn dunlin(&self, words: &str) -> Finished {
        finish(self.command(words).spawn().unwrap())
    }

    pub(super) fn sh(&self, script: &str) -> Finished {
        finish(self.program("sh").args(["-ec", script]).spawn().unwrap())
    }

    /// `words` is `run` or `submit`, with options.
    pub(super) fn script(&self, words: &str, script: &str) -> Finished {
        finish(self.command(words).args(["--", "sh", "-c", script]).spawn().unwrap())
    }

    #[track_caller]
    pub(super) fn submit(&self, options: &str, script: &str) -> u64 {
        self.script(&format!("submit {options}"), script).succeeds().trim().parse().unwrap()
    }

    #[track_caller]
    pub(super) fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.dunlin(&format!("{words} --json")).succeeds()).unwrap()
    }

    #[track_caller]
    pub(super) fn reaches(&self, job: u64, state: &str) -> Value {
        eventually(&format!("job {job} is {state}"), || {
            self.json(&format!("show {job}"))["state"] == state
        });
        self.json(&format!("show {job}"))
    }

    #[track_caller]
    pub(super) fn token(&self, options: &str) -> String {
        self.dunlin(&format!("token create {options}")).succeeds().trim().into()
    }

    /// Null unless it is connected.
    pub(super) fn worker(&self, name: &str) -> Value {
        let status = self.json("status");
        status["workers"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .cloned()
            .unwrap_or_default()
    }
}

impl Daemon {
    pub(super) fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id().cast_signed())
    }

    pub(super) fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub(super) fn children(&self) -> Vec<Pid> {
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.pid()));
        children
            .unwrap()
            .split_whitespace()
            .map(|pid| Pid::from_raw(pid.parse().unwrap()))
            .collect()
    }

    pub(super) fn is_running(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }

    pub(super) fn end_with(mut self, signal: Signal) {
        self.signal(signal);
        self.wait();
    }

    /// Returns its exit code.
    pub(super) fn wait(&mut self) -> Option<i32> {
        eventually("it has exited", || !self.is_running());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.is_running() {
            [Signal::SIGCONT, Signal::SIGINT].into_iter().for_each(|signal| self.signal(signal));
            self.0.wait().ok();
        }
    }
}
