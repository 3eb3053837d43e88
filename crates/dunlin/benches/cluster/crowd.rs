//! What a worker and a task cost the server, and where that leads at 100,000 workers.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use dunlin_api::Token;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde_json::Value;

use crate::idle_worker;
use crate::rig::Rig;
use crate::verdict::at_most;

const TASKS: u32 = 200_000;
const ROUNDS: usize = 3;
const QUIET: Duration = Duration::from_secs(9);
const PLANNED: f64 = 100_000.0;

/// The server's. The first two are CPU seconds.
struct Cost {
    of_task: f64,
    of_quiet_second: f64,
    megabytes: f64,
}

pub(crate) fn two_thousand_workers() -> bool {
    let (few, many, bare) = (cost_with(20), cost_with(2000), bare_true());
    let [few_us, many_us, bare_us] = [few.of_task, many.of_task, bare].map(|seconds| seconds * 1e6);
    let is_met = at_most(
        &format!(
            "a task costs the server {many_us:.0} µs with 2,000 workers, over {few_us:.0} µs with 20"
        ),
        many_us / few_us,
        2.0,
    ) & at_most(
        &format!("the same, over a bare true's {bare_us:.0} µs"),
        many_us / bare_us,
        0.2,
    ) & at_most("MB in the server at its peak", many.megabytes, 500.0);

    let planned = |few: f64, many: f64| (many - few) / 1980.0 * PLANNED;
    println!(
        "at that rate 100,000 idle workers take {:.2} of the server's one core, and {:.1} GB",
        planned(few.of_quiet_second, many.of_quiet_second),
        planned(few.megabytes, many.megabytes) / 1e3
    );
    replay_planned(many_us);
    is_met
}

fn cost_with(workers: usize) -> Cost {
    let mut rig = Rig::new("");
    let address = rig.listen("server --no-worker");
    let token: Token = rig.output("token create --worker").parse().unwrap();
    let measure = move || {
        let server = rig.until_joined(workers).server.pid;
        let round = |_| {
            let (before, start) = (cpu_seconds(server), Instant::now());
            rig.output(&format!("run --array 1-{TASKS} -- true"));
            (cpu_seconds(server) - before, start.elapsed())
        };
        let mut rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
        let ((spent, took), before) = (rounds[ROUNDS / 2], cpu_seconds(server));
        println!(
            "{workers} workers ran {:.0} tasks a second",
            f64::from(TASKS) / took.as_secs_f64()
        );
        std::thread::sleep(QUIET);
        let of_quiet_second = (cpu_seconds(server) - before) / QUIET.as_secs_f64();
        (
            Cost {
                of_task: spent / f64::from(TASKS),
                of_quiet_second,
                megabytes: peak_megabytes(server),
            },
            rig,
        )
    };
    idle_worker::beside_crowd(workers, &address, &token, measure).0
}

/// One server against Hawk's dispatchers, as tasks get shorter, with each decision at that cost.
fn replay_planned(decision_us: f64) {
    let rig = Rig::new("");
    for short in [1.0, 0.3, 0.1] {
        let (long, cutoff) = (short * 50.0, short * 10.0);
        let trace = format!(
            "sim gen hawk --workers {PLANNED} --jobs 60000 --short {short} --long {long} --load 80%"
        );
        fs::write(rig.dir.path().join("planned.tr"), rig.output(&trace)).unwrap();
        let options = format!(
            "--cutoff {cutoff} --set hawk.dispatchers=10 --set sim.decision_cost=0,{decision_us:.0}us"
        );
        let replays: Value = rig
            .json(&format!("sim jobs planned.tr --workers {PLANNED} --policy auto,hawk {options}"));
        let p90s = replays["runs"].as_array().unwrap().iter().map(|run| {
            format!(
                "{} {} {:.1}",
                run["policy"],
                run["settings"],
                run["completion"]["short"]["p90"].as_f64().unwrap()
            )
        });
        println!(
            "short jobs' p90 with tasks of {short} s and {long} s: {}",
            p90s.collect::<Vec<_>>().join(", ")
        );
    }
}

/// In its own process alone, which leaves out the cost of starting it.
fn bare_true() -> f64 {
    let spent = || {
        getrusage(UsageWho::RUSAGE_CHILDREN)
            .map(|it| (it.user_time() + it.system_time()).num_microseconds())
    };
    let before = spent().unwrap();
    (0..2000)
        .for_each(|_| assert!(Command::new("/bin/true").env_clear().status().unwrap().success()));
    (spent().unwrap() - before) as f64 / 2000.0 / 1e6
}

fn cpu_seconds(pid: u32) -> f64 {
    let clock =
        nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(pid.cast_signed())).unwrap();
    Duration::from(clock.now().unwrap()).as_secs_f64()
}

fn peak_megabytes(pid: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kibibytes = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    kibibytes.parse::<f64>().unwrap() * 1024.0 / 1e6
}
