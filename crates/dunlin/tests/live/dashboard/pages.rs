//! What a user sees and does.

use fantoccini::key::Key;
use serde_json::json;

use super::browser::Browser;
use super::parts;
use crate::sandbox::{Sandbox, UNTIL_GO, eventually, finish};

#[test]
#[ignore = "needs Chromium"]
fn a_job_appears_and_ends_and_its_output_follows_with_no_reload() {
    let lab = Sandbox::new();
    let address = lab.dunlin("dashboard").succeeds();
    let browser = Browser::at(&lab, &address);
    browser.shows("main", "There are no jobs yet");
    assert_eq!(browser.value("(window.isSame = true, location.search)"), "");
    lab.submit("--name first", UNTIL_GO);
    browser.shows("#running", "1 first");
    lab.submit("--after 1", "printf 'one \\303'; until [ -e more ]; do sleep 0.02; done; printf '\\251\\n1%%\\r99%%\\n'");
    browser.shows("#waiting #job-2", "waits for job 1 to end");
    browser.tab_to("#link-1");
    lab.write("go", "");
    browser.shows("#ended #job-1", "succeeded");
    assert!(browser.has_focus("#link-1") && browser.value("window.isSame") == true);

    browser.go(&format!("{}/jobs/2", parts(&address).0));
    browser.shows("pre", "one");
    browser.value("window.isSame = true");
    lab.write("more", "");
    browser.shows("pre", "%");
    browser.shows("#state", "succeeded");
    assert_eq!(
        (browser.text("pre"), browser.value("window.isSame")),
        ("one é\n99%\n".into(), json!(true))
    );

    lab.run("", "seq 200000").succeeds();
    browser.go(&format!("{}/jobs/last", parts(&address).0));
    browser.shows("pre", "199999\n200000\n");
    assert!(browser.text("pre").starts_with("[This is only the end."));
    lab.dunlin("stop").succeeds();
    browser.shows("#problem", "the dashboard has stopped");
}

#[test]
#[ignore = "needs Chromium"]
fn a_job_is_cancelled_and_retried_by_keyboard_alone() {
    let lab = Sandbox::new();
    let job = lab.submit("", &format!("echo attempt $DUNLIN_ATTEMPT; {UNTIL_GO}"));
    let browser = Browser::at(&lab, &lab.dunlin("dashboard").succeeds());
    browser.tab_to("#running #link-1");
    browser.press(Key::Enter);
    browser.shows("pre", "attempt 1");
    browser.tab_to("#cancel");
    browser.press(Key::Enter);
    browser.answer(false);
    browser.shows("#usage", "of 1 requested");
    assert_eq!(lab.show(job)["state"], "running");

    browser.press(Key::Enter);
    browser.answer(true);
    browser.shows("#state", "cancelled");
    browser.tab_to("#retry");
    browser.press(Key::Enter);
    browser.shows("pre", "attempt 2");
    assert_eq!(lab.show(job)["state"], "running");

    for (path, text) in [
        ("timeline", "job 1, sh, task 0: cancelled"),
        ("workers", "1 of 2 requested"),
        ("users", "1 running"),
    ] {
        browser.tab_to(&format!("#views a[href='/{path}']"));
        browser.press(Key::Enter);
        browser.shows("main", text);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn markup_in_a_name_a_command_or_output_stays_text_and_nothing_is_fetched_from_elsewhere() {
    const MARKUP: &str = "</text></pre>\"><img id=evil src=/x>&lt;";
    let lab = Sandbox::new();
    let script = format!("echo \"$0\"; {UNTIL_GO}");
    let submit = lab
        .command("submit")
        .args(["--name", MARKUP, "--class", MARKUP, "--", "sh", "-c", &script, MARKUP])
        .spawn();
    finish(submit.unwrap()).succeeds();
    let address = lab.dunlin("dashboard").succeeds();
    let (browser, origin) = (Browser::at(&lab, &address), parts(&address).0);
    let of_user = format!("/?{}", serde_urlencoded::to_string([("user", MARKUP)]).unwrap());
    let sought = of_user.replace("?user", "jobs?job");
    for (path, selectors) in [
        ("/", &["#running"][..]),
        ("/jobs/1", &["h1", "dl", "pre"]),
        ("/timeline", &[".chart svg svg", ".chart title", "#latest"]),
        (&of_user, &["h1"]),
    ] {
        browser.go(&format!("{origin}{path}"));
        selectors.iter().for_each(|selector| browser.shows(selector, MARKUP));
        assert_eq!(browser.value("document.querySelector('#evil')"), json!(null), "{path}");
        let origins = "[...new Set(performance.getEntriesByType('resource').map(it => new URL(it.name).origin))]";
        assert_eq!(browser.value(origins), json!([origin]));
    }
    browser.go(&format!("{origin}{sought}"));
    eventually("it is refused", || {
        browser.text("#problem").contains("<img id=evil src=/x>&lt;\" is not a job")
    });
}
