//! The API's JSON for a job. Whatever the server would accept goes to a real scheduler.

use std::time::Duration;

use dunlin_api::Submission;
use dunlin_core::{Bytes, Resources, Rules};
use dunlin_sim::cluster::{Cluster, Program};

use super::fuzz;

#[test]
fn submissions() {
    const SAMPLES: &[&str] = &[
        r#"{"command":["a","{}"],"cwd":"/","cpus":0.5,"mem":1073741824,"time_limit":3600,"estimate":600,"array":"1-9","max_running":2,"deadline":"2027-01-31T09:00:00Z"}"#,
        r#"{"command":["a"],"cwd":"/","gpus":1,"preemptible":true,"priority":3,"retries":1,"max_fails":3,"send":25,"umask":18,"features":{"size":4096}}"#,
        r#"{"command":["a"],"cwd":"/","cpus":1,"gang":true,"lines":["a","b"],"time_limit":90,"signal":{"name":"SIGUSR1","before":60}}"#,
    ];
    fuzz(5000, SAMPLES, |json| {
        let Ok(mut submission) = serde_json::from_str::<Submission>(json) else { return false };
        let spec = submission.accept().and_then(|lines| submission.spec("ada", !lines.is_empty()));
        let Ok(spec) = spec else { return false };
        let worker = Resources { mem: Bytes(8 << 30), gpus: 2, ..Resources::cpus(4) };
        let mut cluster = Cluster::new(Rules::default(), &[worker]);
        let program = Program { runtime: Duration::from_secs(1), ..Program::default() };
        cluster.scheduler().quote(cluster.now(), &spec).ok();
        let bought = submission.bid().map(|bid| cluster.buy(spec.clone(), program, bid));
        for job in bought.into_iter().chain([cluster.submit(spec, program)]).flatten() {
            cluster.run_for(Duration::from_millis(10));
            drop((cluster.why(job), cluster.scheduler().estimate(cluster.now(), job)));
        }
        true
    });
}
