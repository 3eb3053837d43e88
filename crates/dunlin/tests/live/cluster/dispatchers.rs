//! Short jobs at processes of their own.

use nix::sys::signal::Signal;

use super::load::{amid_load, latest_attempts, ticking};
use super::postgres::Postgres;
use super::site::{Shell, Site};
use crate::sandbox::eventually;

/// How many jobs each dispatcher keeps.
fn kept(admin: &Shell) -> Vec<u64> {
    let status = admin.json("status");
    status["dispatchers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["jobs"].as_u64().unwrap())
        .collect()
}

#[test]
#[ignore = "needs root"]
fn a_dispatcher_runs_short_jobs_without_the_server_and_passes_on_the_rest() {
    let site = Site::new();
    let postgres = Postgres::start(&site);
    let [server, short, one] = ["server", "short", "one"].map(|name| site.host(name));
    let store = format!("--store {}", postgres.url());
    let central = server.serve(&format!("{store} --set policy=hawk --set users.bob.jobs=5"));
    let _dispatcher = short.listen(&format!("dispatcher {store}"));
    let admin = one.root().calling(&[&server], &server.root().token("--admin"));
    let _worker = one.join(&admin, "--cpus 8");
    let [ada, bob] = ["ada", "bob"]
        .map(|user| one.root().calling(&[&short], &admin.token(&format!("--user {user}"))));
    assert_eq!(ada.script("run", "id -un").succeeds(), "ada\n");

    let wait = "until [ -e go ]; do sleep 0.05; done";
    let parent = ada.submit("", &format!("{wait}; exit 3"));
    let long = ada.submit("--estimate 1h", wait);
    let limited = bob.submit("", wait);
    let child = ada.submit(&format!("--after {parent}"), "true");
    let doomed = ada.submit("", wait);
    eventually("it keeps just the two", || kept(&admin) == [2]);
    bob.dunlin(&format!("cancel {doomed}")).fails(1, "belongs to ada");
    admin.dunlin(&format!("cancel {doomed}")).succeeds();
    admin.reaches(doomed, "cancelled");

    central.signal(Signal::SIGSTOP);
    let alone = ada.submit("", "touch alone");
    eventually("it has run", || site.path("alone").exists());
    central.signal(Signal::SIGCONT);

    site.write("go", "");
    admin.dunlin(&format!("wait {long} {limited} {alone}")).succeeds();
    assert_eq!(admin.reaches(child, "failed")["failures"][0]["reason"], "dependency");
    ada.dunlin(&format!("retry {doomed}")).succeeds();
    ada.dunlin(&format!("wait {doomed}")).succeeds();
}

#[test]
#[ignore = "needs root"]
fn under_load_the_server_adopts_the_jobs_of_a_dispatcher_that_is_killed_or_frozen() {
    let site = Site::new();
    let postgres = Postgres::start(&site);
    let [server, x, y, one, two] = ["server", "x", "y", "one", "two"].map(|name| site.host(name));
    let store = format!("--store {}", postgres.url());
    let _server = server.serve(&format!("{store} --set policy=hawk"));
    let [killed, frozen] = [&x, &y].map(|host| host.listen(&format!("dispatcher {store}")));
    let token = server.root().token("--admin");
    let admin = one.root().calling(&[&server], &token);
    let _workers = [&one, &two].map(|host| host.join(&admin, ""));
    let clients = [&x, &y].map(|first| one.root().calling(&[first, &server], &token));
    let witnesses =
        clients.each_ref().map(|client| client.submit("--array 1-2 --cpus 0.1", &ticking()));
    eventually("they tick", || latest_attempts(&site).len() == 4);
    assert_eq!(kept(&admin), [1, 1]);

    amid_load(&site, &clients, || {
        eventually("both are busy", || kept(&admin).iter().all(|jobs| *jobs > 1));
        killed.end_with(Signal::SIGKILL);
        eventually("its jobs are adopted", || kept(&admin).len() == 1);
        frozen.signal(Signal::SIGSTOP);
        eventually("its jobs are adopted", || kept(&admin).is_empty());
        frozen.signal(Signal::SIGCONT);
        eventually("it has started afresh", || kept(&admin).first().is_some_and(|jobs| *jobs > 0));
        eventually("the workers are back with its tasks", || {
            admin.json(&format!("why {}", witnesses[1]))["cause"] == "running"
        });
    });
    assert!(latest_attempts(&site).values().all(|attempt| *attempt == 1));
}

#[test]
#[ignore = "needs root"]
fn a_dispatcher_that_restarts_is_not_taken_for_the_last_one_at_its_address() {
    let site = Site::new();
    let postgres = Postgres::start(&site);
    let [server, short, one] = ["server", "short", "one"].map(|name| site.host(name));
    let store = format!("--store {}", postgres.url());
    let central = server.serve(&format!("{store} --set policy=hawk"));
    let first = short.listen(&format!("dispatcher {store}"));
    let token = server.root().token("--admin");
    let admin = one.root().calling(&[&server], &token);
    let _worker = one.join(&admin, "");
    eventually("they are linked", || site.read("short.log").contains("worker one is on link"));

    // The worker hears of neither the death nor the successor, and keeps dialing.
    central.signal(Signal::SIGSTOP);
    first.end_with(Signal::SIGKILL);
    let _second = short.listen(&format!("dispatcher {store}"));
    let job = one.root().calling(&[&short], &token).submit("", &ticking());
    let expired = "SELECT count(*) FROM seats WHERE NOT is_server AND expires < now()";
    eventually("the first one's seat has expired", || postgres.number(expired) > 0);
    central.signal(Signal::SIGCONT);

    eventually("the first is gone", || kept(&admin) == [1] && !admin.worker("one").is_null());
    eventually("it ticks", || !latest_attempts(&site).is_empty());
    site.write("go", "");
    assert_eq!(admin.reaches(job, "succeeded")["attempts"].as_array().unwrap().len(), 1);
}
