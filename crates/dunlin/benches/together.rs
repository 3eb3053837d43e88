//! The table in `docs/together.md`: the lab under plain first-come, under Dunlin, and with each
//! method taken out in turn. It is simulated, so it is the same on any machine.

use std::time::Duration;

use dunlin_sim::lab::{Kind, Score, VARIANTS};

const SEEDS: u64 = 40;
const SPAN: Duration = Duration::from_secs(1800);
const KINDS: [Kind; 5] = [Kind::Test, Kind::Sweep, Kind::Model, Kind::Upload, Kind::Backup];

fn main() {
    let kinds = KINDS.map(|kind| format!("{kind:?}s")).join(" | ");
    println!("| | {kinds} | Reports in time | Promises kept | Evictions |");
    for (name, changes) in VARIANTS {
        let score = Score::of(changes, SEEDS, SPAN).unwrap();
        let times = KINDS
            .map(|kind| score.completion(kind))
            .map(|it| format!("{:.1} / {:.1}", it.p50.unwrap(), it.p95.unwrap()));
        let (times, in_time) = (times.join(" | "), 100.0 * score.share_in_time());
        let Score { kept, promised, evictions, .. } = score;
        println!("| {name} | {times} | {in_time:.1}% | {kept} of {promised} | {evictions} |");
    }
}
