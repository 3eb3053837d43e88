//! How people's text goes into a trace: as it is, or as a number that gives nothing away.
//!
//! Numbers go by first sight. A digest would not do, since anyone can check a guess at it.

use std::collections::HashMap;

use super::Purpose;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    User,
    Name,
    Class,
    Command,
    Worker,
    /// The names of resources, and labels with their values.
    Label,
}

pub(super) struct Aliases {
    purpose: Purpose,
    numbers: HashMap<Kind, HashMap<String, usize>>,
}

impl Aliases {
    pub(super) fn new(purpose: Purpose) -> Self {
        Self { purpose, numbers: HashMap::new() }
    }

    pub(super) fn of(&mut self, kind: Kind, text: &str) -> String {
        let word = match (self.purpose, kind) {
            // A replay must match these to the cluster's own. The rest need only be told apart.
            (Purpose::Export, _) | (Purpose::Replay, Kind::User | Kind::Label) => {
                return text.into();
            }
            (_, Kind::User) => "user",
            (_, Kind::Name) => "name",
            (_, Kind::Class) => "class",
            (_, Kind::Command) => "command",
            (_, Kind::Worker) => "worker",
            (_, Kind::Label) => "label",
        };
        let numbers = self.numbers.entry(kind).or_default();
        let next = numbers.len() + 1;
        format!("{word}{}", numbers.entry(text.into()).or_insert(next))
    }
}
