//! Metrics, health and logs, as a monitor meets them.

use std::io::Write;
use std::process::Stdio;

use serde_json::Value;

use crate::http::{request, request_at};
use crate::sandbox::{Sandbox, UNTIL_GO, eventually, finish, kill_9};

/// One job has succeeded, one has failed, one has kept its promise, one runs and one waits.
fn busy(settings: &str) -> Sandbox {
    let lab = Sandbox::with(settings);
    lab.run("", "true").succeeds();
    lab.run("", "false").fails(1, "");
    lab.run("--deadline 1h --time 10m", "true").succeeds();
    lab.reaches(lab.submit("--cpus 2", UNTIL_GO), "running");
    lab.submit("--after 4 --array 1-7", "true");
    lab
}

/// Over the series whose lines have all these parts.
fn sum(metrics: &str, parts: &[&str]) -> f64 {
    let lines = metrics
        .lines()
        .filter(|line| line.starts_with(parts[0]) && parts.iter().all(|it| line.contains(it)));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

#[test]
fn metrics_count_what_has_happened_and_show_what_stands() {
    let (status, metrics) = request(&busy(""), "GET /metrics", "");
    assert_eq!(status, 200);
    for (parts, expected) in [
        (&["dunlin_jobs_submitted_total"][..], 5.0),
        (&["dunlin_jobs_ended_total", "succeeded"], 2.0),
        (&["dunlin_jobs_ended_total", "failed"], 1.0),
        (&["dunlin_attempts_ended_total", "success", "promised"], 1.0),
        (&["dunlin_promises_closed_total", "kept"], 1.0),
        (&["dunlin_job_wait_seconds_count"], 3.0),
        (&["dunlin_jobs{", "waiting"], 1.0),
        (&["dunlin_tasks_waiting"], 7.0),
        (&["dunlin_worker_cpus", "requested"], 2.0),
        (&["dunlin_workers", "open"], 1.0),
    ] {
        assert_eq!(sum(&metrics, parts), expected, "{parts:?} in {metrics}");
    }
}

#[test]
#[ignore = "needs promtool"]
fn promtool_finds_no_fault_with_the_metrics() {
    let lab = busy("worker.gpus = 1");
    let mut promtool =
        lab.program("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
    let metrics = request(&lab, "GET /metrics", "").1;
    assert!(metrics.contains("dunlin_worker_gpus"));
    promtool.stdin.take().unwrap().write_all(metrics.as_bytes()).unwrap();
    finish(promtool).succeeds();
}

#[test]
fn the_monitors_port_has_no_api_and_keeps_no_idle_server_alive() {
    let lab = Sandbox::with("server.metrics = '127.0.0.1:0'\nserver.idle = '5s'");
    lab.reaches(lab.submit("", UNTIL_GO), "running");
    let origin = lab.after("home/server.log", "serving metrics at ").replace("/metrics", "");
    let get = |path| request_at(&origin, &format!("GET {path}"), "Accept: */*");
    assert_eq!(["/healthz", "/readyz"].map(get), [(200, "ok\n".into()), (200, "active\n".into())]);
    assert_eq!(["/metrics", "/v1/jobs"].map(|path| get(path).0), [200, 404]);
    lab.write("go", "");
    eventually("the server has left", || {
        let address = origin.trim_start_matches("http://");
        let sent = std::net::TcpStream::connect(address)
            .and_then(|mut it| it.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").map(|()| it));
        sent.map(std::io::read_to_string).is_err()
    });
    assert!(lab.read("home/server.log").contains("stopping: idle"));
}

#[test]
fn a_json_log_has_an_object_on_each_line_and_no_environment() {
    let lab = Sandbox::with("log.format = 'json'\nlog.level = 'debug'");
    finish(lab.script("run", "exit 1").env("PASSWORD", "swordfish").spawn().unwrap()).fails(1, "");
    kill_9(lab.worker_pid());
    lab.after("home/server.log", "the last worker died");
    lab.dunlin("stop").succeeds();
    let log = lab.read("home/server.log");
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let ended = lines.iter().find(|line| line["message"] == "job ended").unwrap();
    assert!(
        ended["job"] == 1 && ended["state"] == "failed" && ended["level"] == "DEBUG",
        "{ended}"
    );
    assert!(
        lines.iter().any(|line| line["target"].as_str().unwrap().starts_with("dunlin_worker")),
        "{log}"
    );
    assert!(!log.contains("swordfish"));
}
