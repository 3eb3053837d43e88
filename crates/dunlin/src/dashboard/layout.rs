//! The frame around every view, and the small parts that views share.

use std::fmt::Display;

use axum::response::Html;
use dunlin_api::{Identity, Role};
use dunlin_core::{Bytes, JobId};
use maud::{DOCTYPE, Markup, html};
use serde::Serialize;

use super::problem::Problem;
use crate::print::printable;
use crate::wording::{counted, shorten};

pub(super) type Page = Result<Html<String>, Problem>;

const VIEWS: [(&str, &str); 4] =
    [("Queue", "/"), ("Timeline", "/timeline"), ("Workers", "/workers"), ("Users", "/users")];

pub(super) fn page(me: &Identity, title: &str, content: Markup) -> Page {
    Ok(frame(Some(me), title, content))
}

pub(super) fn empty_page() -> Html<String> {
    frame(None, "", html! { noscript { p { "The dashboard needs JavaScript." } } })
}

/// The script patches the elements that are `data-live`.
fn frame(me: Option<&Identity>, title: &str, content: Markup) -> Html<String> {
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { @if !title.is_empty() { (title) " · " } "Dunlin" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/page.css";
                script type="module" src="/assets/page.js" {}
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header {
                    span.brand { img src="/assets/icon.svg" alt="" width="22" height="22"; "Dunlin" }
                    nav #views data-live aria-label="Views" {
                        @for (name, path) in VIEWS {
                            a href=(path) aria-current=[(name == title).then_some("page")] { (name) }
                        }
                    }
                    span #me data-live {
                        @if let Some(me) = me { (printable(&me.user)) @if me.role == Role::Admin { " (administrator)" } }
                    }
                    button #pause type="button" { "Pause" }
                }
                p #problem role="alert" {}
                p #notice role="status" {}
                main #main data-live tabindex="-1" { (content) }
            }
        }
    };
    Html(markup.into_string())
}

pub(super) fn address(path: &str, query: impl Serialize) -> String {
    let query = serde_urlencoded::to_string(query).unwrap_or_default();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}

pub(super) fn job_link(id: JobId, name: &str) -> Markup {
    html! { a.job id={ "link-" (id.0) } href={ "/jobs/" (id.0) } { b { (id.0) } " " (printable(&shorten(name, 40))) } }
}

/// `kind` picks the colour.
pub(super) fn badge(kind: &str, text: &str) -> Markup {
    html! { span class={ "badge " (kind) } { (text) } }
}

/// Links of which one is chosen: each one's name, address, and whether it is that one.
pub(super) fn choices<'a>(
    label: &str,
    links: impl IntoIterator<Item = (&'a str, String, bool)>,
) -> Markup {
    html! {
        nav.choices aria-label=(label) {
            @for (name, address, is_chosen) in links {
                a href=(address) aria-current=[is_chosen.then_some("true")] { (name) }
            }
        }
    }
}

/// One field, which leads to `path` with what is typed into it.
pub(super) fn go_to(path: &str, name: &str, label: &str) -> Markup {
    html! {
        form action=(path) { input type="search" name=(name) placeholder=(label) aria-label=(label) autocomplete="off" required; }
    }
}

/// Such a field that shows its `text`, may be emptied, and passes on what is `kept`.
pub(super) fn search(
    path: &str,
    (name, label): (&str, &str),
    text: Option<&str>,
    kept: &[(&str, String)],
) -> Markup {
    html! {
        form action=(path) {
            input type="search" name=(name) value=[text] placeholder=(label) aria-label=(label) autocomplete="off";
            @for (name, value) in kept { input type="hidden" name=(name) value=(value); }
        }
    }
}

/// For a page that shows `shown` things from `offset` on. With no `total`, a full page may have a next.
pub(super) fn pager(
    offset: u32,
    shown: usize,
    size: u32,
    total: Option<u64>,
    address: impl Fn(u32) -> String,
) -> Markup {
    let end = offset.saturating_add(shown as u32);
    let has_next = total.map_or(shown as u32 == size, |total| u64::from(end) < total);
    html! {
        @if offset > 0 || has_next {
            nav.pager aria-label="Pages" {
                @if shown > 0 { span { (grouped(offset + 1)) "–" (grouped(end)) @if let Some(total) = total { " of " (grouped(total)) } } }
                @if offset > 0 { a href=(address(offset.saturating_sub(size))) rel="prev" { "Previous" } }
                @if has_next { a href=(address(end)) rel="next" { "Next" } }
            }
        }
    }
}

/// `2 CPUs, 4G, 1 GPU`, less what is not given.
pub(super) fn amounts(
    cpus: Option<impl Display>,
    mem: Option<u64>,
    gpus: Option<u64>,
) -> Vec<String> {
    let mem = mem.map(|it| Bytes(it).to_string());
    [cpus.map(|it| counted(it, "CPU")), mem, gpus.map(|it| counted(it, "GPU"))]
        .into_iter()
        .flatten()
        .collect()
}

/// `100,000`.
pub(super) fn grouped(count: impl Into<u64>) -> String {
    indicatif::HumanCount(count.into()).to_string()
}
