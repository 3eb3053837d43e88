//! The routes about jobs.

use axum::extract::{Path, Query, State as Shared};
use axum::{Extension, Json};
use dunlin_api::{
    Attempt, AttemptsQuery, Credits, Interrupt, Job, JobQuery, JobRef, ListQuery, Quote, Retry,
    Submission, TasksPage, TasksQuery, TimeLimit, Why, checked_duration,
};
use dunlin_core::JobId;
use serde::Deserialize;
use utoipa::IntoParams;

use super::Reply;
use super::waiting::Watch;
use crate::engine::Engine;
use crate::listening::caller::Caller;
use crate::posts::Post;
use crate::state::{Fault, State};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct Target {
    /// An id, or `last` for the caller's latest.
    pub(super) job: String,
}

/// Submit a job. The answer comes once it is on disk. With a `key`, it is safe to repeat.
#[utoipa::path(post, path = "/v1/jobs", params(JobQuery), responses((status = OK, description = "Success", body = Job)))]
pub(super) async fn submit(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
    Query(query): Query<JobQuery>,
    Json(mut submission): Json<Submission>,
) -> Reply<Job> {
    let (lines, watch) = (submission.accept()?, Watch::begin(&engine, query)?);
    let command = submission.command.clone();
    let show = move |state: &State, id| state.show_submitted(id, &command);
    let job = engine.write(move |state| state.submit(&caller, submission, &lines), show).await?;
    // The job is on disk, so whatever befalls the wait, the answer must say so.
    let later = watch.until_end(&job).await.unwrap_or_default();
    Ok(Json(later.map(|later| Job { notes: job.notes.clone(), ..later }).unwrap_or(job)))
}

/// The deadlines that a job could be promised, and their prices.
#[utoipa::path(post, path = "/v1/quote", responses((status = OK, description = "Success", body = Quote)))]
pub(super) async fn quote(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
    Json(mut submission): Json<Submission>,
) -> Reply<Quote> {
    let has_lines = !submission.accept()?.is_empty();
    Ok(Json(engine.read(move |state| state.quote(&caller.user, &submission, has_lines)).await?))
}

/// The caller's balance.
#[utoipa::path(get, path = "/v1/credits", responses((status = OK, description = "Success", body = Credits)))]
pub(super) async fn credits(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
) -> Reply<Credits> {
    Ok(Json(engine.read(move |state| Ok(state.credits(&caller.user))).await?))
}

/// A page of at most 1,000 jobs. For the next, give the last one's id as `before`.
#[utoipa::path(get, path = "/v1/jobs", params(ListQuery), responses((status = OK, description = "Success", body = Vec<Job>)))]
pub(super) async fn list(
    Shared(engine): Shared<Engine>,
    Query(query): Query<ListQuery>,
) -> Reply<Vec<Job>> {
    Ok(Json(engine.read(move |state| state.list(query)).await?))
}

/// A page of tasks, by job. Unless `since` is given, only those that have not ended.
#[utoipa::path(get, path = "/v1/tasks", params(TasksQuery), responses((status = OK, description = "Success", body = TasksPage)))]
pub(super) async fn tasks(
    Shared(engine): Shared<Engine>,
    Query(query): Query<TasksQuery>,
) -> Reply<TasksPage> {
    Ok(Json(engine.read(move |state| state.tasks(&query)).await?))
}

/// One job.
#[utoipa::path(get, path = "/v1/jobs/{job}", params(Target, JobQuery), responses((status = OK, description = "Success", body = Job)))]
pub(super) async fn show(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
    Path(Target { job }): Path<Target>,
    Query(query): Query<JobQuery>,
) -> Reply<Job> {
    let (job, watch): (JobRef, _) = (job.parse()?, Watch::begin(&engine, query)?);
    let show = move |state: &State| {
        let row = state.find(&caller, job)?;
        // The server hears of the end of every job, but a dispatcher only of its own.
        if state.post == Post::Dispatcher && row.progress.ended.is_none() {
            state.must_keep(&row)?;
        }
        state.view(row)
    };
    let job = engine.read(show).await?;
    Ok(Json(watch.until_end(&job).await?.unwrap_or(job)))
}

/// What a job waits for, and what would help.
#[utoipa::path(get, path = "/v1/jobs/{job}/why", params(Target), responses((status = OK, description = "Success", body = Why)))]
pub(super) async fn why(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
    Path(Target { job }): Path<Target>,
) -> Reply<Why> {
    let job = job.parse()?;
    Ok(Json(engine.read(move |state| state.why(state.find(&caller, job)?)).await?))
}

/// The attempts of at most 1,000 of a job's tasks. Page by `from_index`.
#[utoipa::path(get, path = "/v1/jobs/{job}/attempts", params(Target, AttemptsQuery), responses((status = OK, description = "Success", body = Vec<Attempt>)))]
pub(super) async fn attempts(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
    Path(Target { job }): Path<Target>,
    Query(query): Query<AttemptsQuery>,
) -> Reply<Vec<Attempt>> {
    let job = job.parse()?;
    Ok(Json(engine.read(move |state| state.attempts(&state.find(&caller, job)?, query)).await?))
}

/// End a job. Like every change, it is for the owner and administrators.
#[utoipa::path(post, path = "/v1/jobs/{job}/cancel", params(Target), responses((status = OK, description = "Success", body = Job)))]
pub(super) async fn cancel(
    engine: Shared<Engine>,
    caller: Extension<Caller>,
    job: Path<Target>,
) -> Reply<Job> {
    act(engine, caller, job, State::cancel).await
}

/// Cancel, requeue or signal some or all of its tasks.
#[utoipa::path(post, path = "/v1/jobs/{job}/interrupt", params(Target), responses((status = OK, description = "Success", body = Job)))]
pub(super) async fn interrupt(
    engine: Shared<Engine>,
    caller: Extension<Caller>,
    job: Path<Target>,
    Json(body): Json<Interrupt>,
) -> Reply<Job> {
    act(engine, caller, job, |state, caller, job| state.interrupt(caller, job, body)).await
}

/// Run its failed and cancelled tasks again.
#[utoipa::path(post, path = "/v1/jobs/{job}/retry", params(Target), request_body = Option<Retry>, responses((status = OK, description = "Success", body = Job)))]
pub(super) async fn retry(
    engine: Shared<Engine>,
    caller: Extension<Caller>,
    job: Path<Target>,
    body: Option<Json<Retry>>,
) -> Reply<Job> {
    let time_limit = body
        .and_then(|body| body.time_limit)
        .map(|limit| checked_duration(limit, "the time limit"))
        .transpose()?;
    act(engine, caller, job, move |state, caller, job| state.retry(caller, job, time_limit)).await
}

/// Freeze its tasks, and start no more.
#[utoipa::path(post, path = "/v1/jobs/{job}/suspend", params(Target), responses((status = OK, description = "Success", body = Job)))]
pub(super) async fn suspend(
    engine: Shared<Engine>,
    caller: Extension<Caller>,
    job: Path<Target>,
) -> Reply<Job> {
    act(engine, caller, job, |state, caller, job| state.set_suspended(caller, job, true)).await
}

/// Thaw a suspended job.
#[utoipa::path(post, path = "/v1/jobs/{job}/resume", params(Target), responses((status = OK, description = "Success", body = Job)))]
pub(super) async fn resume(
    engine: Shared<Engine>,
    caller: Extension<Caller>,
    job: Path<Target>,
) -> Reply<Job> {
    act(engine, caller, job, |state, caller, job| state.set_suspended(caller, job, false)).await
}

/// Raise its time limit.
#[utoipa::path(put, path = "/v1/jobs/{job}/time-limit", params(Target), responses((status = OK, description = "Success", body = Job)))]
pub(super) async fn extend(
    engine: Shared<Engine>,
    caller: Extension<Caller>,
    job: Path<Target>,
    Json(body): Json<TimeLimit>,
) -> Reply<Job> {
    let time_limit = checked_duration(body.time_limit, "the time limit")?;
    act(engine, caller, job, move |state, caller, job| state.extend(caller, job, time_limit)).await
}

async fn act(
    Shared(engine): Shared<Engine>,
    Extension(caller): Extension<Caller>,
    Path(Target { job }): Path<Target>,
    action: impl FnOnce(&mut State, &Caller, JobRef) -> Result<JobId, Fault> + Send + 'static,
) -> Reply<Job> {
    let job = job.parse()?;
    Ok(Json(engine.write(move |state| action(state, &caller, job), State::show).await?))
}
