//! The Standard Workload Format of the Parallel Workloads Archive.
//!
//! The memory fields are not read, since their units differ from log to log.

use std::time::Duration;

use super::builder::{Builder, Unusable};
use super::field::{cpus, instant, micros, number, origin};
use super::text::Lines;
use super::{TraceError, TraceJob};

/// Some dialects add text columns after these.
const FIELDS: usize = 18;

pub(super) fn recognises(line: &str) -> bool {
    let fields: Vec<_> = line.split_ascii_whitespace().take(FIELDS).collect();
    fields.len() == FIELDS && fields[..9].iter().all(|field| field.parse::<f64>().is_ok())
}

pub(super) fn read(lines: Lines, builder: &mut Builder) -> Result<(), TraceError> {
    lines.for_each(|line_number, line| match line.strip_prefix([';', '#']) {
        Some(comment) => {
            builder.trace.stated_cpus = builder.trace.stated_cpus.or_else(|| max_procs(comment));
            Ok(())
        }
        None => builder.add(line_number, |runtimes| parse(line, runtimes)),
    })
}

fn max_procs(comment: &str) -> Option<u64> {
    let value = comment.trim_start().strip_prefix("MaxProcs")?.trim_start().strip_prefix(':')?;
    value.split_whitespace().next()?.parse().ok().filter(|cpus| *cpus > 0)
}

fn parse(line: &str, runtimes: &mut Vec<u64>) -> Result<TraceJob, Unusable> {
    let (mut fields, mut count) = ([""; FIELDS], 0);
    for (field, word) in fields.iter_mut().zip(line.split_ascii_whitespace()) {
        (*field, count) = (word, count + 1);
    }
    if count < FIELDS {
        return Err(format!("it has {count} of SWF's {FIELDS} fields").into());
    }
    // Counted from one, as the standard does. It writes -1 for what is not known.
    let field = |place: usize, what| {
        // Nearly all are whole, and much quicker to read as such.
        let text = fields[place - 1];
        let value = text.parse::<i32>().map(f64::from).or_else(|_| number(what, text));
        value.map(|value| Some(value).filter(|value| *value >= 0.0))
    };
    let positive = |place, what| field(place, what).map(|it| it.filter(|value| *value > 0.0));

    let submit = field(2, "submit time")?.ok_or(Unusable::Because("no submit time"))?;
    let runtime = positive(4, "runtime")?.ok_or(Unusable::Because("no runtime"))?;
    let width = positive(8, "requested processors")?.or(positive(5, "processors")?);
    let request = positive(9, "requested time")?.map(|time| micros("requested time", time));
    runtimes.push(micros("runtime", runtime)?);
    Ok(TraceJob {
        cpus: cpus("processors", width.ok_or(Unusable::Because("no processors"))?)?,
        // With no executable, a user's jobs of one request are still alike.
        origin: origin(fields[11], Some(fields[13]), None),
        logged_start: field(3, "wait")?.map(|wait| instant("start", submit + wait)).transpose()?,
        time_limit: request.transpose()?.map(Duration::from_micros),
        ..TraceJob::new(fields[0], instant("submit time", submit)?)
    })
}
