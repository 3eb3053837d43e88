//! `sim jobs`: read the trace, run the sweep, and write what was asked for.

use std::fs::{self, File};
use std::io::BufWriter;

use anyhow::Context;
use dunlin_core::MilliCpus;
use dunlin_sim::report::{self, Summary};
use dunlin_sim::sweep::{Run, Sweep, SweepError};
use dunlin_sim::trace::Trace;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::files::{cannot_write, check_outputs, name_of, print_tables, read, short_name_of};
use super::options::JobsOptions;
use crate::exit::{BadInput, warn};
use crate::print::{print_json, print_line};

#[derive(Serialize)]
struct Results<'a> {
    runs: &'a [Run],
    trace: &'a Trace,
}

pub(super) fn run(options: JobsOptions) -> anyhow::Result<()> {
    let (trace, sweep) = prepare(&options).context(BadInput)?;
    let mut remarks = trace.remarks();
    remarks.iter().for_each(|remark| warn(remark));

    let runs = replay(&trace, &sweep, options.threads)?;
    for remark in remarks_on(&trace, &runs) {
        warn(&remark);
        remarks.push(remark);
    }

    let summary = Summary::new(&runs, &sweep.policies, sweep.seeds.len(), options.baseline);
    if let Some(path) = &options.jobs_out {
        let write = |file| report::write_jobs(&trace, &runs, BufWriter::new(file));
        File::create(path).and_then(write).with_context(|| cannot_write(path))?;
    }
    if let Some(path) = &options.html {
        let name = short_name_of(&options.trace);
        fs::write(path, report::page(&name, &remarks, &summary))
            .with_context(|| cannot_write(path))?;
    }
    if options.json { print_json(&Results { runs: &runs, trace: &trace }) } else { print(&summary) }
}

fn prepare(options: &JobsOptions) -> anyhow::Result<(Trace, Sweep)> {
    let mut sweep = options.sweep()?;
    let name = name_of(&options.trace);
    let mut trace =
        read(&options.trace, "replay", |source| Trace::read(source, options.reading()))?;
    if !options.gives_size() {
        let cpus = trace.machine_cpus().and_then(|cpus| MilliCpus::from_cpus(cpus as f64));
        let kind = trace.format.description();
        sweep.cpus = vec![cpus.with_context(|| {
            format!("{name} is {kind} that doesn't show its cluster's size; pass --workers N or --cpus N")
        })?];
    }
    let variants = sweep.variants()?;
    if !trace.has_usage() && variants.iter().any(|it| it.settings.rules.overcommit.enabled) {
        let note = "nothing is overcommitted, since the trace doesn't say what its tasks use";
        trace.notes.push(note.into());
    }
    check_outputs([&options.trace], options.jobs_out.iter().chain(&options.html))?;
    Ok((trace, sweep))
}

pub(crate) fn replay_bar(jobs: usize, runs: usize) -> anyhow::Result<ProgressBar> {
    Ok(ProgressBar::new((jobs * runs) as u64)
        .with_style(ProgressStyle::with_template("{bar:24} {percent}% {msg}, {eta} left")?)
        .with_message(if runs == 1 { "of the replay".into() } else { format!("of {runs} runs") })
        .with_finish(ProgressFinish::AndClear))
}

fn replay(trace: &Trace, sweep: &Sweep, threads: Option<u16>) -> anyhow::Result<Vec<Run>> {
    let bar = replay_bar(trace.jobs.len(), sweep.runs())?;
    sweep.run(trace, threads.map(usize::from), |jobs| bar.inc(jobs)).map_err(|error| match error {
        SweepError::NothingFits(_) => anyhow::Error::new(error).context(BadInput),
        _ => error.into(),
    })
}

/// What the clusters' shapes did to the jobs, and what to hold the results against.
fn remarks_on(trace: &Trace, runs: &[Run]) -> impl Iterator<Item = String> {
    let jobs = |count: fn(&Run) -> u64| {
        let most = runs.iter().map(count).max().filter(|most| *most > 0)?;
        let up_to = if runs.iter().all(|run| count(run) == most) { "" } else { "up to " };
        Some(format!("{up_to}{most} job{}", if most == 1 { "" } else { "s" }))
    };
    let has_pool = runs.iter().any(|run| run.metrics.pool.is_some());
    let too_long = if has_pool { ", or longer than an allocation" } else { "" };
    let too_large = jobs(|run| run.metrics.too_large).map(|jobs| {
        format!("skipped {jobs}: too large for the cluster, or for a worker and not one wide task{too_long}")
    });
    let gangs = jobs(|run| run.metrics.gangs)
        .map(|jobs| format!("for {jobs}: larger than a worker, so run as a gang"));
    let logged = trace.logged_wait().map(|wait| format!("the log's own mean wait is {wait:.0} s"));
    too_large.into_iter().chain(gangs).chain(logged)
}

fn print(summary: &Summary) -> anyhow::Result<()> {
    print_line(&summary.headline())?;
    print_tables(summary.tables())
}
