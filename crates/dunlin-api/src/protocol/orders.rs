//! From the server to a worker.

use std::sync::Arc;
use std::time::Duration;

use dunlin_core::{
    Admission, AttemptId, DispatcherId, Expected, Grant, Instant, Interruption, JobId, Mode, Order,
    Recipients, Reclaimed, Warning,
};

use super::wire::interrupt::{Signal, With};
use super::wire::order::Kind;
use super::{Malformed, micros, net, overcommit, probes, wire};
use crate::slurm::{Names, member_id};
use crate::template::Subject;

/// A grant's command, shared by its tasks.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub command: Arc<wire::Command>,
    first: u32,
}

impl Assignment {
    /// `attempt` must be of the grant that this came with.
    pub fn subject<'a>(&'a self, attempt: AttemptId, worker: &'a str) -> Subject<'a> {
        let wire::Command { tasks, is_array, batch, owner, .. } = &*self.command;
        let task = &tasks[(attempt.task.0 - self.first) as usize];
        let slurm = batch.as_ref().map(|batch| Names {
            id: member_id(attempt.job, attempt.task, batch.tasks),
            job: attempt.job,
            task: is_array.then_some(task.number),
            step: batch.script.is_none().then_some(0),
            name: &batch.name,
            user: owner,
            node: worker,
        });
        Subject {
            job: attempt.job,
            number: task.number,
            line: task.line.as_deref(),
            is_array: *is_array,
            slurm,
        }
    }
}

impl From<Recipients> for wire::Recipients {
    fn from(recipients: Recipients) -> Self {
        match recipients {
            Recipients::Command => Self::Command,
            Recipients::Steps => Self::Steps,
            Recipients::All => Self::All,
        }
    }
}

impl From<wire::Recipients> for Recipients {
    fn from(recipients: wire::Recipients) -> Self {
        match recipients {
            wire::Recipients::Command => Self::Command,
            wire::Recipients::Steps => Self::Steps,
            wire::Recipients::All => Self::All,
        }
    }
}

pub fn encode_order(order: Order<wire::Command>) -> wire::Order {
    let kind = match order {
        Order::Grant(grant) => Kind::Grant(wire::Grant {
            job: grant.job.0,
            first: grant.tasks.start,
            attempt: grant.attempt,
            request: Some(grant.request.into()),
            time_limit: grant.time_limit.map(micros),
            warning: grant
                .warning
                .map(|Warning { signal, before }| wire::Warning { signal, before: micros(before) }),
            ahead: grant.admission == Admission::Ahead,
            express_cpus: if let Admission::Express { cpus } = grant.admission { cpus } else { 0 },
            expected: grant.expected.as_ref().map(|it| it.peak.into()),
            usual: grant.expected.as_ref().map(|it| it.usual.into()),
            reclaims_cpus: grant.admission.reclaimed().cpu,
            reclaims_mem: grant.admission.reclaimed().mem,
            displaces: grant.displaces.map(|it| (*it).into()),
            command: Some(grant.command),
        }),
        Order::Recall => Kind::Recall(wire::Empty {}),
        Order::Steer { job, mode, time_limit } => {
            let mode = match mode {
                Mode::Run => wire::steer::Mode::Run,
                Mode::Suspend => wire::steer::Mode::Suspend,
                Mode::Cancel => wire::steer::Mode::Cancel,
            };
            Kind::Steer(wire::Steer {
                job: job.0,
                mode: mode.into(),
                time_limit: time_limit.map(micros),
            })
        }
        Order::Interrupt(attempt, with) => Kind::Interrupt(wire::Interrupt {
            attempt: Some(attempt.into()),
            with: Some(match with {
                Interruption::Cancel => With::Cancel(wire::Empty {}),
                Interruption::Requeue => With::Requeue(wire::Empty {}),
                Interruption::Signal(number, to) => {
                    With::Signal(Signal { number, to: wire::Recipients::from(to).into() })
                }
            }),
        }),
        Order::Acknowledge(attempts) => Kind::Acknowledge(wire::Acknowledge {
            attempts: attempts.into_iter().map(Into::into).collect(),
        }),
        Order::Yield(attempts) => {
            Kind::Yielders(wire::Yield { attempts: attempts.into_iter().map(Into::into).collect() })
        }
        Order::Terms(terms) => Kind::Terms(overcommit::encode_terms(*terms)),
        Order::Shares(shares) => Kind::Shares(net::encode_shares(*shares)),
        Order::Leave => Kind::Leave(wire::Empty {}),
        Order::Dismiss => Kind::Dismiss(wire::Empty {}),
        Order::Renew { sent, term } => {
            Kind::Renewal(wire::Renewal { sent: sent.0, term: micros(term) })
        }
        Order::Dispatchers(alive) => Kind::Dispatchers(wire::Dispatchers {
            addresses: alive.into_iter().map(|(id, address)| (id.0, address)).collect(),
        }),
        Order::Probing(order) => Kind::Probing(probes::encode_order(order)),
    };
    wire::Order { kind: Some(kind) }
}

/// `None` for a kind that is newer than we are, or is not for the node.
pub fn decode_order(order: wire::Order) -> Result<Option<Order<Assignment>>, Malformed> {
    let Some(kind) = order.kind else { return Ok(None) };
    Ok(Some(match kind {
        Kind::Grant(grant) => {
            let command = Arc::new(grant.command.ok_or(Malformed("command"))?);
            let warning = |wire::Warning { signal, before }| Warning {
                signal,
                before: Duration::from_micros(before),
            };
            let reclaimed = Reclaimed { cpu: grant.reclaims_cpus, mem: grant.reclaims_mem };
            Order::Grant(Grant {
                job: JobId(grant.job),
                tasks: grant.first..grant.first.saturating_add(command.tasks.len() as u32),
                attempt: grant.attempt,
                request: grant.request.ok_or(Malformed("request"))?.into(),
                time_limit: grant.time_limit.map(Duration::from_micros),
                warning: grant.warning.map(warning),
                admission: match (grant.ahead, grant.express_cpus) {
                    _ if reclaimed.any() => Admission::Reclaiming(reclaimed),
                    (true, _) => Admission::Ahead,
                    (false, 0) => Admission::Now,
                    (false, cpus) => Admission::Express { cpus },
                },
                expected: grant.usual.zip(grant.expected).map(|(usual, peak)| {
                    Expected { usual: usual.into(), peak: peak.into() }.into()
                }),
                displaces: grant.displaces.map(|it| Box::new(it.into())),
                command: Assignment { command, first: grant.first },
            })
        }
        Kind::Recall(_) => Order::Recall,
        Kind::Steer(steer) => Order::Steer {
            job: JobId(steer.job),
            mode: match steer.mode() {
                wire::steer::Mode::Unknown => return Ok(None),
                wire::steer::Mode::Run => Mode::Run,
                wire::steer::Mode::Suspend => Mode::Suspend,
                wire::steer::Mode::Cancel => Mode::Cancel,
            },
            time_limit: steer.time_limit.map(Duration::from_micros),
        },
        Kind::Interrupt(wire::Interrupt { attempt, with }) => Order::Interrupt(
            attempt.ok_or(Malformed("attempt"))?.into(),
            match with {
                None => return Ok(None),
                Some(With::Cancel(_)) => Interruption::Cancel,
                Some(With::Requeue(_)) => Interruption::Requeue,
                Some(With::Signal(it)) => Interruption::Signal(it.number, it.to().into()),
            },
        ),
        Kind::Acknowledge(wire::Acknowledge { attempts }) => {
            Order::Acknowledge(attempts.into_iter().map(Into::into).collect())
        }
        Kind::Yielders(wire::Yield { attempts }) => {
            Order::Yield(attempts.into_iter().map(Into::into).collect())
        }
        Kind::Terms(terms) => {
            return Ok(overcommit::decode_terms(terms).map(|it| Order::Terms(it.into())));
        }
        Kind::Shares(shares) => Order::Shares(net::decode_shares(shares).into()),
        Kind::Standbys(_) | Kind::Errand(_) => return Ok(None),
        Kind::Leave(_) => Order::Leave,
        Kind::Dismiss(_) => Order::Dismiss,
        Kind::Renewal(wire::Renewal { sent, term }) => {
            Order::Renew { sent: Instant(sent), term: Duration::from_micros(term) }
        }
        Kind::Dispatchers(wire::Dispatchers { addresses }) => Order::Dispatchers(Box::new(
            addresses.into_iter().map(|(id, it)| (DispatcherId(id), it)).collect(),
        )),
        Kind::Probing(order) => return Ok(probes::decode_order(order)?.map(Order::Probing)),
    }))
}
