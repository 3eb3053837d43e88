//! What a worker and its launchers say to each other. Both are the same binary, so this may
//! change freely.

use std::path::PathBuf;

use dunlin_api::protocol::Assignment;
use dunlin_api::{Home, Stream};
use dunlin_core::{AttemptId, Bytes, MilliCpus, Outcome, Resources, Usage};
use serde::{Deserialize, Serialize};

use crate::cgroup::Cgroup;

/// A launcher's first message.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub(crate) host: String,
    /// The tree, and the launcher's own name in it.
    pub(crate) cgroup: Option<(Cgroup, String)>,
    /// The soft limit from before the worker raised its own.
    pub(crate) open_files: u64,
}

/// All but `Launch` are ignored when nothing runs, since they can cross an exit.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Instruction {
    Launch(Box<Launch>),
    Warn(i32),
    Terminate,
    Kill,
    Freeze,
    Thaw,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Notice {
    WorkingSet(Bytes),
    /// The attempt's last process is gone, and the launcher is free.
    Exit(Outcome, Usage),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub(crate) arguments: Vec<String>,
    pub(crate) environment: Vec<String>,
    pub(crate) cwd: String,
    pub(crate) umask: u32,
    pub(crate) cpus: MilliCpus,
    pub(crate) mem: Option<Bytes>,
    pub(crate) stdout: Destination,
    pub(crate) stderr: Destination,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Destination {
    /// The worker's own file, which is made only if there is something to put in it.
    Kept(PathBuf),
    Named {
        path: PathBuf,
        truncate: bool,
    },
}

impl Launch {
    /// `gpus` are the devices' names, and `marker` is the incarnation's variable.
    pub(crate) fn new(
        home: &Home,
        attempt: AttemptId,
        assignment: &Assignment,
        request: &Resources,
        gpus: &[&str],
        marker: &str,
    ) -> Self {
        let (command, subject) = (&assignment.command, assignment.subject(attempt));
        let mut ours = vec![
            format!("DUNLIN_JOB_ID={}", attempt.job),
            format!("DUNLIN_TASK_ID={}", subject.number),
            format!("DUNLIN_ATTEMPT={}", attempt.number),
            format!("DUNLIN_CPUS={}", request.cpus),
            format!("CUDA_VISIBLE_DEVICES={}", gpus.join(",")),
            marker.into(),
        ];
        ours.extend(subject.line.map(|line| format!("DUNLIN_LINE={line}")));
        // A job that was submitted from a task carries that task's variables.
        let names: Vec<_> = ours
            .iter()
            .filter_map(|own| own.split_inclusive('=').next())
            .chain(["DUNLIN_LINE="])
            .collect();
        let inherited = command
            .environment
            .iter()
            .filter(|variable| !names.iter().any(|name| variable.starts_with(name)));

        let destination = |template: &Option<String>, stream| match template {
            None => Destination::Kept(home.output(attempt, subject.number, stream)),
            Some(template) => Destination::Named {
                path: subject.path(&command.cwd, template),
                truncate: attempt.number == 1 && !subject.shares(template),
            },
        };
        Self {
            arguments: command
                .arguments
                .iter()
                .map(|argument| subject.argument(argument))
                .collect(),
            environment: inherited.chain(&ours).cloned().collect(),
            cwd: command.cwd.clone(),
            umask: command.umask,
            cpus: request.cpus,
            mem: Some(request.mem).filter(|mem| mem.0 > 0),
            stdout: destination(&command.output, Stream::Stdout),
            stderr: destination(&command.error, Stream::Stderr),
        }
    }
}

/// A message with its length before it, in four bytes, big end first.
pub(crate) fn frame(message: &impl Serialize) -> Vec<u8> {
    let mut frame = postcard::to_extend(message, vec![0; 4])
        .expect("our messages are plain data, with UTF-8 paths");
    let length = frame.len() as u32 - 4;
    frame[..4].copy_from_slice(&length.to_be_bytes());
    frame
}
