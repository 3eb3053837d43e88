//! A class for a batch job. Its name won't do: Snakemake's is a UUID, and submitit's and Dask's
//! never change.

use dunlin_api::{Submission, shape};
use dunlin_core::Digest;

use crate::wording::shorten;

/// The job has its script, which `is_a_file` unless it came from `--wrap` or standard input.
pub(super) fn of(job: &Submission, is_a_file: bool) -> String {
    let batch = job.slurm.as_ref();
    let script = batch.and_then(|batch| batch.script.as_deref()).unwrap_or_default();
    let rule = batch.and_then(|batch| batch.comment.as_deref()?.strip_prefix("rule_"));
    let process = job.name.as_deref().and_then(|name| name.strip_prefix("nf-"));
    let before = |text: &str, mark| shorten(text.split(mark).next().unwrap_or_default(), 200);

    if let Some(rule) = rule {
        format!("snakemake {}", before(rule, "_wildcards_"))
    } else if let Some(process) = process {
        format!("nextflow {}", before(process, "_("))
    } else if script.contains("distributed.cli.dask_worker") {
        "dask worker".into()
    } else if let Some((_, folder)) = script.split_once("submitit.core._submit") {
        // Which function it calls is in a file that is yet to be written.
        labelled("submitit", folder.split_whitespace().take(1).chain(job.name.as_deref()))
    } else if is_a_file {
        let name = job.command[0].rsplit('/').next().unwrap_or_default();
        let name = name.replace(|c: char| c.is_ascii_digit(), "");
        labelled(&name, job.command.iter().skip(1).map(String::as_str))
    } else {
        let commands = script.lines().filter(|line| !line.trim_start().starts_with('#'));
        let mut words = commands.flat_map(str::split_whitespace).peekable();
        let program = words.peek().and_then(|first| first.split('=').next()).unwrap_or_default();
        labelled(program, words)
    }
}

/// Anyone can read a class, so the words' shape goes in as a digest.
fn labelled<'a>(label: &str, words: impl Iterator<Item = &'a str>) -> String {
    let words: Vec<_> = [""].into_iter().chain(words).map(String::from).collect();
    format!("{} {:08x}", shorten(label, 60), Digest::default().texts(shape(&words)).finish() >> 32)
}

#[cfg(test)]
mod tests {
    use dunlin_api::slurm::Batch;

    use super::*;

    fn class(name: &str, comment: Option<&str>, script: &str) -> String {
        let batch = Batch {
            script: Some(script.into()),
            comment: comment.map(Into::into),
            ..Batch::default()
        };
        of(
            &Submission { name: Some(name.into()), slurm: Some(batch), ..Submission::default() },
            false,
        )
    }

    #[test]
    fn a_rule_or_a_process_is_one_class_whatever_its_sample() {
        assert_eq!(class("5f0c", Some("rule_map_reads_wildcards_A_1"), ""), "snakemake map_reads");
        assert_eq!(class("nf-QC_TRIM_(liver_2)", None, ""), "nextflow QC_TRIM");
    }

    #[test]
    fn wrapped_commands_differ_by_their_programs_and_not_their_parameters() {
        let wrapped = |command| class("wrap", None, command);
        assert_eq!(wrapped("python fit.py --lr 0.1 a.csv"), wrapped("python fit.py --lr 3 b.csv"));
        assert_ne!(wrapped("python fit.py"), wrapped("python plot.py"));
        assert!(!wrapped("KEY=secret curl x").contains("secret"));
    }
}
