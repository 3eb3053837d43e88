//! With `DUNLIN_POSTGRES`, which `.ci/postgres` sets, these run on PostgreSQL.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use dunlin_api::{NewToken, Role, Submission, Token};
use dunlin_core::net::Declaration;
use dunlin_core::{
    Account, ClassKey, Closure, Credits, Features, Holder, Incarnation, Instant, JobId, Load,
    Margin, Placement, Progress, Reclaimed, Record, Run, StoredClass, TaskIndex, TaskState, Tries,
    UserId, WorkerId,
};
use tempfile::TempDir;

use super::sqlite::MIGRATIONS;
use super::values::values;
use super::*;

struct Place {
    dir: TempDir,
    location: Location,
}

impl Place {
    fn new() -> Self {
        static DATABASES: AtomicU32 = AtomicU32::new(0);
        let dir = TempDir::new().unwrap();
        let at = |url: Option<String>| {
            Location::new(&Home::new(dir.path().into()), url.as_deref()).unwrap()
        };
        let url = env::var("DUNLIN_POSTGRES").ok().map(|server| {
            let name = format!(
                "store_{}_{}",
                std::process::id(),
                DATABASES.fetch_add(1, Ordering::Relaxed)
            );
            let Location::Postgres(config) = at(Some(format!("{server}/postgres"))) else {
                unreachable!()
            };
            Postgres::connect(*config).unwrap().run(&format!("CREATE DATABASE {name}")).unwrap();
            format!("{server}/{name}")
        });
        Self { location: at(url), dir }
    }

    fn open(&self) -> Store {
        let mut store = Store::open(&self.location).unwrap();
        assert!(store.take_server_seat(None, &()).unwrap());
        store
    }

    /// As after a crash, but without the wait for the seat.
    fn reopen(&self, mut store: Store) -> Store {
        store.leave_seat().unwrap();
        drop(store);
        self.open()
    }
}

fn fresh() -> (Place, Store) {
    let place = Place::new();
    let store = place.open();
    (place, store)
}

fn add(store: &Store, shell: &str, progress: Progress) -> JobId {
    let job = store.next_job_id().unwrap();
    let submission = Submission {
        command: vec!["true".into()],
        array: Some("1-9".into()),
        env: [("SHELL".into(), shell.into())].into(),
        ..Submission::default()
    };
    store.add_job(job, ("ada", None), Instant(job.0 * 100), submission, &[]).unwrap();
    store.apply([Record::Job { job, progress }]).unwrap();
    job
}

fn ended_at(at: u64) -> Progress {
    Progress { ended: Some(Instant(at)), ..Progress::default() }
}

#[test]
fn what_was_committed_comes_back_and_the_rest_does_not() {
    let (place, store) = fresh();
    let progress = Progress {
        fresh: 7,
        running: 1,
        succeeded: 4,
        failed: 2,
        cancelled: 1,
        time_limit: Some(Duration::from_millis(1500)),
        suspended: true,
        closed: Some(Closure::Dependency(JobId(5))),
        started: Some(Instant(6)),
        ended: None,
    };
    let job = add(&store, "sh", progress);
    let tries = Tries { attempt: 3, failures: 2, was_evicted: true };
    let holder = Holder {
        worker: WorkerId(4),
        incarnation: Incarnation(u64::MAX),
        placement: Placement::Ahead,
        reclaimed: Reclaimed { cpu: false, mem: true },
        started: Some(Instant(9)),
        is_cancelled: true,
    };
    let states = [
        TaskState::Waiting(tries),
        TaskState::Granted(tries, holder),
        TaskState::Failed(tries),
        TaskState::Cancelled(tries),
    ];
    let tasks: Vec<_> = (0..).map(TaskIndex).zip(states).collect();
    store
        .apply(tasks.iter().map(|&(task, state)| Record::Task { job, task, state: Some(state) }))
        .unwrap();
    assert!(store.commit().unwrap());
    let uncommitted = add(&store, "sh", progress);

    let store = place.reopen(store);
    let stored = store.stored_job(&store.job(job).unwrap().unwrap()).unwrap();
    assert_eq!((stored.progress, stored.tasks), (progress, tasks));
    assert!(store.job(uncommitted).unwrap().is_none());
}

#[test]
fn pruning_takes_old_and_surplus_jobs_but_never_a_live_one_or_an_id() {
    let (_place, store) = fresh();
    let live = add(&store, "sh", Progress::default());
    let surplus = add(&store, "sh", ended_at(250));
    let kept = add(&store, "zsh", ended_at(900));
    let newest = add(&store, "fish", ended_at(450));

    assert_eq!(store.prune(Instant(0), 1, 10).unwrap(), [surplus]);
    assert_eq!(store.prune(Instant(500), 10, 10).unwrap(), [newest]);
    assert_eq!(store.next_job_id().unwrap(), JobId(newest.0 + 1));
    assert_eq!(
        [live, kept].map(|job| store.environment(job).unwrap()["SHELL"].clone()),
        ["sh", "zsh"]
    );
    assert_eq!(
        store.row("SELECT count(*) FROM environments", values![], |row| row.get(0)).unwrap(),
        Some(2)
    );
}

#[test]
fn history_and_balances_come_back_and_a_class_with_no_runs_goes() {
    let (place, store) = fresh();
    let features = Features::default().with("size", "4G");
    let run = Run { runtime: Duration::from_millis(1500), is_whole: false, features, peak: None };
    let runs = vec![Run { peak: Some(Load::from_fn(|_| 700)), ..run.clone() }, run];
    let class = |key, runs| StoredClass { key: ClassKey(key), last_run: Instant(7), runs };
    let (user, account) = (UserId(u64::MAX), Account { spent: Credits(3500), at: Instant(9) });
    let classes = [class(u64::MAX, runs.clone()), class(1, runs), class(1, Vec::new())];
    store.apply(classes.clone().map(Record::Class)).unwrap();
    store
        .apply([
            Record::Account { user, account },
            Record::Margin { margin: Margin::Promise, value: 0.25 },
        ])
        .unwrap();
    store.commit().unwrap();

    let store = place.reopen(store);
    assert_eq!(store.classes().unwrap(), classes[..1]);
    assert_eq!(store.accounts().unwrap(), [(user, account)]);
    assert_eq!(store.margins().unwrap(), [(Margin::Promise, 0.25)]);
}

#[test]
fn a_backup_restores_with_its_jobs_tokens_pools_and_declarations_and_the_ids_that_were_used() {
    let (place, store) = fresh();
    let kept = add(&store, "zsh", Progress::default());
    let pruned = add(&store, "sh", ended_at(1));
    assert_eq!(store.prune(Instant(2), 10, 10).unwrap(), [pruned]);
    let token = Token::generate(b"").unwrap();
    store
        .add_token(&token, &NewToken { role: Role::Worker, user: None, note: None }, Instant(3))
        .unwrap();
    let declaration =
        Declaration::from_toml("a = { send = '12.3456%', receive = '3KB/s' }").unwrap();
    for user in ["ada", "ada", "bob"] {
        store.put_declaration(user, &declaration).unwrap();
    }
    store.put_declaration("bob", &Declaration::default()).unwrap();
    let terms =
        r#"{"name": "p", "cpus": 2, "max": 1, "engine": {"slurm": {"arguments": ["-q?"]}}}"#;
    let terms = serde_json::from_str(terms).unwrap();
    let pool = super::PoolRow { id: "p-1".into(), terms, token: token.clone(), is_removed: true };
    store.put_pool(&pool).unwrap();
    store.commit().unwrap();
    let (backup, target) = (place.dir.path().join("backup"), Place::new());
    store.back_up(&backup).unwrap()().unwrap();

    assert_eq!(import(&backup, &target.location, place.dir.path()).unwrap(), 1);
    assert!(import(&backup, &target.location, place.dir.path()).is_err());
    let restored = target.open();
    assert_eq!(restored.environment(kept).unwrap()["SHELL"], "zsh");
    assert_eq!(restored.token(&token).unwrap().unwrap().role, Role::Worker);
    assert_eq!(restored.declarations().unwrap(), [("ada".into(), declaration)]);
    assert_eq!(restored.pools().unwrap(), [pool]);
    assert_eq!(add(&restored, "fish", Progress::default()), JobId(pruned.0 + 1));
    restored.commit().unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_that_has_been_replaced_can_commit_nothing() {
    let (place, old) = fresh();
    let mut new = Store::open(&place.location).unwrap();
    assert!(!new.take_server_seat(None, &()).unwrap());
    new.rows("UPDATE seats SET expires = now()", values![], |_| Ok(())).unwrap();
    // It would also be disconnected, were it not under another name.
    old.postgres().unwrap().run("SET application_name = 'other'").unwrap();
    assert!(new.take_server_seat(None, &()).unwrap() && new.seat() > old.seat());

    old.revoke_token(1, Instant(0)).unwrap();
    assert!(old.commit().unwrap_err().to_string().contains("has been replaced"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_waits_for_anothers_long_migration() {
    let (place, first) = fresh();
    let db = first.postgres().unwrap();
    db.begin_migration().unwrap();
    let second = std::thread::spawn(move || Store::open(&place.location).map(drop));
    let long_wait = "SELECT FROM pg_locks JOIN pg_database d ON d.oid = database
                     WHERE datname = current_database() AND waitstart < clock_timestamp() - interval '4 s'";
    while db.now(long_wait, values![]).unwrap().is_empty() {
        assert!(!second.is_finished(), "{:?}", second.join());
        std::thread::sleep(Duration::from_millis(50));
    }
    db.run("COMMIT").unwrap();
    second.join().unwrap().unwrap();
}

#[test]
fn a_store_from_a_newer_release_is_left_alone() {
    let (place, store) = fresh();
    let sql = if store.is_shared() {
        "UPDATE store_format SET version = 99"
    } else {
        "PRAGMA user_version = 99"
    };
    store.rows(sql, values![], |_| Ok(())).unwrap();
    drop(store);
    assert!(format!("{:#}", Store::open(&place.location).err().unwrap()).contains("has format 99"));
}

#[test]
fn a_store_of_the_first_format_opens_with_its_jobs() {
    let place = Place::new();
    let file = place.dir.path().join("old.db");
    let rows = r#"
        INSERT INTO environments VALUES (1, 7, '{"SHELL": "sh"}');
        INSERT INTO jobs VALUES (1, 'ada', NULL, 5, 1, '{"command": ["true"], "cwd": "/", "name": "old"}');
        INSERT INTO progress VALUES (1, 1, 0, 1, 0, NULL, 0, NULL, NULL, 8, 9, 0, 0, 0);
        INSERT INTO workers VALUES (0, 'own', 'host', 1, 1000, 1, 0, '{}');
        INSERT INTO attempts (job, task, attempt, worker, placement, ended, reason)
        VALUES (1, 0, 1, 0, 'in-turn', 9, 'exit')"#;
    let old = Sqlite::connect(&file).unwrap();
    old.db.execute_batch(&format!("{}; PRAGMA user_version = 1; {rows}", MIGRATIONS[0])).unwrap();
    drop(old);

    import(&file, &place.location, place.dir.path()).unwrap();
    let store = place.open();
    assert_eq!(store.attempts(JobId(1), 0..1).unwrap()[0].yielded, Some(Duration::ZERO));
    assert_eq!(store.environment(JobId(1)).unwrap()["SHELL"], "sh");
    assert_eq!(store.workers().unwrap()[0].name, "host");
    let named = |name| store.search((None, Some(name)), Instant(0), JobId(0), 9).unwrap();
    assert_eq!([named("old"), named("new")], [vec![JobId(1)], vec![]]);
}
