//! The scheduler's orders made ready for the wire, each grant with its command.

use std::collections::BTreeMap;

use dunlin_api::protocol::{encode_order, wire};
use dunlin_core::{Grant, LinkId, Order, TaskIndex};

use crate::state::State;
use crate::store;

impl State {
    /// One message for each link.
    pub(crate) fn encode(
        &self,
        orders: impl Iterator<Item = (LinkId, Order)>,
    ) -> store::Result<BTreeMap<LinkId, wire::Orders>> {
        let mut messages = BTreeMap::<_, wire::Orders>::new();
        for (link, order) in orders {
            let command = match &order {
                Order::Grant(grant) => self.command_for(grant)?,
                _ => wire::Command::default(),
            };
            messages
                .entry(link)
                .or_default()
                .orders
                .push(encode_order(order.with_command(|_| command)));
        }
        Ok(messages)
    }

    /// Commands stay on disk until they are granted, so a long queue costs little memory.
    fn command_for(&self, grant: &Grant) -> store::Result<wire::Command> {
        let job = self.store.job(grant.job)?.ok_or(rusqlite::Error::QueryReturnedNoRows)?;
        let mut lines = self.store.lines(grant.job, grant.tasks.clone())?.into_iter();
        let task =
            |index| wire::Task { number: job.numbers.number(TaskIndex(index)), line: lines.next() };
        let environment = self.store.environment(grant.job)?.into_iter();
        Ok(wire::Command {
            tasks: grant.tasks.clone().map(task).collect(),
            environment: environment.map(|(name, value)| name + "=" + &value).collect(),
            is_array: job.submission.array.is_some(),
            arguments: job.submission.command,
            cwd: job.submission.cwd,
            umask: job.submission.umask.unwrap_or(0o022),
            output: job.submission.output,
            error: job.submission.error,
        })
    }
}
