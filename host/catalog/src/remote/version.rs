//! What an Addon may give as the version to fetch from a repository.

/// Accepts the name of one version. Otherwise it says what is wrong, as the end of a sentence.
pub(crate) fn check(version: &str) -> Result<(), &'static str> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-+".contains(&byte);
    let number = version.strip_prefix('v').unwrap_or(version).split(['-', '+']).next().unwrap_or_default();
    let is_numeric = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    match version {
        "" => Err("give a version, such as 1.2.3"),
        _ if version.bytes().all(is_allowed) && number.split('.').all(is_numeric) => Ok(()),
        _ if version.contains('_') => {
            Err("write the version as Chart.yaml has it, with + where its tag has _")
        }
        _ => Err("give one exact version, such as 1.2.3; a range or a name such as latest is never resolved"),
    }
}

/// The same version with the prefix `v`, or without it.
pub(crate) fn other_spelling(version: &str) -> String {
    version.strip_prefix('v').map_or_else(|| format!("v{version}"), str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_exact_and_safe_in_a_url() {
        for exact in ["1.2.3", "v1.2.3", "1.2", "20240101", "1.2.3-rc.x", "104.0.1+up1.2.3"] {
            assert_eq!(check(exact), Ok(()), "{exact}");
        }
        for other in
            ["^1.2.3", "~1.2", ">=1.0.0 <2", "1.x", "1.2.*", "*", "1 - 2", "latest", "1/../2", "1.2.3 ", "v"]
        {
            assert!(check(other).unwrap_err().contains("exact"), "{other}");
        }
        assert!(check("1.2.3_up1").unwrap_err().contains("with +"));
        assert!(check("").unwrap_err().contains("give a version"));
    }
}
