//! What was asked for and what was used, class by class, and what overcommit makes of the difference.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use dunlin_api::{
    ClassUse, Overcommit, Predictions, Report, ReportQuery, Size, Totals, checked_duration,
    timestamp, wall_clock,
};
use dunlin_core::{Both, Bytes, Instant, Load, MilliCpus, Resource};

use super::gpus::MAX_ATTEMPTS;
use crate::state::{Fault, State};
use crate::store::{JobRow, JobUse};

const WEEK: Duration = Duration::from_secs(7 * 86_400);
/// Nothing is dispatched while they are read.
const MAX_JOBS: usize = 100_000;
const JOBS_AT_ONCE: usize = 200;
const MAX_CLASSES: usize = 1000;
/// A suggested `--mem` is this much over the highest peak, and at least the least.
const MEM_MARGIN: f64 = 1.25;
const LEAST_MEM: Bytes = Bytes(16 << 20);

impl State {
    pub(crate) fn report(&self, query: ReportQuery) -> Result<Report, Fault> {
        let span = query.since.map_or(Ok(WEEK), |since| checked_duration(since, "since"))?;
        let since = wall_clock().before(span);
        let jobs = self.store.use_by_job(since, MAX_JOBS)?;
        let mut notes = Vec::new();
        if jobs.len() == MAX_JOBS {
            notes.push(format!("only the latest {MAX_JOBS} jobs are counted"));
        }
        let (mut classes, mut totals) = (self.classes(jobs)?, Totals::default());
        classes.iter().for_each(|class| totals += class.totals);
        let waste = |Totals { cpu_requested, cpu_time, mem_requested, mem_at_peak, .. }| {
            let cpus = (cpu_requested - cpu_time) / totals.cpu_requested;
            cpus.max(0.0) + ((mem_requested - mem_at_peak) / totals.mem_requested).max(0.0)
        };
        classes.sort_by(|a, b| waste(b.totals).total_cmp(&waste(a.totals)));
        if classes.len() > MAX_CLASSES {
            notes.push(format!("of {} classes, {MAX_CLASSES} are listed", classes.len()));
            classes.truncate(MAX_CLASSES);
        }
        let gpus = self.gpu_report(since)?;
        notes
            .extend(gpus.is_cut_short.then(|| {
                format!("only the latest {MAX_ATTEMPTS} attempts count towards the GPUs")
            }));
        Ok(Report {
            gpus: gpus.cards.into_values().collect(),
            gpu_users: gpus.users,
            since: timestamp(since),
            totals,
            overcommit: self.overcommit(since)?,
            classes,
            notes,
        })
    }

    fn overcommit(&self, since: Instant) -> Result<Overcommit, Fault> {
        let settings = self.scheduler.rules().overcommit;
        let of = |resource| {
            self.store.score(since, resource).map(|score| Predictions {
                judged: score.seconds,
                savings: score.savings(),
                oracle_savings: score.oracle_savings(),
                violation_rate: score.violation_rate(),
                severity: score.severity(),
            })
        };
        Ok(Overcommit {
            enabled: settings.enabled,
            risk: settings.risk.as_fraction(),
            predictor: settings.predictor.to_string(),
            predictions: Both { cpu: of(Resource::Cpu)?, mem: of(Resource::Mem)? },
        })
    }

    /// The jobs come latest first, and so do the classes.
    fn classes(&self, jobs: Vec<JobUse>) -> Result<Vec<ClassUse>, Fault> {
        let (mut places, mut classes) = (HashMap::new(), Vec::<(JobRow, JobUse)>::new());
        let (ids, mut rows) = (Vec::from_iter(jobs.iter().map(|it| it.job)), BTreeMap::new());
        for (place, used) in jobs.into_iter().enumerate() {
            if place % JOBS_AT_ONCE == 0 {
                rows = self.store.jobs(&ids[place..ids.len().min(place + JOBS_AT_ONCE)])?;
            }
            let Some(row) = rows.remove(&used.job) else { continue };
            let (origin, request) = (row.spec.origin, &row.spec.request);
            let key = (origin.user, origin.class, origin.name, request.cpus, request.mem);
            let place = *places.entry(key).or_insert(classes.len());
            let Some((_, sum)) = classes.get_mut(place) else {
                classes.push((row, used));
                continue;
            };
            sum.totals += used.totals;
            sum.peak = sum.peak.max(used.peak);
            sum.has_succeeded |= used.has_succeeded;
            sum.ran_out_of_memory |= used.ran_out_of_memory;
        }
        Ok(classes.into_iter().map(|(row, used)| class_use(row, &used)).collect())
    }
}

fn class_use(JobRow { owner, submission, spec, .. }: JobRow, used: &JobUse) -> ClassUse {
    let (request, runtime) = (Load::of(&spec.request), used.totals.runtime);
    // One that was killed at its limit needs an unknown amount more.
    let needed = Load {
        mem: Bytes(2 * request.mem.0 * u64::from(used.ran_out_of_memory)),
        ..Load::default()
    };
    ClassUse {
        user: owner,
        class: submission.class,
        name: submission.name,
        command: submission.command,
        totals: Totals {
            cpu_requested: runtime * request.cpus.as_cpus(),
            mem_requested: runtime * request.mem.0 as f64,
            mem_at_peak: if request.mem.0 > 0 { used.totals.mem_at_peak } else { 0.0 },
            ..used.totals
        },
        request: Size { mem: submission.mem, ..request.into() },
        peak: used.peak.into(),
        suggested: used.has_succeeded.then(|| suggestion(used.peak).max(needed).into()),
    }
}

/// In round figures: tenths of a CPU up to one and then whole ones, and memory to three bits.
fn suggestion(peak: Load) -> Load {
    let cpus = match peak.cpus.0 {
        ..1000 => peak.cpus.0.max(1).next_multiple_of(100),
        // A quarter over is a helper thread, or the noise of measuring.
        many => (many - 250).next_multiple_of(1000),
    };
    let mem = ((peak.mem.0 as f64 * MEM_MARGIN) as u64).max(LEAST_MEM.0);
    Load { cpus: MilliCpus(cpus), mem: Bytes(mem.next_multiple_of(1 << (mem.ilog2() - 2))) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggestion_is_a_round_figure_above_the_peak() {
        let suggested = |cpus, mebibytes: u64| {
            let Load { cpus, mem } =
                suggestion(Load { cpus: MilliCpus(cpus), mem: Bytes(mebibytes << 20) });
            format!("{cpus} {mem}")
        };
        assert_eq!(
            [suggested(0, 1), suggested(230, 100), suggested(2040, 900), suggested(2400, 3000)],
            ["0.1 16M", "0.3 128M", "2 1.3G", "3 4G"]
        );
    }
}
