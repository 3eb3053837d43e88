//! `report`.

use std::collections::BTreeMap;
use std::iter;

use dunlin_api::{
    CardUse, ClassUse, GpuTime, Overcommit, Predictions, Report, ReportQuery, Size, Totals,
};
use dunlin_core::Bytes;

use crate::client::session::Session;
use crate::exit::warn;
use crate::flags::{Format, Period};
use crate::print::{print_json, print_line, print_table};
use crate::wording::time::{local_time, seconds};
use crate::wording::{command_line, gpus, shorten};

const CLASSES_SHOWN: usize = 20;

pub(super) async fn report(period: Period, all: bool, format: Format) -> anyhow::Result<()> {
    let query = ReportQuery { since: Some(period.since.as_secs_f64()) };
    let report = Session::new()?.call(async |client| client.report(query).await).await?;
    report.notes.iter().for_each(|note| warn(note));
    if format.json {
        return print_json(&report);
    }
    let Report { since, totals, overcommit, classes, gpus, gpu_users, .. } = report;
    if totals.attempts == 0 {
        print_line(&format!("No task has ended since {}.", local_time(since)))?;
        return print_gpus(&gpus, &gpu_users);
    }
    let facts = [("since", local_time(since))].into_iter().chain(facts(&totals, &overcommit));
    print_table(facts.map(|(label, value)| [label.into(), value]))?;

    let heading = match overcommit.enabled {
        true => ["PEAKS", "FREED", "AT BEST", "WRONG", "OVER"],
        false => ["PEAKS", "WOULD FREE", "AT BEST", "WOULD BE WRONG", "OVER"],
    };
    let rows = [("CPU", overcommit.predictions.cpu), ("memory", overcommit.predictions.mem)];
    print_line("")?;
    print_table(iter::once(heading.map(String::from)).chain(rows.map(predictions)))?;

    print_gpus(&gpus, &gpu_users)?;

    let shown = if all { usize::MAX } else { CLASSES_SHOWN };
    let heading = ["CLASS", "RUNS", "TIME", "REQUEST", "PEAK", "SUGGESTED"].map(String::from);
    print_line("")?;
    print_table(iter::once(heading).chain(classes.iter().take(shown).map(class)))?;
    if classes.len() > shown {
        print_line(&format!("… and {} more; --all shows them", classes.len() - shown))?;
    }
    Ok(())
}

fn print_gpus(gpus: &[CardUse], users: &BTreeMap<String, GpuTime>) -> anyhow::Result<()> {
    if gpus.is_empty() {
        return Ok(());
    }
    let times = |time: &GpuTime| {
        [Some(seconds(time.held)), gpus::mean_busy(time), gpus::idle(time)]
            .map(|it| it.unwrap_or("-".into()))
    };
    let card = |it: &CardUse| {
        let ([held, busy, idle], model) = (times(&it.time), it.model.clone().unwrap_or("-".into()));
        let peak = if it.time.measured > 0.0 { Bytes(it.peak_mem).to_string() } else { "-".into() };
        [it.worker.clone(), it.device.clone(), model, held, busy, idle, peak]
    };
    let user = |(name, time): (&String, _)| {
        let [held, busy, idle] = times(time);
        [name.clone(), held, busy, idle]
    };
    print_line("")?;
    let heading = ["WORKER", "GPU", "MODEL", "HELD", "BUSY", "HELD IDLE", "PEAK MEM"];
    print_table(iter::once(heading.map(String::from)).chain(gpus.iter().map(card)))?;
    print_line("")?;
    print_table(
        iter::once(["USER", "GPUS HELD", "BUSY", "HELD IDLE"].map(String::from))
            .chain(users.iter().map(user)),
    )
}

fn facts(totals: &Totals, overcommit: &Overcommit) -> impl Iterator<Item = (&'static str, String)> {
    let Totals { attempts, runtime, cpu_requested, cpu_time, cpu_wait, .. } = *totals;
    let of = |part: f64, whole: f64| percent((whole > 0.0).then(|| part / whole));
    let Overcommit { risk, predictor, .. } = overcommit;
    let terms = format!("{predictor} at a risk of {}", percent(Some(*risk)));
    let cpus = format!(
        "{} used of {} requested ({})",
        seconds(cpu_time),
        seconds(cpu_requested),
        of(cpu_time, cpu_requested)
    );
    let memory =
        format!("peaks were {} of the requests", of(totals.mem_at_peak, totals.mem_requested));
    let evictions = format!(
        "{} attempts, of which {} were evicted, losing {}",
        totals.reclaiming,
        totals.evicted,
        seconds(totals.lost)
    );
    let facts = [
        (
            "ran",
            Some(format!(
                "{attempts} attempt{}, for {}",
                if attempts == 1 { "" } else { "s" },
                seconds(runtime)
            )),
        ),
        ("CPU time", Some(cpus)),
        ("memory", (totals.mem_requested > 0.0).then_some(memory)),
        (
            "waited for a CPU",
            Some(format!(
                "{}, which is {} of the CPU time",
                seconds(cpu_wait),
                of(cpu_wait, cpu_time)
            )),
        ),
        (
            "overcommit",
            Some(match overcommit.enabled {
                true => format!("on, with {terms}"),
                false => format!("off; predicting in the shadow with {terms}"),
            }),
        ),
        ("reclaimed for", (overcommit.enabled || totals.reclaiming > 0).then_some(evictions)),
    ];
    facts.into_iter().filter_map(|(label, value)| Some((label, value?)))
}

fn predictions((name, it): (&str, Predictions)) -> [String; 5] {
    let [freed, best, wrong] = [it.savings, it.oracle_savings, it.violation_rate].map(percent);
    [name.into(), freed, best, wrong, seconds(it.judged)]
}

fn class(class: &ClassUse) -> [String; 6] {
    let (name, mut command) = (class.class.clone().or(class.name.clone()), class.command.clone());
    if let Some(program) = command.first_mut() {
        program.drain(..program.rfind('/').map_or(0, |slash| slash + 1));
    }
    let options = |Size { cpus, mem }: Size| {
        format!(
            "--cpus {cpus}{}",
            mem.map_or(String::new(), |mem| format!(" --mem {}", Bytes(mem)))
        )
    };
    let Size { cpus, mem } = class.peak;
    [
        shorten(&name.unwrap_or_else(|| command_line(&command)), 32),
        class.totals.attempts.to_string(),
        seconds(class.totals.runtime),
        options(class.request),
        format!("{cpus:.2}, {}", Bytes(mem.unwrap_or(0))),
        class.suggested.map_or("-".into(), options),
    ]
}

fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{}%", (share * 1000.0).round() / 10.0))
}
