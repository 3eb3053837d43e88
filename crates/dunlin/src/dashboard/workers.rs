//! The workers: what is requested of each, what is used, and the peak that it predicts.

use axum::extract::Query;
use dunlin_api::{Size, Status, WorkerStatus};
use dunlin_core::Resource;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::gate::Visit;
use super::gpus;
use super::layout::{self, Page, address, badge, choices, grouped, pager, search};
use super::meter::{Meter, amount_in, legend, show};
use super::table::{Row, table};
use crate::print::printable;
use crate::wording::time::span;
use crate::wording::workers::absence;

const PAGE: u32 = 50;
const MOST_ABSENT: usize = 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct View {
    worker: Option<String>,
    by: Option<Order>,
    offset: Option<u32>,
}

/// If not by name.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Order {
    Used,
    Unused,
}

pub(super) async fn page(mut visit: Visit, Query(view): Query<View>) -> Page {
    let Status { server, mut workers, absent, pools, .. } = visit.client.status().await?;
    workers.retain(|worker| worker.name.contains(view.worker.as_deref().unwrap_or_default()));
    let rank = |worker: &WorkerStatus| {
        let used = worker.used.map_or(0.0, |used| used.cpus);
        match view.by {
            None => f64::from(worker.is_open()),
            Some(Order::Used) => -used / worker.size().cpus,
            Some(Order::Unused) => used - worker.requested().cpus,
        }
    };
    workers.sort_by(|a, b| rank(a).total_cmp(&rank(b)).then_with(|| a.name.cmp(&b.name)));
    let offset = view.offset.unwrap_or(0);
    let shown: Vec<_> = workers.iter().skip(offset as usize).take(PAGE as usize).map(row).collect();

    let choice = |(name, by)| {
        (name, address("/workers", View { by, offset: None, ..view.clone() }), by == view.by)
    };
    let orders = [
        ("By name", None),
        ("Busiest", Some(Order::Used)),
        ("Most left unused", Some(Order::Unused)),
    ];
    let order = Vec::from_iter(
        view.by.map(|by| ("by", if by == Order::Used { "used" } else { "unused" }.into())),
    );
    let at = |offset| address("/workers", View { offset: Some(offset), ..view.clone() });
    let pages = pager(offset, shown.len(), PAGE, Some(workers.len() as u64), at);
    let content = html! {
        div.heading {
            h1 { "Workers " span.count { (grouped(workers.len() as u64)) } }
            (choices("Order", orders.map(choice)))
            (search("/workers", ("worker", "Filter workers"), view.worker.as_deref(), &order))
        }
        @if let Some(trouble) = &server.trouble { p.warning { (printable(trouble)) } }
        section #workers {
            @if workers.is_empty() {
                p.empty { @if view.worker.is_some() { "No worker has such a name." } @else { "No worker is connected. " code { "dunlin worker" } " joins one." } }
            } @else {
                (legend(&[("whole", "capacity"), ("requested", "requested"), ("used", "used"), ("peak", "predicted peak")]))
                @let all = (workers.len() > 1).then(|| total(&workers));
                (table("Workers", ["Worker", "State", "Tasks", "CPUs", "Memory", "GPUs"], all.into_iter().chain(shown)))
                (pages)
            }
        }
        (gpus::section(workers.iter().skip(offset as usize).take(PAGE as usize)))
        ul.notes {
            @for worker in absent.iter().take(MOST_ABSENT) { li { (printable(&absence(worker))) "." } }
            @if absent.len() > MOST_ABSENT { li { (absent.len() - MOST_ABSENT) " more are not connected." } }
            @for pool in &pools { li { "Pool " (printable(&pool.name)) " is " (pool.state.to_string()) ", with " (pool.allocations.len()) " of at most " (pool.max) " allocations." } }
            li { "Dunlin " (server.version) " has been up for " (span(Some(server.started), None)) @if let Some(policy) = &server.policy { ", under the policy " (policy) } "." }
        }
    };
    layout::page(&visit.me, "Workers", content)
}

fn row(worker: &WorkerStatus) -> Row<6> {
    let name = html! { a href=(address("/timeline", [("worker", &worker.name)])) { (printable(&worker.name)) } };
    let state = html! {
        @if let Some(state) = worker.state.as_ref().filter(|state| *state != "open") {
            span { (badge(state, state)) @if let Some(cause) = &worker.quarantine { " " span.reason { (printable(cause)) } } }
        }
    };
    (
        format!("worker-{}-{}", worker.name, worker.pid),
        cells(name, state, std::slice::from_ref(worker)),
    )
}

fn total(workers: &[WorkerStatus]) -> Row<6> {
    ("all".into(), cells(html! { "All together" }, html! {}, workers))
}

fn cells(name: Markup, state: Markup, workers: &[WorkerStatus]) -> [Markup; 6] {
    let count = |of: fn(&WorkerStatus) -> u64| workers.iter().map(of).sum::<u64>();
    let (gpus, reserve) = (count(|it| it.capacity.gpus), count(|it| it.gpu_reserve));
    let [cpus, mem] = Resource::ALL.map(|resource| meter(workers, resource));
    [
        name,
        state,
        html! { (grouped(count(|it| it.tasks as u64))) },
        cpus,
        mem,
        html! { @if gpus > 0 { (count(|it| it.booked.gpus)) " of " (gpus) @if reserve > 0 { ", " (reserve) " kept for short jobs" } } },
    ]
}

fn meter(workers: &[WorkerStatus], resource: Resource) -> Markup {
    let sum = |of: fn(&WorkerStatus) -> Option<Size>| {
        workers.iter().filter_map(of).map(|size| amount_in(size, resource)).reduce(|a, b| a + b)
    };
    let meter = Meter {
        whole: sum(|it| Some(it.size())).unwrap_or(0.0),
        requested: sum(|it| Some(it.requested())),
        used: sum(|it| it.used),
        peak: sum(|it| it.predicted_peak),
    };
    let [whole, requested, used, peak] =
        [Some(meter.whole), meter.requested, meter.used, meter.peak]
            .map(|it| it.map(|it| show(it, resource)));
    let words = [
        requested.zip(whole).map(|(requested, whole)| format!("{requested} of {whole} requested")),
        used.map(|used| format!("{used} used")),
        peak.map(|peak| format!("{peak} predicted")),
    ];
    meter.render(&words.into_iter().flatten().collect::<Vec<_>>().join(" · "))
}
