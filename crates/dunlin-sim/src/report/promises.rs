//! The tables and charts of what users were told: promises, prices and estimates.

use super::charts::{self, Series};
use super::{Row, Summary, Table, percent, show};
use crate::metrics::{Accuracy, JobGroup, Metrics};

type Group = (&'static str, fn(&Metrics) -> &JobGroup);

const GROUPS: [Group; 2] = [("urgent", |it| &it.urgent), ("tolerant", |it| &it.tolerant)];

impl Summary<'_> {
    pub(super) fn promises(&self) -> Option<Table> {
        let is_told = |it: &Metrics| it.urgent.wait.count > 0 || it.tolerant.promised > 0;
        self.rows.iter().find(|row| is_told(&row.first.metrics))?;
        let cells = |row: Row, (name, of): Group| {
            let figures = [
                name.into(),
                show(row.mean(|it| of(it).wait.mean)),
                percent(row.mean(|it| of(it).share_kept())),
                show(row.mean(|it| of(it).quote.p50)),
                percent(row.mean(|it| of(it).earliness.p50)),
                show(row.mean(|it| of(it).price.mean)),
            ];
            row.heading().chain(figures).collect()
        };
        let rows = self.rows.iter().flat_map(|row| {
            let groups = GROUPS.into_iter().filter(|(_, of)| of(&row.first.metrics).wait.count > 0);
            groups.map(|group| cells(*row, group))
        });
        let caption =
            "Promises. A quote is in seconds, and earliness is the share of it left over.";
        let columns = ["jobs", "mean wait", "kept", "quote p50", "earliness p50", "mean price"];
        let table = self.table(caption.into(), &columns, rows);
        Some(Table { headings: table.headings + 1, ..table })
    }

    pub(super) fn estimates(&self) -> Option<Table> {
        self.rows.iter().find(|row| row.first.metrics.estimates.is_some())?;
        let figures = |row: &Row, of: fn(&Metrics) -> Option<&Accuracy>| {
            let held = row.mean(|it| Some(of(it)?.held as f64 / it.jobs as f64));
            [percent(held), show(row.mean(|it| of(it)?.tightness))]
        };
        let rows = self.rows.iter().map(|row| {
            let own = figures(row, |it| Some(&it.estimates.as_ref()?.at_95));
            let from_limits = figures(row, |it| Some(&it.estimates.as_ref()?.from_limits));
            row.heading().chain(own).chain(from_limits).collect()
        });
        let caption = "Estimates at submit, at 95% and from time limits. Tightness is the median of told over taken.";
        Some(self.table(
            caption.into(),
            &["held", "tightness", "held by limits", "tightness by limits"],
            rows,
        ))
    }
}

/// Titles and drawings. None, if nothing was promised.
pub(super) fn charts(rows: &[Row]) -> Vec<(String, String)> {
    let lines = |of: &dyn Fn(&Row) -> Series| {
        Some(rows.iter().map(of).collect::<Vec<_>>())
            .filter(|all| all.iter().any(|it| !it.is_empty()))
    };
    let prices = lines(&|row| row.first.metrics.prices.points().collect());
    let kept = lines(&|row| row.first.metrics.kept_over_time.clone());
    let mut drawn = Vec::from_iter(prices.map(|it| ("Price".into(), charts::prices(&it))));
    drawn.extend(kept.map(|it| ("Promises kept".into(), charts::shares_kept(&it))));
    for (name, of) in GROUPS {
        let curves = lines(&|row| row.curve(|it| &of(it).earliness));
        drawn.extend(curves.map(|it| (format!("Earliness, {name} jobs"), charts::earliness(&it))));
    }
    drawn
}
