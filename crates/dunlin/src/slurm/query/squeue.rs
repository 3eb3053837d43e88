//! `squeue`.

use std::cmp::Ordering;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Parser;
use jiff::{SignedDuration, Timestamp};

use super::layout::{Field, Layout, print_date};
use super::record::Record;
use super::{Filter, State};
use crate::slurm::ids::Id;
use crate::slurm::parsing::Foreign;
use crate::slurm::units::{short_clock, show_size, show_time};
use crate::slurm::{CLUSTER, RECENT_SECONDS, hostlist, session, variable};

const FOREIGN: Foreign = Foreign {
    harmless: &[
        "a/all M/clusters= federation hide local noconvert only-job-state P/priority sibling v/verbose",
    ],
    refused: &[
        ("json yaml", "use `dunlin list --json`"),
        ("i/iterate=", "use watch(1)"),
        ("L/licenses= R/reservation= s/steps?", "Dunlin has nothing like it"),
    ],
};
const PLAIN: &str = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
const LONG: &str = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R";
const START: &str = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R";
/// Under `--array`.
const MAX_LINES: usize = 1_000_000;

pub(super) static FIELDS: [Field<Record>; 34] = [
    ('i', "jobarrayid", "JOBID", Record::id),
    ('A', "jobid", "JOBID", |it| it.raw_id().to_string()),
    ('F', "arrayjobid", "ARRAY_JOB_ID", |it| it.job.id.to_string()),
    ('K', "arraytaskid", "ARRAY_TASK_ID", |it| it.task_id().unwrap_or("N/A".into())),
    ('j', "name", "NAME", |it| it.job.name.clone()),
    ('u', "username", "USER", |it| it.job.user.clone()),
    ('T', "state", "STATE", |it| it.state.name.into()),
    ('t', "statecompact", "ST", |it| it.state.code.into()),
    ('r', "reason", "REASON", |it| it.reason().into()),
    ('R', "reasonlist", "NODELIST(REASON)", node_or_reason),
    ('N', "nodelist", "NODELIST", |it| it.node().unwrap_or_default().into()),
    ('B', "batchhost", "EXEC_HOST", |it| it.node().unwrap_or("n/a").into()),
    ('Y', "schednodes", "SCHEDNODES", |_| or_null(None)),
    ('M', "timeused", "TIME", |it| short_clock(it.elapsed())),
    ('l', "timelimit", "TIME_LIMIT", |it| it.limit().map_or("UNLIMITED".into(), short_clock)),
    ('L', "timeleft", "TIME_LEFT", |it| {
        it.limit()
            .map_or("UNLIMITED".into(), |limit| short_clock(limit.saturating_sub(it.elapsed())))
    }),
    ('V', "submittime", "SUBMIT_TIME", |it| show_time(Some(it.job.submitted), "")),
    ('S', "starttime", "START_TIME", |it| show_time(it.expected_start(), "N/A")),
    ('e', "endtime", "END_TIME", |it| {
        show_time(it.latest_end(), if it.start().is_some() { "NONE" } else { "N/A" })
    }),
    ('D', "numnodes", "NODES", |_| "1".into()),
    ('C', "numcpus", "CPUS", |it| it.cpus().to_string()),
    ('c', "mincpus", "MIN_CPUS", |it| it.cpus().to_string()),
    ('m', "minmemory", "MIN_MEMORY", |it| show_size(it.job.submission.mem.unwrap_or(0))),
    ('b', "tres-per-node gres", "TRES_PER_NODE", |it| {
        it.gpus().map_or("N/A".into(), |count| format!("gres:gpu:{count}"))
    }),
    ('P', "partition", "PARTITION", |it| it.partition().into()),
    ('a', "account", "ACCOUNT", |it| or_null(it.label(|batch| &batch.account))),
    ('q', "qos", "QOS", |it| it.qos().into()),
    ('k', "comment", "COMMENT", |it| or_null(it.label(|batch| &batch.comment))),
    ('E', "dependency", "DEPENDENCY", |it| or_null(it.dependencies().as_deref())),
    ('Z', "workdir", "WORK_DIR", |it| it.job.submission.cwd.clone()),
    ('o', "command", "COMMAND", |it| it.job.submission.command.join(" ")),
    ('Q', "prioritylong", "PRIORITY", |it| it.job.submission.priority.to_string()),
    ('y', "nice", "NICE", |it| it.job.submission.priority.saturating_neg().to_string()),
    ('%', "cluster", "CLUSTER", |_| CLUSTER.into()),
];

/// List Dunlin's jobs that have not ended
#[derive(Parser)]
#[command(name = "squeue")]
struct Options {
    #[arg(short, long, alias = "job", value_name = "IDS")]
    jobs: Option<String>,
    #[arg(short, long, alias = "users", value_delimiter = ',')]
    user: Vec<String>,
    #[arg(long)]
    me: bool,
    #[arg(short, long, value_delimiter = ',')]
    name: Vec<String>,
    #[arg(short, long, value_delimiter = ',')]
    partition: Vec<String>,
    #[arg(short = 'A', long, value_delimiter = ',')]
    account: Vec<String>,
    #[arg(short, long, value_delimiter = ',')]
    qos: Vec<String>,
    #[arg(short = 'w', long)]
    nodelist: Option<String>,
    /// Such as PD,R. With `all`, or a state of having ended, it goes back five minutes
    #[arg(short = 't', long, value_delimiter = ',')]
    states: Vec<String>,
    /// Show when the jobs that wait should start
    #[arg(long)]
    start: bool,
    /// A line for each member of an array
    #[arg(short = 'r', long)]
    array: bool,
    #[arg(short, long)]
    long: bool,
    #[arg(short = 'h', long)]
    noheader: bool,
    /// Columns by letter, such as "%.10i %j %T"
    #[arg(short = 'o', long)]
    format: Option<String>,
    /// Columns by name, such as JobID:.10,Name,State
    #[arg(short = 'O', long = "Format", value_name = "FORMAT")]
    named_format: Option<String>,
    /// Letters of columns, each with an optional -
    #[arg(short = 'S', long)]
    sort: Option<String>,
}

pub(in crate::slurm) async fn squeue(words: Vec<String>) -> anyhow::Result<()> {
    let options: Options = FOREIGN.parse(&words)?;
    let (layout, order, filter) = (options.layout()?, options.order()?, options.filter()?);
    let only_job = filter.ids.first().filter(|_| filter.ids.len() == 1).map(|id| id.job);
    let mut session = session()?;
    let mut records = filter.records(&mut session).await?;
    if let Some(job) = only_job.filter(|_| records.is_empty()) {
        session.job(job, Duration::ZERO).await.context("Invalid job id specified")?;
    }
    if options.array {
        let lines: usize = records.iter().map(Record::count).sum();
        ensure!(
            lines <= MAX_LINES,
            "--array can list at most 1,000,000 members; choose some with --jobs"
        );
        records = records.iter().flat_map(Record::members).collect();
    }
    let by =
        |a: &Record, b: &Record| order.iter().map(|key| key.compare(a, b)).find(|it| it.is_ne());
    records.sort_by(|a, b| by(a, b).unwrap_or(Ordering::Equal));
    if options.long && !options.noheader {
        print_date()?;
    }
    layout.print(&records, !options.noheader)
}

impl Options {
    fn layout(&self) -> anyhow::Result<Layout<Record>> {
        let format = match (&self.format, &self.named_format) {
            (Some(format), _) => format.clone(),
            (None, Some(format)) => return Layout::by_name(format, &FIELDS),
            _ if self.start => START.into(),
            _ if self.long => LONG.into(),
            _ => variable("SQUEUE_FORMAT").unwrap_or(PLAIN.into()),
        };
        Layout::by_letter(&format, &FIELDS)
    }

    fn order(&self) -> anyhow::Result<Vec<SortKey>> {
        let key = |entry: &str| {
            let letter = entry.trim_start_matches(['+', '-']).replace('p', "Q");
            let field = FIELDS.iter().find(|field| letter.chars().eq([field.0]));
            let field = field.with_context(|| format!("Invalid sort specification: {entry}"))?;
            Ok(SortKey { field, falls: entry.starts_with('-') })
        };
        self.sort
            .as_deref()
            .unwrap_or(if self.start { "S" } else { "P,t,-p" })
            .split(',')
            .map(key)
            .collect()
    }

    fn filter(&self) -> anyhow::Result<Filter> {
        let states: Vec<_> = match &self.states[..] {
            [] if self.start => vec![State::PENDING],
            [word] if word.eq_ignore_ascii_case("all") => State::all().collect(),
            words => words
                .iter()
                .map(|word| State::parse(word).context(word.clone()))
                .collect::<Result<_, _>>()?,
        };
        let recently = Timestamp::now() - SignedDuration::from_secs(RECENT_SECONDS);
        Ok(Filter {
            ids: Id::parse_all(self.jobs.as_slice())?,
            users: self.user.iter().cloned().chain(self.me.then(Filter::me)).collect(),
            names: self.name.clone(),
            partitions: self.partition.clone(),
            accounts: self.account.clone(),
            qos: self.qos.clone(),
            nodes: hostlist::expand(self.nodelist.as_deref().unwrap_or_default())?,
            since: states.iter().any(|state| state.has_ended()).then_some(recently),
            states,
        })
    }
}

struct SortKey {
    field: &'static Field<Record>,
    falls: bool,
}

impl SortKey {
    fn compare(&self, a: &Record, b: &Record) -> Ordering {
        let key = |record: &Record| match self.field.0 {
            'i' | 'A' | 'F' => (record.job.id.0 as i64, String::new()),
            'm' => (record.job.submission.mem.unwrap_or(0) as i64, String::new()),
            'l' => (record.limit().map_or(i64::MAX, |limit| limit as i64), String::new()),
            // These move with the clock, and a sort needs keys that hold still.
            'M' => (record.start().map_or(i64::MIN, |start| -start.as_second()), String::new()),
            'L' | 'e' => (
                record
                    .start()
                    .zip(record.limit())
                    .map_or(i64::MAX, |(at, limit)| at.as_second() + limit as i64),
                String::new(),
            ),
            'S' => (record.expected_start().map_or(i64::MAX, Timestamp::as_second), String::new()),
            _ => {
                let text = self.field.3(record);
                (text.parse().unwrap_or(0), text)
            }
        };
        if self.falls { key(b).cmp(&key(a)) } else { key(a).cmp(&key(b)) }
    }
}

fn node_or_reason(record: &Record) -> String {
    let is_amiss = [State::PENDING, State::FAILED, State::TIMEOUT, State::OUT_OF_MEMORY]
        .contains(&record.state);
    if is_amiss {
        format!("({})", record.reason())
    } else {
        record.node().unwrap_or_default().into()
    }
}

fn or_null(text: Option<&str>) -> String {
    text.unwrap_or("(null)").into()
}
