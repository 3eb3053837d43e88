//! The [lab](dunlin_sim::lab) on real machines, while they and their links fail. It goes on for
//! `DUNLIN_SOAK`, such as `30m`. The usual 30 s meets two or three faults. Only a run of ten
//! minutes or more is judged on growth, and on whether every method had work.

mod footprint;
mod mishaps;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::thread;
use std::time::{Duration, Instant};

use dunlin_core::units::parse_duration;
use dunlin_sim::lab::{self, Job};
use serde_json::Value;

use self::footprint::Footprint;
use self::mishaps::Premises;
use super::load::latest_attempts;
use super::site::{Shell, Site};
use crate::sandbox::{Finished, eventually};

const SINK_PORT: u16 = 9009;
const LEAST_TO_SHOW_GROWTH: Duration = Duration::from_secs(600);

#[test]
#[ignore = "needs root"]
fn with_every_method_on_and_everything_failing_nothing_is_lost_and_nothing_grows() {
    let span = parse_duration(&std::env::var("DUNLIN_SOAK").unwrap_or("30s".into())).unwrap();
    let seed = std::env::var("DUNLIN_SEED").map_or(1, |seed| seed.parse().unwrap());
    let site = Site::new();
    site.write("task.sh", include_str!("task.sh"));
    for shared in ["ticks", "runs"] {
        site.write(shared, "");
        fs::set_permissions(site.path(shared), Permissions::from_mode(0o666)).unwrap();
    }
    let mut premises = Premises::open(&site, seed);
    premises.desk.discard_at(SINK_PORT);
    let sink = format!("{}/{SINK_PORT}", premises.desk.ip);
    let users = BTreeMap::from(lab::USERS.map(|name| (name, premises.user(name))));

    let (start, mut footprints) = (Instant::now(), Vec::new());
    let ended: Vec<_> = thread::scope(|scope| {
        let (users, sink) = (&users, &sink);
        let arrivals = scope.spawn(move || {
            let begin = |job: Job| {
                thread::sleep(job.at.saturating_sub(start.elapsed()));
                scope.spawn(move || (job, see_through(&job, users, sink)))
            };
            let owners: Vec<_> = lab::jobs(seed, span).into_iter().map(begin).collect();
            owners.into_iter().map(|owner| owner.join().unwrap()).collect()
        });
        while start.elapsed() < span {
            premises.suffer();
            footprints.push(Footprint::of(&premises, &site));
            println!("{:5}s {:?}", start.elapsed().as_secs(), footprints.last().unwrap());
        }
        arrivals.join().unwrap()
    });

    let counts = summarise(&ended);
    assert_each_ran_as_its_owner_and_alone(&site, &ended);
    footprint::assert_idle(&premises, &site, &footprints);
    if span >= LEAST_TO_SHOW_GROWTH {
        footprint::assert_level(&footprints);
        for fact in [r#"placement "express""#, r#"reason "evicted""#, "kept true"] {
            assert!(counts.contains_key(fact), "no {fact}");
        }
    }
    assert_none_ran_again_without_cause(&premises, &ended);
}

/// Its owner submits it, without a promise if that is refused, and waits. Returns it as shown then.
fn see_through(job: &Job, users: &BTreeMap<&str, Shell>, sink: &str) -> Value {
    let (program, [first, later]) = (job.program, job.program.uses.unwrap());
    let (connections, bytes) = program.sends.map_or((0, 0.0), |it| {
        (
            it.connections,
            it.rate.0 as f64 * program.runtime.as_secs_f64() / f64::from(it.connections),
        )
    });
    let estimate =
        job.estimate.map(|it| format!("--estimate {}", it.as_secs())).unwrap_or_default();
    let submit = |options: &str| {
        users[program.owner].dunlin(&format!(
            "submit --key {} --class {:?} --array 1-{} --cpus {} --mem {} {estimate} {options} \
             -- bash task.sh {} {} {} {connections} {bytes:.0} {sink}",
            job.at.as_nanos(),
            job.kind,
            job.tasks,
            job.request.cpus,
            job.request.mem,
            program.runtime.as_millis().div_ceil(250),
            first.mem.0,
            later.mem.0,
        ))
    };
    let bought = job.deadline.map(|it| submit(&format!("--deadline {}", it.as_secs())));
    let answer = bought.filter(|it| it.code == 0).unwrap_or_else(|| until_answered(|| submit("")));
    let (id, owner) = (answer.succeeds().trim().to_owned(), &users[program.owner]);

    until_answered(|| owner.dunlin(&format!("wait {id}"))).succeeds();
    let shown = until_answered(|| owner.dunlin(&format!("show {id} --json"))).succeeds();
    let output = until_answered(|| owner.dunlin(&format!("logs {id} --task 1"))).succeeds();
    assert!(output.contains(&format!("{id}.1 ")), "job {id} wrote {output:?}");
    let stranger = users.iter().find(|(name, _)| **name != program.owner).unwrap().1;
    until_answered(|| stranger.dunlin(&format!("logs {id} --task 1"))).fails(1, program.owner);
    serde_json::from_str(&shown).unwrap()
}

/// A command exits with 3 if it finds no server at all.
fn until_answered(mut ask: impl FnMut() -> Finished) -> Finished {
    let mut answer = None;
    eventually("a server answers", || answer.insert(ask()).code != 3);
    answer.unwrap()
}

fn assert_each_ran_as_its_owner_and_alone(site: &Site, ended: &[(Job, Value)]) {
    let jobs: BTreeMap<_, _> = ended.iter().map(|it| (it.1["id"].to_string(), it)).collect();
    assert_eq!(jobs.len(), ended.len(), "an id was given out twice");
    let (runs, mut seen) = (site.read("runs"), BTreeSet::new());
    for run in runs.lines() {
        let [task, attempt, user, _] = run.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{run}")
        };
        let (job, _) = jobs.get(task.split_once('.').unwrap().0).expect("a job was doubled");
        assert_eq!(user, job.program.owner, "{run}");
        assert!(seen.insert((task, attempt)), "{run} started twice");
    }
    let latest = latest_attempts(site);
    for (id, (job, shown)) in jobs {
        assert!(
            (1..=job.tasks).all(|task| latest.contains_key(&format!("{id}.{task}"))),
            "{shown}"
        );
        assert_eq!(shown["tasks"]["succeeded"], job.tasks, "{shown}");
        let successes = attempts(shown).filter(|it| it["result"]["exit_code"] == 0);
        assert!(successes.count() <= job.tasks as usize, "{shown}");
    }
}

fn assert_none_ran_again_without_cause(premises: &Premises, ended: &[(Job, Value)]) {
    let has_cause = |attempt: &&Value| match attempt["result"]["reason"].as_str() {
        Some("worker-lost") => premises.may_have_lost_tasks(
            attempt["worker"].as_str().unwrap(),
            attempt["ended"].as_str().unwrap().parse().unwrap(),
        ),
        Some("evicted") => attempt["reclaimed"][0].is_string(),
        _ => attempt["result"]["exit_code"] == 0,
    };
    let all = ended.iter().flat_map(|(_, shown)| attempts(shown));
    let needless: Vec<_> = all.filter(|it| !has_cause(it)).collect();
    assert!(needless.is_empty(), "{needless:#?}");
}

fn attempts(shown: &Value) -> impl Iterator<Item = &Value> {
    shown["attempts"].as_array().unwrap().iter()
}

/// Prints and returns how often each fact was so, such as `kept true`.
fn summarise(ended: &[(Job, Value)]) -> BTreeMap<String, u32> {
    let mut counts = BTreeMap::<_, u32>::new();
    for (_, shown) in ended {
        let facts = attempts(shown).flat_map(|it| {
            [
                ("placement", &it["placement"]),
                ("reason", &it["result"]["reason"]),
                ("reclaimed", &it["reclaimed"]),
            ]
        });
        for (name, value) in facts.chain([("kept", &shown["promise"]["kept"])]) {
            *counts.entry(format!("{name} {value}")).or_default() += 1;
        }
    }
    let tasks: u32 = ended.iter().map(|(job, _)| job.tasks).sum();
    println!("{} jobs of {tasks} tasks succeeded: {counts:#?}", ended.len());
    counts
}
