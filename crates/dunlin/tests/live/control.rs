//! Cancelling, suspending, and time limits.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::sandbox::{Sandbox, UNTIL_GO, eventually, is_alive};

#[test]
fn cancel_ends_what_runs_and_what_waits_and_retry_brings_both_back() {
    let lab = Sandbox::new();
    let job = lab.submit("--array 1-5", &format!("echo $$ >> pids; {UNTIL_GO}"));
    let pids = lab.pids("pids", 2);
    lab.dunlin("cancel 1-3").fails(2, "there is no job 2");
    assert_eq!(lab.reaches(job, "cancelled")["tasks"]["cancelled"], 5);
    assert!(!pids.into_iter().any(is_alive));
    lab.dunlin("wait 1").fails(1, "cancelled");

    lab.write("go", "");
    lab.dunlin("retry 1").succeeds();
    assert_eq!(lab.reaches(job, "succeeded")["tasks"]["succeeded"], 5);
    lab.dunlin("cancel 1 2").fails(2, "cancelled 0 of 2 jobs");
}

#[test]
fn a_job_with_one_cancelled_task_fails_even_a_dependent_that_comes_after_its_end() {
    let lab = Sandbox::new();
    let parent = lab.submit("--array 1-2 --cpus 2", UNTIL_GO);
    lab.dunlin("cancel 1 --task 2").succeeds();
    lab.write("go", "");
    lab.reaches(parent, "cancelled");
    let late = lab.submit("--after 1", "true");
    assert_eq!(lab.reaches(late, "failed")["failures"][0]["reason"], "dependency");
}

#[test]
fn ctrl_c_cancels_and_shows_the_tasks_last_words() {
    let lab = Sandbox::new();
    let run = lab
        .script("run", &format!("trap 'echo bye; exit 0' TERM; echo >> up; {UNTIL_GO}"))
        .spawn()
        .unwrap();
    lab.lines("up", 1);
    kill(Pid::from_raw(run.id() as i32), Signal::SIGINT).unwrap();
    let run = run.wait_with_output().unwrap();
    assert_eq!(
        (run.status.signal(), &run.stdout[..]),
        (Some(Signal::SIGINT as i32), &b"bye\n"[..])
    );
    assert_eq!(lab.show(1)["state"], "cancelled");
}

#[test]
fn ctrl_c_is_heard_while_nobody_reads_the_output() {
    let lab = Sandbox::new();
    let mut run =
        lab.script("run", &format!("seq 200000; echo >> up; {UNTIL_GO}")).spawn().unwrap();
    lab.lines("up", 1);
    run.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    kill(Pid::from_raw(run.id() as i32), Signal::SIGINT).unwrap();
    lab.reaches(1, "cancelled");
    run.kill().and_then(|()| run.wait()).unwrap();
}

#[test]
fn a_job_that_timed_out_can_be_retried_with_longer() {
    let lab = Sandbox::new();
    lab.run("--time 1s", "[ $DUNLIN_ATTEMPT = 2 ] || sleep 600").fails(124, "timeout");
    lab.dunlin("retry 1 --time 500ms").fails(1, "can only be raised");
    lab.dunlin("retry 1 --time 1h").succeeds();
    lab.dunlin("wait 1").succeeds();
}

#[test]
fn a_child_keeps_its_grace_when_the_shell_above_it_dies_first() {
    let lab = Sandbox::with("worker.grace = '10m'");
    let job = lab.submit(
        "",
        &format!("(trap 'echo >> told' TERM; echo >> up; {UNTIL_GO}; echo >> saved) & wait"),
    );
    lab.lines("up", 1);
    lab.dunlin("cancel 1").succeeds();
    lab.lines("told", 1);
    lab.write("go", "");
    lab.reaches(job, "cancelled");
    assert_eq!(lab.read("saved"), "\n");
}

#[test]
fn a_limit_brings_the_warning_then_sigterm_then_sigkill() {
    let lab = Sandbox::with("worker.grace = '3s'");
    let script = format!("trap 'echo USR1' USR1; trap 'echo TERM' TERM; {UNTIL_GO}");
    let run = lab.run("--time 3s --signal USR1@1s", &script);
    assert_eq!(run.stdout, "USR1\nTERM\n");
    run.fails(124, "its limit of 3s");
    assert_eq!(lab.show(1)["failures"], json!([{"task": 0, "reason": "timeout"}]));
}

#[test]
fn an_extended_job_outlives_its_first_limit() {
    let lab = Sandbox::new();
    let job = lab.submit("--time 8s", &format!("sleep 9; echo >> late; {UNTIL_GO}"));
    lab.reaches(job, "running");
    assert_eq!(lab.json("extend 1 1h")["time_limit"], 3608.0);
    lab.lines("late", 1);
    lab.write("go", "");
    lab.dunlin("wait 1").succeeds();
    lab.dunlin("extend 1 1h").fails(1, "already ended");
}

#[test]
fn a_suspended_job_stands_still_and_lends_out_its_cpus() {
    for settings in ["", "worker.cgroups = false"] {
        let lab = Sandbox::with(settings);
        let job = lab.submit("--cpus 2", "(while :; do echo >> ticks; sleep 0.01; done) & wait");
        lab.lines("ticks", 1);
        assert_eq!(lab.json("suspend 1")[0]["state"], "suspended");
        // It needs the CPUs, so it runs only once the worker has had the order.
        lab.run("--cpus 2", "sleep 0.5; cp ticks before; sleep 0.3; cmp ticks before").succeeds();

        lab.dunlin("resume 1").succeeds();
        eventually("it ticks again", || lab.read("ticks") != lab.read("before"));
        lab.dunlin("suspend 1").succeeds();
        lab.dunlin("cancel 1").succeeds();
        lab.reaches(job, "cancelled");
    }
}

#[test]
fn a_short_job_fills_the_gap_before_a_wide_one_and_why_explains_the_rest() {
    let lab = Sandbox::with("policy = \"easy\"");
    lab.submit("--time 1h", UNTIL_GO);
    let wide = lab.submit("--cpus 2", "echo wide >> order");
    let unknown = lab.submit("", "echo unknown >> order");
    lab.run("--time 1m", "echo short >> order").succeeds();
    let why = lab.json(&format!("why {unknown}"));
    assert_eq!((&why["cause"], &why["blocked_by"]), (&json!("reservation"), &json!([wide])));

    lab.write("go", "");
    assert_eq!(lab.lines("order", 3), ["short", "wide", "unknown"]);
}
