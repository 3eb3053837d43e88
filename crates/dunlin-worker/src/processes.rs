//! Finding and signalling a subreaper's descendants, which needs no cgroup.

use std::collections::BTreeSet;
use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Process;

pub(crate) fn children(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists.flat_map(|list| parse_pids(&list)).collect()
}

/// Parents come before their children.
pub(crate) fn descendants(ancestor: Pid) -> Vec<Pid> {
    let (mut found, mut next) = (children(ancestor), 0);
    while let Some(&pid) = found.get(next) {
        found.extend(children(pid));
        next += 1;
    }
    found
}

/// From its parent up. There are none if there is no such process.
pub(crate) fn ancestors(pid: Pid) -> impl Iterator<Item = Pid> {
    let parent =
        |pid: &Pid| Some(Pid::from_raw(Process::new(pid.as_raw()).ok()?.stat().ok()?.ppid));
    std::iter::successors(parent(&pid), parent)
}

/// Leaves out 0, which is how a process of another pid namespace is listed, and which `kill`
/// would take for our own group.
pub(crate) fn parse_pids(list: &str) -> Vec<Pid> {
    list.split_whitespace()
        .filter_map(|pid| pid.parse().ok())
        .filter(|pid| *pid > 0)
        .map(Pid::from_raw)
        .collect()
}

/// A process that has exited meanwhile is no error.
pub(crate) fn signal_all(pids: impl IntoIterator<Item = Pid>, signal: Signal) {
    for pid in pids {
        kill(pid, signal).ok();
    }
}

/// Goes round until it finds nobody new, since a process can fork before its signal lands.
pub(crate) fn stop_descendants(ancestor: Pid) {
    let mut stopped = BTreeSet::new();
    for _ in 0..100 {
        let new: Vec<_> =
            descendants(ancestor).into_iter().filter(|pid| stopped.insert(*pid)).collect();
        if new.is_empty() {
            break;
        }
        signal_all(new, Signal::SIGSTOP);
    }
}

/// Children first, or a shell would see its jobs stopped and give up on them.
pub(crate) fn continue_descendants(ancestor: Pid) {
    signal_all(descendants(ancestor).into_iter().rev(), Signal::SIGCONT);
}

/// Sums the fields of these names in a file of `name value` lines, as `/proc` and cgroups have.
pub(crate) fn sum_fields(text: &str, names: &[&str]) -> u64 {
    let values = text.lines().filter_map(|line| {
        let mut words = line.split_whitespace();
        names.contains(&words.next()?).then(|| words.next()?.parse::<u64>().ok())?
    });
    values.sum()
}
