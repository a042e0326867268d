//! Filters that work on the values behind placeholders. The output of a macro or a `set` block contains
//! placeholders, which the built-in filters would treat as text.

use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::value::{Rest, ValueKind};
use minijinja::{Environment, ErrorKind, State, filters};
use serde_json::Value;

use super::placeholders::{self, Placeholders};

pub(super) fn add(environment: &mut Environment, placeholders: &Placeholders) {
    let on_text = [
        ("capitalize", minijinja::Value::from_function(filters::capitalize)),
        ("int", minijinja::Value::from_function(filters::int)),
        ("length", minijinja::Value::from_function(filters::length)),
        ("lower", minijinja::Value::from_function(filters::lower)),
        ("replace", minijinja::Value::from_function(filters::replace)),
        ("split", minijinja::Value::from_function(filters::split)),
        ("string", minijinja::Value::from_function(filters::string)),
        ("title", minijinja::Value::from_function(filters::title)),
        ("upper", minijinja::Value::from_function(filters::upper)),
    ];
    for (name, built_in) in on_text {
        let shared = placeholders.clone();
        environment.add_filter(
            name,
            move |state: &mut State, Rest(mut arguments): Rest<minijinja::Value>| {
                if let Some(subject) = arguments.first_mut()
                    && let Some(text) = subject.as_str()
                {
                    *subject = shared.fill_text(text)?.into();
                }
                built_in.call(state, &arguments)
            },
        );
    }

    let shared = placeholders.clone();
    environment.add_filter("b64encode", move |value: minijinja::Value| {
        placeholders::text(&shared.fill(to_json(&value)?)?).map(|text| BASE64_STANDARD.encode(text))
    });
    let shared = placeholders.clone();
    // The built-in `tojson` turns an undefined value into null, and would leave placeholders in JSON strings.
    environment.add_filter("tojson", move |value: minijinja::Value| {
        let json = shared.fill(to_json(&value)?).map(|json| json.to_string().replace('\'', "\\u0027"));
        json.map(minijinja::Value::from_safe_string)
    });
    // Indented text is meant to be part of the YAML, so the result is marked as safe.
    environment.add_filter("indent", |text: String, width: usize, first: Option<bool>| {
        let margin = " ".repeat(width);
        let lines = text
            .trim_end_matches(['\r', '\n'])
            .replace("\r\n", "\n")
            .replace(['\r', '\n'], &format!("\n{margin}"));
        minijinja::Value::from_safe_string(if first == Some(true) { margin + &lines } else { lines })
    });
}

/// Fails on an undefined value at any depth, which would otherwise become null.
pub(super) fn to_json(value: &minijinja::Value) -> Result<Value, minijinja::Error> {
    Ok(match value.kind() {
        ValueKind::Undefined => return Err(ErrorKind::UndefinedError.into()),
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter()?.map(|item| to_json(&item)).collect::<Result<_, _>>()?
        }
        ValueKind::Map => {
            let entry = |key: minijinja::Value| Ok((key.to_string(), to_json(&value.get_item(&key)?)?));
            value.try_iter()?.map(entry).collect::<Result<_, minijinja::Error>>()?
        }
        _ => serde_json::to_value(value).map_err(|_| minijinja::Error::from(ErrorKind::BadSerialization))?,
    })
}
