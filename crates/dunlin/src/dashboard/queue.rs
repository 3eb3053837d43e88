//! The queue: what runs, what waits and why, and what has ended.

use axum::extract::Query;
use dunlin_api::{Job, Part, QueuePage, QueueQuery, QueuedJob, Why};
use dunlin_core::JobState;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::gate::Visit;
use super::layout::{
    self, Page, address, amounts, badge, choices, go_to, grouped, job_link, pager,
};
use super::table::table;
use crate::print::printable;
use crate::wording::outlook::{standing, time_until};
use crate::wording::time::span;
use crate::wording::{counted, job};

/// How many of each are shown beside the others, and how many in a page of their own.
const PARTS: [(Part, u32); 3] = [(Part::Running, 12), (Part::Waiting, 20), (Part::Ended, 10)];
const PAGE: u32 = 50;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct View {
    part: Option<Part>,
    user: Option<String>,
    offset: Option<u32>,
}

pub(super) async fn page(mut visit: Visit, Query(mut view): Query<View>) -> Page {
    view.user.take_if(|user| user.is_empty());
    let mut parts = Vec::new();
    for (part, few) in PARTS.into_iter().filter(|(part, _)| view.part.is_none_or(|it| it == *part))
    {
        let (offset, limit) = view.part.map_or((0, few), |_| (view.offset.unwrap_or(0), PAGE));
        let query = QueueQuery { part, user: view.user.clone(), offset, limit: Some(limit) };
        parts.push((visit.client.queue(&query).await?, query));
    }
    let of_user = |user: Option<&String>| {
        address("/", View { user: user.cloned(), offset: None, ..view.clone() })
    };
    let me = Some(&visit.me.user);
    let is_new = view.part.is_none()
        && view.user.is_none()
        && parts.iter().all(|(page, _)| page.jobs.is_empty());
    let trouble =
        parts.iter().flat_map(|(page, _)| &page.jobs).find_map(|it| it.job.trouble.as_ref());
    let content = html! {
        div.heading {
            h1 { "Queue" @if let Some(user) = &view.user { " of " (printable(user)) } }
            (choices("Whose jobs", [("Everyone", of_user(None), view.user.is_none()), ("Mine", of_user(me), view.user.as_ref() == me)]))
            (go_to("/jobs", "job", "Go to job number"))
        }
        @if let Some(trouble) = trouble { p.warning { (printable(trouble)) } }
        @if is_new {
            p.empty { "There are no jobs yet. Try " code { "dunlin submit -- sleep 20" } ", and it will appear here." }
        } @else {
            @for (page, query) in &parts { (section(&view, page, query)) }
        }
    };
    layout::page(&visit.me, "Queue", content)
}

fn section(view: &View, page: &QueuePage, query: &QueueQuery) -> Markup {
    let (id, title, header) = match query.part {
        Part::Running => (
            "running",
            "Running",
            [
                "Job",
                "User",
                "Asks for",
                "Tasks done",
                "Running for",
                "Likely to end",
                "Promise",
                "Note",
            ],
        ),
        Part::Waiting => (
            "waiting",
            "Waiting",
            [
                "Job",
                "User",
                "Asks for",
                "Tasks done",
                "Queued for",
                "Likely to end",
                "Promise",
                "Reason",
            ],
        ),
        Part::Ended => (
            "ended",
            "Ended",
            ["Job", "User", "Asked for", "Tasks done", "Ran for", "Ended", "Promise", "Result"],
        ),
    };
    let at = |offset| {
        address("/", View { part: Some(query.part), offset: Some(offset), ..view.clone() })
    };
    let has_more = page.total.map_or(Some(page.jobs.len() as u32) == query.limit, |total| {
        total > page.jobs.len() as u64
    });
    let row = |it: &QueuedJob| (format!("job-{}", it.job.id), cells(it, query.part));
    html! {
        section id=(id) {
            h2 { (title) @if let Some(total) = page.total { " " span.count { (grouped(total)) } } }
            @if page.jobs.is_empty() { p.empty { "None." } } @else { (table(title, header, page.jobs.iter().map(row))) }
            @if view.part.is_some() {
                (pager(query.offset, page.jobs.len(), PAGE, page.total, at))
            } @else if has_more {
                p.pager { a href=(at(0)) { "All " (id) " jobs" } }
            }
        }
    }
}

fn cells(QueuedJob { job, why }: &QueuedJob, part: Part) -> [Markup; 8] {
    let since = if part == Part::Waiting { Some(job.submitted) } else { job.started };
    let (done, total) = (job.tasks.total - job.tasks.queued - job.tasks.running, job.tasks.total);
    [
        job_link(job.id, &job.name),
        html! { a.quiet href=(address("/", [("user", &job.user)])) { (printable(&job.user)) } },
        html! { (request(job)) },
        html! { @if total > 1 { span { progress value=(done) max=(total) aria-hidden="true" {} " " (grouped(done)) " of " (grouped(total)) } } },
        html! { (span(since, job.ended)) },
        html! {
            @if job.ended.is_some() { (span(job.ended, None)) " ago" }
            @else if let Some(it) = &job.outlook.estimate { span { "in " (time_until(it.finish)) " " small { "95%: " (time_until(it.finish_by)) } } }
            @else { small title=[&job.outlook.no_estimate] { "unknown" } }
        },
        promise(job),
        match (part, why, job.yielding.first()) {
            (Part::Ended, ..) => badge(&job.state.to_string(), &job::state(job)),
            (Part::Running, _, Some(it)) => {
                badge("yielding", &format!("yielding to job {}", it.to))
            }
            (Part::Running, Some(why), None) if job.tasks.queued == 0 => reason(job, why),
            (Part::Running, ..) => {
                html! { @if total > 1 { small { (counted(grouped(job.tasks.running), "task")) " running" } } }
            }
            (Part::Waiting, ..) if job.state == JobState::Suspended => {
                badge("suspended", "suspended")
            }
            (Part::Waiting, Some(why), _) => reason(job, why),
            (Part::Waiting, None, _) => html! { small { "starting" } },
        },
    ]
}

pub(super) fn promise(job: &Job) -> Markup {
    html! {
        @if let Some(promise) = &job.outlook.promise {
            @let standing = standing(promise);
            span {
                (badge(&standing.replace(' ', "-"), standing))
                @if promise.kept.is_none() && !promise.withdrawn { " " small { "due in " (time_until(promise.deadline)) } }
            }
        }
    }
}

/// The first sentence, less its subject. The job's page has the rest.
fn reason(job: &Job, why: &Why) -> Markup {
    let sentence = why.message.split(". ").next().unwrap_or_default();
    html! { span.reason { (printable(sentence.trim_start_matches(&format!("job {} ", job.id)))) } }
}

fn request(job: &Job) -> String {
    let asked = &job.submission;
    amounts(asked.cpus.or(Some(1.0)), asked.mem, asked.gpus.filter(|gpus| *gpus > 0).map(u64::from))
        .join(", ")
}
