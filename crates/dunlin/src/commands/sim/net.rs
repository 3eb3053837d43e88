//! `sim net`. The comments on the options here are the `--help` text.

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;
use dunlin_core::Share;
use dunlin_core::net::{Rate, Sharing};
use dunlin_sim::net::{Kind, NetRun, Study};
use dunlin_sim::report::{net_page, net_tables};
use dunlin_sim::trace::{CoflowTrace, TraceCoflow};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::files::{cannot_write, check_outputs, print_tables, read, short_name_of};
use super::options::or;
use crate::client::locate;
use crate::exit::{BadInput, warn};
use crate::flags::parse_assignment;
use crate::print::{print_json, print_line};

#[derive(Debug, Args)]
pub(crate) struct NetOptions {
    /// A trace of coflows, plain or gzipped; or - for standard input
    trace: PathBuf,
    /// From auto, hug, hug-cooperative, drf, per-flow, ps-p and varys [default: the `net.policy`
    /// setting]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    policy: Vec<Sharing>,
    /// Instead of a replay, take the first K coflows as tenants that are all there at once
    #[arg(long, value_name = "K", conflicts_with_all = ["first", "lag"])]
    snapshot: Option<NonZeroUsize>,
    /// Replay only the first K coflows
    #[arg(long, value_name = "K")]
    first: Option<NonZeroUsize>,
    /// The speed of every link, such as 10gbit
    #[arg(long, value_name = "RATE", default_value = "128MB/s", value_parser = Rate::of_link)]
    link: Rate,
    /// How long flows may wait for new rates once one has ended, as a share of the briefest coflow's
    /// time. 0 is exact, and slow
    #[arg(long, value_name = "SHARE", default_value = "1%")]
    lag: Share,
    /// Override a setting of dunlin.toml. users.7.weight=2 doubles the weight of coflow 7
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = parse_assignment)]
    overrides: Vec<(String, String)>,
    /// Print JSON, with an entry for each policy
    #[arg(long)]
    json: bool,
    /// Write a report with charts, as one file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// There is only one
    #[arg(long, value_parser = ["coflow"])]
    format: Option<String>,
    /// As for the other simulations, but no policy draws at random
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

#[derive(Serialize)]
struct Results {
    machines: u32,
    coflows: usize,
    flows: u64,
    runs: Vec<NetRun>,
    /// What was skipped or assumed.
    remarks: Vec<String>,
}

pub(super) fn run(options: NetOptions) -> anyhow::Result<()> {
    let (study, trace) = prepare(&options).context(BadInput)?;
    trace.remarks.iter().for_each(|remark| warn(remark));
    let results = Results {
        machines: trace.machines,
        coflows: trace.coflows.len(),
        flows: trace.coflows.iter().map(TraceCoflow::flows).sum(),
        runs: with_progress(&study, &trace)?,
        remarks: trace.remarks,
    };
    let Results { machines, coflows, flows, runs, remarks } = &results;
    if let Some(path) = &options.html {
        let page = net_page(&short_name_of(&options.trace), remarks, runs);
        fs::write(path, page).with_context(|| cannot_write(path))?;
    }
    if options.json {
        return print_json(&results);
    }
    let link = options.link;
    print_line(&format!("Coflows: {coflows}. Flows: {flows}. Machines: {machines}, at {link}."))?;
    print_tables(net_tables(runs))
}

fn with_progress(study: &Study, trace: &CoflowTrace) -> anyhow::Result<Vec<NetRun>> {
    let bar = ProgressBar::new((trace.coflows.len() * study.policies.len()) as u64)
        .with_style(ProgressStyle::with_template("{bar:24} {pos} of {len} coflows have ended")?)
        .with_finish(ProgressFinish::AndClear);
    Ok(study.run(trace, || bar.inc(1)))
}

fn prepare(options: &NetOptions) -> anyhow::Result<(Study, CoflowTrace)> {
    let settings = locate::settings(&options.overrides)?;
    for (key, _) in &options.overrides {
        let is_weight = key.starts_with("users.") && key.ends_with(".weight");
        ensure!(is_weight || key == "net.policy", "{key} does nothing to a replay of coflows");
    }
    let study = Study {
        policies: or(&options.policy, &[settings.net.policy]),
        link: options.link,
        users: settings.users,
        kind: options.snapshot.map_or(Kind::Replay { lag: options.lag }, |_| Kind::Snapshot),
    };
    let mut trace = read(&options.trace, "replay", |source| CoflowTrace::read(source))?;
    if let Some(wanted) = options.snapshot.or(options.first).map(NonZeroUsize::get) {
        let found = trace.coflows.len();
        if found < wanted {
            trace.remarks.push(format!("{wanted} coflows were asked for, and there are {found}"));
        }
        trace.coflows.truncate(wanted);
    }
    check_outputs([&options.trace], &options.html)?;
    Ok((study, trace))
}
