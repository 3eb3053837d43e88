//! What a new submission must keep to.

use dunlin_core::net::Rate;
use dunlin_core::{Bytes, Credits, Digest, Features};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{Submission, text_of};
use crate::{ApiError, ErrorKind, NOTIFY_VARIABLE};

const MAX_COMMAND_BYTES: usize = 2 << 20;
const MAX_BYTES_BESIDE_LINES: usize = 16 << 20;
const MAX_LABEL_BYTES: usize = 4096;
const MAX_DEPENDENCIES: usize = 100_000;
const MAX_NAMED_RESOURCES: usize = 64;
const MAX_FEATURE_BYTES: usize = 128;
const MAX_RETRIES: u32 = 100;
/// All their hosts must fit in one variable.
const MAX_GANG: u32 = 2000;

macro_rules! require {
    ($condition:expr, $($complaint:tt)*) => {
        if !$condition {
            return Err(ErrorKind::Invalid.because(format!($($complaint)*)));
        }
    };
}

impl Submission {
    /// Linux passes no argument or variable past 128K, and a line's variable needs a name too.
    pub const MAX_ARGUMENT_BYTES: usize = (128 << 10) - 16;
    pub const MAX_LINES: usize = 2_000_000;
    /// As in Slurm.
    pub const MAX_SCRIPT_BYTES: usize = 4 << 20;

    /// Checks a new submission, and moves its lines out, leaving the array that numbers them.
    /// The rules here may tighten, since a stored submission never passes through them again.
    pub fn accept(&mut self) -> Result<Vec<String>, ApiError> {
        self.check_options()?;
        self.check_text()?;
        self.check_features()?;
        self.check_gang()?;
        self.check_gpus()?;
        self.check_interactive()?;
        self.check_notify()?;
        self.check_expansion()?;
        self.accept_batch()?;
        for jobs in [&mut self.after, &mut self.after_any] {
            jobs.sort_unstable();
            jobs.dedup();
        }
        let Some(lines) = self.lines.take() else { return Ok(Vec::new()) };
        require!(self.array.is_none(), "a job has an array or lines, not both");
        require!(!lines.is_empty(), "there is no line to make a task of");
        require!(
            lines.len() <= Self::MAX_LINES,
            "a job can have at most {} lines",
            Self::MAX_LINES
        );
        for (line, number) in lines.iter().zip(1..) {
            check_string(
                line,
                Self::MAX_ARGUMENT_BYTES,
                format_args!("the line of task {number}"),
            )?;
        }
        self.array = Some(format!("1-{}", lines.len()));
        Ok(lines)
    }

    /// Call it on JSON before that is parsed, which can take fifty times its size in memory.
    pub fn check_bulk(json: &[u8]) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Bulk<'a> {
            #[serde(borrow)]
            lines: Option<&'a RawValue>,
        }
        if json.len() <= MAX_BYTES_BESIDE_LINES {
            return Ok(());
        }
        let malformed = |error| ErrorKind::Invalid.because(error);
        let lines = serde_json::from_slice::<Bulk>(json)
            .map_err(malformed)?
            .lines
            .map_or("[]", RawValue::get);
        require!(
            json.len() - lines.len() <= MAX_BYTES_BESIDE_LINES,
            "apart from its lines, the request is past the limit of 16M"
        );
        let count = serde_json::from_str::<Vec<IgnoredAny>>(lines).map_err(malformed)?.len();
        require!(count <= Self::MAX_LINES, "a job can have at most {} lines", Self::MAX_LINES);
        Ok(())
    }

    fn accept_batch(&mut self) -> Result<(), ApiError> {
        let Some(batch) = &mut self.slurm else { return Ok(()) };
        require!(
            self.lines.is_none() && !self.gang,
            "a job from sbatch has no lines, and is no gang"
        );
        for label in
            [&batch.partition, &batch.account, &batch.qos, &batch.comment, &batch.mail_user]
                .into_iter()
                .flatten()
        {
            check_string(
                label,
                MAX_LABEL_BYTES,
                format_args!("a partition, account, QOS, comment or mail address"),
            )?;
        }
        let name = self.name.as_ref().map_or(0, String::len);
        for pattern in self.output.iter().chain(&self.error) {
            let names = pattern
                .split('%')
                .filter(|it| it.trim_start_matches(char::is_numeric).starts_with('x'));
            require!(
                names.count() * name <= MAX_LABEL_BYTES,
                "with the job's name for each %x, the file's would be past 4K"
            );
        }
        if let Some(script) = &batch.script {
            check_string(script, Self::MAX_SCRIPT_BYTES, format_args!("the script"))?;
            require!(script.starts_with("#!"), "the script must start with #! and its interpreter");
        }
        batch.digest =
            batch.script.as_ref().map(|it| format!("{:016x}", Digest::default().text(it).finish()));
        Ok(())
    }

    /// The worker fills the placeholders in, with its own memory.
    fn check_expansion(&self) -> Result<(), ApiError> {
        let templates = self.command.iter().chain(&self.output).chain(&self.error);
        let places: usize = templates.map(|template| template.matches("{}").count()).sum();
        let longest = self.lines.iter().flatten().map(String::len).max().unwrap_or(0);
        require!(
            places * longest <= MAX_COMMAND_BYTES,
            "with its longest line for each {{}}, the command would be past 2M"
        );
        Ok(())
    }

    fn check_options(&self) -> Result<(), ApiError> {
        if let Some(field) = self.unknown.keys().next() {
            let version = env!("CARGO_PKG_VERSION");
            require!(false, "this server, Dunlin {version}, knows no job option {field:?}");
        }
        require!(self.command.first().is_some_and(|c| !c.is_empty()), "there is no command");
        require!(self.cwd.starts_with('/'), "cwd {:?} is not an absolute path", self.cwd);
        require!(self.umask.is_none_or(|umask| umask <= 0o777), "the umask is past 0o777");
        require!(
            self.mem.is_none_or(|mem| (1 << 20..=Bytes::MAX.0).contains(&mem)),
            "memory must be from 1M to 1024P; leave it out for no limit"
        );
        require!(self.send.max(self.receive) <= Some(Rate::MAX), "a rate is at most {}", Rate::MAX);
        require!(self.max_price.is_none() || self.deadline.is_some(), "max_price needs a deadline");
        require!(
            self.max_price.is_none_or(|price| Credits::from_f64(price).is_some()),
            "max_price must be from 0 to {}",
            Credits::MAX
        );
        require!(
            !self.hold || self.deadline.is_none(),
            "a job that is held can't be promised a deadline"
        );
        require!(self.max_running != Some(0), "at least one task must be allowed to run");
        require!(self.retries <= MAX_RETRIES, "a task can be retried at most {MAX_RETRIES} times");
        require!(
            self.after.len() + self.after_any.len() <= MAX_DEPENDENCIES,
            "a job can wait for at most {MAX_DEPENDENCIES} others"
        );
        require!(
            self.resources.len().max(self.on.len()) <= MAX_NAMED_RESOURCES,
            "a job can ask for at most {MAX_NAMED_RESOURCES} named resources, and as many labels"
        );
        require!(
            self.signal.as_ref().is_none_or(|signal| Some(signal.before) < self.time_limit),
            "a signal before the time limit needs a limit that is longer than its notice"
        );
        Ok(())
    }

    fn check_gpus(&self) -> Result<(), ApiError> {
        require!(
            self.gpus > Some(0)
                || !(self.preemptible || self.gpu_model.is_some() || self.gpu_mem.is_some()),
            "a model of GPU, its memory and --preemptible are for a job with --gpus"
        );
        require!(
            self.gpu_mem.is_none_or(|mem| (1..=Bytes::MAX.0).contains(&mem)),
            "a GPU's memory must be from 1B to 1024P"
        );
        if let Some(model) = &self.gpu_model {
            check_string(model, MAX_FEATURE_BYTES, format_args!("the model of GPU"))?;
            require!(
                model.contains(char::is_alphanumeric),
                "{model:?} is no model of GPU, such as a100"
            );
        }
        require!(
            !(self.preemptible && self.no_requeue),
            "a preemptible job must be able to run again, so it takes no --no-requeue"
        );
        Ok(())
    }

    fn check_interactive(&self) -> Result<(), ApiError> {
        let is_many = self.array.is_some() || self.lines.is_some() || self.gang;
        require!(
            !((self.interactive || self.terminal.is_some()) && (is_many || self.preemptible)),
            "an interactive job has one task, and is not preemptible"
        );
        require!(
            self.terminal.is_none()
                || self.retries == 0 && self.output.is_none() && self.error.is_none(),
            "a job on a terminal runs once, and has no files for its output"
        );
        Ok(())
    }

    fn check_notify(&self) -> Result<(), ApiError> {
        require!(
            self.notify.is_empty()
                || self.env.get(NOTIFY_VARIABLE).is_some_and(|it| !it.trim().is_empty()),
            "there is no command to notify you with; put one in the job's {NOTIFY_VARIABLE} variable"
        );
        Ok(())
    }

    fn check_gang(&self) -> Result<(), ApiError> {
        if self.gang {
            let array = self.task_numbers()?;
            let tasks = self.lines.as_ref().map_or(array.tasks() as usize, Vec::len);
            require!(tasks <= MAX_GANG as usize, "a gang can have at most {MAX_GANG} tasks");
            require!(
                self.max_running.or(array.max_running).or(self.max_fails).is_none(),
                "a gang's tasks all run at once and fail together, so it takes no limit on either"
            );
        }
        Ok(())
    }

    fn check_features(&self) -> Result<(), ApiError> {
        require!(
            self.features.len() <= Features::MAX,
            "a job can have at most {} features",
            Features::MAX
        );
        for (name, value) in &self.features {
            check_string(name, MAX_FEATURE_BYTES, format_args!("a feature's name"))?;
            let text = text_of(value);
            require!(
                !name.is_empty() && !text.is_empty() && (value.is_number() || value.is_string()),
                "feature {name:?} needs a name, and a number or a word for its value"
            );
            check_string(&text, MAX_FEATURE_BYTES, format_args!("feature {name:?}"))?;
        }
        Ok(())
    }

    fn check_text(&self) -> Result<(), ApiError> {
        let mut total = 0;
        for (argument, index) in self.command.iter().zip(0..) {
            check_string(argument, Self::MAX_ARGUMENT_BYTES, format_args!("argument {index}"))?;
            total += argument.len() + 1;
        }
        for (name, value) in &self.env {
            require!(
                !name.is_empty() && !name.contains(['=', '\0']),
                "{name:?} can't name a variable"
            );
            check_string(value, Self::MAX_ARGUMENT_BYTES, format_args!("variable {name:?}"))?;
            total += name.len() + value.len() + 2;
        }
        require!(total <= MAX_COMMAND_BYTES, "the command and environment together are past 2M");

        check_string(&self.cwd, MAX_LABEL_BYTES, format_args!("cwd"))?;
        let labels = [
            ("output", &self.output),
            ("error", &self.error),
            ("name", &self.name),
            ("class", &self.class),
            ("key", &self.key),
        ];
        for (field, text) in labels.into_iter().filter_map(|(f, text)| Some((f, text.as_ref()?))) {
            require!(!text.is_empty(), "{field} is empty");
            check_string(text, MAX_LABEL_BYTES, format_args!("{field}"))?;
        }
        for text in self.on.iter().flat_map(|(name, value)| [name, value]) {
            check_string(text, MAX_LABEL_BYTES, format_args!("a label"))?;
        }
        for path in self.output.iter().chain(&self.error) {
            require!(
                !["/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/"]
                    .iter()
                    .any(|own| path.starts_with(own)),
                "{path} would be the worker's, not yours; name a file, or leave it out and read the output with `dunlin logs`"
            );
        }
        self.array.iter().chain(self.resources.keys()).try_for_each(|text| {
            check_string(
                text,
                Self::MAX_ARGUMENT_BYTES,
                format_args!("the array or a resource's name"),
            )
        })
    }
}

fn check_string(text: &str, most: usize, what: std::fmt::Arguments) -> Result<(), ApiError> {
    require!(text.len() <= most, "{what} has {} bytes; the most is {most}", text.len());
    require!(!text.contains('\0'), "{what} holds a NUL character, which no command can be given");
    Ok(())
}
