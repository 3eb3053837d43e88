//! Seeded fuzzing of the parsers that we wrote. Valid inputs are mutated at random, with no
//! guide from coverage, and no parser may panic, hang or take much memory. `DUNLIN_FUZZ=100` tries
//! a hundred times as many.
//!
//! Private parsers are fuzzed by their own modules' tests, and the other crates' here.

mod mutations;
mod submissions;
mod traces;
mod units;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use self::mutations::mutate;

const MOST_BYTES: u64 = 64 << 20;
/// Only an input that hangs takes this long.
const PATIENCE: Duration = Duration::from_secs(120);
const MOST_KEPT: usize = 500;
const LONGEST_KEPT: usize = 2000;

/// `read` says whether it accepted the input. It must accept the `samples`. Inputs that it accepts
/// are mutated further, so that the search gets past a parser's first checks.
#[track_caller]
pub(crate) fn fuzz(inputs: u32, samples: &'static [&'static str], read: fn(&str) -> bool) {
    let inputs = inputs * std::env::var("DUNLIN_FUZZ").map_or(1, |times| times.parse().unwrap());
    let (trying, tried) = mpsc::sync_channel(64);
    let reader = thread::spawn(move || {
        let accepts = |input: &str| {
            trying.send(input.to_owned()).unwrap();
            let mut is_accepted = false;
            let bytes = allocation_counter::measure(|| is_accepted = read(input)).bytes_max;
            assert!(bytes <= MOST_BYTES, "it took {bytes} bytes");
            is_accepted
        };
        assert!(samples.iter().all(|sample| accepts(sample)), "a sample is refused");
        let (mut dice, mut kept) = (ChaCha8Rng::seed_from_u64(1), Vec::<String>::new());
        for _ in 0..inputs {
            let sample = samples.choose(&mut dice).unwrap();
            let parent = kept.choose(&mut dice).filter(|_| dice.random()).map_or(*sample, |it| it);
            let input = mutate(&mut dice, parent, samples);
            if accepts(&input) && input.len() <= LONGEST_KEPT {
                kept.push(input);
            }
            if kept.len() > MOST_KEPT {
                kept.swap_remove(dice.random_range(0..MOST_KEPT));
            }
        }
    });
    let mut last = String::new();
    loop {
        match tried.recv_timeout(PATIENCE) {
            Ok(input) => last = input,
            Err(RecvTimeoutError::Timeout) => panic!("it hangs on {last:?}"),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    assert!(reader.join().is_ok(), "it failed on {last:?}");
}
