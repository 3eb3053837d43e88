//! A simulated cluster's size, and how a trace's job is laid onto it.

use dunlin_core::{Bytes, MilliCpus, Resources};

use crate::trace::TraceJob;

/// The workers are all alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub workers: u32,
    pub cpus: MilliCpus,
    /// `None` is unlimited.
    pub mem: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fit {
    pub tasks: u32,
    pub request: Resources,
    pub is_gang: bool,
}

impl Size {
    pub const MAX_WORKERS: u32 = 1_000_000;

    pub fn total_cpus(self) -> f64 {
        f64::from(self.workers) * self.cpus.as_cpus()
    }

    /// A single task that is larger than a worker becomes a gang, of as few equal members as fit.
    /// `None` if the job could never run: no CPU is split, and nor are the tasks of an array.
    pub fn fit(self, job: &TraceJob) -> Option<Fit> {
        let mem = self.mem.map_or(0, |_| job.mem.0);
        let members =
            job.cpus.0.div_ceil(self.cpus.0).max(mem.div_ceil(self.capacity().mem.0.max(1)));
        let request = Resources {
            cpus: MilliCpus((job.cpus.0 / members).max(1)),
            mem: Bytes(mem / members),
            ..Resources::default()
        };
        let is_gang = members > 1;
        let tasks = if is_gang { u32::try_from(members).ok()? } else { job.tasks };
        let can_run = request.fits_in(&self.capacity())
            && (!is_gang
                || job.tasks == 1
                    && members <= job.cpus.0.div_ceil(1000)
                    && members <= self.slots(&request));
        can_run.then_some(Fit { tasks, request, is_gang })
    }

    /// How many tasks like this the cluster runs at once.
    pub fn slots(self, request: &Resources) -> u64 {
        request.times_in(&self.capacity()).saturating_mul(self.workers.into())
    }

    pub(super) fn capacity(self) -> Resources {
        Resources { cpus: self.cpus, mem: self.mem.unwrap_or_default(), ..Resources::default() }
    }
}
