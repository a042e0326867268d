//! Reads a kubeconfig from a Secret. Its author must not be able to read the host's files or run commands
//! on it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use davit_api::SecretKeyRef;
use davit_engine::k8s::Object;
use kube::config::Kubeconfig;
use serde_json::Value;

/// The Secret keys that Cluster API, Flux and common practice use.
const DEFAULT_KEYS: [&str; 3] = ["value", "value.yaml", "kubeconfig"];

const COMMAND_REMEDY: &str = "use a token, a client certificate or spec.credentialCommand";
const FILE_REMEDY: &str = "embed the content, as `kubectl config view --minify --flatten` does";

/// For each forbidden field: the top-level list, the key in each of its entries, the field, and what to do
/// instead.
const FORBIDDEN_FIELDS: [(&str, &str, &str, &str); 7] = [
    ("users", "user", "exec", COMMAND_REMEDY),
    ("users", "user", "auth-provider", COMMAND_REMEDY),
    ("users", "user", "tokenFile", "put the token in `token`"),
    ("users", "user", "client-certificate", FILE_REMEDY),
    ("users", "user", "client-key", FILE_REMEDY),
    ("clusters", "cluster", "certificate-authority", FILE_REMEDY),
    ("clusters", "cluster", "proxy-url", "name one of the host's proxies in spec.proxy"),
];

/// The kubeconfig's text. No error from this module quotes it.
pub(crate) fn extract(secret: &Object, reference: &SecretKeyRef) -> Result<Vec<u8>, String> {
    let keys = reference.key.as_deref().map_or(DEFAULT_KEYS.to_vec(), |key| vec![key]);
    let encoded = keys.iter().find_map(|key| secret.at("/data")[key].as_str()).ok_or_else(|| {
        format!("it has no key {}; name the right one in spec.kubeconfigSecretRef.key", keys.join(" or "))
    })?;
    BASE64_STANDARD.decode(encoded).map_err(|_| "its data is not base64".into())
}

pub(crate) fn parse(text: &[u8]) -> Result<kube::Config, String> {
    let mut document =
        davit_yaml::value(text).map_err(|error| format!("the kubeconfig is not YAML: {error}"))?;
    for (list, part, field, remedy) in FORBIDDEN_FIELDS {
        let entries = document.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        let entries: Vec<_> = entries.collect();
        // serde can also deserialize a struct from a list. Its fields then have no names, and would get
        // past the check below.
        if entries.iter().any(|entry| entry.is_array() || entry[part].is_array()) {
            return Err(format!("it is not a kubeconfig: an entry of `{list}` is malformed"));
        }
        let mut values =
            entries.into_iter().filter_map(|entry| entry.get_mut(part)?.as_object_mut()?.remove(field));
        if values.any(|value| !value.is_null() && value != "") {
            return Err(format!("a kubeconfig from a Secret may not have `{field}`; {remedy}"));
        }
    }
    let mut kubeconfig: Kubeconfig = serde_path_to_error::deserialize(document)
        .map_err(|error| format!("it is not a kubeconfig: the value at `{}` is malformed", error.path()))?;
    if let ([only], None | Some("")) = (&kubeconfig.contexts[..], kubeconfig.current_context.as_deref()) {
        kubeconfig.current_context = Some(only.name.clone());
    }
    super::current_config(kubeconfig).map_err(|error| format!("the kubeconfig is unusable: {error}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kubeconfig(cluster: &str, user: &str) -> Result<kube::Config, String> {
        let text = format!(
            "clusters: [{{name: c, cluster: {{server: 'https://127.0.0.1:1', {cluster}}}}}]\n\
             users: [{{name: u, user: {{{user}}}}}]\n\
             contexts: [{{name: x, context: {{cluster: c, user: u}}}}]\n"
        );
        parse(text.as_bytes())
    }

    #[test]
    fn commands_files_and_proxies_are_refused_by_field() {
        for (cluster, user, field) in [
            ("", "exec: {command: 'true'}", "exec"),
            ("", "<<: {exec: {command: 'true'}}", "exec"),
            ("", "auth-provider: {name: gcp}", "auth-provider"),
            ("", "tokenFile: token", "tokenFile"),
            ("", "client-certificate: tls.crt", "client-certificate"),
            ("", "client-key: tls.key", "client-key"),
            ("certificate-authority: ca.crt", "token: t", "certificate-authority"),
            ("proxy-url: 'http://127.0.0.1:2'", "token: t", "proxy-url"),
        ] {
            assert!(kubeconfig(cluster, user).unwrap_err().contains(&format!("`{field}`")), "{field}");
        }
    }

    #[test]
    fn fields_cannot_hide_in_a_list() {
        for text in ["users: [[u, {exec: {command: 'true'}}]]", "users: [{name: u, user: [a, b]}]"] {
            assert!(parse(text.as_bytes()).unwrap_err().contains("an entry of `users`"), "{text}");
        }
    }

    #[test]
    fn an_only_context_is_current_and_empty_fields_are_harmless() {
        let config = kubeconfig("certificate-authority: ''", "token: t, exec: null").unwrap();
        assert_eq!(config.cluster_url, "https://127.0.0.1:1");
        assert!(config.auth_info.token.is_some());
    }

    #[test]
    fn base64_may_be_wrapped() {
        let pem = BASE64_STANDARD.encode("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
        let (start, end) = pem.split_at(20);
        let config = kubeconfig(&format!(r#"certificate-authority-data: "{start}\r\n{end}\n""#), "token: t");
        assert_eq!(config.unwrap().root_cert, Some(vec![vec![0; 3]]));
    }

    #[test]
    fn errors_do_not_quote_the_kubeconfig() {
        for text in
            ["hunter2", "users: hunter2", "users: [{name: u, user: {token: [hunter2]}}]", "a: 'hunter2"]
        {
            let error = parse(text.as_bytes()).unwrap_err();
            assert!(!error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn the_first_usual_key_is_read_unless_one_is_named() {
        let data = json!({"kubeconfig": "Yg==", "value.yaml": "YQ=="});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": data});
        let read = |key: Option<&str>| {
            extract(
                &secret.clone().try_into().unwrap(),
                &SecretKeyRef { name: "s".into(), key: key.map(Into::into) },
            )
        };
        assert_eq!(read(None).unwrap(), b"a");
        assert_eq!(read(Some("kubeconfig")).unwrap(), b"b");
        assert!(read(Some("other")).unwrap_err().contains("no key other"));
    }
}
