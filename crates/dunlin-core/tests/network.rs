//! The scheduler and the workers' dividers together, over links on which each user moves what they
//! want to, up to their ceiling.

use std::collections::BTreeMap;

use dunlin_core::net::{Arbiter, Declaration, Divider, Rate, Shares, Source, Tasks, Ways};
use dunlin_core::{
    Allowances, Effects, Hello, Instant, LinkId, Order, Report, Resources, Rules, Scheduler,
    Settings, Share, Stored,
};

const LINK: Rate = Rate(1_000_000);

struct Machine {
    divider: Divider,
    shares: Shares,
    tasks: BTreeMap<String, Tasks>,
    /// Shares of the uplink, and bytes.
    wanted: BTreeMap<&'static str, f64>,
    sent: BTreeMap<String, u64>,
}

struct Cluster {
    now: Instant,
    scheduler: Scheduler,
    machines: Vec<Machine>,
    orders: usize,
}

fn cluster(machines: u64, settings: &str) -> Cluster {
    let (now, mut scheduler) = (
        Instant(1_000_000),
        Scheduler::restore(Instant(0), Rules::default(), &Allowances::default(), Stored::default()),
    );
    let settings = Settings::from_toml(settings).unwrap();
    *scheduler.net_mut() = Arbiter::new(settings.net.policy, settings.users);
    let machine = |number| {
        let name = format!("node{number}");
        let hello = Hello {
            identity: name.clone(),
            name,
            capacity: Resources::cpus(1),
            ..Hello::default()
        };
        scheduler.handle_report(now, LinkId(number), &Report::Hello(hello.into()));
        let (shares, tasks, wanted, sent) = Default::default();
        let divider = Divider::new(Ways::from_fn(|_| LINK), Share::percent(10));
        Machine { divider, shares, tasks, wanted, sent }
    };
    Cluster { machines: (0..machines).map(machine).collect(), now, scheduler, orders: 0 }
}

impl Cluster {
    /// A task that sends this share of the link if it can, and gave no needs.
    fn start(&mut self, user: &'static str, machine: usize, wanted: f64) -> &mut Tasks {
        let machine = &mut self.machines[machine];
        machine.wanted.insert(user, wanted);
        machine
            .tasks
            .entry(user.into())
            .or_insert(Tasks { is_any_silent: true, ..Tasks::default() })
    }

    fn end(&mut self, user: &str, machine: usize) {
        self.machines[machine].wanted.remove(user);
        self.machines[machine].tasks.remove(user);
    }

    fn declare(&mut self, user: &str, text: &str) {
        self.scheduler.net_mut().declare(user.into(), Declaration::from_toml(text).unwrap());
    }

    fn after(&mut self, seconds: u32) -> &Self {
        for _ in 0..2 * seconds {
            let (before, now) = (self.now, self.now + Divider::PERIOD);
            for (link, Machine { divider, shares, tasks, wanted, sent }) in
                (0..).zip(&mut self.machines)
            {
                divider.update(before, tasks, shares.clone());
                for (user, limits) in divider.limits() {
                    let rate =
                        limits.send.ceiling.min(LINK.times(*wanted.get(user).unwrap_or(&0.0)));
                    *sent.entry(user.into()).or_default() += rate.0 / 2;
                }
                divider.sample(now, |user| Ways { send: sent[user], receive: 0 });
                self.scheduler.handle_report(
                    now,
                    LinkId(link),
                    &Report::Traffic(divider.traffic().into()),
                );
            }
            let mut effects = Effects::default();
            self.scheduler.poll(now, &mut effects);
            for (link, order) in effects.orders {
                let Order::Shares(shares) = order else { continue };
                self.machines[link.0 as usize].shares = *shares;
                self.orders += 1;
            }
            self.now = now;
        }
        self
    }

    /// In hundredths of the uplink, by the users' names.
    fn ceilings(&self, machine: usize) -> Vec<u64> {
        let limits = self.machines[machine].divider.limits();
        limits.map(|(_, it)| (it.send.ceiling.share_of(LINK) * 100.0).round() as u64).collect()
    }
}

#[test]
fn a_newcomer_soon_has_half_and_gives_it_back_on_leaving() {
    let mut lab = cluster(1, "");
    lab.start("ada", 0, 1.0);
    assert_eq!(lab.after(2).ceilings(0), [100]);
    lab.start("bob", 0, 1.0);
    assert_eq!(lab.after(1).ceilings(0), [50, 50]);
    lab.end("bob", 0);
    assert_eq!(lab.after(1).ceilings(0), [100, 2]);
    assert_eq!(lab.after(30).ceilings(0), [100]);
}

#[test]
fn a_user_who_sends_little_holds_little_back_and_then_nothing_more_is_said() {
    let mut lab = cluster(1, "");
    lab.start("ada", 0, 1.0);
    lab.start("bob", 0, 0.1);
    let [ada, bob] = lab.after(10).ceilings(0)[..] else { panic!() };
    assert!((12..=20).contains(&bob) && ada + bob == 100, "{ada} {bob}");
    let orders = lab.orders;
    assert_eq!(lab.after(60).orders, orders);

    lab.start("bob", 0, 1.0);
    assert_eq!(lab.after(1).ceilings(0), [50, 50]);
}

#[test]
fn a_small_burst_holds_a_neighbour_back_only_for_a_moment() {
    let mut lab = cluster(1, "");
    lab.start("ada", 0, 1.0);
    lab.start("bob", 0, 0.0);
    lab.after(5);
    lab.machines[0].sent.entry("bob".into()).and_modify(|sent| *sent += LINK.0 / 100);
    assert!(lab.after(2).ceilings(0)[0] >= 90, "{:?}", lab.ceilings(0));
}

#[test]
fn what_is_assured_fits_beside_other_traffic_however_many_idle_or_acknowledge() {
    for (users, downlink, other) in [(2, 10, 10), (12, 1, 10), (40, 10, 10), (40, 1, 90)] {
        let links = Ways { send: LINK, receive: Rate(downlink * LINK.0) };
        let mut divider = Divider::new(links, Share::percent(other));
        let tasks = (0..users).map(|user| (user.to_string(), Tasks::default())).collect();
        divider.update(Instant(0), &tasks, Shares::default());
        divider.sample(Instant(0) + Divider::PERIOD, |user| match user {
            "0" => Ways { send: LINK.0 / 2, receive: 0 },
            "1" => Ways { send: 0, receive: links.receive.0 / 2 },
            _ => Ways::default(),
        });
        let assured: u64 = divider.limits().map(|(_, it)| it.send.assured.0).sum();
        let room = LINK.0 * u64::from(100 - other) / 100;
        assert!(assured.abs_diff(room) <= users, "{users} users: {assured} of {room}");
    }
}

#[test]
fn weights_count_and_a_crowded_link_caps_others_only_under_hug() {
    for (policy, elsewhere) in [("hug", 25), ("auto", 100), ("hug-cooperative", 100), ("ps-p", 100)]
    {
        let mut lab = cluster(2, &format!("net.policy = '{policy}'\nusers.ada.weight = 3"));
        for (user, machine) in [("ada", 0), ("bob", 0), ("cy", 1)] {
            lab.start(user, machine, 1.0);
        }
        lab.after(3);
        assert_eq!([lab.ceilings(0), lab.ceilings(1)], [vec![75, 25], vec![elsewhere]], "{policy}");
    }
}

#[test]
fn two_tenants_with_opposite_demands_get_the_shares_of_hug_and_of_drf() {
    for (policy, second_link) in [("hug", [67, 33]), ("drf", [67, 11])] {
        let mut lab = cluster(2, &format!("net.policy = '{policy}'"));
        lab.declare("a", "node0.send = '50%'\nnode1.send = '8mbit'");
        for (machine, needs) in [(0, 600), (1, 100)] {
            lab.start("a", machine, 1.0);
            *lab.start("b", machine, 1.0) =
                Tasks { needs: Ways { send: Rate(needs), receive: Rate(0) }, is_any_silent: false };
        }
        lab.after(2);
        assert_eq!([lab.ceilings(0), lab.ceilings(1)], [[33, 67], second_link], "{policy}");
        let sources = ["a", "b"].map(|user| lab.scheduler.net().source(user));
        assert_eq!(sources, [Some(Source::Declaration), Some(Source::Jobs)]);
    }
}

#[test]
fn a_declaration_counts_only_while_its_user_has_a_task_and_is_lent_only_in_cooperative_mode() {
    for (policy, beside_an_idle_tenant) in [("auto", 50), ("hug-cooperative", 100)] {
        let mut lab = cluster(2, &format!("net.policy = '{policy}'"));
        lab.declare("bob", "'*'.send = 1");
        lab.start("ada", 0, 1.0);
        assert_eq!(lab.after(2).ceilings(0), [100]);
        lab.start("bob", 1, 0.0);
        assert_eq!(lab.after(2).ceilings(0), [beside_an_idle_tenant], "{policy}");
        lab.scheduler.handle_report(lab.now, LinkId(1), &Report::Left);
        assert_eq!(lab.after(2).ceilings(0), [100]);
    }
}

#[test]
fn a_bad_declaration_names_the_line_and_the_cause() {
    let error = |text| Declaration::from_toml(text).unwrap_err();
    assert!(error("a.send = 1\nb.sned = 1").starts_with("line 2: unknown field `sned`"));
    assert!(error("a.send = '20Mbps'").contains("is not a rate; write 200mbit"));
    assert!(error("a.send = 50").contains("is not a share"));
    assert!(error("a.send = nan").contains("is not a"));
    assert!(error("a = 0.5").contains("expected send and receive"));
    assert_eq!(error("a.send = 0"), "every amount in it is zero");
}
