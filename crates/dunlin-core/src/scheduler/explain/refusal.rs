//! Why a request was refused, with the remedy.

use std::time::Duration;

use crate::units::show_duration;
use crate::{Balance, Credits, Instant, JobId, Policy, Shortfall};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "each task asks for {shortfall}, but the largest worker, {worker}, has {}; lower {}, or raise {} in dunlin.toml and run `dunlin restart`",
        shortfall.available(), shortfall.option_and_setting().0, shortfall.option_and_setting().1
    )]
    TooLarge { worker: String, shortfall: Shortfall },
    #[error(
        "each task asks for {shortfall}, but the largest workers, those of pool {pool}, have {}; lower {}, or add a pool of larger ones",
        shortfall.available(), shortfall.option_and_setting().0
    )]
    TooLargeForPool { pool: String, shortfall: Shortfall },
    #[error(
        "a task may take {}, and the workers that stay longest, those of pool {pool}, can be counted on for {}; give a shorter --time or --estimate, or add a pool with a longer --time",
        show_duration(*needs), show_duration(*stay)
    )]
    OutlastsPool { needs: Duration, pool: String, stay: Duration },
    #[error("no worker that runs your jobs has {0}; `dunlin status` shows their labels")]
    NoSuchLabels(String),
    #[error("each task asks for {shortfall}, which no one worker has; they have {known}")]
    NoSuchCards { shortfall: Shortfall, known: String },
    #[error("{worker}, the largest worker, has only {available} of its GPUs outside the reserve for short jobs; lower --gpus, or give --preemptible or a --time of at most {}", show_duration(*short))]
    NeedsReserve { worker: String, available: u64, short: Duration },
    #[error("GPUs are kept for this job because it is short, so its time limit can't pass gpu.short, which is {}", show_duration(*.0))]
    OutgrowsReserve(Duration),
    #[error("this gang has {tasks} tasks, and the workers can hold only {seats} of them at once")]
    GangTooLarge { tasks: u32, seats: u64 },
    #[error(
        "this job needs {0} at once, and your quota is {most}; lower {option} or the size of a gang, or ask an administrator",
        most = .0.available(), option = .0.option_and_setting().0
    )]
    OverQuota(Shortfall),
    #[error(
        "this job could use {0} at once, and your quota leaves {left} beside your other promises; lower --max-running",
        left = .0.available()
    )]
    PromisedOverQuota(Shortfall),
    #[error(
        "you may have {0} unfinished jobs; wait for one to end, or put many tasks in one job with --array"
    )]
    TooManyJobs(u32),
    #[error("job {0} has already ended")]
    Ended(JobId),
    #[error("job {0} is ending; wait for it first")]
    Ending(JobId),
    #[error("job {0} has no failed or cancelled task to run again")]
    NothingToRetry(JobId),
    #[error("job {job} needs job {parent} to succeed; retry job {parent} first")]
    FailedDependency { job: JobId, parent: JobId },
    #[error("job {0} is a gang, whose tasks can only be cancelled together")]
    PartOfGang(JobId),
    #[error("no such task of job {0} is running")]
    NotRunning(JobId),
    #[error("job {0} was submitted with --no-requeue")]
    NoRequeue(JobId),
    #[error("a task of job {job} is on {worker}, which is out of touch; try again later")]
    OutOfTouch { job: JobId, worker: String },
    #[error("job {0} has no time limit to extend")]
    NoTimeLimit(JobId),
    #[error("job {0} already has a time limit of {limit}, which can only be raised", limit = show_duration(*.1))]
    ShorterLimit(JobId, Duration),
    #[error(
        "job {job} would then keep job {promised} from its promised deadline; wait for that job, or cancel it"
    )]
    BreaksPromise { job: JobId, promised: JobId },
    #[error("the policy {0} promises no deadlines; auto and mrm do")]
    NoPromises(Policy),
    #[error(
        "nothing says how long this job takes; let it succeed once first, or give --estimate or --time"
    )]
    NoBasis,
    #[error("a gang can't be promised a deadline")]
    Gang,
    #[error("a preemptible job can't be promised a deadline")]
    Preemptible,
    #[error("this job could take over 100 years, so nothing can be promised")]
    TooLong,
    #[error(
        "job {0} must end first and has no deadline that it is sure to meet; buy one for it, or wait for it"
    )]
    UnpromisedDependency(JobId),
    #[error("no worker that could run this job is connected, so nothing can be promised")]
    NoWorker,
    #[error(
        "only some of {0}'s GPUs suit this job, and a plan can't tell which will be free; ask for any GPU, or submit it with no deadline"
    )]
    MixedGpus(String),
    #[error(
        "the workers that could run this job will be gone before it ends, so nothing can be promised; submit it with no deadline"
    )]
    WorkersEnd,
    #[error(
        "this job needs what job {0} holds or waits for, and nothing says when that will end, so nothing can be promised; wait for it, or submit with no deadline"
    )]
    HeldForEver(JobId),
    #[error("that deadline can't be met; the earliest that can is in {}", show_duration(*earliest - *now))]
    Infeasible { earliest: Instant, now: Instant },
    #[error(
        "that deadline costs {price} in credits, and --max-price is {most}; `dunlin quote` shows what later ones cost"
    )]
    TooDear { price: Credits, most: Credits },
    #[error("that deadline costs {price} in credits, and you have {}; {}", balance.credits(), outlook(balance, *price))]
    NoCredits { price: Credits, balance: Balance, now: Instant },
}

impl Refusal {
    /// The time that its message gives from now, if it gives one.
    pub fn time(&self) -> Option<Instant> {
        match self {
            Self::Infeasible { earliest, .. } => Some(*earliest),
            Self::NoCredits { price, balance, now } => Some(*now + balance.wait_for(*price)?),
            _ => None,
        }
    }
}

fn outlook(balance: &Balance, price: Credits) -> String {
    match balance.wait_for(price) {
        Some(wait) => format!("you will have enough in {}", show_duration(wait)),
        None => format!(
            "with credits.rate at {} and credits.cap at {} you will never have enough; raise them, or see `dunlin quote` for cheaper deadlines",
            balance.rate, balance.cap
        ),
    }
}
