//! A busy lab, in which all five methods have work to do at once. See `docs/together.md`.
//!
//! The same [`jobs`] are played here, with faults or without, and on a live cluster by its tests.

mod jobs;
mod score;

use std::time::Duration;

use dunlin_core::net::Rate;
use dunlin_core::{Bid, Bytes, Instant, JobId, Resources, Settings};

pub use self::jobs::{Job, Kind, USERS, jobs};
pub use self::score::{Score, Variant};
use crate::cluster::dice::Dice;
use crate::cluster::{Cluster, Setup};

pub const WORKERS: usize = 3;
pub const CPUS: u64 = 4;
pub const MEM: Bytes = Bytes(256 << 20);
/// 20mbit.
pub const UPLINK: Rate = Rate(2_500_000);
/// The lab's jobs take seconds where a real one's take hours, and so do its windows. Credits don't refill,
/// so that every one can be accounted for.
pub const SETTINGS: &str = "
worker.lease = '8s'
credits = { rate = 0, cap = 10000 }
[overcommit]
enabled = true
risk = '10%'
slot = '1s'
warm_up = '8s'
history = '40s'
horizon = '1m'
";

/// What became of each of the jobs.
pub struct Played {
    pub cluster: Cluster,
    pub jobs: Vec<(JobId, Job)>,
}

/// Jobs come for `span`, and a fault every `fault_gap` or so. Then the cluster finishes its work.
pub fn play(seed: u64, span: Duration, settings: &Settings, fault_gap: Option<Duration>) -> Played {
    let (rules, users, sharing) =
        (settings.seeded_rules(seed), settings.users.clone(), settings.net.policy);
    let setup = Setup { users, has_leases: true, uplink: Some(UPLINK), sharing };
    let worker = Resources { mem: MEM, ..Resources::cpus(CPUS) };
    let mut cluster = Cluster::with(rules, &vec![worker; WORKERS], setup);
    let (mut dice, mut submitted) = (Dice::new(!seed), Vec::new());
    cluster.set_stall_chance(if fault_gap.is_some() { 0.005 } else { 0.0 });
    let next_fault = |dice: &mut Dice, now: Instant| {
        fault_gap.map_or(Instant::NEVER, |gap| now + gap.mul_f64(dice.within(0.0..2.0)))
    };
    let mut fault = next_fault(&mut dice, cluster.now());
    for job in jobs(seed, span) {
        let at = Instant(0) + job.at;
        while fault < at {
            cluster.run_for(fault - cluster.now());
            cluster.strike(&mut dice, |_| rules);
            fault = next_fault(&mut dice, cluster.now());
        }
        cluster.run_for(at - cluster.now());
        submitted.push((submit(&mut cluster, &job), job));
    }
    cluster.recover();
    cluster.run_until_quiet();
    Played { cluster, jobs: submitted }
}

/// Its owner waits for a server, and does without a promise that is refused.
fn submit(cluster: &mut Cluster, job: &Job) -> JobId {
    while !cluster.has_server() {
        cluster.run_for(Duration::from_millis(100));
    }
    let bid =
        job.deadline.map(|within| Bid::Deadline { at: cluster.now() + within, max_price: None });
    let bought = bid.and_then(|bid| cluster.buy(job.spec(), job.program, bid).ok());
    bought.unwrap_or_else(|| cluster.submit(job.spec(), job.program).expect("each fits a worker"))
}
