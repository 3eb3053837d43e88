//! Each GPU of some workers: who holds it, and what they make of it.

use dunlin_api::{CardStatus, WorkerStatus};
use maud::{Markup, html};

use super::meter::Meter;
use super::table::{Row, table};
use crate::print::printable;
use crate::wording::gpus;
use crate::wording::time::seconds;

pub(super) fn section<'a>(workers: impl Iterator<Item = &'a WorkerStatus>) -> Markup {
    let rows: Vec<_> = workers.flat_map(|it| it.cards.iter().map(|card| row(it, card))).collect();
    html! {
        @if !rows.is_empty() {
            section #gpus {
                h2 { "GPUs" }
                (table("GPUs", ["GPU", "Model", "Busy", "Memory", "Held by", "For", "Held idle"], rows))
            }
        }
    }
}

fn row(worker: &WorkerStatus, card: &CardStatus) -> Row<7> {
    let (text, holder) =
        (|it: Option<String>| html! { (printable(&it.unwrap_or_default())) }, card.holder.as_ref());
    let meter = |words: Option<String>, whole, used| {
        html! { @if let Some(words) = words { (Meter { whole, used, ..Meter::default() }.render(&words)) } }
    };
    let cells = [
        text(Some(format!("{} {}", worker.name, card.device))),
        text(card.model.clone()),
        meter(gpus::busy(card), 1.0, card.busy),
        meter(gpus::memory(card), card.mem.unwrap_or(0) as f64, card.mem_used.map(|it| it as f64)),
        match holder {
            Some(it) => {
                html! { span { a href=(format!("/jobs/{}", it.job)) { "job " (it.job) } " (" (printable(&gpus::terms(it))) ")" } }
            }
            None => html! { (gpus::vacancy(card)) },
        },
        text(holder.map(|it| seconds(it.time.held.round()))),
        text(holder.and_then(gpus::idleness)),
    ];
    (format!("gpu-{}-{}-{}", worker.name, worker.pid, card.device), cells)
}
