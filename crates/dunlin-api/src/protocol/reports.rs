//! From a worker to the server.

use std::time::Duration;

use dunlin_core::{
    AttemptId, Bytes, DispatcherId, Ended, Eviction, Hello, Incarnation, Instant, JobId,
    LeaseRequest, Loan, MilliCpus, Outcome, Report, Started, TaskIndex, Usage,
};

use super::wire::ended::Outcome as WireOutcome;
use super::wire::report::Kind;
use super::{Malformed, micros, net, overcommit, probes, wire};

/// Nine years of CPU time, or 256T of output. A wild figure must not overflow its job's sum.
const MOST_SUMMED: u64 = 1 << 48;
/// A failure may quote a whole argument, and is stored for each attempt.
const MAX_FAILURE_BYTES: usize = 4096;

/// A node runs on a clock that never steps, which was at zero at `origin` on the wall clock.
pub fn encode_report(report: Report, origin: Instant) -> wire::Report {
    let started = |Started { attempt, at }| wire::Started {
        attempt: Some(attempt.into()),
        at: origin.0 + at.0,
    };
    let kind = match report {
        Report::Hello(hello) => Kind::Hello(wire::Hello {
            identity: hello.identity,
            name: hello.name,
            host: hello.host,
            lease: hello
                .lease
                .map(|it| wire::LeaseRequest { term: it.term.map(micros), sent: it.sent.0 }),
            loan: hello.loan.map(|Loan { pool, allocation }| wire::Loan { pool, allocation }),
            ends: hello.ends.map(|ends| origin.0.saturating_add(ends.0)),
            dispatchers: hello.dispatchers.into_iter().map(|id| id.0).collect(),
            incarnation: hello.incarnation.0,
            capacity: Some(hello.capacity.into()),
            takes_probes: hello.takes_probes,
            takes_express: hello.takes_express,
            takes_terms: hello.takes_terms,
            running: hello.running.into_iter().map(started).collect(),
            ended: hello.ended.into_iter().map(|ended| encode_ended(ended, origin)).collect(),
        }),
        Report::Started(report) => Kind::Started(started(report)),
        Report::Ended(ended) => Kind::Ended(encode_ended(ended, origin)),
        Report::Returned { job, tasks } => {
            Kind::Returned(wire::Returned { job: job.0, first: tasks.start, end: tasks.end })
        }
        Report::MemoryShort(short) => Kind::MemoryShort(short),
        Report::MemoryFree(free) => Kind::MemoryFree(free.0),
        Report::Room(room) => Kind::Room(room.into()),
        Report::Verdicts(resource, verdicts) => {
            Kind::Verdicts(overcommit::encode_verdicts(resource, verdicts))
        }
        Report::Traffic(traffic) => Kind::Traffic(net::encode_traffic(*traffic)),
        Report::Gpus(free) => Kind::Gpus((*free).into()),
        Report::Leaving => Kind::Leaving(wire::Empty {}),
        Report::Left => Kind::Left(wire::Empty {}),
        Report::Heartbeat(sent) => Kind::Heartbeat(sent.0),
        Report::Probing { deal, report } => Kind::Probing(probes::encode_report(deal, report)),
    };
    wire::Report { kind: Some(kind) }
}

/// `None` for a kind that is newer than we are.
pub fn decode_report(report: wire::Report) -> Result<Option<Report>, Malformed> {
    let Some(kind) = report.kind else { return Ok(None) };
    Ok(Some(match kind {
        Kind::Hello(hello) => Report::Hello(Box::new(Hello {
            identity: hello.identity,
            name: hello.name,
            host: hello.host,
            lease: hello.lease.map(|it| LeaseRequest {
                term: it.term.map(Duration::from_micros),
                sent: Instant(it.sent),
            }),
            loan: hello.loan.map(|wire::Loan { pool, allocation }| Loan { pool, allocation }),
            ends: hello.ends.map(Instant),
            dispatchers: hello.dispatchers.into_iter().map(DispatcherId).collect(),
            incarnation: Incarnation(hello.incarnation),
            capacity: hello.capacity.ok_or(Malformed("capacity"))?.into(),
            takes_probes: hello.takes_probes,
            takes_express: hello.takes_express,
            takes_terms: hello.takes_terms,
            running: hello.running.into_iter().map(decode_started).collect::<Result<_, _>>()?,
            ended: hello.ended.into_iter().map(decode_ended).collect::<Result<_, _>>()?,
        })),
        Kind::Started(started) => Report::Started(decode_started(started)?),
        Kind::Ended(ended) => Report::Ended(decode_ended(ended)?),
        Kind::Returned(wire::Returned { job, first, end }) => {
            Report::Returned { job: JobId(job), tasks: first..end }
        }
        Kind::MemoryShort(short) => Report::MemoryShort(short),
        Kind::MemoryFree(free) => Report::MemoryFree(Bytes(free)),
        Kind::Room(room) => Report::Room(room.into()),
        Kind::Verdicts(verdicts) => overcommit::decode_verdicts(verdicts),
        Kind::Traffic(traffic) => Report::Traffic(net::decode_traffic(traffic).into()),
        Kind::Gpus(free) => Report::Gpus(Box::new(free.into())),
        Kind::Leaving(_) => Report::Leaving,
        Kind::Left(_) => Report::Left,
        Kind::Heartbeat(sent) => Report::Heartbeat(Instant(sent)),
        Kind::Probing(report) => return probes::decode_report(report),
    }))
}

fn encode_ended(ended: Ended, origin: Instant) -> wire::Ended {
    wire::Ended {
        attempt: Some(ended.attempt.into()),
        started: ended.started.map(|started| origin.0 + started.0),
        at: origin.0 + ended.at.0,
        yielded: micros(ended.yielded),
        usage: ended.usage.map(|usage| wire::Usage {
            cpu_time: micros(usage.cpu_time),
            peak_mem: usage.peak_mem.0,
            stdout_bytes: usage.stdout.0,
            stderr_bytes: usage.stderr.0,
            cpu_wait: micros(usage.cpu_wait),
            peak_milli_cpus: usage.peak_cpus.0,
            curve: usage.curve.into_iter().map(Into::into).collect(),
            gpus: usage.gpus.into_iter().map(Into::into).collect(),
        }),
        outcome: Some(match ended.outcome {
            Outcome::Exit(code) => WireOutcome::Exit(code),
            Outcome::Signal(signal) => WireOutcome::Signal(signal),
            Outcome::Timeout | Outcome::Outlasted => WireOutcome::Timeout(wire::Empty {}),
            Outcome::OutOfMemory => WireOutcome::OutOfMemory(wire::Empty {}),
            Outcome::Launch { message, exit_code } => {
                WireOutcome::Launch(wire::LaunchFailure { message, exit_code })
            }
            Outcome::Output { message } => WireOutcome::OutputFailure(message),
            Outcome::WorkerLost => WireOutcome::WorkerLost(wire::Empty {}),
            Outcome::Cancelled => WireOutcome::Cancelled(wire::Empty {}),
            Outcome::Requeued => WireOutcome::Requeued(wire::Empty {}),
            Outcome::Preempted { by } => WireOutcome::PreemptedBy(by.0),
            Outcome::Evicted(cause) => WireOutcome::Evicted(
                match cause {
                    Eviction::Pressure => wire::Eviction::Pressure,
                    Eviction::OutOfMemory => wire::Eviction::OutOfMemory,
                    Eviction::Slowed => wire::Eviction::Slowed,
                }
                .into(),
            ),
        }),
    }
}

fn decode_started(started: wire::Started) -> Result<Started, Malformed> {
    Ok(Started { attempt: decode_attempt(started.attempt)?, at: Instant(started.at) })
}

fn decode_ended(ended: wire::Ended) -> Result<Ended, Malformed> {
    let cut = |message: String| message[..message.floor_char_boundary(MAX_FAILURE_BYTES)].into();
    Ok(Ended {
        attempt: decode_attempt(ended.attempt)?,
        started: ended.started.map(Instant),
        at: Instant(ended.at),
        yielded: Duration::from_micros(ended.yielded),
        usage: ended.usage.map(|usage| {
            Box::new(Usage {
                cpu_time: Duration::from_micros(usage.cpu_time.min(MOST_SUMMED)),
                peak_mem: Bytes(usage.peak_mem),
                stdout: Bytes(usage.stdout_bytes.min(MOST_SUMMED)),
                stderr: Bytes(usage.stderr_bytes.min(MOST_SUMMED)),
                cpu_wait: Duration::from_micros(usage.cpu_wait),
                peak_cpus: MilliCpus(usage.peak_milli_cpus),
                curve: usage.curve.into_iter().map(Into::into).collect(),
                gpus: usage.gpus.into_iter().map(Into::into).collect(),
            })
        }),
        outcome: match ended.outcome.unwrap_or_else(unknown_outcome) {
            WireOutcome::Exit(code) => Outcome::Exit(code),
            WireOutcome::Signal(signal) => Outcome::Signal(signal),
            WireOutcome::Timeout(_) => Outcome::Timeout,
            WireOutcome::OutOfMemory(_) => Outcome::OutOfMemory,
            WireOutcome::Launch(wire::LaunchFailure { message, exit_code }) => {
                Outcome::Launch { message: cut(message), exit_code }
            }
            WireOutcome::OutputFailure(message) => Outcome::Output { message: cut(message) },
            WireOutcome::WorkerLost(_) => Outcome::WorkerLost,
            WireOutcome::Cancelled(_) => Outcome::Cancelled,
            WireOutcome::Requeued(_) => Outcome::Requeued,
            WireOutcome::PreemptedBy(job) => Outcome::Preempted { by: JobId(job) },
            WireOutcome::Evicted(cause) => {
                Outcome::Evicted(match cause.try_into().unwrap_or_default() {
                    wire::Eviction::Pressure => Eviction::Pressure,
                    wire::Eviction::OutOfMemory => Eviction::OutOfMemory,
                    wire::Eviction::Slowed => Eviction::Slowed,
                })
            }
        },
    })
}

/// To refuse it would only bring it back in the next hello, for ever.
fn unknown_outcome() -> WireOutcome {
    let message = "it ended in a way that this server is too old to know".into();
    WireOutcome::Launch(wire::LaunchFailure { message, exit_code: 1 })
}

fn decode_attempt(attempt: Option<wire::Attempt>) -> Result<AttemptId, Malformed> {
    attempt.map(Into::into).ok_or(Malformed("attempt"))
}

impl From<wire::Attempt> for AttemptId {
    fn from(wire::Attempt { job, task, number }: wire::Attempt) -> Self {
        Self { job: JobId(job), task: TaskIndex(task), number }
    }
}

impl From<AttemptId> for wire::Attempt {
    fn from(AttemptId { job, task, number }: AttemptId) -> Self {
        Self { job: job.0, task: task.0, number }
    }
}
