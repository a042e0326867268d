//! `--set KEY=VALUE`.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

/// The values that one assignment stands for. Errors name the key, and never quote the value.
pub(super) fn parse(assignment: &str) -> Result<Map<String, Value>> {
    let Some((key, text)) = assignment.split_once('=') else {
        bail!("--set needs KEY=VALUE, such as image.tag=v2")
    };
    let path = path(key);
    ensure!(
        !path.iter().any(String::is_empty),
        r"--set {key:?}: a part of the key is empty; write \. for a dot within one"
    );
    ensure!(!key.contains('['), "--set {key:?}: a list is set whole, as in ports=[80,443]");
    ensure!(path.len() <= 64, "--set: the key has more than 64 parts");
    let leaf = value(text).with_context(|| format!("--set {key:?}"))?;
    let nested = path.into_iter().rfold(leaf, |inner, key| Value::from_iter([(key, inner)]));
    Ok(serde_json::from_value(nested)?)
}

fn path(key: &str) -> Vec<String> {
    // NUL is a safe placeholder for an escaped dot, since no command-line argument can contain it.
    key.replace(r"\.", "\0").split('.').map(|part| part.replace('\0', ".")).collect()
}

/// A YAML list, map or quoted string is parsed. So is a JSON number, boolean or null that serialises back to
/// the same text. Anything else stays a string.
fn value(text: &str) -> Result<Value> {
    if text.starts_with(['[', '{', '"', '\'']) {
        let values = davit_yaml::values(format!("value: {text}").as_bytes());
        let value =
            values.ok().filter(|values| values.len() == 1).and_then(|mut values| values.remove("value"));
        return value.context(
            r#"the value starts like a YAML list, map or string, but is none; quote it: '"[text"'"#,
        );
    }
    let typed = serde_json::from_str::<Value>(text).ok().filter(|value| {
        let written = value.to_string();
        written == text
    });
    Ok(typed.unwrap_or_else(|| text.into()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn set(assignment: &str) -> Value {
        parse(assignment).map_or_else(|error| format!("{error:#}").into(), Value::Object)
    }

    #[test]
    fn a_value_is_typed_only_where_nothing_is_lost() {
        for (text, value) in
            [("3", json!(3)), ("-0.5", json!(-0.5)), ("true", json!(true)), ("null", json!(null))]
        {
            assert_eq!(set(&format!("a={text}")), json!({"a": value}));
        }
        for text in ["", "1.10", "007", "1e3", "no", "a=b,c", "a: b # c", " 1", "12345678901234567890123"] {
            assert_eq!(set(&format!("a={text}")), json!({"a": text}));
        }
        assert_eq!(set(r#"a="3""#), json!({"a": "3"}));
        assert_eq!(set("a=[{b: 1}, c]"), json!({"a": [{"b": 1}, "c"]}));
    }

    #[test]
    fn dots_nest_unless_they_are_escaped() {
        assert_eq!(
            set(r"selector.kubernetes\.io/os=linux"),
            json!({"selector": {"kubernetes.io/os": "linux"}})
        );
    }

    #[test]
    fn a_malformed_assignment_is_refused_without_its_value() {
        for assignment in
            ["hunter2", "=hunter2", "a..b=hunter2", "a[0]=hunter2", "a=[hunter2", "a='hunter2'\nb: c"]
        {
            let error = set(assignment);
            assert!(
                error.as_str().is_some_and(|error| error.starts_with("--set") && !error.contains("hunter2")),
                "{error}"
            );
        }
    }
}
