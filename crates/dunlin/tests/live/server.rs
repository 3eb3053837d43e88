//! The personal server's comings and goings.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};

use serde_json::json;

use crate::sandbox::{Finished, Sandbox, UNTIL_GO, eventually, finish, is_alive, kill_9};

#[test]
fn many_clients_at_once_start_one_server() {
    let lab = Sandbox::new();
    let clients: Vec<_> = (0..30).map(|_| lab.command("submit -- true").spawn().unwrap()).collect();
    let ids: BTreeSet<u64> = clients
        .into_iter()
        .map(|client| finish(client).succeeds().trim().parse().unwrap())
        .collect();
    assert_eq!(ids, (1..=30).collect());
    assert_eq!(lab.read("home/server.log").matches("serving").count(), 1);
}

#[test]
fn status_never_starts_a_server_and_shows_the_settings_once_there_is_one() {
    let lab = Sandbox::with("worker.cpus = 64\nworker.mem = '1T'");
    lab.dunlin("status").fails(3, "no server is running");
    lab.dunlin("status").fails(3, "no server is running");
    let worker = &lab.status()["workers"][0];
    assert_eq!((&worker["cpus"], &worker["mem"]), (&json!(64), &json!(1u64 << 40)));
}

#[test]
fn only_the_owner_can_reach_the_socket_the_store_and_the_output() {
    let lab = Sandbox::new();
    lab.run("", "echo secret").succeeds();
    let store = ["dunlin.db", "dunlin.db-wal"].into_iter().filter(|_| lab.is_on_sqlite());
    for name in ["socket", "output", "output/1/0.1.stdout"].into_iter().chain(store) {
        assert_eq!(
            fs::metadata(lab.home().join(name)).unwrap().permissions().mode() & 0o077,
            0,
            "{name}"
        );
    }
}

#[test]
fn the_default_home_is_per_host_and_may_be_deeper_than_a_socket_path() {
    let lab = Sandbox::new();
    let state = lab.path(&"deep/".repeat(30));
    let dunlin = |words| {
        let mut command = lab.command(words);
        command
            .env_remove("DUNLIN_HOME")
            .env("XDG_STATE_HOME", &state)
            .env("XDG_CONFIG_HOME", lab.path(""));
        finish(command.spawn().unwrap()).succeeds()
    };
    assert_eq!(dunlin("run -- echo hi"), "hi\n");
    dunlin("stop");
    assert!(
        state.join("dunlin").join(nix::unistd::gethostname().unwrap()).join("dunlin.db").exists()
    );
}

#[test]
fn stop_refuses_while_tasks_run_and_stop_now_requeues_them() {
    let lab = Sandbox::new();
    lab.submit("", &format!("echo $$ >> pids; {UNTIL_GO}"));
    let ours = [lab.pids("pids", 1)[0], lab.server_pid(), lab.worker_pid()];
    lab.dunlin("stop").fails(1, "1 task is running");
    lab.dunlin("stop --now").succeeds();
    assert!(!ours.into_iter().any(is_alive));

    lab.write("go", "");
    lab.dunlin("wait 1").succeeds();
    assert_eq!(lab.show(1)["attempts"][1]["attempt"], 2);
}

#[test]
fn stop_reaches_a_worker_whose_server_was_killed() {
    let lab = Sandbox::new();
    let worker = lab.worker_pid();
    kill_9(lab.server_pid());
    lab.dunlin("stop").succeeds();
    assert!(!is_alive(worker));
}

#[test]
fn so_does_a_stop_whose_server_dies_with_the_request_in_hand() {
    let lab = Sandbox::new();
    let worker = lab.worker_pid();
    kill_9(lab.server_pid());
    stop_a_dying_server(&lab).succeeds();
    assert!(!is_alive(worker));
    // With no worker left, there is nothing to start a server for.
    stop_a_dying_server(&lab).fails(3, "no server is running");
}

/// The test takes the server's place until it has been asked to stop.
fn stop_a_dying_server(lab: &Sandbox) -> Finished {
    let socket = lab.home().join("socket");
    fs::remove_file(&socket).ok();
    let listener = UnixListener::bind(socket).unwrap();
    listener.set_nonblocking(true).unwrap();
    let stop = lab.command("stop").spawn().unwrap();
    let asks_to_stop = |mut caller: &UnixStream| {
        let mut opening = [0; 13];
        caller.read_exact(&mut opening).is_ok() && opening == *b"POST /v1/stop"
    };
    let mut caller = None;
    eventually("it asks", || {
        caller = listener.accept().ok();
        caller.as_ref().is_some_and(|(stream, _)| asks_to_stop(stream))
    });
    drop((listener, caller));
    finish(stop)
}

#[test]
fn status_says_how_to_reach_a_worker_whose_server_was_killed() {
    let lab = Sandbox::new();
    let server = lab.in_background(&mut lab.command("server"), "out");
    eventually("it is up", || lab.dunlin("status").code == 0);
    kill_9(lab.server_pid());
    drop(server);
    let hint = if lab.is_on_sqlite() { "`dunlin list` starts" } else { "send SIGTERM" };
    lab.dunlin("status").fails(3, hint);
}

#[test]
fn a_server_without_a_worker_keeps_jobs_for_one_that_has() {
    let lab = Sandbox::new();
    let server = lab.command("server --no-worker").spawn().unwrap();
    eventually("it is up", || lab.dunlin("status").code == 0);
    lab.dunlin("server").fails(1, "another server is already using");
    lab.submit("", "true");
    assert_eq!(lab.json("why 1")["cause"], "no-worker");
    lab.dunlin("stop").succeeds();
    finish(server).succeeds();
    lab.dunlin("wait 1").succeeds();
}

#[test]
fn launchers_that_a_burst_needed_do_not_all_stay() {
    let lab = Sandbox::new();
    lab.submit("--array 1-50 --cpus 0.01", "echo >> up; exec sleep 600");
    lab.lines("up", 50);
    lab.dunlin("cancel 1").succeeds();
    let worker = lab.worker_pid();
    let children = || fs::read_to_string(format!("/proc/{worker}/task/{worker}/children")).unwrap();
    eventually("the surplus has left", || children().split_whitespace().count() == 32);
    lab.run("--array 1-50 --cpus 0.01", "true").succeeds();
}

#[test]
fn a_long_log_is_set_aside_while_the_server_runs() {
    let lab = Sandbox::new();
    lab.status();
    let filler = "filler\n".repeat(1_500_000);
    let mut log = fs::File::options().append(true).open(lab.home().join("server.log")).unwrap();
    log.write_all(filler.as_bytes()).unwrap();
    eventually("it is short", || !lab.read("home/server.log").contains("filler"));
    assert!(lab.read("home/server.log.old").contains(&filler));
    lab.dunlin("stop").succeeds();
    let log = lab.read("home/server.log");
    assert!(log.contains("stopped") && log.len() < 10_000, "{log:.200}");
}

#[test]
fn an_idle_server_leaves() {
    let lab = Sandbox::with("server.idle = '1s'");
    lab.submit("", &format!("{UNTIL_GO}; sleep 3; echo >> done"));
    let ours = [lab.server_pid(), lab.worker_pid()];
    lab.write("go", "");
    eventually("they have left", || !ours.into_iter().any(is_alive));
    assert_eq!(lab.read("done"), "\n");
}

#[test]
fn a_server_whose_home_is_removed_leaves_and_takes_its_tasks() {
    let lab = Sandbox::new();
    lab.submit("", "echo $$ >> pids; exec sleep 600");
    let ours = [lab.pids("pids", 1)[0], lab.server_pid(), lab.worker_pid()];
    fs::remove_dir_all(lab.home()).unwrap();
    eventually("they have left", || !ours.into_iter().any(is_alive));
}

#[test]
fn old_jobs_are_pruned_with_their_output_and_their_ids_stay_used() {
    let lab = Sandbox::with("history.keep = 1");
    let has_output = || lab.home().join("output/1").exists();
    lab.submit("", &format!("echo old; {UNTIL_GO}"));
    eventually("it has output", has_output);
    lab.write("go", "");
    eventually("its output is gone", || !has_output());
    lab.dunlin("show 1").fails(2, "history.keep");
    lab.dunlin("stop").succeeds();
    assert_eq!(lab.submit("", "true"), 2);
}

#[test]
fn a_declaration_outlasts_the_server_and_a_bad_one_leaves_it_be() {
    let lab = Sandbox::new();
    lab.write("mine", "\u{feff}far = { send = \"25%\" }\r\n");
    assert!(lab.dunlin("net declare mine").stderr.contains("shaping its links: far"));
    lab.write("bad", "far.send = \"25%\"\nnear.send = \"fast\"");
    lab.dunlin("net declare bad").fails(2, "cannot declare bad: line 2: \"fast\" is not a rate");
    lab.dunlin("stop").succeeds();
    assert_eq!(lab.json("net show")["declaration"]["far"]["send"], 0.25);
    lab.dunlin("net declare --clear").succeeds();
    assert!(lab.json("net show")["declaration"].is_null());
}
