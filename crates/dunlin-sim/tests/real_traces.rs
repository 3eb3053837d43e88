//! Public traces against other people's simulators. `DUNLIN_TRACES` names the folder.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;

use dunlin_core::net::{Rate, Sharing};
use dunlin_core::{MilliCpus, Policy, Settings};
use dunlin_sim::net::{Kind, Outcome, Study};
use dunlin_sim::runtimes::{self, Method};
use dunlin_sim::sweep::{Run, Sweep};
use dunlin_sim::trace::{CoflowTrace, ReadOptions, RuntimeTable, Trace, TraceError};

fn path(name: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("DUNLIN_TRACES");
    if folder.is_none() {
        eprintln!("skipped {name}: DUNLIN_TRACES is not set");
    }
    Some(PathBuf::from(folder?).join(name))
}

fn read(name: &str) -> Option<Result<Trace, TraceError>> {
    Some(Trace::read(File::open(path(name)?).unwrap(), ReadOptions::default()))
}

fn sweep(
    trace: &Trace,
    (workers, cpus): (u32, u64),
    policy: Policy,
    settings: &str,
    seeds: u64,
) -> Vec<Run> {
    let overrides = settings.split(' ').filter_map(|it| it.split_once('='));
    let sweep = Sweep {
        gpus: vec![0],
        workers: vec![workers],
        cpus: vec![MilliCpus(cpus * 1000)],
        mem: vec![None],
        settings: Settings::default(),
        overrides: overrides.map(|(key, value)| (key.into(), vec![value.into()])).collect(),
        policies: vec![policy],
        seeds: (1..=seeds).collect(),
        cutoff: None,
        keeps_spans: true,
    };
    sweep.run(trace, None, |_| ()).unwrap()
}

/// The targets are short p50 and p90, then long. They are from a reimplementation of the Hawk
/// authors' simulator that doesn't cut durations to whole seconds.
fn check_completions(name: &str, workers: u32, common: &str, rows: &[(Policy, &str, [f64; 4])]) {
    let Some(trace) = read(name).map(Result::unwrap) else { return };
    for (policy, settings, targets) in rows {
        let runs = sweep(&trace, (workers, 1), *policy, &format!("{common} {settings}"), 5);
        for (index, target) in targets.iter().enumerate() {
            let mean = runs.iter().map(|run| completions(run)[index]).sum::<f64>() / 5.0;
            let tolerance = (target * [0.10, 0.15][index % 2]).max(1.0);
            assert!(
                (mean - target).abs() <= tolerance,
                "{policy} {settings}: {mean}, not {target}"
            );
        }
    }
}

#[test]
fn yahoo_matches_the_reference() {
    let rows = [
        (Policy::Sparrow, "", [1799.0, 4661.0, 2767.0, 6231.0]),
        (Policy::Hawk, "", [195.0, 914.0, 1277.0, 3229.0]),
        (Policy::Hawk, "hawk.steal=false", [1091.0, 3833.0, 1351.0, 3263.0]),
        (Policy::Hawk, "hawk.reserve=0", [256.0, 1864.0, 1261.0, 3228.0]),
        (Policy::Hawk, "hawk.central=false", [94.0, 203.0, 2871.0, 6308.0]),
        (Policy::Eagle, "", [26.8, 110.0, 1277.0, 3227.0]),
    ];
    check_completions("tasks/yahoo.tr", 4000, "hawk.cutoff=90.5811 hawk.reserve=2%", &rows);
}

#[test]
fn google_matches_the_reference() {
    let rows = [
        (Policy::Sparrow, "", [2013.0, 5191.0, 4958.0, 14_617.0]),
        (Policy::Hawk, "", [425.0, 3420.0, 3778.0, 13_325.0]),
        (Policy::Eagle, "", [127.0, 594.0, 2527.0, 11_721.0]),
    ];
    check_completions("tasks/google.tr", 11_000, "hawk.cutoff=1129.532 hawk.reserve=17%", &rows);
}

/// Short p50 and p90, then long.
fn completions(run: &Run) -> [f64; 4] {
    let (short, long) = (&run.metrics.completion.short, &run.metrics.completion.long);
    [short.p50, short.p90, long.p50, long.p90].map(Option::unwrap)
}

/// The floor is each short job's longest task. The long jobs' figures are Eagle's, from its
/// authors' simulator.
fn check_auto(
    name: &str,
    [roomy, overloaded]: [u32; 2],
    common: &str,
    floor: [f64; 2],
    long: [f64; 2],
) {
    let Some(trace) = read(name).map(Result::unwrap) else { return };
    let figures = |workers, policy, settings: &str| {
        completions(&sweep(&trace, (workers, 1), policy, &format!("{common} {settings}"), 1)[0])
    };
    let rivals = [Policy::Hawk, Policy::Eagle].map(|policy| figures(overloaded, policy, "")[1]);
    let bounds = [floor.map(|it| it * 1.15), long.map(|it| it * 1.02)].concat();
    for estimates in ["sim.estimates=trace", "sim.estimates=none"] {
        let found = figures(roomy, Policy::Auto, estimates);
        assert!(
            found.iter().zip(&bounds).all(|(found, most)| found <= most),
            "{estimates}: {found:?}"
        );
        let short_p90 = figures(overloaded, Policy::Auto, estimates)[1];
        assert!(rivals.iter().all(|rival| short_p90 < *rival), "{estimates}: {short_p90}");
    }
}

#[test]
fn on_yahoo_auto_leaves_short_jobs_near_their_floor_at_no_cost_to_long_ones() {
    let common = "hawk.cutoff=90.5811 hawk.reserve=2%";
    check_auto("tasks/yahoo.tr", [4000, 3000], common, [21.1, 58.2], [1275.0, 3225.0]);
}

#[test]
fn on_google_auto_leaves_short_jobs_near_their_floor_at_no_cost_to_long_ones() {
    let common = "hawk.cutoff=1129.532 hawk.reserve=17%";
    check_auto("tasks/google.tr", [11_000, 8000], common, [96.4, 406.0], [2506.0, 11_885.0]);
}

#[test]
fn on_kth_auto_without_its_lane_nearly_halves_slowdown_and_starves_nobody() {
    let Some(trace) = read("swf/kth-clean.swf").map(Result::unwrap) else { return };
    for estimates in ["trace", "none"] {
        let settings = format!("express.share=0 sim.estimates={estimates}");
        let metrics = sweep(&trace, (1, 100), Policy::Auto, &settings, 1).remove(0).metrics;
        let (slowdown, longest) =
            (metrics.bounded_slowdown.mean.unwrap(), metrics.wait.max.unwrap());
        assert!(slowdown < 50.0 && longest <= 1.5 * 262_194.0, "{slowdown}, {longest}");
    }
}

#[test]
fn kth_waits_match_pyss() {
    let Some(trace) = read("swf/kth-clean.swf").map(Result::unwrap) else { return };
    for (policy, target, tolerance) in
        [(Policy::Fifo, 353_776.4, 0.001), (Policy::Easy, 6836.9, 0.02)]
    {
        let wait = sweep(&trace, (1, 100), policy, "", 1)[0].metrics.wait.mean.unwrap();
        assert!((wait / target - 1.0).abs() <= tolerance, "{policy}: {wait}");
    }
}

/// pyss takes the events of one instant one by one, and we together, so a few ties fall otherwise.
#[test]
fn with_no_delay_nearly_every_kth_job_waits_just_as_under_pyss() {
    let Some(trace) = read("swf/kth-clean.swf").map(Result::unwrap) else { return };
    let waits = File::open(path("swf/kth-clean.easy-waits.csv.gz").unwrap()).unwrap();
    let mut waits = csv::Reader::from_reader(flate2::read::GzDecoder::new(waits));
    let waits: HashMap<String, f64> = waits.deserialize().map(Result::unwrap).collect();
    let run = sweep(&trace, (1, 100), Policy::Easy, "sim.delay=0", 1).remove(0);
    let jobs = trace.jobs.iter().zip(run.spans);
    let same = jobs
        .filter(|(job, span)| (span.unwrap().start - job.submit).as_secs_f64() == waits[&job.name]);
    let share = same.count() as f64 / waits.len() as f64;
    assert!(share > 0.98, "{share}");
}

#[test]
fn every_log_replays_with_all_its_jobs_accounted_for() {
    for (name, jobs, skipped) in [
        ("swf/kth-raw.swf.gz", 28_481, 8),
        ("swf/curie.swf.gz", 29_998, 0),
        ("swf/atlas.swf.gz", 36_600, 7178),
        ("swf/nasa.swf.gz", 18_066, 173),
        ("swf/wagap.swf.gz", 17_898, 2),
        ("swim/facebook-2009.tsv", 5894, 0),
        ("sacct/pozidriv.txt.gz", 10_673, 1031),
        ("sacct/array-ranges.txt", 6, 0),
        ("sacct/steps-and-arrays.txt", 6, 7),
        ("sacct/multiline.txt", 2, 4),
        ("sacct/slurm2sql.txt", 2, 0),
        ("sacct/all-columns.txt", 1, 0),
    ] {
        let Some(mut trace) = read(name).map(Result::unwrap) else { return };
        let size = trace.machine_cpus().map_or((600, 1), |cpus| (1, cpus));
        for policy in [Policy::Easy, Policy::Auto] {
            let metrics = sweep(&trace, size, policy, "", 1).remove(0).metrics;
            assert_eq!((metrics.jobs, metrics.skipped), (jobs, skipped), "{name}");
        }
    }
    let Some(refusal) = read("sacct/no-times.txt").map(Result::unwrap_err) else { return };
    assert!(refusal.to_string().contains("no Start and End"), "{refusal}");
}

#[test]
fn the_predictor_covers_the_logs_far_more_tightly_than_their_requests() {
    for (name, least_coverage, loosest) in [
        ("swf/kth-clean.swf", 0.94, 1.8),
        ("swf/curie.swf.gz", 0.94, 6.0),
        ("swf/atlas.swf.gz", 0.94, 4.5),
        ("swf/wagap.swf.gz", 0.93, 9.3),
    ] {
        let Some(trace) = read(name).map(Result::unwrap) else { return };
        let score = runtimes::online(&trace, Method::Auto).score;
        let (coverage, tightness) = (score.coverage.unwrap(), score.tightness.unwrap());
        assert!((least_coverage..=0.97).contains(&coverage), "{name} covers {coverage}");
        assert!(tightness <= loosest, "{name} has a tightness of {tightness}");
    }
}

#[test]
fn the_predictor_covers_spark_configurations_that_it_has_not_seen() {
    let Some(folder) = path("runtimes") else { return };
    let table =
        |name: String| RuntimeTable::read(File::open(folder.join(name)).unwrap(), None).unwrap();
    let scores = ["grep", "kmeans", "sort"].map(|job| {
        let [train, test] = ["train", "test"].map(|part| table(format!("{job}-{part}.csv")));
        runtimes::held_out(&train, &test, Method::Auto).score
    });
    let jobs: usize = scores.iter().map(|it| it.jobs).sum();
    let pooled = |of: &dyn Fn(&runtimes::Score) -> f64| {
        scores.iter().map(|it| of(it) * it.jobs as f64).sum::<f64>() / jobs as f64
    };
    assert!(pooled(&|it| it.coverage.unwrap()) >= 0.93);
    let within = |it: &runtimes::Score| it.ratio.percentiles.partition_point(|ratio| *ratio <= 1.2);
    assert!(pooled(&|it| within(it) as f64 - 1.0) >= 50.0, "the pooled median is past 1.2");
}

#[test]
fn mrm_keeps_its_promises_on_kth_and_pricing_helps_the_urgent() {
    let Some(trace) = read("swf/kth-clean.swf").map(Result::unwrap) else { return };
    let [priced, unpriced] = ["true", "false"].map(|pricing| {
        sweep(&trace, (1, 100), Policy::Mrm, &format!("sim.urgent=0.2 mrm.pricing={pricing}"), 3)
    });
    let mean = |runs: &[Run], of: fn(&Run) -> f64| runs.iter().map(of).sum::<f64>() / 3.0;
    let kept = |run: &Run| (run.metrics.urgent.kept + run.metrics.tolerant.kept) as f64;
    assert!(mean(&priced, kept) >= 0.99 * trace.jobs.len() as f64);
    assert!(mean(&priced, |run| run.metrics.urgent.share_kept().unwrap()) >= 0.985);
    assert!(mean(&priced, |run| run.metrics.urgent.quote.p50.unwrap()) <= 9000.0);
    let wait = |run: &Run| run.metrics.urgent.wait.mean.unwrap();
    assert!(mean(&priced, wait) <= 0.85 * mean(&unpriced, wait));
}

#[test]
fn autos_estimates_hold_and_are_tighter_than_time_limits() {
    for (name, cpus) in [("swf/kth-clean.swf", 100), ("swf/curie.swf.gz", 93_312)] {
        let Some(trace) = read(name).map(Result::unwrap) else { return };
        let metrics =
            sweep(&trace, (1, cpus), Policy::Auto, "sim.quote_all=true", 1).remove(0).metrics;
        let estimates = metrics.estimates.unwrap();
        assert!(estimates.at_95.held as f64 >= 0.93 * metrics.jobs as f64, "{name}: {estimates:?}");
        assert!(
            estimates.at_95.tightness < estimates.from_limits.tightness,
            "{name}: {estimates:?}"
        );
    }
}

fn share_the_network(coflows: usize, kind: Kind, policies: &[Sharing]) -> Vec<Outcome> {
    let Some(path) = path("coflow/facebook-2010.txt") else { return Vec::new() };
    let mut trace = CoflowTrace::read(File::open(path).unwrap()).unwrap();
    trace.coflows.truncate(coflows);
    let (link, users) = (Rate(128 << 20), Settings::default().users);
    let runs = Study { policies: policies.into(), link, users, kind }.run(&trace, || ());
    runs.into_iter().map(|run| run.outcome).collect()
}

/// The targets are from a separate implementation: the least progress, the most, and what is carried.
#[test]
fn a_hundred_of_facebooks_coflows_at_once() {
    let rows = [
        (Sharing::PerFlow, [0.001834, 0.337162, 145.185]),
        (Sharing::PsP, [0.032258, 0.2, 67.253]),
        (Sharing::Drf, [0.134376, 0.134376, 53.856]),
        (Sharing::Hug, [0.134376, 0.134376, 69.751]),
        (Sharing::HugCooperative, [0.134376, 0.2, 74.355]),
        (Sharing::Auto, [0.134376, 0.931133, 84.395]),
    ];
    let outcomes = share_the_network(100, Kind::Snapshot, &rows.map(|(policy, _)| policy));
    for (outcome, (policy, targets)) in outcomes.into_iter().zip(rows) {
        let Outcome::Snapshot(it) = outcome else { unreachable!() };
        let found = [it.progress.min, it.progress.all.max.unwrap(), it.carried];
        let is_near = found.iter().zip(targets).all(|(a, b)| (a / b - 1.0).abs() < 0.001);
        assert!(is_near, "{policy}: {found:?}");
    }
}

/// A separate implementation gives 44.93 s for drf, and CoflowSim about 27.9 s for Varys.
#[test]
fn all_of_facebooks_coflows_as_they_came() {
    let kind = Kind::Replay { lag: "1%".parse().unwrap() };
    let outcomes =
        share_the_network(usize::MAX, kind, &[Sharing::Hug, Sharing::Drf, Sharing::Varys]);
    let mean = |outcome| match outcome {
        Outcome::Replay(it) => it.completion.mean.unwrap(),
        Outcome::Snapshot(_) => unreachable!(),
    };
    if let [hug, drf, varys] = outcomes.into_iter().map(mean).collect::<Vec<_>>()[..] {
        assert!(
            (drf / 44.93 - 1.0).abs() < 0.02 && hug <= drf && varys <= 31.0,
            "{hug} {drf} {varys}"
        );
    }
}
