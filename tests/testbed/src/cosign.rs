//! The real `cosign`, with the flags that keep it from calling Sigstore's servers.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::process::Scratch;
use crate::{KeylessSigner, Sigstore, paths};

const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";

/// How a signature is stored in a registry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SignatureFormat {
    /// A Sigstore bundle that refers to the artifact, which is cosign 3's default.
    Bundle,
    /// A layer under the tag `sha256-HEX.sig`, which is cosign 2's default.
    Legacy,
}

impl SignatureFormat {
    /// Both formats.
    pub const ALL: [Self; 2] = [Self::Bundle, Self::Legacy];

    fn flag(self) -> String {
        format!("--new-bundle-format={}", self == Self::Bundle)
    }
}

/// A private folder of named keys. An `artifact` is `HOST/REPOSITORY@DIGEST`, in a registry with plain HTTP.
pub struct Cosign(Scratch);

impl Cosign {
    /// A folder with no keys.
    pub fn new() -> Result<Self> {
        Scratch::new().map(Self)
    }

    /// Makes a key of cosign's default type, and returns its public half.
    pub fn generate_key(&self, name: &str) -> Result<String> {
        self.run("cosign", &["generate-key-pair", "--output-key-prefix", name])?;
        self.public_key(name)
    }

    /// Imports a key that `openssl genpkey` makes with these options, and returns its public half.
    pub fn import_key(&self, name: &str, options: &[&str]) -> Result<String> {
        self.run("openssl", &[&["genpkey", "-out", "imported.pem"], options].concat())?;
        self.run("cosign", &["import-key-pair", "--key=imported.pem", "--output-key-prefix", name])?;
        self.public_key(name)
    }

    /// Signs with a key.
    pub fn sign(&self, key: &str, format: SignatureFormat, artifact: &str) -> Result<()> {
        self.with_key(&["sign"], key, format, artifact)
    }

    /// Attaches an attestation, which is signed with the key but is not a signature.
    pub fn attest(&self, key: &str, format: SignatureFormat, artifact: &str) -> Result<()> {
        fs::write(self.file("predicate.json"), r#"{"tests": "failed"}"#)?;
        self.with_key(
            &["attest", "--predicate=predicate.json", "--type=https://example.com/tests"],
            key,
            format,
            artifact,
        )
    }

    /// Attaches a keyless signature. cosign cannot make one without servers, so `signer` makes it.
    pub fn sign_keyless(
        &self,
        signer: &KeylessSigner,
        format: SignatureFormat,
        artifact: &str,
    ) -> Result<()> {
        let digest = artifact.split_once('@').map_or(artifact, |(_, digest)| digest);
        if format == SignatureFormat::Bundle {
            return self.attach_bundle(&signer.bundle(digest)?.to_string(), artifact);
        }
        let legacy = signer.legacy(digest)?;
        let receipt = json!({"rekorBundle": legacy.receipt}).to_string();
        let mut flags = Vec::new();
        for (name, content) in [
            ("payload", &legacy.payload),
            ("signature", &legacy.signature),
            ("certificate", &legacy.certificate),
            ("rekor-response", &receipt),
        ] {
            fs::write(self.file(name), content)?;
            flags.push(format!("--{name}={name}"));
        }
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        self.run("cosign", &[&["attach", "signature", "--allow-http-registry", artifact], &*flags].concat())
    }

    /// Attaches any text as a bundle.
    pub fn attach_bundle(&self, bundle: &str, artifact: &str) -> Result<()> {
        fs::write(self.file("bundle"), bundle)?;
        let layer = format!("bundle:{BUNDLE_TYPE}");
        self.run("oras", &["attach", "--plain-http", "--artifact-type", BUNDLE_TYPE, artifact, &layer])
    }

    /// Fails unless cosign itself accepts a keyless signature by `signer` under the root of `sigstore`.
    pub fn verify_keyless(
        &self,
        sigstore: &Sigstore,
        signer: &KeylessSigner,
        format: SignatureFormat,
        artifact: &str,
    ) -> Result<()> {
        fs::write(self.file("root.json"), sigstore.trusted_root().to_string())?;
        let offline = ["verify", "--offline", "--trusted-root=root.json", "--allow-http-registry"];
        let identity =
            ["--certificate-oidc-issuer", &signer.issuer, "--certificate-identity", &signer.subject];
        self.run("cosign", &[&offline[..], &identity, &[&format.flag(), artifact]].concat())
    }

    fn with_key(&self, command: &[&str], key: &str, format: SignatureFormat, artifact: &str) -> Result<()> {
        let offline = ["--yes", "--use-signing-config=false", "--tlog-upload=false", "--allow-http-registry"];
        self.run(
            "cosign",
            &[command, &offline, &[&format!("--key={key}.key"), &format.flag(), artifact]].concat(),
        )
    }

    fn public_key(&self, name: &str) -> Result<String> {
        Ok(fs::read_to_string(self.file(&format!("{name}.pub")))?)
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn run(&self, program: &str, arguments: &[&str]) -> Result<()> {
        let mut command = Command::new(paths::tool(program)?);
        command.args(arguments).current_dir(self.0.path()).env_clear();
        let output = command.env("HOME", self.0.path()).env("COSIGN_PASSWORD", "").output()?;
        ensure!(
            output.status.success(),
            "{program} {arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(())
    }
}
