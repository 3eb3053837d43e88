//! The table in `docs/together.md`: the lab under plain first-come, under Dunlin, and with each
//! method taken out in turn. It is simulated, so it is the same on any machine.
//!
//! It fails unless each method does its own users good, and takes little from another's.

#[path = "speed/verdict.rs"]
mod verdict;

use std::process::ExitCode;
use std::time::Duration;

use dunlin_sim::lab::{Kind, Score, VARIANTS};

use crate::verdict::at_most;

const SEEDS: u64 = 40;
const SPAN: Duration = Duration::from_secs(1800);
/// Those whom each method is for, in the order of the variants that lack it.
const SERVED: [Kind; 5] = [Kind::Test, Kind::Sweep, Kind::Model, Kind::Upload, Kind::Report];

fn main() -> ExitCode {
    let scores = VARIANTS.map(|(name, changes)| (name, Score::of(changes, SEEDS, SPAN).unwrap()));
    let kinds = || SERVED.into_iter().chain([Kind::Backup]);
    let headings: String = kinds().map(|kind| format!(" {kind:?}s |")).collect();
    println!("| |{headings} In time | Promises kept |");
    for (name, score) in &scores {
        let times = kinds().map(|kind| score.completion(kind));
        let times: String =
            times.map(|it| format!(" {:.1} / {:.1} |", it.p50.unwrap(), it.p95.unwrap())).collect();
        let (in_time, Score { kept, promised, .. }) = (100.0 * score.share_in_time(), score);
        println!("| {name} |{times} {in_time:.1}% | {kept} of {promised} |");
    }

    let ([_, _, (_, all), lacking @ ..], mut is_met) = (&scores, true);
    for ((name, without), own) in lacking.iter().zip(SERVED) {
        let ratio =
            |kind| all.completion(kind).p95.unwrap() / without.completion(kind).p95.unwrap();
        let worst = SERVED.into_iter().filter(|kind| *kind != own).map(ratio).fold(0.0, f64::max);
        is_met &= at_most(&format!("p95 of {own:?}s, over that {name}"), ratio(own), 0.9)
            & at_most("and the most of any other method's users", worst, 1.25);
    }
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
