//! Completions and man pages, both made from the `--help` text.

use std::fs;
use std::path::Path;

use anyhow::Context;
use clap::CommandFactory;

use crate::cli::Cli;
use crate::print::print_line;

pub(super) fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generators would offer the hidden commands too.
    let all = Cli::command();
    let visible = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut public =
        clap::Command::new("dunlin").version(env!("CARGO_PKG_VERSION")).subcommands(visible);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public, "dunlin", &mut script);
    print_line(String::from_utf8(script)?.trim_end())
}

pub(super) fn man_pages(dir: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(dir)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), dir))
        .with_context(|| format!("cannot write to {}", dir.display()))
}
