//! Naming several jobs on the command line.

use std::str::FromStr;
use std::time::Duration;

use dunlin_api::{ApiError, ErrorKind, JobRef};
use dunlin_core::JobId;

use super::session::Session;

const MAX_JOBS: u64 = 1_000_000;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Selection {
    Last,
    /// Both ends are included.
    Ids(u64, u64),
}

impl FromStr for Selection {
    type Err = ApiError;

    fn from_str(text: &str) -> Result<Self, ApiError> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match (first.parse(), last.parse()) {
            (Ok(JobRef::Last), Ok(JobRef::Last)) => Ok(Self::Last),
            (Ok(JobRef::Id(first)), Ok(JobRef::Id(last)))
                if last.0.checked_sub(first.0).is_some_and(|more| more < MAX_JOBS) =>
            {
                Ok(Self::Ids(first.0, last.0))
            }
            _ => Err(ErrorKind::Invalid.because(
                "write an id, `last`, or a rising range of at most a million, such as 3-9",
            )),
        }
    }
}

/// Rising, and each id once.
pub(crate) async fn resolve(
    selections: &[Selection],
    session: &mut Session,
) -> anyhow::Result<Vec<JobId>> {
    let mut ids = Vec::new();
    for selection in selections {
        match *selection {
            Selection::Last => ids.push(session.job(JobRef::Last, Duration::ZERO).await?.id),
            Selection::Ids(first, last) => ids.extend((first..=last).map(JobId)),
        }
        if ids.len() as u64 > MAX_JOBS {
            return Err(ErrorKind::Invalid
                .because("a command can name at most a million jobs")
                .into());
        }
    }
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}
