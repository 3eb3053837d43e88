//! Choosing records. The server narrows them as far as it can, and the rest is done here.

use std::collections::BTreeMap;

use dunlin_api::{ListQuery, TasksQuery, user_name};
use dunlin_core::{JobId, TaskIndex};
use jiff::Timestamp;

use super::State;
use super::record::Record;
use crate::client::session::Session;
use crate::slurm::ids::{Id, Members};

/// A list that is empty allows anything.
#[derive(Default)]
pub(in crate::slurm) struct Filter {
    pub(in crate::slurm) ids: Vec<Id>,
    /// Names or uids.
    pub(in crate::slurm) users: Vec<String>,
    pub(in crate::slurm) names: Vec<String>,
    pub(in crate::slurm) partitions: Vec<String>,
    pub(in crate::slurm) accounts: Vec<String>,
    pub(in crate::slurm) qos: Vec<String>,
    pub(in crate::slurm) nodes: Vec<String>,
    pub(in crate::slurm) states: Vec<State>,
    /// With none, only what has not ended.
    pub(in crate::slurm) since: Option<Timestamp>,
}

impl Filter {
    pub(in crate::slurm) fn me() -> String {
        user_name(nix::unistd::geteuid())
    }

    /// Whether it asks for more than ids.
    pub(in crate::slurm) fn narrows(&self) -> bool {
        let Self { users, names, partitions, accounts, qos, nodes, states, .. } = self;
        [users, names, partitions, accounts, qos, nodes].iter().any(|list| !list.is_empty())
            || !states.is_empty()
    }

    pub(in crate::slurm) async fn records(
        self,
        session: &mut Session,
    ) -> anyhow::Result<Vec<Record>> {
        let mut all = Vec::new();
        let keep = |page| {
            all.extend(page);
            Ok(())
        };
        self.for_each_page(session, keep).await?;
        Ok(Record::join(all))
    }

    pub(super) async fn for_each_page(
        mut self,
        session: &mut Session,
        mut take: impl FnMut(Vec<Record>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        for user in &mut self.users {
            *user = user.parse::<u32>().map_or(user.clone(), |uid| user_name(uid.into()));
        }
        let mut members = BTreeMap::<JobId, Vec<&Members>>::new();
        self.ids.iter().for_each(|id| members.entry(id.job).or_default().push(&id.members));
        let jobs: Vec<_> = members.keys().map(ToString::to_string).collect();
        let lists = jobs.chunks(ListQuery::PAGE as usize).map(|chunk| Some(chunk.join(",")));
        let only = |list: &[String]| list.first().filter(|_| list.len() == 1).cloned();

        for jobs in lists.chain(jobs.is_empty().then_some(None)) {
            let mut query = TasksQuery {
                jobs,
                user: only(&self.users),
                name: only(&self.names),
                since: self.since,
                ..TasksQuery::default()
            };
            loop {
                let page = session.call(async |client| client.tasks(&query).await).await?;
                let mut records = Vec::new();
                for job in page.jobs {
                    let named =
                        members.get(&job.job.id).map_or(&[&Members::All][..], Vec::as_slice);
                    let allowed =
                        Record::all_of(job)?.into_iter().filter(|record| self.allows(record));
                    records.extend(allowed.filter_map(|record| narrow(record, named)));
                }
                take(Record::join(records))?;
                let Some((job, index)) = page.next else { break };
                (query.from_job, query.from_index) = (Some(job), Some(index));
            }
        }
        Ok(())
    }

    fn allows(&self, record: &Record) -> bool {
        let has = |list: &[String], value: Option<&str>| {
            list.is_empty() || list.iter().any(|it| Some(&**it) == value)
        };
        has(&self.users, Some(&record.job.user))
            && has(&self.names, Some(&record.job.name))
            && has(&self.partitions, Some(record.partition()))
            && has(&self.accounts, record.label(|batch| &batch.account))
            && has(&self.qos, Some(record.qos()))
            && has(&self.nodes, record.node())
            && (self.states.is_empty() || self.states.contains(&record.state))
            && record.end().is_none_or(|end| Some(end) >= self.since)
    }
}

/// The members of a record that are among those named.
fn narrow(record: Record, named: &[&Members]) -> Option<Record> {
    if named.iter().any(|members| matches!(members, Members::All)) {
        return Some(record);
    }
    let is_named = |place: &u32| {
        named.iter().any(|members| match members {
            Members::All => true,
            Members::Numbered(numbers) => {
                numbers.index(record.array.number(TaskIndex(*place))).is_some()
            }
            Members::At(own) => own.0 == *place,
        })
    };
    let mut part = Record { places: Vec::new(), ..record.clone() };
    record
        .places
        .iter()
        .cloned()
        .flatten()
        .filter(is_named)
        .for_each(|at| part.take_in(at..at + 1));
    (!part.places.is_empty()).then_some(part)
}
