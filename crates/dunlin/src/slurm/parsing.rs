//! Reading a command line as Slurm's commands do, with the options that mean nothing to Dunlin.

use anyhow::{anyhow, bail};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, CommandFactory, FromArgMatches};

/// Options that are known only by name, in lists with spaces between them.
///
/// `x/` before a name is its letter. `=` after it says that it takes a value, and `?` that it may.
#[derive(Clone, Copy)]
pub(super) struct Foreign {
    /// They change nothing that a job could tell.
    pub(super) harmless: &'static [&'static str],
    /// Each list is refused for a reason.
    pub(super) refused: &'static [(&'static str, &'static str)],
}

impl Foreign {
    pub(super) const fn harmless(harmless: &'static [&'static str]) -> Self {
        Self { harmless, refused: &[] }
    }

    pub(super) fn parse<T: CommandFactory + FromArgMatches>(
        self,
        words: &[String],
    ) -> anyhow::Result<T> {
        let lists = self.harmless.iter().copied().chain(self.refused.iter().map(|(list, _)| *list));
        let command = (T::command().args(lists.flat_map(options)))
            .no_binary_name(true)
            .args_override_self(true)
            .infer_long_args(true)
            .disable_help_flag(true)
            .arg(
                Arg::new("help")
                    .long("help")
                    .alias("usage")
                    .action(ArgAction::Help)
                    .help("Print help"),
            )
            .mut_args(|arg| {
                let takes_next_word = !arg.is_positional()
                    && arg.get_action().takes_values()
                    && !arg.is_require_equals_set();
                arg.allow_hyphen_values(takes_next_word)
            });
        let matches = command.try_get_matches_from(words).map_err(first_line)?;
        self.refuse(&matches)?;
        Ok(T::from_arg_matches(&matches)?)
    }

    fn refuse(self, matches: &ArgMatches) -> anyhow::Result<()> {
        for (list, reason) in self.refused {
            if let Some(arg) = options(list).find(|arg| {
                matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine)
            }) {
                bail!("--{} is not supported: {reason}", arg.get_id());
            }
        }
        Ok(())
    }
}

pub(super) fn options(list: &'static str) -> impl Iterator<Item = Arg> {
    list.split_whitespace().map(|entry| {
        let (letter, rest) = entry.split_once('/').unwrap_or(("", entry));
        let name = rest.trim_end_matches(['=', '?']);
        let arg = Arg::new(name)
            .long(name)
            .short(letter.chars().next())
            .hide(true)
            .action(ArgAction::Set);
        match &rest[name.len()..] {
            "=" => arg,
            "?" => arg.num_args(0..=1).require_equals(true),
            _ => arg.action(ArgAction::SetTrue),
        }
    })
}

/// Help passes through as it is.
fn first_line(error: clap::Error) -> anyhow::Error {
    if !error.use_stderr() {
        return error.into();
    }
    let text = error.to_string();
    anyhow!("{}", text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: "))
}
