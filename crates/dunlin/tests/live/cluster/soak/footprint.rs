//! What the lab's cluster holds, and the check that it doesn't grow.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use dunlin_sim::lab;

use super::mishaps::{Machine, Premises};
use crate::cluster::site::Site;
use crate::sandbox::eventually;

/// The rows of all tables, whatever they are.
const ROWS: &str = "SELECT sum((xpath('//count/text()', query_to_xml(
    'SELECT count(*) FROM ' || tablename, false, true, '')))[1]::text::int)
    FROM pg_tables WHERE schemaname = current_schema()";

#[derive(Debug)]
pub(super) struct Footprint(BTreeMap<&'static str, u64>);

impl Footprint {
    pub(super) fn of(premises: &Premises, site: &Site) -> Self {
        let [server, worker] = [&premises.servers[0], &premises.workers[0]];
        let descriptors = |it: &Machine| entries(format!("/proc/{}/fd", it.daemon.pid())).len();
        let cgroups = attempts_cgroups(site).len();
        Self(BTreeMap::from([
            ("server's kB", own_memory_kb(server)),
            ("worker's kB", own_memory_kb(worker)),
            ("server's descriptors", descriptors(server) as u64),
            ("worker's descriptors", descriptors(worker) as u64),
            ("cgroups", cgroups as u64),
            ("rows", premises.postgres.number(ROWS)),
            (
                "store's kB",
                premises.postgres.number("SELECT pg_database_size(current_database()) / 1024"),
            ),
            ("output directories", entries(site.path("output")).len() as u64),
        ]))
    }
}

/// The first third is for the store to fill. What grew steadily from nothing would have a median
/// two thirds higher in the last than in the second. Counts follow the queue, and so have some slack.
pub(super) fn assert_level(all: &[Footprint]) {
    let (second, last) = all[all.len() / 3..].split_at(all.len() / 3);
    let mut grown = Vec::new();
    for name in all[0].0.keys() {
        let [before, after] = [second, last].map(|third| {
            let mut amounts: Vec<_> = third.iter().map(|it| it.0[name]).collect();
            amounts.sort_unstable();
            amounts[amounts.len() / 2]
        });
        let most = all.iter().map(|it| it.0[name]).max().unwrap();
        println!("{name}: {before}, then {after}, and at most {most}");
        if after > before + before / 4 + 20 {
            grown.push(name);
        }
    }
    assert!(grown.is_empty(), "{grown:?} grew");
}

/// Launchers are kept for reuse, and each may keep a cgroup.
pub(super) fn assert_idle(premises: &Premises, site: &Site, earlier: &[Footprint]) {
    assert!(earlier.iter().any(|it| it.0["cgroups"] > 0), "no cgroup was ever found");
    let workers = || premises.admin.json("status")["workers"].as_array().unwrap().len();
    eventually("every worker is back", || workers() == lab::WORKERS);
    let launchers: usize = premises.workers.iter().map(|it| it.daemon.children().len()).sum();
    let cgroups = attempts_cgroups(site);
    assert!(cgroups.len() <= launchers, "{launchers} launchers have {cgroups:?}");
    for cgroup in cgroups {
        let members = fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default();
        assert_eq!(members, "", "{} is not empty", cgroup.display());
    }
}

/// All that are beside one which a task has been in.
fn attempts_cgroups(site: &Site) -> Vec<PathBuf> {
    let runs = site.read("runs");
    let parent = |run: &str| {
        let [_, controller, path] = run.splitn(3, ':').collect::<Vec<_>>()[..] else { return None };
        Some(Path::new(&format!("/sys/fs/cgroup/{controller}{path}")).parent()?.to_owned())
    };
    let parents: BTreeSet<_> = runs.lines().filter_map(parent).collect();
    parents.into_iter().flat_map(entries).filter(|path| path.is_dir()).collect()
}

fn entries(dir: impl AsRef<Path>) -> Vec<PathBuf> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// Without the pages of the binary, which come in as they are first used.
fn own_memory_kb(machine: &Machine) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", machine.daemon.pid())).unwrap();
    let (_, rest) = status.split_once("RssAnon:").unwrap();
    rest.split_whitespace().next().unwrap().parse().unwrap()
}
