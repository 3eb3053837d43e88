//! Why a job that lacks room takes neither the express lane nor what others leave unused.

use dunlin_core::{NoLane, NoReclaim, Resource};

/// The cause, and what would open the lane.
pub(super) fn explain_lane(lane: NoLane) -> (String, Option<String>) {
    let submit_with = |option: &str| Some(format!("submit it again with {option}"));
    let estimate = submit_with("an --estimate, if it is short");
    match lane {
        NoLane::Follows(job) => {
            (format!("it goes after job {job}, which has the same command"), None)
        }
        NoLane::TooWide(cpus) => ("it is too wide".into(), submit_with(&format!("--cpus {cpus}"))),
        NoLane::NotSmaller => ("nothing that runs has twice its work left".into(), estimate),
        NoLane::Interactive => ("it is interactive, and must never have to yield".into(), None),
        NoLane::ProvedLong => ("several jobs like it have proved long there".into(), estimate),
        NoLane::Sibling(job) => {
            (format!("job {job}, which is like it, is still on trial there"), estimate)
        }
        NoLane::Full(job) => {
            (format!("it is full, with job {job}"), Some(format!("wait for job {job}")))
        }
        NoLane::Memory => ("too little memory is unused".into(), submit_with("a lower --mem")),
        NoLane::Priority => {
            ("you have jobs of a higher priority".into(), submit_with("their --priority"))
        }
        NoLane::OutOfTurn => ("other jobs go before it".into(), estimate),
        NoLane::Shares => ("that would take from another user's share".into(), None),
        NoLane::Plan => (
            "it might outlast the worker, or hold what a promise needs".into(),
            submit_with("a shorter --time"),
        ),
        NoLane::Reserved => ("that would delay a job with a reservation".into(), None),
    }
}

pub(super) fn explain_reclaim(cause: NoReclaim) -> String {
    match cause {
        NoReclaim::MustNotBeEvicted => {
            "it is interactive, promised, a gang or --no-requeue, and must not be evicted".into()
        }
        NoReclaim::WasEvicted => "it was evicted once, and now waits for its whole request".into(),
        NoReclaim::CpuCap => "tasks have already reclaimed twice the worker's CPUs".into(),
        NoReclaim::Endangers => {
            "a task that has no --mem, and must not be evicted, is running there".into()
        }
        NoReclaim::Reserved => "that would delay a job that goes before it".into(),
        NoReclaim::Room { resource, expected, room, runs_to_go } => {
            let (expected, room) = match resource {
                Resource::Cpu => {
                    (format!("{} CPU", expected.cpus), format!("{} short of the CPUs", room.cpus))
                }
                Resource::Mem => (
                    format!("{} of memory", expected.mem),
                    format!("{} short of 90% of the memory", room.mem),
                ),
            };
            let basis = match runs_to_go {
                0 => "going by its class".into(),
                1 => "until its class has had 1 more run".into(),
                runs => format!("until its class has had {runs} more runs"),
            };
            format!("{basis} it may use {expected}, and the predicted peak is {room}")
        }
    }
}
