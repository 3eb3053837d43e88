//! Kinds of GPU, and which of a worker's cards a task gets.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Bytes;

/// One that a worker has, or the least that a task needs. An empty model is unknown, or any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Card {
    pub model: String,
    pub mem: Bytes,
}

impl Card {
    /// A card that is sold as 80G has a little less, so its memory is rounded up to a whole G.
    pub fn serves(&self, need: &Self) -> bool {
        self.mem.0.next_multiple_of(1 << 30) >= need.mem.0 && self.answers_to(&need.model)
    }

    /// By whole words of its model, in any case and however they are joined: `NVIDIA RTX A6000`
    /// answers to `a6000` and `rtx_a6000`, and not to `a60`.
    fn answers_to(&self, name: &str) -> bool {
        let (name, own): (String, Vec<_>) = (words(name).collect(), words(&self.model).collect());
        let is_run_from = |first: usize| {
            let mut rest = &*name;
            own[first..]
                .iter()
                .map_while(|word| {
                    rest = rest.strip_prefix(word)?;
                    Some(rest)
                })
                .any(str::is_empty)
        };
        name.is_empty() || (0..own.len()).any(is_run_from)
    }
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()).map(str::to_lowercase)
}

/// The order in which cards are given out: the smallest first, which keeps the large ones for the
/// tasks that need them.
pub(crate) fn in_order(cards: &[Card], places: impl IntoIterator<Item = u16>) -> Vec<u16> {
    let mut places = Vec::from_iter(places);
    places.sort_by_key(|place| (cards.get(usize::from(*place)).map(|card| card.mem), *place));
    places
}

/// `a100 with 40G`.
impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mem = Bytes(self.mem.0.next_multiple_of(1 << 30));
        match (&*self.model, mem.0) {
            ("", 0) => f.write_str("unknown"),
            ("", _) => write!(f, "{mem}"),
            (model, 0) => f.write_str(model),
            (model, _) => write!(f, "{model} with {mem}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card(model: &str, mebibytes: u64) -> Card {
        Card { model: model.into(), mem: Bytes(mebibytes << 20) }
    }

    #[test]
    fn a_model_is_named_by_whole_words() {
        let serves = |model, name| card(model, 0).serves(&card(name, 0));
        assert!(
            serves("NVIDIA A100-SXM4-80GB", "a100") && serves("NVIDIA A100-SXM4-80GB", "A100-sxm4")
        );
        assert!(
            serves("NVIDIA GeForce RTX 4090", "rtx4090")
                && serves("NVIDIA GeForce RTX 4090", "4090")
        );
        assert!(!serves("NVIDIA A100-SXM4-80GB", "a10") && !serves("NVIDIA RTX A1000", "a100"));
        assert!(serves("", "") && !serves("", "a100"));
    }

    #[test]
    fn a_card_has_the_memory_that_it_is_sold_with() {
        let h100 = card("NVIDIA H100 80GB HBM3", 81_559);
        assert!(h100.serves(&card("", 80 << 10)) && !h100.serves(&card("", 81 << 10)));
    }
}
