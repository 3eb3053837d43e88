//! `export` and `whatif`, on jobs that really ran.

use std::collections::BTreeMap;

use serde_json::json;

use crate::sandbox::{Sandbox, UNTIL_GO, finish};

const FORMULA: &str = "=SUM(1,2)&\"é\"";

fn rows(csv: &str) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect()
}

fn column(csv: &str, name: &str) -> Vec<String> {
    rows(csv).iter().map(|row| row[name].clone()).collect()
}

/// Job 1 is an array of two, and job 2 is after it and succeeds at its second attempt.
fn with_history() -> Sandbox {
    let lab = Sandbox::with("worker.resources.licence = 1");
    let first = format!("submit --array 4-5 --mem 64M --class secret-class --name {FORMULA}");
    finish(
        lab.script(&first, "sleep 0.3 # secret-word").env("KEY", "secret-value").spawn().unwrap(),
    )
    .succeeds();
    lab.run("--after 1 --retries 1 --resource licence=1", "sleep 0.2; [ $DUNLIN_ATTEMPT = 2 ]")
        .succeeds();
    lab
}

#[test]
fn an_export_has_requests_dependencies_and_use_but_no_environment_or_command() {
    let lab = with_history();
    let csv = lab.dunlin("export").succeeds();
    assert_eq!(column(&csv, "job"), ["1_4", "1_5", "2"]);
    assert_eq!(column(&csv, "mem"), ["67108864B", "67108864B", ""]);
    let last = &rows(&csv)[2];
    assert_eq!(
        [&last["after"], &last["resources"], &last["state"]],
        ["1", "licence=1", "succeeded"]
    );
    assert!(
        last["runtime"].parse::<f64>().unwrap() >= 0.4 && last["mem_use"].ends_with('K'),
        "{last:?}"
    );
    assert!(
        csv.contains("secret-class")
            && !csv.contains("secret-value")
            && !csv.contains("secret-word")
    );

    let anonymous = lab.dunlin("export --anonymise").succeeds();
    assert_eq!(column(&anonymous, "user"), ["user1"; 3]);
    assert_eq!(column(&anonymous, "class"), ["class1", "class1", "class2"]);
    let words = ["secret", "SUM", "licence", &last["command"], &format!(",{}\n", last["worker"])];
    assert!(!words.iter().any(|word| anonymous.contains(word)), "{anonymous}");
    lab.write("anonymous.csv", anonymous);
    assert_eq!(lab.json("sim jobs anonymous.csv --cpus 8")["runs"][0]["jobs"], 2);
}

fn names_after_a_replay(lab: &Sandbox, trace: &str) -> Vec<String> {
    lab.dunlin(&format!("sim jobs {trace} --cpus 2 --jobs-out replayed.csv")).succeeds();
    column(&lab.read("replayed.csv"), "name")
}

#[test]
fn a_name_like_a_formula_is_marked_once_however_often_it_is_read() {
    let lab = with_history();
    lab.write("history.csv", lab.dunlin("export").succeeds());
    assert_eq!(column(&lab.read("history.csv"), "name")[0], format!("'{FORMULA}"));
    assert_eq!(names_after_a_replay(&lab, "history.csv"), [format!("'{FORMULA}"), "sh".into()]);
}

#[test]
#[ignore = "needs LibreOffice"]
fn a_spreadsheet_keeps_such_a_name_as_text_and_what_it_saves_reads_back() {
    let lab = with_history();
    let history = lab.dunlin("export").succeeds();
    lab.write("unmarked.csv", history.replace("'=", "="));
    lab.write("history.csv", history);
    let profile = format!("-env:UserInstallation=file://{}", lab.path("office").display());
    let mut office = lab.program("soffice");
    office.args([
        &profile,
        "--headless",
        "--infilter=CSV:44,34,76",
        "--convert-to",
        "csv:Text - txt - csv (StarCalc):44,34,76",
    ]);
    finish(office.args(["--outdir", "saved", "history.csv", "unmarked.csv"]).spawn().unwrap())
        .succeeds();
    assert_eq!(column(&lab.read("saved/unmarked.csv"), "name")[0], "3é");
    assert_eq!(names_after_a_replay(&lab, "saved/history.csv")[0], format!("'{FORMULA}"));
}

#[test]
fn whatif_replays_the_servers_own_policy_and_workers_and_then_others() {
    let lab = Sandbox::with("policy = 'fifo'\nworker.cpus = 1");
    lab.dunlin("whatif").fails(1, "no job has been submitted and has ended in the last 7d");
    lab.reaches(lab.submit("", UNTIL_GO), "running");
    lab.submit("--array 1-4", "sleep 0.5");
    lab.write("go", "");
    lab.dunlin("wait 2").succeeds();
    lab.submit("", "sleep 1000");
    lab.reaches(3, "running");
    // The server keeps the settings that it started with.
    lab.configure("policy = 'hawk'");

    let answer = lab.json("whatif --workers 1,5 --html page.html");
    assert_eq!(
        json!([answer["policy"], answer["workers"], answer["real"]["jobs"]]),
        json!(["fifo", 1, 2])
    );
    assert_eq!(answer["alternatives"][0]["completion"], answer["unchanged"]["completion"]);
    let longest =
        |outcome: &serde_json::Value| outcome["completion"]["all"]["max"].as_f64().unwrap();
    let [real, unchanged, wider] =
        [&answer["real"], &answer["unchanged"], &answer["alternatives"][1]].map(longest);
    assert!(real >= 2.0 && unchanged >= 2.0 && wider < unchanged, "{answer}");
    assert!(lab.read("page.html").contains("workers=5"));

    let text = lab.dunlin("whatif").succeeds();
    assert!(
        ["what happened", "unchanged replay", "policy=auto"].iter().all(|row| text.contains(row)),
        "{text}"
    );
    lab.dunlin("whatif --set worker.cpus=4").fails(2, "does nothing in a replay");
    lab.dunlin("whatif --set worker.gpu_reserve=1").fails(2, "no worker has GPUs");
    lab.dunlin("whatif --set users.typo.weight=2").fails(2, "belongs to \"typo\"");
    lab.dunlin("whatif --set express.shar=1%").fails(2, "the nearest is express.share");
}
