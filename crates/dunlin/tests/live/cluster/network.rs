//! Sharing real links: iperf3 in users' jobs, over wires of 200 Mbit/s. What each gets is read from
//! iperf3 at the receiving end. The tests in `rates` need the machine to themselves.

use std::ops::Range;

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::site::{ADA, Daemon, Host, Shell, Site};
use crate::sandbox::{UNTIL_GO, eventually, kill_9};

const SHAPED: &str = "--set net.interface=eth0 --set net.rate=200mbit";
/// All that a worker might leave behind.
const SET_UP: &str = "tc qdisc show; nft list ruleset; ip -brief link | cut -d' ' -f1";

/// Its machine, and one that is no part of the cluster for it to talk to.
struct Pair {
    worker: Option<Daemon>,
    node: Host,
    peer: Host,
}

struct Lab {
    pairs: Vec<Pair>,
    server: Option<Daemon>,
    admin: Shell,
    ada: Shell,
    bob: Shell,
    head: Host,
    site: Site,
}

struct Transfer {
    job: u64,
    /// Where the receiving end's report will be.
    report: String,
    listener: Daemon,
}

impl Lab {
    fn new(workers: usize, server_options: &str) -> Self {
        let site = Site::new();
        let head = site.host("head");
        let server = Some(head.serve(server_options));
        let caller = |role| head.root().calling(&[&head], &head.root().token(role));
        let [admin, ada, bob] = ["--admin", "--user ada", "--user bob"].map(caller);
        let pair = |number| {
            let [node, peer] = ["node", "peer"].map(|kind| site.host(&format!("{kind}{number}")));
            [&node, &peer].iter().for_each(|host| host.slow_down_to("200mbit"));
            let worker = Some(node.join(&admin, &format!("{SHAPED} --label n={number}")));
            Pair { worker, node, peer }
        };
        Self { pairs: (1..=workers).map(pair).collect(), server, admin, ada, bob, head, site }
    }

    /// From the worker with this number, unless `iperf` has `-R`.
    fn transfer(&self, user: &Shell, number: usize, options: &str, iperf: &str) -> Transfer {
        let peer = &self.pairs[number - 1].peer;
        let port = 5200 + self.admin.json("list --all").as_array().unwrap().len();
        let mut listen = peer.root().program("iperf3");
        listen.args(format!("-s -1 -J -p {port} --logfile {port}.peer").split(' '));
        let listener = peer.spawn(listen);
        eventually("iperf3 listens", || {
            !peer.root().sh(&format!("ss -Hltn sport = {port}")).succeeds().is_empty()
        });
        let script = format!("iperf3 -c {} -J -p {port} {iperf} > {port}.node", peer.ip);
        let report = format!("{port}.{}", if iperf.contains("-R") { "node" } else { "peer" });
        Transfer {
            job: user.submit(&format!("--on n={number} {options}"), &script),
            report,
            listener,
        }
    }

    /// In Mbit/s, for each second.
    fn received(&self, mut transfer: Transfer) -> Vec<f64> {
        self.admin.dunlin(&format!("wait {}", transfer.job)).succeeds();
        transfer.listener.wait();
        let report: Value = serde_json::from_str(&self.site.read(&transfer.report)).unwrap();
        let rate = |interval: &Value| interval["sum"]["bits_per_second"].as_f64().unwrap() / 1e6;
        report["intervals"].as_array().unwrap().iter().map(rate).collect()
    }

    /// What `net show` says of the user on the first worker, or null.
    fn shown(&self, user: &str, way: &str) -> Value {
        let network = self.admin.json("net show");
        let user = network["users"].as_array().unwrap().iter().find(|it| it["name"] == user);
        user.map_or(Value::Null, |user| user["workers"][0][way].clone())
    }
}

#[track_caller]
fn assert_gets(what: &str, rates: &[f64], seconds: Range<usize>, share: f64) {
    let mean = rates[seconds.clone()].iter().sum::<f64>() / seconds.len() as f64;
    eprintln!("{what}: {mean:.1} Mbit/s, of a share of {share:.1}");
    assert!((mean / share - 1.0).abs() < 0.1, "{what}: {rates:.0?}");
}

mod rates {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn one_connection_gets_as_much_as_sixteen_and_then_all_that_they_leave() {
        let lab = Lab::new(1, "");
        for (way, reverse) in [("send", ""), ("receive", "-R")] {
            let bobs = lab.transfer(&lab.bob, 1, "", &format!("-P 16 -t 9 {reverse}"));
            let adas = lab.transfer(&lab.ada, 1, "", &format!("-t 15 {reverse}"));
            eventually("the rate is shown", || {
                let shown = lab.shown("ada", way);
                let of_guarantee = |it| shown[it].as_f64().map(|it| it / 12.5e6);
                ["guarantee", "cap", "measured"]
                    .map(of_guarantee)
                    .iter()
                    .all(|it| it.is_some_and(|it| (it - 1.0).abs() < 0.1))
            });
            let (bobs, adas) = (lab.received(bobs), lab.received(adas));
            assert_gets(&format!("sixteen, {way}"), &bobs, 3..8, 100.0);
            assert_gets(&format!("one, {way}"), &adas, 3..8, 100.0);
            assert_gets(&format!("one alone, {way}"), &adas, 11..15, 200.0);
        }
    }

    /// A is ⟨1/2, 1⟩ by declaration, and B is ⟨1, 1/6⟩ by the needs of its jobs.
    #[test]
    #[ignore = "needs root"]
    fn the_talks_two_tenants_get_their_shares_even_with_the_server_away() {
        let mut lab = Lab::new(2, "--set net.policy=hug");
        lab.site.write("a.toml", "node1 = { send = \"100mbit\" }\n\"*\" = { send = 1 }");
        lab.ada.dunlin("net declare a.toml").succeeds();
        let transfers = [
            ("A on link 1", lab.transfer(&lab.ada, 1, "", "-P 16 -t 10"), 1.0 / 3.0),
            ("A on link 2", lab.transfer(&lab.ada, 2, "", "-t 10"), 2.0 / 3.0),
            ("B on link 1", lab.transfer(&lab.bob, 1, "--send 60mbit", "-t 10"), 2.0 / 3.0),
            ("B on link 2", lab.transfer(&lab.bob, 2, "--send 10mbit", "-P 16 -t 10"), 1.0 / 3.0),
        ];
        eventually("B is guaranteed a ninth of link 2", || {
            let network = lab.admin.json("net show");
            let guarantee = &network["users"][1]["workers"][1]["send"]["guarantee"];
            guarantee.as_f64().is_some_and(|it| (it / 25e6 - 1.0 / 9.0).abs() < 1e-5)
        });
        lab.server.take().unwrap().end_with(Signal::SIGKILL);
        let transfers = transfers.map(|(what, mut transfer, share)| {
            transfer.listener.wait();
            (what, transfer, share)
        });
        lab.server = Some(lab.head.serve(""));
        for (what, transfer, share) in transfers {
            assert_gets(what, &lab.received(transfer), 3..9, 200.0 * share);
        }
        let declared = &lab.ada.json("net show")["declaration"];
        assert_eq!(declared["node1"], json!({"send": "100000000bit", "receive": 0.0}));
    }

    #[test]
    #[ignore = "needs root"]
    fn an_idle_user_caps_nobody_and_other_traffic_keeps_its_share() {
        let lab = Lab::new(1, "");
        lab.bob.submit("--cpus 0.1", UNTIL_GO);
        let adas = lab.transfer(&lab.ada, 1, "--cpus 0.1", "-P 16 -t 11");
        let roots = lab.transfer(&lab.admin, 1, "--cpus 0.1", "-t 6");
        let (roots, adas) = (lab.received(roots), lab.received(adas));
        assert_gets("other traffic", &roots, 2..6, 20.0);
        assert_gets("beside an idle user", &adas, 7..11, 200.0);
    }
}

fn shaper_of(worker: &Daemon) -> Option<Pid> {
    let is_shaper = |pid: &Pid| {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        stat.contains("(dunlin-shaper)") && !stat.contains(") Z ")
    };
    worker.children().into_iter().find(is_shaper)
}

#[test]
#[ignore = "needs root"]
fn the_interface_is_left_as_it_was_found_however_the_worker_ends() {
    let mut lab = Lab::new(1, "");
    let Pair { worker, node, peer } = &mut lab.pairs[0];
    let set_up = || node.root().sh(SET_UP).succeeds();
    let untouched = peer.root().sh(SET_UP).succeeds();
    let is_untouched = || set_up().lines().count() == untouched.lines().count();
    assert!(!is_untouched());
    worker.take().unwrap().end_with(Signal::SIGTERM);
    assert!(is_untouched(), "{}", set_up());

    node.join(&lab.admin, SHAPED).end_with(Signal::SIGKILL);
    eventually("the shaper has cleared up", is_untouched);

    let both = node.join(&lab.admin, SHAPED);
    both.signal(Signal::SIGSTOP);
    kill_9(shaper_of(&both).unwrap());
    both.end_with(Signal::SIGKILL);
    assert!(!is_untouched());
    node.join(&lab.admin, SHAPED).end_with(Signal::SIGTERM);
    assert!(is_untouched(), "{}", set_up());
}

#[test]
#[ignore = "needs root"]
fn shaping_outlasts_the_death_of_a_launcher_or_the_shaper_and_a_firewalls_reload() {
    let lab = Lab::new(1, "");
    let Pair { worker: Some(worker), node, .. } = &lab.pairs[0] else { unreachable!() };
    lab.ada.submit("", &format!("echo $PPID >> launchers; {UNTIL_GO}"));
    let is_sorted = || node.root().sh("nft list ruleset").succeeds().contains(&ADA.to_string());
    eventually("her packets are sorted", || is_sorted() && !lab.site.read("launchers").is_empty());

    let first = shaper_of(worker).unwrap();
    kill_9(Pid::from_raw(lab.site.read("launchers").trim().parse().unwrap()));
    eventually("the task runs again", || lab.site.read("launchers").lines().count() == 2);
    assert_eq!(shaper_of(worker), Some(first));

    kill_9(first);
    eventually("the server knows", || lab.shown("ada", "send").is_null());
    eventually("another has taken over", || !lab.shown("ada", "send").is_null() && is_sorted());

    node.root().sh("nft flush ruleset").succeeds();
    eventually("the rules are back", is_sorted);
}

#[test]
#[ignore = "needs root"]
fn an_idle_worker_whose_device_is_set_down_hears_its_server_again() {
    let lab = Lab::new(1, "");
    let root = lab.pairs[0].node.root();
    root.sh("ip link set $(ip -brief link show type ifb | grep -o '^dunlin[0-9]*') down")
        .succeeds();
    eventually("it is up again", || root.sh("ip link show up type ifb").stdout.contains("dunlin"));
    lab.ada.script("run", "true").succeeds();
}

#[test]
#[ignore = "needs root"]
fn a_worker_that_cannot_shape_says_why_and_changes_nothing() {
    let lab = Lab::new(1, "");
    let Pair { node, peer, .. } = &lab.pairs[0];
    let token = lab.admin.token("--worker");
    let refuses = |shell: Shell, options: &str, code, reason| {
        let words = format!("worker --name second --server {} {options}", lab.head.address());
        shell.with("DUNLIN_TOKEN", &token).dunlin(&words).fails(code, reason);
    };
    refuses(node.root(), SHAPED, 1, "cannot shape eth0: another worker is shaping it");
    assert!(node.root().sh(SET_UP).succeeds().contains("htb"));

    refuses(peer.root(), "--set net.interface=eth0", 2, "net.interface needs net.rate");
    refuses(peer.root(), &SHAPED.replace("eth0", "eth1"), 1, "there are lo, eth0");
    refuses(peer.root().become_user(ADA), SHAPED, 1, "only a worker that is root can");
    let without_tools = format!("PATH=/nowhere ./dunlin server {SHAPED}");
    peer.root().sh(&without_tools).fails(1, "there is no nft on the PATH; install nftables");

    let theirs = peer.root().sh(&format!("tc qdisc add dev eth0 root pfifo; {SET_UP}")).succeeds();
    refuses(peer.root(), SHAPED, 1, "a queueing set-up that isn't Dunlin's (pfifo");
    assert_eq!(peer.root().sh(SET_UP).succeeds(), theirs);
}
