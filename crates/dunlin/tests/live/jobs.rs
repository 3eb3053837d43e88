//! Submitting jobs, and what their tasks get.

use std::collections::BTreeSet;

use serde_json::json;

use crate::sandbox::{Sandbox, UNTIL_GO, finish};

#[test]
fn an_array_runs_with_no_set_up_and_prints_in_order() {
    let output = Sandbox::new().dunlin("run --array 1-7:2 -- echo hello {}").succeeds();
    assert_eq!(output, "hello 1\nhello 3\nhello 5\nhello 7\n");
}

#[test]
fn run_exits_as_its_command_did() {
    let lab = Sandbox::new();
    let run = lab.run("", "echo out; echo err >&2; exit 42");
    assert_eq!((run.code, run.stdout.as_str(), run.stderr.as_str()), (42, "out\n", "err\n"));
    lab.run("", "kill -SEGV $$").fails(139, "killed by SIGSEGV");
}

#[test]
fn a_task_gets_its_submitters_surroundings_and_not_the_servers() {
    let lab = Sandbox::new();
    let first = "trap '' INT; ONLY_THE_SERVERS=1 $0 list";
    finish(lab.program("sh").args(["-c", first]).arg(&lab.binary).spawn().unwrap()).succeeds();

    let task = "echo $(pwd) $(umask) $A $B [$ONLY_THE_SERVERS] $DUNLIN_JOB_ID $DUNLIN_TASK_ID $DUNLIN_ATTEMPT $DUNLIN_CPUS
                echo $(grep -E 'Sig(Ign|Blk)' /proc/self/status); echo $(ls /proc/self/fd)";
    let submitter = "umask 027; cd home; A=a DUNLIN_JOB_ID=99 $0 run --cpus 0.5 --array 8 --env B=b=c -- sh -c \"$1\"";
    let output = finish(
        lab.program("sh").args(["-c", submitter]).arg(&lab.binary).arg(task).spawn().unwrap(),
    )
    .succeeds();
    let (home, none) = (lab.home().canonicalize().unwrap(), "0".repeat(16));
    // The fourth file is the one that `ls` reads.
    assert_eq!(
        output,
        format!(
            "{} 0027 a b=c [] 1 8 1 0.5\nSigBlk: {none} SigIgn: {none}\n0 1 2 3\n",
            home.display()
        )
    );
}

#[test]
fn a_line_reaches_the_command_as_one_argument_however_the_file_was_saved() {
    let lab = Sandbox::new();
    let line = r#"a b; $(touch x) 'q' "é" {}"#;
    lab.write("lines", format!("\u{feff}{line}\r\n\r\n  \r\n -n \r\nlast"));
    let output = lab.dunlin("run --each-line lines -- printf [%s]\\n {}").succeeds();
    assert_eq!(output, format!("[{line}]\n[ -n ]\n[last]\n"));
    assert_eq!(
        lab.run("--each-line lines", r#"printf '%s\n' "$DUNLIN_LINE""#).succeeds().lines().next(),
        Some(line)
    );
    assert!(!lab.path("x").exists());
}

#[test]
fn a_failure_names_its_line() {
    let lab = Sandbox::new();
    lab.write("lines", "good.csv\nbad.csv\n");
    lab.dunlin("run --each-line lines -- test {} = good.csv").fails(1, "task 2 (bad.csv): exited");
}

#[test]
fn show_and_list_have_the_promised_keys() {
    let lab = Sandbox::new();
    let job = lab.submit("--array 1-4 --name sweep", "exit $(( {} == 3 ? 2 : 0 ))");
    lab.dunlin("wait last").fails(1, "task 3: exited with code 2");
    for shown in [lab.show(job), lab.json("list")[0].clone()] {
        assert_eq!(
            (&shown["id"], &shown["name"], &shown["state"]),
            (&json!(1), &json!("sweep"), &json!("failed"))
        );
        assert_eq!(
            shown["tasks"],
            json!({"total": 4, "queued": 0, "running": 0, "succeeded": 3, "failed": 1, "cancelled": 0})
        );
        assert_eq!(shown["failures"], json!([{"task": 3, "reason": "exit", "exit_code": 2}]));
        assert_eq!(
            (shown.get("estimate"), shown.get("promise")),
            (Some(&json!(null)), Some(&json!(null)))
        );
        assert!(shown["user"].is_string());
    }
}

#[test]
fn the_same_key_gives_the_same_job() {
    let lab = Sandbox::new();
    let ids = ["--key a", "--key a", "--key b", "", ""].map(|key| lab.submit(key, "echo >> ran"));
    assert_eq!(ids, [1, 1, 2, 3, 4]);
    lab.dunlin("wait 1-4").succeeds();
    assert_eq!(lab.lines("ran", 4).len(), 4);
}

#[test]
fn dependents_wait_and_fail_with_what_they_need() {
    let lab = Sandbox::new();
    let parent = lab.submit("", &format!("{UNTIL_GO}; echo parent >> order; test -e mended"));
    let needs_it = lab.submit("--after last", "echo child >> order");
    let follows_it = lab.submit(&format!("--after-any {parent}"), "echo cleanup >> order");
    assert_eq!(lab.json(&format!("why {needs_it}"))["blocked_by"], json!([parent]));

    lab.write("go", "");
    lab.reaches(follows_it, "succeeded");
    let late = lab.submit(&format!("--after {parent}"), "true");
    for job in [needs_it, late] {
        assert_eq!(lab.show(job)["failures"][0]["reason"], "dependency");
    }
    lab.dunlin(&format!("retry {needs_it}")).fails(1, "retry job 1 first");

    lab.write("mended", "");
    for words in ["retry 1-2", "wait 1-3"] {
        lab.dunlin(words).succeeds();
    }
    assert_eq!(lab.read("order"), "parent\ncleanup\nparent\nchild\n");
}

#[test]
fn only_failed_tasks_run_again() {
    let lab = Sandbox::new();
    let script = "echo {}.$DUNLIN_ATTEMPT | tee -a ran; [ {} = 1 -o $DUNLIN_ATTEMPT = 3 ]";
    lab.run("--array 1-2%1 --retries 1", script).fails(1, "1 succeeded, 1 failed");
    lab.dunlin("retry 1").succeeds();
    lab.dunlin("wait 1").succeeds();
    assert_eq!(lab.read("ran"), "1.1\n2.1\n2.2\n2.3\n");
    assert_eq!(lab.dunlin("logs 1").succeeds(), "1.1\n2.3\n");
    assert_eq!(lab.dunlin("logs 1 --task 2 --all-attempts").succeeds(), "2.1\n2.2\n2.3\n");
    lab.dunlin("retry 1").fails(1, "no failed or cancelled task");
}

#[test]
fn an_array_gives_up_after_its_most_failures() {
    let lab = Sandbox::new();
    lab.dunlin("run --array 1-1000%1 --max-fails 2 -- false").fails(1, "2 failed, 998 cancelled");
}

#[test]
fn a_job_that_waits_for_one_gpu_is_not_told_to_ask_for_fewer() {
    let lab = Sandbox::with("worker.gpus = 1");
    lab.reaches(lab.submit("--gpus 1", UNTIL_GO), "running");
    lab.submit("--gpus 1", "true");
    assert_eq!(lab.json("why 2")["remedy"], "wait for job 1 or cancel it");
}

#[test]
fn tasks_get_disjoint_gpus_and_the_rest_wait() {
    let lab = Sandbox::with("worker.cpus = 8\nworker.gpus = 5");
    lab.submit("--array 1-2 --gpus 2", &format!("echo $CUDA_VISIBLE_DEVICES >> gpus; {UNTIL_GO}"));
    let waiter = lab.submit("--gpus 2", "true");
    let gpus = lab.lines("gpus", 2).join(",");
    assert_eq!(gpus.split(',').collect::<BTreeSet<_>>(), BTreeSet::from(["0", "1", "2", "3"]));
    let why = lab.dunlin(&format!("why {waiter}")).succeeds();
    assert!(
        why.contains("needs 2 GPUs")
            && why.contains("has 1 free; job 1 holds")
            && why.contains("remedy"),
        "{why}"
    );
    assert!(why.contains("a lower --gpus"), "{why}");

    let without = lab.run("", "echo [${CUDA_VISIBLE_DEVICES-unset}]");
    assert!(without.stdout == "[]\n" && without.stderr.contains("--gpus"), "{without:?}");
}

#[test]
fn a_named_count_is_never_exceeded() {
    let lab = Sandbox::with("worker.cpus = 8\nworker.resources.licence = 1");
    lab.run("--array 1-12 --resource licence=1", "mkdir held && sleep 0.02 && rmdir held")
        .succeeds();
}

#[test]
fn names_and_commands_stay_text_on_a_terminal() {
    let lab = Sandbox::new();
    let name = "\x1b[2J\nforged";
    finish(lab.command("run --name").args([name, "--", name]).spawn().unwrap())
        .fails(127, r"\u{1b}");
    for words in ["list", "show 1"] {
        let text = lab.dunlin(words).succeeds();
        assert!(!text.contains('\x1b') && !text.contains("\nforged"), "{text}");
    }
    assert_eq!(lab.show(1)["name"], name);
}

#[test]
fn completions_offer_the_public_commands() {
    let script = Sandbox::new().dunlin("completions bash").succeeds();
    assert!(
        script.contains("--each-line")
            && script.contains("suspend")
            && !script.contains("launcher")
    );
}
