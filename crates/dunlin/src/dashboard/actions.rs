//! What the page's script asks for beside pages. The server decides who may.

use axum::extract::{Path, Query};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use dunlin_api::{OutputQuery, Retry};
use dunlin_core::JobId;

use super::gate::Visit;
use super::problem::Problem;

/// As much as the page keeps.
const TAIL_BYTES: u64 = 200_000;

pub(super) async fn cancel(mut visit: Visit, Path(job): Path<JobId>) -> Result<String, Problem> {
    let job = visit.client.cancel(job.into()).await?;
    Ok(match job.ended {
        Some(_) => format!("Job {} has ended: {}.", job.id, job.state),
        None => format!("Job {} is told to end.", job.id),
    })
}

pub(super) async fn retry(mut visit: Visit, Path(job): Path<JobId>) -> Result<String, Problem> {
    visit.client.retry(job.into(), Retry { time_limit: None }).await?;
    Ok(format!("Job {job} is queued again."))
}

pub(super) async fn output(
    mut visit: Visit,
    Path(job): Path<JobId>,
    Query(query): Query<OutputQuery>,
) -> Result<impl IntoResponse, Problem> {
    let mut download =
        visit.client.output(job, OutputQuery { last: Some(TAIL_BYTES), ..query }).await?;
    let mut bytes = Vec::new();
    while let Some(chunk) = download.next_chunk().await? {
        bytes.extend(chunk);
    }
    let offset =
        [(OutputQuery::OFFSET_HEADER, download.offset.unwrap_or(query.offset).to_string())];
    Ok(([(CONTENT_TYPE, "application/octet-stream")], offset, bytes))
}
