//! The scheduler's orders made ready for the wire, each grant with its command.

use std::collections::{BTreeMap, HashMap};

use dunlin_api::protocol::{encode_order, wire};
use dunlin_core::{Array, Grant, JobId, LinkId, Order, TaskIndex};

use crate::state::State;
use crate::store::{self, Store};

/// Each can have 6M.
const MAX_REMEMBERED: usize = 32;

/// Commands stay on disk, so that a long queue costs little memory. These were granted lately.
#[derive(Default)]
pub(crate) struct Commands(HashMap<JobId, Template>);

/// What all of a job's grants share.
struct Template {
    command: wire::Command,
    numbers: Array,
    has_lines: bool,
    is_gang: bool,
}

impl State {
    /// One message for each link.
    pub(crate) fn encode(
        &mut self,
        orders: impl Iterator<Item = (LinkId, Order)>,
    ) -> store::Result<BTreeMap<LinkId, wire::Orders>> {
        let (mut messages, mut hosts) = (BTreeMap::<_, wire::Orders>::new(), HashMap::new());
        for (link, order) in orders {
            let command = match &order {
                Order::Grant(grant) => self.command_for(link, grant, &mut hosts)?,
                _ => wire::Command::default(),
            };
            let order = encode_order(order.with_command(|_| command));
            messages.entry(link).or_default().orders.push(order);
        }
        Ok(messages)
    }

    fn command_for(
        &mut self,
        link: LinkId,
        grant: &Grant,
        hosts: &mut HashMap<JobId, Vec<String>>,
    ) -> store::Result<wire::Command> {
        let (id, store) = (grant.job, &self.store);
        let job = self.commands.of(id, store)?;
        let lines = if job.has_lines { store.lines(id, grant.tasks.clone())? } else { Vec::new() };
        let mut lines = lines.into_iter();
        let task =
            |index| wire::Task { number: job.numbers.number(TaskIndex(index)), line: lines.next() };
        if job.is_gang && !hosts.contains_key(&id) {
            hosts.insert(id, store.hosts(id)?);
        }
        let is_personal = self.links.get(&link).is_some_and(|link| link.caller.is_local)
            && job.command.owner == self.user
            && !store.is_shared();
        Ok(wire::Command {
            tasks: grant.tasks.clone().map(task).collect(),
            hosts: hosts.get(&id).cloned().unwrap_or_default(),
            output_limit: (!is_personal).then_some(self.settings.server.output.0),
            ..job.command.clone()
        })
    }
}

impl Commands {
    fn of(&mut self, id: JobId, store: &Store) -> store::Result<&Template> {
        if !self.0.contains_key(&id) {
            if self.0.len() >= MAX_REMEMBERED {
                self.0.clear();
            }
            self.0.insert(id, Template::read(id, store)?);
        }
        Ok(&self.0[&id])
    }
}

impl Template {
    fn read(id: JobId, store: &Store) -> store::Result<Self> {
        let job =
            store.job(id)?.ok_or_else(|| store::Error::Damaged(format!("job {id} is missing")))?;
        let environment = store.environment(id)?.into_iter();
        let script = if job.submission.slurm.is_some() { store.script(id)? } else { None };
        let batch = job.submission.slurm.map(|batch| wire::Batch {
            script,
            name: job.submission.name.unwrap_or_default(),
            tasks: job.spec.tasks,
            appends: batch.append,
            warns: wire::Recipients::from(batch.warns).into(),
        });
        let command = wire::Command {
            batch,
            environment: environment.map(|(name, value)| name + "=" + &value).collect(),
            is_array: job.submission.array.is_some(),
            arguments: job.submission.command,
            cwd: job.submission.cwd,
            umask: job.submission.umask.unwrap_or(0o022),
            output: job.submission.output,
            error: job.submission.error,
            send: job.submission.send.unwrap_or_default().0,
            receive: job.submission.receive.unwrap_or_default().0,
            terminal: job.submission.terminal.map(Into::into),
            owner: job.owner,
            gid: job.gid,
            ..wire::Command::default()
        };
        Ok(Self { command, numbers: job.numbers, has_lines: job.has_lines, is_gang: job.spec.gang })
    }
}
