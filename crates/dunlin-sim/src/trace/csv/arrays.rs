//! Putting the rows of an array together as one job, wherever they are in the file.

use std::collections::HashMap;
use std::time::Duration;

use dunlin_core::{Instant, MAX_TASKS};

use crate::trace::builder::Builder;
use crate::trace::field::quoted;
use crate::trace::{Curves, Details, TraceError, TraceJob};

/// From the first row of an array on, every job waits here, so that they stay in the file's order.
#[derive(Default)]
pub(super) struct Arrays {
    /// Each with its first line, and its tasks' runtimes and use.
    jobs: Vec<(u64, TraceJob, Vec<u64>, Vec<Curves>)>,
    places: HashMap<String, usize>,
}

impl Arrays {
    pub(super) fn waiting(&self) -> u64 {
        self.jobs.len() as u64
    }

    pub(super) fn add(
        &mut self,
        line: u64,
        array: Option<&str>,
        (mut job, runtime): (TraceJob, Duration),
        builder: &mut Builder,
    ) -> Result<(), TraceError> {
        let (runtime_us, at_line) =
            (runtime.as_micros() as u64, |cause| TraceError::Line { line, cause });
        let curves = std::mem::take(&mut job.uses).into_iter().next().unwrap_or_default();
        if let Some(array) = array {
            if job.tasks != 1 {
                return Err(at_line("a row of an array is one task; leave tasks empty".into()));
            }
            job.name = array.into();
            let place = *self.places.entry(array.into()).or_insert(self.jobs.len());
            if let Some((first_line, whole, runtimes, uses)) = self.jobs.get_mut(place) {
                runtimes.push(runtime_us);
                uses.push(curves);
                return join(whole, job, *first_line).map_err(at_line);
            }
        }
        builder.check_room(line, self.jobs.len())?;
        self.jobs.push((line, job, vec![runtime_us], vec![curves]));
        if self.places.is_empty() { self.flush(builder) } else { Ok(()) }
    }

    pub(super) fn flush(&mut self, builder: &mut Builder) -> Result<(), TraceError> {
        self.jobs.drain(..).try_for_each(|(line, mut job, mut own, uses)| {
            if uses.iter().any(|curves| *curves != Default::default()) {
                job.uses = uses.into();
            }
            builder.add(line, |runtimes| {
                runtimes.append(&mut own);
                Ok(job)
            })
        })
    }
}

fn join(whole: &mut TraceJob, task: TraceJob, first_line: u64) -> Result<(), String> {
    let asked = |job: &TraceJob| {
        let Details { gpus, is_gang, is_preemptible, deadline, .. } = *job.details();
        let TraceJob { submit, cpus, mem, estimate, time_limit, priority, origin, .. } = *job;
        (
            submit,
            cpus,
            mem,
            gpus,
            estimate,
            time_limit,
            priority,
            origin.user,
            [is_gang, is_preemptible],
            deadline,
        )
    };
    if asked(whole) != asked(&task) {
        let array = quoted(&whole.name);
        return Err(format!(
            "the rows of array {array} must share their submit time, user and request, but this differs from line {first_line}"
        ));
    } else if whole.tasks == MAX_TASKS {
        return Err(format!("an array can have at most {MAX_TASKS} tasks"));
    }
    whole.tasks += 1;
    if let Some(details) = &mut whole.details {
        let Details { start, finish, .. } = *task.details();
        details.start = details.start.into_iter().chain(start).min();
        details.finish = details.finish.zip(finish).map(|(a, b)| Instant::max(a, b));
    }
    Ok(())
}
