//! What people type: amounts, settings, arrays and the patterns of files' names.

use std::fmt::Display;
use std::str::FromStr;

use dunlin_api::slurm::Names;
use dunlin_api::template::Subject;
use dunlin_core::net::{Declaration, Rate};
use dunlin_core::units::{parse_duration, parse_named_count, show_duration};
use dunlin_core::{Array, Bytes, Credits, JobId, MilliCpus, Multiple, Settings, Share, TaskIndex};

use super::fuzz;
use crate::client::selection::Selection;
use crate::submission::deadline::Deadline;

fn is_shown<T: FromStr + Display>(text: &str) -> bool {
    text.parse::<T>().is_ok_and(|it| !it.to_string().is_empty())
}

#[test]
fn amounts() {
    const SAMPLES: &[&str] = &[
        "90",
        "2h5m",
        "1.5d",
        "1:30:00",
        "250ms",
        "512M",
        "4GiB",
        "0.05",
        "5%",
        "200mbit",
        "128MB/s",
        "licence=3",
        "17:30",
        "2027-01-31 09:00",
        "2027-01-31T09:00:00-05:00",
        "3-9",
        "last",
    ];
    fuzz(20_000, SAMPLES, |text| {
        parse_duration(text).map(show_duration).is_ok()
            | is_shown::<Bytes>(text)
            | is_shown::<MilliCpus>(text)
            | text.parse::<Share>().is_ok()
            | is_shown::<Rate>(text)
            | is_shown::<Credits>(text)
            | text.parse::<Multiple>().is_ok()
            | text.parse::<Selection>().is_ok()
            | parse_named_count(text).is_ok()
            | Deadline::parse(text).map(Deadline::as_time).is_ok()
    });
}

#[test]
fn arrays() {
    fuzz(20_000, &["1-1000:5%10", "1,3,7-9", "0-4:2,10"], |text| {
        let Ok(array) = text.parse::<Array>() else { return false };
        for task in [0, array.tasks() / 2, array.tasks() - 1].map(TaskIndex) {
            assert_eq!(array.index(array.number(task)), Some(task));
        }
        assert_eq!(
            array.excerpt(0..array.tasks()).parse::<Array>().unwrap().tasks(),
            array.tasks()
        );
        true
    });
}

#[test]
fn settings_and_declarations() {
    const SAMPLES: &[&str] = &[
        "policy = 'hawk'\nhawk.victims = 10\n[worker]\ncpus = 2\nmem = '4G'\nlease = '5m'\nresources.a = 3",
        "users.ada = { weight = 2, cpus = 8, jobs = 100 }\ncredits = { rate = 30, cap = 500 }",
        "[overcommit]\nrisk = '5%'\nslot = 300\nsigmas = 5\n[net]\nrate = '10gbit'\nother = 0.1",
        "node1 = { send = '50%', receive = '2gbit' }\n'*' = { receive = 0.1 }",
    ];
    fuzz(5000, SAMPLES, |text| {
        Settings::from_toml(text).is_ok() | Declaration::from_toml(text).is_ok()
    });
}

#[test]
fn patterns_of_files() {
    fuzz(10_000, &["out/{job}-{task}-{}.log", "slurm-%A_%3a-%x-%10j.%s%%"], |pattern| {
        let (job, name) = (JobId(7), "é");
        let names = Names { id: 9, job, task: Some(3), step: None, name, user: name, node: name };
        [None, Some(names)].into_iter().all(|slurm| {
            let task = Subject { job, number: 3, line: Some("é {}"), is_array: true, slurm };
            task.shares(pattern) | task.path("/", pattern).is_absolute()
        })
    });
}
