//! The routes behind the dashboard, and `list --watch`.

use serde_json::{Value, json};

use crate::http::{get, request};
use crate::sandbox::{Sandbox, UNTIL_GO, eventually, kill_9};

fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|it| it.pointer(key).cloned().unwrap_or_default()).collect()
}

#[test]
fn the_queue_has_jobs_in_their_turn_with_their_reasons() {
    let lab = Sandbox::with("policy = 'priority'");
    lab.run("", "true").succeeds();
    for options in ["--cpus 2", "--after 2", "", "--priority 5", ""] {
        lab.submit(options, UNTIL_GO);
    }
    lab.dunlin("suspend 6").succeeds();
    lab.reaches(2, "running");

    let waiting = get(&lab, "/v1/queue");
    assert_eq!(each(&waiting["jobs"], "/id"), json!([5, 4, 3, 6]));
    assert_eq!(
        each(&waiting["jobs"], "/why/cause"),
        json!(["resources", "resources", "dependency", "suspended"])
    );
    let page = get(&lab, "/v1/queue?offset=1&limit=1");
    assert_eq!((&page["total"], each(&page["jobs"], "/id")), (&json!(4), json!([4])));
    assert!(
        page["jobs"][0]["why"]["message"].as_str().unwrap().ends_with("1 job is queued before it")
    );

    let me = get(&lab, "/v1/me")["user"].as_str().unwrap().to_owned();
    for (user, ids) in [(&*me, [json!([2]), json!([1])]), ("no-one", [json!([]), json!([])])] {
        let of =
            |part| each(&get(&lab, &format!("/v1/queue?part={part}&user={user}"))["jobs"], "/id");
        assert_eq!(["running", "ended"].map(of), ids);
    }
    let user = &get(&lab, "/v1/users")[0];
    assert_eq!(
        json!([user["name"], user["running_jobs"], user["waiting_jobs"], user["share"]]),
        json!([me, 1, 4, 1.0])
    );
}

#[test]
fn the_timeline_has_what_ran_in_the_lane_and_what_still_runs() {
    let lab = Sandbox::with("worker.cpus = 1");
    lab.reaches(lab.submit("--name long --time 1h", UNTIL_GO), "running");
    lab.run("--name short", "exit 3").fails(3, "");
    let attempts = &get(&lab, "/v1/timeline")["workers"][0]["attempts"];
    assert_eq!(each(attempts, "/name"), json!(["long", "short"]));
    assert_eq!(each(attempts, "/placement"), json!(["in-turn", "express"]));
    assert_eq!(each(attempts, "/state"), json!(["running", "failed"]));
    assert_eq!(
        get(&lab, "/v1/timeline?since=0.001")["workers"][0]["attempts"].as_array().unwrap().len(),
        1
    );
    assert_eq!(get(&lab, "/v1/timeline?worker=no-such-name")["total"], 0);
}

#[test]
fn a_worker_tells_what_its_tasks_use_until_there_are_none() {
    let lab = Sandbox::new();
    let job = lab.submit(
        "--mem 200M",
        &format!("held=$(head -c 30000000 /dev/zero | tr '\\0' x); {UNTIL_GO}"),
    );
    let worker = || lab.status()["workers"][0].clone();
    let is_large =
        |bytes: &Value| bytes.as_u64().is_some_and(|it| (30_000_000..200 << 20).contains(&it));
    eventually("the memory is seen", || {
        is_large(&worker()["used"]["mem"])
            && is_large(&lab.show(job)["attempts"][0]["using"]["mem"])
    });
    assert_eq!(worker()["predicted_peak"], json!({"cpus": 1.0, "mem": 200 << 20}));
    lab.write("go", "");
    eventually("it is idle", || worker()["used"] == json!({"cpus": 0.0, "mem": 0}));
}

#[test]
fn output_can_be_asked_for_by_its_end() {
    let lab = Sandbox::new();
    lab.run("", "printf 0123456789").succeeds();
    let output = |query| request(&lab, &format!("GET /v1/jobs/1/output?{query}"), "").1;
    assert_eq!(
        ["last=3", "last=3&offset=8", "last=99", "last=0"].map(output),
        ["789", "89", "0123456789", ""]
    );
}

#[test]
fn a_watched_list_is_printed_at_each_change_through_a_crash_and_does_not_undo_a_stop() {
    let lab = Sandbox::new();
    let mut watch = lab.in_background(&mut lab.command("list --watch --json"), "lists");
    assert_eq!(lab.lines("lists", 1), ["[]"]);
    lab.submit("", UNTIL_GO);
    lab.after("lists", r#""state":"running""#);
    kill_9(lab.server_pid());
    lab.write("go", "");
    lab.after("lists", r#""state":"succeeded""#);
    lab.dunlin("stop").succeeds();
    assert_eq!(watch.0.wait().unwrap().code(), Some(3));
    lab.dunlin("status").fails(3, "no server is running");
}

#[test]
fn on_a_terminal_a_watched_list_fits_the_screen() {
    let lab = Sandbox::new();
    for _ in 0..12 {
        lab.submit("--name \x1b[31m", UNTIL_GO);
    }
    let inner = format!("stty rows 9 cols 50; exec {} list --watch", lab.binary.display());
    let _watch = lab.in_background(
        lab.program("script").args(["--quiet", "--command", &inner, "/dev/null"]),
        "screen",
    );
    lab.after("screen", "2 running, 10 waiting");
    eventually("a frame is whole", || lab.read("screen").matches("\x1b[H").count() > 1);
    let frame = lab
        .read("screen")
        .split("\x1b[H")
        .nth(1)
        .unwrap()
        .replace("\x1b[2K", "")
        .replace("\x1b[J", "");
    assert!(frame.lines().count() == 8 && !frame.contains('\x1b'), "{frame}");
    assert!(frame.lines().all(|line| line.chars().count() <= 50), "{frame}");
}
