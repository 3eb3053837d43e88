//! Speed and memory, each against a yardstick from the same run. See `docs/benchmarks.md`.
//!
//! `cargo bench --bench speed -- latency peers` runs only those named. It fails if a target is
//! missed.

mod express;
mod history;
mod peers;
mod polls;
mod rig;
mod sampling;
mod verdict;

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use dunlin_api::{Client, Submission};
use dunlin_core::JobId;

use crate::rig::{Rig, median, medians, megabytes, program, scratch, seconds, shell};
use crate::verdict::at_most;

const TASKS: u32 = 5000;

/// Returns whether it met its targets.
type Benchmark = fn() -> bool;

fn main() -> ExitCode {
    rig::forget_linkers_pages();
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|word| word == name);
    let all: [(_, Benchmark); 10] = [
        ("array", array),
        ("express", express::short_jobs),
        ("history", history::a_million_finished_jobs),
        ("latency", latency),
        ("million", million),
        ("queue", queue),
        ("output", output),
        ("polls", polls::a_hundred_a_second),
        ("sampling", sampling::two_hundred_tasks),
        ("pool", peers::slurm_pool),
    ];
    let missed = all.iter().filter(|(name, run)| is_chosen(name) && !run()).count();
    if is_chosen("peers") {
        peers::compare();
    }
    if missed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Submits a job that holds up all those of a lower priority, and returns its id.
fn block(rig: &Rig, priority: i32) -> String {
    rig.output(&format!("submit --cpus 2 --priority {priority} -- sleep 3600"))
}

fn xargs() -> f64 {
    seconds(&mut shell(&format!("seq {TASKS} | xargs -P2 -n1 true")))
}

fn bare_true() -> f64 {
    seconds(&mut program("/bin/true", ""))
}

fn array() -> bool {
    let rig = Rig::start();
    let (ours, theirs) =
        medians(5, || seconds(&mut rig.command(&format!("run --array 1-{TASKS} -- true"))), xargs);
    at_most(&format!("{TASKS} tasks in {ours:.2} s, over xargs' {theirs:.2} s"), ours / theirs, 1.2)
}

/// In blocks of 200, since a `true` that follows something else is slower, which would flatter us.
fn latency() -> bool {
    let rig = Rig::start();
    let of_200 = |run: &dyn Fn() -> f64| median((0..200).map(|_| run()).collect());
    let (ours, bare) =
        medians(5, || of_200(&|| seconds(&mut rig.command("run -- true"))), || of_200(&bare_true));
    println!("the disk's sync: {:.2} ms", sync_time() * 1e3);
    let what = format!("run in {:.2} ms, over a bare true's {:.2} ms", ours * 1e3, bare * 1e3);
    at_most(&what, ours / bare, 8.0)
}

fn sync_time() -> f64 {
    let dir = scratch();
    let file = File::create(dir.path().join("page")).unwrap();
    let once = |round| {
        file.write_all_at(&[round; 4096], 0).unwrap();
        let start = Instant::now();
        file.sync_data().unwrap();
        start.elapsed().as_secs_f64()
    };
    median((0..200).map(once).collect())
}

fn million() -> bool {
    let (rig, submit) = (Rig::start(), "submit --array 1-1000000 -- true");
    let server = rig.status().server.pid;
    let before = megabytes(server, "VmRSS");
    let running = rig.output(submit);
    std::thread::sleep(Duration::from_secs(20));
    let added = megabytes(server, "VmHWM") - before;
    rig.output(&format!("cancel {running}"));

    block(&rig, 1);
    let (many, one) = medians(
        51,
        || seconds(rig.command(submit).stderr(Stdio::null())),
        || seconds(rig.command("submit -- true").stderr(Stdio::null())),
    );
    at_most("MB that a million tasks add to the server, in their first 20 s", added, 20.0)
        & at_most(
            &format!(
                "a million acknowledged in {:.2} ms, over one's {:.2} ms",
                many * 1e3,
                one * 1e3
            ),
            many / one,
            2.0,
        )
}

fn queue() -> bool {
    let [mut deep, mut shallow] = [99_000, 0].map(|backlog| {
        let rig = Rig::start();
        let mut priority = 100;
        let mut blocker = block(&rig, priority);
        submit_separately(&rig, backlog, 0);
        // A thousand more go between two blockers, so the backlog is still there next round.
        move || {
            priority -= 2;
            let last = submit_separately(&rig, 1000, priority + 1);
            let open = std::mem::replace(&mut blocker, block(&rig, priority));
            let start = Instant::now();
            rig.output(&format!("cancel {open}"));
            rig.output(&format!("wait {last}"));
            1000.0 / start.elapsed().as_secs_f64()
        }
    });
    let (deep, shallow) = medians(9, &mut deep, &mut shallow);
    let what = format!(
        "share of the rate lost, from {shallow:.0} jobs/s with 1,000 queued to {deep:.0} with 100,000"
    );
    at_most(&what, 1.0 - deep / shallow, 0.2)
}

/// Through the API, from many connections at once. Returns the highest id.
fn submit_separately(rig: &Rig, jobs: u32, priority: i32) -> JobId {
    const CONNECTIONS: u32 = 20;
    let env = [("PATH".into(), "/usr/bin:/bin".into())].into();
    let submission = Submission {
        command: vec!["true".into()],
        cwd: "/".into(),
        env,
        priority,
        ..Submission::default()
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let mut clients = tokio::task::JoinSet::new();
        for _ in 0..CONNECTIONS {
            let (mut client, submission) =
                (Client::connect(&rig.home()).await.unwrap(), submission.clone());
            clients.spawn(async move {
                let mut last = JobId(0);
                for _ in 0..jobs / CONNECTIONS {
                    last = client.submit(&submission, Duration::ZERO).await.unwrap().id;
                }
                last
            });
        }
        clients.join_all().await.into_iter().max().unwrap()
    })
}

fn output() -> bool {
    let rig = Rig::start();
    let start = Instant::now();
    let mut run =
        rig.command("run -- head -c 1000000000 /dev/zero").stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdout, mut bytes, mut client) = (run.stdout.take().unwrap(), 0, 0f64);
    while let read @ 1.. =
        std::io::copy(&mut (&mut stdout).take(10_000_000), &mut std::io::sink()).unwrap()
    {
        bytes += read;
        client = client.max(megabytes(run.id(), "VmHWM"));
    }
    assert!(run.wait().unwrap().success() && bytes == 1_000_000_000);

    let (elapsed, status) = (start.elapsed().as_secs_f64(), rig.status());
    let worker = status.workers[0].pid;
    let launchers = fs::read_to_string(format!("/proc/{worker}/task/{worker}/children")).unwrap();
    let ours = launchers
        .split_whitespace()
        .map(|pid| pid.parse().unwrap())
        .chain([worker, status.server.pid]);
    let peak = ours.map(|pid| megabytes(pid, "VmHWM")).fold(client, f64::max);
    at_most(
        &format!("MB in the largest of our processes, streaming 1 GB in {elapsed:.1} s"),
        peak,
        50.0,
    )
}
