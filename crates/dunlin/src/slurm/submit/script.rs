//! A batch script: its text, and the options in its `#SBATCH` lines.

use std::env;
use std::fs::File;
use std::io;

use anyhow::{Context, ensure};
use dunlin_api::Submission;
use dunlin_api::slurm::is_our_link;
use dunlin_core::Bytes;

use crate::text_file;

/// With no path, it is standard input.
pub(super) fn read(path: Option<&str>) -> anyhow::Result<String> {
    let limit = Bytes(Submission::MAX_SCRIPT_BYTES as u64);
    let text = match path {
        // Opening it again by that name fails if it is a socket.
        None | Some("/dev/stdin") => text_file::decode(io::stdin(), limit),
        Some(path) => text_file::decode(
            File::open(path).with_context(|| format!("Unable to open file {path}"))?,
            limit,
        ),
    };
    check(&text.context("cannot read the script")?)
}

fn check(text: &str) -> anyhow::Result<String> {
    ensure!(!text.trim().is_empty(), "Batch script is empty!");
    ensure!(
        text.starts_with("#!"),
        "This does not look like a batch script. The first line must start with #! and an interpreter, such as #!/bin/sh"
    );
    // No interpreter's name ends in a return, so there it shows how the file ends its lines.
    let is_from_windows = text.split('\n').next().is_some_and(|first| first.contains('\r'));
    Ok(if is_from_windows { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into() })
}

/// A login shell sets its `PATH` afresh, and would lose our `srun`. So its script gets a command at
/// the front of the second line, which leaves every line its number.
pub(super) fn keep_links_on_path(script: String) -> String {
    let amend = || {
        let (first, rest) = script.split_once('\n')?;
        let (shell, option) = first.trim_end().rsplit_once([' ', '\t'])?;
        let is_login = option == "--login"
            || !option.starts_with("--") && option.starts_with('-') && option.contains('l');
        let is_bourne =
            ["/sh", "bash", "dash", "ksh", "zsh"].iter().any(|it| shell.trim_end().ends_with(it));
        let search_path = env::var_os("PATH").filter(|_| is_login && is_bourne)?;
        let dir = env::split_paths(&search_path).find(|dir| is_our_link(&dir.join("srun")))?;
        Some(format!("{first}\nPATH={}:$PATH; {rest}", shlex::try_quote(dir.to_str()?).ok()?))
    };
    amend().unwrap_or(script)
}

/// The words of the `#SBATCH` lines before the first command.
pub(super) fn directives(script: &str) -> anyhow::Result<Vec<String>> {
    let mut words = Vec::new();
    for (line, number) in header(script).zip(1..) {
        let Some(options) = line.strip_prefix("#SBATCH") else { continue };
        words.extend(shlex::split(options).with_context(|| {
            format!("line {number} of the script has a quote that is never closed")
        })?);
    }
    Ok(words)
}

/// Slurm would translate these, and we don't.
pub(super) fn is_for_another_scheduler(script: &str) -> bool {
    let has = |prefix| header(script).any(|line| line.starts_with(prefix));
    (has("#PBS ") || has("#BSUB ")) && !has("#SBATCH")
}

fn header(script: &str) -> impl Iterator<Item = &str> {
    script.lines().take_while(|line| line.trim_start().chars().next().is_none_or(|c| c == '#'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directives_end_at_the_first_command() {
        let script = "#!/bin/sh\n\n#SBATCH -J 'a b' # why\n##SBATCH -c9\n #SBATCH -c8\n#SBATCH\t-c2\nls\n#SBATCH -c7";
        assert_eq!(directives(script).unwrap(), ["-J", "a b", "-c2"]);
        assert!(
            directives("#!/bin/sh\n#SBATCH -J 'a").unwrap_err().to_string().starts_with("line 2")
        );
    }

    #[test]
    fn a_script_saved_on_windows_reads_as_any_other_and_returns_elsewhere_stay() {
        assert_eq!(check("#!/bin/sh\r\nls\r\n").unwrap(), "#!/bin/sh\nls\n");
        assert_eq!(check("#!/bin/sh\necho 'a\r\n'").unwrap(), "#!/bin/sh\necho 'a\r\n'");
    }
}
