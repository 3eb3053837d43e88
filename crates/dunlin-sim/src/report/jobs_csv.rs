//! Each job's times in each run, in seconds on the trace's own clock.

use std::io::{self, Write};

use dunlin_core::Instant;

use crate::sweep::Run;
use crate::trace::{Trace, as_text};

/// Whatever else varies between the runs gets a column at the end, and so do the jobs' own names.
pub fn write_jobs(trace: &Trace, runs: &[Run], out: impl Write) -> io::Result<()> {
    let seeds_vary = runs.iter().any(|run| run.seed != runs[0].seed);
    let labels_of = |run: &Run| {
        let seed = seeds_vary.then(|| ("seed".to_owned(), run.seed.to_string()));
        run.labels.iter().cloned().chain(seed).unzip::<_, _, Vec<_>, Vec<_>>()
    };
    let mut writer = csv::Writer::from_writer(out);
    let has_titles = trace.jobs.iter().any(|job| job.details().title.is_some());
    let (mut names, _) = runs.first().map(labels_of).unwrap_or_default();
    names.extend(has_titles.then(|| "name".into()));
    let header = ["job", "policy", "submit", "start", "finish"];
    writer.write_record(header.into_iter().chain(names.iter().map(String::as_str)))?;

    for run in runs {
        let (_, labels) = labels_of(run);
        for (job, span) in trace.jobs.iter().zip(&run.spans) {
            let Some(span) = span else { continue };
            let (name, times) =
                (as_text(&job.name), [job.submit, span.start, span.finish].map(seconds));
            let title =
                has_titles.then(|| as_text(job.details().title.as_deref().unwrap_or_default()));
            let rest = times.iter().chain(&labels).map(String::as_str).chain(title.as_deref());
            writer.write_record([&name, run.policy.name()].into_iter().chain(rest))?;
        }
    }
    writer.flush()
}

fn seconds(at: Instant) -> String {
    (at.0 as f64 / 1e6).to_string()
}
