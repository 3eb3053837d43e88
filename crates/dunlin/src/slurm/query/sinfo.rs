//! `sinfo`. A worker is a node, and is in the main partition and in any that its label names.

use std::collections::BTreeMap;

use clap::Parser;
use dunlin_api::{Status, WorkerStatus};

use super::layout::{Field, Layout, print_date};
use crate::slurm::parsing::Foreign;
use crate::slurm::{MAIN_PARTITION, PARTITION_LABEL, hostlist, session, variable};

const FOREIGN: Foreign = Foreign {
    harmless: &[
        "a/all M/clusters= e/exact federation hide local noconvert r/responding S/sort= v/verbose",
    ],
    refused: &[
        ("json yaml d/dead R/list-reasons", "use `dunlin status`"),
        ("i/iterate=", "use watch(1)"),
        ("T/reservation", "Dunlin has nothing like it"),
    ],
};
const PLAIN: &str = "%#P %.5a %.10l %.6D %.6t %N";
const SUMMARY: &str = "%#P %.5a %.10l %.16F %N";
const LONG: &str = "%#P %.5a %.10l %.6D %.11T %.4c %.8m %N";
const BY_NODE: &str = "%#N %.7D %.#P %6t";
const LONG_BY_NODE: &str = "%#N %.7D %.#P %.11T %.4c %.8m %f";
/// These columns sum up a line's nodes. Nodes share a line if they agree in all the others.
const SUMS: [char; 4] = ['C', 'D', 'F', 'N'];

/// Only a partition that has none has no workers here.
struct Line {
    partition: String,
    workers: Vec<WorkerStatus>,
}

static FIELDS: [Field<Line>; 15] = [
    ('P', "partition", "PARTITION", |it| {
        format!("{}{}", it.partition, if it.partition == MAIN_PARTITION { "*" } else { "" })
    }),
    ('R', "partitionname", "PARTITION", |it| it.partition.clone()),
    ('a', "available", "AVAIL", |_| "up".into()),
    ('l', "time", "TIMELIMIT", |_| "infinite".into()),
    ('t', "statecompact", "STATE", |it| it.of_first(|worker| state(worker).0.into(), "n/a")),
    ('T', "statelong", "STATE", |it| it.of_first(|worker| state(worker).1.into(), "n/a")),
    ('n', "nodehost", "HOSTNAMES", |it| it.of_first(|worker| worker.name.clone(), "")),
    ('c', "cpus", "CPUS", |it| it.of_first(|worker| cpus(worker)[3].to_string(), "0")),
    ('m', "memory", "MEMORY", |it| {
        it.of_first(|worker| (worker.capacity.mem >> 20).to_string(), "0")
    }),
    ('G', "gres", "GRES", |it| it.of_first(gres, "(null)")),
    ('f', "features", "AVAIL_FEATURES", |it| it.of_first(features, "(null)")),
    ('N', "nodelist", "NODELIST", |it| {
        it.workers.iter().map(|it| &*it.name).collect::<Vec<_>>().join(",")
    }),
    ('D', "nodes", "NODES", |it| it.workers.len().to_string()),
    ('C', "cpusstate", "CPUS(A/I/O/T)", |it| it.sums(cpus)),
    ('F', "nodeaiot", "NODES(A/I/O/T)", |it| it.sums(nodes)),
];

/// List Dunlin's workers as nodes and partitions
#[derive(Parser)]
#[command(name = "sinfo")]
struct Options {
    #[arg(short, long, value_delimiter = ',')]
    partition: Vec<String>,
    #[arg(short, long)]
    nodes: Option<String>,
    /// idle, mix, alloc, drain or drng
    #[arg(short = 't', long, value_delimiter = ',')]
    states: Vec<String>,
    /// A line for each node
    #[arg(short = 'N', long = "Node")]
    by_node: bool,
    #[arg(short, long)]
    summarize: bool,
    #[arg(short, long)]
    long: bool,
    #[arg(short = 'h', long)]
    noheader: bool,
    /// Columns by letter, such as "%P %c %m %N"
    #[arg(short = 'o', long)]
    format: Option<String>,
    /// Columns by name, such as Partition,CPUs:6
    #[arg(short = 'O', long = "Format", value_name = "FORMAT")]
    named_format: Option<String>,
}

pub(in crate::slurm) async fn sinfo(words: Vec<String>) -> anyhow::Result<()> {
    let options: Options = FOREIGN.parse(&words)?;
    let layout = match (&options.format, &options.named_format) {
        (Some(format), _) => Layout::by_letter(format, &FIELDS),
        (None, Some(format)) => Layout::by_name(format, &FIELDS),
        _ if options.summarize => Layout::by_letter(SUMMARY, &FIELDS),
        _ if options.long && options.by_node => Layout::by_letter(LONG_BY_NODE, &FIELDS),
        _ if options.long => Layout::by_letter(LONG, &FIELDS),
        _ if options.by_node => Layout::by_letter(BY_NODE, &FIELDS),
        _ => Layout::by_letter(&variable("SINFO_FORMAT").unwrap_or(PLAIN.into()), &FIELDS),
    }?;
    let names = hostlist::expand(options.nodes.as_deref().unwrap_or_default())?;
    let is_chosen = |worker: &&WorkerStatus| {
        let is_its_state = |word: &String| {
            <[_; 2]>::from(state(worker)).iter().any(|it| it.eq_ignore_ascii_case(word))
        };
        (names.is_empty() || names.contains(&worker.name))
            && (options.states.is_empty() || options.states.iter().any(is_its_state))
    };
    let status = session()?.call(async |client| client.status().await).await?;

    let mut lines = BTreeMap::<_, Line>::new();
    for (partition, workers) in partitions(&status) {
        if !options.partition.is_empty() && !options.partition.iter().any(|it| it == partition) {
            continue;
        }
        let mut alone: Vec<_> =
            workers.into_iter().filter(is_chosen).map(|it| vec![it.clone()]).collect();
        if alone.is_empty() && !options.by_node {
            alone.push(Vec::new());
        }
        for workers in alone {
            let line = Line { partition: partition.into(), workers };
            let apart = layout.fields().filter(|field| options.by_node || !SUMS.contains(&field.0));
            let node = line.of_first(|worker| worker.name.clone(), "");
            let key = (
                options.by_node.then_some(node),
                apart.map(|field| field.3(&line)).collect::<Vec<_>>(),
            );
            lines
                .entry(key)
                .or_insert(Line { partition: partition.into(), workers: Vec::new() })
                .workers
                .extend(line.workers);
        }
    }
    if options.long && !options.noheader {
        print_date()?;
    }
    layout.print(&Vec::from_iter(lines.into_values()), !options.noheader)
}

pub(in crate::slurm) fn partitions(status: &Status) -> BTreeMap<&str, Vec<&WorkerStatus>> {
    let mut all = BTreeMap::from([(MAIN_PARTITION, status.workers.iter().collect::<Vec<_>>())]);
    for name in status.labels.get(PARTITION_LABEL).into_iter().flatten() {
        all.entry(name).or_default();
    }
    for worker in &status.workers {
        if let Some(name) =
            worker.labels.get(PARTITION_LABEL).filter(|name| *name != MAIN_PARTITION)
        {
            all.entry(name).or_default().push(worker);
        }
    }
    all
}

impl Line {
    fn of_first(&self, value: fn(&WorkerStatus) -> String, otherwise: &str) -> String {
        self.workers.first().map_or(otherwise.into(), value)
    }

    fn sums(&self, of: fn(&WorkerStatus) -> [u64; 4]) -> String {
        [0, 1, 2, 3]
            .map(|part| self.workers.iter().map(|it| of(it)[part]).sum::<u64>().to_string())
            .join("/")
    }
}

/// Its short and long names.
fn state(worker: &WorkerStatus) -> (&'static str, &'static str) {
    match (worker.is_open(), cpus(worker)) {
        (false, [0, ..]) => ("drain", "drained"),
        (false, _) => ("drng", "draining"),
        (true, [0, ..]) => ("idle", "idle"),
        (true, [_, 0, ..]) => ("alloc", "allocated"),
        (true, _) => ("mix", "mixed"),
    }
}

/// Allocated, idle, other and total.
pub(super) fn cpus(worker: &WorkerStatus) -> [u64; 4] {
    let [booked, total] =
        [&worker.booked, &worker.capacity].map(|it| it.cpus.as_f64().unwrap_or(0.0).ceil() as u64);
    let (booked, free) = (booked.min(total), total.saturating_sub(booked));
    if worker.is_open() { [booked, free, 0, total] } else { [booked, 0, free, total] }
}

fn nodes(worker: &WorkerStatus) -> [u64; 4] {
    match cpus(worker) {
        [0, 0, ..] => [0, 0, 1, 1],
        [0, ..] => [0, 1, 0, 1],
        _ => [1, 0, 0, 1],
    }
}

fn gres(worker: &WorkerStatus) -> String {
    let named = worker.capacity.resources.iter().map(|(name, count)| (&**name, *count));
    let all =
        [("gpu", worker.capacity.gpus)].into_iter().chain(named).filter(|(_, count)| *count > 0);
    list(all.map(|(name, count)| format!("{name}:{count}")))
}

fn features(worker: &WorkerStatus) -> String {
    list(worker.labels.iter().map(|(name, value)| {
        if value == "true" { name.clone() } else { format!("{name}={value}") }
    }))
}

fn list(entries: impl Iterator<Item = String>) -> String {
    entries.reduce(|list, entry| format!("{list},{entry}")).unwrap_or("(null)".into())
}
