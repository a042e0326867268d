//! Makes kube read a kubeconfig as kubectl does, and refuses what kube would panic on.

use http::HeaderValue;
use kube::config::{AuthInfo, Cluster, Kubeconfig, KubeconfigError};
use secrecy::{ExposeSecret, SecretString};

/// The configuration of the current context. Its `proxy_url` is the kubeconfig's own.
pub fn current_config(mut kubeconfig: Kubeconfig) -> Result<kube::Config, KubeconfigError> {
    // For a cluster that has no proxy, kube would take `HTTPS_PROXY` and ignore `NO_PROXY`.
    const NO_PROXY: &str = "none://none/";
    normalise_kubeconfig(&mut kubeconfig);
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        cluster.proxy_url.get_or_insert_with(|| NO_PROXY.into());
    }
    let mut config = kube::Config::try_from(kubeconfig)?;
    config.proxy_url.take_if(|url| url == NO_PROXY);
    if let Some(cluster) = config.auth_info.exec.as_mut().and_then(|plugin| plugin.cluster.as_mut()) {
        cluster.proxy_url.take_if(|url| url == NO_PROXY);
    }
    Ok(config)
}

/// Removes the fields that are empty, which kubectl takes for absent, and the line breaks in base64.
fn normalise_kubeconfig(kubeconfig: &mut Kubeconfig) {
    kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()).for_each(normalise_cluster);
    kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()).for_each(normalise_user);
}

fn normalise_cluster(cluster: &mut Cluster) {
    drop_empty_path(&mut cluster.certificate_authority);
    unwrap_base64(&mut cluster.certificate_authority_data);
    for text in
        [&mut cluster.certificate_authority_data, &mut cluster.proxy_url, &mut cluster.tls_server_name]
    {
        text.take_if(|text| text.is_empty());
    }
}

fn normalise_user(user: &mut AuthInfo) {
    [&mut user.token_file, &mut user.client_certificate, &mut user.client_key]
        .into_iter()
        .for_each(drop_empty_path);
    unwrap_base64(&mut user.client_certificate_data);
    user.client_key_data =
        user.client_key_data.take().map(|key| without_line_breaks(key.expose_secret()).into());
    for text in [
        &mut user.client_certificate_data,
        &mut user.username,
        &mut user.impersonate,
        &mut user.impersonate_uid,
    ] {
        text.take_if(|text| text.is_empty());
    }
    for secret in [&mut user.token, &mut user.client_key_data] {
        secret.take_if(|secret| secret.expose_secret().is_empty());
    }
}

/// kube has joined each path to the kubeconfig's folder, so one that was empty now ends in a slash.
fn drop_empty_path(path: &mut Option<String>) {
    path.take_if(|path| path.is_empty() || path.ends_with('/'));
}

fn unwrap_base64(text: &mut Option<String>) {
    *text = text.as_deref().map(without_line_breaks);
}

fn without_line_breaks(text: &str) -> String {
    text.replace(['\r', '\n'], "")
}

/// Must pass before a client is made. It trims the token, as `echo` and editors leave a line break after it. No error quotes it.
pub fn check_config(config: &mut kube::Config) -> Result<(), &'static str> {
    if !matches!(config.cluster_url.scheme_str(), Some("https" | "http")) {
        return Err("its `server` must start with https://");
    }
    // HTTP/2 allows no user and password in an address.
    if let Some((credentials, _)) = config.cluster_url.authority().and_then(|it| it.as_str().rsplit_once('@'))
    {
        tracing::warn!("the user and password in a kubeconfig's `server` are not sent");
        let server = config.cluster_url.to_string().replacen(&format!("{credentials}@"), "", 1);
        config.cluster_url = server.parse().map_err(|_| "its `server` is not a URL")?;
    }
    if let Some(token) = &mut config.auth_info.token {
        *token = SecretString::from(token.expose_secret().trim());
        HeaderValue::from_str(token.expose_secret()).map_err(
            |_| "its token has a line break or another control character; put the token on one line",
        )?;
    }
    Ok(())
}
