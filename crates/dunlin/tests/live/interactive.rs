//! Terminals, with pipes at our end. `cluster::interactive` has a real one, and other users.

use std::io::Write;
use std::process::Stdio;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::sandbox::{Background, Sandbox, UNTIL_GO, eventually, finish, is_alive, kill_9};

fn pid_of(client: &Background) -> Pid {
    Pid::from_raw(client.0.id().cast_signed())
}

/// Its standard input stays open.
fn client(lab: &Sandbox, words: &str, script: &str) -> Background {
    lab.in_background(lab.script(words, script).stdin(Stdio::piped()), "screen")
}

#[test]
fn input_output_and_the_exit_pass_through_a_terminal() {
    let lab = Sandbox::new();
    let mut run = lab
        .script("run --pty", "[ -t 0 ] && stty size < /dev/tty && wc -c; seq 50000; exit 3")
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    run.stdin.take().unwrap().write_all(b"one\ntwo").unwrap();
    let (ran, numbers) = (finish(run), String::from_iter((1..=50_000).map(|n| format!("{n}\n"))));
    assert!(
        ran.code == 3 && ran.stdout == format!("24 80\n7\n{numbers}"),
        "{}: {:.99}",
        ran.stderr,
        ran.stdout
    );
    assert_eq!(lab.dunlin("run --pty -- echo quick").succeeds(), "quick\n");
    // Its line editor changes the terminal's mode, after the input has ended.
    assert!(
        lab.script("run --pty", "sleep 0.1; bash --norc")
            .stdin(Stdio::null())
            .output()
            .unwrap()
            .status
            .success()
    );
    lab.dunlin("run --pty -- no-such-program").fails(127, "command not found");
    lab.dunlin("run --pty --time 0.2s -- sleep 600").fails(124, "timeout");
    lab.dunlin("run --pty --array 1-2 -- true").fails(2, "cannot be used with");
    lab.dunlin("retry 1").fails(1, "ran on a terminal");
}

#[test]
fn a_signal_to_the_client_goes_to_the_foreground() {
    let lab = Sandbox::new();
    let mut run = client(&lab, "run --pty", &format!("trap 'exit 9' INT; echo ready; {UNTIL_GO}"));
    lab.lines("screen", 1);
    kill(pid_of(&run), Signal::SIGINT).unwrap();
    assert_eq!(run.0.wait().unwrap().code(), Some(9));
}

#[test]
#[ignore = "needs Python"]
fn a_forward_says_where_the_job_listens_instead_and_a_hang_up_ends_the_job() {
    let lab = Sandbox::new();
    let mut run = lab.script("run --forward 1", "exec python3 -m http.server 0 --bind 127.0.0.1");
    let run =
        Background(run.stderr(std::fs::File::create(lab.path("told")).unwrap()).spawn().unwrap());
    eventually("it is told", || lab.read("told").contains("listens on port 1, but on "));
    kill(pid_of(&run), Signal::SIGHUP).unwrap();
    lab.reaches(1, "cancelled");
}

#[test]
fn input_that_nothing_reads_keeps_neither_a_client_nor_its_job() {
    let lab = Sandbox::new();
    for (job, signal) in [(1, Signal::SIGTERM), (2, Signal::SIGKILL)] {
        let mut run = client(&lab, "run --pty", "sleep 600");
        lab.status();
        let (input, stalls) = (run.0.stdin.take().unwrap(), &mut 0);
        fcntl(&input, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
        eventually("every buffer is full", || {
            while (&input).write(&b"unread\n".repeat(500)).is_ok() {
                *stalls = 0;
            }
            *stalls += 1;
            *stalls > 20 && lab.dunlin(&format!("show {job}")).stdout.contains("running")
        });
        kill(pid_of(&run), signal).unwrap();
        lab.reaches(job, "cancelled");
    }
}

#[test]
fn a_client_that_goes_leaves_nothing_even_if_its_job_is_still_queued() {
    let lab = Sandbox::with("worker.cpus = 1\nworker.grace = '0.1s'");
    let running = client(
        &lab,
        "run --pty",
        "setsid sleep 600 & echo $! > pids; echo $$ >> pids; echo up; wait",
    );
    let (pids, _) = (lab.pids("pids", 2), lab.lines("screen", 1));
    let queued = client(&lab, "run --pty", "touch ran");
    eventually("it waits", || lab.dunlin("why 2").code == 0);
    kill(pid_of(&queued), Signal::SIGHUP).unwrap();
    lab.reaches(2, "cancelled");
    kill_9(pid_of(&running));
    lab.reaches(1, "cancelled");
    assert!(!pids.into_iter().any(is_alive) && !lab.path("ran").exists());
}

#[test]
fn a_guest_is_inside_the_job_and_goes_with_its_client_or_the_job() {
    let lab = Sandbox::with("worker.gpus = 2");
    let job = lab.submit(
        "--gpus 1 --env WHOSE=mine",
        &format!("cat /proc/self/cgroup > cgroup; {UNTIL_GO}"),
    );
    lab.reaches(job, "running");
    lab.lines("cgroup", 1);
    let attach = |script| finish(lab.script("attach 1", script).spawn().unwrap());
    assert_eq!(
        attach("echo $WHOSE $DUNLIN_JOB_ID $CUDA_VISIBLE_DEVICES; cmp cgroup /proc/self/cgroup")
            .succeeds(),
        "mine 1 0\n"
    );
    attach("exit 4").fails(4, "");
    lab.dunlin("attach 1 -- no-such-program").fails(127, "command not found");
    lab.dunlin("suspend 1").succeeds();
    attach("true").fails(1, "suspended");
    lab.dunlin("resume 1").succeeds();

    let dropped =
        client(&lab, "attach 1", "trap '' HUP; sleep 600 & echo $! > pids; echo $$ >> pids; wait");
    let pids = lab.pids("pids", 2);
    kill_9(pid_of(&dropped));
    eventually("it has gone", || !pids.iter().copied().any(is_alive));
    let mut stays = client(&lab, "attach 1", "echo in; sleep 600");
    lab.lines("screen", 1);
    lab.write("go", "");
    assert_eq!(stays.0.wait().unwrap().code(), Some(129));
    assert_eq!(lab.reaches(job, "succeeded")["usage"]["output"], 0);
    attach("true").fails(1, "job 1 is not running");
}

#[test]
fn a_shell_lives_through_a_restart() {
    let lab = Sandbox::new();
    let mut shell = client(&lab, "run --pty", "echo up; read word; echo got $word");
    lab.lines("screen", 1);
    lab.dunlin("restart").succeeds();
    // What is typed just as a tunnel breaks can be lost.
    eventually("it answers", || {
        shell.0.stdin.as_mut().unwrap().write_all(b"it\n").ok();
        lab.read("screen").contains("got it")
    });
    assert_eq!(shell.0.wait().unwrap().code(), Some(0));
}
