//! Workers on other machines.

use std::io::{BufRead, BufReader};

use nix::sys::signal::Signal;

use super::site::{Daemon, Host, Shell, Site};
use crate::sandbox::{UNTIL_GO, eventually};

/// A server, and the workers `one` and `two`, each with its name as the label `is`.
struct Lab {
    admin: Shell,
    workers: [Daemon; 2],
    _server: Daemon,
    hosts: [Host; 3],
    site: Site,
}

impl Lab {
    fn new(options: &str) -> Self {
        let site = Site::new();
        let hosts = ["server", "one", "two"].map(|name| site.host(name));
        let [server, one, two] = &hosts;
        let _server = server.serve(options);
        let admin = two.root().calling(&[server], &server.root().token("--admin"));
        let workers =
            [one, two].map(|host| host.join(&admin, &format!("--label is={}", host.name)));
        Self { admin, workers, _server, hosts, site }
    }
}

#[test]
#[ignore = "needs root"]
fn the_servers_log_tells_of_a_broken_link_before_the_lease_ends() {
    let lab = Lab::new("");
    let has = |line| lab.site.read("server.log").contains(line);
    assert!(has("worker one is on link") && has("worker two is on link"));
    lab.workers[0].signal(Signal::SIGKILL);
    eventually("it tells of the one", || has("worker one is off link"));
    assert!(!has("worker two is off link") && !has("its lease has ended"));
}

#[test]
#[ignore = "needs root"]
fn output_is_followed_with_no_shared_disk_and_outlives_its_worker() {
    let lab = Lab::new("--set server.output=3M");
    let admin = &lab.admin;
    admin.submit("--on is=one", &format!("echo early; {UNTIL_GO}; echo late; echo oops >&2"));
    let mut follower = admin.command("logs 1 -f").spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "early");
    lab.site.write("go", "");
    assert_eq!(lines.collect::<Vec<_>>(), ["late"]);
    assert!(follower.wait().unwrap().success());

    let expected: String = (1..=400_000).map(|number| format!("{number}\n")).collect();
    assert!(
        admin.script("run --on is=one --output /mnt/named", "seq 400000").succeeds() == expected
    );
    assert_eq!(lab.hosts[1].root().sh("ls /mnt/workers/one/output").succeeds(), "");
    for (options, place) in [("", "is dropped"), ("--output /mnt/named", "only in /mnt/named")] {
        let run = admin.script(&format!("run --on is=one {options}"), "head -c 4M /dev/zero");
        assert!(run.stdout.matches('\0').count() == 3 << 20 && run.stdout.contains(place));
        assert_eq!(run.stderr.contains("more than this server has"), options.is_empty());
    }
    assert_eq!(lab.site.read("one.home/named").len(), 4 << 20);

    lab.workers[0].signal(Signal::SIGTERM);
    eventually("it has left", || {
        admin.worker("one").is_null() && admin.json("status")["absent"][0].is_null()
    });
    assert_eq!(admin.dunlin("logs 1 --stderr").succeeds(), "oops\n");
}

#[test]
#[ignore = "needs root"]
fn a_worker_that_starts_removes_undelivered_output_once_it_is_old() {
    let mut lab = Lab::new("");
    lab.workers[0].signal(Signal::SIGTERM);
    lab.workers[0].wait();
    let in_output = |script: &str| {
        let dir = "/mnt/workers/one/output";
        lab.hosts[1].root().sh(&format!("mkdir -p {dir}; cd {dir}; {script}")).succeeds()
    };
    in_output("mkdir 1 2; touch -d '91 days ago' 1/old 2/old; touch -d '89 days ago' 2/new");
    in_output("mkdir ../other; touch -d '91 days ago' ../other/old; ln -s ../other link");
    let _worker = lab.hosts[1].join(&lab.admin, "");
    assert_eq!(in_output("find -L *"), "2\n2/new\nlink\nlink/old\n");
}

#[test]
#[ignore = "needs root"]
fn labels_choose_the_worker_and_a_drained_one_finishes_what_it_has() {
    let lab = Lab::new("");
    let admin = &lab.admin;
    assert_eq!(
        admin.script("run --on is=two --array 1-3", "hostname").succeeds(),
        "two\n".repeat(3)
    );
    admin.script("submit --on is=three", "true").fails(1, "has is=three");
    admin.dunlin("drain three").fails(2, "no worker is called");

    let running = admin.submit("--on is=one", UNTIL_GO);
    admin.reaches(running, "running");
    admin.dunlin("drain one").succeeds();
    let held = admin.submit("--on is=one", "true");
    assert_eq!(admin.script("run --array 1-6", "hostname").succeeds(), "two\n".repeat(6));
    assert_eq!(admin.worker("one")["state"], "draining");
    lab.site.write("go", "");
    admin.reaches(running, "succeeded");
    assert_eq!(admin.worker("one")["state"], "drained");
    assert_eq!(admin.json(&format!("why {held}"))["cause"], "no-worker");
    admin.dunlin("undrain one").succeeds();
    admin.reaches(held, "succeeded");
}

#[test]
#[ignore = "needs root"]
fn a_worker_that_fails_every_launch_is_put_in_quarantine() {
    let lab = Lab::new("");
    let admin = &lab.admin;
    lab.hosts[2].root().sh("mkdir /mnt/data").succeeds();
    admin.script("run --cwd /mnt/data --array 1-40 --retries 2", "sleep 0.05").succeeds();
    assert!(admin.worker("one")["quarantine"].as_str().unwrap().contains("/mnt/data"));
    admin.dunlin("undrain one").succeeds();
    assert_eq!(admin.worker("one")["state"], "open");
}

#[test]
#[ignore = "needs root"]
fn a_gang_starts_whole_and_its_members_find_each_other() {
    for policy in ["auto", "hawk"] {
        let lab = Lab::new(&format!("--set policy={policy}"));
        let admin = &lab.admin;
        admin.script("submit --gang --array 1-5", "true").fails(1, "only 4 of them");
        let blocker = admin.submit("--cpus 2 --no-requeue --estimate 1", UNTIL_GO);
        admin.reaches(blocker, "running");
        // Perl is on every Debian. The leader answers with the address that it was reached at.
        let meet = r#"use IO::Socket::INET;
            if ($ENV{DUNLIN_RANK} == 0) {
                $peer = IO::Socket::INET->new(LocalPort => $ENV{DUNLIN_PORT}, Listen => 1)->accept;
                print $peer->sockhost, ",", $peer->peerhost, "\n";
            } else {
                sleep 1 until IO::Socket::INET->new("$ENV{DUNLIN_LEADER}:$ENV{DUNLIN_PORT}");
                print "$ENV{DUNLIN_HOSTS}\n" if $ENV{DUNLIN_GANG_SIZE} == 2;
            }"#;
        lab.site.write("meet.pl", meet);
        let gang = admin.submit("--gang --array 1-2 --cpus 2 --estimate 1h", "perl meet.pl");
        assert_eq!(admin.json(&format!("why {gang}"))["cause"], "gang", "{policy}");
        lab.site.write("go", "");
        let output = admin.dunlin(&format!("logs {gang} -f")).succeeds();
        assert!(
            ["10.77.0.2,10.77.0.3\n", "10.77.0.3,10.77.0.2\n"]
                .iter()
                .any(|hosts| output == hosts.repeat(2)),
            "{output}"
        );
    }
}
