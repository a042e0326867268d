//! The texts that replace secrets.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

/// Keeps a stand-in for a whole file short enough to read.
const MAX_LEN: usize = 64;

/// Gives equal secrets one stand-in, and different ones different stand-ins. Nothing in a stand-in follows from
/// its secret but its rough form, so that a schema or a template that took the secret most likely takes it too.
#[derive(Default)]
pub(super) struct StandIns {
    by_secret: BTreeMap<String, String>,
    /// The name of the secret behind each stand-in.
    pub(super) names: BTreeMap<String, String>,
}

impl StandIns {
    pub(super) fn of(&mut self, secret: &str, name: &str) -> String {
        let number = self.by_secret.len() + 1;
        let stand_in = self.by_secret.entry(secret.into()).or_insert_with(|| shaped_like(secret, number));
        self.names.entry(stand_in.clone()).or_insert_with(|| name.into());
        stand_in.clone()
    }
}

fn shaped_like(secret: &str, number: usize) -> String {
    let word = format!("standin{number:03}");
    let unit = secret.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = secret.len() - unit.len();
    let (address, length) = secret.split_once('/').unwrap_or((secret, ""));
    if digits > 0 && ["", "s", "m", "h", "Ki", "Mi", "Gi", "Ti"].contains(&unit) {
        format!("1{number:0width$}{unit}", width = digits.clamp(5, 15) - 1)
    } else if address.parse::<Ipv4Addr>().is_ok() && (length.is_empty() || length.parse::<u8>().is_ok()) {
        // This range is reserved for benchmarks.
        format!("198.18.{}.{}{}", number / 100, 100 + number % 100, &secret[address.len()..])
    } else if let Some(scheme) = ["https://", "http://"].iter().find(|scheme| secret.starts_with(**scheme)) {
        format!("{scheme}{word}.example")
    } else {
        format!("{word:x<width$}", width = secret.len().min(MAX_LEN))
    }
}

/// Another text of the same form.
pub(super) fn varied(stand_in: &str) -> String {
    if stand_in.contains("standin") {
        return stand_in.replace("standin", "standby");
    }
    stand_in
        .strip_prefix("198.18")
        .map_or_else(|| stand_in.replacen('1', "2", 1), |rest| format!("198.19{rest}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stand_in_has_the_form_of_its_secret_and_the_same_secret_gets_the_same() {
        let mut stand_ins = StandIns::default();
        let secrets =
            ["hunter2", "a-much-longer-one", "73915", "512Mi", "10.1.0.0/16", "https://a:b@c", "hunter2"];
        assert_eq!(
            secrets.map(|secret| stand_ins.of(secret, "")),
            [
                "standin001",
                "standin002xxxxxxx",
                "10003",
                "10004Mi",
                "198.18.0.105/16",
                "https://standin006.example",
                "standin001"
            ]
        );
        assert!(stand_ins.names.keys().all(|it| varied(it) != *it && varied(it).len() == it.len()));
    }
}
