use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::testing::object;
use crate::text;

fn cleaned(redactor: &Redactor, message: &str) -> String {
    let mut message = message.to_owned();
    redactor.clean(&mut message);
    message
}

#[test]
fn a_secret_is_masked_encoded_decoded_and_quoted() {
    let mut redactor = Redactor::default();
    redactor.add_secrets(&[object("v1/Secret/s", json!({"data": {"password": "aHVudGVyMg=="}}))]);
    redactor.add_values(&json!({"nested": ["say \"friend\""]}));
    assert_eq!(cleaned(&redactor, r#"hunter2, aHVudGVyMg==, "say \"friend\"""#), r#"***, ***, "***""#);
}

#[test]
fn a_masked_pair_shows_which_secrets_changed() {
    let mut redactor = Redactor::default();
    redactor.add_values(&json!(["old password", "new password"]));
    let mut before = json!({"kind": "Secret", "data": {"a": "x", "b": "y"}, "note": "old password"});
    let mut after = json!({"kind": "Secret", "data": {"a": "x", "b": "z"}, "note": "new password"});
    redactor.mask_pair(&mut before, &mut after);
    assert_eq!(before, json!({"kind": "Secret", "data": {"a": "***", "b": "*** (before)"}, "note": "***1"}));
    assert_eq!(after, json!({"kind": "Secret", "data": {"a": "***", "b": "*** (after)"}, "note": "***2"}));
}

#[test]
fn a_message_is_bounded_and_has_no_control_characters() {
    let redactor = Redactor::default();
    assert_eq!(cleaned(&redactor, "a\u{1b}[2J\nb"), "a[2J\nb");
    assert!(cleaned(&redactor, &"é".repeat(5000)).len() <= MAX_MESSAGE_LEN);
}

#[test]
fn a_secret_of_several_lines_is_masked_however_they_are_joined() {
    let mut redactor = Redactor::default();
    redactor.add_values(&json!(["hunter2\n", "first line\r\n  second line\n"]));
    assert_eq!(cleaned(&redactor, "hunter2; first line second line"), "***; ***");
}

fn knowing(secret: &str) -> Redactor {
    let mut redactor = Redactor::default();
    redactor.add(secret);
    redactor
}

/// As Go's `encoding/json` writes a string, without the quotes.
fn go_json(text: &str) -> String {
    let quoted = json!(text).to_string().replace('&', "\\u0026").replace('<', "\\u003c");
    quoted[1..quoted.len() - 1].to_owned()
}

fn url(text: &str) -> String {
    let encode = |byte: u8| match byte {
        b' ' => "+".into(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(encode).collect()
}

#[test]
fn a_secret_is_masked_in_each_escaping() {
    let redactor = knowing("T&<'\"\\ é😀\u{7}z");
    for escaped in [
        r#"T&<'\"\\ é😀\az"#,
        r#"T\u0026\u003c'\"\\ é😀\u0007z"#,
        r#"T&<'\"\\ \u00e9\ud83d\ude00\u0007z"#,
        r#"T&<'\"\\ \xE9\U0001F600\az"#,
        r#"T&<\'\"\\ é😀\u{7}z"#,
        r#"T\\u0026\\u003c'\\\"\\\\ é😀\\u0007z"#,
        "T&<'\\\"\\\\\\\n    \\ é😀\\az",
        "T&<''\"\\\n  é😀\u{7}z",
        "T&amp;&lt;&#39;&#34;\\ é😀z",
        "T%26%3c%27%22%5C%20%C3%A9%F0%9F%98%80%07z",
    ] {
        assert_eq!(cleaned(&redactor, &format!("is ({escaped}).")), "is (***).", "{escaped}");
    }
    assert_eq!(cleaned(&knowing("a\nbcd"), "[]byte{0x61, 0xa, 0x62, 0x63, 0x64}"), "[]byte{***}");
}

#[test]
fn a_secret_is_masked_within_longer_base64() {
    let redactor = knowing("hunter2>>>");
    for before in ["", "a:", "ab:", "abc:", &"x".repeat(52)] {
        let encoded = BASE64_STANDARD.encode(format!("{before}hunter2>>>"));
        let (first, second) = encoded.split_at(encoded.len().min(76));
        let url_safe = encoded.replace('+', "-").replace('=', "");
        for message in [format!("{first}\n{second}"), format!("/v1/a{url_safe}"), url(&encoded)] {
            assert!(cleaned(&redactor, &message).trim_end().ends_with(MASK), "{message}");
        }
    }
}

#[test]
fn a_secret_is_masked_wherever_a_message_was_cut() {
    let secret = "QWER&TYUP<ASDF GHJK";
    let redactor = knowing(secret);
    for encoded in [secret.to_owned(), go_json(secret), go_json(&go_json(secret)), url(secret)] {
        for kept in 0..encoded.len() {
            let end_cut = text::line(&format!("is {encoded} and more"), kept + 6);
            for message in [format!("a: {end_cut}; b"), format!("a: …{}; b", &encoded[kept..])] {
                let shown = cleaned(&redactor, &message);
                let is_hidden = !["QWER", "TYUP", "ASDF", "GHJK"].iter().any(|word| shown.contains(word));
                assert!(
                    is_hidden && shown.starts_with("a: ") && shown.ends_with("; b"),
                    "{message}: {shown}"
                );
            }
        }
    }
    let shown = cleaned(&redactor, &format!("{secret} ").repeat(1000));
    assert!(!shown.contains("QWER"), "{shown}");
}

#[test]
fn other_text_stays_as_it_is() {
    let message = r#"Deployment kube-system/dns: 100%25 \"read minimal\" &amp; waiting... 0x1f"#;
    for secret in ["admin", "kube-system-password", "      "] {
        assert_eq!(cleaned(&knowing(secret), message), message);
    }
}

#[test]
fn a_diff_masks_an_escaped_secret_and_a_number() {
    let mut redactor = Redactor::default();
    redactor.add_values(&json!(["a&b&c", 54321]));
    let mut after = json!({"config": r#"{"password": "a\u0026b\u0026c"}"#, "pin": 54321, "port": 80});
    redactor.mask_pair(&mut Value::Null, &mut after);
    assert_eq!(after, json!({"config": r#"{"password": "***1"}"#, "pin": "***2", "port": 80}));
}

#[test]
fn only_the_plain_values_are_listed() {
    assert_eq!(knowing("say \"friend\"\nand enter").secrets().len(), 1);
}

proptest! {
    #[test]
    fn a_secret_is_masked_in_any_nesting(secret in "Q[!-~é😀]{4,20}", layers in prop::collection::vec(0..5, 0..4)) {
        let encoded = layers.iter().fold(secret.clone(), |text, layer| match layer {
            0 => go_json(&text),
            1 => text.escape_default().to_string(),
            2 => text.replace('\'', "''"),
            3 => url(&text),
            _ => BASE64_STANDARD.encode(text),
        });
        prop_assert_eq!(cleaned(&knowing(&secret), &format!("is ( {encoded} )")), "is ( *** )");
    }

    #[test]
    fn no_message_panics(secret in "[a.é \\\\]{5,9}", message in "([a.é…=% \n]|\\\\|\\\\u|\\\\u\\{|0x|&#|;|[0-9a-f]{1,8}){0,40}") {
        prop_assert!(cleaned(&knowing(&secret), &message).len() <= MAX_MESSAGE_LEN);
    }
}
