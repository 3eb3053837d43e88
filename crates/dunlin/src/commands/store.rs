//! `store`.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Subcommand;
use dunlin_core::Bytes;

use super::daemons::StoreOption;
use crate::client::locate;
use crate::client::locate::parse_store;
use crate::client::session::Session;
use crate::exit::{BadInput, warn};
use crate::runtime::block_on;

#[derive(Debug, Subcommand)]
pub(crate) enum StoreCommand {
    /// Save the running server's store, of either kind, to a new file. Output is not in it
    Backup { file: PathBuf },
    /// Fill a store that has never had a job from a backup
    Restore {
        file: PathBuf,
        #[command(flatten)]
        store: StoreOption,
    },
    /// Copy this home's SQLite store into an empty PostgreSQL database. Stop the server first
    Copy {
        /// Such as postgres://USER@HOST/DATABASE
        url: String,
    },
}

pub(super) fn run(command: StoreCommand) -> anyhow::Result<()> {
    match command {
        StoreCommand::Backup { file } => {
            let size = block_on(back_up(&file))
                .with_context(|| format!("cannot back up to {}", file.display()))?;
            warn(&format!(
                "saved {size}; it holds the jobs' environments and the cluster's key, so keep it private"
            ));
        }
        StoreCommand::Restore { file, store } => {
            let url = store.settings(&[])?.server.store;
            let jobs = dunlin_server::restore_store(&locate::home()?, &file, url.as_deref())?;
            warn(&format!("restored the store; jobs in it: {jobs}"));
        }
        StoreCommand::Copy { url } => {
            let jobs = dunlin_server::copy_store(&locate::home()?, &parse_store(url)?)?;
            warn(&format!(
                "copied the store; jobs in it: {jobs}. From now on give `dunlin server` this --store"
            ));
        }
    }
    Ok(())
}

/// The file appears whole, or not at all.
async fn back_up(path: &Path) -> anyhow::Result<Bytes> {
    let create = || {
        ensure!(!path.exists(), "it exists already");
        let dir = std::path::absolute(path)?.parent().context("it is no file")?.to_owned();
        ensure!(dir.is_dir(), "there is no directory {}", dir.display());
        Ok(tempfile::NamedTempFile::new_in(dir)?)
    };
    let mut file = create().context(BadInput)?;
    let mut session = Session::new()?;
    let written = session.call(async |client| {
        let mut download = client.backup().await?;
        let mut written = file.rewind().and_then(|()| file.as_file().set_len(0));
        while written.is_ok()
            && let Some(chunk) = download.next_chunk().await?
        {
            written = file.write_all(&chunk);
        }
        Ok(written)
    });
    written.await??;
    file.as_file().sync_all()?;
    Ok(Bytes(file.persist_noclobber(path)?.metadata()?.len()))
}
