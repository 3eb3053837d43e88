//! The HTTP API, as a program that isn't our client meets it.

use serde_json::{Value, json};

use crate::http::request;
use crate::sandbox::Sandbox;

fn parsed(body: &str) -> Value {
    serde_json::from_str(body).unwrap()
}

#[test]
fn a_job_needs_only_a_command_and_a_directory() {
    let lab = Sandbox::new();
    lab.status();
    let (status, job) =
        request(&lab, "POST /v1/jobs", r#"{"command": ["echo", "hello"], "cwd": "/"}"#);
    assert_eq!((status, &parsed(&job)["id"]), (200, &json!(1)));
    assert_eq!(parsed(&request(&lab, "GET /v1/jobs/last?wait=600", "").1)["state"], "succeeded");
    assert_eq!(request(&lab, "GET /v1/jobs/1/output?offset=1", ""), (200, "ello\n".into()));
}

#[test]
fn every_refusal_is_json_with_a_kind() {
    let lab = Sandbox::new();
    lab.status();
    let job = |more: &str| format!(r#"{{"command": ["true"], "cwd": "/", {more}}}"#);
    for (line, body, status, kind) in [
        ("POST /v1/jobs", "{".into(), 400, "invalid"),
        ("POST /v1/jobs", job(r#""gpus": -1"#), 422, "invalid"),
        ("POST /v1/jobs", job(r#""colour": "red""#), 400, "invalid"),
        ("POST /v1/jobs", job(r#""time_limit": 1e300"#), 400, "invalid"),
        ("POST /v1/jobs", job(r#""name": "a\u0000""#), 400, "invalid"),
        ("POST /v1/jobs", job(r#""after": [18446744073709551615]"#), 404, "not-found"),
        ("POST /v1/jobs", job(r#""cpus": 1000"#), 409, "refused"),
        ("POST /v1/jobs", job(&format!(r#""x": [{}0]"#, "0,".repeat(9 << 20))), 400, "invalid"),
        (
            "POST /v1/jobs",
            job(&format!(
                r#""output": "{}", "lines": ["{}"]"#,
                "{}".repeat(99),
                "x".repeat(99_999)
            )),
            400,
            "invalid",
        ),
        ("POST /v1/tokens", " ".repeat((4 << 20) + 1), 413, "invalid"),
        ("GET /v1/jobs/1?wait=-1", String::new(), 400, "invalid"),
        ("GET /v1/jobs?limit=many", String::new(), 400, "invalid"),
        ("GET /v2/jobs", String::new(), 404, "not-found"),
    ] {
        let answer = request(&lab, line, &body);
        assert_eq!(
            (answer.0, &parsed(&answer.1)["kind"]),
            (status, &json!(kind)),
            "{line} {body:.200}"
        );
    }
}
