//! Things in words, for the commands and the dashboard alike.

pub(crate) mod endings;
pub(crate) mod gpus;
pub(crate) mod job;
pub(crate) mod outlook;
pub(crate) mod time;
pub(crate) mod workers;

use std::fmt::Display;

pub(crate) fn shorten(text: &str, most: usize) -> String {
    match text.char_indices().nth(most - 1) {
        Some((end, _)) if text.chars().nth(most).is_some() => format!("{}…", &text[..end]),
        _ => text.into(),
    }
}

/// Quoted as a shell would need it.
pub(crate) fn command_line(words: &[String]) -> String {
    let quote = |word: &String| {
        let is_plain = !word.is_empty()
            && word.chars().all(|c| c.is_alphanumeric() || "_-./:=,@%+{}".contains(c));
        if is_plain { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// `1 job`, or `2 jobs`.
pub(crate) fn counted(count: impl Display, thing: &str) -> String {
    let count = count.to_string();
    format!("{count} {thing}{}", if count == "1" { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_quoted_only_where_a_shell_needs_it() {
        let words = ["echo", "{}", "it's", "", "$x"].map(String::from);
        assert_eq!(command_line(&words), r"echo {} 'it'\''s' '' '$x'");
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!([shorten("éééé", 3), shorten("ééé", 3)], ["éé…", "ééé"]);
    }
}
