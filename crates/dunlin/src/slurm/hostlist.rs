//! Slurm's lists of machines, such as `node[01-03,7],login`.

use anyhow::{Context, ensure};

const MAX_HOSTS: usize = 100_000;
const MAX_NAME_BYTES: usize = 128;

pub(super) fn expand(list: &str) -> anyhow::Result<Vec<String>> {
    let mut hosts = Vec::new();
    for entry in entries(list) {
        hosts.extend(
            expand_entry(entry)
                .with_context(|| format!("{list:?} is not a list of at most 100,000 hosts"))?,
        );
        ensure!(hosts.len() <= MAX_HOSTS, "a list can have at most 100,000 hosts");
    }
    Ok(hosts)
}

/// Splits at the commas that are outside brackets.
pub(super) fn entries(list: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    let is_boundary = move |c| {
        is_inside = c == '[' || is_inside && c != ']';
        c == ',' && !is_inside
    };
    list.split(is_boundary).filter(|entry| !entry.is_empty())
}

fn expand_entry(entry: &str) -> Option<Vec<String>> {
    let mut pieces = entry.split('[');
    let mut names = vec![pieces.next()?.to_owned()];
    for piece in pieces {
        let (ranges, suffix) = piece.split_once(']')?;
        let mut longer = Vec::new();
        for (name, range) in
            names.iter().flat_map(|name| ranges.split(',').map(move |it| (name, it)))
        {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (width, numbers) = (first.len(), first.parse::<u32>().ok()?..=last.parse().ok()?);
            let is_sound = !numbers.is_empty()
                && name.len() + width + suffix.len() <= MAX_NAME_BYTES
                && longer.len() + numbers.size_hint().0 <= MAX_HOSTS;
            is_sound.then_some(())?;
            longer.extend(
                numbers.map(|number| [name, &format!("{number:0width$}"), suffix].concat()),
            );
        }
        names = longer;
    }
    Some(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_list_of_hosts_or_of_jobs_upsets_the_parsers() {
        const SAMPLES: &[&str] =
            &["n[08-10,3],b", "r[1-2]n[1,5]x", "12_[1-5,9],13.batch,100120000001"];
        crate::fuzzing::fuzz(2000, SAMPLES, |list| {
            expand(list).is_ok() | crate::slurm::ids::Id::parse_all(&[list.into()]).is_ok()
        });
    }

    #[test]
    fn ranges_keep_their_zeros_and_multiply() {
        assert_eq!(expand("n[08-10,3],b").unwrap(), ["n08", "n09", "n10", "n3", "b"]);
        assert_eq!(expand("r[1-2]n[1,5]x").unwrap(), ["r1n1x", "r1n5x", "r2n1x", "r2n5x"]);
        assert!(
            ["n[1", "n[a]", "n[5-1]", "n[0-999][0-999]", &format!("n[{}1]", "0".repeat(70_000))]
                .iter()
                .all(|list| expand(list).is_err())
        );
    }
}
