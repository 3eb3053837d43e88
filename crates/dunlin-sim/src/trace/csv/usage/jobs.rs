//! A usage file as jobs: each spell in which a task was seen is one, submitted at its first row.

use dunlin_core::{Bytes, Instant, Resource};

use crate::trace::builder::{Builder, Unusable};
use crate::trace::csv::{Decimal, UsageFile, UsageLayout};
use crate::trace::field::{cpus, micros};
use crate::trace::text::Text;
use crate::trace::{Curves, TraceError, TraceJob};

/// A task that is missing for longer than this has ended. Through a shorter gap its use holds.
const MOST_MISSING_STEPS: u64 = 12;

/// A row's task, its time, and its place in the file.
type Key = (u32, Instant, usize);

pub(in crate::trace) fn read(
    text: Text,
    layout: &UsageLayout,
    decimal: Option<Decimal>,
    builder: &mut Builder,
) -> Result<(), TraceError> {
    let resources = if layout.mem_unit.is_some() { &Resource::ALL[..] } else { &[Resource::Cpu] };
    let file = UsageFile::from_text(text, layout, resources, decimal)?;
    let ranks = file.ranks_by_name();
    let rows = file.rows.iter().enumerate();
    let mut keys: Vec<Key> =
        rows.map(|(row, (at, task))| (ranks[*task as usize], *at, row)).collect();
    keys.sort_unstable();
    let step_us = usual_step_us(&keys).ok_or_else(|| {
        TraceError::File("no task has rows at two times, so their runtimes can't be told".into())
    })?;
    for spell in keys.chunk_by(|a, b| a.0 == b.0 && b.1.0 - a.1.0 <= MOST_MISSING_STEPS * step_us) {
        builder.add(None, |runtimes| {
            let steps = step_of(spell, spell[spell.len() - 1].1, step_us) + 1;
            runtimes.push(micros("its runtime", steps as f64 * step_us as f64 / 1e6)?);
            job_of(&file, layout, spell, step_us)
        })?;
    }
    let assumed = [
        (layout.cpu_unit.is_none(), "cpu and cpu_limit are taken to be in CPUs; see --cpu-unit"),
        (layout.mem_unit.is_none(), "memory is left out; --mem-unit brings it in"),
    ];
    builder.trace.notes = file.remarks;
    builder.trace.notes.extend(assumed.into_iter().filter(|it| it.0).map(|it| it.1.into()));
    Ok(())
}

/// The median time between a task's rows.
fn usual_step_us(keys: &[Key]) -> Option<u64> {
    let pairs = keys.windows(2).filter(|pair| pair[0].0 == pair[1].0 && pair[0].1 < pair[1].1);
    let mut gaps: Vec<_> = pairs.map(|pair| pair[1].1.0 - pair[0].1.0).collect();
    let middle = gaps.len().checked_sub(1)? / 2;
    Some(*gaps.select_nth_unstable(middle).1)
}

fn step_of(spell: &[Key], at: Instant, step_us: u64) -> usize {
    ((at.0 - spell[0].1.0 + step_us / 2) / step_us) as usize
}

/// It asks for the largest of its limits.
fn job_of(
    file: &UsageFile,
    layout: &UsageLayout,
    spell: &[Key],
    step_us: u64,
) -> Result<TraceJob, Unusable> {
    let read = |column: &[[f64; 2]], unit: f64| {
        let (mut curve, mut limit) = (Vec::<u64>::new(), 0.0);
        for (_, at, row) in spell {
            let ([used, allowed], step) = (column[*row], step_of(spell, *at, step_us));
            if curve.len() <= step {
                curve.resize(step, curve.last().copied().unwrap_or(0));
                curve.push(0);
            }
            curve[step] = curve[step].max((used.min(allowed) * unit).round() as u64);
            limit = f64::max(limit, allowed * unit);
        }
        (curve, limit)
    };
    let (cpu, milli_cpus) = read(&file.amounts[0], 1000.0 / layout.cpu_unit.unwrap_or(1.0));
    let mem = layout.mem_unit.map(|unit| read(&file.amounts[1], unit.0 as f64));
    let (mem, bytes) = mem.unwrap_or_default();
    if milli_cpus == 0.0 {
        return Err(Unusable::Because("its cpu_limit is always zero"));
    }
    let (_, name) = &file.tasks[file.rows[spell[0].2].1 as usize];
    Ok(TraceJob {
        cpus: cpus("cpu_limit, in CPUs,", (milli_cpus / 1000.0).max(0.001))?,
        mem: Bytes(bytes as u64).min(Bytes::MAX),
        uses: [Curves { cpu, mem }].into(),
        ..TraceJob::new(name, spell[0].1)
    })
}
