//! Tells credentials by their names and their forms, where no Secret says that they are.

use std::sync::LazyLock;

use regex_lite::{Captures, Match, Regex};
use serde_json::Value;

/// How the names of credentials end, in lower case and without punctuation.
const ENDINGS: &str = "password passwd pass passphrase pwd pin token secret credential credentials auth apikey \
                       accesskey secretkey privatekey encryptionkey signingkey licensekey";

static ASSIGNMENT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"([\w.-]+)\\?["']?[ \t]*[:=][ \t]*\\?["']?([^\s"',;&]+)"#).ok());
/// The password in a URL, a private key, and a hashed password.
static RECOGNISABLE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let private_key = "(-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]+-----END [A-Z ]*PRIVATE KEY-----)";
    let hashed = r"(\$(?:2[aby]|apr1|[156]|argon2id?)\$[\w./$=,+]{20,})";
    Regex::new(&format!(r"://[^\s:/@]*:([^\s/@$]+)@|{private_key}|{hashed}")).ok()
});
/// A checksum, unless it is an image's digest; and gzip in base64.
static OPAQUE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(@sha256:)?(?:(H4sI[\w+/]{20,}=*)|[0-9a-f]{32,})").ok());

/// Whether the last part of a path, such as `values.db.adminPassword` or `values.token.value`, names a credential.
pub(super) fn is_credential_name(path: &str) -> bool {
    let path = path.strip_suffix(".value").unwrap_or(path);
    let name = path.rsplit('.').next().unwrap_or(path).replace(['_', '-'], "").to_lowercase();
    !name.starts_with("existing") && ENDINGS.split_whitespace().any(|ending| name.ends_with(ending))
}

/// Whether `text` is in a map of credentials, as at `values.secrets.stripe`, and is no reference or setting.
pub(super) fn is_among_credentials(path: &str, text: &str) -> bool {
    const MAPS: [&str; 5] = ["secrets", "credentials", "passwords", "tokens", "apikeys"];
    const OTHERS: [&str; 9] =
        ["name", "namespace", "key", "ref", "path", "file", "type", "provider", "class"];
    let path = path.to_lowercase();
    let Some((parent, key)) = path.rsplit_once('.') else { return false };
    text.len() >= super::MIN_EMBEDDED_LEN
        && !path.contains("existing")
        && MAPS.iter().any(|ending| parent.ends_with(ending))
        && !OTHERS.iter().any(|ending| key.ends_with(ending))
}

/// Each text and number below `value`, by its path.
pub(super) fn leaves(path: &str, value: &Value) -> Vec<(String, String)> {
    match value {
        Value::String(text) => vec![(path.into(), text.clone())],
        Value::Number(number) => vec![(path.into(), number.to_string())],
        Value::Array(items) => items.iter().flat_map(|item| leaves(path, item)).collect(),
        Value::Object(map) => {
            map.iter().flat_map(|(key, field)| leaves(&format!("{path}.{key}"), field)).collect()
        }
        Value::Null | Value::Bool(_) => Vec::new(),
    }
}

/// The credentials within the file or the connection string called `name`, which may also be used on their own.
pub(super) fn within(name: &str, text: &str) -> Vec<(String, String)> {
    let assignments = ASSIGNMENT.iter().flat_map(|regex| regex.captures_iter(text));
    let mut found: Vec<_> = assignments.map(|it| (format!("{name}.{}", &it[1]), it[2].to_owned())).collect();
    if let Ok(parsed @ Value::Object(_)) = davit_yaml::value_of_text(text) {
        found.extend(leaves(name, &parsed));
    }
    found.retain(|(path, text)| is_credential_name(path) && text.contains(char::is_alphanumeric));
    found.extend(recognisable(text));
    found
}

pub(super) fn recognisable(text: &str) -> Vec<(String, String)> {
    if !text.contains(['@', '$']) && !text.contains("PRIVATE KEY") {
        return Vec::new();
    }
    let matches = RECOGNISABLE.iter().flat_map(|regex| regex.captures_iter(text));
    let credential = |found: Captures| Some(found.iter().skip(1).flatten().next()?.as_str().to_owned());
    matches.filter_map(credential).map(|text| ("a password".into(), text)).collect()
}

/// Replaces each password of a URL, and each value that is assigned to a credential, for which there is a
/// `stand_in`.
pub(super) fn replace_within(text: &str, mut stand_in: impl FnMut(&str) -> Option<String>) -> String {
    let assignments = ASSIGNMENT.iter().flat_map(|regex| regex.captures_iter(text));
    let assigned = assignments.filter(|it| is_credential_name(&it[1])).filter_map(|it| it.get(2));
    let in_urls = RECOGNISABLE.iter().flat_map(|regex| regex.captures_iter(text)).filter_map(|it| it.get(1));
    let mut places: Vec<_> = assigned.chain(in_urls).collect();
    places.sort_by_key(Match::start);
    let (mut replaced, mut done) = (String::new(), 0);
    for place in places {
        // In YAML's flow style a bracket may follow.
        let found = place.as_str().trim_end_matches(['}', ']']);
        if place.start() >= done
            && let Some(stand_in) = stand_in(found)
        {
            replaced.extend([&text[done..place.start()], &stand_in]);
            done = place.start() + found.len();
        }
    }
    replaced + &text[done..]
}

/// Replaces what may have been made from a secret, and cannot be searched. `stand_in` is also told what it is.
pub(super) fn replace_opaque(text: &str, mut stand_in: impl FnMut(&str, &str) -> String) -> String {
    let Some(regex) = OPAQUE.as_ref().filter(|_| text.len() >= 24) else { return text.into() };
    let replaced = regex.replace_all(text, |found: &Captures| match (found.get(1), found.get(2)) {
        (Some(_), _) => found[0].to_owned(),
        (None, Some(_)) => stand_in(&found[0], "compressed data"),
        (None, None) => stand_in(&found[0], "a checksum"),
    });
    replaced.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_found_within_a_file_or_a_url() {
        for text in [
            "user: a\npassword: s3cret\n",
            r#"{"auths": {"r": {"auth": "s3cret"}}}"#,
            "host=db PGPASSWORD='s3cret' port=1",
            "postgres://app:s3cret@db/x",
        ] {
            let found = within("file", text);
            assert!(!found.is_empty() && found.iter().all(|(_, it)| it == "s3cret"), "{text}: {found:?}");
        }
        assert_eq!(within("file", "existingSecret: login\ntopologyKey: zone\nurl: https://a:1/b@c"), []);
    }

    #[test]
    fn a_checksum_is_opaque_but_an_images_digest_is_not() {
        let digest = "ab".repeat(32);
        let text = format!("web@sha256:{digest} {digest} H4sIAAAAAAAAA8tIzcnJBwCGphA2BQAAAA==");
        let replaced = replace_opaque(&text, |_, what| what.into());
        assert_eq!(replaced, format!("web@sha256:{digest} a checksum compressed data"));
    }
}
