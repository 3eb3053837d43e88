//! The answer to a what-if, as sentences, tables and a page.

use std::cmp::Reverse;
use std::time::Duration;

use dunlin_core::units::show_duration;
use maud::html;

use super::page::{chart, document, legend, table};
use super::{Table, charts};
use crate::metrics::Distribution;
use crate::whatif::{Answer, Outcome, TOLERANCE};

/// Those with the most jobs get a column.
const MAX_USERS: usize = 6;

type Figure = (&'static str, fn(&Outcome) -> Option<f64>);
const FIGURES: [Figure; 5] = [
    ("p50", |it| it.completion.all.p50),
    ("p90", |it| it.completion.all.p90),
    ("mean wait", |it| it.wait.mean),
    ("short p90", |it| it.completion.short.p90),
    ("long p90", |it| it.completion.long.p90),
];

const SHORT_GPU_WAIT: Figure = ("short GPU wait p90", |it| it.short_gpu_wait.p90);

/// How far the unchanged replay is to be trusted.
pub fn verdict(Answer { agreement, unchanged, .. }: &Answer) -> String {
    let Some((p50, p90)) = agreement.p50_error.zip(agreement.p90_error) else {
        return "The unchanged replay does not match: no job fits on today's workers.".into();
    };
    let errors = format!("its p50 is off by {}, and its p90 by {}", signed(p50), signed(p90));
    let advice = "so take the alternatives as a rough guide";
    let chance = agreement
        .chance
        .filter(|chance| *chance >= 0.01)
        .map(|chance| format!(" Chance alone moves the replay's by up to {:.0}%.", chance * 100.0));
    let causes = if agreement.chance >= Some(p50.abs().max(p90.abs())) {
        ""
    } else {
        " The usual causes are workers or settings that have changed, and jobs that were held or retried by hand."
    };
    let verdict = match (agreement.is_close, unchanged.too_large) {
        (true, _) => format!("The unchanged replay matches what happened: {errors}."),
        (false, 0) => format!(
            "The unchanged replay does not match what happened: {errors}. That is past {:.0}%, {advice}.{causes}",
            TOLERANCE * 100.0
        ),
        (false, jobs) => format!(
            "The unchanged replay does not match what happened: {errors}, and {jobs} of the jobs fit on none of today's workers, {advice}."
        ),
    };
    verdict + &chance.unwrap_or_default()
}

pub fn whatif_tables(answer: &Answer) -> Vec<Table> {
    let real = &answer.real;
    let has_both_lengths = real.completion.short.count > 0 && real.completion.long.count > 0;
    let mut figures = FIGURES[..if has_both_lengths { 5 } else { 3 }].to_vec();
    figures.extend((real.short_gpu_wait.count > 0).then_some(SHORT_GPU_WAIT));
    let has_too_large = named(answer).any(|(_, outcome)| outcome.too_large > 0);
    let more = |met: String, too_large: String| {
        (real.deadlines > 0).then_some(met).into_iter().chain(has_too_large.then_some(too_large))
    };
    let header = figures.iter().map(|(name, _)| name.to_string());
    let header = header.chain(more("deadlines met".into(), "too large".into())).collect();
    let mut caption = "From submit to finish, and the change from the unchanged replay.".to_owned();
    if has_both_lengths {
        caption += &format!(" Long jobs have tasks over {}.", time(Some(answer.cutoff)));
    }
    let mut tables = vec![tabulate(answer, caption, header, |outcome| {
        let cells = figures.iter().map(|(_, of)| cell(answer, outcome, of));
        let met = format!("{} of {}", outcome.deadlines_met, outcome.deadlines);
        cells.chain(more(met, outcome.too_large.to_string())).collect()
    })];

    let mut users: Vec<_> = real.users.keys().cloned().collect();
    users.sort_by_key(|user| Reverse(real.users[user].count));
    let whose = if users.len() > MAX_USERS { "those with the most jobs" } else { "each user" };
    users.truncate(MAX_USERS);
    if users.len() > 1 {
        tables.push(tabulate(answer, format!("The p90 of {whose}."), users.clone(), |outcome| {
            users.iter().map(|user| cell(answer, outcome, |it| it.users.get(user)?.p90)).collect()
        }));
    }
    tables
}

/// `remarks` are what was left out.
pub fn whatif_page(headline: &str, remarks: &[String], answer: &Answer) -> String {
    let drawn = || named(answer).take(charts::COLOURS.len());
    let spread = |title, axis, of: fn(&Outcome) -> &Distribution| {
        let curve = |it: &Distribution| {
            it.percentiles.iter().zip(0..).map(|(x, y)| (*x, f64::from(y) / 100.0)).collect()
        };
        let curves: Vec<_> = drawn().map(|(_, outcome)| curve(of(outcome))).collect();
        chart(title, charts::distributions(axis, &curves))
    };
    let body = html! {
        h1 { "What if" }
        p { (headline) " " (verdict(answer)) }
        ul.remarks { @for remark in remarks { li { (remark) } } }
        @for it in whatif_tables(answer) { (table(&it)) }
        (legend(drawn().map(|(name, _)| name)))
        div.charts {
            (spread("Completion", "seconds from submit to finish", |it| &it.completion.all))
            (spread("Wait", "seconds from submit to start", |it| &it.wait))
        }
    };
    document("what if", body)
}

fn named(answer: &Answer) -> impl Iterator<Item = (String, &Outcome)> {
    let name = |outcome: &Outcome| {
        let changes = outcome.changes.iter().map(|(key, value)| format!("{key}={value}"));
        changes.collect::<Vec<_>>().join(" ")
    };
    let known =
        [("what happened".into(), &answer.real), ("unchanged replay".into(), &answer.unchanged)];
    known.into_iter().chain(answer.alternatives.iter().map(move |outcome| (name(outcome), outcome)))
}

fn tabulate(
    answer: &Answer,
    caption: String,
    header: Vec<String>,
    cells: impl Fn(&Outcome) -> Vec<String>,
) -> Table {
    let rows = named(answer).map(|(name, outcome)| (name, cells(outcome)));
    let rows = [(String::new(), header)].into_iter().chain(rows);
    Table {
        caption,
        headings: 1,
        rows: rows.map(|(name, cells)| [vec![name], cells].concat()).collect(),
    }
}

/// An alternative is held against the replay, so that the replay's own error cancels out.
/// One that ran other jobs can't be.
fn cell(answer: &Answer, outcome: &Outcome, of: impl Fn(&Outcome) -> Option<f64>) -> String {
    let ratio = of(outcome).zip(of(&answer.unchanged)).map(|(value, base)| value / base);
    let is_comparable =
        !outcome.changes.is_empty() && outcome.too_large == answer.unchanged.too_large;
    let change = match ratio.filter(|ratio| ratio.is_finite() && is_comparable) {
        Some(ratio @ 3.0..) => format!(" ({ratio:.0}×)"),
        Some(ratio) => format!(" ({:+}%)", ((ratio - 1.0) * 100.0).round() as i32),
        None => String::new(),
    };
    time(of(outcome)) + &change
}

fn time(seconds: Option<f64>) -> String {
    seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()).map_or("-".into(), show_duration)
}

fn signed(share: f64) -> String {
    format!("{:+.1}%", share * 100.0)
}
