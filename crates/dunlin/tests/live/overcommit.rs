//! Overcommit on a live worker, whose books hold two of these tasks.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, UNTIL_GO, eventually, kill_9};

const WORKER: &str = "worker.cpus = 16\nworker.mem = '512M'";
const REQUEST: &str = "--mem 256M";

/// It takes as much memory as the file `size` says, and holds that until there is a file `go`.
fn submit(lab: &Sandbox, options: &str) -> u64 {
    let holds = format!("head -c 1 > /dev/null; echo >> full; {UNTIL_GO}; sleep $(cat linger)");
    let script = format!("dd if=/dev/zero bs=$(cat size) count=1 2> /dev/null | ({holds})");
    lab.submit(&format!("{REQUEST} {options}"), &script)
}

/// After 24 runs that each use an eighth of the request, and are too short to sample.
fn with_a_known_class(lab: Sandbox) -> Sandbox {
    [("size", "32M"), ("linger", "0"), ("go", "")]
        .iter()
        .for_each(|(it, text)| lab.write(it, text));
    lab.dunlin(&format!("wait {}", submit(&lab, "--array 1-24"))).succeeds();
    ["go", "full"].iter().for_each(|name| fs::remove_file(lab.path(name)).unwrap());
    lab
}

fn overcommitted() -> Sandbox {
    Sandbox::with(&format!("{WORKER}\novercommit.enabled = true"))
}

fn attempts(job: &Value) -> impl Iterator<Item = &Value> {
    job["attempts"].as_array().unwrap().iter()
}

fn was_evicted(attempt: &&Value) -> bool {
    attempt["result"]["reason"] == "evicted"
}

#[test]
#[ignore = "needs a cgroup with the memory controller"]
fn a_known_class_runs_three_times_as_many_at_once_even_after_a_kill_of_the_server() {
    let lab = with_a_known_class(overcommitted());
    kill_9(lab.server_pid());
    let job = submit(&lab, "--array 1-20");
    lab.lines("full", 6);
    assert!(lab.status()["workers"][0]["reclaimed"]["mem"].as_u64() >= Some(1 << 30));

    let careful = submit(&lab, "--no-requeue");
    let why = lab.dunlin(&format!("why {careful}")).succeeds();
    assert_eq!(lab.show(careful)["state"], "queued", "{why}");
    lab.write("go", "");
    assert_eq!(attempts(&lab.reaches(job, "succeeded")).count(), 20);
    assert_eq!(lab.reaches(careful, "succeeded")["attempts"][0]["reclaimed"], json!([]));
    assert_eq!(lab.json("report")["evicted"], 0);
}

#[test]
#[ignore = "needs a cgroup with the memory controller"]
fn when_a_class_uses_its_whole_request_only_reclaiming_tasks_pay_and_all_succeed() {
    let lab = with_a_known_class(overcommitted());
    [("size", "240M"), ("linger", "0.5"), ("go", "")]
        .iter()
        .for_each(|(it, text)| lab.write(it, text));
    let job = submit(&lab, "--array 1-10");
    lab.dunlin(&format!("wait {job}")).succeeds();

    let shown = lab.show(job);
    assert!(attempts(&shown).any(|it| was_evicted(&it)), "{shown}");
    for attempt in attempts(&shown) {
        let has_booked = attempt["reclaimed"] == json!([]);
        assert!(
            attempt["result"]["exit_code"] == 0 || was_evicted(&attempt) && !has_booked,
            "{attempt}"
        );
        assert!(attempt["attempt"] == 1 || has_booked, "{attempt}");
    }
    assert!(lab.dunlin(&format!("show {job}")).succeeds().contains("evicted"));
}

#[test]
#[ignore = "needs a cgroup with the memory controller"]
fn reclaimed_memory_that_is_nearly_full_holds_up_no_other_job() {
    let lab = with_a_known_class(overcommitted());
    lab.dunlin(&format!("wait {}", lab.submit("--mem 512M --class small --array 1-20", "true")))
        .succeeds();
    let blocker = lab.submit("--mem 512M --class small", UNTIL_GO);
    lab.reaches(blocker, "running");

    lab.write("size", "233M");
    submit(&lab, "--array 1-2");
    lab.lines("full", 2);
    lab.run("--no-requeue", "true").succeeds();
}

#[test]
fn while_it_is_off_nothing_is_reclaimed_and_the_report_says_what_would_be() {
    let lab = with_a_known_class(Sandbox::with(WORKER));
    [("linger", "0.5"), ("go", "")].iter().for_each(|(name, text)| lab.write(name, text));
    // The savings are a mean over time, and on a slow machine the runs that taught the class weigh more.
    let mut runs = 24;
    eventually("the predictions are judged", || {
        lab.dunlin(&format!("wait {}", submit(&lab, "--array 1-8"))).succeeds();
        runs += 8;
        lab.json("report")["overcommit"]["mem"]["savings"].as_f64() > Some(0.1)
    });

    let report = lab.json("report");
    assert_eq!([&report["attempts"], &report["reclaiming"]], [runs, 0]);
    let megabytes = |of: &str| report["classes"][0][of]["mem"].as_u64().unwrap() >> 20;
    let (peak, suggested) = (megabytes("peak"), megabytes("suggested"));
    assert!(32 <= peak && peak < suggested && suggested <= 80, "{report}");
    assert!(lab.dunlin("report").succeeds().contains("WOULD FREE"));
}

#[test]
fn recorded_history_replays_with_and_without_overcommit() {
    let lab = with_a_known_class(Sandbox::with(WORKER));
    [("linger", "0.3"), ("go", "")].iter().for_each(|(name, text)| lab.write(name, text));
    lab.dunlin(&format!("wait {}", submit(&lab, "--array 1-8"))).succeeds();
    lab.write("history.csv", lab.dunlin("export").succeeds());
    let replay = "sim jobs history.csv --cpus 16 --mem 512M --set overcommit.enabled=false,true";
    let runs = &lab.json(replay)["runs"];
    assert_eq!([&runs[0]["tasks"], &runs[0]["overcommit"]["reclaiming"]], [32, 0]);
    assert!(runs[1]["overcommit"]["reclaiming"].as_u64() >= Some(6), "{runs}");
}

#[test]
fn with_no_memory_controller_no_memory_is_overcommitted() {
    let settings = format!("{WORKER}\novercommit.enabled = true\nworker.cgroups = false");
    let lab = with_a_known_class(Sandbox::with(&settings));
    let job = submit(&lab, "--array 1-4");
    lab.lines("full", 2);
    assert_eq!(lab.status()["workers"][0]["room"]["mem"], 0);
    lab.write("go", "");
    assert!(attempts(&lab.reaches(job, "succeeded")).all(|it| it["reclaimed"] == json!([])));
}

#[test]
#[ignore = "needs a cgroup with the memory controller, and a disk for the temporary directory"]
fn a_task_that_fills_the_page_cache_is_not_learned_as_large() {
    let lab = overcommitted();
    lab.run("--class writer", "dd if=/dev/zero of=big bs=1M count=400 conv=fsync").succeeds();
    let uncache = "dd if=big iflag=nocache count=0";
    let maps = "import mmap; f = open('big'); sum(mmap.mmap(f.fileno(), 0, prot=1)[::4096])";
    for reads in ["cat big > /dev/null; cat big > /dev/null", &format!("python3 -c \"{maps}\"")] {
        for then in ["", "; sleep 0.5", &format!("; {uncache}")] {
            lab.run("--class reader --mem 500M", &format!("{uncache}; {reads}{then}")).succeeds();
        }
    }
    let report = lab.json("report");
    let reader = report["classes"].as_array().unwrap().iter().find(|it| it["class"] == "reader");
    assert!(reader.unwrap()["peak"]["mem"].as_u64() < Some(50 << 20), "{report}");
}
