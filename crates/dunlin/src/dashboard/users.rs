//! The users: each one's share, credits, promises and network.

use axum::extract::Query;
use dunlin_api::{LinkShare, NetUser, PromiseCounts, Quota, UserInfo, UserOnWorker};
use dunlin_core::net::Rate;
use maud::{Markup, html};
use serde::Deserialize;

use super::gate::Visit;
use super::layout::{self, Page, address, amounts, grouped, pager};
use super::meter::Meter;
use super::table::{Row, table};
use crate::print::printable;
use crate::wording::counted;

const PAGE: u32 = 50;

#[derive(Deserialize)]
pub(super) struct View {
    #[serde(default)]
    offset: u32,
}

pub(super) async fn page(mut visit: Visit, Query(View { offset }): Query<View>) -> Page {
    let (mut users, network) = (visit.client.users().await?, visit.client.network().await?);
    users.sort_by_key(|user| {
        (user.name != visit.me.user, user.running_jobs + user.waiting_jobs == 0)
    });
    let shown: Vec<_> = users.iter().skip(offset as usize).take(PAGE as usize).collect();
    let on_network =
        shown.iter().filter_map(|user| network.users.iter().find(|it| it.name == user.name));
    let header =
        ["User", "Jobs", "Share now", "Recent use", "Weight", "Quota", "Credits", "Promises"];
    let content = html! {
        div.heading { h1 { "Users " span.count { (grouped(users.len() as u64)) } } }
        section #shares {
            (table("Users", header, shown.iter().map(|user| row(user))))
            (pager(offset, shown.len(), PAGE, Some(users.len() as u64), |offset| address("/users", [("offset", offset)])))
            ul.notes {
                li { "A share is of whichever resource the user has most of." }
                @if users.iter().any(|user| user.recent_share.is_some()) {
                    li { "Recent use is the user's part of everyone's, and halves in a week. Whoever has least, for their weight, goes next." }
                }
                @if users.iter().any(|user| user.credits.is_none()) { li { "Only administrators see others' credits." } }
            }
        }
        section #network {
            h2 { "Network" }
            @if network.workers.is_empty() {
                p.empty { "No worker shapes its links. The settings " code { "net.interface" } " and " code { "net.rate" } " turn that on." }
            } @else if on_network.clone().next().is_none() {
                p.empty { "None of these users has tasks or traffic on a shaped link." }
            } @else {
                (table("Network", ["User", "Workers", "Sending", "Receiving"], on_network.map(network_row)))
            }
        }
    };
    layout::page(&visit.me, "Users", content)
}

fn row(user: &UserInfo) -> Row<8> {
    let share = |share: f64, more: String| {
        Meter { whole: 1.0, used: Some(share), ..Meter::default() }
            .render(&format!("{:.0}%{more}", share * 100.0))
    };
    let [mem, gpus] = [user.requested.mem, user.requested.gpus].map(|it| (it > 0).then_some(it));
    let held = format!(" · {}", amounts(Some(&user.requested.cpus), mem, gpus).join(", "));
    let cells = [
        html! { a href=(address("/", [("user", &user.name)])) { (printable(&user.name)) } },
        html! { (grouped(user.running_jobs)) " running, " (grouped(user.waiting_jobs)) " waiting" },
        share(user.share, held),
        user.recent_share.map(|recent| share(recent, String::new())).unwrap_or_default(),
        html! { (user.weight) },
        html! { (quota(user.quota)) },
        html! { @if let Some(it) = user.credits { span { (grouped(it.balance as u64)) " " small { "of " (grouped(it.cap as u64)) } } } },
        promises(user.promises),
    ];
    (format!("user-{}", user.name), cells)
}

fn quota(Quota { cpus, mem, gpus, jobs }: Quota) -> String {
    let mut limits = amounts(cpus, mem, gpus);
    limits.extend(jobs.map(|it| counted(it, "job")));
    limits.join(", ")
}

fn promises(PromiseCounts { open, kept, missed, withdrawn }: PromiseCounts) -> Markup {
    let counts = [(open, "open"), (kept, "kept"), (missed, "missed"), (withdrawn, "withdrawn")];
    let parts: Vec<_> = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, word)| format!("{} {word}", grouped(*count)))
        .collect();
    html! { @if parts.is_empty() { small { "none" } } @else { (parts.join(", ")) } }
}

fn network_row(user: &NetUser) -> Row<4> {
    let way = |link: fn(&UserOnWorker) -> LinkShare| {
        let sum =
            |of: fn(LinkShare) -> Rate| Rate(user.workers.iter().map(|it| of(link(it)).0).sum());
        let [guarantee, cap, measured] =
            [sum(|it| it.guarantee), sum(|it| it.cap), sum(|it| it.measured)];
        let meter = Meter {
            whole: cap.0 as f64,
            requested: Some(guarantee.0 as f64),
            used: Some(measured.0 as f64),
            peak: None,
        };
        meter.render(&format!("{measured} now · {guarantee} guaranteed · at most {cap}"))
    };
    let cells = [
        html! { (printable(&user.name)) },
        html! { (user.workers.len()) },
        way(|it| it.send),
        way(|it| it.receive),
    ];
    (format!("network-{}", user.name), cells)
}
