//! A count or a percentage, such as the size of a batch.

use std::borrow::Cow;
use std::fmt;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A number of things, written like `3` or `25%`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "IntOrString", into = "IntOrString")]
pub enum Amount {
    /// An absolute number.
    Count(u32),
    /// A percentage of a total.
    Percent(u16),
}

impl Amount {
    /// The absolute number, given the `total`. A percentage is rounded up.
    pub fn of(self, total: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => {
                (u64::from(percent) * u64::from(total)).div_ceil(100).try_into().unwrap_or(u32::MAX)
            }
        }
    }
}

impl TryFrom<IntOrString> for Amount {
    type Error = String;

    /// A quoted number is refused: Kubernetes tools disagree on whether it is a count or a percentage.
    fn try_from(written: IntOrString) -> Result<Self, String> {
        let (amount, shown) = match written {
            IntOrString::Int(count) => (count.try_into().ok().map(Self::Count), count.to_string()),
            IntOrString::String(text) => {
                let percent = text.strip_suffix('%').and_then(|digits| digits.parse().ok());
                (percent.map(Self::Percent), format!("{text:?}"))
            }
        };
        amount.ok_or_else(|| format!("{shown} is not an amount; write it like 3, unquoted, or like 25%"))
    }
}

impl From<Amount> for IntOrString {
    fn from(amount: Amount) -> Self {
        match amount {
            Amount::Count(count) => Self::Int(count.try_into().unwrap_or(i32::MAX)),
            Amount::Percent(_) => Self::String(amount.to_string()),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "minimum": 0,
            "maximum": i32::MAX,
            "pattern": "^[0-9]{1,3}%$",
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_reads_what_it_writes() {
        for (written, amount) in [(json!(3), Amount::Count(3)), (json!("25%"), Amount::Percent(25))] {
            assert_eq!(Amount::deserialize(&written).unwrap(), amount);
            assert_eq!(json!(amount), written);
        }
    }

    #[test]
    fn anything_but_a_count_or_a_whole_percentage_is_refused() {
        for written in [json!("0.2"), json!("ab"), json!(-1), json!("5"), json!("-5%"), json!("")] {
            assert!(Amount::deserialize(&written).unwrap_err().to_string().contains("25%"), "{written}");
        }
    }

    #[test]
    fn a_percentage_is_rounded_up_and_cannot_overflow() {
        assert_eq!([0, 1, 10, 11].map(|total| Amount::Percent(10).of(total)), [0, 1, 1, 2]);
        assert_eq!(Amount::Percent(999).of(u32::MAX), u32::MAX);
    }
}
