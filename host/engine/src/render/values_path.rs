//! Paths into values, such as `provider.token`.

use serde_json::{Map, Value};

/// Keeps the values well within the depth that a stored revision may have.
const MAX_NAMES: usize = 32;

/// The names of a path. Dots separate them, and `\.` is a dot within one.
pub fn parse(path: &str) -> Result<Vec<String>, &'static str> {
    let mut names: Vec<String> = Vec::new();
    for part in path.split('.') {
        match names.last_mut() {
            Some(name) if name.ends_with('\\') => name.replace_range(name.len() - 1.., &format!(".{part}")),
            _ => names.push(part.into()),
        }
    }
    match () {
        () if names.iter().any(String::is_empty) => Err("has an empty name; write it like provider.token"),
        () if path.contains('[') => Err("names an item of a list, and can name only keys of maps"),
        () if names.len() > MAX_NAMES => Err("is over 32 names deep"),
        () => Ok(names),
    }
}

/// The values that have nothing but `value`, at the path of these names.
pub fn nest(names: Vec<String>, value: Value) -> Map<String, Value> {
    match names.into_iter().rfold(value, |inner, name| Map::from_iter([(name, inner)]).into()) {
        Value::Object(values) => values,
        _ => Map::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dot_separates_names_unless_it_is_escaped() {
        assert_eq!(
            parse(r"annotations.example\.com/a\.b.c").unwrap(),
            ["annotations", "example.com/a.b", "c"]
        );
        for bad in ["", ".a", "a..b", "a.", "hosts[0]", &["a"; 33].join(".")] {
            assert!(parse(bad).is_err(), "{bad}");
        }
    }
}
