//! The store as one file: opening it, its migrations, and its transactions.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use rusqlite::{Connection, ErrorCode, params_from_iter};

use super::values::{Row, Value};
use super::{Error, Result, check_format};

/// `user_version` counts how many of these a store has had. A released one is never edited.
pub(super) const MIGRATIONS: [&str; super::FORMAT] = [
    include_str!("../../migrations/sqlite/1-jobs.sql"),
    include_str!("../../migrations/sqlite/2-probes.sql"),
    include_str!("../../migrations/sqlite/3-express.sql"),
    include_str!("../../migrations/sqlite/4-promises.sql"),
    include_str!("../../migrations/sqlite/5-overcommit.sql"),
    include_str!("../../migrations/sqlite/6-cluster.sql"),
    include_str!("../../migrations/sqlite/7-network.sql"),
    include_str!("../../migrations/sqlite/8-pools.sql"),
    include_str!("../../migrations/sqlite/9-batch.sql"),
    include_str!("../../migrations/sqlite/10-overview.sql"),
    include_str!("../../migrations/sqlite/11-lab.sql"),
];

#[derive(Debug)]
pub(super) struct Sqlite {
    pub(super) db: Connection,
    path: PathBuf,
}

impl Sqlite {
    /// Only certain absence will do, since a new store would take the place of the old.
    pub(super) fn is_absent(path: &Path) -> bool {
        fs::symlink_metadata(path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    }

    pub(super) fn open(path: &Path) -> anyhow::Result<Self> {
        let explained = |error| anyhow::Error::msg(explain(path, &error));
        let file = fs::metadata(path)
            .with_context(|| format!("cannot open the store {}", path.display()))?;
        // SQLite would take it for a new store, and ids would start again.
        ensure!(file.len() > 0, damaged(path, "the file is empty"));
        let store = Self::connect(path).map_err(explained)?;
        let version = store.version().map_err(explained)?;
        if version == 0 {
            bail!(damaged(path, "it holds no tables of Dunlin's"));
        }
        check_format(path.display(), version)?;
        store.migrate(version).map_err(explained)?;
        Ok(store)
    }

    /// Builds the store under another name, so that a crash never leaves half of one.
    pub(super) fn create(path: &Path, fill: impl FnOnce(Self) -> Result<()>) -> anyhow::Result<()> {
        let beside = |ending: &str| PathBuf::from(format!("{}{ending}", path.display()));
        for ending in [".new", ".new-wal", ".new-journal"] {
            fs::remove_file(beside(ending)).ok();
        }
        let built = Self::connect(&beside(".new")).and_then(|store| {
            store.migrate(0)?;
            fill(store)?;
            Self::connect(&beside(".new"))?.checkpoint()
        });
        built.map_err(|error| anyhow::Error::msg(explain(path, &error)))?;

        // What belonged to an earlier store must not be taken for this one's.
        let now = jiff::Timestamp::now().as_millisecond();
        fs::rename(beside("-wal"), beside(&format!("-wal.before-{now}"))).ok();
        fs::rename(beside(".new"), path)
            .and_then(|()| File::open(path.parent().unwrap_or(path))?.sync_all())
            .with_context(|| format!("cannot create the store {}", path.display()))
    }

    /// An exclusive lock lets the WAL work without shared memory, and so on NFS.
    pub(super) fn connect(path: &Path) -> Result<Self> {
        let db = Connection::open(path)?;
        db.set_prepared_statement_cache_capacity(96);
        db.execute_batch(
            "PRAGMA locking_mode = EXCLUSIVE;
             PRAGMA journal_mode = WAL;
             PRAGMA synchronous = FULL;
             PRAGMA journal_size_limit = 8388608;
             PRAGMA temp_store = MEMORY;",
        )?;
        Ok(Self { db, path: path.into() })
    }

    pub(super) fn version(&self) -> Result<usize> {
        Ok(self.db.query_row("PRAGMA user_version", [], |row| row.get(0))?)
    }

    fn migrate(&self, from: usize) -> Result<()> {
        for (sql, version) in MIGRATIONS.iter().zip(1..).skip(from) {
            self.db.execute_batch(&format!(
                "BEGIN; {sql}; PRAGMA user_version = {version}; COMMIT;"
            ))?;
        }
        Ok(())
    }

    pub(super) fn write(&self, sql: &str, values: Vec<Value>) -> Result<()> {
        if self.db.is_autocommit() {
            self.db.prepare_cached("BEGIN")?.execute([])?;
        }
        Ok(self.db.prepare_cached(sql)?.execute(params_from_iter(values)).map(drop)?)
    }

    pub(super) fn query(
        &self,
        sql: &str,
        values: Vec<Value>,
        each: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.db.prepare_cached(sql)?;
        let columns = statement.column_count();
        let mut rows = statement.query(params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            each(Row((0..columns)
                .map(|column| row.get(column))
                .collect::<rusqlite::Result<_>>()?))?;
        }
        Ok(())
    }

    pub(super) fn commit(&self) -> Result<bool> {
        let open = !self.db.is_autocommit();
        if open {
            self.db.prepare_cached("COMMIT")?.execute([])?;
        }
        Ok(open)
    }

    /// SQLite rolls back by itself after some errors, but not after all.
    pub(super) fn roll_back(&self) -> Result<()> {
        if self.db.is_autocommit() { Ok(()) } else { Ok(self.db.execute_batch("ROLLBACK")?) }
    }

    pub(super) fn checkpoint(&self) -> Result<()> {
        Ok(self.db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    pub(super) fn explain(&self, error: &Error) -> String {
        explain(&self.path, error)
    }
}

fn explain(path: &Path, error: &Error) -> String {
    let shown = path.display();
    let code = match error {
        Error::Sqlite(error) => error.sqlite_error_code(),
        Error::Damaged(_) => None,
        _ => return error.to_string(),
    };
    match code {
        Some(ErrorCode::DiskFull) => format!(
            "the disk that holds {shown} is full: no space is left for the store. \
             Free some; the jobs that were accepted are safe"
        ),
        Some(ErrorCode::SystemIoFailure) => {
            format!(
                "cannot use the store {shown}: {error}. Is its disk full, over quota or failing?"
            )
        }
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            format!("the store {shown} is open in another program; close that first")
        }
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
            format!("cannot open the store {shown} for writing: {error}")
        }
        // With no code, it is a row that we could not make sense of.
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => damaged(path, error),
        Some(_) => format!("the store {shown} failed: {error}"),
    }
}

fn damaged(path: &Path, cause: impl std::fmt::Display) -> String {
    format!(
        "the database {} is damaged: {cause}. Restore it from a backup, or move it away to start with no jobs",
        path.display()
    )
}
