//! Restarting in place, and draining by a time.

use std::fs;
use std::os::unix::fs::symlink;

use crate::sandbox::{Sandbox, UNTIL_GO, eventually};

/// Its binary is called through a link, as a package's may be.
fn installed() -> Sandbox {
    let mut lab = Sandbox::new();
    symlink(&lab.binary, lab.path("dunlin")).unwrap();
    lab.binary = lab.path("dunlin");
    lab
}

#[test]
fn a_task_runs_once_and_whole_through_a_restart_of_the_server_and_then_the_worker() {
    let lab = Sandbox::new();
    let script = "echo $$ >> runs; n=0; until [ -e go ]; do n=$((n + 1)); echo $n; sleep 0.01; done
                  echo $n > last; exit 7";
    let mut run = lab.in_background(&mut lab.script("run", script), "out");
    let (limited, _) = (
        lab.submit("--time 1h --mem 64M", &format!("echo >> other; {UNTIL_GO}")),
        lab.lines("other", 1),
    );
    let (before, _) = (lab.status(), lab.lines("out", 1));
    lab.configure("worker.labels.rack = 'new'");
    for _ in 0..2 {
        assert!(lab.dunlin("restart").succeeds().ends_with("with 2 tasks\n"));
    }
    let after = lab.status();
    assert_ne!(before["server"]["started"], after["server"]["started"]);
    assert_eq!(before["workers"][0]["pid"], after["workers"][0]["pid"]);
    assert_eq!(after["workers"][0]["labels"]["rack"], "new");

    lab.dunlin(&format!("cancel {limited}")).succeeds();
    lab.reaches(limited, "cancelled");
    lab.write("go", "");
    assert_eq!(run.0.wait().unwrap().code(), Some(7));
    let last: u32 = lab.lines("last", 1)[0].parse().unwrap();
    assert_eq!(lab.read("out"), String::from_iter((1..=last).map(|n| format!("{n}\n"))));
    assert_eq!(lab.lines("runs", 1).len(), 1);
    assert_eq!(lab.run("", "echo next").succeeds(), "next\n");
}

#[test]
fn a_binary_or_settings_that_could_not_take_over_are_refused_and_nothing_changes() {
    let mut lab = installed();
    let _server = lab.in_background(&mut lab.command("server"), "server.out");
    eventually("it is up", || lab.dunlin("status").code == 0);
    let (job, before) = (lab.submit("", UNTIL_GO), lab.status());
    let worker = format!("restart {}", before["workers"][0]["name"].as_str().unwrap());
    lab.reaches(job, "running");
    lab.configure("worker.cpsu = 3");
    ["restart --server", &worker]
        .into_iter()
        .for_each(|words| lab.dunlin(words).fails(1, "worker.cpsu"));
    lab.configure("");

    lab.binary = fs::read_link(&lab.binary).unwrap();
    fs::remove_file(lab.path("dunlin")).unwrap();
    lab.write_program("dunlin", "#!/bin/sh\necho a broken release >&2; exit 1");
    ["restart --server", &worker]
        .into_iter()
        .for_each(|words| lab.dunlin(words).fails(1, "a broken release"));
    lab.write_program("dunlin", "#!/bin/sh");
    lab.dunlin(&worker).fails(1, "it is not Dunlin");
    lab.dunlin("restart nobody").fails(2, "no worker called");
    assert_eq!(lab.status()["workers"][0]["started"], before["workers"][0]["started"]);

    lab.write_program(
        "dunlin",
        &format!(
            "#!/bin/sh\necho $1 >> {}\nexec {} \"$@\"",
            lab.path("called").display(),
            lab.binary.display()
        ),
    );
    lab.dunlin("restart").succeeds();
    assert_eq!(lab.lines("called", 4), ["server", "server", "own-worker", "own-worker"]);
    lab.write("go", "");
    assert_eq!(lab.reaches(job, "succeeded")["attempts"].as_array().unwrap().len(), 1);
}

#[test]
fn a_drain_by_a_time_admits_only_what_should_end_by_then() {
    let lab = Sandbox::new();
    let name = lab.status()["workers"][0]["name"].as_str().unwrap().to_owned();
    lab.dunlin(&format!("drain {name} --by 2001-01-01T00:00")).fails(2, "has passed");
    lab.dunlin(&format!("drain {name} --by 1h")).succeeds();
    lab.dunlin("stop").succeeds();
    let waiters = ["--time 2h", ""].map(|options| lab.submit(options, "sleep 0"));
    lab.run("--time 5m", "true").succeeds();
    assert_eq!(
        waiters.map(|job| lab.json(&format!("why {job}"))["cause"].clone()),
        ["drain", "drain"]
    );
    assert!(lab.dunlin("status").succeeds().contains("starts only what should end by"));
    lab.dunlin(&format!("undrain {name}")).succeeds();
    lab.dunlin("wait 1 2").succeeds();
}
