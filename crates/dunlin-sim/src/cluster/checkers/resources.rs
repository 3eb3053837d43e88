//! No task gets what is another's, or what it has no right to.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::cluster::{Disk, History, Run};

pub fn nothing_is_double_booked(history: &History, disk: &Disk) -> Result<(), String> {
    history.at_each_start(|new, alive| {
        let here: Vec<_> = alive.iter().filter(|run| run.machine == new.machine).collect();
        let sum = |amount: &dyn Fn(&Run) -> u64| here.iter().map(|run| amount(run)).sum::<u64>();
        let capacity = &history.capacities[new.machine];

        // A task that has been suspended or is being ended may have lent out its CPUs, and a
        // promised one may start on top of any lane.
        let is_promised = |run: &Run| disk.promises.contains_key(&run.attempt.job);
        let keeps_cpus = |run: &Run| {
            run.first_frozen.is_none()
                && run.signals.is_empty()
                && !is_promised(run)
                && !run.reclaimed.cpu
        };
        let cpus = sum(&|run| if keeps_cpus(run) { run.request.cpus.0 } else { 0 });
        let lane = (capacity.cpus.as_cpus() * history.express_share).ceil() as u64 * 1000;
        // After a stall, the lane opens once more.
        let may_have_stalled =
            here.iter().any(|run| new.started - run.started >= Duration::from_secs(9));
        let lanes = if may_have_stalled { 2 * lane } else { lane };
        ensure!(cpus <= capacity.cpus.0 + lanes, "{new:?} overbooked the CPUs");
        let mem = sum(&|run| if run.reclaimed.mem { 0 } else { run.request.mem.0 });
        ensure!(mem <= capacity.mem.0, "{new:?} overbooked memory");
        for (name, _) in new.request.named.iter() {
            let used = sum(&|run| run.request.named.count(name));
            ensure!(used <= capacity.named.count(name), "{new:?} overbooked {name}");
        }
        let gpus: BTreeSet<_> = here.iter().flat_map(|run| &run.gpus).collect();
        ensure!(gpus.len() as u64 == sum(&|run| run.request.gpus), "{new:?} shares a GPU");
        ensure!(gpus.iter().all(|gpu| u64::from(**gpu) < capacity.gpus), "{new:?} invented a GPU");
        Ok(())
    })
}

pub fn tasks_run_where_they_may(history: &History, _: &Disk) -> Result<(), String> {
    let specs = history.specs();
    for run in &history.runs {
        let (spec, worker) =
            (specs[&run.attempt.job], history.capacities[run.machine].named.affinity());
        for (name, value) in &spec.request.named.affinity().labels {
            ensure!(worker.labels.get(name) == Some(value), "{run:?} needed {name}={value}");
        }
        ensure!(worker.user.is_none_or(|only| only == spec.origin.user), "{run:?} is a stranger's");
        let serves = |gpu: &u16| {
            let (needs, card) =
                (spec.request.named.affinity().needs.as_ref(), worker.cards.get(usize::from(*gpu)));
            needs.is_none_or(|needs| Some(needs) == card)
        };
        ensure!(run.gpus.iter().all(serves) && !run.met_outsider, "{run:?} had the wrong GPU");
    }
    Ok(())
}

/// By the tasks that have no promise.
pub fn quotas_hold(history: &History, disk: &Disk) -> Result<(), String> {
    let specs = history.specs();
    let owner = |run: &Run| specs[&run.attempt.job].origin.user;
    history.at_each_start(|new, alive| {
        let theirs = alive.iter().filter(|run| owner(run) == owner(new));
        let ordinary = theirs.filter(|run| !disk.promises.contains_key(&run.attempt.job));
        let cpus: u64 = ordinary.map(|run| run.request.cpus.0).sum();
        ensure!(
            history.quotas.get(&owner(new)).is_none_or(|most| cpus <= most.0),
            "{new:?} broke a quota"
        );
        Ok(())
    })
}
