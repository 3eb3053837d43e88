//! The cells of the trace. No command's words, directory or environment is among them.

use std::fmt::Display;

use dunlin_api::{Ending, Job};
use dunlin_core::{Digest, JobSpec};
use dunlin_sim::trace::as_text;
use jiff::Timestamp;

use super::aliases::{Aliases, Kind};
use super::run::Run;

/// New ones go at the end, for scripts that count columns.
pub(super) const HEADER: [&str; 32] = [
    "job",
    "submit",
    "runtime",
    "cpus",
    "mem",
    "estimate",
    "time_limit",
    "priority",
    "user",
    "class",
    "command",
    "cpu_use",
    "mem_use",
    "name",
    "array",
    "subclass",
    "gpus",
    "resources",
    "on",
    "max_running",
    "gang",
    "after",
    "after_any",
    "deadline",
    "start",
    "finish",
    "state",
    "worker",
    "gpu_model",
    "gpu_mem",
    "preemptible",
    "interactive",
];

/// What is said of a job's course.
#[derive(Clone, Copy)]
pub(super) struct Moments {
    pub(super) submit: Timestamp,
    pub(super) has_finish: bool,
}

/// Makes one job's rows.
pub(super) struct Rows<'a> {
    job: &'a Job,
    has_finish: bool,
    shared: Vec<(&'static str, String)>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(
        job: &'a Job,
        has_lines: bool,
        Moments { submit, has_finish }: Moments,
        aliases: &mut Aliases,
    ) -> anyhow::Result<Self> {
        let asked = &job.submission;
        let JobSpec { origin, max_running, interactive, .. } = asked.spec(&job.user, has_lines)?;
        let hex = |digest: u64| format!("x{digest:016x}");
        // A trace has no features, and runs that differ in them must not be taken for the same.
        let features = asked.features.iter().map(|(name, value)| format!("{name}={value}"));
        let command =
            origin.command.map(|it| Digest::default().number(it).texts(features).finish());
        let mut label = |text: &str| aliases.of(Kind::Label, text);
        let resources =
            pairs(asked.resources.iter().map(|(name, count)| (label(name), count.to_string())))?;
        let labels = pairs(asked.on.iter().map(|(name, value)| (label(name), label(value))))?;
        let mut text = |kind, text: Option<String>| {
            cell(text.map(|it| as_text(&aliases.of(kind, &it)).into_owned()))
        };
        let shared = vec![
            ("submit", submit.to_string()),
            ("cpus", asked.cpus.unwrap_or(1.0).to_string()),
            ("mem", cell(asked.mem.map(|mem| format!("{mem}B")))),
            ("estimate", cell(asked.estimate)),
            ("time_limit", cell(job.time_limit)),
            ("priority", asked.priority.to_string()),
            ("user", text(Kind::User, Some(job.user.clone()))),
            ("class", text(Kind::Class, asked.class.clone().or(origin.class.map(hex)))),
            ("subclass", text(Kind::Class, origin.name.map(hex))),
            ("command", text(Kind::Command, command.map(hex))),
            ("name", text(Kind::Name, Some(job.name.clone()))),
            ("array", cell(asked.array.as_ref().map(|_| job.id))),
            ("gpus", cell(asked.gpus)),
            ("gpu_model", cell(asked.gpu_model.as_deref().map(as_text))),
            ("gpu_mem", cell(asked.gpu_mem.map(|mem| format!("{mem}B")))),
            ("preemptible", cell(asked.preemptible.then_some("yes"))),
            ("interactive", cell(interactive.then_some("yes"))),
            ("resources", as_text(&resources).into()),
            ("on", as_text(&labels).into()),
            ("max_running", cell(max_running)),
            ("gang", cell(asked.gang.then_some("yes"))),
            ("after", words(&asked.after)),
            ("after_any", words(&asked.after_any)),
            ("deadline", cell(asked.deadline)),
        ];
        Ok(Self { job, has_finish, shared })
    }

    pub(super) fn of(
        &self,
        Run { last, start, runtime, curve }: &Run,
        aliases: &mut Aliases,
    ) -> [String; HEADER.len()] {
        let id = self.job.id;
        let own = [
            (
                "job",
                self.job
                    .submission
                    .array
                    .as_ref()
                    .map_or(id.to_string(), |_| format!("{id}_{}", last.task)),
            ),
            ("runtime", format!("{runtime:.6}")),
            ("cpu_use", words(curve.iter().map(|(cpus, _)| (cpus * 1000.0).round() / 1000.0))),
            ("mem_use", words(curve.iter().map(|(_, mem)| format!("{}K", mem.div_ceil(1024))))),
            ("start", start.to_string()),
            ("finish", cell(last.ended.filter(|_| self.has_finish))),
            ("state", cell(last.result.as_ref().map(Ending::state))),
            ("worker", as_text(&aliases.of(Kind::Worker, &last.worker)).into()),
        ];
        HEADER.map(|column| {
            let found = own.iter().chain(&self.shared).find(|it| it.0 == column);
            found.expect("every column has a cell").1.clone()
        })
    }
}

fn cell(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// `NAME=VALUE` for each, escaped as in a URL so that a value can have a space.
fn pairs(pairs: impl Iterator<Item = (String, String)>) -> anyhow::Result<String> {
    Ok(serde_urlencoded::to_string(Vec::from_iter(pairs))?.replace('&', " "))
}

fn words(words: impl IntoIterator<Item: Display>) -> String {
    words.into_iter().map(|word| word.to_string()).collect::<Vec<_>>().join(" ")
}
