//! The timeline: what ran on each worker, and in its express lane.

use std::cmp::Reverse;

use axum::extract::Query;
use dunlin_api::{Stint, Timeline, TimelineQuery, WorkerTimeline};
use dunlin_core::JobState;
use dunlin_sim::charts::{self, Bar, BarKind, Drawing, Track};
use jiff::Timestamp;
use maud::{Markup, PreEscaped, html};
use serde::{Deserialize, Serialize};

use super::gate::Visit;
use super::layout::{self, Page, address, choices, pager, search};
use super::table::table;
use crate::print::printable;
use crate::wording::time::{seconds, span};
use crate::wording::{counted, shorten};

const SPANS: [(&str, u32); 5] =
    [("1 min", 60), ("10 min", 600), ("1 hour", 3600), ("1 day", 86_400), ("1 week", 604_800)];
const KINDS: [(BarKind, &str); 5] = [
    (BarKind::Ordinary, "in turn"),
    (BarKind::Express, "express lane"),
    (BarKind::Promised, "promised"),
    (BarKind::Failed, "failed"),
    (BarKind::Cancelled, "cancelled"),
];
const ROWS_IN_TABLE: usize = 50;
/// In seconds: the least that the chart covers, when it is fitted to what has run.
const LEAST_SPAN: f64 = 20.0;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct View {
    /// Without it, as much of the last hour as has anything to show.
    since: Option<u32>,
    worker: Option<String>,
    offset: Option<u32>,
}

pub(super) async fn page(mut visit: Visit, Query(view): Query<View>) -> Page {
    let query = TimelineQuery {
        since: view.since.map(f64::from),
        worker: view.worker.clone(),
        offset: view.offset.unwrap_or(0),
    };
    let timeline = visit.client.timeline(&query).await?;
    let covered = ago(timeline.from, &timeline).max(1e-3);
    let oldest = stints(&timeline).map(|it| ago(it.started, &timeline)).reduce(f64::max);
    let span = oldest
        .filter(|_| view.since.is_none())
        .map_or(covered, |it| covered.min(LEAST_SPAN.max(it * 1.02)));

    let choice = |(name, since)| {
        (name, address("/timeline", View { since, ..view.clone() }), since == view.since)
    };
    let spans = [("Fit", None)].into_iter().chain(SPANS.map(|(name, since)| (name, Some(since))));
    let kept = Vec::from_iter(view.since.map(|since| ("since", since.to_string())));
    let at = |offset| address("/timeline", View { offset: Some(offset), ..view.clone() });
    let content = html! {
        div.heading {
            h1 { "Timeline" }
            (choices("How far back", spans.map(choice)))
            (search("/timeline", ("worker", "Filter workers"), view.worker.as_deref(), &kept))
        }
        @if timeline.workers.is_empty() {
            p.empty { @if view.worker.is_some() { "No worker has such a name." } @else { "No worker has joined." } }
        } @else {
            div #drawing {
                @if oldest.is_none() { p.empty { "Nothing has run here in the last " (seconds(covered)) "." } } @else { (legend()) }
                @if timeline.is_cut_short { p.empty { "So much has run that only the last " (seconds(covered)) " is shown. Fewer workers go further back." } }
                (chart(&timeline, span, visit.width))
            }
            (pager(query.offset, timeline.workers.len(), TimelineQuery::PAGE, Some(timeline.total), at))
            @if oldest.is_some() { details #latest { summary { "The latest of these, as a table" } (latest(&timeline)) } }
        }
    };
    layout::page(&visit.me, "Timeline", content)
}

fn stints(timeline: &Timeline) -> impl Iterator<Item = &Stint> {
    timeline.workers.iter().flat_map(|worker| &worker.attempts)
}

fn link(Stint { job, task, attempt, .. }: &Stint) -> String {
    format!("/jobs/{job}?task={task}&attempt={attempt}")
}

fn ago(at: Timestamp, timeline: &Timeline) -> f64 {
    timeline.to.duration_since(at).as_secs_f64()
}

fn legend() -> Markup {
    html! {
        ul.legend {
            @for (kind, meaning) in KINDS {
                @let (red, green, blue) = kind.colour();
                li { svg width="14" height="14" aria-hidden="true" { rect width="14" height="14" fill=(format!("rgb({red} {green} {blue})")) {} } (meaning) }
            }
            li { "A bar is as tall as its CPUs." }
        }
    }
}

/// Over each bar lies a link for the mouse. The keyboard has the table.
fn chart(timeline: &Timeline, covered: f64, width: u32) -> Markup {
    let bar = |stint: &Stint| Bar {
        start: ago(stint.started, timeline),
        end: stint.ended.map_or(0.0, |ended| ago(ended, timeline)),
        cpus: stint.cpus,
        kind: match (stint.state, &*stint.placement) {
            (JobState::Failed, _) => BarKind::Failed,
            (JobState::Cancelled, _) => BarKind::Cancelled,
            (_, "express") => BarKind::Express,
            (_, "promised") => BarKind::Promised,
            _ => BarKind::Ordinary,
        },
        is_in_lane: stint.placement == "express",
        label: format!("{} {}", stint.job, printable(&shorten(&stint.name, 40))),
    };
    let track = |WorkerTimeline { name, cpus, attempts }: &WorkerTimeline| {
        let others =
            if attempts.iter().any(|it| it.worker != *name) { " and those before it" } else { "" };
        Track {
            name: format!("{}{others}, {}", printable(name), counted(cpus, "CPU")),
            cpus: *cpus,
            bars: attempts.iter().map(bar).collect(),
        }
    };
    let Drawing { svg, height, boxes } =
        charts::timeline(&timeline.workers.iter().map(track).collect::<Vec<_>>(), covered, width);
    html! {
        div.chart role="img" aria-label="What ran on each worker" {
            svg width=(width) height=(height) viewBox={ "0 0 " (width) " " (height) } {
                (PreEscaped(svg))
                @for (stint, [(left, top), (right, bottom)]) in stints(timeline).zip(boxes) {
                    a href=(link(stint)) tabindex="-1" {
                        rect.target x=(left) y=(top) width=(right - left) height=(bottom - top) { title { (describe(stint)) } }
                    }
                }
            }
        }
    }
}

fn describe(Stint { job, task, name, user, state, started, ended, .. }: &Stint) -> String {
    let time = if ended.is_some() {
        format!(" after {}", span(Some(*started), *ended))
    } else {
        String::new()
    };
    printable(&format!("{user}'s job {job}, {}, task {task}: {state}{time}", shorten(name, 40)))
}

fn latest(timeline: &Timeline) -> Markup {
    let mut stints: Vec<_> = stints(timeline).collect();
    stints.sort_by_key(|stint| Reverse(stint.started));
    let row = |it: &&Stint| {
        let job = html! { a href=(link(it)) { b { (it.job.0) } " " (printable(&shorten(&it.name, 40))) } };
        let [task, worker, placement, started, time, state] = [
            it.task.to_string(),
            printable(&it.worker),
            it.placement.clone(),
            span(Some(it.started), None) + " ago",
            span(Some(it.started), it.ended),
            it.state.to_string(),
        ]
        .map(|cell| html! { (cell) });
        (
            format!("stint-{}-{}-{}", it.job, it.task, it.attempt),
            [job, task, worker, placement, started, time, state],
        )
    };
    table(
        "The latest attempts",
        ["Job", "Task", "Worker", "Placement", "Started", "Time", "State"],
        stints.iter().take(ROWS_IN_TABLE).map(row),
    )
}
