//! What a submission resembles, as digests for the scheduler. History is stored under
//! them, so a change to a class's rules forgets its runs.

use std::path::Path;

use dunlin_core::{Digest, Origin, UserId};

use crate::Submission;

/// A file with one of these endings is the program, and any other is its input.
const SCRIPTS: [&str; 11] = ["R", "jar", "jl", "js", "m", "pl", "py", "r", "rb", "sbatch", "sh"];

impl Submission {
    pub(crate) fn origin(&self, owner: &str, has_lines: bool) -> Origin {
        // Under `{}`, other tasks make other commands, and other lines always may.
        let tasks = self.array.as_ref().filter(|_| self.command.iter().any(|it| it.contains("{}")));
        let script = self.slurm.iter().flat_map(|batch| batch.digest.iter().chain(&self.array));
        let class = self.class.clone().map_or_else(|| shape(&self.command), |class| vec![class]);
        let name = self.name.as_deref().filter(|_| self.class.is_none());
        Origin {
            user: UserId::named(owner),
            command: (!has_lines).then(|| {
                Digest::default()
                    .texts(&self.command)
                    .texts(tasks.into_iter().chain(script))
                    .finish()
            }),
            class: Some(
                Digest::default().number(self.class.is_some().into()).texts(class).finish(),
            ),
            name: name.map(|name| Digest::default().text(&without_numbers(name)).finish()),
        }
    }
}

/// The command without its numbers and the names of its input files.
pub fn shape(command: &[String]) -> Vec<String> {
    let is_data = |ending: &&str| {
        ending.starts_with(char::is_alphabetic)
            && ending.chars().all(char::is_alphanumeric)
            && !SCRIPTS.contains(ending)
    };
    let blank = |argument: &String| {
        let ending = Path::new(argument).extension().and_then(|it| it.to_str());
        match ending.filter(is_data).filter(|_| !argument.contains(' ')) {
            Some(ending) => ending.to_owned(),
            None => without_numbers(argument),
        }
    };
    command.iter().take(1).cloned().chain(command.iter().skip(1).map(blank)).collect()
}

fn without_numbers(text: &str) -> String {
    text.replace(|c: char| c.is_ascii_digit() || c == '.', "")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_of_one_class(a: &str, b: &str) -> bool {
        let shape = |line: &str| shape(&line.split(' ').map(String::from).collect::<Vec<_>>());
        shape(a) == shape(b)
    }

    #[test]
    fn parameters_and_inputs_vary_within_a_class_but_programs_do_not() {
        assert!(are_of_one_class("python train.py --lr=0.1 7", "python train.py --lr=3 12"));
        assert!(are_of_one_class("gzip logs/march.txt", "gzip april.txt"));
        assert!(!are_of_one_class("python train.py", "python plot.py"));
        assert!(!are_of_one_class("make test", "make clean"));
    }
}
