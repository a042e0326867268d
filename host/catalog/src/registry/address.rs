//! `oci://HOST/REPOSITORY:TAG` and `oci://HOST/REPOSITORY@DIGEST`.

use std::fmt;
use std::str::FromStr;

use oci_client::Reference;

/// The reference of an OCI artifact. It has no defaults: neither Docker Hub nor the tag `latest`.
#[derive(Debug, Clone)]
pub struct Address(pub(super) Reference);

impl Address {
    /// The registry's host, with its port if it has one.
    pub fn host(&self) -> &str {
        self.0.registry()
    }

    /// `HOST/REPOSITORY`, which decides what credentials are used.
    pub fn location(&self) -> String {
        format!("{}/{}", self.host(), self.0.repository())
    }

    /// The digest, or else the tag.
    pub(crate) fn reference(&self) -> &str {
        self.0.digest().or(self.0.tag()).unwrap_or_default()
    }

    /// Whether it names a digest, and so always the same content.
    pub(crate) fn is_pinned(&self) -> bool {
        self.0.digest().is_some()
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write it like oci://registry.example.com/plugins/name:1.0.0, in lower case";
        let rest = text.strip_prefix("oci://").ok_or(FORM)?;
        let (host, path) = rest.split_once('/').ok_or(FORM)?;
        // A tag cannot have the + of a chart's version, so Helm stores it as _.
        let (repository, tag) = path.split_at(path.find(':').unwrap_or(path.len()));
        let reference: Reference =
            format!("{host}/{repository}{}", tag.replace('+', "_")).parse().map_err(|_| FORM)?;
        if !host.contains(['.', ':']) && host != "localhost" {
            return Err("the registry's host needs a dot or a port, or it would be taken for Docker Hub");
        }
        if !path.contains([':', '@']) {
            return Err("it names no version; add a tag, such as :1.0.0, or a digest, such as @sha256:…");
        }
        Ok(Self(reference))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "oci://{}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_names_its_registry_and_its_version() {
        let pinned = format!("oci://localhost/a@sha256:{}", "0".repeat(64));
        for good in ["oci://example.com/a/b:1.0", "oci://127.0.0.1:5000/a:v1", &pinned] {
            let address: Address = good.parse().unwrap();
            assert_eq!((address.to_string().as_str(), address.is_pinned()), (good, good == pinned));
        }
        assert_eq!("oci://example.com/a:1.0.0+up2".parse::<Address>().unwrap().reference(), "1.0.0_up2");
        for (bad, cause) in [
            ("example.com/a:1", "write it like"),
            ("oci://example.com/A:1", "lower case"),
            ("oci://user:password@example.com/a:1", "write it like"),
            ("oci://example.com/a@sha256:00", "write it like"),
            ("oci://team/a:1", "Docker Hub"),
            ("oci://example.com:5000/a", "no version"),
        ] {
            assert!(bad.parse::<Address>().unwrap_err().contains(cause), "{bad}");
        }
    }
}
