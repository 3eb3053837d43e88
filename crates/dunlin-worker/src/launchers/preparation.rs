//! From a grant to the [`Launch`] of one of its tasks: its arguments, variables and files.

use std::ops::Range;

use dunlin_api::protocol::Assignment;
use dunlin_api::slurm::Names;
use dunlin_api::{Home, Stream};
use dunlin_core::{AttemptId, Recipients, Resources};

use super::messages::{Destination, Launch};
use crate::machine::Machine;

/// Those that only some tasks get, and none may inherit from the task that submitted it.
const SOMETIMES: [&str; 7] = [
    "DUNLIN_NOTES=",
    "DUNLIN_LINE=",
    "DUNLIN_RANK=",
    "DUNLIN_GANG_SIZE=",
    "DUNLIN_HOSTS=",
    "DUNLIN_LEADER=",
    "DUNLIN_PORT=",
];

/// For a gang to meet at. They are below those that Linux gives to outgoing connections.
const GANG_PORTS: Range<u64> = 20_000..30_000;

/// Where an attempt runs.
pub(crate) struct Site<'a> {
    pub(crate) home: &'a Home,
    pub(crate) machine: &'a Machine,
    /// The incarnation's variable.
    pub(crate) marker: &'a str,
    /// Places in the machine's list.
    pub(crate) gpus: &'a [u16],
}

impl Launch {
    pub(crate) fn new(
        attempt: AttemptId,
        assignment: &Assignment,
        request: &Resources,
        is_evictable: bool,
        seat: Site,
    ) -> Self {
        let (command, subject) =
            (&assignment.command, assignment.subject(attempt, &seat.machine.name));
        let is_ours = command.owner.is_empty() || command.owner == seat.machine.user;
        let batch = command.batch.as_ref();
        let starts_afresh = batch.map_or(attempt.number == 1, |batch| !batch.appends);
        let destination = |template: Option<&str>, stream| {
            let is_private = template.is_some_and(|template| !subject.shares(template));
            Destination {
                named: template.map(|template| subject.path(&command.cwd, template)),
                truncate: is_private && starts_afresh,
                kept: (!is_private || command.output_limit.is_some())
                    .then(|| seat.home.output(attempt, subject.number, stream)),
                limit: command.output_limit,
            }
        };
        let stdout = destination(command.output.as_deref(), Stream::Stdout);
        let stderr = destination(command.error.as_deref(), Stream::Stderr);
        Self {
            arguments: command
                .arguments
                .iter()
                .map(|argument| subject.argument(argument))
                .collect(),
            script: batch.and_then(|batch| batch.script.clone()),
            warns: batch.map_or(Recipients::Command, |batch| batch.warns().into()),
            environment: environment(attempt, assignment, request, &seat),
            cwd: command.cwd.clone(),
            umask: command.umask,
            owner: (seat.machine.is_root && !is_ours).then(|| (command.owner.clone(), command.gid)),
            cpus: request.cpus,
            mem: Some(request.mem).filter(|mem| mem.0 > 0),
            is_evictable,
            terminal: None,
            stderr: (stderr.named.is_none() || stderr.named != stdout.named).then_some(stderr),
            stdout,
        }
    }
}

fn environment(
    attempt: AttemptId,
    assignment: &Assignment,
    request: &Resources,
    seat: &Site,
) -> Vec<String> {
    let (command, subject) = (&assignment.command, assignment.subject(attempt, &seat.machine.name));
    let gpus: Vec<_> =
        seat.gpus.iter().map(|gpu| &*seat.machine.gpus.devices[usize::from(*gpu)]).collect();
    let mut ours = vec![
        format!("DUNLIN_JOB_ID={}", attempt.job),
        format!("DUNLIN_TASK_ID={}", subject.number),
        format!("DUNLIN_ATTEMPT={}", attempt.number),
        format!("DUNLIN_CPUS={}", request.cpus),
        format!("CUDA_VISIBLE_DEVICES={}", gpus.join(",")),
        seat.marker.into(),
    ];
    // CUDA would count the fastest first, and the driver doesn't.
    ours.extend(
        (!gpus.is_empty() && seat.machine.gpus.driver.is_some())
            .then(|| "CUDA_DEVICE_ORDER=PCI_BUS_ID".into()),
    );
    ours.extend(subject.line.map(|line| format!("DUNLIN_LINE={line}")));
    ours.extend(subject.slurm.iter().flat_map(|names| slurm_variables(names, attempt, &gpus)));
    if let Some(leader) = command.hosts.first() {
        ours.extend([
            format!("DUNLIN_RANK={}", attempt.task.0),
            format!("DUNLIN_GANG_SIZE={}", command.hosts.len()),
            format!("DUNLIN_HOSTS={}", command.hosts.join(",")),
            format!("DUNLIN_LEADER={leader}"),
            format!(
                "DUNLIN_PORT={}",
                GANG_PORTS.start + attempt.job.0 % (GANG_PORTS.end - GANG_PORTS.start)
            ),
        ]);
    }
    // A job that was submitted from a task carries that task's variables.
    let names: Vec<_> =
        ours.iter().filter_map(|own| own.split_inclusive('=').next()).chain(SOMETIMES).collect();
    let inherited = command
        .environment
        .iter()
        .filter(|variable| !names.iter().any(|name| variable.starts_with(name)));
    inherited.chain(&ours).cloned().collect()
}

/// `sbatch` has set those that it could know.
fn slurm_variables(names: &Names, attempt: AttemptId, gpus: &[&str]) -> Vec<String> {
    let Names { id, job, task, user, node, .. } = names;
    let mut all = vec![
        format!("SLURM_JOB_ID={id}"),
        format!("SLURM_JOBID={id}"),
        format!("SLURM_JOB_USER={user}"),
    ];
    let of_the_node = ["SLURM_JOB_NODELIST", "SLURM_NODELIST", "SLURMD_NODENAME", "HOSTNAME"];
    all.extend(of_the_node.map(|name| format!("{name}={node}")));
    if let Some(task) = task {
        all.extend([format!("SLURM_ARRAY_JOB_ID={job}"), format!("SLURM_ARRAY_TASK_ID={task}")]);
    }
    all.extend((attempt.number > 1).then(|| format!("SLURM_RESTART_COUNT={}", attempt.number - 1)));
    all.extend((!gpus.is_empty()).then(|| format!("SLURM_JOB_GPUS={}", gpus.join(","))));
    all
}
