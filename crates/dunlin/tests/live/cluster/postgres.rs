//! A real PostgreSQL, on a machine of its own.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::Signal;

use super::site::{BOB, Daemon, Host, Shell, Site};
use crate::sandbox::eventually;

pub(super) struct Postgres {
    daemon: Option<Daemon>,
    host: Host,
}

impl Postgres {
    pub(super) fn start(site: &Site) -> Self {
        let mut postgres = Self { daemon: None, host: site.host("db") };
        let initdb = program("initdb").display().to_string();
        let script = format!(
            "{initdb} --pgdata data --username dunlin --encoding UTF8 --locale C --no-sync
             echo host all dunlin 10.77.0.0/24 trust > data/pg_hba.conf"
        );
        postgres.shell().sh(&script).succeeds();
        postgres.restart();
        postgres
    }

    pub(super) fn url(&self) -> String {
        format!("postgres://dunlin@{}/postgres", self.host.ip)
    }

    pub(super) fn number(&self, query: &str) -> u64 {
        let answer = self.shell().sh(&format!("psql {} -Atc \"{query}\"", self.url())).succeeds();
        answer.trim().parse().unwrap()
    }

    /// As after a crash.
    pub(super) fn restart(&mut self) {
        self.daemon.take().into_iter().for_each(|daemon| daemon.end_with(Signal::SIGQUIT));
        let mut command = self.shell().program(program("postgres"));
        command.args(["-D", "data", "-h", &self.host.ip, "-k", ""]);
        self.daemon = Some(self.host.spawn(command));
        eventually("PostgreSQL is up", || {
            self.shell().sh(&format!("psql {} --command SELECT", self.url())).code == 0
        });
    }

    fn shell(&self) -> Shell {
        self.host.root().become_user(BOB)
    }
}

fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").expect("Debian's postgresql is installed");
    versions.map(|version| version.unwrap().path()).max().unwrap().join("bin").join(name)
}
