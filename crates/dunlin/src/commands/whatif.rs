//! `whatif`. The comments on the options are the `--help` text.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use clap::{Args, value_parser};
use dunlin_api::{CardStatus, WorkerStatus};
use dunlin_core::units::{parse_duration, show_duration};
use dunlin_core::{
    Affinity, Bytes, Card, MilliCpus, Named, Policy, Resources, Settings, UserId,
    bears_on_scheduling,
};
use dunlin_sim::replay::{Fleet, Size};
use dunlin_sim::report::{verdict, whatif_page, whatif_tables};
use dunlin_sim::trace::{ReadOptions, Trace};
use dunlin_sim::whatif::{Answer, Change, Question};
use serde::Serialize;

use super::sim::{cannot_write, check_outputs, lists, print_tables, replay_bar};
use crate::client::session::Session;
use crate::exit::{BadInput, warn};
use crate::flags::{Format, Period, parse_assignment};
use crate::history::{self, Purpose};
use crate::print::{print_json, print_line};
use crate::wording::counted;

/// What is tried if nothing is asked.
const USUAL_POLICIES: [Policy; 4] = [Policy::Auto, Policy::Fifo, Policy::Easy, Policy::Fair];

#[derive(Debug, Args)]
pub(crate) struct WhatIfOptions {
    #[command(flatten)]
    period: Period,
    /// Other policies, such as fifo,easy,hawk [default: the usual ones, if nothing else is changed]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    policy: Vec<Policy>,
    /// Other numbers of workers. Each is like one of today's, in turn
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(Size::MAX_WORKERS)))]
    workers: Vec<u32>,
    /// Other CPUs for every worker
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    cpus: Vec<MilliCpus>,
    /// Other memory for every worker
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    mem: Vec<Bytes>,
    /// Other values of a setting, such as express.share=0%,50% or users.ada.weight=2
    #[arg(long = "set", value_name = "KEY=LIST", value_parser = parse_assignment)]
    overrides: Vec<(String, String)>,
    /// A job is shown as long if its tasks take longer than this [default: hawk.cutoff]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    cutoff: Option<Duration>,
    /// For the policies that draw at random
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Write a report with charts, as one file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Results<'a> {
    since: jiff::Timestamp,
    policy: Policy,
    workers: u32,
    cpus: f64,
    #[serde(flatten)]
    answer: &'a Answer,
    notes: &'a [String],
}

pub(super) async fn whatif(options: WhatIfOptions) -> anyhow::Result<()> {
    let (mut session, since) = (Session::new()?, options.period.start());
    let workers = session.call(async |client| client.status().await).await?.workers;
    let mut question = options.question(&mut session, &workers).await?;
    question.check().context(BadInput)?;
    check_outputs([], &options.html).context(BadInput)?;

    let mut text = Vec::new();
    let written = history::write(&mut session, since, Purpose::Replay, &mut text).await?;
    let period = show_duration(options.period.since);
    let nothing = || {
        anyhow!(
            "no job has been submitted and has ended in the last {period}; run some, or go further back with --since"
        )
    };
    ensure!(written.rows > 0, nothing());
    let trace =
        Trace::read(&text[..], ReadOptions::default()).context("cannot replay the history")?;
    ensure!(trace.jobs.iter().any(|job| job.details().recorded_span().is_some()), nothing());
    options.check_users(&written.users).context(BadInput)?;
    question.user_names =
        written.users.into_iter().map(|name| (UserId::named(&name), name)).collect();

    let bar = replay_bar(trace.jobs.len(), question.runs(&trace)?)?;
    let answer = question.answer(&trace, || bar.inc(1))?;
    drop(bar);

    let notes = notes_on(&trace, &answer, &workers);
    let (policy, workers, cpus) =
        (question.settings.rules.policy, question.fleet.workers, question.fleet.total_cpus());
    notes.iter().for_each(|note| warn(note));
    let headline = format!(
        "{} in the last {period}, on {} with {}, under {policy}.",
        counted(answer.real.jobs, "job"),
        counted(workers, "worker"),
        counted(cpus, "CPU")
    );
    if let Some(path) = &options.html {
        fs::write(path, whatif_page(&headline, &notes, &answer))
            .with_context(|| cannot_write(path))?;
    }
    if options.format.json {
        return print_json(&Results {
            since,
            policy,
            workers,
            cpus,
            answer: &answer,
            notes: &notes,
        });
    }
    print_line(&format!("{headline}\n{}", verdict(&answer)))?;
    print_tables(whatif_tables(&answer))
}

impl WhatIfOptions {
    /// The server's settings count, and not this machine's.
    async fn question(
        &self,
        session: &mut Session,
        workers: &[WorkerStatus],
    ) -> anyhow::Result<Question> {
        let mut settings = Settings::default();
        for (key, value) in session.call(async |client| client.settings().await).await? {
            settings
                .set(&key, &value)
                .context("the server has a setting that this Dunlin lacks")?;
        }
        self.check_reserve(workers).context(BadInput)?;
        let fleet = Fleet::copy_of(workers.iter().map(capacity).collect());
        let given = self.workers.first().zip(self.cpus.first());
        let given = given.map(|(&workers, &cpus)| {
            Size { workers, cpus, mem: self.mem.first().copied(), gpus: 0 }.into()
        });
        Ok(Question {
            fleet: fleet
                .or(given)
                .context("no worker is connected, so give --workers and --cpus")
                .context(BadInput)?,
            changes: self.changes(settings.rules.policy).context(BadInput)?,
            cutoff: self.cutoff.unwrap_or(settings.rules.hawk.cutoff),
            seed: self.seed,
            user_names: Default::default(),
            settings,
        })
    }

    fn check_reserve(&self, workers: &[WorkerStatus]) -> anyhow::Result<()> {
        let sets_one = self.overrides.iter().any(|(key, _)| key == "worker.gpu_reserve");
        let has_gpus = workers.iter().any(|it| it.capacity.gpus > 0);
        ensure!(has_gpus || !sets_one, "no worker has GPUs, so a reserve changes nothing");
        Ok(())
    }

    /// A misspelt name would seem to show that a weight makes no difference.
    fn check_users(&self, users: &BTreeSet<String>) -> anyhow::Result<()> {
        let named = self
            .overrides
            .iter()
            .filter_map(|(key, _)| key.strip_prefix("users.")?.rsplit_once('.'));
        for (name, _) in named {
            ensure!(
                name == "*" || users.contains(name),
                "no job of that period belongs to {name:?}, so their settings change nothing"
            );
        }
        Ok(())
    }

    fn changes(&self, current: Policy) -> anyhow::Result<Vec<Vec<Change>>> {
        let policy = |policy: &Policy| Change::Setting("policy".into(), policy.to_string());
        let mut changes = vec![
            self.policy.iter().map(policy).collect::<Vec<_>>(),
            self.workers.iter().copied().map(Change::Workers).collect(),
            self.cpus.iter().copied().map(Change::Cpus).collect(),
            self.mem.iter().copied().map(Change::Mem).collect(),
        ];
        for (key, values) in lists(&self.overrides) {
            values.iter().try_for_each(|value| Settings::default().set(&key, value))?;
            let only_refuses =
                key.starts_with("credits.") || key.starts_with("users.") && key.ends_with(".jobs");
            let is_read = bears_on_scheduling(&key) && !only_refuses
                || key.starts_with("sim.")
                || key == "worker.gpu_reserve";
            let remedy = if key.starts_with("worker.") {
                "--workers, --cpus and --mem change the workers"
            } else {
                "try one under express, queue, gpu, hawk, tyrex, mrm, overcommit or sim, or a user's weight or quota"
            };
            ensure!(is_read, "{key} does nothing in a replay; {remedy}");
            ensure!(
                key != "policy" || self.policy.is_empty(),
                "give --policy or --set policy, not both"
            );
            changes.push(
                values.into_iter().map(|value| Change::Setting(key.clone(), value)).collect(),
            );
        }
        changes.retain(|list| !list.is_empty());
        if changes.is_empty() {
            changes.push(USUAL_POLICIES.iter().filter(|it| **it != current).map(policy).collect());
        }
        Ok(changes)
    }
}

fn capacity(
    WorkerStatus { capacity, labels, only_user, cards, gpu_reserve, .. }: &WorkerStatus,
) -> Resources {
    let card = |it: &CardStatus| Card {
        model: it.model.clone().unwrap_or_default(),
        mem: Bytes(it.mem.unwrap_or(0)),
    };
    let affinity = Affinity {
        labels: labels.clone(),
        user: only_user.as_deref().map(UserId::named),
        cards: cards.iter().map(card).collect(),
        needs: None,
    };
    Resources {
        cpus: capacity.cpus.as_f64().and_then(MilliCpus::from_cpus).unwrap_or(MilliCpus(1)),
        mem: Bytes(capacity.mem),
        gpus: capacity.gpus,
        named: Named::new(capacity.resources.clone(), affinity),
    }
    .with_gpu_reserve(*gpu_reserve)
}

fn notes_on(trace: &Trace, answer: &Answer, workers: &[WorkerStatus]) -> Vec<String> {
    let unjudged = Some(trace.jobs.len() - answer.real.jobs).filter(|jobs| *jobs > 0).map(|jobs| {
        format!(
            "replayed but not counted: {} that began before the period, or that still ran",
            counted(jobs, "job")
        )
    });
    let too_large = answer.alternatives.iter().any(|it| it.too_large > 0).then(|| {
        "some jobs fit no worker of an alternative, or run one out of memory; its figures leave out those and their dependents".to_owned()
    });
    let closed = workers.iter().filter(|it| !it.is_open()).count();
    let closed = (closed > 0).then(|| {
        format!("replayed as open: {} now drained or in quarantine", counted(closed, "worker"))
    });
    unjudged.into_iter().chain(closed).chain(too_large).collect()
}
