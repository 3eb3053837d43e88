//! Recorded histories, replayed on copies of their clusters.

use std::collections::BTreeMap;
use std::time::Duration;

use dunlin_core::{Bytes, Resources, Settings};
use dunlin_sim::replay::Fleet;
use dunlin_sim::report::{verdict, whatif_tables};
use dunlin_sim::whatif::{Answer, Change, Outcome, Question};

use crate::replay::text;

/// The workers are one of four CPUs, and one of one CPU and a GPU.
fn ask(history: &str, policy: &str, changes: Vec<Vec<Change>>) -> Answer {
    let worker = |cpus, gpus| Resources { mem: Bytes(8 << 30), gpus, ..Resources::cpus(cpus) };
    ask_of(vec![worker(4, 0), worker(1, 1)], history, policy, changes)
}

fn ask_of(
    workers: Vec<Resources>,
    history: &str,
    policy: &str,
    changes: Vec<Vec<Change>>,
) -> Answer {
    let question = Question {
        fleet: Fleet::copy_of(workers).unwrap(),
        settings: Settings::from_toml(&format!("policy = '{policy}'\nsim.delay = 0")).unwrap(),
        changes,
        cutoff: Duration::MAX,
        seed: 1,
        user_names: BTreeMap::new(),
    };
    question.answer(&text(history.as_bytes()).trace, || ()).unwrap()
}

fn longest(outcome: &Outcome) -> Option<f64> {
    outcome.completion.all.max
}

#[test]
fn gpus_dependencies_and_unjudged_jobs_all_hold_a_job_back() {
    let history = "job,submit,runtime,gpus,after,start,finish,subclass\n\
        earlier,0,100,1,,0,\n\
        train,10,50,1,,100,150\n\
        plot,20,5,,train,150,155\n";
    let answer = ask(
        history,
        "easy",
        vec![vec![Change::Workers(1), Change::Workers(3), Change::Workers(4)]],
    );
    assert_eq!((answer.unchanged.jobs, &answer.unchanged.completion), (2, &answer.real.completion));
    assert!(answer.agreement.is_close);
    // Only the fourth worker brings a second GPU.
    let [one, three, four] = &answer.alternatives[..] else { panic!() };
    assert_eq!((one.too_large, longest(three), longest(four)), (2, Some(140.0), Some(50.0)));
}

#[test]
fn a_job_that_runs_a_smaller_worker_out_of_memory_is_too_large_and_not_quick() {
    let history = "submit,runtime,mem_use,start,finish,subclass\n\
        0,100,1G 3G,0,100\n\
        200,10,1G,200,210\n";
    let answer = ask(history, "easy", vec![[2, 4].map(|it| Change::Mem(Bytes(it << 30))).into()]);
    let outcomes = answer.alternatives.iter().map(|it| (it.too_large, longest(it)));
    assert_eq!(Vec::from_iter(outcomes), [(1, Some(10.0)), (0, Some(100.0))]);
    let rows = &whatif_tables(&answer)[0].rows;
    assert_eq!([3, 4].map(|row| rows[row][1].contains('%')), [false, true]);
}

#[test]
fn a_replay_that_is_off_says_by_how_much() {
    let answer = ask("submit,runtime,start,finish,subclass\n0,80,20,100\n", "auto", Vec::new());
    assert!(!answer.agreement.is_close && answer.alternatives.is_empty());
    assert!(verdict(&answer).contains("does not match what happened: its p50 is off by -20.0%"));
}

#[test]
fn chance_is_told_apart_from_change_where_the_policy_draws_at_random() {
    let rows = (0..200).map(|it| format!("{it},{},{it},{},\n", 1 + it * 5 % 7, it + 8));
    let history = "submit,runtime,start,finish,subclass\n".to_owned() + &String::from_iter(rows);
    let [fifo, sparrow] = ["fifo", "sparrow"]
        .map(|policy| ask_of(vec![Resources::cpus(1); 5], &history, policy, Vec::new()));
    assert_eq!(fifo.agreement.chance, Some(0.0));
    assert!(sparrow.agreement.chance > Some(0.01), "{:?}", sparrow.agreement);
    assert_eq!([&fifo, &sparrow].map(|it| verdict(it).contains("Chance alone")), [false, true]);
}

#[test]
fn a_deadline_is_bought_again_where_the_policy_sells_it() {
    let history = "submit,runtime,cpus,time_limit,deadline,start,finish,subclass\n\
        0,1000,4,1000,,0,1000\n\
        1,900,4,1000,,2000,2900\n\
        2,1000,4,1000,2500,1000,2000\n";
    let fifo = Change::Setting("policy".into(), "fifo".into());
    let answer = ask(history, "auto", vec![vec![fifo]]);
    let met = [&answer.real, &answer.unchanged, &answer.alternatives[0]].map(|it| it.deadlines_met);
    assert_eq!(met, [1, 1, 0]);
}
