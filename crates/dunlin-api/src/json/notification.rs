//! The JSON of what a job's owner asks to be told.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Job;

/// In a job's environment, which only its owner can read: the command, for `sh`.
pub const NOTIFY_VARIABLE: &str = "DUNLIN_NOTIFY";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Occasion {
    Start,
    End,
    Fail,
    Limit,
    AtRisk,
    Requeue,
}

impl fmt::Display for Occasion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What the command gets on its standard input.
#[derive(Clone, Debug, Serialize)]
pub struct Notification {
    /// The same each time that it is delivered.
    pub id: String,
    pub event: Occasion,
    pub time: Timestamp,
    /// One line for people. It has nothing in it that a user typed.
    pub message: String,
    pub job: Job,
}

/// How the delivery of one notification stands.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    pub event: String,
    pub delivered: bool,
    /// How often the command has failed, and how it last did.
    pub failures: u32,
    pub failure: Option<String>,
    /// Null once it is delivered or given up.
    pub next_try: Option<Timestamp>,
}
