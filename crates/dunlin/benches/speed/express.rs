//! How long a short job takes on a worker that is full.

use std::time::Duration;

use crate::rig::{Rig, median, medians, seconds, shell};
use crate::verdict::at_most;

const ROUNDS: usize = 7;
const SHORT_SECONDS: f64 = 0.5;

pub(crate) fn short_jobs() -> bool {
    let turns = (1e5 * SHORT_SECONDS
        / median((0..5).map(|_| seconds(&mut shell(&spin(100_000)))).collect()))
        as u64;
    let (ratio, what) = behind_busy_tasks("", turns);
    let (unweighted, _) = behind_busy_tasks("worker.cgroups = false", turns);
    println!("the same with no cgroups: {unweighted:.2}");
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
    let behind = || {
        seconds(rig.command("submit --array 1-10000 -- sh -c").arg(spin(u64::from(u32::MAX))));
        std::thread::sleep(Duration::from_secs(2));
        let long = rig.output("show last --json");
        let long = serde_json::from_str::<dunlin_api::Job>(&long).unwrap().id;
        let time = short();
        rig.output(&format!("cancel {long}"));
        rig.command(&format!("wait {long}")).stderr(std::process::Stdio::null()).status().unwrap();
        time
    };
    let (behind, alone) = medians(ROUNDS, behind, short);
    (
        behind / alone,
        format!("a busy job in {behind:.3} s on a full worker, over {alone:.3} s alone"),
    )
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
