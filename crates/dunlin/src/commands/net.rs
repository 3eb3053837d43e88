//! `net`. The comments on the options here are the `--help` text.

use std::iter;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Subcommand;
use dunlin_api::{LinkShare, NetUser, Network};
use dunlin_core::Bytes;
use dunlin_core::net::{Declaration, Rate, Source};

use crate::client::session::Session;
use crate::exit::{BadInput, warn};
use crate::flags::Format;
use crate::print::{print_json, print_line, print_table};
use crate::text_file;

const MAX_FILE: Bytes = Bytes(8 << 20);
const MOST_NAMED: usize = 10;

#[derive(Debug, Subcommand)]
pub(crate) enum NetCommand {
    /// Say in what proportions your jobs use the workers' links
    ///
    /// The file is TOML, with a line for each worker, such as node1 = { send = "50%", receive =
    /// "200mbit" }. The name "*" stands for all others. It replaces your last declaration, and counts
    /// while you have tasks running.
    Declare {
        /// Or - for standard input
        #[arg(required_unless_present = "clear")]
        file: Option<PathBuf>,
        /// Take your declaration away
        #[arg(long, conflicts_with = "file")]
        clear: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show each user's guarantee, cap and measured rate on each link
    Show(Format),
}

pub(super) async fn run(command: NetCommand) -> anyhow::Result<()> {
    match command {
        NetCommand::Declare { file, format, .. } => declare(file.as_deref(), format).await,
        NetCommand::Show(format) => {
            let network = Session::new()?.call(async |client| client.network().await).await?;
            if format.json { print_json(&network) } else { show(&network) }
        }
    }
}

async fn declare(file: Option<&Path>, format: Format) -> anyhow::Result<()> {
    let read =
        |path: &Path| read(path).with_context(|| format!("cannot declare {}", path.display()));
    let declaration = file.map(read).transpose().context(BadInput)?.unwrap_or_default();
    let declared = Session::new()?.call(async |client| client.declare(&declaration).await).await?;
    let (named, rest) =
        declared.unknown_workers.split_at(declared.unknown_workers.len().min(MOST_NAMED));
    if !named.is_empty() {
        let more =
            if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        let names = named.join(", ");
        warn(&format!(
            "declared, but no worker by these names is shaping its links: {names}{more}"
        ));
    }
    if format.json { print_json(&declared) } else { Ok(()) }
}

fn read(path: &Path) -> anyhow::Result<Declaration> {
    let text = text_file::read_or_stdin(path, MAX_FILE)?;
    let declaration = Declaration::from_toml(&text).map_err(anyhow::Error::msg)?;
    ensure!(!declaration.is_empty(), "it names no worker; --clear takes a declaration away");
    Ok(declaration)
}

fn show(Network { policy, workers, users, declaration }: &Network) -> anyhow::Result<()> {
    print_line(&match workers.len() {
        0 => "No worker shapes its links. The settings net.interface and net.rate turn that on."
            .into(),
        1 => format!("The links of 1 worker are shared by {policy}."),
        count => format!("The links of {count} workers are shared by {policy}."),
    })?;
    if declaration.is_some() {
        print_line("You have a declaration, which counts while you have tasks on such workers.")?;
    }
    if users.is_empty() {
        return Ok(());
    }
    let header = ["USER", "DEMAND", "WORKER", "LINK", "GUARANTEE", "CAP", "ALLOWED", "MEASURED"];
    print_table(iter::once(header.map(String::from)).chain(users.iter().flat_map(rows)))
}

fn rows(user: &NetUser) -> impl Iterator<Item = [String; 8]> {
    let demand = user.demand.map_or("none", |source| match source {
        Source::Declaration => "declaration",
        Source::Jobs => "jobs",
        Source::Traffic => "traffic",
    });
    user.workers.iter().flat_map(move |worker| {
        [("send", worker.send), ("receive", worker.receive)].map(|(way, share)| {
            let LinkShare { guarantee, cap, allowed, measured } = share;
            let [a, b, c, d] = [guarantee, cap, allowed, measured].map(|it: Rate| it.to_string());
            [user.name.clone(), demand.into(), worker.name.clone(), way.into(), a, b, c, d]
        })
    })
}
