//! A HelmRelease's values, in sources that Davit merges to the same result.
//!
//! Both merge `valuesFrom` in order, and then the inline values. They differ over `targetPath`: in Flux it wins
//! over the inline values, and its text is read like that of `helm --set`.

use anyhow::Result;
use davit_api::{ValuesKind, ValuesSource};
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::render::values::{ValuesSyntax, from_source, merge, source_ref};
use davit_engine::render::values_path;
use serde_json::{Value, json};

use super::fields::Fields;
use crate::import::conversion::Conversion;
use crate::import::release::{Release, data};
use crate::import::secret_values;
use crate::import::values::{self, Path, Values};

/// Carries over the `valuesFiles` of the chart, which are below all other values.
pub(super) fn add_files(
    conversion: &mut Conversion,
    files: &[String],
    release: Option<&Release>,
) -> Result<()> {
    if files.first().is_some_and(|first| first != "values.yaml") {
        conversion.note("valuesFiles does not start with values.yaml, but under Davit the chart's values.yaml always counts.");
    }
    for name in files.iter().filter(|name| *name != "values.yaml") {
        match release.and_then(|it| ValuesSyntax::Helm.read(it.file(name)?.as_bytes()).ok()) {
            Some(values) => {
                let holder = conversion.add_values_from(ValuesKind::ConfigMap, &values)?;
                conversion.note(format!(
                    "The values file {name} is copied to {holder}, and no longer follows the chart."
                ));
            }
            None => conversion
                .note(format!("The values file {name} is not carried over. Put it first in valuesFrom.")),
        }
    }
    Ok(())
}

pub(super) fn convert(
    conversion: &mut Conversion,
    spec: &mut Fields,
    release: Option<&Release>,
) -> Result<()> {
    conversion.spec.values = spec.parsed("values").unwrap_or_default();
    // None once a source cannot be read.
    let mut merged = Some(Values::new());
    for item in spec.items("valuesFrom") {
        let field = |name| format!("{item}/{name}");
        let Some(kind) = spec.parsed(&field("kind")) else { continue };
        let source = ValuesSource {
            kind,
            name: spec.text(&field("name")).unwrap_or_default(),
            key: spec.text(&field("valuesKey")),
            target_path: spec.text(&field("targetPath")).unwrap_or_default(),
            optional: spec.flag(&field("optional")),
            snapshot: String::new(),
        };
        let layer = add_source(conversion, source, spec.flag(&field("literal")), release)?;
        merged = merged.zip(layer).map(|(mut merged, layer)| {
            merge(&mut merged, layer);
            merged
        });
    }
    if let (Some(mut merged), Some(release)) = (merged, release) {
        merge(&mut merged, conversion.spec.values.clone());
        let differences = values::differences(&merged, &release.values);
        if !differences.is_empty() {
            let paths = values::listed(&differences);
            conversion.note(format!(
                "These values differ from the installed ones, so the adoption changes them: {paths}."
            ));
        }
    }
    Ok(())
}

/// Returns the values that the source gives, if those are known.
fn add_source(
    conversion: &mut Conversion,
    mut source: ValuesSource,
    is_literal: bool,
    release: Option<&Release>,
) -> Result<Option<Values>> {
    let original = source_ref(&source, &conversion.request.namespace);
    let holder = conversion.lookups.find(&original);
    if !source.target_path.is_empty() {
        let is_absent =
            source.optional && holder.is_ok_and(|it| it.and_then(|it| text_of(&source, it)).is_none());
        let text = holder.ok().flatten().and_then(|holder| text_of(&source, holder));
        match PathValue::of(&source.target_path, text.as_deref(), is_literal, release) {
            Some(PathValue::Text(_)) if is_absent => {}
            Some(PathValue::Text(path)) => yield_inline(conversion, &path, release),
            Some(PathValue::Other { path, value, is_whole_list }) => {
                yield_inline(conversion, &path, release);
                // Other items of the list may have come from a Secret.
                let kind = if is_whole_list { ValuesKind::Secret } else { source.kind };
                let layer = values_path::nest(path, value);
                let copy = conversion.add_values_from(kind, &layer)?;
                conversion.note(format!(
                    "Davit's targetPath sets only text, and no item of a list. So what {original} gives {} is \
                     copied to {copy} as YAML, and no longer follows the original.",
                    source.target_path
                ));
                return Ok(Some(layer));
            }
            None => {
                let path = &source.target_path;
                conversion.note(format!("The value that {original} gives {path} is not carried over. Add it to valuesFrom as YAML."));
                return Ok(None);
            }
        }
    }
    let layer = holder.ok().and_then(|holder| from_source(&source, holder, ValuesSyntax::Helm).ok());
    if layer.is_none() && matches!(holder, Ok(Some(_))) {
        conversion.note(format!("Davit cannot read values from {original}. `davit diff` says why."));
    }
    source.name = conversion.bring(&original);
    conversion.spec.values_from.push(source);
    Ok(layer)
}

fn text_of(source: &ValuesSource, holder: &Object) -> Option<String> {
    String::from_utf8(data(holder, source.key.as_deref().unwrap_or("values.yaml"))?).ok()
}

/// Removes the inline value that a `targetPath` hides, unless the release shows that it does not.
fn yield_inline(conversion: &mut Conversion, path: &Path, release: Option<&Release>) {
    let inline = values::get(&conversion.spec.values, path);
    // Against Flux's manual, an inline value wins at the top level, and in a map that an earlier source has too.
    let has_won = release.is_some_and(|it| values::get(&it.values, path) == inline);
    if !has_won && values::remove(&mut conversion.spec.values, path).is_some() {
        conversion.note(format!(
            "The inline value {} is left out, since a targetPath overrides it in Flux.",
            path.join(".")
        ));
    }
}

/// What Flux makes of a `targetPath` and its text.
enum PathValue {
    /// The text as it is, which is what Davit's `targetPath` gives too.
    Text(Path),
    Other {
        path: Path,
        value: Value,
        is_whole_list: bool,
    },
}

impl PathValue {
    fn of(
        target_path: &str,
        text: Option<&str>,
        is_literal: bool,
        release: Option<&Release>,
    ) -> Option<Self> {
        let installed = |path: &Path| values::get(&release?.values, path).cloned();
        if let Some((list, _)) = target_path.split_once('[') {
            let path = values_path::parse(list).ok()?;
            return Some(Self::Other { value: installed(&path)?, path, is_whole_list: true });
        }
        let path = values_path::parse(target_path).ok()?;
        let Some(text) = text.filter(|_| !is_literal) else { return Some(Self::Text(path)) };
        let value = as_set_value(text).or_else(|| installed(&path))?;
        Some(if value == text { Self::Text(path) } else { Self::Other { path, value, is_whole_list: false } })
    }
}

/// The value of `--set key=TEXT`, or of `--set-string` if it is quoted. None if it has lists or escapes.
fn as_set_value(text: &str) -> Option<Value> {
    const QUOTES: [char; 2] = ['\'', '"'];
    let is_quoted = QUOTES.iter().any(|quote| text.starts_with(*quote) && text.ends_with(*quote));
    let text = if is_quoted { text.trim_matches(QUOTES) } else { text };
    if text.starts_with('{') || text.contains([',', '\\']) {
        return None;
    }
    Some(match text.to_lowercase().as_str() {
        _ if is_quoted => text.into(),
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        _ if text.starts_with('0') && text != "0" => text.into(),
        _ => text.parse::<i64>().map_or_else(|_| text.into(), Value::from),
    })
}

/// Keeps out of the Addon what a Kustomization may have decrypted, or filled in from a Secret.
pub(super) fn protect(
    conversion: &mut Conversion,
    kustomization: Option<&ObjectRef>,
    release: Option<&Release>,
) -> Result<()> {
    if let Some(owner) = kustomization {
        let found = conversion.lookups.get(owner).ok();
        let sources = found.map_or(&[][..], |it| it.items("/spec/postBuild/substituteFrom"));
        let secrets: Vec<_> = sources
            .iter()
            .filter(|it| it["kind"] == "Secret")
            .map(|it| {
                ObjectRef::new("v1", "Secret", &owner.namespace, it["name"].as_str().unwrap_or_default())
            })
            .collect();
        let may_add_secrets =
            !secrets.is_empty() || found.is_none_or(|it| it.at("/spec/decryption").is_object());
        if may_add_secrets || found.is_some_and(|found| found.at("/spec/postBuild").is_object()) {
            conversion.note(format!(
                "{owner} may have decrypted values or substituted variables. This file has the results, so read it \
                 before you commit it."
            ));
        }
        if may_add_secrets {
            return hide_secrets(conversion, &secrets, release);
        }
    }
    let Some(release) = release else { return Ok(()) };
    let paths = secret_values::in_secrets(&conversion.spec.values, &release.objects);
    if !paths.is_empty() {
        let paths = values::listed(&paths);
        conversion.note(format!(
            "The chart puts these values into a Secret, but they were inline and stay so: {paths}."
        ));
    }
    Ok(())
}

/// `substituted` are the Secrets from which a Kustomization fills in variables.
fn hide_secrets(
    conversion: &mut Conversion,
    substituted: &[ObjectRef],
    release: Option<&Release>,
) -> Result<()> {
    let holders: Vec<_> = substituted.iter().map(|secret| conversion.lookups.find(secret)).collect();
    let texts = holders.iter().flatten().flatten().flat_map(|holder| secret_values::decoded(holder));
    // Flux drops the line breaks of a variable, and then YAML reads the quotes around it.
    let texts: Vec<String> =
        texts.map(|it| it.replace('\n', "").trim().trim_matches(['"', '\'']).into()).collect();

    for (index, patch) in std::mem::take(&mut conversion.spec.patches).into_iter().enumerate() {
        let parsed = davit_yaml::value(patch.patch.as_bytes()).unwrap_or_default();
        if secret_values::holds_any(&json!([patch, parsed]), &texts) {
            conversion.note(format!(
                "Patch {} of the HelmRelease IS LEFT OUT, since it holds a value from a Secret in substituteFrom. \
                 Write it again in spec.patches, with a reference to a Secret in place of that value.",
                index + 1
            ));
        } else {
            conversion.spec.patches.push(patch);
        }
    }

    let release = release.filter(|_| holders.iter().all(Result::is_ok));
    if let Some(release) = release {
        conversion.move_secret_values(&release.objects)?;
    }
    let suspects = secret_values::suspected(&conversion.spec.values);
    // Without the release and the Secrets, nothing tells which values are harmless.
    let may_be_secret = |(path, leaf): &(Path, &Value)| {
        release.is_none() || suspects.contains(path) || secret_values::holds_any(leaf, &texts)
    };
    let leaves = values::leaves(&conversion.spec.values).into_iter();
    let paths: Vec<_> = leaves.filter(may_be_secret).map(|(path, _)| path).collect();
    conversion.move_to_secret(&paths, "These values may have been decrypted or taken from a Secret")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_typed_as_by_helms_set() {
        for (text, expected) in [
            ("3", json!(3)),
            ("0", json!(0)),
            ("007", json!("007")),
            ("1.5", json!("1.5")),
            ("TRUE", json!(true)),
            ("null", Value::Null),
            ("'3'", json!("3")),
            ("a=b\n", json!("a=b\n")),
        ] {
            assert_eq!(as_set_value(text), Some(expected), "{text}");
        }
        assert_eq!(["{a,b}", r"a\,b"].map(as_set_value), [None, None]);
    }
}
