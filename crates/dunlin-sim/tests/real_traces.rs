//! Public traces against other people's simulators. `DUNLIN_TRACES` names the folder.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;

use dunlin_core::{MilliCpus, Policy, Settings};
use dunlin_sim::sweep::{Run, Sweep};
use dunlin_sim::trace::{ReadOptions, Trace, TraceError};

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
            let figure = |run: &Run| {
                let (short, long) = (&run.metrics.completion.short, &run.metrics.completion.long);
                [short.p50, short.p90, long.p50, long.p90][index].unwrap()
            };
            let mean = runs.iter().map(figure).sum::<f64>() / 5.0;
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
        let metrics = sweep(&trace, size, Policy::Easy, "", 1).remove(0).metrics;
        assert_eq!((metrics.jobs, metrics.skipped), (jobs, skipped), "{name}");
    }
    let Some(refusal) = read("sacct/no-times.txt").map(Result::unwrap_err) else { return };
    assert!(refusal.to_string().contains("no Start and End"), "{refusal}");
}
