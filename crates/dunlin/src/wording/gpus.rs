//! What there is to say of GPUs, for `status`, `report` and the dashboard alike.

use dunlin_api::{CardHolder, CardStatus, GpuTime};
use dunlin_core::Bytes;

use super::time::seconds;

pub(crate) fn busy(card: &CardStatus) -> Option<String> {
    card.busy.map(|share| format!("{:.0}%", share * 100.0))
}

pub(crate) fn memory(card: &CardStatus) -> Option<String> {
    let whole = Bytes(card.mem?);
    Some(card.mem_used.map_or(whole.to_string(), |used| format!("{} of {whole}", Bytes(used))))
}

/// Whose the job is, and on what terms.
pub(crate) fn terms(holder: &CardHolder) -> String {
    format!("{}{}", holder.user, if holder.preemptible { ", preemptible" } else { "" })
}

pub(crate) fn vacancy(card: &CardStatus) -> &'static str {
    if card.outsider { "an outside process" } else { "free" }
}

pub(crate) fn idleness(holder: &CardHolder) -> Option<String> {
    let now =
        (holder.idle_for > 0.0).then(|| format!(", the last {}", seconds(holder.idle_for.round())));
    Some(idle(&holder.time)? + &now.unwrap_or_default())
}

/// `None` if the driver has said nothing.
pub(crate) fn idle(time: &GpuTime) -> Option<String> {
    (time.measured > 0.0).then(|| seconds(time.idle.round()))
}

pub(crate) fn mean_busy(time: &GpuTime) -> Option<String> {
    (time.measured > 0.0).then(|| format!("{:.0}%", time.busy / time.measured * 100.0))
}
