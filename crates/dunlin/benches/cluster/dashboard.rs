//! How long the dashboard's views take with 2,000 full workers and 100,000 jobs queued.

use std::process::Command;
use std::time::{Duration, Instant};

use dunlin_api::{Client, Submission, Token};
use dunlin_sim::metrics::Distribution;

use crate::idle_worker::{CPUS, beside_crowd};
use crate::rig::{Rig, runtime};
use crate::verdict::at_most;

const WORKERS: usize = 2000;
const QUEUED: u64 = 100_000;
const USERS: u64 = 40;
const ENDED_TASKS: u32 = 300_000;
const ROUNDS: usize = 15;
const VIEWS: [&str; 8] = [
    "/?",
    "/?part=waiting&offset=99900&",
    "/?user=user7&",
    "/jobs/1?offset=150000&",
    "/jobs/90000?",
    "/timeline?",
    "/workers?by=used&",
    "/users?",
];

/// With `stays`, the cluster is there to look at until a line is typed.
pub(crate) fn of_a_large_cluster(stays: bool) -> bool {
    let mut rig = Rig::new("server.rate = 1000000");
    let address = rig.listen("server --no-worker");
    let token: Token = rig.output("token create --worker").parse().unwrap();
    let server = address.clone();
    let measure = move || {
        rig.until_joined(WORKERS);
        rig.output(&format!("run --array 1-{ENDED_TASKS} -- true"));
        fill(&rig, &server);
        let list = timed(&mut rig.command("list --json"));
        println!("`list --json` takes {list:.1} s");
        let dashboard = rig.output("dashboard");
        let (origin, key) = dashboard.split_once("/?").unwrap();
        let is_quick = VIEWS.map(|view| {
            let mut curl = Command::new("curl");
            curl.args(["--silent", "--fail", &format!("{origin}{view}{key}")]);
            let round = |_| {
                std::thread::sleep(Duration::from_secs(1));
                timed(&mut curl)
            };
            let Distribution { p50, max, .. } = Distribution::of((0..ROUNDS).map(round).collect());
            let [median, most] = [p50, max].map(|seconds| seconds.unwrap() * 1e3);
            at_most(&format!("{view} takes {median:.0} ms, and at most {most:.0}; the median over the list's time"), median / 1e3 / list, 0.1)
        });
        if stays {
            println!("{dashboard} stays until Enter");
            std::io::stdin().lines().next();
        }
        (!is_quick.contains(&false), rig)
    };
    beside_crowd(WORKERS, &address, &token, measure).0
}

fn fill(rig: &Rig, address: &str) {
    let each = (QUEUED + WORKERS as u64 * CPUS) / USERS;
    runtime().block_on(async {
        let mut users = tokio::task::JoinSet::new();
        for user in 0..USERS {
            let token = rig.output(&format!("token create --user user{user}")).parse().unwrap();
            let mut client = Client::dial(address, &token).await.unwrap();
            users.spawn(async move {
                for job in 0..each {
                    let (command, name) =
                        (vec!["sleep".into(), job.to_string()], Some(format!("sweep-{job}")));
                    let job = Submission {
                        command,
                        name,
                        cwd: "/".into(),
                        estimate: Some(3600.0),
                        ..Submission::default()
                    };
                    client.submit(&job, Duration::ZERO).await.unwrap();
                }
            });
        }
        users.join_all().await;
    });
}

fn timed(command: &mut Command) -> f64 {
    let start = Instant::now();
    assert!(command.output().unwrap().status.success(), "{command:?}");
    start.elapsed().as_secs_f64()
}
