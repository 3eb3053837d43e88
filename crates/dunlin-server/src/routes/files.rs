//! The routes that answer with a file.

use std::io::{self, SeekFrom};
use std::path::Path as FilePath;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Path, Query, State as Shared};
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use dunlin_api::{ApiError, ErrorKind, OutputQuery};
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio_util::io::ReaderStream;

use super::jobs::Target;
use crate::engine::Engine;
use crate::listening::caller::Caller;
use crate::rejection::Rejection;
use crate::state::State;

const CHUNK_BYTES: usize = 256 << 10;

/// What an attempt has written so far. For the owner and administrators.
#[utoipa::path(get, path = "/v1/jobs/{job}/output", params(Target, OutputQuery), responses((status = OK, description = "Success", content_type = "application/octet-stream")))]
pub(super) async fn output(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
    Path(Target { job }): Path<Target>,
    Query(query): Query<OutputQuery>,
) -> Result<Response, Rejection> {
    let job = job.parse()?;
    let locate = move |state: &State| {
        let job = state.find(&caller, job)?;
        caller.must_own(&job)?;
        state.output_file(&job, query)
    };
    Ok(match engine.read(locate).await? {
        None => as_bytes((query.offset, Body::empty())),
        Some(path) => {
            as_bytes(stream_file(&path, query.offset, query.last).await.map_err(|error| {
                ErrorKind::Storage.because(format!("cannot read {}: {error}", path.display()))
            })?)
        }
    })
}

/// The whole store as of one moment, as a SQLite file. For administrators.
#[utoipa::path(get, path = "/v1/backup", responses((status = OK, description = "Success", content_type = "application/octet-stream")))]
pub(super) async fn backup(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
) -> Result<Response, Rejection> {
    fn failed(error: impl std::fmt::Display) -> ApiError {
        ErrorKind::Storage.because(format!("cannot make a backup: {error:#}"))
    }
    caller.must_administer()?;
    let begin = |state: &State| {
        let dir = tempfile::tempdir_in(state.home.dir()).map_err(failed)?;
        let path = dir.path().join("backup.db");
        Ok((state.store.back_up(&path)?, path, dir))
    };
    let (rest, path, _dir) = engine.read(begin).await?;
    tokio::task::spawn_blocking(rest).await.map_err(failed)?.map_err(failed)?;
    Ok(as_bytes(stream_file(&path, 0, None).await.map_err(failed)?))
}

fn as_bytes((offset, body): (u64, Body)) -> Response {
    let offset = [(OutputQuery::OFFSET_HEADER, offset.to_string())];
    (
        [(CONTENT_TYPE, "application/octet-stream"), (X_CONTENT_TYPE_OPTIONS, "nosniff")],
        offset,
        body,
    )
        .into_response()
}

/// Up to the file's present end, so that the answer ends even if the task writes faster than it
/// is read. A file that is yet to be made is empty, and so is a device or a pipe. Returns where
/// it begins, too.
async fn stream_file(path: &FilePath, offset: u64, last: Option<u64>) -> io::Result<(u64, Body)> {
    let length = match tokio::fs::metadata(path).await {
        Ok(file) if file.is_file() && file.len() > offset => file.len(),
        Err(error)
            if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            return Err(error);
        }
        _ => return Ok((offset, Body::empty())),
    };
    let offset = offset.max(length.saturating_sub(last.unwrap_or(length)));
    let mut file = tokio::fs::File::open(path).await?;
    file.seek(SeekFrom::Start(offset)).await?;
    let chunk = CHUNK_BYTES.min((length - offset) as usize).max(1);
    Ok((offset, Body::from_stream(ReaderStream::with_capacity(file.take(length - offset), chunk))))
}
