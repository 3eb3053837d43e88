//! What other sites, and other users, can't do.

use std::net::TcpListener;

use axum::response::Html;
use serde_json::json;

use super::browser::Browser;
use super::parts;
use crate::sandbox::{Sandbox, UNTIL_GO, finish};

/// A site that has the dashboard in a frame. It lasts as long as the tests do.
fn other_site(host: &str, dashboard: &str) -> String {
    let listener = TcpListener::bind((host, 0)).unwrap();
    let (address, page) =
        (listener.local_addr().unwrap(), format!("<iframe src='{dashboard}/jobs/1'></iframe>"));
    listener.set_nonblocking(true).unwrap();
    let app = axum::Router::new().fallback(async move || Html(page));
    let serve = async { axum::serve(tokio::net::TcpListener::from_std(listener)?, app).await };
    std::thread::spawn(|| {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve)
    });
    format!("http://{address}")
}

#[test]
#[ignore = "needs Chromium"]
fn another_site_can_neither_read_nor_frame_nor_drive_the_page() {
    let lab = Sandbox::new();
    let job = lab.submit("", &format!("echo private; {UNTIL_GO}"));
    let address = lab.dunlin("dashboard").succeeds();
    let (browser, origin) = (Browser::at(&lab, &address), parts(&address).0);
    browser.shows("#running", "1 sh");
    // To a browser, another port of the same host is the same site.
    for host in ["127.0.0.1", "127.0.0.2"] {
        browser.go(&other_site(host, origin));
        let fetch = |path, options: &str| {
            browser.value(&format!("fetch('{origin}/jobs/1/{path}', {{credentials: 'include', {options}}}).then(it => it.type, () => 'failed')"))
        };
        assert_eq!(fetch("output", ""), "failed");
        assert_eq!(
            fetch("cancel", "method: 'POST', headers: {authorization: 'Bearer 0'}"),
            "failed"
        );
        assert_eq!(fetch("cancel", "method: 'POST', mode: 'no-cors'"), "opaque");
        assert_eq!(browser.value("[document.cookie, localStorage.length]"), json!(["", 0]));
        browser.enter_frame();
        assert_eq!(browser.text("#views"), "");

        browser.go(&other_site(host, origin));
        browser.value(&format!(
            "document.body.appendChild(Object.assign(document.createElement('form'), {{method: 'post', action: '{origin}/jobs/1/cancel'}})).submit()"
        ));
        browser.shows("body", "doesn't have the dashboard's key");
    }
    // Nor can it take the key away, with a link that has a wrong one.
    browser.go(&format!("{origin}/jobs/1?key=wrong"));
    browser.shows("pre", "private");
    assert_eq!(lab.show(job)["state"], "running");
}

#[test]
#[ignore = "needs Chromium"]
fn a_user_sees_anothers_job_but_can_neither_read_its_output_nor_cancel_it() {
    let lab = Sandbox::with("server.listen = '127.0.0.1:0'");
    let job = lab.submit("", &format!("echo $((6 * 7))nd secret | tee ran; {UNTIL_GO}"));
    lab.lines("ran", 1);
    let token = lab.dunlin("token create --user ada").succeeds();
    let as_ada = |words| {
        let mut command = lab.command(words);
        command
            .env("DUNLIN_TOKEN", token.trim())
            .env("DUNLIN_SERVER", lab.status()["server"]["address"].as_str().unwrap());
        command
    };
    let _dashboard = lab.in_background(&mut as_ada("dashboard --foreground"), "address");
    let address = lab.lines("address", 1).remove(0);
    let (browser, (origin, key)) = (Browser::at(&lab, &address), parts(&address));
    browser.go(&format!("{origin}/jobs/1"));
    browser.shows("#output", "and administrators may read it");
    assert_eq!([browser.text("#me"), browser.text("#cancel")], ["ada", ""]);
    assert!(!browser.text("body").contains("42nd"));

    let status = |path, method| {
        browser.value(&format!("fetch('/jobs/1/{path}', {{method: '{method}', headers: {{authorization: 'Bearer {key}'}}}}).then(it => it.status)"))
    };
    assert_eq!([status("output", "GET"), status("cancel", "POST")], [403, 403]);
    assert_eq!(lab.show(job)["state"], "running");
    browser.go(&format!("{origin}/users"));
    browser.shows("#user-ada [data-label=Credits]", " of ");
    browser.shows("tbody tr:not(#user-ada)", "1 running");
    assert_eq!(browser.text("tbody tr:not(#user-ada) [data-label=Credits]"), "");

    lab.dunlin(&format!("token revoke {token}")).succeeds();
    browser.shows("#problem", "has been revoked");
    finish(as_ada("dashboard").spawn().unwrap()).fails(1, "has been revoked");
}
