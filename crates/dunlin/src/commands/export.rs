//! `export`.

use std::io;

use anyhow::Context;

use crate::client::session::Session;
use crate::exit::warn;
use crate::flags::Period;
use crate::history::{self, Purpose};

pub(super) async fn export(period: Period, anonymise: bool) -> anyhow::Result<()> {
    let purpose = if anonymise { Purpose::AnonymousExport } else { Purpose::Export };
    let written = history::write(&mut Session::new()?, period.start(), purpose, io::stdout())
        .await
        .context("cannot export the history")?;
    if written.rows == 0 {
        warn("no task of a job from that period has ended; --since goes further back");
    }
    Ok(())
}
