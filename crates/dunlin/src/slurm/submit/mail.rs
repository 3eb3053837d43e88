//! `--mail-type`, as `--notify`.

use std::io::{self, IsTerminal};

use dunlin_api::Occasion::{self, End, Fail, Limit, Requeue, Start};
use dunlin_api::{NOTIFY_VARIABLE, Submission};

use super::options::SlurmJobOptions;
use crate::exit::warn;
use crate::slurm::variable;
use crate::submission::surroundings::add_notify_command;

/// A script that asks for mail still runs if there is no command to send it.
pub(super) fn subscribe(job: &mut Submission, options: &SlurmJobOptions) -> anyhow::Result<()> {
    let types = options.mail_type.as_deref().unwrap_or_default().to_uppercase();
    let occasions: Vec<_> = types.split(',').flat_map(occasions_of).copied().collect();
    if occasions.is_empty() {
        return Ok(());
    }
    // Whatever --export says.
    job.env.extend(variable(NOTIFY_VARIABLE).map(|command| (NOTIFY_VARIABLE.into(), command)));
    if add_notify_command(job)? {
        job.notify.extend(occasions);
        job.slurm.get_or_insert_default().mail_user = options.mail_user.clone();
    } else if !options.quiet && io::stderr().is_terminal() {
        // Workflow tools read both streams for the id.
        warn("--mail-type sends nothing until you set notify.command in your dunlin.toml");
    }
    Ok(())
}

fn occasions_of(mail_type: &str) -> &'static [Occasion] {
    match mail_type {
        "ALL" => &[Start, End, Fail, Requeue],
        "BEGIN" => &[Start],
        "END" => &[End],
        "FAIL" | "INVALID_DEPEND" => &[Fail],
        "REQUEUE" => &[Requeue],
        _ if mail_type.starts_with("TIME_LIMIT") => &[Limit],
        _ => &[],
    }
}
