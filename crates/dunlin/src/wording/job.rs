//! What there is to say of one job and its attempts, for `show` and the dashboard alike.

use dunlin_api::{Attempt, Delivery, Job, Occasion, Reason};
use dunlin_core::{Bytes, JobId, JobState, Resource};

use super::command_line;
use super::endings::{ending, task_counts, task_label};
use super::outlook::in_full;
use super::time::{local_time, seconds, span};

/// Of its failures, of its yields, and of its notifications.
const MOST_LISTED: usize = 10;

/// Labels and values.
pub(crate) fn facts(job: &Job) -> Vec<(&'static str, String)> {
    let asked = &job.submission;
    let ids = |jobs: &[JobId]| {
        Some(jobs.iter().map(JobId::to_string).collect::<Vec<_>>().join(", "))
            .filter(|ids| !ids.is_empty())
    };
    let used = format!(
        "{} of CPU time, {} of memory at the peak",
        seconds(job.usage.cpu_time),
        Bytes(job.usage.peak_mem)
    );
    let facts = [
        ("job", Some(job.id.to_string())),
        ("name", Some(job.name.clone())),
        ("state", Some(job.state.to_string())),
        ("tasks", asked.array.as_ref().map(|array| format!("{array}: {}", task_counts(job.tasks)))),
        ("command", Some(command_line(&asked.command))),
        ("directory", Some(asked.cwd.clone())),
        ("options", Some(options(job))),
        ("time limit", job.time_limit.map(seconds)),
        ("estimate", asked.estimate.map(seconds)),
        ("priority", (asked.priority != 0).then(|| asked.priority.to_string())),
        ("class", asked.class.clone()),
        ("after", ids(&asked.after)),
        ("after any", ids(&asked.after_any)),
        ("output", asked.output.clone()),
        ("error", asked.error.clone()),
        ("submitted", Some(format!("{} by {}", local_time(job.submitted), job.user))),
        ("started", job.started.map(local_time)),
        ("ended", job.ended.map(local_time)),
        ("used", (job.usage.peak_mem > 0).then_some(used)),
    ];
    let failures = job.failures.iter().take(MOST_LISTED).map(|failure| {
        let label = task_label(failure.task, failure.line.as_deref());
        let task = if asked.array.is_some() { format!("task {label}: ") } else { String::new() };
        ("failed", task + &ending(&failure.ending, job))
    });
    let yields = job.yielding.iter().take(MOST_LISTED).map(|it| {
        let task =
            if asked.array.is_some() { format!("task {}: ", it.task) } else { String::new() };
        ("yielding", format!("{task}to job {}, for {}", it.to, seconds(it.duration)))
    });
    facts
        .into_iter()
        .filter_map(|(label, value)| Some((label, value?)))
        .chain(in_full(&job.outlook))
        .chain(yields)
        .chain(failures)
        .chain(
            job.notifications
                .iter()
                .rev()
                .take(MOST_LISTED)
                .rev()
                .map(|it| ("notified", delivery(it))),
        )
        .collect()
}

fn delivery(Delivery { event, delivered, failure, next_try, .. }: &Delivery) -> String {
    match (failure, next_try) {
        _ if *delivered => event.clone(),
        (None, _) => format!("{event}: on its way"),
        (Some(failure), Some(at)) => format!(
            "{event}: not yet, as the command failed ({failure}); next try at {}",
            local_time(*at)
        ),
        (Some(failure), None) => format!("{event}: never, as the command kept failing ({failure})"),
    }
}

/// As they would be typed, since that is how they would be changed.
fn options(job: &Job) -> String {
    let asked = &job.submission;
    let mut options = vec![format!("--cpus {}", asked.cpus.unwrap_or(1.0))];
    options.extend(asked.mem.map(|mem| format!("--mem {}", Bytes(mem))));
    let model = asked.gpu_model.as_ref().map_or(String::new(), |model| format!("{model}:"));
    options.extend(
        asked.gpus.map(|gpus| format!("--gpus {}", command_line(&[format!("{model}{gpus}")]))),
    );
    options.extend(asked.gpu_mem.map(|mem| format!("--gpu-mem {}", Bytes(mem))));
    options.extend(asked.preemptible.then(|| "--preemptible".into()));
    options.extend(asked.send.map(|rate| format!("--send {rate}")));
    options.extend(asked.receive.map(|rate| format!("--receive {rate}")));
    options
        .extend(asked.resources.iter().map(|(name, count)| format!("--resource {name}={count}")));
    options.extend(
        asked
            .signal
            .iter()
            .map(|signal| format!("--signal {}@{}", signal.name, seconds(signal.before))),
    );
    let features = asked.features.iter().map(|(name, value)| {
        command_line(&[format!(
            "{name}={}",
            value.as_str().map_or(value.to_string(), String::from)
        )])
    });
    options.extend(features.map(|feature| format!("--feature {feature}")));
    options.extend(asked.max_running.map(|most| format!("--max-running {most}")));
    options.extend(asked.max_fails.map(|most| format!("--max-fails {most}")));
    options.extend((asked.retries > 0).then(|| format!("--retries {}", asked.retries)));
    options.extend(
        asked
            .on
            .iter()
            .map(|(name, value)| format!("--on {}", command_line(&[format!("{name}={value}")]))),
    );
    options.extend(asked.gang.then(|| "--gang".into()));
    options.extend(asked.no_requeue.then(|| "--no-requeue".into()));
    options.extend(asked.terminal.map(|_| "--pty".into()));
    let occasions: Vec<_> = asked.notify.iter().map(Occasion::to_string).collect();
    options.extend((!occasions.is_empty()).then(|| format!("--notify {}", occasions.join(","))));
    options.join(" ")
}

/// With the reason, if it failed.
pub(crate) fn state(job: &Job) -> String {
    match job.failures.first() {
        Some(first) if job.state == JobState::Failed => format!("failed ({})", first.ending.reason),
        _ => job.state.to_string(),
    }
}

/// Its task, number, worker, time, CPU time, peak memory and result.
pub(crate) fn attempt_row(attempt: &Attempt, job: &Job) -> [String; 7] {
    let yielded =
        attempt.yielded.filter(|it| *it > 0.0).map(|it| format!(" ({} yielding)", seconds(it)));
    let is_yielding = job.yielding.iter().any(|it| it.task == attempt.task);
    let state = if is_yielding { "yielding" } else { "running" };
    let reclaimed = match attempt.reclaimed[..] {
        [] => "",
        [Resource::Cpu] => ", on reclaimed CPUs",
        [Resource::Mem] => ", on reclaimed memory",
        _ => ", on reclaimed CPUs and memory",
    };
    let totals = attempt.usage.as_ref().map(|usage| usage.totals);
    [
        task_label(attempt.task, attempt.line.as_deref()),
        attempt.attempt.to_string(),
        attempt.worker.clone(),
        span(attempt.started, attempt.ended) + &yielded.unwrap_or_default(),
        totals.map_or("-".into(), |totals| seconds(totals.cpu_time)),
        totals.map_or("-".into(), |totals| Bytes(totals.peak_mem).to_string()),
        match &attempt.result {
            Some(result) if result.reason == Reason::Evicted => ending(result, job),
            Some(result) => ending(result, job) + reclaimed,
            None => format!("{state}{reclaimed}"),
        },
    ]
}
