//! `sim`, from the command line.

use std::fs::{self, File};
use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::sandbox::{Sandbox, eventually, finish};

const JOBS: &str = "job,submit,runtime,cpus\na,0,100,2\n=1+1,10,20,1\nwide,10,5,64\nnone,10,,1\n";

fn with_trace(options: &str) -> Sandbox {
    let lab = Sandbox::new();
    lab.write("trace", lab.dunlin(&format!("sim gen {options}")).succeeds());
    lab
}

#[test]
fn a_replay_reports_every_job_of_the_file() {
    let lab = Sandbox::new();
    lab.write("jobs.csv", JOBS);
    let words =
        "sim jobs jobs.csv --cpus 2 --policy fifo,hawk --set sim.delay=0 --jobs-out out.csv";
    let results = lab.json(words);
    let run = &results["runs"][1];
    assert_eq!(
        [&run["policy"], &run["jobs"], &run["skipped"]],
        [&json!("hawk"), &json!(2), &json!(2)]
    );
    assert_eq!(run["completion"]["short"]["p50"], 110.0);
    assert_eq!(run["wait"]["mean"], 45.0);
    assert_eq!(
        lab.read("out.csv").lines().take(3).collect::<Vec<_>>(),
        ["job,policy,submit,start,finish", "a,fifo,0,0,100", "'=1+1,fifo,10,100,120"]
    );

    let said = lab.dunlin(words).stderr;
    assert!(said.contains("skipped 1 job: no submit time or no runtime (line 5)"), "{said}");
    assert!(said.contains("skipped 1 job: too large for the cluster"), "{said}");
    assert_eq!(lab.dunlin("status").code, 3, "it started a server");
}

#[test]
fn the_same_seed_gives_the_same_bytes_on_one_thread_or_many() {
    let lab = with_trace("hawk --jobs 200 --workers 100");
    assert_eq!(lab.dunlin("sim gen hawk --jobs 200 --workers 100").succeeds(), lab.read("trace"));
    let outputs = |more: &str| {
        let sweep =
            "--workers 80,100 --policy fair,sparrow,hawk,eagle --set sim.estimate_error=50%";
        let words = format!("sim jobs trace {sweep} --json --html page --jobs-out jobs {more}");
        [lab.dunlin(&words).succeeds(), lab.read("page"), lab.read("jobs")]
    };
    let first = outputs("--seed 1-2 --threads 1");
    assert!(first == outputs("--seed 1,2 --threads 7"));
    assert!(first.iter().zip(outputs("--seed 3-4")).all(|(first, other)| *first != other));
}

#[test]
fn a_sweep_runs_every_combination_in_order() {
    let lab = with_trace("rigid --jobs 50 --cpus 16");
    let results = lab.json("sim jobs trace --policy easy,fifo --set sim.delay=0,1s --seed 4-5");
    let describe = |run: &serde_json::Value| {
        format!(
            "{} {} {} {}",
            run["cpus"], run["settings"]["sim.delay"], run["policy"], run["seed"]
        )
    };
    let runs: Vec<_> = results["runs"].as_array().unwrap().iter().map(describe).collect();
    assert_eq!(runs.len(), 8);
    assert_eq!(
        [&runs[1], &runs[2], &runs[4]],
        [r#"16.0 "0" "easy" 5"#, r#"16.0 "0" "fifo" 4"#, r#"16.0 "1s" "easy" 4"#,]
    );
}

#[test]
fn settings_come_from_the_file_and_a_trace_from_a_pipe() {
    let lab = with_trace("rigid --jobs 20");
    lab.configure("policy = \"eagle\"");
    let mut command = lab.command("sim jobs -");
    let table = finish(command.stdin(File::open(lab.path("trace")).unwrap()).spawn().unwrap());
    assert!(table.succeeds().lines().last().unwrap().starts_with("eagle "));
}

#[test]
fn a_replay_restarts_with_huge_pages_and_loses_none_of_its_input() {
    let lab = Sandbox::new();
    let mut command = lab.command("sim jobs - --cpus 2");
    let mut child = command.env_remove("GLIBC_TUNABLES").stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.as_ref().unwrap().write_all(JOBS.as_bytes()).unwrap();
    let environment = || fs::read_to_string(format!("/proc/{}/environ", child.id())).unwrap();
    eventually("it has restarted", || environment().contains("glibc.malloc.hugetlb=1"));
    drop(child.stdin.take());
    assert!(finish(child).succeeds().starts_with("2 jobs"));
}

#[test]
fn the_page_fetches_nothing_and_keeps_names_as_text() {
    let lab = Sandbox::new();
    lab.write("<img>.csv", JOBS.replacen("cpus", "cpus,<script>", 1));
    lab.dunlin("sim jobs <img>.csv --cpus 2,4 --policy fifo,fair --html page").succeeds();
    let page = lab.read("page");
    assert!(page.contains("&lt;img&gt;.csv") && page.contains("&lt;script&gt;"));
    assert_eq!(page.matches("<svg").count(), 4 + 2 * 5);
    for markup in ["<img", "<script", "src=", "href=", "url("] {
        assert!(!page.contains(markup), "{markup}");
    }
}

#[test]
fn bad_usage_is_named_and_overwrites_nothing() {
    let lab = with_trace("hawk --jobs 5");
    lab.write("wide.csv", "submit,runtime,cpus\n0,1,8\n");
    lab.write("bad.csv", "submit,runtime\n0,soon\n");
    let before = lab.read("trace");
    for (words, message) in [
        ("trace", "doesn't show its cluster's size; pass --workers"),
        ("missing --workers 1", "cannot replay missing: No such file"),
        ("bad.csv --workers 1", "line 2 of bad.csv: runtime \"soon\" is not a duration"),
        ("wide.csv --cpus 4", "no job fits"),
        ("trace --workers 0", "0 is not in 1..=1000000"),
        ("trace --workers 1 --set hawk.reserv=1%", "the nearest is hawk.reserve"),
        ("trace --workers 1 --set hawk.reserve=1%,17", "\"17\" is not a share"),
        ("trace --workers 1 --seed 0-18446744073709551615", "more than 10000 runs"),
        ("trace --workers 1 --policy hawk --baseline fifo", "is not in --policy"),
        ("trace --workers 1 --set worker.cpus=4", "does nothing in a replay"),
        ("trace --workers 1 --set sim.delay=9000d", "the most is 1h"),
        ("trace --workers 1 --html no/page", "cannot write no/page"),
        ("trace --workers 1 --jobs-out ./trace", "it is the trace"),
    ] {
        lab.dunlin(&format!("sim jobs {words}")).fails(2, message);
    }
    assert_eq!(lab.read("trace"), before);
}

#[test]
fn tyrex_reports_its_partitions_and_its_timer() {
    let lab = with_trace("tyrex --cv2 10 --jobs 60");
    let results = lab.json("sim jobs trace --workers 80 --policy tyrex-dynamic,fifo --html page");
    let [tyrex, fifo] = [0, 1].map(|run| &results["runs"][run]);
    let [first, second] = ["first", "second"].map(|it| tyrex["partitions"][it].as_u64().unwrap());
    assert!(first + second == 60 && second > 0 && fifo["partitions"].is_null());
    assert!(tyrex["variability"].as_f64().unwrap() >= 1.0);
    assert!(lab.read("page").contains("Tyrex's timer"));
}

#[test]
fn a_jobs_overhead_adds_to_its_time_but_not_to_its_slowdown() {
    let lab = Sandbox::new();
    lab.write("jobs.csv", "submit,runtime\n0,10\n");
    let results = lab.json("sim jobs jobs.csv --cpus 1 --set sim.delay=0 --set sim.job_overhead=5");
    let run = &results["runs"][0];
    assert_eq!([&run["completion"]["all"]["max"], &run["slowdown"]["max"]], [15.0, 1.0]);
}

#[test]
fn a_report_under_mrm_has_the_promises_and_their_charts() {
    let lab = with_trace("rigid --jobs 300 --cpus 16");
    let words = "sim jobs trace --cpus 16 --policy mrm,priority --set sim.urgent=20% --set sim.quote_all=true";
    let runs = &lab.json(&format!("{words} --html page.html"))["runs"];
    let promised =
        |run: usize| ["urgent", "tolerant"].map(|it| runs[run][it]["promised"].as_u64().unwrap());
    assert_eq!([0, 1].map(|run| promised(run).iter().sum::<u64>()), [300, 0]);
    assert_eq!(runs[1]["estimates"]["given"], 300);
    for title in ["Price", "Promises kept", "Earliness, urgent jobs"] {
        assert!(lab.read("page.html").contains(&format!("<figcaption>{title}<")), "{title}");
    }
}

#[test]
fn a_predictor_sees_only_the_jobs_that_had_ended() {
    let lab = Sandbox::new();
    let score = |gap: u32| {
        let rows: String = (0..50).map(|job| format!("{},100,1000,ada,x\n", job * gap)).collect();
        lab.write("jobs.csv", format!("submit,runtime,time_limit,user,class\n{rows}"));
        lab.json("sim runtimes jobs.csv --predictor auto,request")["runs"].clone()
    };
    let (apart, at_once) = (score(200), score(1));
    assert_eq!([&apart[0]["jobs"], &apart[0]["coverage"]], [&json!(45), &json!(1.0)]);
    assert!(apart[0]["tightness"].as_f64().unwrap() < 1.2);
    assert_eq!([&apart[1]["tightness"], &at_once[0]["tightness"]], [&json!(10.0); 2]);
}

#[test]
fn a_table_of_runs_is_scored_on_another_and_a_stray_word_is_named() {
    let lab = Sandbox::new();
    let table = |sizes: std::ops::Range<u32>| {
        let rows: String = sizes.map(|size| format!("{size},5;{},5\r\n", size * 3 + 1)).collect();
        format!("\u{feff}Size;Runtime\r\n{rows}")
    };
    lab.write("train.csv", table(10..40));
    lab.write("test.csv", table(40..45));
    let words = "sim runtimes train.csv --test test.csv --predictor auto,gp";
    for run in lab.json(words)["runs"].as_array().unwrap() {
        assert_eq!([&run["jobs"], &run["coverage"]], [&json!(5), &json!(1.0)]);
        assert!(run["tightness"].as_f64().unwrap() < 1.1);
    }
    lab.write("test.csv", table(40..45) + "big;9\n");
    lab.dunlin(words).fails(2, "line 7 of test.csv: \"size\" is \"big\" here");
    lab.write("test.csv", "rows,runtime\n1,1\n");
    lab.dunlin(words).fails(2, "it has no \"size\"");
    lab.dunlin("sim runtimes train.csv").fails(2, "pass another with --test");
}

#[test]
fn coflows_are_generated_replayed_and_plotted() {
    let lab = with_trace("coflows --tenants 20 --machines 30");
    let replay = lab.json("sim net trace --policy varys,hug --html page");
    assert_eq!([&replay["runs"][1]["policy"], &replay["machines"]], [&json!("hug"), &json!(30)]);
    assert_eq!(replay["runs"][0]["completion"]["count"], 20);
    assert_eq!(lab.read("page").matches("<svg").count(), 3);

    lab.write("pair", "2 2\na 0 1 0 1 1:100\nb 0 1 0 1 1:100\n");
    let run = &lab.json("sim net pair --snapshot 2 --set users.a.weight=3 --html page")["runs"][0];
    let figures = [&run["progress"]["min"], &run["progress"]["max"], &run["carried"]];
    assert_eq!(figures.map(|it| (it.as_f64().unwrap() * 1e6).round()), [25e4, 75e4, 1e6]);
    let run = &lab.json("sim net pair --link 10MB/s")["runs"][0];
    assert_eq!(run["completion"]["max"].as_f64().map(f64::round), Some(20.0));
    lab.dunlin("sim net pair --link 10Mbps").fails(2, "write 200mbit");
}
