//! SWIM's MapReduce workloads, which give each job's bytes but no times.

use std::time::Duration;

use dunlin_core::Bytes;
use dunlin_core::units::show_duration;

use super::builder::{Builder, Unusable};
use super::field::{instant, micros, number, task_count};
use super::text::Lines;
use super::{TraceError, TraceJob};

/// How bytes become seconds. A job's input, shuffle and output are added up and split evenly into
/// tasks of at most a `block`, each of which takes `startup` and then its bytes at `rate`.
#[derive(Clone, Copy, Debug)]
pub struct SwimModel {
    pub block: Bytes,
    /// In a second.
    pub rate: Bytes,
    pub startup: Duration,
}

impl Default for SwimModel {
    fn default() -> Self {
        Self { block: Bytes(128 << 20), rate: Bytes(8 << 20), startup: Duration::from_secs(2) }
    }
}

/// SWIM writes tabs, and a name may then hold spaces.
fn fields(line: &str) -> impl Iterator<Item = &str> {
    line.split(if line.contains('\t') { '\t' } else { ' ' })
        .map(str::trim)
        .filter(|it| !it.is_empty())
}

pub(super) fn recognises(line: &str) -> bool {
    let are_numbers = fields(line).map(|field| field.parse::<f64>().is_ok());
    are_numbers.take(6).eq([false, true, true, true, true, true])
}

pub(super) fn read(
    lines: Lines,
    model: SwimModel,
    builder: &mut Builder,
) -> Result<(), TraceError> {
    let SwimModel { block, rate, startup } = model;
    if block == Bytes(0) || rate == Bytes(0) {
        return Err(TraceError::File("--swim-block and --swim-rate must be above zero".into()));
    }
    builder.trace.notes.push(format!(
        "SWIM gives no times, so each {block} that a job reads, shuffles or writes is a task, \
         which takes {} to start and then does {rate} a second",
        show_duration(startup)
    ));
    lines.for_each(|line_number, line| {
        if line.starts_with('#') {
            return Ok(());
        }
        builder.add(line_number, |runtimes| parse(line, model, runtimes))
    })
}

fn parse(line: &str, model: SwimModel, runtimes: &mut Vec<u64>) -> Result<TraceJob, Unusable> {
    let fields: Vec<_> = fields(line).take(6).collect();
    let [name, submit, _gap, input, shuffle, output] = fields[..] else {
        return Err(format!("it has {} of SWIM's 6 fields", fields.len()).into());
    };
    let mut bytes = 0.0;
    for (what, text) in [("input", input), ("shuffle", shuffle), ("output", output)] {
        let size = Some(number(what, text)?).filter(|size| *size >= 0.0);
        bytes += size.ok_or_else(|| format!("{what} {text} is negative"))?;
    }
    let tasks = task_count("task count", (bytes / model.block.0 as f64).ceil().max(1.0))?;
    let seconds = model.startup.as_secs_f64() + bytes / f64::from(tasks) / model.rate.0 as f64;
    let runtime_us = micros("task time", seconds)?;
    runtimes.push(runtime_us);
    Ok(TraceJob {
        tasks,
        estimate: Some(Duration::from_micros(runtime_us)),
        ..TraceJob::new(name, instant("submit time", number("submit time", submit)?)?)
    })
}
