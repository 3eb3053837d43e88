//! The store in PostgreSQL: the connection, its migrations, and its fenced transactions.
//!
//! Writes wait here until the next read or the commit, and then go all at once, so a batch costs
//! about one round trip. The caller blocks, while a thread of this module's drives the socket.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::runtime::Handle;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::private::BytesMut;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config, NoTls, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::seats::Seat;
use super::values::{Row, Value, values};
use super::{Error, FORMAT, Result, check_format};

/// Each brings a store to the format beside it. A released one is never edited.
const MIGRATIONS: [(usize, &str); 6] = [
    (6, include_str!("../../migrations/postgres/6-cluster.sql")),
    (7, include_str!("../../migrations/postgres/7-network.sql")),
    (8, include_str!("../../migrations/postgres/8-pools.sql")),
    (9, include_str!("../../migrations/postgres/9-batch.sql")),
    (10, include_str!("../../migrations/postgres/10-overview.sql")),
    (11, include_str!("../../migrations/postgres/11-lab.sql")),
];
const _: () = assert!(MIGRATIONS[MIGRATIONS.len() - 1].0 == FORMAT);
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);
/// For a host that no longer acknowledges anything, and for a statement.
const DEAD_AFTER: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(120);
const LOCK_PATIENCE: &str = "3s";
const MAX_PENDING: usize = 1000;

pub(super) static DRIVER: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.expect("a runtime needs only two file descriptors");
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

pub(super) struct Postgres {
    pub(super) config: Config,
    client: Client,
    statements: RefCell<HashMap<String, Statement>>,
    pending: RefCell<Vec<(Statement, Vec<Value>)>>,
    is_in_transaction: Cell<bool>,
    /// Nothing can be written without one.
    pub(super) seat: Option<Seat>,
}

impl Postgres {
    pub(super) fn connect(config: Config) -> Result<Self> {
        Ok(Self {
            client: wait(connect(&config))?,
            config,
            statements: RefCell::default(),
            pending: RefCell::default(),
            is_in_transaction: Cell::new(false),
            seat: None,
        })
    }

    pub(super) fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    /// Servers that start together take turns, and a turn may last longer than other locks.
    pub(super) fn begin_migration(&self) -> Result<()> {
        self.run(&format!(
            "BEGIN; SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(hashtext('dunlin migration'));
             SET LOCAL lock_timeout = '{LOCK_PATIENCE}'"
        ))
    }

    pub(super) fn migrate(&self) -> anyhow::Result<()> {
        self.begin_migration()?;
        let mut version = 0;
        if self.now("SELECT 1 WHERE to_regclass('store_format') IS NOT NULL", values![])?.len() == 1
        {
            for row in self.now("SELECT version FROM store_format", values![])? {
                version = row.get(0)?;
            }
        }
        check_format("in PostgreSQL", version)?;
        for (format, sql) in MIGRATIONS.iter().filter(|(format, _)| *format > version) {
            self.run(&format!("{sql}; UPDATE store_format SET version = {format}"))?;
        }
        Ok(self.run("COMMIT")?)
    }

    pub(super) fn write(&self, sql: &str, values: Vec<Value>) -> Result<()> {
        if !self.is_in_transaction.get() {
            let seat = self.seat.as_ref().ok_or(Error::Unseated)?;
            self.enqueue("BEGIN", values![])?;
            self.is_in_transaction.set(true);
            self.enqueue("SELECT fence(?)", values![seat.id])?;
        }
        self.enqueue(sql, values)?;
        if self.pending.borrow().len() >= MAX_PENDING { self.flush() } else { Ok(()) }
    }

    /// Runs a statement after all that is pending. Outside a transaction it is not fenced.
    pub(super) fn now(&self, sql: &str, values: Vec<Value>) -> Result<Vec<Row>> {
        self.enqueue(sql, values)?;
        let rows = self.send()?.pop().unwrap_or_default();
        rows.iter()
            .map(|row| {
                (0..row.len()).map(|column| read(row, column)).collect::<Result<_>>().map(Row)
            })
            .collect()
    }

    pub(super) fn commit(&self) -> Result<bool> {
        let open = self.is_in_transaction.get();
        if open {
            // After an error this rolls back, but that error comes first.
            self.enqueue("COMMIT", values![])?;
            self.flush()?;
            self.is_in_transaction.set(false);
        }
        Ok(open)
    }

    pub(super) fn roll_back(&self) -> Result<()> {
        self.pending.take();
        if self.is_in_transaction.take() { self.run("ROLLBACK") } else { Ok(()) }
    }

    pub(super) fn run(&self, sql: &str) -> Result<()> {
        wait(async { Ok(self.client.batch_execute(sql).await?) })
    }

    fn flush(&self) -> Result<()> {
        self.send().map(drop)
    }

    /// The client sends each statement when it is first polled, and so in order.
    fn send(&self) -> Result<Vec<Vec<tokio_postgres::Row>>> {
        let pending = self.pending.take();
        let answers = pending.iter().map(|(statement, values)| async move {
            let parameters: Vec<_> = values.iter().map(Parameter).collect();
            let parameters: Vec<_> =
                parameters.iter().map(|it| it as &(dyn ToSql + Sync)).collect();
            Ok(self.client.query(statement, &parameters).await?)
        });
        wait(try_join_all(answers))
    }

    fn enqueue(&self, sql: &str, values: Vec<Value>) -> Result<()> {
        let known = self.statements.borrow().get(sql).cloned();
        let statement = match known {
            Some(statement) => statement,
            None => {
                let statement = wait(async { Ok(self.client.prepare(&with_dollars(sql)).await?) })?;
                self.statements.borrow_mut().insert(sql.into(), statement.clone());
                statement
            }
        };
        self.pending.borrow_mut().push((statement, values));
        Ok(())
    }
}

/// Only `sslmode=require` uses TLS, and it checks the certificate against the system's roots.
pub(super) async fn connect(config: &Config) -> Result<Client> {
    let mut config = config.clone();
    config.tcp_user_timeout(DEAD_AFTER).keepalives_idle(DEAD_AFTER).keepalives_interval(DEAD_AFTER);
    let connecting = async {
        let client = if config.get_ssl_mode() == SslMode::Require {
            let (tls, _) = MakeRustlsConnect::with_native_certs().map_err(|_| Error::NoRoots)?;
            let (client, connection) = config.connect(tls).await?;
            DRIVER.spawn(connection);
            client
        } else {
            let (client, connection) = config.connect(NoTls).await?;
            DRIVER.spawn(connection);
            client
        };
        // A process that froze in a transaction must not keep its locks.
        let settings = format!(
            "SET idle_in_transaction_session_timeout = '30s'; SET lock_timeout = '{LOCK_PATIENCE}';
             SELECT set_config('synchronous_commit', 'on', false)
             WHERE current_setting('synchronous_commit') = 'off'"
        );
        client.batch_execute(&settings).await?;
        Ok(client)
    };
    tokio::time::timeout(CONNECT_PATIENCE, connecting).await.unwrap_or(Err(Error::Silent))
}

fn wait<T>(answer: impl Future<Output = Result<T>>) -> Result<T> {
    let _driver = DRIVER.enter();
    // The caller is a task of another runtime, whose budget must not apply here.
    let answer = tokio::task::unconstrained(tokio::time::timeout(PATIENCE, answer));
    futures_executor::block_on(answer).unwrap_or(Err(Error::Silent))
}

/// A statement numbers all its parameters, as in `?1`, or none.
fn with_dollars(sql: &str) -> String {
    let mut parts = sql.split('?');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.zip(1..).fold(first, |sql, (part, number)| match part.starts_with(char::is_numeric) {
        true => format!("{sql}${part}"),
        false => format!("{sql}${number}{part}"),
    })
}

fn read(row: &tokio_postgres::Row, column: usize) -> Result<Value> {
    Ok(match *row.columns()[column].type_() {
        Type::INT8 => row.try_get::<_, Option<i64>>(column)?.into(),
        Type::INT4 => row.try_get::<_, Option<i32>>(column)?.into(),
        Type::BOOL => row.try_get::<_, Option<bool>>(column)?.into(),
        Type::FLOAT8 => row.try_get::<_, Option<f64>>(column)?.into(),
        _ => row.try_get::<_, Option<String>>(column)?.into(),
    })
}

#[derive(Debug)]
struct Parameter<'a>(&'a Value);

impl ToSql for Parameter<'_> {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut BytesMut,
    ) -> std::result::Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        match self.0 {
            Value::Null => Ok(IsNull::Yes),
            Value::Integer(number) => number.to_sql_checked(kind, out),
            Value::Real(number) => number.to_sql_checked(kind, out),
            // A worker's message may hold one, and PostgreSQL's text can't.
            Value::Text(text) => text.replace('\0', "\u{fffd}").to_sql_checked(kind, out),
            Value::Blob(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
