//! Quantities such as `500m` and `1Gi`.

use serde_json::Value;

/// The amount, which is exact enough to compare two. None if the server could not read it.
pub(crate) fn amount(quantity: &Value) -> Option<f64> {
    let Some(text) = quantity.as_str().map(str::trim) else { return quantity.as_f64() };
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let position = |suffixes: &[&str]| i32::try_from(suffixes.iter().position(|it| *it == suffix)?).ok();
    let decimal = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]).map(|it| 1000f64.powi(it - 3));
    let binary = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map(|it| 1024f64.powi(it + 1));
    let exponent = || Some(10f64.powi(suffix.strip_prefix(['e', 'E'])?.parse().ok()?));
    let number = match &text[..text.len() - suffix.len()] {
        // The server reads a suffix with no digits as zero.
        "" | "+" | "-" | "." if !text.is_empty() => 0.0,
        digits => digits.parse::<f64>().ok()?,
    };
    Some(number * decimal.or(binary).or_else(exponent)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_suffix_is_read_and_no_other() {
        let read = |text: &str| amount(&text.into());
        assert_eq!(["1.5", "2k", "1Ki", "-1e3", "1E"].map(read), [1.5, 2e3, 1024.0, -1e3, 1e18].map(Some));
        assert_eq!(["", "512MB", "1K", "1gi", "1 Gi", "1.2.3", "1e", "é"].map(read), [None; 8]);
    }
}
