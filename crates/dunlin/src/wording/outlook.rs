//! Estimates and promises in words.

use dunlin_api::{Credits, Estimate, Job, Outlook, Promise, Runtime};
use jiff::Timestamp;

use super::time::{local_time, seconds};
use crate::exit::warn;

pub(crate) fn time_until(time: Timestamp) -> String {
    seconds(time.duration_since(Timestamp::now()).as_secs_f64())
}

/// `in 2m (95%: 3m10s)`, for a table or a progress bar.
pub(crate) fn briefly(outlook: &Outlook) -> Option<String> {
    let ends = match (&outlook.estimate, &outlook.no_estimate) {
        (Some(it), _) => {
            format!("in {} (95%: {})", time_until(it.finish), time_until(it.finish_by))
        }
        (None, Some(_)) => "unknown".into(),
        (None, None) => return None,
    };
    Some(ends)
}

/// A word or two.
pub(crate) fn standing(promise: &Promise) -> &'static str {
    match promise {
        Promise { kept: Some(true), .. } => "kept",
        Promise { kept: Some(false), .. } => "missed",
        Promise { withdrawn: true, .. } => "withdrawn",
        Promise { at_risk: true, .. } => "at risk",
        _ => "on time",
    }
}

/// Labels and sentences, for `submit`, `show` and `why`.
pub(crate) fn in_full(outlook: &Outlook) -> Vec<(&'static str, String)> {
    let finish = |Estimate { finish, finish_by, runtime }: &Estimate| {
        let (likely, bound, by) =
            (time_until(*finish), time_until(*finish_by), local_time(*finish_by));
        match runtime.basis.as_str() {
            "time-limit" => format!("within {bound} (by {by}), going only by its --time"),
            _ => format!("likely in {likely}, and 95% sure within {bound} (by {by})"),
        }
    };
    let unknown =
        || outlook.no_estimate.as_ref().map(|cause| format!("no estimate, since {cause}"));
    let promise = |it: &Promise| {
        let (deadline, standing) = (local_time(it.deadline), standing(it));
        let refund = match (it.refunded, it.withdrawn) {
            (true, _) => ", and refunded",
            (false, true) => " after it had started, so not refunded",
            (false, false) => "",
        };
        format!("by {deadline}, at a price of {}; {standing}{refund}", it.price)
    };
    let facts = [
        ("finish", outlook.estimate.as_ref().map(finish).or_else(unknown)),
        ("runtime", outlook.estimate.as_ref().map(|it| runtime(&it.runtime))),
        ("promise", outlook.promise.as_ref().map(promise)),
    ];
    facts.into_iter().filter_map(|(label, fact)| Some((label, fact?))).collect()
}

/// Those of the job's facts that have these labels, on standard error.
pub(crate) fn tell(job: &Job, labels: &[&str]) {
    for (label, fact) in in_full(&job.outlook).iter().filter(|(label, _)| labels.contains(label)) {
        warn(&format!("job {}'s {label}: {fact}", job.id));
    }
}

pub(crate) fn runtime(Runtime { likely, bound, basis, runs }: &Runtime) -> String {
    let runs = if *runs == 1 { "1 run".into() } else { format!("{runs} runs") };
    let basis = match basis.as_str() {
        "command" => format!("{runs} of this command"),
        "features" => format!("its features and {runs}"),
        "class" => format!("{runs} of its class"),
        "user" => format!("{runs} of other commands with this --time"),
        "time-limit" => return format!("at most {} a task, from its --time", seconds(*bound)),
        other => format!("its {other}"),
    };
    format!("{} a task (95%: {}), from {basis}", seconds(*likely), seconds(*bound))
}

pub(crate) fn balance(Credits { balance, cap, rate }: &Credits) -> String {
    format!("your credits stand at {balance}, and rise by {rate} an hour, up to {cap}")
}
