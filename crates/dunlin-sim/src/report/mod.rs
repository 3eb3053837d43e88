//! A sweep's results for people: a summary that is shown as text or as a page, and each job's times.

mod gpus;
mod jobs_csv;
mod net;
mod overcommit;
mod page;
mod peaks;
mod pool;
mod promises;
mod runtimes;
mod whatif;

use dunlin_core::Policy;

pub use self::jobs_csv::write_jobs;
pub use self::net::{net_page, net_tables};
pub use self::page::page;
pub use self::peaks::{peak_tables, peaks_page};
pub use self::runtimes::{runtime_tables, runtimes_page};
pub use self::whatif::{verdict, whatif_page, whatif_tables};
use crate::charts;
use crate::metrics::{Distribution, Metrics};
use crate::sweep::Run;

struct Figure {
    name: &'static str,
    of: fn(&Metrics) -> Option<f64>,
}

/// Lower is better in all of them. The first four are completion times.
const FIGURES: [Figure; 6] = [
    Figure { name: "short p50", of: |metrics| metrics.completion.short.p50 },
    Figure { name: "short p90", of: |metrics| metrics.completion.short.p90 },
    Figure { name: "long p50", of: |metrics| metrics.completion.long.p50 },
    Figure { name: "long p90", of: |metrics| metrics.completion.long.p90 },
    Figure { name: "mean wait", of: |metrics| metrics.wait.mean },
    Figure { name: "slowdown", of: |metrics| metrics.bounded_slowdown.mean },
];

/// The last two are Tyrex's alone.
const SLOWDOWNS: [Figure; 5] = [
    Figure { name: "p50", of: |metrics| metrics.slowdown.p50 },
    Figure { name: "p95", of: |metrics| metrics.slowdown.p95 },
    Figure { name: "variability", of: |metrics| metrics.variability },
    Figure { name: "first", of: |metrics| Some(metrics.partitions?.first as f64) },
    Figure { name: "second", of: |metrics| Some(metrics.partitions?.second as f64) },
];

/// One policy on one variant: its run for each seed.
#[derive(Clone, Copy)]
struct Row<'a> {
    first: &'a Run,
    runs: &'a [Run],
}

impl Row<'_> {
    fn mean(self, of: impl Fn(&Metrics) -> Option<f64>) -> Option<f64> {
        let sum: Option<f64> = self.runs.iter().map(|run| of(&run.metrics)).sum();
        sum.map(|sum| sum / self.runs.len() as f64)
    }

    /// Each percentile's value, and its share.
    fn curve(self, of: impl Fn(&Metrics) -> &Distribution) -> charts::Series {
        let at = |percent: usize| self.mean(|it| of(it).percentiles.get(percent).copied());
        (0..=100).filter_map(|percent| Some((at(percent)?, percent as f64 / 100.0))).collect()
    }

    /// `workers = 100, hawk.steal = true`.
    fn variant_name(self) -> String {
        let labels = self.first.labels.iter().map(|(name, value)| format!("{name} = {value}"));
        labels.collect::<Vec<_>>().join(", ")
    }

    fn heading(self) -> impl Iterator<Item = String> {
        let labels = self.first.labels.iter().map(|(_, value)| value.clone());
        labels.chain([self.first.policy.to_string()])
    }
}

/// The header is the first row, and the first `headings` columns say what a row is.
pub struct Table {
    pub caption: String,
    pub headings: usize,
    pub rows: Vec<Vec<String>>,
}

pub struct Summary<'a> {
    rows: Vec<Row<'a>>,
    policies: usize,
    /// Its place among the policies.
    baseline: usize,
}

impl<'a> Summary<'a> {
    /// The runs are a sweep's, of these policies and of this many seeds.
    pub fn new(
        runs: &'a [Run],
        policies: &[Policy],
        seeds: usize,
        baseline: Option<Policy>,
    ) -> Self {
        Self {
            rows: runs.chunks(seeds).map(|runs| Row { first: &runs[0], runs }).collect(),
            policies: policies.len(),
            baseline: policies.iter().position(|policy| Some(*policy) == baseline).unwrap_or(0),
        }
    }

    /// `2910 jobs of 122878 tasks, on 4000 workers of 1 CPU.`
    pub fn headline(&self) -> String {
        let first = self.rows[0].first;
        let same = |of: fn(&Run) -> f64| self.rows.iter().all(|row| of(row.first) == of(first));
        let plural =
            |count: f64, thing| format!("{count} {thing}{}", if count == 1.0 { "" } else { "s" });
        let metrics = &first.metrics;
        let mut text = match same(|run| run.metrics.jobs as f64) {
            true => format!(
                "{}, {}",
                plural(metrics.jobs as f64, "job"),
                plural(metrics.tasks as f64, "task")
            ),
            false => "Not every cluster holds the same jobs, so compare the rows with care".into(),
        };
        if same(|run| run.workers.into()) && same(|run| run.cpus) {
            text += &format!(
                ", on {} of {}",
                plural(first.workers.into(), "worker"),
                plural(first.cpus, "CPU")
            );
        }
        text +=
            &match (same(|run| run.cutoff), same(|run| run.metrics.completion.long.count as f64)) {
                (true, true) => format!(
                    ". Long jobs, with tasks over {} s: {}.",
                    first.cutoff, metrics.completion.long.count
                ),
                (true, false) => format!(". Long jobs have tasks over {} s.", first.cutoff),
                (false, _) => {
                    ". What counts as long follows hawk.cutoff; --cutoff fixes it.".into()
                }
            };
        text
    }

    /// The figures and, if there is anything to compare, their ratios.
    pub fn tables(&self) -> Vec<Table> {
        let jobs_differ =
            self.rows.iter().any(|it| it.first.metrics.jobs != self.rows[0].first.metrics.jobs);
        let figures = self.rows.iter().map(|row| {
            let means = FIGURES.iter().map(|figure| show(row.mean(figure.of)));
            let busy = row.mean(|metrics| Some(metrics.utilization)).unwrap_or(0.0);
            let jobs = jobs_differ.then(|| row.first.metrics.jobs.to_string());
            row.heading()
                .chain(means)
                .chain([format!("{:.0}%", busy * 100.0)])
                .chain(jobs)
                .collect()
        });
        let seeds = match self.rows[0].runs.len() {
            1 => String::new(),
            seeds => format!(" Means of {seeds} seeds."),
        };
        let caption = format!("Completion and wait in seconds, and mean bounded slowdown.{seeds}");
        let names = FIGURES.map(|figure| figure.name);
        let more = &["CPUs used", "jobs"][..1 + usize::from(jobs_differ)];
        let mut tables =
            vec![self.table(caption, &[&names, more].concat(), figures), self.slowdowns()];
        tables.extend(self.promises().into_iter().chain(self.estimates()).chain(self.overcommit()));
        tables.extend(self.pool());
        tables.extend(self.gpus());

        if self.rows.len() > 1 {
            let compared = (0..self.rows.len()).filter(|index| self.baseline_of(*index) != *index);
            let ratios = compared.map(|index| {
                self.rows[index].heading().chain(self.ratios(index).map(show)).collect()
            });
            let caption = format!("Ratios to {}. Below 1 is better.", self.baseline_name());
            tables.push(self.table(caption, &names, ratios));
        }
        tables
    }

    /// Variability alone would reward making every job slow, so it is never shown alone.
    fn slowdowns(&self) -> Table {
        let has_partitions = self.rows.iter().any(|row| row.first.metrics.partitions.is_some());
        let figures = &SLOWDOWNS[..if has_partitions { 5 } else { 3 }];
        let cells = |row: &Row| {
            row.heading()
                .chain(figures.iter().enumerate().map(|(column, it)| match row.mean(it.of) {
                    Some(jobs) if column >= 3 => format!("{jobs:.0}"),
                    ratio => show(ratio),
                }))
                .collect()
        };
        let partitions =
            if has_partitions { " Jobs by the partition that they ended in." } else { "" };
        let caption = format!("Slowdown, and its variability: p95 over p50.{partitions}");
        let names: Vec<_> = figures.iter().map(|figure| figure.name).collect();
        self.table(caption, &names, self.rows.iter().map(cells))
    }

    fn table(
        &self,
        caption: String,
        columns: &[&str],
        rows: impl Iterator<Item = Vec<String>>,
    ) -> Table {
        let labels = &self.rows[0].first.labels;
        let names = labels.iter().map(|(name, _)| name.as_str()).chain(["policy"]);
        let header = names.chain(columns.iter().copied()).map(String::from).collect();
        Table {
            caption,
            headings: labels.len() + 1,
            rows: [header].into_iter().chain(rows).collect(),
        }
    }

    /// Policies are compared within a variant. With one policy, variants are compared to the first.
    fn baseline_of(&self, row: usize) -> usize {
        if self.policies == 1 { 0 } else { row - row % self.policies + self.baseline }
    }

    fn baseline_name(&self) -> String {
        let row = self.rows[self.baseline];
        if self.policies == 1 { row.variant_name() } else { row.first.policy.to_string() }
    }

    fn ratios(&self, row: usize) -> [Option<f64>; FIGURES.len()] {
        let (row, baseline) = (self.rows[row], self.rows[self.baseline_of(row)]);
        FIGURES.map(|it| Some(row.mean(it.of)? / baseline.mean(it.of)?).filter(|it| it.is_finite()))
    }
}

fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{:.1}%", share * 100.0))
}

/// Three significant digits, or the whole number.
fn show(value: Option<f64>) -> String {
    match value {
        None => "-".into(),
        Some(value) if value < 1e-6 => "0".into(),
        Some(value) => {
            format!("{value:.*}", (2.0 - value.log10().floor()).clamp(0.0, 6.0) as usize)
        }
    }
}
