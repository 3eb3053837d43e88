//! The table in `docs/together.md`: the lab under plain first-come, under Dunlin, and with each
//! method taken out in turn. It is simulated, so it is the same on any machine.
//!
//! It fails unless each method does its own users good, and takes little from another's.

#[path = "speed/verdict.rs"]
mod verdict;

use std::process::ExitCode;
use std::time::Duration;

use dunlin_sim::lab::{Kind, Score, Variant};

use crate::verdict::at_most;

const SEEDS: u64 = 40;
const SPAN: Duration = Duration::from_secs(1800);

fn main() -> ExitCode {
    let served = Variant::LACKING.map(|(_, kind)| kind);
    let kinds = [&served[..], &[Kind::Backup]].concat();
    let headings: String = kinds.iter().map(|kind| format!(" {kind:?}s |")).collect();
    println!("| |{headings} In time | Promises kept |");
    let [_, _, all] =
        [Variant::FIRST_COME, Variant::BACKFILL, Variant::DUNLIN].map(|it| row(it, &kinds));
    let lacking = Variant::LACKING.map(|(variant, own)| (variant.0, own, row(variant, &kinds)));

    let mut is_met = true;
    for (name, own, without) in lacking {
        let ratio =
            |kind| all.completion(kind).p95.unwrap() / without.completion(kind).p95.unwrap();
        let worst = served.into_iter().filter(|kind| *kind != own).map(ratio).fold(0.0, f64::max);
        is_met &= at_most(&format!("p95 of {own:?}s, over that {name}"), ratio(own), 0.9)
            & at_most("and the most of any other method's users", worst, 1.25);
    }
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Plays the variant, and prints its row.
fn row(variant: Variant, kinds: &[Kind]) -> Score {
    let score = Score::of(variant, SEEDS, SPAN).unwrap();
    let times = kinds.iter().map(|kind| score.completion(*kind));
    let times: String =
        times.map(|it| format!(" {:.1} / {:.1} |", it.p50.unwrap(), it.p95.unwrap())).collect();
    let (in_time, Score { kept, promised, .. }) = (100.0 * score.share_in_time(), &score);
    println!("| {} |{times} {in_time:.1}% | {kept} of {promised} |", variant.0);
    score
}
