//! The token and the kubeconfig with which the host reaches a target cluster.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use davit_engine::k8s::Object;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

/// A requested token with less time left than this is replaced.
const RENEW_BEFORE: SignedDuration = SignedDuration::from_hours(365 * 24);

/// A ServiceAccount's token. It has neither `Debug` nor `Display`, so that it cannot be printed by accident.
pub(super) struct Token(String);

impl Token {
    /// What a token controller has put in the Secret, if anything.
    pub(super) fn in_secret(secret: &Object) -> Option<Self> {
        Self::new(&String::from_utf8(BASE64_STANDARD.decode(secret.text("/data/token")).ok()?).ok()?)
    }

    /// From the answer to a TokenRequest.
    pub(super) fn in_answer(answer: &Value) -> Option<Self> {
        Self::new(answer["status"]["token"].as_str()?)
    }

    /// From what [`kubeconfig`] returned.
    pub(super) fn in_kubeconfig(text: &[u8]) -> Option<Self> {
        Self::new(serde_json::from_slice::<Value>(text).ok()?["users"][0]["user"]["token"].as_str()?)
    }

    fn new(text: &str) -> Option<Self> {
        let is_valid = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
        is_valid.then(|| Self(text.into()))
    }

    pub(super) fn expiry(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.claims()?["exp"].as_i64()?).ok()
    }

    /// Whether it was requested for `secret`, and will last long enough not to request another.
    pub(super) fn is_still_good(&self, secret: &Object, now: Timestamp) -> bool {
        self.claims().is_some_and(|claims| claims["kubernetes.io"]["secret"]["uid"] == secret.uid())
            && self.expiry().is_some_and(|expiry| now.duration_until(expiry) > RENEW_BEFORE)
    }

    /// `config`, with this token in place of its user.
    pub(super) fn config(&self, config: &kube::Config) -> kube::Config {
        let mut config = config.clone();
        config.auth_info = Default::default();
        config.auth_info.token = Some(self.0.clone().into());
        config
    }

    fn claims(&self) -> Option<Value> {
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(self.0.split('.').nth(1)?).ok()?).ok()
    }
}

/// A kubeconfig that names no file and no command. Of `config` it takes only how to trust the server.
pub(super) fn kubeconfig(config: &kube::Config, server: &str, token: &Token) -> String {
    let mut cluster = json!({"server": server});
    if config.accept_invalid_certs {
        cluster["insecure-skip-tls-verify"] = true.into();
    } else if let Some(authorities) = &config.root_cert {
        let bundle: String = authorities.iter().map(|certificate| pem(certificate)).collect();
        cluster["certificate-authority-data"] = BASE64_STANDARD.encode(bundle).into();
    }
    if let Some(name) = &config.tls_server_name {
        cluster["tls-server-name"] = name.as_str().into();
    }
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "target", "cluster": cluster}],
        "users": [{"name": "davit", "user": {"token": token.0}}],
        "contexts": [{"name": "target", "context": {"cluster": "target", "user": "davit"}}],
        "current-context": "target",
    });
    format!("{kubeconfig:#}\n")
}

fn pem(certificate: &[u8]) -> String {
    let lines: String = certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}

/// Accepts only an address to which a token can be sent safely.
pub(super) fn https_url(text: &str) -> Result<String, &'static str> {
    let url = kube::Config::new(text.parse().map_err(|_| "it is not a URL")?).cluster_url;
    match (url.scheme_str(), url.authority()) {
        (Some("https"), Some(host)) if !host.as_str().contains('@') => Ok(text.trim_end_matches('/').into()),
        _ => Err("write it like https://HOST:PORT"),
    }
}

#[cfg(test)]
mod tests {
    use davit_engine::k8s::ObjectRef;

    use super::*;

    #[test]
    fn a_requested_token_is_kept_only_while_its_secret_exists_and_it_has_a_year_left() {
        let mut secret = Object::named(&ObjectRef::new("v1", "Secret", "kube-system", "davit-hub"));
        secret.set(&["metadata", "uid"], "a");
        for (uid, days, is_good) in [("a", 400, true), ("a", 2, false), ("b", 400, false)] {
            let claims = json!({"exp": days * 86_400, "kubernetes.io": {"secret": {"uid": uid}}});
            let token = Token(format!("x.{}.y", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string())));
            assert_eq!(token.is_still_good(&secret, Timestamp::UNIX_EPOCH), is_good, "{claims}");
        }
        assert!(!Token("opaque".into()).is_still_good(&secret, Timestamp::UNIX_EPOCH));
    }

    #[test]
    fn a_token_goes_only_to_an_https_address() {
        assert_eq!(https_url("https://[::1]:6443/prefix/").unwrap(), "https://[::1]:6443/prefix");
        for bad in
            ["", "http://127.0.0.1:8001", "127.0.0.1:6443", "https://user:password@127.0.0.1", "https://a b"]
        {
            assert!(https_url(bad).is_err(), "{bad}");
        }
    }
}
