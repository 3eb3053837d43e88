//! `sim peaks`. The comments on the options here are the `--help` text.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::Args;
use dunlin_core::Resource;
use dunlin_core::units::show_duration;
use dunlin_sim::peaks::{PeakRun, Predictor, Study};
use dunlin_sim::report::{peak_tables, peaks_page};
use dunlin_sim::trace::{Decimal, UsageFile};
use serde::Serialize;

use super::files::{cannot_write, check_outputs, name_of, print_tables, read, short_name_of};
use super::options::{Columns, lists, or};
use crate::client::locate;
use crate::exit::{BadInput, warn};
use crate::flags::parse_assignment;
use crate::print::{print_json, print_line};

#[derive(Debug, Args)]
pub(crate) struct PeaksOptions {
    /// A CSV of time, machine, task, cpu, cpu_limit, mem and mem_limit, plain or gzipped; or - for
    /// standard input
    usage: PathBuf,
    /// Either cpu or mem
    #[arg(long, default_value = "cpu")]
    resource: Resource,
    /// From auto, oracle, fraction, percentile, sigma and max. auto+sigma is the larger of those two
    /// [default: the `overcommit.predictor` setting]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    predictor: Vec<Predictor>,
    /// Override a setting of dunlin.toml, such as overcommit.risk=1%,5% or overcommit.warm_up=1h,2h
    #[arg(long = "set", value_name = "KEY=LIST", value_parser = parse_assignment)]
    overrides: Vec<(String, String)>,
    /// Print a row for each machine too
    #[arg(long)]
    per_machine: bool,
    /// Print JSON, with an entry for each run
    #[arg(long)]
    json: bool,
    /// Write a report with charts, as one file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// The machine whose use the report plots [default: the first by name]
    #[arg(long, value_name = "NAME", requires = "html")]
    machine: Option<String>,
    /// A CSV's decimal mark, point or comma, where 1,234 could be read either way
    #[arg(long, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// As for the other simulations, but no predictor draws at random
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    columns: Columns,
}

#[derive(Serialize)]
struct Results {
    runs: Vec<PeakRun>,
    /// What was skipped or assumed.
    remarks: Vec<String>,
}

pub(super) fn run(options: PeaksOptions) -> anyhow::Result<()> {
    let (results, shown) = score(&options).context(BadInput)?;
    let Results { runs, remarks } = &results;
    remarks.iter().for_each(|remark| warn(remark));
    if let Some(path) = &options.html {
        let page = peaks_page(&short_name_of(&options.usage), remarks, runs, &shown);
        fs::write(path, page).with_context(|| cannot_write(path))?;
    }
    if options.json {
        return print_json(&results);
    }
    let (slots, machines) = (runs[0].pooled.slots, runs[0].machines.len());
    let s = if machines == 1 { "" } else { "s" };
    print_line(&format!(
        "{slots} slots of {} are scored, on {machines} machine{s}.",
        options.resource
    ))?;
    print_tables(peak_tables(runs, options.per_machine))
}

/// Also returns the name of the machine that is plotted.
fn score(options: &PeaksOptions) -> anyhow::Result<(Results, String)> {
    let study = study(options)?;
    let layout = options.columns.layout();
    let file = read(&options.usage, "score", |source| {
        UsageFile::read(source, &layout, &[options.resource], options.decimal)
    })?;
    let shown =
        options.machine.as_ref().or(file.machines.iter().min()).cloned().unwrap_or_default();
    let place = file.machines.iter().position(|name| *name == shown);
    let place =
        place.with_context(|| format!("{} has no machine {shown:?}", name_of(&options.usage)))?;
    check_outputs([&options.usage], &options.html)?;

    let runs = study.run(&file, options.html.is_some().then_some(place))?;
    let over = file.amounts[0].iter().filter(|[used, limit]| used > limit).count();
    let mut remarks = file.remarks;
    if over > file.rows.len() / 2 {
        remarks.push(
            "most rows use more than their limit, which caps them; are both in one unit?".into(),
        );
    }
    if runs.iter().all(|run| !run.had_warm_tasks) {
        let slot = show_duration(study.variants()?[0].settings.rules.overcommit.slot);
        remarks.push(format!(
            "no task has a row in every {slot} of a warm-up, so none is predicted from its past; \
             see overcommit.slot, overcommit.warm_up and --time-unit"
        ));
    }
    Ok((Results { runs, remarks }, shown))
}

/// All that can be wrong with it is found here, before a long file is read.
fn study(options: &PeaksOptions) -> anyhow::Result<Study> {
    let (settings, mut overrides) = (locate::settings(&[])?, lists(&options.overrides));
    let mut predictors = vec![Predictor::Online(settings.rules.overcommit.predictor)];
    for (_, names) in overrides.extract_if(.., |(key, _)| key == "overcommit.predictor") {
        let parsed = names.iter().map(|name| name.parse()).collect::<Result<_, _>>();
        predictors = parsed.context("--set")?;
    }
    let predictors = or(&options.predictor, &predictors);
    let study = Study { resource: options.resource, settings, overrides, predictors };
    study.variants()?;
    for (key, _) in &study.overrides {
        if key != "sim.trim" && (!key.starts_with("overcommit.") || key == "overcommit.enabled") {
            bail!("{key} does nothing to a peak predictor");
        }
    }
    Ok(study)
}
