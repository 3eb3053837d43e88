//! kill -9, of each of our processes.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::sandbox::{Sandbox, UNTIL_GO, eventually, finish, is_alive, kill_9};

const DAEMON_AND_WAIT: &str = "setsid sh -c 'echo $$ >> pids; exec sleep 600' & echo $$ >> pids";

#[test]
fn a_hundred_kills_of_the_server_lose_no_job_and_repeat_no_task() {
    let lab = Sandbox::with("worker.cpus = 4");
    lab.submit("--name witness", &format!("echo witness.0 >> ran; {UNTIL_GO}"));
    let (worker, done) = (lab.worker_pid(), AtomicBool::new(false));

    // Each client keeps the id that it was given for each name.
    let client = |who: &str, tasks: u32, pause: &str| {
        let mut acknowledged = Vec::new();
        while !done.load(Ordering::Relaxed) {
            let name = format!("{who}{}", acknowledged.len());
            let script = format!("echo {name}.{{}} >> ran; {pause} echo {{}}");
            let options = format!("--name {name} --array 1-{tasks}");
            let id = lab.submit(&format!("{options} --key {name}"), &script);
            if who == "follower" {
                let expected: String = (1..=tasks).map(|task| format!("{task}\n")).collect();
                assert_eq!(
                    lab.run(&format!("{options} --key {name}"), &script).succeeds(),
                    expected
                );
            }
            acknowledged.push((id, name, tasks));
        }
        acknowledged
    };
    let acknowledged: Vec<_> = thread::scope(|scope| {
        let clients = [("single", 1, ""), ("slow", 1, "sleep 0.03;"), ("follower", 40, "")];
        let clients =
            clients.map(|(who, tasks, pause)| scope.spawn(move || client(who, tasks, pause)));
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..100 {
            let server = lab.server_pid();
            thread::sleep(Duration::from_micros(random.random_range(0..100_000)));
            kill_9(server);
        }
        done.store(true, Ordering::Relaxed);
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });

    lab.write("go", "");
    lab.dunlin(&format!("wait 1-{}", acknowledged.len() + 1)).succeeds();
    let listed = lab.json("list --all");
    assert_eq!(listed.as_array().unwrap().len(), acknowledged.len() + 1, "a submit was doubled");
    let mut expected = BTreeMap::from([("witness.0".to_owned(), 1)]);
    for (id, name, tasks) in &acknowledged {
        assert_eq!(listed[*id as usize - 1]["name"], *name, "job {id} was lost, or its id reused");
        expected.extend((1..=*tasks).map(|task| (format!("{name}.{task}"), 1)));
    }
    let mut ran = BTreeMap::new();
    lab.read("ran").lines().for_each(|task| *ran.entry(task.to_owned()).or_insert(0) += 1);
    assert_eq!(ran, expected);
    assert_eq!(lab.worker_pid(), worker);
    println!("{} jobs and {} tasks, each run once", listed.as_array().unwrap().len(), ran.len());
}

#[test]
fn a_task_that_ends_while_there_is_no_server_keeps_its_result() {
    let lab = Sandbox::new();
    lab.submit("", &format!("echo $$ >> pids; {UNTIL_GO}; echo done; exit 7"));
    let task = lab.pids("pids", 1)[0];
    kill_9(lab.server_pid());
    lab.write("go", "");
    eventually("the task has ended", || !is_alive(task));
    lab.dunlin("wait 1").fails(1, "code 7");
    assert_eq!(
        (lab.dunlin("logs 1").succeeds().as_str(), lab.pids("pids", 1).len()),
        ("done\n", 1)
    );
}

#[test]
fn the_queue_goes_on_after_the_servers_death_with_no_client_to_start_another() {
    let lab = Sandbox::new();
    lab.submit("--cpus 2", UNTIL_GO);
    lab.submit("", "echo >> ran");
    kill_9(lab.server_pid());
    lab.write("go", "");
    lab.lines("ran", 1);
}

#[test]
fn a_task_that_keeps_killing_its_launcher_fails_in_the_end() {
    let lab = Sandbox::new();
    lab.run("", "echo >> ran; kill -9 $PPID; sleep 600").fails(137, "SIGKILL");
    assert_eq!(lab.lines("ran", 6).len(), 6);
}

#[test]
fn run_prints_each_byte_once_across_the_servers_death() {
    let lab = Sandbox::new();
    let mut run = lab.script("run", &format!("seq 1 1000; {UNTIL_GO}; seq 1001 2000"));
    let run = run.stdout(fs::File::create(lab.path("printed")).unwrap()).spawn().unwrap();
    lab.lines("printed", 1000);
    kill_9(lab.server_pid());
    lab.write("go", "");
    finish(run).succeeds();
    assert_eq!(lab.lines("printed", 2000), (1..=2000).map(|n| n.to_string()).collect::<Vec<_>>());
}

/// Kills what `victims` picks from the worker and its launchers, with a task running.
fn tasks_are_swept_and_retried_after_killing(victims: fn(Pid, Vec<Pid>) -> Vec<Pid>) {
    for lab in [Sandbox::new(), Sandbox::with("worker.cgroups = false").unprivileged()] {
        let is_clear =
            "for pid in $(cat pids); do ! grep -qs ') [^Z] ' /proc/$pid/stat || exit 9; done";
        let script = format!(
            "if [ $DUNLIN_ATTEMPT = 1 ]; then {DAEMON_AND_WAIT}; wait; else {is_clear}; fi"
        );
        let (retried, fragile) = (lab.submit("", &script), lab.submit("--no-requeue", &script));
        let (pids, worker) = (lab.pids("pids", 4), lab.worker_pid());
        let launchers =
            fs::read_to_string(format!("/proc/{worker}/task/{worker}/children")).unwrap();
        let launchers = launchers.split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap()));

        // Stopped first, so that none can clear up after another.
        let victims = victims(worker, launchers.collect());
        victims.iter().for_each(|victim| kill(*victim, Signal::SIGSTOP).unwrap());
        victims.iter().rev().for_each(|victim| kill_9(*victim));
        assert_eq!(lab.reaches(fragile, "failed")["failures"][0]["reason"], "worker-lost");
        lab.dunlin(&format!("wait {retried}")).succeeds();
        assert_eq!(lab.show(retried)["attempts"][0]["result"]["reason"], "worker-lost");
        assert!(!pids.into_iter().any(is_alive));
        assert!(!victims.contains(&lab.worker_pid()));
    }
}

#[test]
fn killing_the_worker_leaves_no_process_and_its_tasks_are_retried() {
    tasks_are_swept_and_retried_after_killing(|worker, _| vec![worker]);
}

#[test]
fn so_does_killing_the_worker_and_its_launchers_at_once() {
    tasks_are_swept_and_retried_after_killing(|worker, launchers| {
        [vec![worker], launchers].concat()
    });
}

#[test]
fn so_does_killing_only_the_launchers() {
    tasks_are_swept_and_retried_after_killing(|_, launchers| launchers);
}

#[test]
fn with_no_server_to_replace_it_a_killed_workers_frozen_tasks_still_die() {
    let lab = Sandbox::new();
    lab.submit("--cpus 2", &format!("{DAEMON_AND_WAIT}; wait"));
    let (pids, worker) = (lab.pids("pids", 2), lab.worker_pid());
    lab.dunlin("suspend 1").succeeds();
    lab.run("", "true").succeeds();
    kill_9(lab.server_pid());
    kill_9(worker);
    eventually("the task is gone", || !pids.iter().copied().any(is_alive));
}
