//! Job traces: what one holds, and reading one from a file in any of the formats.
//!
//! Each reader takes the text as a stream and hands rows to a [`Builder`], so memory follows the
//! jobs and tasks and not the file. Only a usage file is held whole.

mod builder;
mod coflows;
mod csv;
mod details;
mod field;
mod format;
mod sacct;
mod swf;
mod swim;
mod tasks;
mod text;

use std::io::{self, Read};
use std::ops::Range;
use std::time::Duration;

use dunlin_core::{Both, Bytes, Instant, MilliCpus, Origin};
use serde::Serialize;

use self::builder::Builder;
pub use self::builder::Remark;
pub use self::coflows::{CoflowTrace, MAX_PORTS, TraceCoflow};
pub use self::csv::{Decimal, Mapping, RuntimeTable, UsageFile, UsageLayout, as_text};
pub use self::details::{Details, Span};
pub use self::format::Format;
pub use self::swim::SwimModel;
use self::text::Text;

#[derive(Debug, Serialize)]
pub struct Trace {
    pub format: Format,
    /// In order of submission. There is at least one.
    #[serde(skip)]
    pub jobs: Vec<TraceJob>,
    /// Why the file's other jobs were left out.
    pub skipped: Vec<Remark>,
    /// What had to be assumed about jobs that were kept.
    pub adjusted: Vec<Remark>,
    /// Anything else that the user should hear.
    pub notes: Vec<String>,
    /// The size of the machine, if the file states it.
    #[serde(skip)]
    stated_cpus: Option<u64>,
    /// Jobs that are not replayed but show the machine's size, each with its runtime so far.
    #[serde(skip)]
    unfinished: Vec<(TraceJob, u64)>,
    #[serde(skip)]
    runtimes_us: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceJob {
    pub name: String,
    pub origin: Origin,
    pub submit: Instant,
    /// When it started on the real machine, if the file says.
    pub logged_start: Option<Instant>,
    pub tasks: u32,
    /// These four are for each task.
    pub cpus: MilliCpus,
    pub mem: Bytes,
    pub estimate: Option<Duration>,
    pub time_limit: Option<Duration>,
    pub max_running: Option<u32>,
    pub priority: i32,
    /// None, one for all its tasks, or one for each.
    pub uses: Box<[Curves]>,
    details: Option<Box<Details>>,
    /// Where the trace has its [`Runtimes`].
    runtimes: Range<u32>,
}

/// What a task uses, in equal steps of its run: thousandths of a CPU, and bytes. With no
/// step, it uses its whole request.
pub type Curves = Both<Vec<u64>>;

/// A job's: one for each task, or one for all of them.
#[derive(Clone, Copy, Debug)]
pub struct Runtimes<'a>(&'a [u64]);

impl Runtimes<'_> {
    pub fn of_task_us(self, task: u32) -> u64 {
        self.0[(task as usize).min(self.0.len() - 1)]
    }
}

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Told from the content if `None`.
    pub format: Option<Format>,
    pub decimal: Option<Decimal>,
    /// Whether it is for workers with GPUs.
    pub has_gpus: bool,
    pub swim: SwimModel,
    pub usage: UsageLayout,
}

#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("line {line}: {cause}")]
    Line { line: u64, cause: String },
    #[error("{0}")]
    File(String),
}

impl TraceError {
    fn at(line: Option<u64>, cause: String) -> Self {
        match line {
            Some(line) => Self::Line { line, cause },
            None => Self::File(cause),
        }
    }
}

impl Trace {
    /// Reads plain or gzipped text.
    pub fn read(source: impl Read, options: ReadOptions) -> Result<Self, TraceError> {
        let text = Text::open(source)?;
        let is_usage = options.usage.describes(text.opening());
        // Its jobs' names could pass for the header of another format.
        let export = csv::is_export(text.opening()).then_some(Format::Csv);
        let format = options.format.or(export).or(is_usage.then_some(Format::Usage));
        let format = format.map_or_else(|| Format::of(text.opening()), Ok)?;
        let mut builder = Builder::new(format);
        match format {
            Format::Tasks => tasks::read(text.lines(), &mut builder),
            Format::Swf => swf::read(text.lines(), &mut builder),
            Format::Sacct => sacct::read(text.lines(), &mut builder),
            Format::Swim => swim::read(text.lines(), options.swim, &mut builder),
            Format::Csv => csv::read(text, &options, &mut builder),
            Format::Usage => csv::read_usage(text, &options.usage, options.decimal, &mut builder),
        }?;
        builder.finish()
    }

    pub fn runtimes(&self, job: &TraceJob) -> Runtimes<'_> {
        Runtimes(&self.runtimes_us[job.runtimes.start as usize..job.runtimes.end as usize])
    }

    /// Each task's, in order.
    pub fn runtimes_us(&self, job: &TraceJob) -> impl Iterator<Item = u64> {
        let runtimes = self.runtimes(job);
        (0..job.tasks).map(move |task| runtimes.of_task_us(task))
    }

    /// Whether its tasks truly take longer than `cutoff` on average.
    pub fn is_long(&self, job: &TraceJob, cutoff: Duration) -> bool {
        u128::from(self.runtimes_us(job).sum::<u64>()) > cutoff.as_micros() * u128::from(job.tasks)
    }

    /// Whether it says what any job used.
    pub fn has_usage(&self) -> bool {
        self.jobs.iter().any(|job| !job.uses.is_empty())
    }

    pub fn has_deadlines(&self) -> bool {
        self.jobs.iter().any(|job| job.details().deadline.is_some())
    }

    /// All that was skipped or assumed, as sentences.
    pub fn remarks(&self) -> Vec<String> {
        let skipped = self.skipped.iter().map(|remark| format!("skipped {remark}"));
        let adjusted = self.adjusted.iter().map(|remark| format!("for {remark}"));
        skipped.chain(adjusted).chain(self.notes.iter().cloned()).collect()
    }

    /// The mean wait on the real machine in seconds, if the log gives every job's start.
    pub fn logged_wait(&self) -> Option<f64> {
        let waits =
            self.jobs.iter().map(|job| Some((job.logged_start? - job.submit).as_secs_f64()));
        Some(waits.sum::<Option<f64>>()? / self.jobs.len() as f64)
    }

    /// The size of the machine that the log is of. If it had to be worked out, a note says so.
    pub fn machine_cpus(&mut self) -> Option<u64> {
        self.stated_cpus.or_else(|| {
            let peak = self.peak_cpus()?;
            let s = if peak == 1 { "" } else { "s" };
            let note = "the most that the log shows in use at once; --cpus sets another size";
            self.notes.push(format!("the machine is taken to have {peak} CPU{s}, {note}"));
            Some(peak)
        })
    }

    /// `None` if the log gives no start times.
    fn peak_cpus(&self) -> Option<u64> {
        let mut changes = Vec::new();
        let ended = self.jobs.iter().map(|job| (job, self.runtimes(job).of_task_us(0)));
        for (job, runtime_us) in ended.chain(self.unfinished.iter().map(|(job, us)| (job, *us))) {
            let Some(Instant(start)) = job.logged_start else { continue };
            let cpus = i128::from(job.cpus.0) * i128::from(job.tasks);
            changes.extend([(start, cpus), (start + runtime_us, -cpus)]);
        }
        changes.sort_unstable();
        let in_use = changes.iter().scan(0, |total, (_, change)| {
            *total += change;
            Some(*total)
        });
        let widest = self.jobs.iter().map(|job| job.cpus.0).max()?;
        Some(u64::try_from(in_use.max()?).unwrap_or(u64::MAX).max(widest).div_ceil(1000))
    }
}

impl TraceJob {
    pub fn details(&self) -> &Details {
        self.details.as_deref().unwrap_or(&details::NONE)
    }

    pub(crate) fn curves_of(&self, task: u32) -> Option<&Curves> {
        self.uses.get(task as usize).or(self.uses.last())
    }

    /// One task of one CPU.
    fn new(name: impl Into<String>, submit: Instant) -> Self {
        Self {
            name: name.into(),
            origin: Origin::default(),
            submit,
            logged_start: None,
            tasks: 1,
            cpus: MilliCpus::ONE,
            mem: Bytes(0),
            estimate: None,
            time_limit: None,
            max_running: None,
            priority: 0,
            uses: Box::default(),
            details: None,
            runtimes: 0..0,
        }
    }
}
