//! The ways in which an input is changed.

use std::ops::Range;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

const LONGEST: usize = 1 << 17;
/// The edges of every type and limit.
const NUMBERS: &str = "0 -0 -1 1 00 0.0001 0.0000001 1e-320 .5 5. 1e9 1e18 1e308 1e999 inf NaN 255 256 32767 \
    65535 65536 99999 1000000 9999999 10000001 2147483647 -2147483648 4294967295 4294967296 3155760000 \
    253402207200 1152921504606846976 9223372036854775807 -9223372036854775808 18446744073709551615 \
    18446744073709551616 340282366920938463463374607431768211456";
const MARKS: &str =
    " \t\n\r\0,;|:-_+=.%#@*/\\\"'[]{}()eEdhmsKMGTé５İ\u{a0}\u{feff}\u{fffd}\u{1f426}";

pub(super) fn mutate(dice: &mut ChaCha8Rng, parent: &str, samples: &[&str]) -> String {
    let mut text = parent.to_owned();
    for _ in 0..dice.random_range(1..=3) {
        let part = some_part(dice, &text);
        let (part, with) = match dice.random_range(0..10) {
            0..4 => (number_from(&text, part.start), pick(dice, NUMBERS.split(' ')).into()),
            4 => (part.start..part.start, pick(dice, MARKS.chars()).into()),
            5 => (part, pick(dice, MARKS.chars()).into()),
            6 => (part, String::new()),
            7 => (
                part.clone(),
                text[part].repeat(pick(dice, [2, 2, 3, 40, 300, 20_000].into_iter())),
            ),
            _ => {
                let other = samples.choose(dice).unwrap();
                let place = if dice.random() { part } else { part.start..part.start };
                (place, other[some_part(dice, other)].into())
            }
        };
        text.replace_range(part, &with);
        text.truncate(text.floor_char_boundary(LONGEST));
    }
    text
}

/// Mostly a short one.
fn some_part(dice: &mut ChaCha8Rng, text: &str) -> Range<usize> {
    let (start, most) =
        (dice.random_range(0..=text.len()), pick(dice, [1, 4, 16, 128].into_iter()));
    text.floor_char_boundary(start)..text.floor_char_boundary(start + dice.random_range(0..=most))
}

/// The next run of digits, or else the end.
fn number_from(text: &str, from: usize) -> Range<usize> {
    let is_digit = |c: char| c.is_ascii_digit();
    let rest = text[from..].trim_start_matches(|c| !is_digit(c));
    let before = text[..text.len() - rest.len()].trim_end_matches(is_digit);
    before.len()..text.len() - rest.trim_start_matches(is_digit).len()
}

fn pick<T: Copy>(dice: &mut ChaCha8Rng, all: impl Iterator<Item = T>) -> T {
    *Vec::from_iter(all).choose(dice).unwrap()
}
