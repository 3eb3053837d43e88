//! Each format of trace. What is read is also replayed, if it is small enough for that to be quick.

use dunlin_core::net::{Rate, Sharing};
use dunlin_core::{Allowances, Bytes, MilliCpus, Policy, Resource, Settings, Share};
use dunlin_sim::metrics::Metrics;
use dunlin_sim::replay::{Fleet, Size, replay};
use dunlin_sim::trace::{CoflowTrace, ReadOptions, RuntimeTable, Trace, UsageFile, UsageLayout};
use dunlin_sim::{net, peaks, runtimes};

use super::fuzz;

const MOST_TASKS: u64 = 300;
/// With usage, a replay takes a step in every slot.
const LONGEST_WATCHED_US: u64 = 86_400_000_000;

fn is_replayed(text: &str) -> bool {
    let options = ReadOptions { has_gpus: true, ..ReadOptions::default() };
    let Ok(mut trace) = Trace::read(text.as_bytes(), options) else { return false };
    drop((trace.remarks(), trace.logged_wait(), trace.machine_cpus()));
    let mut runtimes = trace.jobs.iter().flat_map(|job| trace.runtimes_us(job));
    if trace.jobs.iter().map(|job| u64::from(job.tasks)).sum::<u64>() > MOST_TASKS
        || trace.has_usage() && runtimes.any(|it| it > LONGEST_WATCHED_US)
    {
        return true;
    }
    let mut settings =
        Settings::from_toml("overcommit.enabled = true\nsim.quote_all = true").unwrap();
    settings.rules.policy = Policy::ALL[text.len() % Policy::ALL.len()];
    let size = Size { workers: 3, cpus: MilliCpus(4000), mem: Some(Bytes(8 << 30)), gpus: 1 };
    let fleet = Fleet::from(size);
    let replayed = replay(&trace, &fleet, &settings, 1, || ()).unwrap();
    if replayed.spans.iter().any(Option::is_some) {
        Metrics::of(&trace, &fleet, &replayed, settings.rules.hawk.cutoff, &settings);
    }
    runtimes::online(&trace, runtimes::Method::Auto);
    true
}

#[test]
fn csv() {
    const SAMPLES: &[&str] = &[
        "job,submit,runtime,tasks,cpus,mem,time_limit,priority,user\na,0,2h,1,8,4G,3h,1,ada\n\"b, c\",10m,45s,20,1,,,0,bob\n",
        "submit;runtime;cpus;estimate;gpus;preemptible\n2026-01-31 09:30:00;1,5;0,5;1:30:00;1;yes\n2026-01-31T09:31:00+01:00;7;2;;0;no\n",
        "submit,runtime,cpus,mem,class,cpu_use,mem_use\n0,600,4,6G,a,0.2 1,1G 3G\n1,900,4,6G,a,1,2G\n2,60,2,6G,a,2 0.1,1G\n",
        "job,array,submit,runtime,subclass,start,finish,after,after_any,deadline,gang,max_running,estimate\n\
         1,,0,5,x,1,6,,,100,no,,5\n2_1,2,1,9,y,6,15,1,,,yes,,\n2_2,2,1,8,y,6,14,1,,,yes,,\n3,,2,1,z,15,16,,2,,no,1,\n",
    ];
    fuzz(3000, SAMPLES, is_replayed);
}

#[test]
fn logs() {
    const SAMPLES: &[&str] = &[
        "0 3 10 9 10 11\n# a note\n2.5 1 200 200\n3 2 1.5 1 2\n",
        "; MaxProcs: 16\n1 0 5 100 4 -1 -1 4 200 -1 1 3 1 7 1 1 -1 -1\n2 10 0 50 9 -1 -1 9 60 -1 1 2 1 7 1 1 -1 -1\n",
        "JobID|User|Submit|Start|End|Elapsed|State|NCPUS|NNodes|ReqMem|Timelimit\n\
         17|ada|2026-01-31T09:00:00|2026-01-31T09:00:05|2026-01-31T10:00:05|01:00:00|COMPLETED|4|1|2Gc|1-00:00:00\n\
         17.batch||2026-01-31T09:00:05|2026-01-31T09:00:05|2026-01-31T10:00:05|01:00:00|COMPLETED|4|1||\n\
         18_[1-3]|bob|1769850000|1769850100|1769850160|01:00|FAILED|2|2|500Mn|UNLIMITED\n\
         19|bob|1769850000|1769850100|Unknown|00:10|RUNNING|2|1|1G|10:00\n",
        "job0\t1\t1\t300000000\t2000\t500\njob1\t9\t8\t1000\t0\t70000000\n",
    ];
    fuzz(3000, SAMPLES, is_replayed);
}

#[test]
fn usage() {
    const SAMPLES: &[&str] = &[
        "time,machine,task,cpu,cpu_limit,mem,mem_limit\n0,m0,web,0.4,4,1010,8192\n\
        300,m0,web,2.9,4,1400,8192\n300,m1,db,NaN,2,5,9\n600,m0,web,1,4,900,8192\n900,m1,db,1,2,6,9\n",
    ];
    fuzz(2000, SAMPLES, |text| {
        let file =
            UsageFile::read(text.as_bytes(), &UsageLayout::default(), &[Resource::Cpu], None);
        let study = peaks::Study {
            resource: Resource::Cpu,
            settings: Settings::from_toml("sim.trim = 0\novercommit.warm_up = '5m'").unwrap(),
            overrides: Vec::new(),
            predictors: ["auto", "max"].map(|name| name.parse().unwrap()).into(),
        };
        file.is_ok_and(|file| study.run(&file, Some(0)).is_ok()) | is_replayed(text)
    });
}

#[test]
fn tables_of_runs() {
    fuzz(1000, &["runtime,size,mode\n10,1,a\n20,2,a\n45,4,b\n80,8,b\n15,1.5,a\n"], |text| {
        let Ok(table) = RuntimeTable::read(text.as_bytes(), None) else { return false };
        if text.len() < 1000 {
            runtimes::held_out(&table, &table, runtimes::Method::Gp);
        }
        true
    });
}

#[test]
fn coflows() {
    fuzz(2000, &["4 3\n1 0 2 0 1 2 2:10 3:1.5\n2 50 1 3 1 0:100\n3 900 1 1 1 1:2\n"], |text| {
        let Ok(trace) = CoflowTrace::read(text.as_bytes()) else { return false };
        let (policy, kind) =
            (Sharing::ALL[text.len() % 7], net::Kind::Replay { lag: Share::default() });
        if trace.machines < 1000 && text.len() < 1000 {
            let (link, users) = (Rate(1 << 27), Allowances::default());
            net::Study { policies: vec![policy], link, users, kind }.run(&trace, || ());
        }
        true
    });
}
