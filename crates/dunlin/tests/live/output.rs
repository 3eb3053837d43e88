//! Where output goes, and how it comes back.

use std::fs;
use std::io::{BufRead, BufReader};

use crate::sandbox::{Sandbox, UNTIL_GO, finish};

#[test]
fn binary_output_comes_back_byte_for_byte() {
    let lab = Sandbox::new();
    let bytes: Vec<u8> = (0..5_000_000u64).map(|n| (n * n / 7) as u8).collect();
    lab.write("data", &bytes);
    let run = lab.script("run", "cat data; cat data >&2").output().unwrap();
    assert!(run.stdout == bytes && run.stderr == bytes);
    assert!(lab.command("logs 1 --stderr").output().unwrap().stdout == bytes);
}

#[test]
fn logs_follow_a_task_as_it_writes() {
    let lab = Sandbox::new();
    lab.submit("--array 1-2", &format!("echo early {{}}; {UNTIL_GO}; echo late {{}}"));
    let mut logs = lab.command("logs 1 --task 2 -f").spawn().unwrap();
    let mut lines = BufReader::new(logs.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "early 2");
    lab.write("go", "");
    assert_eq!(lines.collect::<Vec<_>>(), ["late 2"]);
    finish(logs).succeeds();
    assert_eq!(lab.dunlin("logs 1 -f").succeeds(), "early 1\nlate 1\nearly 2\nlate 2\n");
    lab.dunlin("logs 1 --task 3").fails(2, "its tasks are 1-2");
}

#[test]
fn run_prints_the_next_round_of_a_gangs_task_that_had_succeeded() {
    let lab = Sandbox::new();
    let script = format!(
        "echo $DUNLIN_RANK.$DUNLIN_ATTEMPT; [ $DUNLIN_RANK.$DUNLIN_ATTEMPT != 1.1 ] || {{ {UNTIL_GO}; false; }}"
    );
    let mut run = lab.script("run --gang --array 1-2 --retries 1", &script).spawn().unwrap();
    let mut lines = BufReader::new(run.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.by_ref().take(2).collect::<Vec<_>>(), ["0.1", "1.1"]);
    lab.write("go", "");
    let mut rest: Vec<_> = lines.collect();
    rest.sort();
    assert_eq!(rest, ["0.2", "1.2"]);
    finish(run).succeeds();
}

#[test]
fn a_long_array_prints_every_task_once_and_in_order() {
    let expected: String = (1..=1500).map(|task| format!("{task}\n")).collect();
    assert_eq!(Sandbox::new().dunlin("run --array 1-1500 -- echo {}").succeeds(), expected);
}

#[test]
fn silent_tasks_leave_no_files() {
    let lab = Sandbox::new();
    lab.run("--array 1-200", "[ {} != 7 ] || echo seven").succeeds();
    let files = fs::read_dir(lab.home().join("output/1")).unwrap();
    assert_eq!(files.map(|file| file.unwrap().file_name()).collect::<Vec<_>>(), ["7.1.stdout"]);
}

#[test]
fn named_files_are_made_with_their_directories_and_still_stream() {
    let lab = Sandbox::new();
    let run = lab.run(
        "--array 1-2 --output logs/{job}/{}.out --error logs/{task}.err",
        "echo o{}; echo e{} >&2",
    );
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("o1\no2\n", "e1\ne2\n"));
    assert_eq!([lab.read("logs/1/2.out"), lab.read("logs/1.err")], ["o2\n", "e1\n"]);
    // A copy is kept only for another server's sake.
    assert_eq!(lab.home().join("output").exists(), !lab.is_on_sqlite());
}

#[test]
fn a_named_file_is_replaced_by_a_new_job_but_shared_by_streams_attempts_and_tasks() {
    let lab = Sandbox::new();
    lab.write("log", "stale\n");
    let script = "echo o$DUNLIN_ATTEMPT; echo e$DUNLIN_ATTEMPT >&2; [ $DUNLIN_ATTEMPT = 2 ]";
    let run = lab.run("--retries 1 --output log --error log", script);
    assert_eq!([run.stdout, lab.read("log")], ["o1\ne1\no2\ne2\n"; 2]);
    assert_eq!(run.stderr, "dunlin: task 0 runs again after attempt 1: exited with code 1\n");
    lab.write("all", "earlier\n");
    assert_eq!(
        lab.run("--array 1-3%1 --output all", "echo {} > /dev/stdout").succeeds(),
        "1\n2\n3\n"
    );
    assert_eq!(lab.read("all"), "earlier\n1\n2\n3\n");
    assert_eq!(lab.dunlin("logs 2 --task 2").succeeds(), "2\n");
}

#[test]
fn what_the_command_leaves_behind_has_a_moment_to_finish() {
    let lab = Sandbox::new();
    let run = lab.run("", "(sleep 0.05; echo flushed) & sleep 600 &");
    assert_eq!(run.stdout, "flushed\n");
    run.fails(0, r#"killed what the command left running: ["sleep"]"#);
    lab.run("--output log --error log", "sleep 600 &").succeeds();
    assert!(lab.read("log").contains("killed what the command left running"));
}

#[test]
fn run_prints_a_task_that_is_retried_after_it_was_passed() {
    let lab = Sandbox::new();
    let script =
        format!("echo {{}}.$DUNLIN_ATTEMPT; [ {{}}$DUNLIN_ATTEMPT != 11 ] || exit 1; {UNTIL_GO}");
    let mut run = lab.script("run --array 1-2", &script).spawn().unwrap();
    let mut lines = BufReader::new(run.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.by_ref().take(2).collect::<Vec<_>>(), ["1.1", "2.1"]);
    lab.dunlin("retry 1").succeeds();
    lab.write("go", "");
    assert_eq!(lines.collect::<Vec<_>>(), ["1.2"]);
    finish(run).succeeds();
}

#[test]
fn run_cancels_its_job_when_its_reader_goes() {
    let lab = Sandbox::new();
    let mut run = lab.script("run", "while :; do echo more; sleep 0.01; done").spawn().unwrap();
    drop(run.stdout.take());
    assert_eq!(finish(run).code, 141);
    lab.reaches(1, "cancelled");
}
