//! Formats untrusted text for a terminal.

use std::io::Write;

use davit_engine::text::is_unprintable;
use tabwriter::TabWriter;

/// The text as one line, with each terminal control character replaced by a space.
pub(crate) fn sanitize(text: &str) -> String {
    text.replace(is_unprintable, " ")
}

/// The words as a line for a POSIX shell, each quoted if it needs to be.
pub(crate) fn shell_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_./:=,@+".contains(it);
    let quoted = |word: &str| match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    words.into_iter().map(quoted).collect::<Vec<_>>().join(" ")
}

/// The rows with their columns aligned. An empty cell shows as `-`, unless it is the last.
pub(crate) fn table<Row: AsRef<[String]>>(rows: impl IntoIterator<Item = Row>) -> String {
    let mut aligned = TabWriter::new(Vec::new());
    for row in rows {
        let Some((last, others)) = row.as_ref().split_last() else { continue };
        let cells = others.iter().map(|cell| if cell.is_empty() { "-".into() } else { sanitize(cell) });
        // Writing to memory cannot fail.
        writeln!(aligned, "{}", cells.chain([sanitize(last)]).collect::<Vec<_>>().join("\t")).ok();
    }
    let text = String::from_utf8_lossy(&aligned.into_inner().unwrap_or_default()).into_owned();
    text.lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_cannot_break_the_layout_or_inject_terminal_escapes() {
        let rows = [["NAME", "WHY"], ["a\tb", "x\u{1b}[2J\ny"], ["", ""]].map(|row| row.map(String::from));
        assert_eq!(table(rows), "NAME  WHY\na b   x [2J y\n-\n");
    }

    #[test]
    fn a_shell_reads_each_word_back() {
        let words = ["it's", "a b", "$HOME", "`x`", "*", "", "a;b", "~", r#"{"a":"\"}"#];
        let line = shell_line(["printf", "%s|"].into_iter().chain(words));
        let output = std::process::Command::new("sh").args(["-c", &line]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), words.join("|") + "|");
    }
}
