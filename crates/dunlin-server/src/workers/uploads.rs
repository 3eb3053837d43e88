//! Taking in the output of attempts on other machines.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use dunlin_api::protocol::wire;
use dunlin_api::{ErrorKind, Stream, disk};
use dunlin_core::AttemptId;
use tonic::{Code, Status};

use crate::engine::Engine;
use crate::rejection::as_status;
use crate::state::State;

/// Past `server.output`, for the line that says so.
const NOTICE_BYTES: u64 = 16 << 10;

pub(crate) async fn receive(
    engine: &Engine,
    mut chunk: wire::Chunk,
) -> Result<wire::Uploaded, Status> {
    let attempt: AttemptId = chunk.attempt.ok_or(Status::invalid_argument("no attempt"))?.into();
    let stream = if chunk.of_stderr { Stream::Stderr } else { Stream::Stdout };
    let (identity, end) =
        (std::mem::take(&mut chunk.identity), chunk.offset.saturating_add(chunk.data.len() as u64));
    let locate = move |state: &State| {
        if !state.store.is_granted_to(&identity, attempt)? {
            return Err(ErrorKind::NotFound.because("that attempt is not this worker's").into());
        }
        if end > state.settings.server.output.0 + NOTICE_BYTES {
            return Err(ErrorKind::Invalid.because("it is past server.output").into());
        }
        Ok(state.home.output(attempt, state.job(attempt.job)?.numbers.number(attempt.task), stream))
    };
    let path = engine.read(locate).await.map_err(as_status)?;
    let written = tokio::task::spawn_blocking(move || {
        write(&path, &chunk).map_err(|error| {
            let is_full =
                matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
            let code = if is_full { Code::ResourceExhausted } else { Code::Aborted };
            Status::new(code, format!("the server cannot write {}: {error}", path.display()))
        })
    });
    Ok(wire::Uploaded {
        length: written.await.map_err(|error| Status::unavailable(error.to_string()))??,
    })
}

/// Returns the file's length. A chunk that would leave a gap is passed over.
fn write(path: &Path, chunk: &wire::Chunk) -> io::Result<u64> {
    let dir = path.parent().unwrap_or(path);
    std::fs::create_dir_all(dir)?;
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    let length = file.metadata()?.len();
    if let Some(new) =
        length.checked_sub(chunk.offset).and_then(|known| chunk.data.get(known as usize..))
    {
        disk::check_headroom(&file)?;
        file.write_all_at(new, length)?;
    }
    if chunk.is_last {
        file.sync_data()?;
        File::open(dir)?.sync_all()?;
    }
    Ok(file.metadata()?.len())
}
