//! The task traces of the Sparrow and Hawk simulators: `arrival count mean d1 … dn`, in seconds.

use std::time::Duration;

use super::builder::{Builder, Unusable};
use super::field::{instant, micros, number, task_count};
use super::text::Lines;
use super::{TraceError, TraceJob};

/// A line this long may be one that the opening cut short.
const LONG_LINE_BYTES: usize = 100_000;

pub(super) fn recognises(line: &str) -> bool {
    let mut fields = line.split_ascii_whitespace().map(|field| field.parse::<f64>());
    let (Some(Ok(_)), Some(Ok(count)), Some(Ok(_))) = (fields.next(), fields.next(), fields.next())
    else {
        return false;
    };
    let runtimes = fields.take_while(|field| field.as_ref().is_ok_and(|time| *time >= 0.0));
    let runtimes = runtimes.count() as f64;
    runtimes > 0.0 && (runtimes == count || runtimes < count && line.len() > LONG_LINE_BYTES)
}

/// A job is named by its place in the file, from one.
pub(super) fn read(lines: Lines, builder: &mut Builder) -> Result<(), TraceError> {
    lines.for_each(|line_number, line| {
        if line.starts_with('#') {
            return Ok(());
        }
        let name = builder.rows() + 1;
        builder.add(line_number, |runtimes| parse(name, line, runtimes))
    })
}

fn parse(name: u64, line: &str, runtimes: &mut Vec<u64>) -> Result<TraceJob, Unusable> {
    let mut fields = line.split_ascii_whitespace();
    let mut next = |what| number(what, fields.next().ok_or_else(|| format!("it has no {what}"))?);
    let submit = instant("arrival", next("arrival")?)?;
    let tasks = task_count("task count", next("task count")?)?;
    let mean_us = micros("mean", next("mean")?)?;

    let first = runtimes.len();
    for field in fields {
        runtimes.push(micros("duration", number("duration", field)?)?);
    }
    let found = runtimes.len() - first;
    if found != tasks as usize {
        return Err(format!("its task count is {tasks}, but it has {found} durations").into());
    }
    let estimate = Some(Duration::from_micros(mean_us));
    Ok(TraceJob { tasks, estimate, ..TraceJob::new(name.to_string(), submit) })
}
