//! The scaler's decisions, against an engine that does as each test says.

use std::time::Duration;

use dunlin_core::{
    Allowances, AttemptId, Bid, Effects, Ended, Errand, Hello, Instant, JobId, JobSpec,
    LeaseRequest, LinkId, Loan, Order, Outcome, Pool, Record, Refusal, Report, Resources, Rules,
    Scaler, Scheduler, Sighting, Stage, Stored, TaskIndex, Wait,
};

const HOUR: Duration = Duration::from_secs(3600);

struct Site {
    now: Instant,
    scheduler: Scheduler,
    scaler: Scaler,
    effects: Effects,
    jobs: u64,
}

fn pool(name: &str, shape: Resources, max: u32) -> Pool {
    let (stay, idle) = (Some(HOUR), Pool::DEFAULT_IDLE);
    Pool { id: name.into(), name: name.into(), shape, learns_mem: false, stay, max, idle }
}

fn four_cpus(max: u32) -> Site {
    Site::new(vec![pool("p", Resources::cpus(4), max)], &Allowances::default())
}

fn tasks(count: u32) -> JobSpec {
    JobSpec::new(count, Resources::cpus(1))
}

fn taking(seconds: u64, spec: JobSpec) -> JobSpec {
    JobSpec { estimate: Some(Duration::from_secs(seconds)), ..spec }
}

fn request(pool: &str, count: u32) -> (String, Errand) {
    (pool.into(), Errand::Request(count))
}

fn cancel(ids: &[&str]) -> (String, Errand) {
    ("p".into(), Errand::Cancel(ids.iter().map(|id| id.to_string()).collect()))
}

impl Site {
    fn new(pools: Vec<Pool>, users: &Allowances) -> Self {
        let (now, mut scaler) = (Instant(0), Scaler::default());
        scaler.follow(pools.iter().map(|pool| &*pool.id));
        pools.iter().for_each(|pool| scaler.handle_survey(now, &pool.id, Ok(Vec::new())));
        let mut scheduler = Scheduler::restore(now, Rules::default(), users, Stored::default());
        scheduler.set_pools(pools);
        Self { now, scheduler, scaler, effects: Effects::default(), jobs: 0 }
    }

    fn submit(&mut self, spec: JobSpec) -> Result<JobId, Refusal> {
        self.jobs += 1;
        self.scheduler.submit(self.now, JobId(self.jobs), spec, None).map(|()| JobId(self.jobs))
    }

    /// The errands of a round that is so much later.
    fn after(&mut self, seconds: u64) -> Vec<(String, Errand)> {
        let mut errands = Vec::new();
        self.now = self.now + Duration::from_secs(seconds);
        self.scheduler.poll(self.now, &mut self.effects);
        assert!(self.scaler.poll(self.now, &mut self.scheduler, &mut errands));
        self.scheduler.poll(self.now, &mut self.effects);
        errands
    }

    fn shows(&mut self, allocations: &[(&str, Stage)]) {
        let sighting = |(id, stage): &(&str, _)| Sighting {
            id: id.to_string(),
            stage: *stage,
            note: "note".into(),
        };
        self.scaler.handle_survey(self.now, "p", Ok(allocations.iter().map(sighting).collect()));
    }

    fn answers(&mut self, result: Result<(), &str>) {
        self.scaler.handle_done(self.now, "p", Errand::Request(1), result.map_err(Into::into));
    }

    /// Its link has the allocation's number.
    fn joins(&mut self, allocation: u64, stay: Duration) {
        let hello = Hello {
            identity: allocation.to_string(),
            capacity: Resources::cpus(4),
            lease: Some(LeaseRequest { term: None, sent: self.now }),
            loan: Some(Loan { pool: "p".into(), allocation: allocation.to_string() }),
            ends: Some(self.now + stay),
            ..Hello::default()
        };
        self.hears(allocation, Report::Hello(hello.into()));
    }

    fn hears(&mut self, link: u64, report: Report) {
        self.scheduler.handle_report(self.now, LinkId(link), &report);
    }

    fn trouble(&self) -> Option<&str> {
        self.scaler.status("p")?.trouble.map(|it| &*it.message)
    }

    fn outcomes(&self) -> Vec<Outcome> {
        let outcome = |record: &Record| match record {
            Record::Attempt { ended, .. } => Some(ended.outcome.clone()),
            _ => None,
        };
        self.effects.records.iter().filter_map(outcome).collect()
    }
}

#[test]
fn it_asks_for_what_the_queue_can_use_less_what_is_on_its_way() {
    let mut site = four_cpus(5);
    site.submit(tasks(9)).unwrap();
    assert_eq!(site.after(1), [request("p", 3)]);
    assert_eq!(site.after(1), [], "the engine has yet to answer");
    site.shows(&[("1", Stage::Queued), ("2", Stage::Queued), ("3", Stage::Running)]);
    site.answers(Ok(()));
    site.submit(tasks(3)).unwrap();
    assert_eq!(site.after(1), []);
    site.submit(tasks(1000)).unwrap();
    assert_eq!(site.after(1), [request("p", 2)]);
}

#[test]
fn limits_quotas_and_quick_tasks_all_lower_the_count() {
    let mut users = Allowances::default();
    users.set("*.cpus", "6").unwrap();
    let mut limited = Site::new(vec![pool("p", Resources::cpus(4), 9)], &users);
    [tasks(100), tasks(100)].into_iter().for_each(|spec| drop(limited.submit(spec)));
    assert_eq!(limited.after(1), [request("p", 2)]);

    for (spec, workers) in
        [(JobSpec { max_running: Some(5), ..tasks(100) }, 2), (taking(1, tasks(100)), 3)]
    {
        let mut site = four_cpus(9);
        site.submit(spec).unwrap();
        assert_eq!(site.after(1), [request("p", workers)]);
    }
}

#[test]
fn gpus_are_borrowed_only_for_tasks_that_need_them() {
    let with_gpu = |cpus| Resources { gpus: 1, ..Resources::cpus(cpus) };
    let pools = vec![pool("gpu", with_gpu(4), 9), pool("p", Resources::cpus(4), 1)];
    let mut site = Site::new(pools, &Allowances::default());
    site.submit(tasks(100)).unwrap();
    site.submit(JobSpec::new(2, with_gpu(1))).unwrap();
    assert_eq!(site.after(1), [request("gpu", 2), request("p", 1)]);
}

#[test]
fn a_job_that_no_worker_of_a_pool_could_run_is_refused() {
    let mut site = four_cpus(2);
    assert!(matches!(
        site.submit(JobSpec::new(1, Resources::cpus(5))),
        Err(Refusal::TooLargeForPool { .. })
    ));
    assert!(matches!(site.submit(taking(3601, tasks(1))), Err(Refusal::OutlastsPool { .. })));
    assert_eq!(
        site.submit(JobSpec { gang: true, ..tasks(9) }),
        Err(Refusal::GangTooLarge { tasks: 9, seats: 8 })
    );
}

#[test]
fn allocations_that_are_no_longer_wanted_are_cancelled_from_the_latest() {
    let mut site = four_cpus(5);
    site.shows(&[("9", Stage::Queued), ("10", Stage::Queued), ("11", Stage::Queued)]);
    site.submit(tasks(1)).unwrap();
    assert_eq!([site.after(1), site.after(29)], [[], []]);
    assert_eq!(site.after(1), [cancel(&["11", "10"])]);
}

#[test]
fn a_refusal_is_shown_and_each_pause_is_twice_the_last() {
    let mut site = four_cpus(5);
    site.submit(tasks(8)).unwrap();
    assert_eq!(site.after(1), [request("p", 2)]);
    for pause in [5, 10, 20, 40, 80, 160, 320, 600, 600] {
        site.answers(Err("invalid account"));
        assert_eq!((site.after(pause - 1), site.trouble()), (Vec::new(), Some("invalid account")));
        assert_eq!(site.after(1), [request("p", 2)]);
    }
    site.answers(Ok(()));
    assert_eq!(site.trouble(), None);
}

#[test]
fn after_allocations_that_come_to_nothing_it_tries_one_until_a_worker_works() {
    let mut site = four_cpus(5);
    site.submit(tasks(12)).unwrap();
    site.shows(&[("1", Stage::Ended), ("2", Stage::Ended)]);
    assert_eq!(
        (site.after(1), site.trouble()),
        (Vec::new(), Some("2 ended before its worker joined: note"))
    );
    assert_eq!(site.after(5), [request("p", 1)]);
    site.shows(&[("3", Stage::Running)]);
    site.answers(Ok(()));
    assert_eq!(site.after(1), []);
    site.joins(3, HOUR);
    assert_eq!((site.after(1), site.trouble()), (vec![request("p", 2)], None));
}

#[test]
fn one_that_runs_and_never_joins_is_cancelled() {
    let mut site = four_cpus(1);
    site.submit(tasks(1)).unwrap();
    site.shows(&[("1", Stage::Running)]);
    assert_eq!([site.after(1), site.after(299)], [[], []]);
    assert_eq!(
        (site.after(1), site.trouble()),
        (vec![cancel(&["1"])], Some("no worker joined from 1 in 5m: note"))
    );
}

#[test]
fn a_new_server_asks_for_nothing_until_it_knows_what_there_is() {
    let mut site = four_cpus(5);
    site.scaler.start_afresh("p", false);
    site.submit(tasks(8)).unwrap();
    assert_eq!(site.after(1), []);
    site.shows(&[("1", Stage::Ended), ("2", Stage::Queued)]);
    assert_eq!((site.after(1), site.trouble()), (vec![request("p", 1)], None));
}

#[test]
fn a_pool_that_is_removed_is_clear_only_when_the_engine_says_so() {
    let mut site = four_cpus(5);
    site.shows(&[("1", Stage::Running), ("2", Stage::Queued)]);
    site.joins(1, HOUR);
    site.scheduler.set_pools(Vec::new());
    assert_eq!(site.after(1), [cancel(&["1", "2"])]);
    assert!(site.effects.orders.contains(&(LinkId(1), Order::Leave)));
    site.scaler.handle_done(site.now, "p", cancel(&["1", "2"]).1, Ok(()));
    for (stage, is_clear) in [(Stage::Ending, false), (Stage::Ended, true)] {
        site.shows(&[("1", stage)]);
        assert_eq!(
            (site.after(1), site.scaler.status("p").unwrap().is_clear),
            (Vec::new(), is_clear)
        );
    }
}

#[test]
fn the_engines_word_spares_the_lease_only_if_the_worker_hung_up() {
    for (stage, hangs_up, lost) in
        [(Stage::Ended, true, 1), (Stage::Ended, false, 0), (Stage::Lost, true, 0)]
    {
        let mut site = four_cpus(1);
        site.submit(tasks(1)).unwrap();
        site.joins(1, HOUR);
        site.after(1);
        if hangs_up {
            site.scheduler.handle_disconnect(LinkId(1));
        }
        (0..20).for_each(|_| site.scheduler.pass_time(site.now, Duration::from_secs(1)));
        site.shows(&[("1", stage)]);
        site.after(1);
        assert_eq!(site.outcomes().len(), lost, "{stage:?} {hangs_up}");
    }
}

#[test]
fn borrowed_workers_do_not_pile_up() {
    let mut site = four_cpus(1);
    for allocation in 1..=50 {
        site.joins(allocation, HOUR);
        site.hears(allocation, Report::Left);
    }
    assert_eq!(site.scheduler.workers().count(), 1);
}

#[test]
fn neither_a_task_nor_a_promise_reaches_past_a_workers_end() {
    let mut site = four_cpus(1);
    site.joins(1, Duration::from_secs(600));
    let long = site.submit(taking(700, tasks(1))).unwrap();
    site.after(1);
    assert!(matches!(site.scheduler.why(long), Some(Wait::Outlasts { .. })));

    // Four at a time, at 200 s each.
    let (now, bid) = (site.now, Bid::Patience(HOUR * 24));
    assert_eq!(site.scheduler.quote(now, &taking(200, tasks(9))), Err(Refusal::WorkersEnd));
    site.scheduler.buy(now, JobId(9), taking(200, tasks(8)), bid).unwrap();
    assert_eq!(site.scheduler.quote(now, &taking(200, tasks(1))), Err(Refusal::WorkersEnd));
}

#[test]
fn a_task_that_outlasts_a_whole_allocation_fails_rather_than_running_for_ever() {
    let mut site = four_cpus(1);
    let job = site.submit(tasks(1)).unwrap();
    for (number, stay) in [(1, HOUR * 3 / 4), (2, HOUR)] {
        site.joins(number, stay);
        site.scheduler.poll(site.now, &mut site.effects);
        let (attempt, started) =
            (AttemptId { job, task: TaskIndex(0), number: number as u32 }, Some(site.now));
        site.now = site.now + stay;
        let (at, yielded, outcome) = (site.now, Duration::ZERO, Outcome::WorkerLost);
        site.hears(
            number,
            Report::Ended(Ended { attempt, started, at, yielded, outcome, usage: None }),
        );
        site.hears(number, Report::Left);
    }
    site.after(1);
    assert_eq!(site.outcomes(), [Outcome::WorkerLost, Outcome::Outlasted]);
    assert_eq!(site.scheduler.unfinished_jobs(), 0);
}

#[test]
fn new_terms_replace_the_allocations_that_have_yet_to_start() {
    let mut site = four_cpus(2);
    site.submit(tasks(8)).unwrap();
    site.scaler.start_afresh("p", true);
    site.shows(&[("1", Stage::Running), ("2", Stage::Queued)]);
    site.joins(1, HOUR);
    assert_eq!((site.after(1), site.trouble()), (vec![cancel(&["2"])], None));
}

#[test]
fn a_lease_that_ends_after_the_allocation_says_nothing_of_how_long_its_tasks_take() {
    let mut site = four_cpus(1);
    let job = site.submit(tasks(1)).unwrap();
    site.joins(1, HOUR);
    site.after(1);
    let attempt = AttemptId { job, task: TaskIndex(0), number: 1 };
    site.hears(1, Report::Started(dunlin_core::Started { attempt, at: Instant(0) }));
    (0..2).for_each(|_| site.scheduler.pass_time(site.now + 9 * HOUR, HOUR));
    site.after(1);
    assert_eq!(site.outcomes(), [Outcome::WorkerLost]);
}

#[test]
fn a_job_that_would_outlast_a_worker_does_not_hide_one_that_would_not() {
    let mut site = four_cpus(1);
    site.joins(1, HOUR / 4);
    // They are alike to backfill, but one is judged by its limit.
    let spec = JobSpec { time_limit: Some(HOUR / 2), ..taking(60, tasks(1)) };
    let jobs =
        [JobSpec { requeue: false, ..spec.clone() }, spec].map(|it| site.submit(it).unwrap());
    site.after(1);
    let [first, second] = jobs.map(|job| site.scheduler.why(job).unwrap());
    assert!(matches!(first, Wait::Outlasts { .. }) && second == Wait::Nothing, "{second:?}");
}

#[test]
fn nothing_is_borrowed_for_a_gang_that_fits_only_with_a_drained_worker() {
    let mut site = four_cpus(1);
    let (identity, name) = ("own".into(), "login".into());
    let hello = Hello { identity, name, capacity: Resources::cpus(2), ..Hello::default() };
    site.scheduler.handle_report(site.now, LinkId(1), &Report::Hello(hello.into()));
    site.scheduler.set_drained(site.now, "login", true, None);
    site.submit(JobSpec { gang: true, ..tasks(5) }).unwrap();
    assert_eq!(site.after(1), []);
    site.scheduler.set_drained(site.now, "login", false, None);
    assert_eq!(site.after(1), [request("p", 1)]);
}
