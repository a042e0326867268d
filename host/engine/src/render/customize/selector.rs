//! Reads a label selector in the form that `kubectl --selector` takes.

use davit_api::{Operator, Requirement, Selector};

/// An empty text selects everything.
pub(super) fn parse(text: &str) -> Result<Selector, String> {
    if text.trim().is_empty() {
        return Ok(Selector::default());
    }
    let mut is_in_set = false;
    let terms = text.split(|character| {
        is_in_set = character == '(' || (is_in_set && character != ')');
        character == ',' && !is_in_set
    });
    let parsed = terms.map(str::trim).map(|term| {
        requirement(term).ok_or_else(|| {
            format!("{term:?} is none of key=value, key!=value, key in (a,b), key notin (a,b), key and !key")
        })
    });
    Ok(Selector { match_expressions: parsed.collect::<Result<_, _>>()?, ..Selector::default() })
}

fn requirement(term: &str) -> Option<Requirement> {
    let (key, operator, values) = if let Some((head, set)) = term.split_once('(') {
        let (key, operator) = match head.split_whitespace().collect::<Vec<_>>()[..] {
            [key, "in"] => (key, Operator::In),
            [key, "notin"] => (key, Operator::NotIn),
            _ => return None,
        };
        (key, operator, set.strip_suffix(')')?.split(',').collect())
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, Operator::NotIn, vec![value])
    } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
        (key, Operator::In, vec![value])
    } else if let Some(key) = term.strip_prefix('!') {
        (key, Operator::DoesNotExist, Vec::new())
    } else {
        (term, Operator::Exists, Vec::new())
    };
    let key = word(key).filter(|key| !key.is_empty())?;
    Some(Requirement { key, operator, values: values.into_iter().map(word).collect::<Option<_>>()? })
}

fn word(text: &str) -> Option<String> {
    let text = text.trim();
    text.chars().all(|it| it.is_ascii_alphanumeric() || "-_./".contains(it)).then(|| text.into())
}
