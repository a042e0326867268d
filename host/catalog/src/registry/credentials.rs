//! Credentials as Docker's `config.json` and Kubernetes' pull Secrets hold them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::address::Address;

/// A user name with a password or token. It has no `Debug`, so that it cannot be logged.
pub struct Credentials {
    /// The user name.
    pub username: String,
    /// The password or access token.
    pub password: String,
}

impl Credentials {
    /// The credentials for the address's registry, never those of another host. Credential helpers are not
    /// run.
    pub fn from_docker_config(json: &[u8], address: &Address) -> Result<Option<Self>, &'static str> {
        // The parser's own message may quote a password.
        let config: Value = serde_json::from_slice(json).map_err(|_| "it is not JSON")?;
        let mut entries = config["auths"].as_object().into_iter().flatten();
        let Some((_, entry)) = entries.find(|(key, _)| host_of(key) == address.host()) else {
            return Ok(None);
        };
        let text = |field: &str| entry[field].as_str().filter(|text| !text.is_empty());
        let joined = match (text("username"), text("password"), text("auth")) {
            (Some(username), Some(password), _) => Some(format!("{username}:{password}")),
            (_, _, Some(auth)) => BASE64_STANDARD.decode(auth).ok().and_then(|it| String::from_utf8(it).ok()),
            _ => return Ok(None),
        };
        let pair = joined.as_deref().and_then(|joined| joined.split_once(':'));
        let (username, password) = pair.ok_or("its `auth` is not USER:PASSWORD in base64")?;
        Ok(Some(Self { username: username.into(), password: password.into() }))
    }
}

/// The host that a key of `auths` names. A key may be a URL, as Docker Hub's always is.
fn host_of(key: &str) -> &str {
    let rest = key.split_once("://").map_or(key, |(_, rest)| rest);
    match rest.split('/').next().unwrap_or(rest) {
        "index.docker.io" | "registry-1.docker.io" => "docker.io",
        host => host,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn password_for(host: &str) -> Result<Option<String>, &'static str> {
        let config = json!({"auths": {
            "example.com": {"username": "a", "password": "plain"},
            "https://index.docker.io/v1/": {"auth": BASE64_STANDARD.encode("a:with:colons")},
            "helped.example.com": {},
            "broken.example.com": {"auth": "hunter2!"},
        }});
        let address = format!("oci://{host}/a/b:1").parse().unwrap();
        Ok(Credentials::from_docker_config(config.to_string().as_bytes(), &address)?.map(|it| it.password))
    }

    #[test]
    fn a_registry_gets_its_own_credentials_and_no_others() {
        assert_eq!(password_for("example.com"), Ok(Some("plain".into())));
        assert_eq!(password_for("docker.io"), Ok(Some("with:colons".into())));
        for stranger in ["example.com:5000", "example.com.example.org", "helped.example.com"] {
            assert_eq!(password_for(stranger), Ok(None), "{stranger}");
        }
        assert!(password_for("broken.example.com").is_err());
    }
}
