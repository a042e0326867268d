//! Keyless signatures come from the testbed's private Sigstore. Those that cosign makes with keys are tested
//! with a registry, in tests/catalog.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_testbed::{KeylessSigner, Sigstore, paths};
use serde_json::{Value, json};

use super::*;

const ISSUER: &str = "https://accounts.example.com";
const SUBJECT: &str = "release@example.com";
const DIGEST: &str = "sha256:1111111111111111111111111111111111111111111111111111111111111111";
const OTHER_DIGEST: &str = "sha256:2222222222222222222222222222222222222222222222222222222222222222";
const KEY: &str = "-----BEGIN PUBLIC KEY-----
MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEtRNrs51SiWMQ5C6Oy+chg58T5w3j
Cx8PZFkSyCoe7ps4ITZxGffAgBmXWHzLGuxbas46q6GOf4Gmg+i9xBcQsA==
-----END PUBLIC KEY-----
";

fn trust(verify: Value, files: &[(&str, &[u8])], root: &TrustedRoot) -> Result<Trust, String> {
    let secret = files.iter().map(|(name, content)| (name.to_string(), content.to_vec())).collect();
    Trust::new(&serde_json::from_value(verify).unwrap(), Some(&SecretData(secret)), root)
}

fn keys(files: &[(&str, &[u8])]) -> Result<Trust, String> {
    trust(json!({"publicKeysSecretRef": {"name": "cosign"}}), files, &TrustedRoot::default())
}

fn identity(issuer: &str, subject: &str, root: &Value) -> Result<Trust, String> {
    let root = TrustedRoot::parse(root.to_string().as_bytes())?;
    trust(json!({"identities": [{"issuer": issuer, "subject": subject}]}), &[], &root)
}

fn bundle(json: &Value) -> Signature {
    Signature::bundle(json.to_string().as_bytes()).unwrap()
}

fn legacy(parts: davit_testbed::LegacySignature) -> Signature {
    let annotations = [
        ("dev.cosignproject.cosign/signature".into(), parts.signature),
        ("dev.sigstore.cosign/certificate".into(), parts.certificate),
        ("dev.sigstore.cosign/bundle".into(), parts.receipt.to_string()),
    ];
    Signature::legacy(parts.payload.into(), annotations.into()).unwrap()
}

fn in_both_formats(signer: &KeylessSigner, digest: &str) -> [Signature; 2] {
    [bundle(&signer.bundle(digest).unwrap()), legacy(signer.legacy(digest).unwrap())]
}

#[track_caller]
fn assert_refused(trust: &Trust, signatures: &[Signature], cause: &str) {
    for signature in signatures {
        let message = trust.verify(signature, DIGEST).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_keyless_signature_names_its_signer() {
    let sigstore = Sigstore::new().unwrap();
    for subject in [SUBJECT, "https://git.example.com/team/plugin/release.yaml@refs/tags/v1"] {
        let trust = identity(ISSUER, subject, &sigstore.trusted_root()).unwrap();
        for signature in in_both_formats(&sigstore.certify(ISSUER, subject).unwrap(), DIGEST) {
            assert_eq!(
                trust.verify(&signature, DIGEST).unwrap().to_string(),
                format!("{subject} (issuer {ISSUER})")
            );
        }
    }
}

#[test]
fn an_identity_pattern_matches_the_whole_field_or_not_at_all() {
    let root = Sigstore::new().unwrap().trusted_root();
    let accepts = |pattern: &str, text: &str| {
        let signer =
            |issuer: &str, subject: &str| Signer::Identity { issuer: issuer.into(), subject: subject.into() };
        let as_issuer = identity(pattern, "a", &root).unwrap().accept(&signer(text, "a")).is_some();
        assert_eq!(as_issuer, identity("a", pattern, &root).unwrap().accept(&signer("a", text)).is_some());
        as_issuer
    };
    for pattern in
        [r"release@example\.com", r"^release@example\.com$", r".*@example\.com", "x|release@example.com|y"]
    {
        assert!(accepts(pattern, SUBJECT), "{pattern}");
        for near in
            ["release@example.com.example.org", "release@example.com\n", "x\nrelease@example.com", "xy"]
        {
            assert!(!accepts(pattern, near), "{pattern} {near:?}");
        }
    }
    assert!(!accepts(SUBJECT, "pre-release@example.com"));
    assert!(!accepts("(?m)^a$", "a\nb"));
    for broken in ["a)|(b", "*@example.com", "(?x)a#"] {
        assert!(identity(ISSUER, broken, &root).unwrap_err().contains("the subject `"), "{broken}");
    }
}

#[test]
fn the_issuer_and_the_subject_must_match_in_the_same_entry() {
    let sigstore = Sigstore::new().unwrap();
    let root = TrustedRoot::parse(sigstore.trusted_root().to_string().as_bytes()).unwrap();
    let identities = json!([{"issuer": ISSUER, "subject": "other"}, {"issuer": "other", "subject": SUBJECT}]);
    assert_refused(
        &trust(json!({"identities": identities}), &[], &root).unwrap(),
        &in_both_formats(&sigstore.certify(ISSUER, SUBJECT).unwrap(), DIGEST),
        "signed by release@example.com (issuer https://accounts.example.com), which matches none",
    );
}

#[test]
fn each_authority_of_the_trusted_root_must_vouch() {
    let (sigstore, other) = (Sigstore::new().unwrap(), Sigstore::new().unwrap());
    let signatures = in_both_formats(&sigstore.certify(ISSUER, SUBJECT).unwrap(), DIGEST);
    for (part, cause) in [
        ("certificateAuthorities", "certificate chain is invalid"),
        ("tlogs", "unknown transparency log"),
        ("ctlogs", "signed certificate timestamp"),
    ] {
        let mut root = sigstore.trusted_root();
        root[part] = other.trusted_root()[part].take();
        assert_refused(&identity(ISSUER, SUBJECT, &root).unwrap(), &signatures, cause);
    }
    let public =
        trust(json!({"identities": [{"issuer": ".*", "subject": ".*"}]}), &[], &TrustedRoot::default());
    assert_refused(&public.unwrap(), &signatures, "unknown transparency log");

    let mut root = sigstore.trusted_root();
    root["ctlogs"] = json!([]);
    let trust = identity(ISSUER, SUBJECT, &root).unwrap();
    assert!(signatures.iter().all(|signature| trust.verify(signature, DIGEST).is_ok()));
}

#[test]
fn a_certificate_counts_only_while_the_log_shows_it_valid() {
    let sigstore = Sigstore::new().unwrap();
    let trust = identity(ISSUER, SUBJECT, &sigstore.trusted_root()).unwrap();
    let mut signer = sigstore.certify(ISSUER, SUBJECT).unwrap();
    signer.logged_after = 601;
    assert_refused(&trust, &in_both_formats(&signer, DIGEST), "certificate had expired");

    let (mut backdated, mut parts) = (signer.bundle(DIGEST).unwrap(), signer.legacy(DIGEST).unwrap());
    let in_time = parts.receipt["Payload"]["integratedTime"].as_u64().unwrap() - 100;
    backdated["verificationMaterial"]["tlogEntries"][0]["integratedTime"] = in_time.to_string().into();
    parts.receipt["Payload"]["integratedTime"] = in_time.into();
    assert_refused(&trust, &[bundle(&backdated), legacy(parts)], "invalid inclusion promise");

    backdated["verificationMaterial"]["tlogEntries"] = json!([]);
    let mut unlogged = legacy(signer.legacy(DIGEST).unwrap());
    if let Signature::Legacy { annotations, .. } = &mut unlogged {
        annotations.remove("dev.sigstore.cosign/bundle");
    }
    assert_refused(&trust, &[bundle(&backdated), unlogged], "does not verify");
}

#[test]
fn no_part_of_another_signature_can_be_reused() {
    let sigstore = Sigstore::new().unwrap();
    let trust = identity(ISSUER, SUBJECT, &sigstore.trusted_root()).unwrap();
    let signer = sigstore.certify(ISSUER, SUBJECT).unwrap();
    assert_refused(
        &trust,
        &in_both_formats(&signer, OTHER_DIGEST),
        &format!("another digest, {OTHER_DIGEST}"),
    );

    let (ours, theirs) = (signer.bundle(DIGEST).unwrap(), signer.bundle(OTHER_DIGEST).unwrap());
    let (mut reworded, mut relogged) = (theirs.clone(), ours.clone());
    reworded["dsseEnvelope"]["payload"] = ours["dsseEnvelope"]["payload"].clone();
    relogged["verificationMaterial"] = theirs["verificationMaterial"].clone();
    assert_refused(&trust, &[bundle(&reworded)], "invalid DSSE envelope signature");
    assert_refused(&trust, &[bundle(&relogged)], "log entry does not match");

    let (mut reworded, mut relogged) = (signer.legacy(OTHER_DIGEST).unwrap(), signer.legacy(DIGEST).unwrap());
    (reworded.payload, relogged.receipt) = (relogged.payload.clone(), reworded.receipt.clone());
    assert_refused(&trust, &[legacy(reworded)], "invalid artifact signature");
    assert_refused(&trust, &[legacy(relogged)], "log entry does not match");
}

#[test]
fn a_signature_of_the_other_kind_is_named_as_such() {
    let sigstore = Sigstore::new().unwrap();
    let signer = sigstore.certify(ISSUER, SUBJECT).unwrap();
    let by_key = keys(&[("cosign.pub", KEY.as_bytes())]).unwrap();
    assert_refused(&by_key, &in_both_formats(&signer, DIGEST), "list verify.identities");
    let mut keyed = signer.bundle(DIGEST).unwrap();
    keyed["verificationMaterial"] = json!({"publicKey": {"hint": ""}});
    let keyless = identity(".*", ".*", &sigstore.trusted_root()).unwrap();
    assert_refused(&keyless, &[bundle(&keyed)], "name verify.publicKeysSecretRef");
}

#[test]
fn an_attestation_by_the_right_signer_is_not_a_signature() {
    let sigstore = Sigstore::new().unwrap();
    let mut attestation = sigstore.certify(ISSUER, SUBJECT).unwrap().bundle(DIGEST).unwrap();
    let statement =
        json!({"subject": [{"digest": {"sha256": &DIGEST[7..]}}], "predicateType": "tests\u{1b}[2J"});
    attestation["dsseEnvelope"]["payload"] = BASE64_STANDARD.encode(statement.to_string()).into();
    let rejection = bundle(&attestation).check_subject(DIGEST).unwrap_err();
    assert!(matches!(&rejection, Rejection::Attestation(kind) if !kind.contains('\u{1b}')), "{rejection}");
}

#[test]
fn a_key_is_the_same_however_it_was_saved() {
    let clean = keys(&[("a.pub", KEY.as_bytes())]).unwrap();
    for saved in [
        KEY.replace('\n', "\r\n"),
        format!("\u{feff}{KEY}"),
        KEY.trim_end().into(),
        format!("# The release key\n\n  {}", KEY.replace('\n', " \n  ")),
    ] {
        assert_eq!(
            keys(&[("a.pub", saved.as_bytes()), ("README", b"text")]).as_ref(),
            Ok(&clean),
            "{saved:?}"
        );
    }
    let Signers::Keys(parsed) = &clean.0 else { panic!() };
    let renamed = keys(&[("b.pub", KEY.as_bytes())]).unwrap().accept(&parsed[0].signer());
    assert_eq!(
        renamed.unwrap().to_string(),
        "key b.pub (sha256:619bad9955779372bfed06393642ff2c36e892614b4d1a7ac74210eac8e5344b)"
    );
}

#[test]
fn a_secret_that_cannot_be_used_is_refused_with_the_cause() {
    let utf16: Vec<_> = KEY.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (encoded_twice, cut) = (BASE64_STANDARD.encode(KEY), KEY.replacen("MFkw", "", 1));
    let p521 = "-----BEGIN PUBLIC KEY-----
MIGbMBAGByqGSM49AgEGBSuBBAAjA4GGAAQBpah8Jc7XcpABPLeI31owAlqxxSu4
bdbrQHy6ncEOW45JCPDQ/LOYibtm31+4bfmaGfEzzyPSyM3KeTmTKcMrKIoA7tLf
F3VMU1XpO30ON9JND31iw93uqYTgfBFBJPWqN+cfh7eiUfcl51vjrD45pa0BBqIc
Xqi4POs2dUFIzsa3NdY=
-----END PUBLIC KEY-----
";
    let cases: [(&[u8], &str); 7] = [
        (b"", "is not a public key in PEM"),
        (encoded_twice.as_bytes(), "is not a public key in PEM"),
        (&KEY.as_bytes()[..60], "is not a public key in PEM"),
        (cut.as_bytes(), "is not a usable key"),
        (&utf16, "is not UTF-8"),
        (b"-----BEGIN ENCRYPTED SIGSTORE PRIVATE KEY-----\n", "holds a private key"),
        (p521.as_bytes(), "is a key of the type EcdsaP521"),
    ];
    for (content, cause) in cases {
        let error = keys(&[("a.pub", KEY.as_bytes()), ("b.pub", content)]).unwrap_err();
        assert!(error.starts_with(&format!("in the Secret cosign, b.pub {cause}")), "{error}");
    }
    assert!(keys(&[("cosign.pem", KEY.as_bytes())]).unwrap_err().contains("ends in .pub"));
    let both = json!({"publicKeysSecretRef": {"name": "a"}, "identities": [{"issuer": "a", "subject": "a"}]});
    for verify in [json!({}), json!({"identities": []}), both] {
        assert!(trust(verify, &[], &TrustedRoot::default()).unwrap_err().contains("exactly one"));
    }
}

#[test]
fn a_trusted_root_that_could_verify_nothing_is_refused() {
    let root = Sigstore::new().unwrap().trusted_root();
    assert!(TrustedRoot::parse(format!("\u{feff}{root:#}\r\n").as_bytes()).is_ok());
    assert!(TrustedRoot::parse(KEY.as_bytes()).unwrap_err().contains("cosign trusted-root create"));
    for part in ["tlogs", "certificateAuthorities"] {
        let mut root = root.clone();
        root[part] = json!([]);
        assert!(TrustedRoot::parse(root.to_string().as_bytes()).unwrap_err().contains(part));
    }
}

#[test]
fn fuzz_signatures() {
    let sigstore = Sigstore::new().unwrap();
    let trust = identity(".*", ".*", &sigstore.trusted_root()).unwrap();
    let sample = sigstore.certify(ISSUER, SUBJECT).unwrap().bundle(DIGEST).unwrap();
    let read = |input: &Value| {
        let verified =
            Signature::bundle(input.to_string().as_bytes()).and_then(|it| trust.verify(&it, DIGEST));
        let expected = Signer::Identity { issuer: ISSUER.into(), subject: SUBJECT.into() };
        verified.inspect(|signer| assert_eq!(*signer, expected)).is_ok()
    };
    davit_fuzz::json(300, vec![sample], read).unwrap();
}

#[test]
fn recorded_signatures_of_cosign_verify() {
    let folder = paths::checkout().join("../shared/cases/cosign-signatures");
    if !folder.is_dir() {
        return writeln!(std::io::stderr(), "SKIPPED: a test did NOT run, for want of {}", folder.display())
            .unwrap();
    }
    let read = |name: &str| std::fs::read(folder.join(name)).unwrap();
    let manifest: Value = serde_json::from_slice(&read("legacy-manifest.json")).unwrap();
    let annotations = serde_json::from_value(manifest["layers"][0]["annotations"].clone()).unwrap();
    let digest =
        format!("sha256:{}", hex::encode(<sha2::Sha256 as sha2::Digest>::digest(read("manifest.json"))));
    let (right, wrong) = (keys(&[("a.pub", &read("cosign.pub"))]), keys(&[("b.pub", KEY.as_bytes())]));
    for signature in
        [Signature::bundle(&read("bundle.json")), Signature::legacy(read("legacy-payload.json"), annotations)]
    {
        let signature = signature.unwrap();
        assert!(right.as_ref().unwrap().verify(&signature, &digest).is_ok());
        assert_eq!(
            wrong.as_ref().unwrap().verify(&signature, &digest),
            Err(Rejection::OtherKey("b.pub".into()))
        );
    }
}
