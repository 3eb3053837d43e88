//! The places that a server finds itself in on pure cgroup v2. `.ci/cgroup-v2` boots a kernel and
//! runs these as root, in the root cgroup.

use std::fs;
use std::os::unix::fs::chown;
use std::path::PathBuf;
use std::process::Child;

use serde_json::json;

use crate::isolation::check_that_a_hog_fails_alone;
use crate::sandbox::{NOBODY, Sandbox, eventually, finish, kill_9};

/// A cgroup beneath our own, given to the ordinary user as systemd's `Delegate=yes` would.
fn delegate(name: &str) -> PathBuf {
    assert_eq!(fs::read_to_string("/proc/self/cgroup").unwrap(), "0::/\n");
    let scope = PathBuf::from("/sys/fs/cgroup").join(name);
    fs::create_dir(&scope).unwrap();
    for file in ["", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"] {
        chown(scope.join(file), Some(NOBODY), Some(NOBODY)).unwrap();
    }
    scope
}

/// `script` gets the binary as `$0`.
fn start_in(lab: &Sandbox, scope: &std::path::Path, script: &str) -> Child {
    let mut shell = lab.program("sh");
    let shell = shell
        .args(["-c", &format!("until [ -e moved ]; do sleep 0.02; done; {script}")])
        .arg(&lab.binary)
        .spawn()
        .unwrap();
    fs::write(scope.join("cgroup.procs"), shell.id().to_string()).unwrap();
    lab.write("moved", "");
    eventually("the server is up", || lab.dunlin("status").code == 0);
    shell
}

#[test]
#[ignore = "needs pure cgroup v2"]
fn in_the_root_cgroup_everything_is_enforced() {
    let lab = Sandbox::new();
    let worker = &lab.status()["workers"][0];
    assert_eq!((&worker["isolation"], &worker["caveats"]), (&json!("cgroup-v2"), &json!([])));
    let settings = "cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); cat memory.max memory.oom.group cpu.weight";
    assert_eq!(lab.run("--mem 64M --cpus 2", settings).succeeds(), "67108864\n1\n200\n");
    check_that_a_hog_fails_alone(&lab);
}

#[test]
#[ignore = "needs pure cgroup v2"]
fn alone_in_a_delegated_cgroup_the_server_steps_aside_and_gets_the_controllers() {
    let (lab, scope) = (Sandbox::new().unprivileged(), delegate("alone"));
    let server = start_in(&lab, &scope, "exec $0 server");
    kill_9(lab.worker_pid());
    lab.run("", "grep '^0::/alone/dunlin-[0-9a-f]*/launcher' /proc/self/cgroup").succeeds();
    assert_eq!(lab.status()["workers"][0]["caveats"], json!([]));
    check_that_a_hog_fails_alone(&lab);

    lab.dunlin("stop").succeeds();
    finish(server).succeeds();
    let left = fs::read_dir(&scope).unwrap().flatten().filter(|entry| entry.path().is_dir());
    assert_eq!(left.map(|entry| entry.file_name()).collect::<Vec<_>>(), ["dunlin-daemons"]);
}

#[test]
#[ignore = "needs pure cgroup v2"]
fn beside_a_shell_nothing_is_moved_and_memory_is_polled() {
    let (lab, scope) = (Sandbox::new().unprivileged(), delegate("shared"));
    let shell = start_in(&lab, &scope, "$0 server; cat /proc/self/cgroup");
    let worker = &lab.status()["workers"][0];
    assert_eq!(worker["isolation"], "cgroup-v2");
    assert!(worker["caveats"][0].as_str().unwrap().contains("polling"));
    check_that_a_hog_fails_alone(&lab);
    lab.dunlin("stop").succeeds();
    assert_eq!(finish(shell).succeeds(), "0::/shared\n");
}
