//! The credentials of a kubeconfig that can change while the host runs: those in files, and those that an
//! `exec` plugin prints. Client certificates that cannot change are also loaded here.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use jiff::Timestamp;
use kube::config::AuthInfo;
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use super::exec;
use super::tls::ClientCertificate;
use crate::client::credentials::ExecCredentials;

/// How often files are read again, as in client-go.
const FILE_INTERVAL: Duration = Duration::from_secs(60);
/// The least time between two renewals, so that a plugin that fails is not run for every request.
const MIN_INTERVAL_WHEN_DUE: Duration = Duration::from_secs(10);
const MIN_INTERVAL_WHEN_REJECTED: Duration = Duration::from_secs(1);

pub(super) struct Credentials {
    pub(super) authorization: Option<HeaderValue>,
    pub(super) certificate: Option<ClientCertificate>,
    renew_at: Option<Timestamp>,
}

pub(super) struct Authenticator {
    /// What to load the credentials from again. `None` if they cannot change.
    source: Option<Box<AuthInfo>>,
    current: Mutex<Arc<Credentials>>,
    /// When the last renewal ended. It is locked while one runs.
    renewed_at: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

impl Authenticator {
    /// Loads the credentials, and leaves in `user` only what kube is to handle. Blocks while the plugin runs.
    pub(super) fn take_from(user: &mut AuthInfo) -> Result<Arc<Self>, String> {
        let has_password = user.username.is_some() && user.password.is_some();
        let is_overridden = user.auth_provider.is_some() || has_password || user.token.is_some();
        let (token_file, plugin) = (user.token_file.take(), user.exec.take());
        let source = AuthInfo {
            exec: plugin.filter(|_| !is_overridden && token_file.is_none()),
            token_file: if is_overridden { None } else { token_file },
            client_certificate: user.client_certificate.take(),
            client_certificate_data: user.client_certificate_data.take(),
            client_key: user.client_key.take(),
            client_key_data: user.client_key_data.take(),
            ..AuthInfo::default()
        };
        let printed = source.exec.as_ref().map(exec::run_blocking).transpose()?;
        let current = Mutex::new(Arc::new(Credentials::load(&source, printed)?));
        let source = (source.exec.is_some() || names_files(&source)).then(|| Box::new(source));
        Ok(Arc::new(Self { source, current, renewed_at: Arc::default() }))
    }

    /// If they are due for renewal, that starts in the background, so a slow plugin delays no request.
    pub(super) fn current(self: &Arc<Self>) -> Arc<Credentials> {
        let current = self.current.lock().clone();
        if current.renew_at.is_some_and(|at| at <= Timestamp::now())
            && let Ok(renewed_at) = self.renewed_at.clone().try_lock_owned()
            && renewed_at.is_none_or(|at| at.elapsed() >= MIN_INTERVAL_WHEN_DUE)
        {
            tokio::spawn(self.clone().renew(renewed_at));
        }
        current
    }

    /// Other credentials than the `rejected` ones, if there are any. Concurrent callers share one renewal.
    pub(super) async fn replace_rejected(
        self: &Arc<Self>,
        rejected: &Credentials,
    ) -> Option<Arc<Credentials>> {
        self.source.as_ref()?;
        let other = || Some(self.current.lock().clone()).filter(|current| !current.is_same_as(rejected));
        let renewed_at = self.renewed_at.clone().lock_owned().await;
        if other().is_none() && renewed_at.is_none_or(|at| at.elapsed() >= MIN_INTERVAL_WHEN_REJECTED) {
            // In a task, so that it finishes even if this request times out.
            tokio::spawn(self.clone().renew(renewed_at)).await.ok()?;
        }
        other()
    }

    /// Keeps the old credentials if it fails.
    async fn renew(self: Arc<Self>, mut renewed_at: OwnedMutexGuard<Option<Instant>>) {
        let Some(source) = &self.source else { return };
        let printed = match &source.exec {
            Some(plugin) => exec::run(plugin).await.map(Some),
            None => Ok(None),
        };
        match printed.and_then(|printed| Credentials::load(source, printed)) {
            Ok(renewed) => *self.current.lock() = Arc::new(renewed),
            Err(cause) => tracing::warn!(cause, "cannot renew the kubeconfig's credentials"),
        }
        *renewed_at = Some(Instant::now());
    }
}

impl Credentials {
    /// What the plugin has printed wins over what the kubeconfig has. No error quotes a credential.
    fn load(source: &AuthInfo, printed: Option<ExecCredentials>) -> Result<Self, String> {
        let (printed, renew_at) = match printed {
            Some(ExecCredentials { user, renew_at }) => (user, renew_at),
            None if names_files(source) => {
                (AuthInfo::default(), Timestamp::now().checked_add(FILE_INTERVAL).ok())
            }
            None => (AuthInfo::default(), None),
        };
        let authorization = match (&printed.token, &source.token_file) {
            (Some(token), _) => Some(bearer("the token of its `exec` plugin", token.expose_secret())?),
            (None, Some(path)) => {
                Some(bearer(&format!("its tokenFile {path}"), &String::from_utf8_lossy(&read(path)?))?)
            }
            (None, None) => None,
        };
        let certificate = match certificate_of(&printed)? {
            Some(certificate) => Some(certificate),
            None => certificate_of(source)?,
        };
        Ok(Self { authorization, certificate, renew_at })
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.authorization == other.authorization && self.certificate == other.certificate
    }
}

fn names_files(user: &AuthInfo) -> bool {
    user.token_file.is_some() || user.client_certificate.is_some() || user.client_key.is_some()
}

fn bearer(origin: &str, token: &str) -> Result<HeaderValue, String> {
    let token = token.trim_start_matches('\u{feff}').trim();
    if token.is_empty() {
        return Err(format!("{origin} is empty"));
    }
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| {
        format!("{origin} has a line break or another control character; put the token on one line")
    })?;
    header.set_sensitive(true);
    Ok(header)
}

fn certificate_of(user: &AuthInfo) -> Result<Option<ClientCertificate>, String> {
    let key_data = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
    let chain = pem("client-certificate", user.client_certificate_data.as_deref(), &user.client_certificate)?;
    match (chain, pem("client-key", key_data, &user.client_key)?) {
        (Some(chain), Some(key)) => ClientCertificate::from_pem(&chain, &key).map(Some).map_err(Into::into),
        (Some(_), None) => Err("it has a client certificate, but no client key".into()),
        (None, Some(_)) => Err("it has a client key, but no client certificate".into()),
        (None, None) => Ok(None),
    }
}

fn pem(field: &str, data: Option<&str>, path: &Option<String>) -> Result<Option<Vec<u8>>, String> {
    match data {
        Some(data) => {
            BASE64_STANDARD.decode(data).map(Some).map_err(|_| format!("its {field}-data is not base64"))
        }
        None => path.as_deref().map(read).transpose(),
    }
}

fn read(path: &str) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("cannot read {path}: {error}"))
}
