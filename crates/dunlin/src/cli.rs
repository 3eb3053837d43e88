//! The commands and their flags. The comments here are the `--help` text.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, Subcommand};
use dunlin_core::units::parse_duration;

use crate::commands::{
    AttachOptions, DashboardOptions, DemoOptions, DispatcherOptions, Inside, NetCommand,
    OwnWorkerOptions, PoolCommand, RestartOptions, RunOptions, ServerOptions, Simulation,
    SnakemakeCommand, StoreCommand, TokenCommand, WhatIfOptions, WorkerOptions,
};
use crate::flags::{Format, LogsOptions, ManyJobs, OneJob, Period};
use crate::interactive::Forward;
use crate::submission::deadline::Deadline;
use crate::submission::options::{JobOptions, check_array};

/// A batch scheduler for machines that people share.
///
/// Try `dunlin run -- echo hello`, or `dunlin demo`. A personal server starts when it is first needed.
#[derive(Debug, Parser)]
#[command(name = "dunlin", version, max_term_width = 100)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Submit a job, stream its output, and exit as it did. Ctrl-C cancels it
    Run(RunOptions),
    /// Submit a job, and print its id once it is on disk
    Submit {
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        options: JobOptions,
    },
    /// Print the deadlines that a job could be promised, and their prices. It submits nothing
    Quote {
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        options: JobOptions,
    },
    /// Show your credits, which pay for deadlines
    Credits(Format),
    /// List the jobs that haven't ended, and the latest 20 that have
    List {
        /// List every job in the history
        #[arg(short, long)]
        all: bool,
        /// Keep the list up to date, until Ctrl-C
        #[arg(short, long, conflicts_with = "all")]
        watch: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Print the address of a live web page with the queue, jobs, workers and users
    Dashboard(DashboardOptions),
    /// Show a job, and its attempts with what they used
    Show {
        /// Show this task's attempts, rather than those of the first hundred tasks
        #[arg(long, value_name = "N")]
        task: Option<u64>,
        #[command(flatten)]
        target: OneJob,
    },
    /// Say what a job waits for, and what would help
    Why(OneJob),
    /// Print a job's output, task by task
    Logs(LogsOptions),
    /// Open a shell inside a running job of yours, with its GPUs, variables and limits
    Attach(AttachOptions),
    /// Reach ports that a job of yours listens on, from this machine
    Forward {
        #[command(flatten)]
        inside: Inside,
        /// The job's port, and the one to use here if not the same
        #[arg(required = true, value_name = "[LOCAL:]PORT")]
        ports: Vec<Forward>,
    },
    /// Wait for jobs to end, and exit 0 only if all succeeded
    Wait(ManyJobs),
    /// End jobs. Their tasks get SIGTERM, and SIGKILL after worker.grace, which is 10 s
    Cancel {
        /// End only these tasks of an array, such as 7 or 10-20,30
        #[arg(long, value_name = "N", value_parser = check_array)]
        task: Option<String>,
        #[command(flatten)]
        jobs: ManyJobs,
    },
    /// Run jobs' failed and cancelled tasks again, under the same ids
    Retry {
        /// Raise the time limit to this
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        time: Option<Duration>,
        #[command(flatten)]
        jobs: ManyJobs,
    },
    /// Freeze jobs' tasks, and lend out their CPUs
    Suspend(ManyJobs),
    /// Thaw suspended jobs
    Resume(ManyJobs),
    /// Add to a job's time limit, even while it runs
    Extend {
        #[command(flatten)]
        target: OneJob,
        /// How much to add, such as 30m
        #[arg(value_parser = parse_duration)]
        duration: Duration,
    },
    /// Show the server and its workers. Never starts a server
    Status(Format),
    /// Show what jobs asked for and what they used, and what overcommit gains or would
    Report {
        #[command(flatten)]
        period: Period,
        /// List every class, rather than the 20 that left the most unused
        #[arg(short, long)]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Print the history as a CSV of jobs with their use, which `sim jobs` replays
    Export {
        #[command(flatten)]
        period: Period,
        /// Put numbers in place of users, names, classes, commands, workers and labels
        #[arg(long, alias = "anonymize")]
        anonymise: bool,
    },
    /// Replay the history under other policies, settings or workers, beside what really happened
    ///
    /// Every option that says LIST takes values with commas between them. Each combination is run.
    Whatif(WhatIfOptions),
    /// Declare your demand on the network, and see how it is shared
    #[command(subcommand)]
    Net(NetCommand),
    /// Stop the server and its worker. Queued jobs stay for the next start
    Stop {
        /// Stop even though tasks run. They are ended, and run again at the next start
        #[arg(long)]
        now: bool,
    },
    /// Have the server and then each worker become the binary that is now on its disk. Tasks keep running
    Restart(RestartOptions),
    /// Run the server in the foreground
    Server(ServerOptions),
    /// Join this machine to a cluster, with DUNLIN_TOKEN or --token-file
    Worker(WorkerOptions),
    /// Run one more scheduler for short jobs, beside a server on PostgreSQL
    Dispatcher(DispatcherOptions),
    /// Let a worker's tasks finish, and start no more there
    Drain {
        /// Its name, as `status` shows it
        worker: String,
        /// Until then, still start what should end in time, such as 6h or "2027-01-31 09:00"
        #[arg(long, value_name = "TIME|DURATION", value_parser = Deadline::parse)]
        by: Option<Deadline>,
    },
    /// Open a worker that is drained or in quarantine
    Undrain {
        /// Its name, as `status` shows it
        worker: String,
    },
    /// Take workers from Slurm or Kubernetes when there is work, and hand them back
    #[command(subcommand)]
    Pool(PoolCommand),
    /// Make, list and revoke the tokens of remote users and workers
    #[command(subcommand)]
    Token(TokenCommand),
    /// Back up the store, restore it, or copy it to PostgreSQL
    #[command(subcommand)]
    Store(StoreCommand),
    /// Replay traces through the scheduler, to see what each policy would do
    #[command(subcommand)]
    Sim(Simulation),
    /// Watch Dunlin at work, on a throwaway cluster on this machine
    Demo(DemoOptions),
    /// Put sbatch, squeue and Slurm's other commands into a directory, as links to Dunlin
    SlurmLinks { dir: PathBuf },
    /// Serve Snakemake's cluster-generic executor
    #[command(subcommand)]
    Snakemake(SnakemakeCommand),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command into a directory
    ManPages { dir: PathBuf },

    /// The worker that a server starts, with the home's worker lock as its standard input
    #[command(hide = true)]
    OwnWorker(OwnWorkerOptions),
    /// What a worker puts above each attempt
    #[command(hide = true)]
    Launcher,
    /// What a server starts, to run a user's command that notifies
    #[command(hide = true)]
    Envoy,
    /// What enforces a worker's shares of the network
    #[command(hide = true)]
    Shaper { settings: String },
}
