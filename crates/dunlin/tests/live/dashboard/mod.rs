//! The dashboard: its process and its key here, and its pages in a real browser.

mod browser;
mod pages;
mod strangers;

use std::net::TcpStream;

use crate::http::request_at;
use crate::sandbox::{Sandbox, UNTIL_GO, eventually};

/// Its origin, and its key.
fn parts(address: &str) -> (&str, &str) {
    address.trim().split_once("/?key=").unwrap()
}

fn is_up(address: &str) -> bool {
    TcpStream::connect(parts(address).0.trim_start_matches("http://")).is_ok()
}

#[test]
fn it_is_found_again_until_it_or_its_server_is_stopped() {
    let lab = Sandbox::new();
    let first = lab.dunlin("dashboard").succeeds();
    assert!(first.starts_with("http://127.0.0.1:") && is_up(&first));
    assert_eq!(lab.json("dashboard")["url"], first.trim());
    lab.dunlin("dashboard --listen 127.0.0.2:0").fails(2, "already listens elsewhere");
    let taken = parts(&first).0.trim_start_matches("http://");
    lab.dunlin(&format!("dashboard --foreground --listen {taken}")).fails(1, "cannot listen at");

    lab.dunlin("dashboard --stop").succeeds();
    let second = lab.dunlin("dashboard --listen 127.0.0.2:0").succeeds();
    assert!(!is_up(&first) && parts(&first).1 != parts(&second).1);
    lab.dunlin("stop").succeeds();
    eventually("it has left", || !is_up(&second));
    lab.dunlin("status").fails(3, "no server is running");
}

#[test]
fn without_the_key_nothing_is_shown_and_nothing_is_done() {
    let lab = Sandbox::new();
    let job = lab.submit("--name private", &format!("echo private | tee ran; {UNTIL_GO}"));
    lab.lines("ran", 1);
    let address = lab.dunlin("dashboard").succeeds();
    let (origin, key) = parts(&address);
    let bearer = format!("Authorization: Bearer {key}");
    for path in ["/", "/jobs/1", "/jobs/1/output", "/timeline"] {
        let get = |header: &str| request_at(origin, &format!("GET {path}"), header);
        eventually("it is shown", || get(&bearer).1.contains("private"));
        assert_eq!([get("Accept: */*").0, get(&bearer[..bearer.len() - 1]).0], [401, 401]);
        assert!(!get("Accept: text/html").1.contains("private"));
    }
    assert_eq!(
        request_at(origin, &format!("POST /jobs/1/cancel?key={key}"), "Accept: text/html").0,
        401
    );
    assert_eq!(request_at(origin, "GET /jobs/1/cancel", &bearer).0, 405);
    assert_eq!(lab.show(job)["state"], "running");
    assert_eq!(request_at(origin, "POST /jobs/1/cancel", &bearer).0, 200);
    lab.reaches(job, "cancelled");
}
