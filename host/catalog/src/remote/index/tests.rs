use std::io::Write;

use serde_json::json;

use super::*;

const YAML: &str = "\
apiVersion: v1
entries:
  other:
  - {version: 9.0.0, urls: [other.tgz], maintainers: &people [{name: a}]}
  web:
  - annotations:
      version: 0.0.1
      images: |
        - version: 0.0.2
    dependencies:
    - version: 0.0.3
    description: \"Çà et là,
      version: 0.0.4\"
    digest: AB12
    maintainers: *people
    urls:
    - web-2.tgz
    - mirror.tgz
    version: v2.0.0
  - null
  - {version: 1.10, urls: [web-1.tgz], digest: null, created: 2026-01-01T00:00:00Z}
  - {version: 1.0.0+up7, digest: 'sha256:cd'}
  - {version: v2.0.0, urls: [second.tgz]}
  empty:
generated: 2026-01-01T00:00:00Z
";

fn read(text: impl AsRef<[u8]>, versions: &[&str]) -> Result<Index, String> {
    let versions = versions.iter().map(|version| version.to_string()).collect();
    Index::read(text.as_ref(), [("web".into(), versions), ("empty".into(), [].into())].into(), Size::mib(16))
}

#[test]
fn every_form_of_an_index_gives_the_same_entries() {
    let json = json!({"apiVersion": "v1", "entries": {"other": [{"version": 9}], "empty": null, "web": [
        {"dependencies": [{"version": "0.0.3"}], "digest": "AB12", "urls": ["web-2.tgz", "mirror.tgz"], "version": "v2.0.0"},
        null,
        {"version": "1.10", "urls": ["web-1.tgz"], "digest": null, "created": "2026-01-01T00:00:00Z"},
        {"version": "1.0.0+up7", "digest": "sha256:cd"},
    ]}});
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(YAML.as_bytes()).unwrap();
    let forms: [Vec<u8>; 8] = [
        YAML.into(),
        format!("\u{feff}---\n# generated\n{YAML}").into(),
        YAML.replace('\n', "\r\n").into(),
        format!("\u{feff}{YAML}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        gzip.finish().unwrap(),
        json.to_string().into(),
        format!("\n{json:#}\n").into(),
        format!("\u{feff}{json}").into(),
    ];
    let entry = |version: &str, url: Option<&str>, digest: Option<&str>, created: Option<&str>| IndexEntry {
        version: version.into(),
        url: url.map(Into::into),
        digest: digest.map(Into::into),
        created: created.map(Into::into),
    };
    let entries = vec![
        entry("v2.0.0", Some("web-2.tgz"), Some("sha256:ab12"), None),
        entry("1.10", Some("web-1.tgz"), None, Some("2026-01-01T00:00:00Z")),
        entry("1.0.0+up7", None, Some("sha256:cd"), None),
    ];
    for (number, form) in forms.iter().enumerate() {
        let index = read(form, &["2.0.0"]).unwrap_or_else(|why| panic!("form {number}: {why}"));
        assert_eq!(index.chart_to_entries, [("web".into(), entries.clone())].into(), "form {number}");
    }
}

#[test]
fn a_version_is_found_with_or_without_v_and_a_miss_names_the_nearest_first() {
    let index = read(YAML, &[]).unwrap();
    for (asked, found) in [("2.0.0", "v2.0.0"), ("v1.10", "1.10"), ("1.0.0+up7", "1.0.0+up7")] {
        assert_eq!(index.find("web", asked).unwrap().version, found);
    }
    assert!(index.find("web", "1.0.0").unwrap_err().contains("but has 1.0.0+up7, v2.0.0"));
    assert!(index.find("empty", "1.0.0").unwrap_err().contains("no chart empty"));
    assert!(index.covers("web", "7.0.0") && !index.covers("other", "9.0.0"));
}

#[test]
fn past_the_limit_only_the_wanted_versions_are_kept() {
    let entries: Vec<_> =
        (0..20_000).map(|n| json!({"version": format!("1.0.{n}"), "urls": ["a.tgz"]})).collect();
    let index =
        read(json!({"apiVersion": "v1", "entries": {"web": entries}}).to_string(), &["1.0.19999"]).unwrap();
    assert!(index.chart_to_entries["web"].capacity() * size_of::<IndexEntry>() < MAX_SPARE.0);
    assert!(index.find("web", "1.0.19999").is_ok() && index.covers("web", "1.0.19999"));
    assert!(!index.covers("web", "1.0.19998"), "it must be read again for that one");
}

#[test]
fn what_is_no_index_is_refused_with_the_cause() {
    for (text, cause) in [
        ("", "no apiVersion"),
        ("<!DOCTYPE html>\n<html><body>Sign in</body></html>", "no apiVersion"),
        (r#"{"errors": ["not found"]}"#, "no apiVersion"),
        (r#"{"apiVersion": "v1", "entries": {"web": [{"#, "EOF"),
        ("apiVersion: v1\nentries:\n  web: [\n", "line"),
        ("apiVersion: &a v1\nentries:\n  web:\n  - {version: 1.0.0, digest: *a}", "alias"),
    ] {
        let why = read(text, &[]).err().unwrap_or_else(|| panic!("{text:?} was read"));
        assert!(why.contains(cause), "{text:?}: {why}");
    }
    let why = Index::read(YAML.as_bytes(), Selection::new(), Size(100)).err().unwrap();
    assert!(why.contains("raise maxSizeMiB"), "{why}");
}

#[test]
fn only_the_first_url_of_an_entry_is_read() {
    let index = json!({"apiVersion": "v1", "entries": {"web": [{"version": "1", "urls": ["a.tgz", 2, {}]}]}});
    assert_eq!(read(index.to_string(), &[]).unwrap().find("web", "1").unwrap().url.as_deref(), Some("a.tgz"));
}

#[test]
fn one_value_may_be_long_but_not_endless() {
    let forms = [
        "apiVersion: v1\nicon: TEXT\nnext: TEXT",
        "apiVersion: v1\nicon: |\n  TEXT\n",
        r#"{"apiVersion": "v1", "\"TEXT": "TEXT"}"#,
        r#"{"apiVersion": "v1", "entries": {"web": [{"digest": "TEXT"}]}}"#,
    ];
    for form in forms {
        let with = |kib: usize| read(form.replace("TEXT", &"abcdef,g".repeat(kib << 7)), &[]).err();
        assert_eq!(with(1100), None, "{form}");
        assert!(with(2200).is_some_and(|why| why.contains("a value of more than")), "{form}");
    }
}
