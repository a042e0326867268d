//! Credentials as a server on loopback sees them. It speaks only HTTP/1.1, so these also test the fallback.

use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_rustls::TlsAcceptor;

use crate::client::{ApiError, HttpClient};
use crate::task::BackgroundTask;

/// Answers 401 unless the request's `Authorization` header or its client certificate is the accepted one.
struct Server {
    url: String,
    state: Arc<Mutex<ServerState>>,
    folder: TempDir,
    _task: BackgroundTask,
}

#[derive(Default)]
struct ServerState {
    accepted: Vec<u8>,
    connections: usize,
}

impl Server {
    async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let extensions = "-addext subjectAltName=DNS:server -addext basicConstraints=CA:FALSE";
        let [certificate, key] = issue(&folder, "server", "P-256", &format!("-x509 {extensions}"));
        let chain = vec![CertificateDer::from_pem_file(certificate).unwrap()];
        #[expect(deprecated, reason = "the build has only one provider")]
        let tls = ServerConfig::builder().with_client_cert_verifier(Arc::new(AnyCertificate));
        let tls = tls.with_single_cert(chain, PrivateKeyDer::from_pem_file(key).unwrap()).unwrap();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, state) = (format!("https://{}", listener.local_addr().unwrap()), Arc::default());
        let (acceptor, shared) = (TlsAcceptor::from(Arc::new(tls)), Arc::clone(&state));
        let task = BackgroundTask::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(acceptor.accept(socket), Arc::clone(&shared)));
            }
        });
        Self { url, state, folder, _task: task }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn accept_token(&self, token: &str) {
        self.state.lock().accepted = format!("Bearer {token}").into();
    }

    fn accept_certificate(&self, file: &Path) {
        self.state.lock().accepted = CertificateDer::from_pem_file(file).unwrap().to_vec();
    }

    fn client(&self, user: Value) -> Result<HttpClient, ApiError> {
        let mut config = kube::Config::new(self.url.parse().unwrap());
        config.root_cert_file = Some(self.path("server.crt"));
        config.root_cert =
            Some(vec![CertificateDer::from_pem_file(self.path("server.crt")).unwrap().to_vec()]);
        config.tls_server_name = Some("server".into());
        config.auth_info = serde_json::from_value(user).unwrap();
        HttpClient::new(config)
    }

    /// A user whose plugin prints the status from [`Self::print`], and adds a line to the file `runs`.
    fn exec_user(&self) -> Value {
        let arguments = json!(["-c", r#"cd "$FOLDER" && echo >> runs && cat credential"#]);
        let variables = json!([{"name": "FOLDER", "value": self.folder.path()}]);
        json!({"exec": {"command": "/bin/sh", "args": arguments, "env": variables}})
    }

    fn print(&self, status: Value) {
        fs::write(self.path("credential"), json!({"status": status}).to_string()).unwrap();
    }

    fn runs(&self) -> usize {
        fs::read(self.path("runs")).unwrap().len()
    }
}

async fn serve(handshake: tokio_rustls::Accept<tokio::net::TcpStream>, state: Arc<Mutex<ServerState>>) {
    let Ok(stream) = handshake.await else { return };
    state.lock().connections += 1;
    let certificate = stream.get_ref().1.peer_certificates().map(|chain| chain[0].to_vec());
    let service = hyper::service::service_fn(move |request: Request<_>| {
        let token = request.headers().get(header::AUTHORIZATION).map(|it| it.as_bytes().to_vec());
        let is_accepted = token.or(certificate.clone()).is_some_and(|it| it == state.lock().accepted);
        let response = Response::builder().status(if is_accepted { 200 } else { 401 });
        std::future::ready(Ok::<_, Infallible>(response.body("{}".to_owned()).unwrap()))
    });
    drop(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await);
}

/// rustls's own verifier cannot parse an X.509 v1 certificate, as Go's can.
#[derive(Debug)]
struct AnyCertificate;

impl ClientCertVerifier for AnyCertificate {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ECDSA_NISTP256_SHA256]
    }
}

/// The files of a self-signed certificate and its key.
fn issue(folder: &TempDir, name: &str, curve: &str, flags: &str) -> [PathBuf; 2] {
    let arguments = format!(
        "req -config /dev/null {flags} -newkey ec -pkeyopt ec_paramgen_curve:{curve} -noenc -subj /CN={name} \
         -out {name}.crt -keyout {name}.key"
    );
    let mut openssl = Command::new(davit_testbed::paths::tool("openssl").unwrap());
    let output = openssl.args(arguments.split(' ')).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    ["crt", "key"].map(|extension| folder.path().join(name).with_extension(extension))
}

async fn status(client: &HttpClient) -> StatusCode {
    let request = Request::post("/").body(Bytes::new()).unwrap();
    let (head, body) = client.send(request).await.unwrap().into_parts();
    body.collect().await.unwrap();
    head.status
}

#[tokio::test]
async fn a_version_1_client_certificate_is_presented_and_its_connection_is_reused() {
    let server = Server::start().await;
    let [certificate, key] = issue(&server.folder, "admin", "P-256", "-x509v1");
    server.accept_certificate(&certificate);
    let user = json!({"client-certificate": certificate, "client-key": key});
    let client = server.client(user.clone()).unwrap();
    assert_eq!([status(&client).await, status(&client).await], [200; 2]);
    assert_eq!(server.state.lock().connections, 1);

    let mut config = kube::Config::new(server.url.parse().unwrap());
    (config.root_cert, config.auth_info) = (Some(Vec::new()), serde_json::from_value(user).unwrap());
    assert!(kube::Client::try_from(config).is_err(), "kube takes the certificate, so it is not version 1");
}

#[tokio::test]
async fn a_key_that_cannot_be_used_is_refused_with_the_cause() {
    let server = Server::start().await;
    let [certificate, key] = issue(&server.folder, "strong", "P-521", "-x509");
    for (certificate, key, cause) in [
        (certificate.clone(), key, "P-521; use a token, or a certificate with an RSA"),
        (server.path("server.crt"), certificate.clone(), "not an unencrypted private key"),
        (
            server.path("server.crt"),
            issue(&server.folder, "b", "P-256", "-x509")[1].clone(),
            "does not belong",
        ),
        (certificate, server.path("missing"), "cannot read"),
    ] {
        let error =
            server.client(json!({"client-certificate": certificate, "client-key": key})).err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_token_file_is_trimmed_and_read_again_when_its_token_is_rejected() {
    let server = Server::start().await;
    fs::write(server.path("token"), "first\n").unwrap();
    let client = server.client(json!({"tokenFile": server.path("token")})).unwrap();
    server.accept_token("first");
    assert_eq!(status(&client).await, 200);

    fs::write(server.path("token"), "\u{feff}second\r\n").unwrap();
    server.accept_token("second");
    assert_eq!(status(&client).await, 200);
}

#[tokio::test]
async fn a_plugin_runs_once_for_all_the_requests_that_are_rejected_together() {
    let server = Server::start().await;
    server.print(json!({"token": "first"}));
    let client = server.client(server.exec_user()).unwrap();
    server.accept_token("first");
    assert_eq!((status(&client).await, server.runs()), (StatusCode::OK, 1));

    server.print(json!({"token": "second"}));
    server.accept_token("second");
    assert_eq!(futures::future::join_all((0..5).map(|_| status(&client))).await, [200; 5]);
    assert_eq!((status(&client.with_own_connections()).await, server.runs()), (StatusCode::OK, 2));
}

#[tokio::test]
async fn a_plugins_new_certificate_is_presented_on_a_new_connection() {
    let server = Server::start().await;
    let rotate = |name| {
        let [certificate, key] = issue(&server.folder, name, "P-256", "-x509");
        server.accept_certificate(&certificate);
        let [certificate, key] = [certificate, key].map(|file| fs::read_to_string(file).unwrap());
        server.print(json!({"clientCertificateData": certificate, "clientKeyData": key}));
    };
    rotate("first");
    let client = server.client(server.exec_user()).unwrap();
    assert_eq!(status(&client).await, 200);
    rotate("second");
    assert_eq!((status(&client).await, server.runs()), (StatusCode::OK, 2));
}

#[tokio::test]
async fn credentials_that_are_due_are_renewed_without_a_rejection_and_kept_if_that_fails() {
    let server = Server::start().await;
    server.print(json!({"token": "first", "expirationTimestamp": "2000-01-01T00:00:00Z"}));
    let client = server.client(server.exec_user()).unwrap();
    server.accept_token("first");
    fs::remove_file(server.path("credential")).unwrap();
    let renewed = async {
        while server.runs() < 2 {
            assert_eq!(status(&client).await, 200);
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), renewed).await.unwrap();
    assert_eq!(status(&client).await, 200);
}
