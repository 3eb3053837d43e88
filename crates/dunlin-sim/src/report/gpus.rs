//! The table of a replay whose workers have GPUs.

use super::{Summary, Table, show};
use crate::metrics::Gpus;

type Figure = fn(&Gpus) -> Option<f64>;

const FIGURES: [(&str, Figure); 6] = [
    ("% in use", |it| Some(it.utilization * 100.0)),
    ("displaced", |it| Some(it.displaced as f64)),
    ("short: p50 wait", |it| it.short_wait.p50),
    ("p99 wait", |it| it.short_wait.p99),
    ("long: mean", |it| it.long_completion.mean),
    ("preemptible: mean", |it| it.preemptible_completion.mean),
];

impl Summary<'_> {
    pub(super) fn gpus(&self) -> Option<Table> {
        self.rows.iter().find(|row| row.first.metrics.gpus.is_some())?;
        let rows = self.rows.iter().map(|row| {
            let means =
                FIGURES.map(|(_, of)| row.mean(|metrics| metrics.gpus.as_ref().and_then(of)));
            row.heading().chain(means.map(show)).collect()
        });
        let caption = "GPUs, and the seconds that their jobs wait, or take from submit to finish.";
        Some(self.table(caption.into(), &FIGURES.map(|it| it.0), rows))
    }
}
