//! Time as the state machines see it: a number that their driver hands them.

use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Microseconds since an origin that the driver chooses. The server's is the Unix epoch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Instant(pub u64);

impl Instant {
    /// Later than anything that happens: the end of a task that has no limit.
    pub const NEVER: Self = Self(u64::MAX);

    /// The end of a span that starts now and may be unbounded.
    pub(crate) fn after(self, span: Option<Duration>) -> Self {
        span.map_or(Self::NEVER, |span| self + span)
    }

    pub fn before(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(span.as_micros() as u64))
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(span.as_micros()).unwrap_or(u64::MAX)))
    }
}

/// Zero if `earlier` is in fact later, since a wall clock can step back.
impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}
