//! `logs`.

use std::time::Duration;

use dunlin_api::{AttemptsQuery, Stream};

use crate::client::session::Session;
use crate::exit::warn;
use crate::flags::LogsOptions;
use crate::following::output::{Follower, Tap};
use crate::wording::endings::bad_ending;

pub(super) async fn logs(options: LogsOptions) -> anyhow::Result<()> {
    let mut session = Session::new()?;
    let mut job = session.job(options.job, Duration::ZERO).await?;
    let stream = if options.stderr { Stream::Stderr } else { Stream::Stdout };
    let follower = Follower::new(
        job.id,
        vec![Tap::new(stream, tokio::io::stdout())],
        options.task,
        !options.all_attempts,
    );
    if options.follow {
        job = follower.follow(&mut session, job).await?;
    } else if !follower.print(&mut session, &job).await? {
        let query = AttemptsQuery { task: options.task, ..AttemptsQuery::default() };
        let attempts = session.attempts(job.id, query).await?;
        if attempts.is_empty() {
            warn(&format!("nothing has run; `dunlin why {}` says why", job.id));
        } else if !options.stderr
            && attempts.iter().any(|attempt| attempt.ended.and(attempt.stderr.as_ref()).is_some())
        {
            warn("there is no standard output; try --stderr");
        }
    }
    // Someone who looks here for why it failed would otherwise find nothing.
    if job.failures.first().is_some_and(|failure| failure.ending.message.is_some()) {
        bad_ending(&job).inspect(|line| warn(line));
    }
    Ok(())
}
