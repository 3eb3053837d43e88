//! Jobs in words and tables. Users' text never reaches a terminal as anything but text.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::Duration;

use comfy_table::{Table, presets};
use dunlin_api::{Ending, Job, Reason};
use dunlin_core::units::show_duration;
use dunlin_core::{Bytes, JobState, TaskCounts};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use nix::sys::signal::Signal;
use serde::Serialize;

/// Escapes what could move the cursor, recolour the screen or reorder a line.
pub(crate) fn printable(text: &str) -> String {
    let is_risky =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_risky(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

pub(crate) fn shorten(text: &str, most: usize) -> String {
    match text.char_indices().nth(most - 1) {
        Some((end, _)) if text.chars().nth(most).is_some() => format!("{}…", &text[..end]),
        _ => text.into(),
    }
}

/// Quoted as a shell would need it.
pub(crate) fn command_line(words: &[String]) -> String {
    let quote = |word: &String| {
        let is_plain = !word.is_empty()
            && word.chars().all(|c| c.is_alphanumeric() || "_-./:=,@%+{}".contains(c));
        if is_plain { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

pub(crate) fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    print_line(&serde_json::to_string_pretty(value)?)
}

/// Unlike `println!`, this doesn't panic when the reader has gone.
pub(crate) fn print_line(line: &str) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{line}")?)
}

/// Columns with no lines between them. A header is just the first row.
pub(crate) fn print_table<const N: usize>(
    rows: impl IntoIterator<Item = [String; N]>,
) -> anyhow::Result<()> {
    print_line(&plain_table(rows).trim_fmt())
}

/// Leaves out the columns that are marked as `idle`.
pub(crate) fn columns<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    idle: &[(&str, bool)],
) -> String {
    let shown = |row: [String; N]| {
        row.into_iter()
            .zip(header)
            .filter(|(_, name)| !idle.contains(&(name, true)))
            .map(|(cell, _)| cell)
    };
    plain_table([header.map(String::from)].into_iter().chain(rows).map(shown)).trim_fmt()
}

pub(crate) fn plain_table(rows: impl IntoIterator<Item: IntoIterator<Item = String>>) -> Table {
    let mut table = Table::new();
    let shown = rows.into_iter().map(|row| row.into_iter().map(|cell| printable(&cell)));
    table.load_style(presets::NOTHING).add_rows(shown);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table
}

/// `1 job`, or `2 jobs`.
pub(crate) fn counted(count: impl Display, thing: &str) -> String {
    let count = count.to_string();
    format!("{count} {thing}{}", if count == "1" { "" } else { "s" })
}

pub(crate) fn seconds(seconds: f64) -> String {
    show_duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

/// From `start` to `end`, or to now.
pub(crate) fn span(start: Option<Timestamp>, end: Option<Timestamp>) -> String {
    start.map_or("-".into(), |start| {
        seconds(end.unwrap_or_else(Timestamp::now).duration_since(start).as_secs_f64())
    })
}

/// Asked for the system's zone, jiff first lists every zone there is, which would double what a poll
/// by `sacct` costs. Only `TZ` can need that.
pub(crate) fn local_zone() -> TimeZone {
    static ZONE: LazyLock<TimeZone> = LazyLock::new(|| {
        let file =
            std::fs::read("/etc/localtime").ok().filter(|_| std::env::var_os("TZ").is_none());
        file.and_then(|file| TimeZone::tzif("local", &file).ok()).unwrap_or_else(TimeZone::system)
    });
    ZONE.clone()
}

pub(crate) fn local_now() -> ZonedDateTime {
    Timestamp::now().to_zoned_datetime(local_zone())
}

pub(crate) fn local_time(at: Timestamp) -> String {
    at.to_zoned_datetime(local_zone()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// `4 queued, 2 running, 1 failed`.
pub(crate) fn task_counts(counts: TaskCounts) -> String {
    let TaskCounts { queued, running, succeeded, failed, cancelled, .. } = counts;
    let named = [
        (queued, "queued"),
        (running, "running"),
        (succeeded, "succeeded"),
        (failed, "failed"),
        (cancelled, "cancelled"),
    ];
    let parts: Vec<_> = named
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, name)| format!("{count} {name}"))
        .collect();
    parts.join(", ")
}

/// `2`, or `2 (data.csv)`.
pub(crate) fn task_label(task: u64, line: Option<&str>) -> String {
    line.map_or(task.to_string(), |line| format!("{task} ({})", shorten(line, 60)))
}

pub(crate) fn ending(ending: &Ending, job: &Job) -> String {
    match ending {
        Ending { message: Some(message), .. } => message.clone(),
        Ending { exit_code: Some(0), .. } => "succeeded".into(),
        Ending { exit_code: Some(code), .. } => format!("exited with code {code}"),
        Ending { signal: Some(signal), .. } => {
            format!(
                "killed by {}",
                Signal::try_from(*signal)
                    .map_or(format!("signal {signal}"), |name| name.to_string())
            )
        }
        // Which of its limits this attempt had is not on record.
        Ending { reason: Reason::Timeout, .. } if job.time_limit != job.submission.time_limit => {
            "timeout: it reached its time limit".into()
        }
        Ending { reason: Reason::Timeout, .. } => {
            format!("timeout: it reached its limit of {}", seconds(job.time_limit.unwrap_or(0.0)))
        }
        Ending { reason: Reason::OutOfMemory, .. } => match job.submission.mem {
            Some(limit) => {
                format!("out-of-memory: it needed more than its --mem of {}", Bytes(limit))
            }
            None => "out-of-memory: the worker ran out, and it had booked none with --mem".into(),
        },
        Ending { reason: Reason::WorkerLost, .. } => {
            "worker-lost: its worker died or was stopped".into()
        }
        Ending { reason: Reason::Cancelled, .. } => "cancelled".into(),
        Ending { reason: Reason::Requeued, .. } => {
            "requeued: it or its owner asked for that".into()
        }
        _ => "ended for a reason that this client doesn't know".into(),
    }
}

/// One line on a job that has ended badly.
pub(crate) fn misfortune(job: &Job) -> Option<String> {
    let id = job.id;
    Some(match (job.state, job.failures.first()) {
        (JobState::Cancelled, _) => format!("job {id} was cancelled"),
        (JobState::Failed, Some(first)) if job.tasks.total == 1 => {
            format!("job {id} failed: {}", ending(&first.ending, job))
        }
        (JobState::Failed, Some(first)) => {
            format!(
                "job {id} failed ({}); task {}: {}",
                task_counts(job.tasks),
                task_label(first.task, first.line.as_deref()),
                ending(&first.ending, job)
            )
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_are_shown_and_not_obeyed() {
        assert_eq!(printable("é\x1b[2J\n\u{9b}\u{202e}"), r"é\u{1b}[2J\n\u{9b}\u{202e}");
    }

    #[test]
    fn a_command_is_quoted_only_where_a_shell_needs_it() {
        let words = ["echo", "{}", "it's", "", "$x"].map(String::from);
        assert_eq!(command_line(&words), r"echo {} 'it'\''s' '' '$x'");
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!([shorten("éééé", 3), shorten("ééé", 3)], ["éé…", "ééé"]);
    }
}
