//! A store with a million finished jobs, against one with none. With `DUNLIN_POSTGRES`, which
//! `.ci/postgres` sets, both are in PostgreSQL.

use std::process::Stdio;

use crate::rig::{Rig, medians, program, seconds};
use crate::verdict::at_most;

/// Real jobs, whose rows are then doubled until there are 2^20.
const SEED_JOBS: u64 = 32;
const DOUBLINGS: u32 = 15;

struct Store {
    rig: Rig,
    url: Option<String>,
}

pub(crate) fn a_million_finished_jobs() -> bool {
    let [full, empty] = ["full", "empty"].map(Store::new);
    full.fill();
    let time = |store: &Store, words| seconds(store.rig.command(words).stderr(Stdio::null()));
    let start = |store: &Store| {
        store.rig.output("stop");
        time(store, "credits")
    };
    let compare = |what: &str, rounds, run: &dyn Fn(&Store) -> f64| {
        let (many, none) = medians(rounds, || run(&full), || run(&empty));
        let (many_ms, none_ms) = (many * 1e3, none * 1e3);
        let what =
            format!("{what} with a million jobs in {many_ms:.2} ms, over none's {none_ms:.2} ms");
        at_most(&what, many / none, 2.0)
    };
    empty.rig.output("credits");
    compare("start", 21, &start)
        & compare("list", 101, &|store| time(store, "list"))
        & compare("submit", 101, &|store| time(store, "submit -- true"))
}

impl Store {
    fn new(name: &str) -> Self {
        let url = std::env::var("DUNLIN_POSTGRES").ok().map(|server| {
            let create = format!("CREATE DATABASE history_{name}");
            seconds(program("psql", &format!("{server}/postgres --command")).arg(create));
            format!("{server}/history_{name}")
        });
        let store = url.as_ref().map(|url| format!("server.store = '{url}'")).unwrap_or_default();
        Self { rig: Rig::unused(&format!("worker.cpus = 2\nhistory.jobs = 2000000\n{store}")), url }
    }

    /// A quarter of them are arrays, and a quarter fail.
    fn fill(&self) {
        for job in 0..SEED_JOBS {
            let words = ["--array 1-3 -- true", "-- false", "--time 1m -- true", "-- true"];
            self.rig
                .command(&format!("run {}", words[job as usize % 4]))
                .stderr(Stdio::null())
                .status()
                .unwrap();
        }
        self.rig.output("stop");
        let mut sql = String::from("BEGIN;");
        for jobs in (0..DOUBLINGS).map(|doublings| SEED_JOBS << doublings) {
            for (table, change) in [
                (
                    "jobs",
                    format!(
                        "id = id + {jobs}, key = (id * 2654435761 % 4294967296) || '-' || id || '-{jobs}'"
                    ),
                ),
                ("progress", format!("job = job + {jobs}")),
                ("tasks", format!("job = job + {jobs}")),
                ("attempts", format!("job = job + {jobs}")),
            ] {
                sql += &format!(
                    "CREATE TEMP TABLE more AS SELECT * FROM {table}; UPDATE more SET {change};
                     INSERT INTO {table} SELECT * FROM more; DROP TABLE more;"
                );
            }
        }
        match &self.url {
            Some(url) => {
                sql += "SELECT setval('jobs_id_seq', max(id)) FROM jobs; COMMIT; ANALYZE";
                seconds(program("psql", &format!("{url} --command")).arg(sql));
            }
            None => rusqlite::Connection::open(self.rig.home().store())
                .unwrap()
                .execute_batch(&(sql + "COMMIT"))
                .unwrap(),
        }
        let last = self.rig.output("show last --json");
        assert!(last.contains(&format!("\"id\": {}", SEED_JOBS << DOUBLINGS)), "{last}");
    }
}
