//! Usage files: how they read, and the predictors' scores on them. `DUNLIN_TRACES` names the folder
//! of public ones.

use std::fs::File;
use std::path::PathBuf;

use dunlin_core::{Bytes, MilliCpus, Resource, Settings};
use dunlin_sim::peaks::Study;
use dunlin_sim::trace::{Curves, ReadOptions, Trace, UsageFile, UsageLayout};

/// Each run's violation rate, severity and savings, in percent.
fn scores(file: &UsageFile, predictors: &str, settings: &str) -> Vec<[f64; 3]> {
    let overrides = settings.split(' ').filter_map(|it| it.split_once('='));
    let study = Study {
        resource: Resource::Cpu,
        settings: Settings::default(),
        overrides: overrides
            .map(|(key, list)| (key.into(), list.split(',').map(Into::into).collect()))
            .collect(),
        predictors: predictors.split(',').map(|name| name.parse().unwrap()).collect(),
    };
    let runs = study.run(file, None).unwrap();
    let figures =
        runs.iter().map(|it| [it.pooled.violation_rate, it.pooled.severity, it.pooled.savings]);
    figures.map(|figures| figures.map(|it| it.unwrap() * 100.0)).collect()
}

fn public(name: &str, resource: Resource) -> Option<UsageFile> {
    let Some(folder) = std::env::var_os("DUNLIN_TRACES") else {
        eprintln!("skipped {name}: DUNLIN_TRACES is not set");
        return None;
    };
    let source = File::open(PathBuf::from(folder).join(format!("usage/{name}.csv.gz"))).unwrap();
    Some(UsageFile::read(source, &UsageLayout::default(), &[resource], None).unwrap())
}

fn read(text: &str, mappings: &str) -> Result<UsageFile, String> {
    let mappings = mappings.split_terminator(',').map(|it| it.parse().unwrap()).collect();
    let layout = UsageLayout { mappings, ..UsageLayout::default() };
    UsageFile::read(text.as_bytes(), &layout, &[Resource::Cpu], None).map_err(|it| it.to_string())
}

/// The references are from an implementation that matches the paper's authors' code. Returns `auto`'s
/// violation rate and savings at a risk of 5%, and at 1%.
fn check_published(file: &UsageFile, references: [[f64; 3]; 5]) -> [(f64, f64); 2] {
    let ours = scores(file, "oracle,fraction,percentile,sigma,max", "");
    let errors = ours.iter().flatten().zip(references.iter().flatten()).map(|(a, b)| (a - b).abs());
    assert!(errors.fold(0.0, f64::max) <= 0.2, "{ours:?}");
    let auto = scores(file, "auto", "overcommit.risk=5%,1%");
    [0, 1].map(|run| (auto[run][0], auto[run][2]))
}

fn check_bitbrains(resource: Resource, references: [[f64; 3]; 5]) {
    let Some(file) = public("bitbrains", resource) else { return };
    let [at_5, at_1] = check_published(&file, references);
    assert!(at_5.0 <= 6.0 && at_5.1 >= 0.8 * references[0][2], "{at_5:?}");
    assert!(at_1.0 <= 2.5 && at_1.1 >= 50.0, "{at_1:?}");
}

#[test]
fn on_bitbrains_cpu() {
    check_bitbrains(
        Resource::Cpu,
        [
            [0.0, 0.0, 78.21],
            [1.93, 0.16, 10.0],
            [51.62, 16.76, 81.2],
            [53.72, 18.1, 78.0],
            [46.12, 15.28, 77.31],
        ],
    );
}

#[test]
fn on_bitbrains_memory() {
    check_bitbrains(
        Resource::Mem,
        [
            [0.0, 0.0, 85.28],
            [0.0, 0.0, 10.0],
            [24.68, 7.74, 85.69],
            [38.79, 10.04, 85.06],
            [20.65, 6.55, 83.66],
        ],
    );
}

#[test]
fn on_surf() {
    let Some(file) = public("surf", Resource::Cpu) else { return };
    let references = [
        [0.0, 0.0, 25.8],
        [9.16, 0.49, 10.0],
        [2.49, 0.15, 12.95],
        [0.0, 0.0, 2.48],
        [0.0, 0.0, 2.47],
    ];
    let [at_5, _] = check_published(&file, references);
    assert!(at_5.0 <= 6.0 && at_5.1 >= 10.0, "{at_5:?}");
}

const ROWS: [&str; 4] = ["0,m,a,2,10", "300,m,a,4,10", "600,m,a,99,10", "900,m,a,1,10"];
const SHORT: &str = "sim.trim=0 overcommit.warm_up=5m overcommit.horizon=5m overcommit.history=5m";

#[test]
fn a_worked_example_scores_the_same_in_any_order_and_under_other_names() {
    // The predictions are 2, 4, 10 and 1, and the peaks that follow are 4, 10, 1 and none.
    let expected = [50.0, 100.0 * (0.5 + 0.6) / 4.0, 100.0 * (1.0 - 17.0 / 40.0)];
    let [a, b, c, d] = ROWS;
    for (text, mappings) in [
        (format!("time,machine,task,cpu,cpu_limit\n{a}\n{b}\n{c}\n{d}"), ""),
        (
            format!("at,host,id,use,cap\r\n{d}\r\n{b}\r\n310,m,a,3,10\r\n{a}\r\n{c}"),
            "time=at,machine=host,task=host+id,cpu=use,cpu_limit=cap",
        ),
        (format!("{c}\n{a}\n{d}\n{b}"), "time=1,machine=2,task=3,cpu=4,cpu_limit=5"),
    ] {
        let ours = scores(&read(&text, mappings).unwrap(), "percentile", SHORT)[0];
        assert!(ours.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-9), "{text}: {ours:?}");
    }
}

#[test]
fn a_bad_file_is_refused_by_its_cause() {
    for (text, cause) in [
        ("time,task,cpu\n0,a,1", "--column cpu_limit=NAME"),
        ("time,task,cpu,cpu_limit\n0,a,1,2\n5,a,-1,2", "line 3: cpu \"-1\" is not from 0"),
        ("time,task,cpu,cpu_limit\n1700000000000,a,1,2", "--time-unit"),
        ("time,task,cpu,cpu_limit\n0,a,NaN,2", "no row with a use and a limit"),
    ] {
        let error = read(text, "").unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn in_a_replay_each_spell_of_a_task_is_a_job_whose_use_holds_through_short_gaps() {
    let text = "time,task,cpu,cpu_limit,mem,mem_limit\n\
                60,a,100,400,1,8\n0,a,50,400,2,8\n120,a,900,400,3,9\n240,a,0,400,4,8\n9000,a,1,200,1,1";
    let usage =
        UsageLayout { cpu_unit: Some(100.0), mem_unit: Some(Bytes(10)), ..Default::default() };
    let trace = Trace::read(text.as_bytes(), ReadOptions { usage, ..Default::default() }).unwrap();
    let [first, second] = &trace.jobs[..] else { panic!("{trace:?}") };
    let curves = Curves { cpu: vec![500, 1000, 4000, 4000, 0], mem: vec![20, 10, 30, 30, 40] };
    assert_eq!(
        (first.cpus, first.mem, &first.uses),
        (MilliCpus(4000), Bytes(90), &[curves].into())
    );
    assert_eq!(
        [first, second].map(|job| trace.runtimes(job).of_task_us(0)),
        [300_000_000, 60_000_000]
    );
}
