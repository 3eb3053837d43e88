//! The guarantees, each as a check of a finished scenario.
//!
//! They see only the history and the disk, and share no logic with what they judge. Two guarantees
//! have no checker here. That a seed repeats itself takes two plays, and that a task runs as its
//! owner takes a real kernel.

macro_rules! ensure {
    ($condition:expr, $($complaint:tt)*) => {
        if !$condition {
            return Err(format!($($complaint)*));
        }
    };
}

mod durability;
mod methods;
mod resources;
mod terms;

pub use self::durability::*;
pub use self::methods::*;
pub use self::resources::*;
pub use self::terms::*;
use super::{Cluster, Disk, History};

pub type Checker = fn(&History, &Disk) -> Result<(), String>;

pub const ALL: [Checker; 24] = [
    acknowledged_jobs_are_kept,
    results_are_stored_before_they_are_told,
    results_are_true,
    tasks_are_ended_only_with_cause,
    jobs_are_closed_only_with_cause,
    tasks_freeze_only_with_cause,
    tasks_run_again_only_with_cause,
    attempts_never_overlap,
    lost_tasks_run_again,
    every_job_ends,
    nothing_is_double_booked,
    tasks_run_where_they_may,
    quotas_hold,
    cancelled_tasks_stay_so,
    dependencies_come_first,
    array_limits_hold,
    time_limits_hold,
    gangs_run_in_rounds,
    promises_are_settled,
    only_reclaiming_tasks_are_evicted,
    only_borrowers_are_displaced,
    interactive_jobs_are_left_alone,
    no_link_is_promised_twice,
    shares_reach_their_workers,
];

/// Returns the first complaint.
pub fn check(cluster: &Cluster) -> Result<(), String> {
    ALL.iter().try_for_each(|check| check(&cluster.history, &cluster.disk))
}
