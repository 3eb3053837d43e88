//! GPUs: what the driver says of them, and the reserve for short jobs.

mod recorded_nvml;

use std::process::Command;

use serde_json::{Value, json};

use crate::sandbox::{Background, Sandbox, UNTIL_GO, eventually};

/// As drivers 515 and 590 reported them, in the `nvidia-smi -q` logs of Telegraf's tests.
const IDLE: &str = "NVIDIA A10G|23028|435|22|0|";
const SMALL_AND_HELD: &str = "Tesla T4|15360|388|1032|0|";
const LARGE_AND_HELD: &str = "NVIDIA RTX A5000|24564|450|22437|0|";
/// Two of those cards, in states that are made up.
const HELD: &str = "NVIDIA A10G|23028|435|1032|0|";
const BUSY: &str = "NVIDIA A10G|23028|435|1032|100|";
const SMALL: &str = "Tesla T4|15360|388|0|0|";

fn record(lab: &Sandbox, cards: &[&str]) {
    lab.write("cards.new", cards.join("\n"));
    std::fs::rename(lab.path("cards.new"), lab.path("cards")).unwrap();
}

fn serve_with(lab: &Sandbox, cards: &[&str]) -> Background {
    lab.write("nvml.rs", include_str!("recorded_nvml.rs"));
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib"]).arg(lab.path("nvml.rs"));
    assert!(rustc.arg("-o").arg(lab.path("libnvidia-ml.so.1")).status().unwrap().success());
    record(lab, cards);
    let mut server = lab.command("server");
    server
        .env_remove("CUDA_VISIBLE_DEVICES")
        .env("LD_LIBRARY_PATH", lab.path(""))
        .env("RECORDED_NVML", lab.path("cards"));
    let server = lab.in_background(&mut server, "server.out");
    eventually("it has its cards", || lab.dunlin("status").stdout.contains("HELD BY"));
    server
}

fn card(lab: &Sandbox, place: usize) -> Value {
    lab.json("status")["workers"][0]["cards"][place].clone()
}

#[test]
fn a_job_gets_the_model_and_memory_that_it_asks_for() {
    let lab = Sandbox::new();
    let _server = serve_with(&lab, &[IDLE, SMALL]);
    let gets =
        |options| lab.run(options, "echo $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER").succeeds();
    assert_eq!(
        ["--gpus a10g:1", "--gpu-mem 23G", "--gpus t4", "--gpus 1", "--gpus 2"].map(gets),
        ["0", "0", "1", "1", "1,0"].map(|devices| format!("{devices} PCI_BUS_ID\n"))
    );
    lab.run("--gpus a10g:2", "true")
        .fails(1, "they have 1 × NVIDIA A10G with 23G, 1 × Tesla T4 with 15G");
    lab.run("--gpu-mem 24G", "true").fails(1, "1 GPU (24G), which no one worker has");
    lab.run("--gpus a10g:two", "true").fails(2, "MODEL:COUNT");
}

#[test]
fn a_card_that_an_outsider_uses_is_skipped_and_idle_time_is_shown() {
    let lab = Sandbox::new();
    let outsider = format!("{BUSY}{}", std::process::id());
    let _server = serve_with(&lab, &[&outsider, IDLE]);
    let job = lab.submit(
        "--gpus 1",
        &format!("echo $CUDA_VISIBLE_DEVICES > got; echo $$ > pid; {UNTIL_GO}"),
    );
    assert_eq!(lab.lines("got", 1), ["1"]);
    let waiter = lab.submit("--gpus 2", "true");
    assert_eq!(lab.json(&format!("why {waiter}"))["cause"], "outsiders");

    let pid = lab.pids("pid", 1)[0];
    record(&lab, &[&outsider, &format!("{BUSY}{pid}")]);
    eventually("it has been busy", || card(&lab, 1)["holder"]["busy"].as_f64() > Some(0.0));
    record(&lab, &[&outsider, &format!("{HELD}{pid}")]);
    eventually("it stands idle", || card(&lab, 1)["holder"]["idle_for"].as_f64() > Some(0.0));
    assert_eq!([0, 1].map(|place| card(&lab, place)["outsider"].clone()), [true, false]);
    let status = lab.dunlin("status").succeeds();
    assert!(
        status.contains("an outside process") && status.contains(&format!("job {job} (")),
        "{status}"
    );
    assert!(lab.json("report")["gpus"][0]["idle"].as_f64() > Some(0.0));

    record(&lab, &[IDLE, IDLE]);
    lab.write("go", "");
    lab.dunlin(&format!("wait {job} {waiter}")).succeeds();
    let used = &lab.show(job)["attempts"][0]["usage"]["gpus"][0];
    assert!(used["busy"].as_f64() > Some(0.0) && used["idle"].as_f64() > Some(0.0), "{used}");
    assert!(lab.dunlin("report").succeeds().contains("HELD IDLE"));
}

#[test]
fn memory_in_use_gives_an_outsider_away_where_the_driver_lists_no_process() {
    let lab = Sandbox::new();
    let _server = serve_with(&lab, &[SMALL_AND_HELD, IDLE, LARGE_AND_HELD]);
    eventually("they are seen", || card(&lab, 0)["outsider"] == true);
    assert_eq!([1, 2].map(|place| card(&lab, place)["outsider"].clone()), [false, true]);
    assert_eq!(lab.run("--gpus 1", "echo $CUDA_VISIBLE_DEVICES").succeeds(), "1\n");
}

#[test]
fn a_short_job_displaces_a_borrower_which_resumes_from_its_checkpoint() {
    let lab =
        Sandbox::with("worker.gpus = 1\nworker.gpu_reserve = 1\ngpu.min_run = 0\ngpu.grace = '1h'");
    lab.run("--gpus 1", "true").fails(1, "give --preemptible or a --time of at most 30m");
    let script = format!(
        "trap 'echo saved > checkpoint; until [ -e written ]; do sleep 0.02; done; exit 0' TERM
         [ -e checkpoint ] && echo resumed && exit; echo > up; {UNTIL_GO}"
    );
    let borrower = lab.submit("--gpus 1 --preemptible", &script);
    lab.lines("up", 1);
    let short = lab.submit("--gpus 1 --time 5m", "cat checkpoint");
    lab.lines("checkpoint", 1);
    assert_eq!(lab.json(&format!("why {short}"))["cause"], "displacing");
    lab.dunlin(&format!("extend {short} 1h")).fails(1, "gpu.short");
    lab.write("written", "");
    lab.dunlin(&format!("wait {short} {borrower}")).succeeds();
    assert_eq!(lab.dunlin(&format!("logs {borrower}")).succeeds(), "resumed\n");
    let result = &lab.show(borrower)["attempts"][0]["result"];
    assert_eq!([&result["reason"], &result["displaced_by"]], [&json!("preempted"), &json!(short)]);
}
