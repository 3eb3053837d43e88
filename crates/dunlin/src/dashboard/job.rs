//! One job: its facts, its attempts, and the use and output of one of them.

use std::time::Duration;

use axum::extract::{Path, Query};
use dunlin_api::{Attempt, AttemptsQuery, Job, JobRef, OutputQuery, Role, Size, Stream, Why};
use dunlin_core::Resource;
use dunlin_sim::charts::use_against_request;
use maud::{Markup, PreEscaped, html};
use serde::{Deserialize, Serialize};

use super::gate::Visit;
use super::layout::{self, Page, address, badge, choices, go_to, job_link, pager};
use super::meter::{Meter, amount_in, legend, show};
use super::table::table;
use crate::print::printable;
use crate::wording::job::{attempt_row, facts, state};
use crate::wording::shorten;
use crate::wording::time::seconds;

const TASKS_IN_PAGE: u32 = 25;
const MAX_FACT_LETTERS: usize = 2000;
/// From this width on, the style sheet sets two columns side by side.
const TWO_COLUMNS: u32 = 868;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct View {
    /// The attempt that is shown: the first task's latest, unless given.
    task: Option<u64>,
    attempt: Option<u32>,
    stream: Option<Stream>,
    /// The place of the table's first task.
    offset: Option<u32>,
}

#[derive(Deserialize)]
pub(super) struct Sought {
    job: String,
}

pub(super) async fn find(visit: Visit, Query(Sought { job }): Query<Sought>) -> Page {
    page(visit, Path(job.trim().into()), Query(View::default())).await
}

pub(super) async fn page(
    mut visit: Visit,
    Path(job): Path<String>,
    Query(view): Query<View>,
) -> Page {
    let job = visit.client.job(job.parse::<JobRef>()?, Duration::ZERO).await?;
    let why = if job.ended.is_none() { Some(visit.client.why(job.id.into()).await?) } else { None };
    let query = AttemptsQuery { task: None, from_index: view.offset, limit: Some(TASKS_IN_PAGE) };
    let listed = visit.client.attempts(job.id, query).await?;
    let of_task = match view.task {
        Some(_) => {
            visit.client.attempts(job.id, AttemptsQuery { task: view.task, ..query }).await?
        }
        None => listed.iter().filter(|it| it.index == listed[0].index).cloned().collect(),
    };
    let chosen = of_task.iter().rfind(|it| view.attempt.is_none_or(|number| number == it.attempt));
    let is_allowed = visit.me.role == Role::Admin || visit.me.user == job.user;
    let width = if visit.width >= TWO_COLUMNS { visit.width / 2 - 16 } else { visit.width };
    let content = html! {
        div.heading {
            h1 { "Job " (job.id.0) " " span.name { (printable(&shorten(&job.name, 200))) } }
            span #state { (badge(&job.state.to_string(), &state(&job))) }
            @if is_allowed { (buttons(&job)) }
        }
        @if let Some(why) = why.filter(|why| why.cause != Why::RUNNING) { (explanation(&why)) }
        div.columns #overview {
            dl {
                @for (label, fact) in facts(&job).iter().filter(|(label, _)| !["job", "name", "state"].contains(label)) {
                    dt { (label) } dd.code[["command", "options"].contains(label)] { (printable(&shorten(fact, MAX_FACT_LETTERS))) }
                }
            }
            @if let Some(attempt) = chosen { (usage(&job, attempt, width)) }
        }
        (output(&job, view, chosen, is_allowed))
        (attempts(&job, view, &listed, chosen))
    };
    layout::page(&visit.me, &format!("Job {}", job.id), content)
}

fn buttons(job: &Job) -> Markup {
    let id = job.id;
    let has_losses = job.tasks.failed + job.tasks.cancelled > 0;
    html! {
        div.actions {
            @if job.ended.is_none() {
                button.danger #cancel type="button" data-post={ "/jobs/" (id.0) "/cancel" } data-confirm={ "Cancel job " (id.0) "?" } { "Cancel" }
            }
            @if has_losses { button #retry type="button" data-post={ "/jobs/" (id.0) "/retry" } { "Retry" } }
        }
    }
}

fn explanation(why: &Why) -> Markup {
    html! {
        div.why #why {
            p { (printable(&why.message)) "." }
            @if let Some(remedy) = &why.remedy { p { b { "What would help: " } (printable(remedy)) } }
            @if !why.blocked_by.is_empty() {
                p { b { "In its way:" } @for job in why.blocked_by.iter().take(10) { " " (job_link(*job, "")) } }
            }
        }
    }
}

/// `task 7, attempt 2`, as far as there is any choice.
fn which(job: &Job, attempt: &Attempt) -> Markup {
    let task = job.submission.array.is_some().then(|| format!("task {}", attempt.task));
    let number = (attempt.attempt > 1 || attempt.ended.is_some() && !attempt.is_last)
        .then(|| format!("attempt {}", attempt.attempt));
    html! { " " small { (task.into_iter().chain(number).collect::<Vec<_>>().join(", ")) } }
}

fn usage(job: &Job, attempt: &Attempt, width: u32) -> Markup {
    let request = Size { cpus: job.submission.cpus.unwrap_or(1.0), mem: job.submission.mem };
    let runtime = attempt
        .started
        .zip(attempt.ended)
        .map_or(0.0, |(start, end)| end.duration_since(start).as_secs_f64());
    let ended = attempt.usage.as_ref().map(|it| Size {
        cpus: it.totals.cpu_time / runtime.max(1e-6),
        mem: Some(it.totals.peak_mem),
    });
    let curve = attempt.usage.as_ref().map_or(&[][..], |usage| &usage.curve);
    let parts = [(Resource::Cpu, "CPUs", "on average"), (Resource::Mem, "Memory", "at the peak")];
    html! {
        section #usage {
            h2 { "Use against request" (which(job, attempt)) }
            @if let Some(used) = ended.or(attempt.using) {
                @for (resource, name, when) in parts {
                    @let (used, asked) = (amount_in(used, resource), Some(amount_in(request, resource)).filter(|it| *it > 0.0));
                    @let of = asked.map_or("with no request".into(), |asked| format!("of {} requested", show(asked, resource)));
                    h3 { (name) }
                    (Meter { whole: asked.unwrap_or(0.0), requested: asked, used: asked.and(Some(used)), peak: None }
                        .render(&format!("{} {}, {of}", show(used, resource), if ended.is_some() { when } else { "now" })))
                    @if curve.len() > 1 { (use_over_run(curve, resource, runtime, asked, width)) }
                }
                @if let Some(usage) = attempt.usage.as_ref().filter(|it| it.cpu_wait > runtime / 20.0) {
                    p.empty { "It also waited " (seconds(usage.cpu_wait)) " for a CPU." }
                }
                @if curve.len() > 1 { (legend(&[("used line", "used, or waited for"), ("request line", "requested")])) }
            } @else {
                p.empty { @if attempt.ended.is_none() { "The first reading comes in a few seconds." } @else { "It was not measured." } }
            }
        }
    }
}

fn use_over_run(
    curve: &[(f64, u64)],
    resource: Resource,
    runtime: f64,
    asked: Option<f64>,
    width: u32,
) -> Markup {
    let used =
        curve.iter().map(|(cpus, mem)| amount_in(Size { cpus: *cpus, mem: Some(*mem) }, resource));
    let (unit, scale) = match resource {
        Resource::Cpu => ("CPUs", 1.0),
        Resource::Mem if used.clone().chain(asked).any(|bytes| bytes >= 1e9) => {
            ("GiB", f64::from(1 << 30))
        }
        Resource::Mem => ("MiB", f64::from(1 << 20)),
    };
    let used: Vec<_> = used.map(|amount| amount / scale).collect();
    let chart = use_against_request(unit, runtime, &used, asked.map(|it| it / scale), width);
    html! { div.chart role="img" aria-label={ (unit) " over the run" } { (PreEscaped(chart)) } }
}

/// The script fills the pane. Its id names the source, so that another source gets a fresh one.
fn output(job: &Job, view: View, chosen: Option<&Attempt>, is_allowed: bool) -> Markup {
    let only_complains = chosen.is_some_and(|it| it.stdout.is_none() && it.stderr.is_some());
    let stream =
        view.stream.unwrap_or(if only_complains { Stream::Stderr } else { Stream::Stdout });
    let choice = |(name, it)| (name, link(job, View { stream: Some(it), ..view }), it == stream);
    html! {
        section #output {
            div.heading {
                h2 { "Output" @if let Some(attempt) = chosen { (which(job, attempt)) } }
                @if is_allowed && chosen.is_some() {
                    (choices("Stream", [("Standard output", Stream::Stdout), ("Standard error", Stream::Stderr)].map(choice)))
                }
            }
            @match chosen {
                _ if !is_allowed => p.empty { "Only " (printable(&job.user)) " and administrators may read it." },
                None => p.empty { "Nothing has run." },
                Some(Attempt { task, attempt, .. }) => {
                    @let query = OutputQuery { task: Some(*task), attempt: Some(*attempt), stream, offset: 0, last: None };
                    pre id={ "output-" (job.id.0) "-" (task) "-" (attempt) "-" (stream.to_string()) } tabindex="0" role="log" aria-live="off" aria-label="Output"
                        data-source=(address(&format!("/jobs/{}/output", job.id), query)) {}
                }
            }
        }
    }
}

fn attempts(job: &Job, view: View, listed: &[Attempt], chosen: Option<&Attempt>) -> Markup {
    let header =
        ["Task", "Attempt", "Worker", "Placement", "Time", "CPU time", "Peak memory", "Result"];
    let row = |attempt: &Attempt| {
        let is_chosen =
            chosen.is_some_and(|it| (it.index, it.attempt) == (attempt.index, attempt.attempt));
        let target =
            link(job, View { task: Some(attempt.task), attempt: Some(attempt.attempt), ..view });
        let [task, number, worker, time, cpu, mem, result] =
            attempt_row(attempt, job).map(|cell| html! { (printable(&cell)) });
        let task = html! { a href=(target) aria-current=[is_chosen.then_some("true")] { (task) } };
        let placement = html! { @if attempt.placement == "express" { (badge("express", "express lane")) } @else { (attempt.placement) } };
        (
            format!("attempt-{}-{}", attempt.index, attempt.attempt),
            [task, number, worker, placement, time, cpu, mem, html! { span.reason { (result) } }],
        )
    };
    let offset = view.offset.unwrap_or(0);
    let shown = job.tasks.total.saturating_sub(offset).min(TASKS_IN_PAGE) as usize;
    let at = |offset| link(job, View { offset: Some(offset), ..View::default() });
    html! {
        section #tasks {
            div.heading {
                h2 { "Tasks" }
                @if job.tasks.total > TASKS_IN_PAGE { (go_to(&link(job, View::default()), "task", "Go to task number")) }
            }
            @if listed.is_empty() { p.empty { "None of these has started." } } @else { (table("Attempts", header, listed.iter().map(row))) }
            (pager(offset, shown, TASKS_IN_PAGE, Some(job.tasks.total.into()), at))
        }
    }
}

fn link(job: &Job, view: View) -> String {
    address(&format!("/jobs/{}", job.id), view)
}
