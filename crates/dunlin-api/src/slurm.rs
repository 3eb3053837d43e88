//! What Slurm's commands, the server and the worker must agree on for a job from `sbatch`.

use std::env;
use std::path::{Path, PathBuf};

use dunlin_core::{JobId, MAX_TASKS, Recipients, TaskIndex};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::submission::is_default;

/// Names a file in which a script's commands leave notes for its launcher, which so needs no token.
pub const NOTES_VARIABLE: &str = "DUNLIN_NOTES";
/// No job's id will ever reach it, and an id just above it fits the column in `sacct`.
const FIRST_MEMBER_ID: u64 = 100_000_000_000;
/// Slurm's `%a` outside an array.
const NO_TASK: u64 = 4_294_967_294;
const MAX_PADDING: usize = 10;

/// With this, a job gets Slurm's variables, and `output` and `error` are Slurm's patterns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Batch {
    /// It starts with `#!`, and runs in place of the command's first word. It is never shown.
    #[serde(skip_serializing_if = "is_default")]
    pub script: Option<String>,
    /// Of the script. The server sets it, and shows it empty.
    #[serde(skip_serializing_if = "is_default")]
    pub digest: Option<String>,
    /// If not, each attempt starts its output files afresh.
    #[serde(skip_serializing_if = "is_default")]
    pub append: bool,
    /// Who gets the signal before the time limit.
    #[serde(skip_serializing_if = "is_default")]
    pub warns: Recipients,
    /// These four are only recorded.
    #[serde(skip_serializing_if = "is_default")]
    pub partition: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub account: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub qos: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub comment: Option<String>,
    /// For the command that notifies.
    #[serde(skip_serializing_if = "is_default")]
    pub mail_user: Option<String>,
}

/// In Slurm each member of an array has a job id of its own, and the last has the array's.
pub fn member_id(job: JobId, task: TaskIndex, tasks: u32) -> u64 {
    match task.0 + 1 == tasks {
        true => job.0,
        false => FIRST_MEMBER_ID + job.0 * u64::from(MAX_TASKS) + u64::from(task.0),
    }
}

/// Undoes [`member_id`]. A job's own id stands for all of it.
pub fn split_id(id: u64) -> (JobId, Option<TaskIndex>) {
    id.checked_sub(FIRST_MEMBER_ID).map_or((JobId(id), None), |rest| {
        let most = u64::from(MAX_TASKS);
        (JobId(rest / most), Some(TaskIndex((rest % most) as u32)))
    })
}

/// What the pattern for a file's name can refer to.
#[derive(Clone, Copy, Debug)]
pub struct Names<'a> {
    pub id: u64,
    pub job: JobId,
    pub task: Option<u64>,
    /// `None` for the script itself.
    pub step: Option<u64>,
    pub name: &'a str,
    pub user: &'a str,
    pub node: &'a str,
}

impl Names<'_> {
    /// As `man sbatch` has it under "filename pattern".
    pub fn fill(&self, pattern: &str) -> String {
        if pattern.contains('\\') {
            return pattern.replace('\\', "");
        }
        let (mut filled, mut rest) = (String::new(), pattern);
        while let Some((before, after)) = rest.split_once('%') {
            let letters = after.trim_start_matches(|c: char| c.is_ascii_digit());
            let width = after[..after.len() - letters.len()].parse().unwrap_or(0).min(MAX_PADDING);
            let value = letters.chars().next().and_then(|letter| self.value(letter, width));
            rest = if value.is_some() { &letters[1..] } else { after };
            filled.extend([before, value.as_deref().unwrap_or("%")]);
        }
        filled + rest
    }

    pub(crate) fn is_same_for_all(&self, pattern: &str) -> bool {
        let [a, b] = [0, 1].map(|n| Self { id: n, task: Some(n), ..*self }.fill(pattern));
        a == b
    }

    fn value(&self, letter: char, width: usize) -> Option<String> {
        let padded = |number: u64| format!("{number:0width$}");
        Some(match (letter, self.step) {
            ('%', _) => "%".into(),
            ('A', _) => padded(self.job.0),
            ('a', _) => padded(self.task.unwrap_or(NO_TASK)),
            ('J', Some(step)) => format!("{}.{step}", padded(self.id)),
            ('j' | 'J', _) => padded(self.id),
            ('s', step) => step.map_or("batch".into(), padded),
            ('n' | 't', _) => padded(0),
            ('N', _) => self.node.into(),
            ('u', _) => self.user.into(),
            ('x', _) => self.name.into(),
            _ => return None,
        })
    }
}

/// From a script's `srun` or `scontrol`, to its launcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Note {
    /// This process is about to become a step.
    Step(i32),
    Requeue,
}

impl Note {
    /// All have one length, so a note's place in the file numbers its step.
    pub const BYTES: usize = 4;

    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        if let Self::Step(pid) = self { pid } else { 0 }.to_le_bytes()
    }

    pub fn from_bytes(bytes: [u8; Self::BYTES]) -> Self {
        match i32::from_le_bytes(bytes) {
            0 => Self::Requeue,
            pid => Self::Step(pid),
        }
    }
}

/// Whether it is one that `dunlin slurm-links` has made.
pub fn is_our_link(path: &Path) -> bool {
    path.read_link().is_ok_and(|target| {
        target.file_name().is_some_and(|name| name == "dunlin")
            || env::current_exe().is_ok_and(|own| own == target)
    })
}

/// The first on the `PATH` that is not ours.
pub fn real_command(name: &str) -> Option<PathBuf> {
    let search_path = env::var_os("PATH")?;
    let mut paths = env::split_paths(&search_path).map(|dir| dir.join(name));
    paths.find(|path| path.is_file() && !is_our_link(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_members_id_is_its_own_and_leads_back_to_it() {
        let ids = [0, 1, 2].map(|task| member_id(JobId(12), TaskIndex(task), 3));
        assert_eq!(ids, [100_120_000_000, 100_120_000_001, 12]);
        assert_eq!(ids.map(|id| split_id(id).0), [JobId(12); 3]);
        assert_eq!(ids.map(|id| split_id(id).1), [Some(TaskIndex(0)), Some(TaskIndex(1)), None]);
    }

    #[test]
    fn a_name_is_put_in_once_and_what_is_no_pattern_stays() {
        let names = Names {
            id: 9,
            job: JobId(7),
            task: Some(3),
            step: None,
            name: "%j",
            user: "ada",
            node: "n1",
        };
        assert_eq!(names.fill("%x-%A_%3a-%99j-%é%5%"), "%j-7_003-0000000009-%é%");
        assert_eq!(names.fill(r"a\%j"), "a%j");
        assert_eq!(
            ["%A", "%%a", "%a", "%J"].map(|it| names.is_same_for_all(it)),
            [true, true, false, false]
        );
    }
}
