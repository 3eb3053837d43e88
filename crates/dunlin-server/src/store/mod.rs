//! The store, in SQLite or in PostgreSQL. Most statements are those that both understand, but
//! `seats` is PostgreSQL's alone, and each has its own way to hand out ids and to be copied.

mod columns;
mod copy;
mod declarations;
mod history;
mod jobs;
mod notifications;
mod overview;
mod pools;
mod postgres;
mod promises;
mod records;
mod search;
mod seats;
mod sqlite;
mod tokens;
mod usage;
mod values;
mod workers;

use std::{env, fmt};

use anyhow::{Context, ensure};
use dunlin_api::Home;
use tokio_postgres::config::Host;

pub(crate) use self::copy::import;
pub(crate) use self::history::AttemptRow;
pub(crate) use self::jobs::JobRow;
pub(crate) use self::notifications::PendingNotification;
pub(crate) use self::overview::StintRow;
pub(crate) use self::pools::PoolRow;
use self::postgres::Postgres;
use self::sqlite::Sqlite;
pub(crate) use self::tokens::Credentials;
pub(crate) use self::usage::JobUse;
use self::values::{Row, Value};

const FORMAT: usize = 11;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("PostgreSQL: {}", describe(.0))]
    Postgres(tokio_postgres::Error),
    #[error("PostgreSQL does not answer")]
    Silent,
    #[error("no certificate authority is known to check PostgreSQL by; set SSL_CERT_FILE")]
    NoRoots,
    #[error("this process no longer has a seat in the store")]
    Unseated,
    #[error("{0}")]
    Damaged(String),
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Postgres(error)
    }
}

impl Error {
    pub(crate) fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }

    /// Whether the same request may well succeed in a moment, here or at another server.
    pub(crate) fn is_passing(&self) -> bool {
        // A lost connection, a conflict with another writer, a rollback, a lock, and a shutdown.
        const CLASSES: [&str; 5] = ["08", "23", "40", "55", "57"];
        match self {
            Self::Postgres(error) => {
                error.code().is_none_or(|it| CLASSES.contains(&&it.code()[..2]))
            }
            Self::Silent | Self::Unseated => true,
            _ => false,
        }
    }
}

fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// Where a store is kept.
#[derive(Clone, Debug)]
pub(crate) enum Location {
    Home(Home),
    Postgres(Box<tokio_postgres::Config>),
}

impl Location {
    /// No error repeats the URL, which may hold a password.
    pub(crate) fn new(home: &Home, url: Option<&str>) -> anyhow::Result<Self> {
        let Some(url) = url else { return Ok(Self::Home(home.clone())) };
        let mut config: tokio_postgres::Config =
            url.parse().context("the store's URL is malformed")?;
        if let (None, Ok(password)) = (config.get_password(), env::var("PGPASSWORD")) {
            config.password(password);
        }
        Ok(Self::Postgres(config.into()))
    }
}

pub(crate) struct Store {
    db: Database,
}

enum Database {
    Sqlite(Sqlite),
    Postgres(Box<Postgres>),
}

impl Store {
    /// Makes it if there is none, and migrates it.
    pub(crate) fn open(location: &Location) -> anyhow::Result<Self> {
        let db = match location {
            Location::Home(home) => {
                if Sqlite::is_absent(&home.store()) {
                    // Ids are about to start again.
                    crate::stale_output::set_aside(&home.outputs());
                    Sqlite::create(&home.store(), |_| Ok(()))?;
                }
                Database::Sqlite(Sqlite::open(&home.store())?)
            }
            Location::Postgres(config) => {
                let db = Postgres::connect(*config.clone()).with_context(|| {
                    let port = config.get_ports().first().unwrap_or(&5432);
                    match config.get_hosts().first() {
                        Some(Host::Tcp(host)) => format!("cannot open the store at {host}:{port}"),
                        _ => "cannot open the store".into(),
                    }
                })?;
                db.migrate().context("cannot set up the store")?;
                Database::Postgres(db.into())
            }
        };
        Ok(Self { db })
    }

    /// Whether other servers, and dispatchers, can use it too.
    pub(crate) fn is_shared(&self) -> bool {
        self.postgres().is_some()
    }

    /// Returns whether there was anything to commit. The first write opens a transaction.
    pub(crate) fn commit(&self) -> Result<bool> {
        match &self.db {
            Database::Sqlite(db) => db.commit(),
            Database::Postgres(db) => db.commit(),
        }
    }

    pub(crate) fn roll_back(&self) -> Result<()> {
        match &self.db {
            Database::Sqlite(db) => db.roll_back(),
            Database::Postgres(db) => db.roll_back(),
        }
    }

    /// Lets a standby take over at once, or makes the one file a whole copy of the store.
    pub(crate) fn close(&mut self) -> Result<()> {
        match &self.db {
            Database::Sqlite(db) => db.checkpoint(),
            Database::Postgres(_) => self.leave_seat(),
        }
    }

    /// Puts an error in words that name the cause and the remedy.
    pub(crate) fn explain(&self, error: &Error) -> String {
        match (&self.db, error) {
            (Database::Sqlite(db), _) => db.explain(error),
            (_, Error::Damaged(cause)) => {
                format!("the store is damaged: {cause}. Restore it from a backup")
            }
            _ => error.to_string(),
        }
    }

    /// A subquery for the numbers in a parameter that is a JSON array.
    fn listed(&self) -> &'static str {
        match self.is_shared() {
            true => {
                "SELECT CAST(value AS BIGINT) FROM json_array_elements_text(CAST(CAST(? AS TEXT) AS JSON))"
            }
            false => "SELECT value FROM json_each(?)",
        }
    }

    fn postgres(&self) -> Option<&Postgres> {
        if let Database::Postgres(db) = &self.db { Some(db) } else { None }
    }

    fn write(&self, sql: &str, values: Vec<Value>) -> Result<()> {
        match &self.db {
            Database::Sqlite(db) => db.write(sql, values),
            Database::Postgres(db) => db.write(sql, values),
        }
    }

    fn row<T>(
        &self,
        sql: &str,
        values: Vec<Value>,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.rows(sql, values, read)?.pop())
    }

    fn rows<T>(
        &self,
        sql: &str,
        values: Vec<Value>,
        mut read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        match &self.db {
            Database::Sqlite(db) => {
                let mut rows = Vec::new();
                db.query(sql, values, &mut |row| read(&row).map(|it| rows.push(it)))?;
                Ok(rows)
            }
            Database::Postgres(db) => db.now(sql, values)?.iter().map(read).collect(),
        }
    }
}

fn check_format(store: impl fmt::Display, version: usize) -> anyhow::Result<()> {
    ensure!(
        version <= FORMAT,
        "the store {store} has format {version}, and this Dunlin reads up to format {FORMAT}; upgrade it"
    );
    Ok(())
}

#[cfg(test)]
mod tests;
