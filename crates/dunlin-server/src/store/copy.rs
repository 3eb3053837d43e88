//! Copying a whole store. A backup is a SQLite file, whichever kind it was made from.

use std::fs;
use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::postgres::Postgres;
use super::sqlite::Sqlite;
use super::values::{Row, values};
use super::{Database, Location, Result, Store};

const TABLES: [&str; 17] = [
    "accounts",
    "attempts",
    "classes",
    "credentials",
    "declarations",
    "environments",
    "jobs",
    "lines",
    "margins",
    "notifications",
    "peaks",
    "pools",
    "progress",
    "promises",
    "tasks",
    "tokens",
    "workers",
];

/// Fills a store that has never had a job from a SQLite file, which is left as it is. Returns how
/// many jobs there are.
pub(crate) fn import(file: &Path, target: &Location, scratch: &Path) -> anyhow::Result<u64> {
    let copy = tempfile::NamedTempFile::new_in(scratch)?;
    fs::copy(file, &copy).with_context(|| format!("cannot read {}", file.display()))?;
    let source = Sqlite::open(copy.path()).map_err(|error| {
        let cause =
            format!("{error:#}").replace(&*copy.path().to_string_lossy(), &file.to_string_lossy());
        anyhow::anyhow!(
            "cannot use this as a store: {}",
            cause.split(". Restore it").next().unwrap_or_default()
        )
    });
    let source = Store { db: Database::Sqlite(source?) };
    match target {
        Location::Home(home) => {
            let path = home.store();
            ensure!(
                Sqlite::is_absent(&path),
                "there is a store in {}; move it away first",
                path.display()
            );
            Sqlite::create(&path, |db| source.copy_to(&Store { db: Database::Sqlite(db) }))?;
        }
        Location::Postgres(_) => {
            let mut target = Store::open(target)?;
            ensure!(
                target.take_server_seat(None, &())?,
                "a server is using that database; stop it first"
            );
            let is_fresh = target.last_job_id()?.0 == 0 && target.tokens()?.is_empty();
            let copied = is_fresh.then(|| source.copy_to(&target));
            target.leave_seat()?;
            let Some(copied) = copied else {
                bail!("that database has had jobs or tokens; use an empty one")
            };
            copied.map_err(|error| anyhow::Error::msg(error.to_string()))?;
        }
    }
    Ok(source.row("SELECT count(*) FROM jobs", values![], |row| row.get(0))?.unwrap_or(0))
}

impl Store {
    /// Returns what is left to do, which on PostgreSQL is all of it, and can be done on another thread.
    pub(crate) fn back_up(
        &self,
        path: &Path,
    ) -> Result<impl FnOnce() -> anyhow::Result<()> + Send + use<>> {
        if let Database::Sqlite(file) = &self.db {
            file.db.execute("VACUUM INTO ?", [path.to_string_lossy()])?;
        }
        let (config, path) = (self.postgres().map(|db| db.config.clone()), path.to_owned());
        Ok(move || {
            let Some(config) = config else { return Ok(()) };
            let db = Postgres::connect(config)?;
            db.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")?;
            let source = Store { db: Database::Postgres(db.into()) };
            Sqlite::create(&path, |db| source.copy_to(&Store { db: Database::Sqlite(db) }))
        })
    }

    fn copy_to(&self, target: &Store) -> Result<()> {
        for table in TABLES {
            target.write(&format!("DELETE FROM {table}"), values![])?;
            self.scan(table, &mut |Row(values)| {
                let marks = vec!["?"; values.len()].join(", ");
                target.write(&format!("INSERT INTO {table} VALUES ({marks})"), values)
            })?;
        }
        target.set_last_job_id(self.last_job_id()?)?;
        if target.is_shared() {
            target.write(
                "SELECT setval('environments_id_seq', max(id)) FROM environments",
                values![],
            )?;
            // No server there could see the death of a worker that has no lease.
            target.write("UPDATE workers SET lease = 0 WHERE lease IS NULL", values![])?;
        }
        target.commit().map(drop)
    }

    fn scan(&self, table: &str, each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let sql = format!("SELECT * FROM {table}");
        match &self.db {
            Database::Sqlite(db) => db.query(&sql, values![], each),
            Database::Postgres(db) => {
                db.run(&format!("DECLARE all_{table} CURSOR FOR {sql}"))?;
                loop {
                    let rows = db.now(&format!("FETCH 1000 FROM all_{table}"), values![])?;
                    if rows.is_empty() {
                        return Ok(());
                    }
                    rows.into_iter().try_for_each(&mut *each)?;
                }
            }
        }
    }
}
