//! `wait`.

use std::process::ExitCode;
use std::time::Duration;

use dunlin_api::Job;
use dunlin_core::{JobId, JobState};

use crate::client::selection::resolve;
use crate::client::session::Session;
use crate::exit::{FAILED, warn};
use crate::flags::ManyJobs;
use crate::following::progress::Progress;
use crate::print::print_json;
use crate::wording::endings::bad_ending;

pub(super) async fn wait(ManyJobs { jobs, format }: ManyJobs) -> anyhow::Result<ExitCode> {
    let mut session = Session::new()?;
    let ids = resolve(&jobs, &mut session).await?;
    // Better to hear of a mistyped id now than after the jobs before it.
    if let [_, .., last] = ids[..] {
        session.job(last, Duration::ZERO).await?;
    }
    session.begin_following();

    let (mut progress, mut ended, mut all_succeeded) = (Progress::new(), Vec::new(), true);
    for (id, place) in ids.iter().zip(1..) {
        let prefix =
            if ids.len() > 1 { format!("[{place} of {}] ", ids.len()) } else { String::new() };
        let job = until_ended(&mut session, *id, &mut progress, &prefix).await?;
        if let Some(line) = bad_ending(&job) {
            progress.clear();
            warn(&line);
        }
        all_succeeded &= job.state == JobState::Succeeded;
        ended.extend(format.json.then_some(job));
    }
    drop(progress);
    if format.json {
        print_json(&ended)?;
    }
    Ok(if all_succeeded { ExitCode::SUCCESS } else { FAILED.into() })
}

async fn until_ended(
    session: &mut Session,
    id: JobId,
    progress: &mut Progress,
    prefix: &str,
) -> anyhow::Result<Job> {
    // The end is heard at once either way. This is only how often the bar moves.
    let pause = Duration::from_millis(if Progress::is_visible() { 200 } else { 2000 });
    loop {
        let job = session.job(id, pause).await?;
        if job.state.has_ended() {
            return Ok(job);
        }
        progress.mention_trouble(&job);
        progress.draw(session, &job, prefix).await?;
    }
}
