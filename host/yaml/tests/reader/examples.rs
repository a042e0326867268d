//! Each rule of docs/yaml.md, by example.

use std::collections::BTreeMap;

use davit_yaml::{MAX_BYTES, documents, line_of, manifests, manifests_with_lines, parse, value, values};
use serde::Deserialize;
use serde_json::{Value, json};

#[track_caller]
fn refusal<T: std::fmt::Debug>(result: Result<T, davit_yaml::Error>) -> String {
    result.map(|value| format!("accepted as {value:?}")).unwrap_or_else(|error| error.to_string())
}

#[test]
fn scalars_mean_what_they_mean_to_kubectl() {
    let read = value(
        b"[yes, yEs, n, ~, 0644, 09, 0x1F, 1_000, 1.0, 1e3, .5, 1:30, 2001-01-01, 1e999, '1', !!str 1]",
    );
    let expected = json!([
        true,
        "yEs",
        false,
        null,
        420,
        9,
        31,
        1000,
        1,
        1000,
        0.5,
        "1:30",
        "2001-01-01",
        "1e999",
        "1",
        "1"
    ]);
    assert_eq!(read.unwrap(), expected);
}

#[test]
fn the_last_of_two_keys_wins_even_if_it_is_merged() {
    let read = value(b"base: &b {a: 1, b: 1}\nuse: {a: 2, <<: *b, b: 3}\non: 1\non: 2").unwrap();
    assert_eq!(read, json!({"base": {"a": 1, "b": 1}, "use": {"a": 1, "b": 3}, "true": 2}));
}

#[test]
fn empty_documents_are_dropped() {
    assert_eq!(documents(b"---\n# nothing\n---\na: 1\n---\nnull\n---\n").unwrap(), [json!({"a": 1})]);
    assert_eq!(value(b"# nothing\n").unwrap(), Value::Null);
    assert_eq!(value(b"---\n---\na: 1\n---\n").unwrap(), json!({"a": 1}));
}

#[test]
fn a_second_document_is_not_ignored() {
    assert_eq!(
        refusal(value(b"a: 1\n---\nb: 2")),
        "line 3: a second document starts here, but only one is allowed"
    );
}

#[test]
fn lists_give_their_items_with_lines() {
    let text = b"kind: List\nitems:\n- kind: A\n- kind: List\n  items: [{kind: B}]\n---\nkind: List\n---\nkind: AllowList\n";
    let expected = [(3, json!({"kind": "A"})), (5, json!({"kind": "B"})), (9, json!({"kind": "AllowList"}))];
    assert_eq!(manifests_with_lines(text).unwrap(), expected);
    assert_eq!(manifests(br#"[{"kind": "A"}]"#).unwrap(), [json!({"kind": "A"})]);
    assert_eq!(
        refusal(manifests(b"kind: A\n---\nhello")),
        "line 3: expected an object with `apiVersion` and `kind`"
    );
}

#[test]
fn json_objects_may_follow_one_another() {
    let read = manifests_with_lines(b"{\"a\":\"\\ud83d\\ude00\"}{\n\t\"b\": 1\n}\n{\"c\": 2}").unwrap();
    assert_eq!(read, [(1, json!({"a": "\u{1f600}"})), (1, json!({"b": 1})), (4, json!({"c": 2}))]);
}

#[test]
fn values_refuse_a_number_that_would_lose_its_text() {
    for number in
        ["1.10", "1.0", "1.", "1e3", "1234e56", "007", "09", "+1", "0x1F", "1_0", "123456789012345678901"]
    {
        let error = values(format!("a: 1\nimage:\n  tags: [{number}]").as_bytes()).unwrap_err();
        assert_eq!((error.line(), error.path()), (Some(3), "image.tags[0]"), "{number}");
        assert!(error.message().contains("quote it"), "{error}");
    }
    assert_eq!(values(b"a:\n  1.10: x").unwrap_err().line(), Some(2));
    let read = values(b"{a: '1.10', b: 1.1, c: -3, d: 0, e: 1.2.0, f: 0.0000001, g: 1e-7}").unwrap();
    assert_eq!(
        Value::from(read),
        json!({"a": "1.10", "b": 1.1, "c": -3, "d": 0, "e": "1.2.0", "f": 1e-7, "g": 1e-7})
    );
}

#[test]
fn values_are_a_map() {
    assert!(values(b"").unwrap().is_empty());
    assert_eq!(refusal(values(b"\n- a")), "line 2: values must be a map of `key: value` lines");
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Typed {
    version: Option<String>,
    ratio: f64,
    on: bool,
    ports: Vec<u16>,
    notes: BTreeMap<String, String>,
    steps: Vec<Step>,
    free: Value,
    either: Option<Either>,
}

#[derive(Debug, PartialEq, Deserialize)]
enum Step {
    Restart,
    Upgrade { to: String },
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(tag = "type")]
enum Either {
    Named { name: String },
}

#[test]
fn a_string_field_gets_the_text() {
    let text = b"version: 1.10\nratio: 0.50\non: yes\nports:\nnotes: {1.10: no, 1.1: 007}\nsteps: [Restart, Upgrade: {to: 2.0}]\nfree: [0644]";
    let expected = Typed {
        version: Some("1.10".into()),
        ratio: 0.5,
        on: true,
        notes: [("1.10".into(), "no".into()), ("1.1".into(), "007".into())].into(),
        steps: vec![Step::Restart, Step::Upgrade { to: "2.0".into() }],
        free: json!([420]),
        ..Typed::default()
    };
    assert_eq!(parse::<Typed>(text).unwrap(), expected);
    assert_eq!(parse::<Typed>(b"").unwrap(), Typed::default());
}

#[test]
fn a_field_of_any_type_asks_for_quotes() {
    assert!(
        refusal(parse::<Typed>(b"free:\n  version: 1.10"))
            .starts_with("line 2: free.version: read as a number")
    );
    assert_eq!(
        refusal(parse::<Typed>(b"either: {type: Named, name: 1.1}")),
        "line 1: either: expected a string, found a number; put it in quotes"
    );
}

#[test]
fn typed_errors_give_the_line_and_the_path() {
    for (text, expected) in [
        ("ports:\n- 1\n- x", "line 3: ports[1]: expected u16, found a string"),
        ("ports: [70000]", "line 1: ports[0]: invalid value, expected u16"),
        ("steps:\n- Restart\n- Upgrade: {}", "line 3: steps[1].Upgrade: missing field `to`"),
        ("steps:\n- Reboot: 1", "line 2: steps[0].Reboot: expected one of `Restart`, `Upgrade`"),
        (
            "steps:\n- {Restart: , Upgrade: }",
            "line 2: steps[0]: expected exactly one of `Restart`, `Upgrade`",
        ),
        ("on: yes\n\non: no", "line 3: on: it is already set on line 1; keep one of the two"),
        ("[1.10]", "line 1: expected a map of `key: value` lines"),
        (
            "on: yes\n\"ver\\e[0m\": 1",
            "line 2: ver\u{fffd}[0m: unknown field `ver\u{fffd}[0m`, expected one of `version`",
        ),
    ] {
        let refusal = refusal(parse::<Typed>(text.as_bytes()));
        assert!(refusal.starts_with(expected), "{refusal}");
    }
}

#[test]
fn a_field_may_override_a_merged_one() {
    assert_eq!(parse::<Typed>(b"<<: {version: a}\nversion: b").unwrap().version.unwrap(), "b");
}

#[test]
fn errors_never_show_a_value() {
    for text in [
        "on: hunter2",
        "steps: [hunter2]",
        "a: *hunter2",
        "a: !!int hunter2",
        "a: \"hunter2",
        "a: @hunter2",
        "hunter2",
    ] {
        let error = parse::<Typed>(text.as_bytes()).unwrap_err();
        assert!(
            !format!("{error} {error:?}").contains("hunter2") && !error.message().contains('@'),
            "{error}"
        );
    }
}

#[test]
fn a_pointer_finds_its_line() {
    let text = b"# title\nspec:\n  a/b:\n    - x\n    - k: 1\n      l: 2\n";
    let lines =
        ["", "/spec", "/spec/a~1b", "/spec/a~1b/1", "/spec/a~1b/1/l", "/spec/c", "/spec/a~1b/2", "spec"]
            .map(|pointer| line_of(text, pointer));
    assert_eq!(lines, [Some(2), Some(2), Some(3), Some(5), Some(6), None, None, None]);
}

#[test]
fn what_is_not_text_is_refused_rather_than_cut_short() {
    assert!(refusal(value(b"a: 1\n\0b: 2")).starts_with("line 2: found a control character"));
    assert!(refusal(value(b"a: 1\nb: caf\xe9")).starts_with("line 2: it is neither UTF-8 nor UTF-16"));
    assert!(refusal(value(b"\xff\xfea\0:")).starts_with("it is neither"));
    assert!(refusal(value(b"\xff\xfe\x00\xd8")).starts_with("it is neither"));
}

#[test]
fn size_is_limited() {
    let mut text = vec![b' '; MAX_BYTES];
    text[0] = 0xff;
    assert!(refusal(value(&text)).contains("neither UTF-8"));
    text.push(b' ');
    assert_eq!(refusal(value(&text)), "it is larger than 32 MiB; split it");
}

#[test]
fn depth_is_limited_through_aliases_too() {
    let nested = |depth: usize, inner: &str| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(value(nested(100, "1").as_bytes()).is_ok());
    for text in [
        nested(101, "1"),
        nested(100_000, "1"),
        "- ".repeat(100_000),
        "{\"a\":".repeat(100_000),
        format!("a: &a {}\nb: {}", nested(50, "1"), nested(50, "*a")),
    ] {
        assert!(refusal(value(text.as_bytes())).contains("nested more than 100 levels"));
    }
}

#[test]
fn aliases_are_limited() {
    let repeated = |anchored: &str, times: usize| format!("a: &a {anchored}\nb: [{}]", "*a,".repeat(times));
    let thousand_nodes = format!("[{}]", "1,".repeat(999));
    assert!(value(repeated(&thousand_nodes, 250).as_bytes()).is_ok());
    let doubling: String = (1..64).map(|i| format!("a{i}: &a{i} [*a{0}, *a{0}]\n", i - 1)).collect();
    for text in
        [repeated(&thousand_nodes, 251), repeated(&"x".repeat(4096), 4097), format!("a0: &a0 x\n{doubling}")]
    {
        assert!(refusal(value(text.as_bytes())).contains("its aliases stand for more than"));
    }
    assert!(refusal(value(b"&a [*a]")).contains("must follow the end of its anchor"));
}

#[test]
fn the_number_of_values_is_limited() {
    let refusal = refusal(value("- a\n".repeat(2_000_000).as_bytes()));
    assert_eq!(refusal, "line 2000000: it has more than 2000000 keys and values; split it");
}

#[test]
fn leftovers_of_a_paste_are_named() {
    assert!(refusal(value(b"```yaml\na: 1\n```")).starts_with("line 1: this is a Markdown code fence"));
    assert!(
        refusal(value("a:\u{a0}1\nb: 2".as_bytes())).starts_with("line 1: this line has a no-break space")
    );
}
