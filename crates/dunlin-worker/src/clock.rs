//! The worker's clock, and the timer by which launchers hold it to its lease even if it hangs.

use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::time::Duration;

use dunlin_api::boot_clock;
use dunlin_core::Instant;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use crate::sys::take_inherited_timer;

pub(crate) struct Clock {
    pub(crate) born: Duration,
    /// If there is a lease. Every launcher inherits it, and none reads it. So it is readable from the
    /// lease's end until it is set again, and a renewal wakes nobody.
    timer: Option<TimerFd>,
}

impl Clock {
    pub(crate) fn start(is_leased: bool) -> nix::Result<Self> {
        let timer = is_leased
            .then(|| TimerFd::new(ClockId::CLOCK_BOOTTIME, TimerFlags::empty()))
            .transpose()?;
        Ok(Self { born: read(is_leased), timer })
    }

    pub(crate) fn inherit(born: Duration, lease_timer: Option<RawFd>) -> Self {
        Self { born, timer: lease_timer.map(take_inherited_timer) }
    }

    pub(crate) fn now(&self) -> Instant {
        Instant(0) + (read(self.timer.is_some()) - self.born)
    }

    pub(crate) fn lease_timer(&self) -> Option<RawFd> {
        self.timer.as_ref().map(|timer| timer.as_fd().as_raw_fd())
    }

    pub(crate) fn end_lease_at(&self, end: Instant) {
        if let Some(timer) = &self.timer {
            let end = Expiration::OneShot((self.born + (end - Instant(0))).into());
            timer.set(end, TimerSetTimeFlags::TFD_TIMER_ABSTIME).expect("any time suits a timer");
        }
    }
}

/// Without a lease it stands still while the machine sleeps, as time limits should.
fn read(is_leased: bool) -> Duration {
    if is_leased {
        return boot_clock();
    }
    nix::time::ClockId::CLOCK_MONOTONIC.now().expect("every Linux has this clock").into()
}
