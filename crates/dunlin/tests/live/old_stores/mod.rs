//! A store of each released format opens with all that it had. The fixtures are never edited: a new
//! format gets one of its own, from `make.sh`.

use std::fs;
use std::path::Path;
use std::process::Command;

use nix::unistd::geteuid;
use serde_json::Value;

use crate::sandbox::{Sandbox, eventually};

const FORMATS: [&str; 1] = ["format-11"];
/// They are worked out anew, from the time and the workers.
const NOT_STORED: [&str; 3] = ["estimate", "no_estimate", "workers"];

#[test]
fn each_opens_with_the_answers_that_it_gave_then_and_takes_new_jobs() {
    for format in FORMATS {
        let fixture =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/live/old_stores").join(format);
        let lab = Sandbox::with("history.keep = '36500d'");
        if let Some(url) = lab.postgres() {
            let mut psql = Command::new("psql");
            psql.args([url, "--set", "ON_ERROR_STOP=1", "--file"])
                .arg(fixture.join("postgres.sql"));
            assert!(psql.output().unwrap().status.success());
        } else {
            fs::copy(fixture.join("dunlin.db"), lab.home().join("dunlin.db")).unwrap();
        }
        // Its own worker would take this machine's name.
        let server = lab.in_background(&mut lab.command("server --no-worker"), "server.out");
        eventually("it is up", || lab.dunlin("status").code == 0);
        let answers = fs::read_to_string(fixture.join("answers.json")).unwrap();
        for (words, then) in serde_json::from_str::<serde_json::Map<_, _>>(&answers).unwrap() {
            // Only its owner sees a declaration.
            if words != "net show" || geteuid().is_root() {
                assert_has_all(&lab.json(&words), &then, &format!("{format}: {words}"));
            }
        }
        drop(server);
        assert_eq!(lab.submit("--after 1", "true"), 10);
        lab.reaches(10, "succeeded");
    }
}

/// Keys may have been added.
fn assert_has_all(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            for (key, then) in then.iter().filter(|(key, _)| !NOT_STORED.contains(&key.as_str())) {
                assert_has_all(&now[key], then, &format!("{path}.{key}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_has_all(now, then, path));
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}
