//! Prints YAML with comments.

use davit_engine::k8s::Object;

use crate::table::sanitize;

/// One document that starts with `lines` as comments.
pub(crate) fn document(lines: &[String], object: &Object) -> Result<String, davit_yaml::Error> {
    Ok(format!("---\n{}{}", comments(lines), davit_yaml::to_string(object)?))
}

/// Each line as one comment, whatever it holds.
pub(crate) fn comments(lines: &[String]) -> String {
    // YAML allows these nowhere, not even in a comment.
    let comment = |line| format!("# {}", sanitize(line).replace(['\u{feff}', '\u{fffe}', '\u{ffff}'], " "));
    lines.iter().map(|line| comment(line).trim_end().to_owned() + "\n").collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_text_can_end_a_comment() {
        let text = super::comments(&["a\nkind: x\r---\u{85}b\u{2028}c\u{ffff}d".into(), String::new()]);
        assert_eq!(text, "# a kind: x --- b c d\n#\n");
    }
}
