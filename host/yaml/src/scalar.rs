//! Resolves a scalar to null, a boolean, a number or text, by kubectl's rules.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Number, Value};

use crate::error::Error;

/// A scalar with the text that it was written as.
#[derive(Clone)]
pub(crate) struct Scalar<'a> {
    pub(crate) text: Cow<'a, str>,
    pub(crate) resolved: ScalarValue,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ScalarValue {
    Null,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Text,
    /// An unquoted `<<`: a merge as a key, and text elsewhere.
    Merge,
}

impl<'a> Scalar<'a> {
    /// A scalar with neither quotes nor a tag.
    pub(crate) fn plain(text: Cow<'a, str>) -> Self {
        Self { resolved: resolve(&text), text }
    }

    pub(crate) fn quoted(text: Cow<'a, str>) -> Self {
        Self { text, resolved: ScalarValue::Text }
    }

    /// A scalar tagged `!!name`. Tags that kubectl does not know leave it as text.
    pub(crate) fn tagged(text: Cow<'a, str>, name: &str) -> Result<Self, Error> {
        let mismatch = || Error::new(format!("the value does not fit its tag `!!{name}`"));
        match (name, resolve(&text)) {
            ("null", resolved @ ScalarValue::Null)
            | ("bool", resolved @ ScalarValue::Bool(_))
            | ("int" | "float", resolved @ (ScalarValue::Signed(_) | ScalarValue::Unsigned(_)))
            | ("float", resolved @ ScalarValue::Float(_))
            | ("merge", resolved @ ScalarValue::Merge) => Ok(Self { text, resolved }),
            ("null" | "bool" | "int" | "float", _) => Err(mismatch()),
            ("binary", _) => {
                let bytes = STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| mismatch())?;
                let text = String::from_utf8(bytes).map_err(|_| {
                    Error::new("JSON cannot hold these bytes; drop `!!binary` to keep the base64")
                })?;
                Ok(Self::quoted(text.into()))
            }
            _ => Ok(Self::quoted(text)),
        }
    }

    pub(crate) fn to_json(&self) -> Result<Value, Error> {
        Ok(match self.resolved {
            ScalarValue::Null => Value::Null,
            ScalarValue::Bool(value) => value.into(),
            ScalarValue::Signed(value) => value.into(),
            ScalarValue::Unsigned(value) => value.into(),
            // kubectl sends 1.0 as 1, which an integer field accepts.
            ScalarValue::Float(value) if value.fract() == 0.0 && value.abs() < 2f64.powi(53) => {
                (value as i64).into()
            }
            ScalarValue::Float(value) => Number::from_f64(value)
                .ok_or_else(|| Error::new("JSON has no infinity and no NaN; put it in quotes"))?
                .into(),
            ScalarValue::Text | ScalarValue::Merge => self.text.as_ref().into(),
        })
    }

    /// The JSON key that kubectl converts this scalar to: `on` becomes `true`, and `0x10` becomes `16`.
    pub(crate) fn to_key(&self) -> Cow<'_, str> {
        match self.resolved {
            ScalarValue::Bool(value) => value.to_string().into(),
            ScalarValue::Signed(value) => value.to_string().into(),
            ScalarValue::Float(value) => float_key(value as f32).into(),
            _ => Cow::Borrowed(&self.text),
        }
    }

    /// Refuses a number that would be written back differently, such as `1.10` or `007`.
    pub(crate) fn check_lossless(&self) -> Result<(), Error> {
        let is_lossless = match self.resolved {
            ScalarValue::Signed(value) => value.to_string() == self.text,
            ScalarValue::Unsigned(value) => value.to_string() == self.text,
            ScalarValue::Float(value) => {
                value.to_string() == self.text || self.to_json()?.to_string().as_str() == self.text
            }
            _ => true,
        };
        if is_lossless {
            return Ok(());
        }
        Err(Error::new(
            "read as a number, this would lose its spelling; quote it to keep the text, \
             or write the number in plain decimal with no extra zeros",
        ))
    }
}

fn resolve(text: &str) -> ScalarValue {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => ScalarValue::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            ScalarValue::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            ScalarValue::Bool(false)
        }
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => ScalarValue::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => ScalarValue::Float(f64::NEG_INFINITY),
        ".nan" | ".NaN" | ".NAN" => ScalarValue::Float(f64::NAN),
        "<<" => ScalarValue::Merge,
        _ => number(text).unwrap_or(ScalarValue::Text),
    }
}

fn number(text: &str) -> Option<ScalarValue> {
    match text.as_bytes().first()? {
        b'0'..=b'9' | b'+' | b'-' => {}
        // After a leading decimal point, an underscore is allowed only between two digits.
        b'.' if text.split('_').collect::<Vec<_>>().windows(2).all(|sides| {
            sides[0].ends_with(|c: char| c.is_ascii_digit())
                && sides[1].starts_with(|c: char| c.is_ascii_digit())
        }) => {}
        _ => return None,
    }
    let digits = text.replace('_', "");
    integer(&digits)
        .or_else(|| digits.parse().ok().filter(|value: &f64| value.is_finite()).map(ScalarValue::Float))
}

/// A Go integer literal, with a sign.
fn integer(text: &str) -> Option<ScalarValue> {
    let magnitude = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match magnitude.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &magnitude[2..]),
        [b'0', b'o' | b'O', ..] => (8, &magnitude[2..]),
        [b'0', b'b' | b'B', ..] => (2, &magnitude[2..]),
        [b'0', ..] => (8, magnitude),
        _ => (10, magnitude),
    };
    // kubectl accepts a sign after the radix prefix in one case only: `0b-1` is -1.
    if digits.starts_with(['+', '-']) && !text.starts_with("0b") {
        return None;
    }
    let value = i128::from_str_radix(digits, radix).ok()?;
    let value = if text.starts_with('-') { -value } else { value };
    i64::try_from(value)
        .map(ScalarValue::Signed)
        .or_else(|_| u64::try_from(value).map(ScalarValue::Unsigned))
        .ok()
}

/// Formats a float as kubectl does in a key: Go's `%g`, with the fewest digits that identify it.
fn float_key(value: f32) -> String {
    let scientific = format!("{value:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse().ok()?))) {
        Some((_, -4..6)) => value.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => scientific.to_lowercase().replace("inf", ".inf").replace("nan", ".nan"),
    }
}
