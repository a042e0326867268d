//! The formats of names and other texts.

use std::fmt;
use std::net::IpAddr;

#[derive(Clone, Copy)]
pub(super) enum Format {
    DnsLabel,
    /// A DNS label that starts with a letter, as in RFC 1035.
    ServiceName,
    DnsSubdomain,
    /// A DNS subdomain that may start with `*.`.
    Host,
    /// The key of a label.
    QualifiedName,
    LabelValue,
    PortName,
    /// A key of a ConfigMap or a Secret.
    DataKey,
    VariableName,
    HeaderName,
    RelativePath,
    Percentage,
    IpAddress,
    Cidr,
}

impl Format {
    pub(super) fn accepts(self, text: &str) -> bool {
        let is_made_of = |others: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c));
        match self {
            Self::DnsLabel => text.len() <= 63 && is_dns_word(text),
            Self::ServiceName => Self::DnsLabel.accepts(text) && text.starts_with(char::is_alphabetic),
            Self::DnsSubdomain => text.len() <= 253 && text.split('.').all(is_dns_word),
            Self::Host => Self::DnsSubdomain.accepts(text.strip_prefix("*.").unwrap_or(text)),
            Self::QualifiedName => match text.split_once('/') {
                Some((prefix, name)) => Self::DnsSubdomain.accepts(prefix) && Self::LabelValue.accepts(name),
                None => Self::LabelValue.accepts(text),
            },
            Self::LabelValue => text.len() <= 63 && is_made_of("-_.") && has_alphanumeric_ends(text),
            Self::PortName => {
                text.len() <= 15
                    && is_dns_word(text)
                    && text.contains(char::is_alphabetic)
                    && !text.contains("--")
            }
            Self::DataKey => {
                (1..=253).contains(&text.len()) && is_made_of("-_.") && text != "." && !text.starts_with("..")
            }
            Self::VariableName => text.chars().all(|c| (' '..='~').contains(&c) && c != '='),
            Self::HeaderName => is_made_of("-"),
            Self::RelativePath => !text.starts_with('/') && text.split('/').all(|part| part != ".."),
            Self::Percentage => text.strip_suffix('%').is_some_and(is_digits),
            Self::IpAddress => address_bits(text).is_some(),
            Self::Cidr => text.split_once('/').is_some_and(|(address, length)| {
                length
                    .parse()
                    .ok()
                    .zip(address_bits(address))
                    .is_some_and(|(length, bits): (u8, _)| length <= bits)
            }),
        }
    }
}

/// Completes "must be".
impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DnsLabel => "at most 63 lower-case letters, digits and inner `-`",
            Self::ServiceName => {
                "at most 63 lower-case letters, digits and inner `-`, starting with a letter"
            }
            Self::DnsSubdomain => "at most 253 lower-case letters, digits, and inner `-` and `.`",
            Self::Host => "a DNS name in lower case, with no scheme or port",
            Self::QualifiedName => {
                "at most 63 letters, digits, and inner `-`, `_` and `.`, after an optional DNS name and `/`"
            }
            Self::LabelValue => "at most 63 letters, digits, and inner `-`, `_` and `.`",
            Self::PortName => {
                "a port's name: at most 15 lower-case letters, digits and inner `-`, with at least one letter"
            }
            Self::DataKey => "made of letters, digits, `-`, `_` and `.`",
            Self::VariableName => "printable ASCII with no `=`",
            Self::HeaderName => "made of letters, digits and `-`",
            Self::RelativePath => "a relative path with no `..`",
            Self::Percentage => "a number with no quotes, or a percentage such as 25%",
            Self::IpAddress => "an IP address",
            Self::Cidr => "a CIDR such as 10.0.0.0/8",
        })
    }
}

fn is_dns_word(text: &str) -> bool {
    has_alphanumeric_ends(text)
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

fn has_alphanumeric_ends(text: &str) -> bool {
    text.starts_with(char::is_alphanumeric) && text.ends_with(char::is_alphanumeric)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Unlike Rust, the server takes an IPv4 address with leading zeros.
fn address_bits(text: &str) -> Option<u8> {
    let octets: Vec<_> = text.split('.').collect();
    if octets.len() == 4 && octets.iter().all(|octet| is_digits(octet) && octet.parse::<u8>().is_ok()) {
        return Some(32);
    }
    text.parse::<IpAddr>().ok().map(|_| 128)
}
