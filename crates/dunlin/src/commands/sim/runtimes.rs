//! `sim runtimes`. The comments on the options here are the `--help` text.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use dunlin_core::MAX_FEATURED_RUNS;
use dunlin_sim::report::{runtime_tables, runtimes_page};
use dunlin_sim::runtimes::{self, Method, Scores};
use dunlin_sim::trace::{Decimal, Format, ReadOptions, RuntimeTable, Trace, TraceError};
use serde::Serialize;

use super::files::{cannot_write, check_outputs, name_of, print_tables, read, short_name_of};
use crate::client::locate;
use crate::exit::{BadInput, warn};
use crate::flags::parse_assignment;
use crate::print::{print_json, print_line};

#[derive(Debug, Args)]
pub(crate) struct RuntimesOptions {
    /// A trace of jobs, or with --test a CSV of runs to learn from; - is standard input
    trace: PathBuf,
    /// A CSV of runs to score on. Both have a runtime column, and every other column is a feature
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    /// From auto, gp and request
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "auto")]
    predictor: Vec<Method>,
    /// Print JSON, with an entry for each predictor
    #[arg(long)]
    json: bool,
    /// Write a report with a chart, as one file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// One of tasks, swf, sacct, swim and csv [default: told from the content]
    #[arg(long)]
    format: Option<Format>,
    /// A CSV's decimal mark, point or comma, where 1,234 could be read either way
    #[arg(long, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// As for the other simulations, but no predictor has a setting
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = parse_assignment)]
    overrides: Vec<(String, String)>,
    /// As for the other simulations, but no predictor draws at random
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

#[derive(Serialize)]
struct Results {
    runs: Vec<Scores>,
    /// What was skipped or assumed.
    remarks: Vec<String>,
}

pub(super) fn run(options: RuntimesOptions) -> anyhow::Result<()> {
    let results = score(&options).context(BadInput)?;
    results.remarks.iter().for_each(|remark| warn(remark));
    if let Some(path) = &options.html {
        let page = runtimes_page(&short_name_of(&options.trace), &results.remarks, &results.runs);
        fs::write(path, page).with_context(|| cannot_write(path))?;
    }
    if options.json {
        return print_json(&results);
    }
    print_line(match options.test {
        Some(_) => "Each test run is predicted from the training runs alone.",
        None => "Each job is predicted from those that had ended. The first tenth is not scored.",
    })?;
    print_tables(runtime_tables(&results.runs))
}

fn score(options: &RuntimesOptions) -> anyhow::Result<Results> {
    locate::settings(&options.overrides)?;
    let check = || check_outputs([&options.trace].into_iter().chain(&options.test), &options.html);
    let methods = options.predictor.iter().copied();
    let mut results = if let Some(test) = &options.test {
        let (train, test, remarks) = read_tables(&options.trace, test, options.decimal)?;
        check()?;
        Results { runs: methods.map(|it| runtimes::held_out(&train, &test, it)).collect(), remarks }
    } else {
        let trace = read_trace(options)?;
        check()?;
        // What a replay would assume about estimates doesn't apply.
        let remarks =
            trace.remarks().into_iter().filter(|it| !it.contains("is the estimate")).collect();
        Results { runs: methods.map(|it| runtimes::online(&trace, it)).collect(), remarks }
    };
    let idle =
        options.overrides.iter().map(|(key, _)| format!("{key} does nothing to a predictor"));
    let blind = results.runs.iter().filter(|run| run.score.ratio.count == 0).map(|run| {
        format!("{} had no time limit, or too few runs alike, to bound any job", run.predictor)
    });
    results.remarks.extend(idle.chain(blind));
    Ok(results)
}

fn read_trace(options: &RuntimesOptions) -> anyhow::Result<Trace> {
    let reading =
        ReadOptions { format: options.format, decimal: options.decimal, ..Default::default() };
    read(&options.trace, "score", |source| match Trace::read(source, reading) {
        Err(TraceError::File(cause)) if cause.ends_with("has no submit") => {
            Err(TraceError::File(format!("{cause}; for a table of runs, pass another with --test")))
        }
        other => other,
    })
}

fn read_tables(
    train_path: &Path,
    test_path: &Path,
    decimal: Option<Decimal>,
) -> anyhow::Result<(RuntimeTable, RuntimeTable, Vec<String>)> {
    let train = read(train_path, "learn from", |source| RuntimeTable::read(source, decimal))?;
    let test = read(test_path, "score", |source| {
        RuntimeTable::read(source, decimal).and_then(|test| test.check_like(&train).map(|()| test))
    })?;
    let mut remarks = Vec::new();
    for (path, RuntimeTable { skipped, .. }) in [(train_path, &train), (test_path, &test)] {
        let cause = "no runtime, commented out, or a total";
        remarks.extend(
            (*skipped > 0)
                .then(|| format!("skipped {skipped} of the rows of {}: {cause}", name_of(path))),
        );
    }
    if train.rows.len() > MAX_FEATURED_RUNS {
        remarks.push(format!("a class keeps {MAX_FEATURED_RUNS} runs, so that many rows were learned from, evenly spaced"));
    }
    Ok((train, test, remarks))
}
