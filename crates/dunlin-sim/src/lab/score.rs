//! How the lab's users fared, and the settings that are compared.

use std::time::Duration;

use dunlin_core::{Instant, PromiseState, Settings, SettingsError};
use rayon::prelude::*;

use super::{Job, Kind, SETTINGS, play};
use crate::metrics::Distribution;

const NO_OVERCOMMIT: (&str, &str) = ("overcommit.enabled", "false");
const NO_SHARES: (&str, &str) = ("net.policy", "per-flow");

/// A name, and what it changes in [`SETTINGS`].
#[derive(Clone, Copy, Debug)]
pub struct Variant(pub &'static str, &'static [(&'static str, &'static str)]);

impl Variant {
    pub const FIRST_COME: Self =
        Self("First come", &[("policy", "fifo"), NO_OVERCOMMIT, NO_SHARES]);
    pub const BACKFILL: Self =
        Self("with backfill", &[("policy", "easy"), NO_OVERCOMMIT, NO_SHARES]);
    pub const DUNLIN: Self = Self("Dunlin", &[]);
    /// Each lacks one method, and comes with the jobs that this is for.
    pub const LACKING: [(Self, Kind); 5] = [
        (Self("without the lane", &[("express.share", "0")]), Kind::Test),
        (Self("without sizes", &[("queue.by_size", "false")]), Kind::Sweep),
        (Self("without overcommit", &[NO_OVERCOMMIT]), Kind::Model),
        (Self("without shares", &[NO_SHARES]), Kind::Upload),
        // With no credits, nobody can buy a deadline.
        (Self("without promises", &[("credits.cap", "0")]), Kind::Report),
    ];
}

#[derive(Debug, Default)]
pub struct Score {
    /// Each job, with its time from submit to its last task's end.
    completions: Vec<(Job, Duration)>,
    pub promised: usize,
    pub kept: usize,
}

impl Score {
    /// Over so many seeds, with no faults.
    pub fn of(
        Variant(_, changes): Variant,
        seeds: u64,
        span: Duration,
    ) -> Result<Self, SettingsError> {
        let mut settings = Settings::from_toml(SETTINGS)?;
        changes.iter().try_for_each(|(key, value)| settings.set(key, value))?;
        let of_seed = |seed| {
            let played = play(seed, span, &settings, None);
            let disk = &played.cluster.disk;
            let completion = |(id, job): &(_, Job)| {
                (*job, disk.progress[id].ended.unwrap_or(Instant::NEVER) - (Instant(0) + job.at))
            };
            Self {
                completions: played.jobs.iter().map(completion).collect(),
                promised: disk.promises.len(),
                kept: disk.promises.values().filter(|it| it.state == PromiseState::Kept).count(),
            }
        };
        Ok((0..seeds).into_par_iter().map(of_seed).reduce(Self::default, |mut all, more| {
            all.completions.extend(more.completions);
            all.promised += more.promised;
            all.kept += more.kept;
            all
        }))
    }

    /// In seconds.
    pub fn completion(&self, kind: Kind) -> Distribution {
        let of_kind = self.completions.iter().filter(|(job, _)| job.kind == kind);
        Distribution::of(of_kind.map(|(_, took)| took.as_secs_f64()).collect())
    }

    /// Of the jobs that had a deadline, whether or not it was promised.
    pub fn share_in_time(&self) -> f64 {
        let all = self.completions.iter().filter_map(|(job, took)| Some(*took <= job.deadline?));
        all.clone().filter(|in_time| *in_time).count() as f64 / all.count() as f64
    }
}
