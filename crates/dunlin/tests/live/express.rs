//! The express lane on a live server, with default settings.

use crate::sandbox::{Sandbox, UNTIL_GO, eventually, kill_9};

fn blocked(lab: &Sandbox, options: &str) -> u64 {
    lab.submit(options, &format!("echo $DUNLIN_JOB_ID.$DUNLIN_TASK_ID >> ran; {UNTIL_GO}"))
}

#[test]
fn a_short_job_passes_long_ones_which_each_run_once() {
    for (options, jobs) in [("--array 1-12", 1), ("", 12)] {
        for lab in
            [Sandbox::with("worker.cpus = 4"), Sandbox::with("worker.cpus = 4").unprivileged()]
        {
            for _ in 0..jobs {
                blocked(&lab, options);
            }
            lab.lines("ran", 4);
            assert_eq!(lab.run("", "echo passed").succeeds(), "passed\n");
            assert_eq!(lab.json("show last")["attempts"][0]["placement"], "express");
            assert_eq!(lab.lines("ran", 4).len(), 4);

            lab.write("go", "");
            lab.dunlin(&format!("wait 1-{jobs}")).succeeds();
            let mut ran = lab.lines("ran", 12);
            ran.sort();
            assert!(ran.len() == 12 && ran.is_sorted_by(|a, b| a < b), "{ran:?}");
        }
    }
}

#[test]
fn a_hundred_submits_of_one_command_run_in_order_and_two_at_a_time() {
    let lab = Sandbox::new();
    let script = format!("echo 1 >> count; {UNTIL_GO}; echo -1 >> count");
    for _ in 0..100 {
        lab.submit("", &script);
    }
    assert!(
        lab.dunlin("why 9").succeeds().contains("it goes after job 3, which has the same command")
    );
    lab.write("go", "");
    lab.dunlin("wait 1-100").succeeds();

    let running = lab.lines("count", 200).into_iter().scan(0, |running, change| {
        *running += change.parse::<i32>().unwrap();
        Some(*running)
    });
    assert_eq!(running.max(), Some(2));
    let started =
        |job| lab.show(job)["started"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!((1..=100).map(started).is_sorted());
}

#[test]
fn why_and_show_tell_of_a_yield_even_after_a_kill_of_the_server() {
    let lab = Sandbox::with("worker.cpus = 1");
    let long = blocked(&lab, "--array 7-8 --time 1h");
    lab.lines("ran", 1);
    let short = lab.submit("", "until [ -e done ]; do sleep 0.02; done");
    lab.reaches(short, "running");
    kill_9(lab.server_pid());
    eventually("it yields", || lab.show(long)["yielding"][0]["to"] == short);
    assert!(lab.dunlin("why 1").succeeds().contains("Task 7 has been yielding to job 2 for "));
    assert!(lab.dunlin("show 1").succeeds().contains("task 7: to job 2, for "));

    lab.write("done", "");
    lab.reaches(short, "succeeded");
    assert_eq!(lab.json("why 1")["yielding"], serde_json::json!([]));
    lab.write("go", "");
    let attempts = &lab.reaches(long, "succeeded")["attempts"];
    assert!(attempts[0]["yielded"].as_f64().unwrap() > 0.0 && attempts[1]["yielded"] == 0.0);
}

#[test]
fn a_job_that_lacks_memory_or_a_gpu_stays_out_of_the_lane() {
    let lab = Sandbox::with("worker.cpus = 1\nworker.mem = \"1G\"\nworker.gpus = 1");
    blocked(&lab, "--mem 600M --gpus 1");
    lab.lines("ran", 1);
    let waiting = ["--mem 600M --gpus 0", "--gpus 1"].map(|options| lab.submit(options, "true"));
    lab.run("--mem 100M --gpus 0", "true").succeeds();
    assert_eq!(waiting.map(|job| lab.show(job)["state"].clone()), ["queued", "queued"]);
}

#[test]
#[ignore = "needs a cgroup with the CPU controller"]
fn a_yielding_task_has_a_tenth_of_its_weight_until_the_short_job_ends() {
    let lab = Sandbox::with("worker.cpus = 1");
    lab.submit("--time 1h", &format!("cat /proc/self/cgroup > cgroup; echo >> ran; {UNTIL_GO}"));
    lab.lines("ran", 1);
    let memberships = lab.read("cgroup");
    let files =
        memberships.lines().filter_map(|line| match *line.splitn(3, ':').collect::<Vec<_>>() {
            ["0", _, path] => Some(format!("/sys/fs/cgroup{path}/cpu.weight")),
            [_, controllers, path] => {
                Some(format!("/sys/fs/cgroup/{controllers}{path}/cpu.shares"))
            }
            _ => None,
        });
    let files: Vec<_> = files.collect();
    let weight = || {
        files
            .iter()
            .find_map(|it| std::fs::read_to_string(it).ok()?.trim().parse::<u64>().ok())
            .unwrap()
    };

    let full = weight();
    lab.submit("", "until [ -e done ]; do sleep 0.02; done");
    eventually("it yields", || weight() == full / 10);
    lab.write("done", "");
    eventually("it has its weight back", || weight() == full);
}

#[test]
fn the_same_template_with_other_lines_is_another_command() {
    let lab = Sandbox::with("worker.cpus = 1");
    lab.write("long", format!("{UNTIL_GO}\n{UNTIL_GO}\n"));
    lab.write("short", "true\ntrue\n");
    lab.dunlin("submit --each-line long -- sh -c {}").succeeds();
    lab.dunlin("submit --each-line short -- sh -c {}").succeeds();
    lab.reaches(2, "succeeded");
}
