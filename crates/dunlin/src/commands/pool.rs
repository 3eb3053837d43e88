//! `pool add`, `pool list` and `pool remove`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use clap::{Args, Subcommand};
use dunlin_api::{
    AddPoolQuery, EngineTerms, KubernetesTerms, PoolInfo, PoolRemoval, PoolTerms, SlurmTerms,
};
use dunlin_core::units::parse_duration;
use dunlin_core::{Bytes, MilliCpus};
use serde::de::DeserializeOwned;

use crate::client::locate::{Target, parse_address};
use crate::client::session::Session;
use crate::exit::{BadInput, warn};
use crate::flags::{Format, parse_assignment};
use crate::print::{columns, print_json, print_line, print_table, printable};
use crate::text_file;
use crate::wording::time::{local_time, seconds};

const MAX_FILE: Bytes = Bytes(256 << 10);
/// Past Slurm's usual KillWait, and Kubernetes' usual grace period.
const REMOVAL_PATIENCE: Duration = Duration::from_secs(90);

#[derive(Debug, Subcommand)]
pub(crate) enum PoolCommand {
    /// Borrow workers while the queue can use them
    #[command(subcommand)]
    Add(Box<Engine>),
    /// Show each pool, its allocations and its latest failure
    List(Format),
    /// End a pool's allocations, and wait until they are gone. Their tasks run again elsewhere
    Remove {
        name: String,
        /// Only forget it, because its engine is gone for good
        #[arg(long)]
        force: bool,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum Engine {
    /// As batch jobs, which the server submits
    Slurm {
        #[command(flatten)]
        pool: PoolOptions,
        /// Each allocation's walltime, such as 4h
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        time: Duration,
        /// [default: Slurm's]
        #[arg(long)]
        partition: Option<String>,
        /// [default: Slurm's]
        #[arg(long)]
        account: Option<String>,
        /// Where the nodes have Dunlin [default: where the server has it]
        #[arg(long, value_name = "PATH")]
        binary: Option<String>,
        /// More for sbatch, such as --qos=low
        #[arg(last = true, value_name = "SBATCH-ARGS")]
        arguments: Vec<String>,
    },
    /// As pods, with the server's kubeconfig or service account
    Kubernetes {
        #[command(flatten)]
        pool: PoolOptions,
        /// One that has dunlin on its PATH, and whatever the jobs need
        #[arg(long, required_unless_present = "template")]
        image: Option<String>,
        /// A pod in YAML or JSON, whose first container is to be the worker
        #[arg(long, value_name = "FILE")]
        template: Option<PathBuf>,
        /// [default: the context's]
        #[arg(long)]
        namespace: Option<String>,
        /// Of the server's kubeconfig [default: the current one]
        #[arg(long)]
        context: Option<String>,
        /// The Secret to keep the token in, which is deleted with the pool [default: a new one]
        #[arg(long, value_name = "NAME")]
        secret: Option<String>,
        /// How long a pod may live [default: for as long as it has work]
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        time: Option<Duration>,
    },
}

#[derive(Debug, Args)]
pub(crate) struct PoolOptions {
    /// Jobs can ask for it with --on pool=NAME
    #[arg(long)]
    name: String,
    /// For each worker
    #[arg(long, value_name = "N")]
    cpus: MilliCpus,
    /// For each worker [default: what the engine gives]
    #[arg(long, value_name = "SIZE")]
    mem: Option<Bytes>,
    /// For each worker
    #[arg(long, value_name = "N", default_value = "0")]
    gpus: u16,
    /// The most workers at once, counting those on their way
    #[arg(long, value_name = "N")]
    max: u32,
    /// How long a worker stays with nothing to do [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    idle: Option<Duration>,
    /// Something that jobs can ask for with --on, such as arch=arm
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    label: Vec<(String, String)>,
    /// A setting for the workers, which read no dunlin.toml
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_assignment)]
    set: Vec<(String, String)>,
    /// Where the workers reach the server [default: at any of its addresses]
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', value_parser = parse_address)]
    server: Vec<String>,
    /// Change the terms of the pool that has this name. Its workers stay
    #[arg(long)]
    replace: bool,
    /// Don't ask the engine first whether it would accept an allocation
    #[arg(long)]
    unchecked: bool,
    #[command(flatten)]
    format: Format,
}

pub(super) async fn run(command: PoolCommand) -> anyhow::Result<()> {
    match command {
        PoolCommand::Add(engine) => add(*engine).await,
        PoolCommand::List(format) => {
            let pools = Session::new()?.call(async |client| client.pools().await).await?;
            if format.json { print_json(&pools) } else { print(&pools) }
        }
        PoolCommand::Remove { name, force } => remove(PoolRemoval { name, force }).await,
    }
}

/// YAML, of which JSON is a kind.
pub(super) fn read_file<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    let read = || anyhow::Ok(serde_saphyr::from_str(&text_file::read(path, MAX_FILE)?)?);
    read().with_context(|| path.display().to_string()).context(BadInput)
}

async fn add(engine: Engine) -> anyhow::Result<()> {
    let (pool, time, engine) = match engine {
        Engine::Slurm { pool, time, partition, account, binary, arguments } => (
            pool,
            Some(time),
            EngineTerms::Slurm(SlurmTerms { partition, account, arguments, binary }),
        ),
        Engine::Kubernetes { pool, image, template, namespace, context, secret, time } => {
            let template = template.as_deref().map(read_file).transpose()?;
            (
                pool,
                time,
                EngineTerms::Kubernetes(KubernetesTerms {
                    context,
                    namespace,
                    secret,
                    image,
                    template,
                }),
            )
        }
    };
    let labels =
        pool.label.into_iter().map(|(name, value)| (format!("worker.labels.{name}"), value));
    let terms = PoolTerms {
        name: pool.name,
        cpus: pool.cpus.as_cpus(),
        mem: pool.mem.map(|mem| mem.0),
        gpus: pool.gpus,
        time: time.map(|time| time.as_secs_f64()),
        max: pool.max,
        idle: pool.idle.map(|idle| idle.as_secs_f64()),
        settings: pool.set.into_iter().chain(labels).collect(),
        servers: pool.server,
        engine,
    };
    let (query, mut session) =
        (AddPoolQuery { replace: pool.replace, unchecked: pool.unchecked }, Session::new()?);
    let added = session.call(async |client| client.add_pool(&terms, query).await).await?;
    if pool.format.json {
        return print_json(&added);
    }
    let status = session.call(async |client| client.status().await).await?;
    let address = status.server.address.unwrap_or_default();
    warn(&format!(
        "pool {} asks for workers when jobs wait, and the server listens for them at {address}",
        added.name
    ));
    let own = status
        .workers
        .iter()
        .find(|it| it.allocation.is_none() && it.state.as_deref() == Some("open"));
    if let (Target::Personal(_), [own]) = (session.target(), own.as_slice()) {
        warn(&format!("jobs run on {0} too; `dunlin drain {0}` keeps them off it", own.name));
    }
    Ok(())
}

async fn remove(removal: PoolRemoval) -> anyhow::Result<()> {
    let (mut session, since, name) = (Session::new()?, Instant::now(), &removal.name);
    session.call(async |client| client.remove_pool(&removal).await).await?;
    loop {
        let pools = session.call(async |client| client.pools().await).await?;
        let is_ours = |pool: &PoolInfo| pool.name == *name && pool.state == "removing";
        let Some(pool) = pools.into_iter().find(is_ours) else { return Ok(()) };
        if let Some(error) = pool.error {
            bail!(
                "pool {name} is not gone yet: {error}. The server keeps trying; --force forgets the pool"
            );
        }
        let left = pool.allocations.len();
        ensure!(
            since.elapsed() < REMOVAL_PATIENCE,
            "pool {name} has {left} allocations still to end; it goes once they have"
        );
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn print(pools: &[PoolInfo]) -> anyhow::Result<()> {
    if pools.is_empty() {
        warn("there is no pool; `dunlin pool add` makes one");
        return Ok(());
    }
    let header =
        ["POOL", "ENGINE", "STATE", "CPUS", "MEMORY", "GPUS", "TIME", "WORKING", "QUEUED", "MAX"];
    print_line(&columns(
        header,
        pools.iter().map(row),
        &[("GPUS", pools.iter().all(|it| it.gpus == 0))],
    ))?;
    let allocations = pools.iter().flat_map(|pool| {
        pool.allocations
            .iter()
            .map(|it| [&pool.name, &it.id, &it.state, &it.note].map(String::clone))
    });
    let allocations: Vec<_> = allocations.collect();
    if !allocations.is_empty() {
        print_line("")?;
        print_table(
            [["POOL", "ALLOCATION", "STATE", "THE ENGINE SAYS"].map(String::from)]
                .into_iter()
                .chain(allocations),
        )?;
    }
    for PoolInfo { name, error, retry_at, .. } in pools {
        let retry =
            retry_at.map_or(String::new(), |at| format!(", and waits until {}", local_time(at)));
        error.iter().try_for_each(|error| {
            print_line(&printable(&format!("{name} has failed{retry}: {error}")))
        })?;
    }
    Ok(())
}

fn row(pool: &PoolInfo) -> [String; 10] {
    let count =
        |states: &[&str]| pool.allocations.iter().filter(|it| states.contains(&&*it.state)).count();
    [
        pool.name.clone(),
        pool.engine.clone(),
        pool.state.clone(),
        pool.cpus.to_string(),
        pool.mem.map_or("-".into(), |mem| Bytes(mem).to_string()),
        pool.gpus.to_string(),
        pool.time.map_or("-".into(), seconds),
        count(&["working"]).to_string(),
        count(&["queued", "starting"]).to_string(),
        pool.max.to_string(),
    ]
}
