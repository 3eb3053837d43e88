//! Servers, the database and the network fail, and the work goes on.

use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::load::{amid_load, latest_attempts, ticking};
use super::postgres::Postgres;
use super::site::{Host, Shell, Site};
use crate::sandbox::{eventually, is_alive, pid};

fn active(client: &Shell) -> String {
    client.json("status")["server"]["address"].as_str().unwrap().into()
}

fn until_whole(client: &Shell, workers: usize) {
    eventually("the workers are back", || {
        client.json("status")["workers"].as_array().unwrap().len() == workers
    });
    client.script("run --cpus 0.1", "true").succeeds();
}

#[test]
#[ignore = "needs root"]
fn under_load_a_kill_a_freeze_and_a_restart_of_postgresql_cost_no_job_and_no_attempt() {
    let site = Site::new();
    let mut postgres = Postgres::start(&site);
    let [a, b, one, two] = ["a", "b", "one", "two"].map(|name| site.host(name));
    let options = format!("--store {}", postgres.url());
    let (first, second) = (a.serve(&options), b.serve(&options));
    let admin = one.root().calling(&[&a, &b], &a.root().token("--admin"));
    let _workers = [&one, &two].map(|host| host.join(&admin, ""));
    admin.submit("--array 1-2 --cpus 0.1", &ticking());
    let epoch = || admin.json("status")["server"]["epoch"].as_u64().unwrap();

    let mut restarted = None;
    amid_load(&site, &[admin.clone(), admin.clone()], || {
        until_whole(&admin, 2);
        let killed = Instant::now();
        first.end_with(Signal::SIGKILL);
        assert_eq!(active(&admin), b.address());
        // The seat's term bounds this, and not the machine's speed.
        assert!(killed.elapsed() < Duration::from_secs(10), "{:?}", killed.elapsed());
        println!("the standby served after {:?}", killed.elapsed());
        restarted = Some(a.serve(&options));
        until_whole(&admin, 2);

        let before = epoch();
        second.signal(Signal::SIGSTOP);
        eventually("a has taken over", || active(&admin) == a.address());
        until_whole(&admin, 2);
        second.signal(Signal::SIGCONT);
        assert!(epoch() > before);
        assert_eq!(active(&b.root()), a.address());

        postgres.restart();
        until_whole(&admin, 2);
    });
    assert!(latest_attempts(&site).values().all(|attempt| *attempt == 1));
}

#[test]
#[ignore = "needs root"]
fn under_load_a_worker_that_is_cut_off_or_hangs_is_frozen_before_its_tasks_run_again() {
    let site = Site::new();
    let postgres = Postgres::start(&site);
    let [server, cut, hung, spare] = ["server", "cut", "hung", "spare"].map(|name| site.host(name));
    let _server = server.serve(&format!("--store {} --set worker.lease=4s", postgres.url()));
    let admin = server.root().calling(&[&server], &server.root().token("--admin"));
    let occupy = |host: &Host, options| {
        let worker = host.join(&admin, &format!("--label role=witness {options}"));
        let job = admin.submit(
            "--on role=witness --cpus 1.5",
            &format!("echo $$ >> {}.pid; {}", host.name, ticking()),
        );
        eventually("it ticks", || latest_attempts(&site).contains_key(&format!("{job}.0")));
        (worker, job)
    };
    let ((_cut, first), (hanging, second)) =
        (occupy(&cut, ""), occupy(&hung, "--set worker.cgroups=false"));
    let _spare = spare.join(&admin, "--cpus 6 --label role=witness");

    amid_load(&site, std::slice::from_ref(&admin), || {
        cut.set_plugged(false);
        hanging.signal(Signal::SIGSTOP);
        eventually("both run again", || {
            [first, second].map(|job| latest_attempts(&site)[&format!("{job}.0")]) == [2; 2]
        });
        let frozen = ["cut.pid", "hung.pid"]
            .map(|name| site.read(name).lines().next().unwrap().parse().unwrap());
        let frozen = frozen.map(nix::unistd::Pid::from_raw);
        assert!(frozen.into_iter().all(is_alive));

        cut.set_plugged(true);
        hanging.signal(Signal::SIGCONT);
        until_whole(&admin, 3);
        assert!(!frozen.into_iter().any(is_alive));
    });
    assert_eq!(
        admin.json(&format!("show {first}"))["attempts"][0]["result"]["reason"],
        "worker-lost"
    );
}

#[test]
#[ignore = "needs root"]
fn tasks_that_froze_while_the_only_server_was_away_thaw_when_it_is_back() {
    let site = Site::new();
    let [host, one] = ["server", "one"].map(|name| site.host(name));
    let server = host.serve("--set worker.lease=2s");
    let admin = one.root().calling(&[&host], &host.root().token("--admin"));
    let _worker = one.join(&admin, "--set worker.cgroups=false");
    admin.submit("", &format!("echo $$ > pid; {}; echo done", ticking()));
    eventually("it ticks", || !site.read("ticks").is_empty());

    server.end_with(Signal::SIGKILL);
    let shell = site.read("pid").trim().to_owned();
    let about = |pid: &str, file: &str| {
        std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
    };
    // A shell that is in `vfork` can't stop, and only waits for a child that has.
    eventually("it is frozen", || {
        let children = about(&shell, &format!("task/{shell}/children"));
        children.split_whitespace().chain([&*shell]).any(|pid| about(pid, "stat").contains(") T "))
    });
    site.write("go", "");
    let _server = host.serve("");
    assert_eq!(admin.dunlin("logs 1 -f").succeeds(), "done\n");
    assert_eq!(latest_attempts(&site)["1.0"], 1);
}

#[test]
#[ignore = "needs root"]
fn a_failover_keeps_the_output_of_running_tasks_and_says_which_it_lost() {
    let site = Site::new();
    let postgres = Postgres::start(&site);
    let [a, b] = ["a", "b"].map(|name| site.host(name));
    let (at_a, at_b) = (a.root(), b.root().with("DUNLIN_HOME", "/mnt/other"));
    let words = format!("server --store {} --set worker.cpus=1", postgres.url());
    let first = a.listen(&words);
    let _second = b.start(&at_b, &format!("{words} --listen {}", b.address()));
    eventually("the standby's own worker has joined too", || at_a.worker("b").is_object());
    at_a.dunlin("drain b").succeeds();
    assert_eq!(at_b.script("run", "hostname").succeeds(), "a\n");
    for words in ["drain a", "undrain b"] {
        at_a.dunlin(words).succeeds();
    }
    at_b.submit("", &format!("echo before; {}; echo after", ticking()));
    let mut follower = at_b.command("logs 2 -f").spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "before");
    at_b.dunlin("stop").fails(1, "1 task is running");

    let own_worker = pid(&at_a.worker("a"));
    first.end_with(Signal::SIGTERM);
    assert!(!is_alive(own_worker));
    eventually("b has taken over", || active(&at_b) == b.address());
    site.write("go", "");
    assert_eq!(lines.collect::<Vec<_>>(), ["after"]);
    assert!(follower.wait().unwrap().success());
    assert_eq!(at_b.dunlin("logs 2").succeeds(), "before\nafter\n");
    at_b.dunlin("logs 1").fails(0, "output that this server doesn't have");
}

#[test]
#[ignore = "needs root"]
fn servers_that_share_a_directory_lose_no_output_and_workers_learn_of_a_late_standby() {
    let site = Site::new();
    let postgres = Postgres::start(&site);
    let [a, b, one] = ["a", "b", "one"].map(|name| site.host(name));
    for host in [&a, &b] {
        host.root().sh("mkdir -p shared; ln -s $PWD/shared /mnt/output").succeeds();
    }
    let first = a.serve(&format!("--store {}", postgres.url()));
    let admin = one.root().calling(&[&a], &a.root().token("--admin"));
    let _worker = one.join(&admin, "--label is=one");
    let _second = b.listen(&format!("server --store {} --set worker.labels.is=b", postgres.url()));
    eventually("it stands by", || admin.json("status")["standbys"][0] == b.address());
    eventually("its worker has joined", || admin.worker("b").is_object());
    let run = |name| b.root().script(&format!("run --on is={name}"), "hostname").succeeds();
    assert_eq!(["one", "b"].map(run), ["one\n", "b\n"]);

    first.end_with(Signal::SIGKILL);
    assert_eq!(run("one"), "one\n");
    assert_eq!(
        ["logs 1", "logs 2"].map(|words| b.root().dunlin(words).succeeds()),
        ["one\n", "b\n"]
    );
}
