//! `--notify`, and `sbatch --mail-type`.

use serde_json::Value;

use crate::sandbox::{Sandbox, UNTIL_GO, eventually, finish, is_alive, kill_9};

const RECORDER: &str = "notify.command = 'cat >> events'";

/// Waits for that many.
fn events(lab: &Sandbox, count: usize) -> Vec<Value> {
    lab.lines("events", count).iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn kinds(lab: &Sandbox, count: usize) -> Vec<String> {
    events(lab, count).iter().map(|event| event["event"].as_str().unwrap().into()).collect()
}

#[test]
fn each_event_comes_in_order_and_a_name_stays_data() {
    let lab = Sandbox::with(RECORDER);
    let name = "$(touch pwned)`touch pwned`\"';\n\u{1b}[2J";
    let mut submit = lab.command("submit --notify start,end,fail,limit --time 0.2s --name");
    finish(submit.args([name, "sleep", "60"]).spawn().unwrap()).succeeds();
    eventually("it is told", || lab.read("events").contains(r#""event":"end""#));
    let mut told = kinds(&lab, 4);
    told.dedup();
    assert_eq!(told, ["start", "limit", "fail", "end"]);
    assert!(events(&lab, 4).iter().all(|event| event["job"]["name"] == name));
    assert!(
        !lab.path("pwned").exists() && !lab.dunlin("show 1 --json").succeeds().contains("cat >>")
    );

    lab.write("events", "");
    lab.dunlin("retry 1").succeeds();
    eventually("it is told again", || lab.read("events").contains(r#""event":"end""#));
}

#[test]
fn a_job_that_fails_as_it_is_submitted_is_told_of() {
    let lab = Sandbox::with(RECORDER);
    lab.run("", "false");
    lab.submit("--after last --notify end,fail", "true");
    assert_eq!(kinds(&lab, 2), ["fail", "end"]);
}

#[test]
fn an_event_outlasts_a_server_that_is_killed_while_its_command_runs() {
    let lab = Sandbox::with(
        "notify.command = 'echo $$ >> tries; [ -e go ] || exec sleep 600; cat >> events'",
    );
    let job = lab.submit("--notify end", "true");
    let command = lab.pids("tries", 1)[0];
    assert_eq!(lab.run("", "echo undelayed").succeeds(), "undelayed\n");
    kill_9(lab.server_pid());
    kill_9(command);
    lab.write("go", "");
    lab.status();
    assert_eq!(events(&lab, 1)[0]["job"]["state"], "succeeded");
    eventually("it is struck out", || lab.show(job)["notifications"][0]["delivered"] == true);
}

#[test]
fn a_command_that_fails_is_tried_again_and_one_that_hangs_holds_up_no_stop() {
    let lab =
        Sandbox::with("notify.command = '[ -e go ] || exit 3; echo $$ > pid; exec sleep 600'");
    let job = lab.submit("--notify end", "true");
    eventually("it has failed", || {
        lab.dunlin(&format!("show {job}")).stdout.contains("exit status: 3")
    });
    lab.write("go", "");
    let command = lab.pids("pid", 1)[0];
    lab.dunlin("stop").succeeds();
    eventually("it went with the server", || !is_alive(command));
}

#[test]
fn a_promise_in_danger_is_told_of_before_it_is_missed() {
    let lab = Sandbox::with(RECORDER);
    lab.status();
    let job = lab.submit("--notify at-risk --estimate 1s --deadline 8s", UNTIL_GO);
    let event = &events(&lab, 1)[0];
    assert_eq!(event["message"], format!("job {job} may miss its promised deadline"));
    assert_eq!(event["job"]["promise"]["at_risk"], true);
}

#[test]
fn mail_types_map_to_events_once_there_is_a_command() {
    let lab = Sandbox::new();
    lab.run("--notify end", "true").fails(2, "set notify.command");
    lab.run("--notify done", "true").fails(2, "choose from start, end");
    lab.configure(RECORDER);
    lab.dunlin("slurm-links .").succeeds();
    let mut sbatch = lab.program(lab.path("sbatch"));
    finish(
        sbatch
            .args(["--mail-type=begin,FAIL", "--mail-user=ada@example.org", "--wrap=false"])
            .spawn()
            .unwrap(),
    )
    .succeeds();
    assert_eq!(kinds(&lab, 2), ["start", "fail"]);
    assert_eq!(events(&lab, 2)[1]["job"]["submission"]["slurm"]["mail_user"], "ada@example.org");
}
