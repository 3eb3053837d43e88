//! The manual's examples. Each page's `sh` blocks are run in order, in a sandbox with the files and
//! programs that they name, from `props.sh`, and must succeed. What they print is not compared.

use std::fs;
use std::path::{Path, PathBuf};

use dunlin_core::Settings;
use dunlin_core::net::Declaration;
use dunlin_sim::trace::{ReadOptions, Trace};

use crate::sandbox::{Sandbox, finish};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const SETTINGS: &str = "notify.command = 'true'
    worker.cpus = 16
    worker.mem = '64G'
    worker.gpus = 16
    worker.gpu_model = 'a100'
    worker.gpu_mem = '40G'";
/// Lines with these need a terminal, a build or other machines, or never end. Other tests do what
/// they say, and here only their options are checked.
const NOT_RUN: [&str; 21] = [
    "cargo ",
    "apt-get ",
    "python3 -m venv",
    "helm ",
    "ssh ",
    "systemd-run ",
    "127.0.0.1:9440",
    "--cacert",
    "--pty",
    "dunlin attach",
    "forward",
    "dunlin dashboard",
    "dunlin demo",
    "--watch",
    "dunlin server",
    "dunlin worker",
    "dunlin dispatcher",
    "dunlin pool",
    "dunlin drain",
    "restart node3",
    "postgres://",
];
/// Those of the clients are followed in `slurm::clients`, and a cluster is made in `cluster`.
const NOT_RUN_AT_ALL: [&str; 2] = ["cluster.md", "pools.md:0"];

fn files_in(dirs: &[&str]) -> impl Iterator<Item = PathBuf> {
    let entries = dirs.iter().flat_map(|dir| fs::read_dir(Path::new(ROOT).join(dir)).unwrap());
    entries.map(|entry| entry.unwrap().path()).filter(|it| it.extension() == Some("md".as_ref()))
}

fn pages() -> impl Iterator<Item = (String, String)> {
    files_in(&["", "docs"]).map(|path| {
        (path.file_name().unwrap().display().to_string(), fs::read_to_string(path).unwrap())
    })
}

fn blocks<'a>(page: &'a str, language: &str) -> impl Iterator<Item = &'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn every_command_runs_or_at_least_has_the_options_that_it_is_given() {
    let mut commands = 0;
    for (name, page) in pages().filter(|(_, page)| page.contains("```sh")) {
        let mut script = String::from(include_str!("props.sh"));
        for (number, block) in blocks(&page, "sh").enumerate() {
            let is_run = ![&name, &format!("{name}:{number}")]
                .iter()
                .any(|it| NOT_RUN_AT_ALL.contains(&it.as_str()));
            for line in block.replace("\\\n", " ").replace("|\n", "| ").lines() {
                let is_run = is_run && !NOT_RUN.iter().any(|it| line.contains(it));
                script += &if is_run { line.into() } else { asking_for_help(line) };
                script.push('\n');
                commands += usize::from(is_run);
            }
        }
        let (lab, script) =
            (Sandbox::with(SETTINGS), script.replace("users.ada", "users.$(id -un)"));
        let mut shell = lab.program("bash");
        shell.args(["-evc", &script]).env("DUNLIN", &lab.binary).env("ROOT", ROOT);
        let finished = finish(shell.spawn().unwrap());
        assert_eq!(finished.code, 0, "{name}:\n{}", finished.stderr);
    }
    assert!(commands > 50, "only {commands} were found");
}

/// An option that is unknown is refused before `--help` is reached.
fn asking_for_help(line: &str) -> String {
    let Some((_, words)) = line.split_once("dunlin ").filter(|_| !line.contains("cargo ")) else {
        return String::new();
    };
    let words = words.split(' ').take_while(|word| !["--", "#", ">"].contains(word));
    format!("dunlin {} --help", Vec::from_iter(words).join(" "))
}

#[test]
fn every_file_is_read() {
    let mut files = 0;
    for (name, page) in pages() {
        for block in blocks(&page, "toml") {
            let settings = Settings::from_toml(block).map(drop);
            assert!(
                settings.is_ok() || Declaration::from_toml(block).is_ok(),
                "{name}: {settings:?}"
            );
            files += 1;
        }
        for block in blocks(&page, "csv") {
            Trace::read(block.as_bytes(), ReadOptions::default()).expect(&name);
            files += 1;
        }
    }
    assert!(files > 5, "only {files} were found");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for own in files_in(&["", "docs", "docs/clients"]) {
        let page = fs::read_to_string(&own).unwrap();
        let targets = page.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for target in targets.filter(|target| !target.starts_with("http")) {
            let (file, heading) = target.split_once('#').unwrap_or((target, ""));
            let path = if file.is_empty() { own.clone() } else { own.with_file_name(file) };
            let has_heading = || {
                fs::read_to_string(&path)
                    .unwrap()
                    .lines()
                    .any(|it| it.starts_with('#') && anchor(it) == heading)
            };
            assert!(path.exists() && (heading.is_empty() || has_heading()), "{own:?}: {target}");
        }
    }
}
