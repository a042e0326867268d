//! Makes text from users, plugins and clusters safe and short enough to show.

/// Whether this is a control character, a line separator, or a mark that changes the direction of text.
pub fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Makes `text` one line that is safe to print on a terminal, by dropping unprintable characters. After
/// `limit` characters it is cut, and `…` is added.
pub fn printable(text: &str, limit: usize) -> String {
    let mut characters = text.trim().chars().filter_map(|character| match character {
        '\n' | '\t' => Some(' '),
        _ => (!is_unprintable(character)).then_some(character),
    });
    let mut line: String = characters.by_ref().take(limit).collect();
    line.extend(characters.next().map(|_| '…'));
    line
}

/// The maximum length of the message of one verdict or component condition, in bytes.
pub(crate) const MAX_MESSAGE: usize = 1024;
/// The maximum length of the name of a component, a reason or an operand.
pub(crate) const MAX_NAME: usize = 63;

/// Makes `text` fit a status field or an event: at most `limit` bytes, ending in `...` if it was cut.
/// Unprintable characters other than line feeds become spaces.
pub(crate) fn lines(text: &str, limit: usize) -> String {
    const ELLIPSIS: &str = "...";
    let text = text.trim();
    let (kept, mark) = if text.len() > limit {
        (&text[..text.floor_char_boundary(limit.saturating_sub(ELLIPSIS.len()))], ELLIPSIS)
    } else {
        (text, "")
    };
    kept.replace("\r\n", "\n").replace(|c: char| is_unprintable(c) && c != '\n', " ") + mark
}

/// Like [`lines`], but line feeds become spaces too.
pub(crate) fn line(text: &str, limit: usize) -> String {
    lines(text, limit).replace('\n', " ")
}

/// Converts `text` to the UpperCamelCase of a condition's reason: `cert-manager` becomes `CertManager`.
pub(crate) fn identifier(text: &str) -> String {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .flat_map(|word| word.char_indices().map(|(i, c)| if i == 0 { c.to_ascii_uppercase() } else { c }))
        .take(MAX_NAME)
        .collect()
}

/// Joins the first 3 items, and counts the rest as one more item: `a; b; c; and 2 more`. For long items, such
/// as whole messages.
pub(crate) fn listing(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    const SHOWN: usize = 3;
    let mut items = items.into_iter();
    let mut shown: Vec<_> = items.by_ref().take(SHOWN).collect();
    match items.count() {
        0 => {}
        more => shown.push(format!("and {more} more")),
    }
    shown.join(separator)
}

/// Joins the first 12 items, and counts the rest: `a, b, …, l and 2 more`. For short items, such as names.
pub fn join_first<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    const SHOWN: usize = 12;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(separator),
        more => format!("{} and {more} more", shown.join(separator)),
    }
}
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_are_taken_out() {
        assert_eq!(printable("a\x1b[2J\r\nb\u{202e}\u{9b}\0\n", 80), "a[2J b");
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(printable("ééé", 3), "ééé");
        assert_eq!(printable("éééé", 3), "ééé…");
    }
}
