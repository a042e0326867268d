//! What a schema says of one value beyond its type: its format and its bounds.

use base64::Engine as _;
use base64::alphabet::STANDARD;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use regex_lite::Regex;
use serde_json::Value;

use super::quantity;

/// Go's decoder ignores the unused bits of the last character.
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&STANDARD, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));

/// `declared` is the schema as its parent has it, and `schema` what that refers to.
pub(super) fn violation(declared: &Value, schema: &Value, value: &Value) -> Option<String> {
    let is_of_type = |name| declared["$ref"].as_str().is_some_and(|reference| reference.ends_with(name));
    if is_of_type(".Quantity") && quantity::amount(value).is_none() {
        return Some("must be a quantity such as 500m, 2, 512Mi or 1G".into());
    }
    match value {
        Value::Number(number) => {
            let number = number.as_f64()?;
            let is_int32 = schema["format"] == "int32" || is_of_type(".IntOrString");
            if is_int32 && (number.fract() != 0.0 || !(i32::MIN.into()..=i32::MAX.into()).contains(&number)) {
                return Some("must be an integer of 32 bits".into());
            }
            out_of_bounds(schema, number, ["minimum", "maximum"], "")
        }
        Value::String(text) => text_violation(schema, text),
        Value::Array(items) => {
            out_of_bounds(schema, items.len() as f64, ["minItems", "maxItems"], " items long")
        }
        _ => None,
    }
}

fn text_violation(schema: &Value, text: &str) -> Option<String> {
    if schema["format"] == "byte" && BASE64.decode(text.replace(['\r', '\n'], "")).is_err() {
        return Some("must be base64".into());
    }
    // A pattern that only Go can read is not checked.
    if let Some(pattern) = schema["pattern"].as_str()
        && Regex::new(pattern).is_ok_and(|regex| !regex.is_match(text))
    {
        return Some(format!("must match {pattern}"));
    }
    out_of_bounds(schema, text.chars().count() as f64, ["minLength", "maxLength"], " characters long")
}

fn out_of_bounds(schema: &Value, size: f64, keywords: [&str; 2], unit: &str) -> Option<String> {
    match keywords.map(|keyword| schema[keyword].as_f64()) {
        [Some(least), _] if size < least => Some(format!("must be at least {least}{unit}")),
        [_, Some(most)] if size > most => Some(format!("must be at most {most}{unit}")),
        _ => None,
    }
}
