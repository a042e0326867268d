//! Credentials as Docker's `config.json` and Kubernetes' Secrets hold them.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::HeaderValue;
use serde_json::Value;

use crate::secret::SecretData;

/// One way to sign in. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Credentials {
    /// A user name with a password or an access token.
    Password {
        /// The user name.
        username: String,
        /// The password or access token.
        password: String,
    },
    /// An OAuth 2 refresh token, which the registry's token service exchanges for access.
    IdentityToken(String),
    /// A bearer token for the registry itself.
    RegistryToken(String),
}

impl Credentials {
    /// The key of a Secret that holds Docker's `config.json`.
    pub const DOCKER_CONFIG_KEY: &str = ".dockerconfigjson";

    /// The entries whose keys match `location`, which is `HOST/PATH`, with the most specific first. Keys match as
    /// in the kubelet. Credential helpers are not run.
    pub fn from_docker_config(json: &[u8], location: &str) -> Result<Vec<Self>, &'static str> {
        // The parser's own message may quote a password.
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let config: Value = serde_json::from_slice(json).map_err(|_| "it is not JSON")?;
        // The older `.dockercfg` has the entries at the top.
        let entries = config.get("auths").unwrap_or(&config).as_object().into_iter().flatten();
        let mut entries: Vec<_> = entries.map(|(key, entry)| (Scope::of_key(key), entry)).collect();
        entries.retain(|(scope, _)| scope.contains(&Scope::of(location)));
        entries.sort_by(|(one, _), (other, _)| other.cmp(one));
        entries.into_iter().filter_map(|(_, entry)| Self::from_entry(entry).transpose()).collect()
    }

    /// The credentials that a source's pull Secret must have for `location`. Empty if there is no Secret.
    pub fn required(secret: Option<&SecretData>, location: &str) -> Result<Vec<Self>, String> {
        let Some(SecretData(data)) = secret else { return Ok(Vec::new()) };
        // A file that was given to `kubectl create secret` usually ends in a newline.
        let line =
            |key: &str| Some(String::from_utf8_lossy(data.get(key)?).trim_end_matches(['\r', '\n']).into());
        let config = data.get(Self::DOCKER_CONFIG_KEY).or(data.get(".dockercfg"));
        match (config, line("username"), line("password")) {
            (Some(json), ..) => match Self::from_docker_config(json, location) {
                Ok(found) if found.is_empty() => {
                    Err(format!("its pull Secret has no credentials for {location}"))
                }
                found => found.map_err(|why| format!("its pull Secret is unusable: {why}")),
            },
            (None, Some(username), Some(password)) => Ok(vec![Self::Password { username, password }]),
            _ => Err(format!(
                "its pull Secret needs the keys username and password, or {}; see `kubectl create secret docker-registry`",
                Self::DOCKER_CONFIG_KEY
            )),
        }
    }

    fn from_entry(entry: &Value) -> Result<Option<Self>, &'static str> {
        let text = |field: &str| entry[field].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let token = text("identitytoken").map(Self::IdentityToken);
        if let Some(token) = token.or(text("registrytoken").map(Self::RegistryToken)) {
            return Ok(Some(token));
        }
        let joined = match (text("username"), text("password"), text("auth")) {
            (Some(username), Some(password), _) => Some(format!("{username}:{password}")),
            (_, _, Some(auth)) => BASE64_STANDARD.decode(auth).ok().and_then(|it| String::from_utf8(it).ok()),
            _ => return Ok(None),
        };
        let pair = joined.as_deref().and_then(|joined| joined.split_once(':'));
        let (username, password) = pair.ok_or("its `auth` is not USER:PASSWORD in base64")?;
        Ok(Some(Self::Password { username: username.into(), password: password.into() }))
    }

    /// The header of HTTP's basic authentication, for a password.
    pub(crate) fn basic(&self) -> Option<HeaderValue> {
        let Self::Password { username, password } = self else { return None };
        format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}"))).parse().ok()
    }
}

/// A host with its port, and a path. Of two that contain the same location, the greater is more specific.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Scope<'a> {
    host: String,
    path: &'a str,
}

impl<'a> Scope<'a> {
    fn of(location: &'a str) -> Self {
        let (host, path) = location.split_once('/').unwrap_or((location, ""));
        let host = match host.to_ascii_lowercase() {
            host if ["index.docker.io", "registry-1.docker.io"].contains(&host.as_str()) => {
                "docker.io".into()
            }
            host => host,
        };
        Self { host, path }
    }

    /// A key may be a URL with the version of the API in it, as Docker Hub's always is.
    fn of_key(key: &'a str) -> Self {
        let Self { host, path } = Self::of(key.split_once("://").map_or(key, |(_, rest)| rest));
        let (first, rest) = path.split_once('/').unwrap_or((path, ""));
        Self { host, path: if ["v1", "v2"].contains(&first) { rest } else { path } }
    }

    /// Each label of the host may have a `*`. The port must be the same, and the path a prefix.
    fn contains(&self, other: &Scope<'_>) -> bool {
        let ((patterns, port), (labels, other_port)) =
            (labels_and_port(&self.host), labels_and_port(&other.host));
        port == other_port
            && patterns.len() == labels.len()
            && patterns.iter().zip(labels).all(|(pattern, label)| matches_glob(pattern, label))
            && other.path.starts_with(self.path)
    }
}

fn labels_and_port(host: &str) -> (Vec<&str>, &str) {
    let (name, port) = host.rsplit_once(':').unwrap_or((host, ""));
    (name.split('.').collect(), port)
}

fn matches_glob(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    middle.split('*').fold(inner, |text, part| Some(text?.split_once(part)?.1)).is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secrets(credentials: Vec<Credentials>) -> Vec<String> {
        let secret = |credentials| match credentials {
            Credentials::Password { password, .. } => password,
            Credentials::IdentityToken(token) => format!("identity {token}"),
            Credentials::RegistryToken(token) => format!("registry {token}"),
        };
        credentials.into_iter().map(secret).collect()
    }

    #[test]
    fn a_repository_gets_the_credentials_that_the_kubelet_would_give_it() {
        let password = |password: &str| json!({"username": "a", "password": password});
        let config = json!({"auths": {
            "example.com": password("host"),
            "example.com/team": password("team"),
            "https://example.com/v2/team/app": password("app"),
            "paths.example/one": password("one"),
            "*.glob.example": password("glob"),
            "eu-*.glob.example": password("eu"),
            "https://index.docker.io/v1/": {"auth": BASE64_STANDARD.encode("a:with:colons")},
            "azure.example": {"auth": BASE64_STANDARD.encode("0000:"), "identitytoken": "i"},
            "bearer.example": {"registrytoken": "r"},
            "helped.example.com": {},
            "broken.example.com": {"auth": "hunter2!"},
        }});
        let find =
            |location| Credentials::from_docker_config(config.to_string().as_bytes(), location).map(secrets);
        for (location, expected) in [
            ("example.com/other/app", &["host"][..]),
            ("example.com/team/app", &["app", "team", "host"]),
            ("paths.example/one/app", &["one"]),
            ("paths.example/two/app", &[]),
            ("eu-1.glob.example/app", &["eu", "glob"]),
            ("a.b.glob.example/app", &[]),
            ("glob.example/app", &[]),
            ("docker.io/a/b", &["with:colons"]),
            ("registry-1.docker.io/a/b", &["with:colons"]),
            ("azure.example/app", &["identity i"]),
            ("bearer.example/app", &["registry r"]),
            ("example.com:5000/app", &[]),
            ("example.com.example.org/app", &[]),
            ("helped.example.com/app", &[]),
        ] {
            assert_eq!(find(location).unwrap(), expected, "{location}");
        }
        assert!(find("broken.example.com/app").is_err());
    }

    #[test]
    fn a_secret_may_hold_a_plain_password_or_either_docker_format() {
        let required = |data: &[(&str, &str)]| {
            let data = SecretData(
                data.iter().map(|(key, value)| (key.to_string(), value.as_bytes().into())).collect(),
            );
            Credentials::required(Some(&data), "example.com/app").map(secrets)
        };
        assert_eq!(required(&[("username", "a\n"), ("password", " b \r\n")]).unwrap(), [" b "]);
        assert_eq!(required(&[(".dockercfg", r#"{"example.com": {"auth": "YTpi"}}"#)]).unwrap(), ["b"]);
        assert!(required(&[(".dockerconfigjson", "{}")]).unwrap_err().contains("no credentials for"));
        assert!(required(&[("token", "b")]).unwrap_err().contains("username and password"));
    }
}
