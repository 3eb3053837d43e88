//! Jobs and members of arrays, as people name them: `12`, `12_3`, `12_[1-5,9]` or `12.batch`.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, ensure};
use dunlin_api::slurm::split_id;
use dunlin_api::{Action, Interrupt, Job};
use dunlin_core::{Array, JobId, TaskIndex};

use crate::client::session::Session;

#[derive(Clone, Debug)]
pub(super) struct Id {
    pub(super) job: JobId,
    pub(super) members: Members,
    pub(super) step: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) enum Members {
    All,
    Numbered(Array),
    /// By its own job id.
    At(TaskIndex),
}

impl FromStr for Id {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let read = || {
            let (id, step) =
                text.split_once('.').map_or((text, None), |(id, step)| (id, Some(step.into())));
            let (id, numbers) = id.split_once('_').unwrap_or((id, "*"));
            let (job, place) = split_id(id.parse().ok()?);
            let members = match numbers {
                "*" => place.map_or(Members::All, Members::At),
                _ => Members::Numbered(numbers.trim_matches(['[', ']']).parse().ok()?),
            };
            Some(Self { job, members, step })
        };
        read().with_context(|| format!("Invalid job id {text}"))
    }
}

impl Id {
    pub(super) fn whole(job: JobId) -> Self {
        Self { job, members: Members::All, step: None }
    }

    /// Each word can have several, with commas between them.
    pub(super) fn parse_all(words: &[String]) -> anyhow::Result<Vec<Self>> {
        // A variable that is unset must not stand for every job.
        ensure!(
            words.iter().all(|word| word.contains(|c| c != ',')),
            "Invalid job id: it is empty"
        );
        words.iter().flat_map(|word| super::hostlist::entries(word)).map(str::parse).collect()
    }

    pub(super) async fn interrupt(
        &self,
        session: &mut Session,
        action: Action,
    ) -> anyhow::Result<Job> {
        let tasks = match &self.members {
            Members::All => None,
            Members::Numbered(numbers) => Some(numbers.excerpt(0..numbers.tasks())),
            Members::At(place) => {
                let all = session.job(self.job, Duration::ZERO).await?.submission.task_numbers()?;
                Some(all.number(*place).to_string())
            }
        };
        let request = Interrupt { tasks, action };
        session.call(async |client| client.interrupt(self.job.into(), &request).await).await
    }
}
