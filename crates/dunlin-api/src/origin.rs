//! What a submission resembles, as digests for the scheduler. They are never stored, so the rules
//! here may change freely.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::Path;

use dunlin_core::{Origin, UserId};

use crate::Submission;

/// A file with one of these endings is the program, and any other is its input.
const SCRIPTS: [&str; 11] = ["R", "jar", "jl", "js", "m", "pl", "py", "r", "rb", "sbatch", "sh"];

impl Submission {
    pub(crate) fn origin(&self, owner: &str, has_lines: bool) -> Origin {
        // Under `{}`, other tasks make other commands, and other lines always may.
        let tasks = self.array.as_ref().filter(|_| self.command.iter().any(|it| it.contains("{}")));
        let class = self.class.as_ref().map_or_else(|| digest(shape(&self.command)), digest);
        Origin {
            user: UserId(digest(owner)),
            command: (!has_lines).then(|| digest((&self.command, tasks))),
            class: Some(class),
        }
    }
}

/// The command without its numbers and the names of its input files.
fn shape(command: &[String]) -> Vec<String> {
    let is_data = |ending: &&str| {
        ending.starts_with(char::is_alphabetic)
            && ending.chars().all(char::is_alphanumeric)
            && !SCRIPTS.contains(ending)
    };
    let blank = |argument: &String| {
        let ending = Path::new(argument).extension().and_then(|it| it.to_str());
        match ending.filter(is_data).filter(|_| !argument.contains(' ')) {
            Some(ending) => ending.to_owned(),
            None => argument.replace(|c: char| c.is_ascii_digit() || c == '.', ""),
        }
    };
    command.iter().take(1).cloned().chain(command.iter().skip(1).map(blank)).collect()
}

fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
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
