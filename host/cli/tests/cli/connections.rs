//! How `davit` reaches an API server, which here is a socket on loopback that shows the first request.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use tempfile::TempDir;

/// A running `davit`, which ends when this is dropped.
struct Davit {
    process: Child,
    server: TcpListener,
    _folder: TempDir,
}

impl Davit {
    /// `cluster` and `user` are the fields of those entries of the kubeconfig, in which `ADDRESS` is the server's.
    /// `before` is run first, in the same shell.
    fn run(before: &str, cluster: &str, user: &str) -> Self {
        let (folder, server) = (TempDir::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let kubeconfig = format!(
            "clusters: [{{name: c, cluster: {{{cluster}}}}}]\nusers: [{{name: u, user: {{{user}}}}}]\n\
             contexts: [{{name: x, context: {{cluster: c, user: u}}}}]\ncurrent-context: x\n"
        );
        let kubeconfig = kubeconfig.replace("ADDRESS", &server.local_addr().unwrap().to_string());
        fs::write(folder.path().join("kubeconfig"), kubeconfig).unwrap();
        let script = format!(r#"{before} exec "$0" run --plugins . --kubeconfig kubeconfig"#);
        let mut shell = Command::new("/bin/sh");
        shell.args(["-ec", &script, env!("CARGO_BIN_EXE_davit")]).current_dir(&folder).env_clear();
        Self { process: shell.stderr(Stdio::piped()).spawn().unwrap(), server, _folder: folder }
    }

    /// The connection of its first request, or else what it printed before it ended.
    fn connection(&mut self) -> Result<TcpStream, String> {
        self.server.set_nonblocking(true).unwrap();
        while self.process.try_wait().unwrap().is_none() {
            match self.server.accept() {
                Ok((connection, _)) => return Ok(connection),
                Err(_) => thread::sleep(Duration::from_millis(5)),
            }
        }
        Err(std::io::read_to_string(self.process.stderr.take().unwrap()).unwrap())
    }

    fn headers(&mut self) -> Result<Vec<String>, String> {
        let lines = BufReader::new(self.connection()?).lines().map(Result::unwrap);
        Ok(lines.take_while(|line| !line.is_empty()).collect())
    }
}

impl Drop for Davit {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

const PLAIN: &str = "server: 'http://ADDRESS'";

#[test]
fn a_kubeconfig_that_kubectl_takes_sends_its_token() {
    let empty_cluster_fields =
        format!("{PLAIN}, tls-server-name: '', certificate-authority: '', proxy-url: ''");
    for (cluster, user) in [
        (PLAIN, r#"token: "hunter2\r\n""#),
        (PLAIN, "token: hunter2, username: '', password: '', as: ''"),
        (PLAIN, "token: hunter2, client-certificate-data: '', client-key-data: ''"),
        (PLAIN, "token: hunter2, client-certificate: '', client-key: '', tokenFile: ''"),
        (&empty_cluster_fields, "token: hunter2"),
    ] {
        let headers =
            Davit::run("", cluster, user).headers().unwrap_or_else(|error| panic!("{user}: {error}"));
        assert!(headers.contains(&"authorization: Bearer hunter2".into()), "{user}: {headers:?}");
        assert!(!headers.iter().any(|header| header.starts_with("impersonate")), "{user}: {headers:?}");
    }
}

#[test]
fn a_token_or_a_server_that_cannot_be_used_is_named_and_not_quoted() {
    for (cluster, user, advice) in [
        (PLAIN, r#"token: "hunter\n2""#, "its token has a line break"),
        ("server: 'ADDRESS'", "token: hunter2", "must start with https://"),
        ("server: /api", "token: hunter2", "must start with https://"),
    ] {
        let error = Davit::run("", cluster, user).headers().unwrap_err();
        assert!(error.contains(advice) && !error.contains("hunter") && !error.contains("panic"), "{error}");
    }
}

#[test]
fn the_host_raises_its_limit_of_open_files() {
    let mut davit = Davit::run("ulimit -Sn 64; ulimit -Hn 900;", PLAIN, "token: t");
    let _unanswered = davit.connection().unwrap();
    let limits = fs::read_to_string(format!("/proc/{}/limits", davit.process.id())).unwrap();
    let open_files = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    assert_eq!(open_files.split_whitespace().collect::<Vec<_>>(), ["900", "900", "files"]);
}
