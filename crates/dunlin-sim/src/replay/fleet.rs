//! A simulated cluster's workers, and how a trace's job is laid onto them.

use dunlin_core::{Affinity, Bytes, MilliCpus, Named, Resources};

use crate::trace::TraceJob;

/// Of a cluster whose workers are all alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub workers: u32,
    pub cpus: MilliCpus,
    /// `None` is unlimited.
    pub mem: Option<Bytes>,
    pub gpus: u16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fleet {
    pub workers: u32,
    /// Each worker is like the next of these, round and round. A memory of zero is unlimited.
    models: Vec<Resources>,
    /// Whether they are a live cluster's. If not, jobs need no named resources or labels, and GPUs
    /// only if the workers have any.
    is_copied: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fit {
    pub tasks: u32,
    pub request: Resources,
    pub is_gang: bool,
}

impl Size {
    pub const MAX_WORKERS: u32 = 1_000_000;
}

impl From<Size> for Fleet {
    fn from(Size { workers, cpus, mem, gpus }: Size) -> Self {
        let model = Resources {
            cpus,
            mem: mem.unwrap_or_default(),
            gpus: gpus.into(),
            ..Resources::default()
        };
        Self { workers, models: vec![model], is_copied: false }
    }
}

impl Fleet {
    /// `None` if there is no worker.
    pub fn copy_of(workers: Vec<Resources>) -> Option<Self> {
        let count = u32::try_from(workers.len()).ok().filter(|count| *count > 0)?;
        Some(Self { workers: count, models: workers, is_copied: true })
    }

    pub fn set_cpus(&mut self, cpus: MilliCpus) {
        self.models.iter_mut().for_each(|model| model.cpus = cpus);
    }

    pub fn set_mem(&mut self, mem: Bytes) {
        self.models.iter_mut().for_each(|model| model.mem = mem);
    }

    pub fn set_gpu_reserve(&mut self, reserve: u16) {
        self.models
            .iter_mut()
            .for_each(|model| *model = model.clone().with_gpu_reserve(reserve.into()));
    }

    pub fn total_gpus(&self) -> u64 {
        self.kinds().map(|(model, copies)| copies * model.gpus).sum()
    }

    pub(super) fn has_gpu_reserve(&self) -> bool {
        self.kinds().any(|(model, _)| model.gpu_reserve() > 0)
    }

    pub fn total_cpus(&self) -> f64 {
        self.kinds().map(|(model, copies)| copies as f64 * model.cpus.as_cpus()).sum()
    }

    /// `None` if the job could never run.
    pub fn fit(&self, job: &TraceJob) -> Option<Fit> {
        let (request, is_gang) = (self.request_of(job), job.details().is_gang);
        if self.kinds().any(|(model, _)| request.fits_in(model)) {
            let can_run = !is_gang || self.slots(&request) >= job.tasks.into();
            return can_run.then_some(Fit { tasks: job.tasks, request, is_gang });
        }
        // A recorded task is one process on one machine.
        (job.tasks == 1 && !self.is_copied && request.gpus == 0).then(|| self.spread(request))?
    }

    /// How many tasks like this the cluster runs at once.
    pub fn slots(&self, request: &Resources) -> u64 {
        let slots =
            self.kinds().map(|(model, copies)| request.times_in(model).saturating_mul(copies));
        slots.fold(0, u64::saturating_add)
    }

    pub(super) fn capacity(&self, worker: u32) -> &Resources {
        &self.models[worker as usize % self.models.len()]
    }

    /// A task that is larger than a worker becomes a gang, of as few equal members as fit. No CPU is split.
    fn spread(&self, Resources { cpus, mem, .. }: Resources) -> Option<Fit> {
        let worker = self.capacity(0);
        let members = cpus.0.div_ceil(worker.cpus.0).max(mem.0.div_ceil(worker.mem.0.max(1)));
        let request = Resources {
            cpus: MilliCpus((cpus.0 / members).max(1)),
            mem: Bytes(mem.0 / members),
            ..Resources::default()
        };
        let can_run = members <= cpus.0.div_ceil(1000) && members <= self.slots(&request);
        can_run.then_some(Fit { tasks: members.try_into().ok()?, request, is_gang: true })
    }

    fn request_of(&self, job: &TraceJob) -> Resources {
        let mem = if self.capacity(0).mem.0 > 0 { job.mem } else { Bytes(0) };
        let mut request = Resources { cpus: job.cpus, mem, ..Resources::default() };
        if self.is_copied || self.capacity(0).gpus > 0 {
            request.gpus = job.details().gpus;
        }
        if self.is_copied {
            let (details, user) = (job.details(), Some(job.origin.user));
            let affinity = Affinity {
                labels: details.labels.clone(),
                user,
                cards: Vec::new(),
                needs: details.card.clone(),
            };
            request.named = Named::new(details.resources.clone(), affinity);
        }
        request
    }

    /// The models that are in use, each with how many workers are like it.
    fn kinds(&self) -> impl Iterator<Item = (&Resources, u64)> {
        let (workers, models) = (u64::from(self.workers), self.models.len() as u64);
        self.models
            .iter()
            .zip(0..workers)
            .map(move |(model, place)| (model, (workers - place).div_ceil(models)))
    }
}
