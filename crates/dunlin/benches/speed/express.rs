//! How long a short job takes on a worker that is full.

use std::time::Duration;

use dunlin_api::Job;

use crate::rig::{Rig, median, medians, seconds, shell};
use crate::verdict::at_most;

const ROUNDS: usize = 15;
const SHORT_SECONDS: f64 = 0.5;

pub(crate) fn short_jobs() -> bool {
    let turns = (1e5 * SHORT_SECONDS
        / median((0..5).map(|_| seconds(&mut shell(&spin(100_000)))).collect()))
        as u64;
    let (ratio, what) = behind_busy_tasks("", turns);
    let (unweighted, how) = behind_busy_tasks("worker.cgroups = false", turns);
    println!("with no cgroups, {how}: {unweighted:.2}");
    at_most(&what, ratio, 1.5)
        & [(1, "--array 1-12"), (12, "")].map(behind_sleeps).iter().all(|is_met| *is_met)
}

fn spin(turns: u64) -> String {
    format!("i=0; while [ $i -lt {turns} ]; do i=$((i+1)); done")
}

/// The worker has all the machine's CPUs.
fn behind_busy_tasks(settings: &str, turns: u64) -> (f64, String) {
    let rig = Rig::with(settings);
    let short = || seconds(rig.command("run -- sh -c").arg(spin(turns)));
    let last = || serde_json::from_str::<Job>(&rig.output("show last --json")).unwrap();
    let mut over_cpu_times = Vec::new();
    let behind = || {
        seconds(rig.command("submit --array 1-10000 -- sh -c").arg(spin(u64::from(u32::MAX))));
        std::thread::sleep(Duration::from_secs(2));
        let (long, time) = (last().id, short());
        over_cpu_times.push(time / last().usage.cpu_time);
        rig.output(&format!("cancel {long}"));
        rig.command(&format!("wait {long}")).stderr(std::process::Stdio::null()).status().unwrap();
        time
    };
    let (behind, alone) = medians(ROUNDS, behind, short);
    // On a virtual machine the same work can take more CPU time while the other cores are busy.
    let over_cpu_time = median(over_cpu_times);
    let what = format!(
        "a busy job in {behind:.3} s on a full worker ({over_cpu_time:.2} times its CPU time), over {alone:.3} s alone"
    );
    (behind / alone, what)
}

fn behind_sleeps((jobs, options): (u32, &str)) -> bool {
    let rig = Rig::with("worker.cpus = 4");
    for _ in 0..jobs {
        rig.output(&format!("submit {options} -- sleep 20"));
    }
    let time = median((0..ROUNDS).map(|_| seconds(&mut rig.command("run -- sleep 0.1"))).collect());
    at_most(
        &format!("seconds for `sleep 0.1`, behind twelve `sleep 20` in {jobs} submits"),
        time,
        1.0,
    )
}
