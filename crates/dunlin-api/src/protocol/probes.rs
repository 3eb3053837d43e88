//! Orders and reports about probes, in both directions.

use std::sync::Arc;

use dunlin_core::{
    ClearWorkers, Deal, Discipline, JobId, Length, MilliCpus, Probe, ProbeOrder, ProbeReport,
    Report, Theft, WorkerId,
};

use super::wire::probe_order::Kind as OrderKind;
use super::wire::probe_report::Kind as ReportKind;
use super::{Malformed, wire};

pub(super) fn encode_order(order: ProbeOrder) -> wire::ProbeOrder {
    let kind = match order {
        ProbeOrder::Deal(Deal { number, discipline, reserved }) => {
            let discipline = match discipline {
                Discipline::InOrder => wire::deal::Discipline::InOrder,
                Discipline::Stealing => wire::deal::Discipline::Stealing,
                Discipline::LeastWork => wire::deal::Discipline::LeastWork,
            };
            let (discipline, reserved_milli_cpus) = (discipline.into(), reserved.0);
            OrderKind::Deal(wire::Deal { number, discipline, reserved_milli_cpus })
        }
        ProbeOrder::Enqueue(probe, clear) => OrderKind::Enqueue(encode_probe(probe, clear)),
        ProbeOrder::Decline(job) => OrderKind::Decline(job.0),
        ProbeOrder::Surrender(theft) => {
            OrderKind::Surrender(encode_theft(theft, Vec::new(), false))
        }
        ProbeOrder::TasksLeft(left) => OrderKind::TasksLeft(wire::TasksLeft {
            jobs: left.into_iter().map(|(job, tasks)| (job.0, tasks)).collect(),
        }),
    };
    wire::ProbeOrder { kind: Some(kind) }
}

pub(super) fn decode_order(order: wire::ProbeOrder) -> Result<Option<ProbeOrder>, Malformed> {
    let Some(kind) = order.kind else { return Ok(None) };
    Ok(Some(match kind {
        OrderKind::Deal(deal) => ProbeOrder::Deal(Deal {
            number: deal.number,
            discipline: match deal.discipline() {
                wire::deal::Discipline::InOrder => Discipline::InOrder,
                wire::deal::Discipline::Stealing => Discipline::Stealing,
                wire::deal::Discipline::LeastWork => Discipline::LeastWork,
            },
            reserved: MilliCpus(deal.reserved_milli_cpus),
        }),
        OrderKind::Enqueue(mut probe) => {
            let clear = take_clear(&mut probe);
            ProbeOrder::Enqueue(decode_probe(probe)?, clear)
        }
        OrderKind::Decline(job) => ProbeOrder::Decline(JobId(job)),
        OrderKind::Surrender(theft) => ProbeOrder::Surrender(decode_theft(&theft)),
        OrderKind::TasksLeft(left) => {
            ProbeOrder::TasksLeft(left.jobs.into_iter().map(|(job, n)| (JobId(job), n)).collect())
        }
    }))
}

pub(super) fn encode_report(deal: u32, report: ProbeReport) -> wire::ProbeReport {
    let kind = match report {
        ProbeReport::Ask(probe) => ReportKind::Ask(encode_probe(probe, None)),
        ProbeReport::Watch(job) => ReportKind::Watch(job.0),
        ProbeReport::Dropped(probe) => ReportKind::Dropped(encode_probe(probe, None)),
        ProbeReport::Refused(probe, clear) => ReportKind::Refused(encode_probe(probe, clear)),
        ProbeReport::Query(jobs) => {
            ReportKind::Query(wire::Query { jobs: jobs.into_iter().map(|job| job.0).collect() })
        }
        ProbeReport::Idle(room) => ReportKind::Idle(room.into()),
        ProbeReport::Blocked(is_blocked) => ReportKind::Blocked(is_blocked),
        ProbeReport::Surrendered { theft, probes, is_blocked } => {
            ReportKind::Surrendered(encode_theft(theft, probes, is_blocked))
        }
    };
    wire::ProbeReport { deal, kind: Some(kind) }
}

pub(super) fn decode_report(report: wire::ProbeReport) -> Result<Option<Report>, Malformed> {
    let wire::ProbeReport { deal, kind: Some(kind) } = report else { return Ok(None) };
    let report = match kind {
        ReportKind::Ask(probe) => ProbeReport::Ask(decode_probe(probe)?),
        ReportKind::Watch(job) => ProbeReport::Watch(JobId(job)),
        ReportKind::Dropped(probe) => ProbeReport::Dropped(decode_probe(probe)?),
        ReportKind::Refused(mut probe) => {
            let clear = take_clear(&mut probe);
            ProbeReport::Refused(decode_probe(probe)?, clear)
        }
        ReportKind::Query(query) => ProbeReport::Query(query.jobs.into_iter().map(JobId).collect()),
        ReportKind::Idle(room) => ProbeReport::Idle(room.into()),
        ReportKind::Blocked(is_blocked) => ProbeReport::Blocked(is_blocked),
        ReportKind::Surrendered(theft) => ProbeReport::Surrendered {
            theft: decode_theft(&theft),
            is_blocked: theft.blocked,
            probes: theft.probes.into_iter().map(decode_probe).collect::<Result<_, _>>()?,
        },
    };
    Ok(Some(Report::Probing { deal, report }))
}

fn encode_probe(probe: Probe, clear: Option<Arc<ClearWorkers>>) -> wire::Probe {
    let length = match probe.length {
        Length::Short => wire::probe::Length::Short,
        Length::Long => wire::probe::Length::Long,
        Length::Gang => wire::probe::Length::Gang,
    };
    wire::Probe {
        job: probe.job.0,
        count: probe.count,
        request: Some(probe.request.into()),
        length: length.into(),
        estimate: probe.estimate_us,
        tasks_left: probe.tasks_left,
        refusals: probe.refusals.into(),
        clear: clear
            .map(|it| wire::ClearWorkers { version: it.version(), words: it.words().into() }),
    }
}

fn decode_probe(probe: wire::Probe) -> Result<Probe, Malformed> {
    Ok(Probe {
        job: JobId(probe.job),
        count: Some(probe.count).filter(|count| *count > 0).ok_or(Malformed("count"))?,
        length: match probe.length() {
            wire::probe::Length::Short => Length::Short,
            wire::probe::Length::Long => Length::Long,
            wire::probe::Length::Gang => Length::Gang,
        },
        request: probe.request.ok_or(Malformed("request"))?.into(),
        estimate_us: probe.estimate,
        tasks_left: probe.tasks_left,
        refusals: probe.refusals.try_into().unwrap_or(u8::MAX),
    })
}

fn take_clear(probe: &mut wire::Probe) -> Option<Arc<ClearWorkers>> {
    probe.clear.take().map(|clear| Arc::new(ClearWorkers::new(clear.version, clear.words)))
}

fn encode_theft(
    Theft { thief, room, tries }: Theft,
    probes: Vec<Probe>,
    blocked: bool,
) -> wire::Theft {
    let probes = probes.into_iter().map(|probe| encode_probe(probe, None)).collect();
    wire::Theft { thief: thief.0, tries: tries.into(), probes, blocked, room: Some(room.into()) }
}

fn decode_theft(theft: &wire::Theft) -> Theft {
    let room = theft.room.clone().unwrap_or_default().into();
    Theft { thief: WorkerId(theft.thief), room, tries: theft.tries.try_into().unwrap_or(0) }
}

#[cfg(test)]
mod tests {
    use dunlin_core::Resources;

    use super::*;

    /// A server's own worker is alone, so no live test steals.
    #[test]
    fn every_message_survives_the_wire() {
        let (job, request, length) = (JobId(1), Resources::cpus(2), Length::Gang);
        let probe =
            Probe { job, count: 3, request, length, estimate_us: 4, tasks_left: 5, refusals: 6 };
        let clear = Some(Arc::new(ClearWorkers::new(7, vec![8, u64::MAX])));
        let theft = Theft { thief: WorkerId(9), room: Resources::cpus(15), tries: 10 };
        let deal = Deal { number: 11, discipline: Discipline::LeastWork, reserved: MilliCpus(12) };
        for order in [
            ProbeOrder::Deal(deal),
            ProbeOrder::Enqueue(probe.clone(), clear.clone()),
            ProbeOrder::Decline(job),
            ProbeOrder::Surrender(theft.clone()),
            ProbeOrder::TasksLeft(vec![(job, 13)]),
        ] {
            assert_eq!(decode_order(encode_order(order.clone())).unwrap(), Some(order));
        }
        for report in [
            ProbeReport::Ask(probe.clone()),
            ProbeReport::Watch(job),
            ProbeReport::Dropped(probe.clone()),
            ProbeReport::Refused(probe.clone(), clear),
            ProbeReport::Query(vec![job]),
            ProbeReport::Idle(Resources::cpus(16)),
            ProbeReport::Blocked(true),
            ProbeReport::Surrendered { theft, probes: vec![probe], is_blocked: true },
        ] {
            let decoded = decode_report(encode_report(14, report.clone())).unwrap();
            assert_eq!(decoded, Some(Report::Probing { deal: 14, report }));
        }
    }
}
