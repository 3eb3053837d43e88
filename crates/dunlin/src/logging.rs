//! The logs of the server, workers and dispatchers, on standard error.

use dunlin_core::{LogFormat, LogLevel, LogSettings};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub(crate) fn start(LogSettings { format, level }: LogSettings) {
    let level = match level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    // At their own debug level, libraries would log statements with jobs' environments in them.
    let filter = Targets::new().with_default(level.min(Level::INFO)).with_target("dunlin", level);
    // A log on a full disk must not take the process down.
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
}
