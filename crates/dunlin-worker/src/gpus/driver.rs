//! What NVIDIA's driver says of the cards. Its library is loaded at run time, and may be missing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dunlin_core::{Bytes, Card, WorkerSettings};
use nix::unistd::Pid;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};
use tokio::sync::mpsc::UnboundedSender;

use crate::processes::ancestors;
use crate::worker::Event;

const PERIOD: Duration = Duration::from_secs(1);
/// In a container the driver may list no process. An idle card has far less than this in use.
const TELLING_MEMORY: Bytes = Bytes(256 << 20);

/// The GPUs that a worker offers.
#[derive(Clone, Default)]
pub(crate) struct Inventory {
    /// Each as `CUDA_VISIBLE_DEVICES` names it.
    pub(crate) devices: Vec<String>,
    pub(crate) cards: Vec<Card>,
    pub(crate) driver: Option<Arc<Nvml>>,
    /// Why there is none, if its library is there.
    pub(crate) trouble: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reading {
    pub(crate) percent_busy: Option<u32>,
    pub(crate) mem_used: Option<Bytes>,
    /// Whether anything computes on it. A desktop that only draws doesn't count.
    pub(crate) is_in_use: bool,
    /// Whether that is seen to be no descendant of ours. From a container, nothing is.
    pub(crate) has_stranger: bool,
}

impl Inventory {
    pub(crate) fn discover(settings: &WorkerSettings) -> Self {
        // A Slurm allocation or a pod says through the variable which GPUs are ours.
        let given = std::env::var("CUDA_VISIBLE_DEVICES").ok().map(|list| named_in(&list));
        let mut found = Self::default();
        if settings.gpus.map_or(given.as_ref().is_none_or(|it| !it.is_empty()), |count| count > 0) {
            match Nvml::init() {
                Ok(driver) => found.driver = Some(driver.into()),
                Err(NvmlError::LibloadingError(_)) => {}
                Err(error) => found.trouble = Some(error.to_string()),
            }
        }
        let count =
            found.driver.as_ref().and_then(|driver| driver.device_count().ok()).unwrap_or(0);
        let visible = given.unwrap_or_else(|| (0..count).map(|index| index.to_string()).collect());
        found.devices = choose(settings.gpus, visible);
        let card = |name: &String| {
            let device = found.device(name);
            let (model, mem) = (
                || device.as_ref()?.name().ok(),
                || Some(Bytes(device.as_ref()?.memory_info().ok()?.total)),
            );
            Card {
                model: settings.gpu_model.clone().or_else(model).unwrap_or_default(),
                mem: settings.gpu_mem.or_else(mem).unwrap_or_default(),
            }
        };
        found.cards = found.devices.iter().map(card).collect();
        found
    }

    /// On a thread of its own, since a driver can hang. It ends with the worker.
    pub(crate) fn watch(&self, events: UnboundedSender<Event>) {
        if self.driver.is_some() && !self.devices.is_empty() {
            let inventory = self.clone();
            std::thread::spawn(move || {
                while events.send(Event::Gpus(Instant::now(), inventory.read())).is_ok() {
                    std::thread::sleep(PERIOD);
                }
            });
        }
    }

    pub(crate) fn read(&self) -> Vec<Reading> {
        self.devices
            .iter()
            .map(|name| self.device(name).map(|it| read(&it)).unwrap_or_default())
            .collect()
    }

    fn device(&self, name: &str) -> Option<Device<'_>> {
        let driver = self.driver.as_ref()?;
        name.parse()
            .map_or_else(|_| driver.device_by_uuid(name), |index| driver.device_by_index(index))
            .ok()
    }
}

fn read(device: &Device) -> Reading {
    let computing = device.running_compute_processes().unwrap_or_default();
    // What the driver keeps for itself is more than `TELLING_MEMORY`, so it must not count.
    let mem_used =
        device.memory_info().ok().map(|it| Bytes(it.total.saturating_sub(it.free + it.reserved)));
    let is_drawn_on = || device.running_graphics_processes_count().is_ok_and(|count| count > 0);
    let is_stranger = |pid: u32| {
        let mut line = ancestors(Pid::from_raw(pid.cast_signed())).peekable();
        line.peek().is_some() && line.all(|ancestor| ancestor != Pid::this())
    };
    Reading {
        percent_busy: device.utilization_rates().ok().map(|rates| rates.gpu),
        mem_used,
        is_in_use: !computing.is_empty() || mem_used > Some(TELLING_MEMORY) && !is_drawn_on(),
        has_stranger: computing.iter().any(|process| is_stranger(process.pid)),
    }
}

fn named_in(list: &str) -> Vec<String> {
    let is_device = |name: &&str| {
        name.parse::<u32>().is_ok() || name.starts_with("GPU-") || name.starts_with("MIG-")
    };
    // CUDA too stops at the first entry that names no device, such as `-1`.
    list.split(',').map(str::trim).take_while(is_device).map(Into::into).collect()
}

/// A declared count takes the visible GPUs first, and makes up the rest with unused indices.
fn choose(declared: Option<u16>, visible: Vec<String>) -> Vec<String> {
    let count = declared.map_or(visible.len(), usize::from);
    let others = (0..).map(|index: u32| index.to_string()).filter(|index| !visible.contains(index));
    visible.iter().cloned().chain(others).take(count).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declared_gpus_start_from_the_visible_ones_and_never_repeat() {
        let visible = || vec!["1".to_owned(), "5".to_owned()];
        assert_eq!(choose(None, visible()), ["1", "5"]);
        assert_eq!(choose(Some(1), visible()), ["1"]);
        assert_eq!(choose(Some(4), visible()), ["1", "5", "0", "2"]);
    }
}
