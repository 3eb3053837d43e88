//! `scancel`: ending jobs and members of arrays, or signalling them.

use anyhow::{bail, ensure};
use clap::Parser;
use dunlin_api::{Action, ApiError, ErrorKind};
use dunlin_core::Recipients;

use super::ids::{Id, Members};
use super::parsing::Foreign;
use super::query::{Filter, State};
use crate::client::session::Session;
use crate::exit::report_as;
use crate::submission::options::signal_name;

const FOREIGN: Foreign = Foreign {
    harmless: &["M/clusters= ctld H/hurry v/verbose"],
    refused: &[("i/interactive R/reservation= sibling= wckey=", "name the jobs by id")],
};

/// Cancel Dunlin's jobs, or send them a signal
#[derive(Parser)]
#[command(name = "scancel")]
struct Options {
    /// Signal only the batch script
    #[arg(short, long)]
    batch: bool,
    /// Signal every process
    #[arg(short, long)]
    full: bool,
    /// Send this rather than cancel. Without -b or -f it goes to what srun has started
    #[arg(short, long, value_parser = signal_name)]
    signal: Option<String>,
    /// Don't complain of a job that isn't running
    #[arg(short = 'Q', long)]
    quiet: bool,
    #[arg(short = 'A', long)]
    account: Option<String>,
    #[arg(short, long, alias = "jobname")]
    name: Option<String>,
    #[arg(short, long)]
    partition: Option<String>,
    #[arg(short, long)]
    qos: Option<String>,
    #[arg(short = 't', long, value_parser = State::parse)]
    state: Option<State>,
    #[arg(short, long)]
    user: Option<String>,
    #[arg(long)]
    me: bool,
    #[arg(short = 'w', long)]
    nodelist: Option<String>,
    /// Such as 12, 12_3 or 12_[1-5]
    jobs: Vec<String>,
}

pub(super) async fn scancel(words: Vec<String>) -> anyhow::Result<()> {
    let options: Options = FOREIGN.parse(&words)?;
    let mut session = super::session()?;
    let mut ids = chosen(&options, &mut session).await?;
    ensure!(ids.iter().all(|id| id.step.is_none()), "a step can't be named, only its job");
    let to = match (options.full, options.batch) {
        (true, _) => Recipients::All,
        (false, true) => Recipients::Command,
        (false, false) => Recipients::Steps,
    };
    let signal = options.signal.filter(|signal| signal != "SIGKILL");
    let action = signal.map_or(Action::Cancel, |signal| Action::Signal { signal, to });

    // The latest first, or each would start in the room that the one before it left.
    ids.sort_by_key(|id| id.job);
    let mut last_refusal = None;
    for id in ids.iter().rev() {
        let Err(error) = id.interrupt(&mut session, action.clone()).await else { continue };
        match error.downcast_ref::<ApiError>().map(|error| error.kind) {
            Some(ErrorKind::NotFound) => {}
            Some(ErrorKind::Refused) if options.quiet => {}
            Some(ErrorKind::Refused | ErrorKind::Forbidden | ErrorKind::Invalid) => {
                last_refusal.replace(error).map(|earlier| report_as("scancel: error", &earlier));
            }
            _ => return Err(error),
        }
    }
    last_refusal.map_or(Ok(()), Err)
}

async fn chosen(options: &Options, session: &mut Session) -> anyhow::Result<Vec<Id>> {
    let filter = Filter {
        users: options.user.clone().into_iter().chain(options.me.then(Filter::me)).collect(),
        names: options.name.clone().into_iter().collect(),
        partitions: options.partition.clone().into_iter().collect(),
        accounts: options.account.clone().into_iter().collect(),
        qos: options.qos.clone().into_iter().collect(),
        nodes: super::hostlist::expand(options.nodelist.as_deref().unwrap_or_default())?,
        states: options.state.into_iter().collect(),
        ..Filter::default()
    };
    let ids = Id::parse_all(&options.jobs)?;
    ensure!(options.nodelist.is_none() || !filter.nodes.is_empty(), "--nodelist is empty");
    match (filter.narrows(), ids.is_empty()) {
        (false, true) => bail!("No job identification provided"),
        (false, false) => return Ok(ids),
        (true, _) => {}
    }
    // Without a user, it means those that may be cancelled.
    let is_root = nix::unistd::geteuid().is_root();
    let users = if filter.users.is_empty() && !is_root { vec![Filter::me()] } else { filter.users };
    let takes_all_members = ids.is_empty() && filter.states.is_empty() && filter.nodes.is_empty();
    let mut chosen = Vec::<Id>::new();
    for record in (Filter { ids, users, ..filter }).records(session).await? {
        let id = Id::whole(record.job.id);
        if !takes_all_members && record.is_separable() {
            chosen.push(Id { members: Members::Numbered(record.numbers().parse()?), ..id });
        } else if chosen.last().is_none_or(|last| last.job != id.job) {
            chosen.push(id);
        }
    }
    Ok(chosen)
}
