//! `policy.yaml`: what the operator allows each plugin.

mod intersect;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use davit_api::Interval;
use davit_engine::plugin::Plugin;
use davit_engine::plugin::permissions::Permissions;
use davit_sandbox::{Limits, Release, Size};
use serde::Deserialize;
use serde_json::Value;

use crate::bundle::Engines;
use crate::file::{invalid, read_file};
use crate::pulled::PluginSourceRef;

const DEFAULT_MAX_FILE_SIZE: Size = Size::mib(128);

/// The policy files of all directories. Where several set the same thing, the strictest wins.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Policy(pub(crate) Vec<PolicyFile>);

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct PolicyFile {
    max_file_size: Option<Quantity>,
    require_verification: bool,
    defaults: PluginPolicy,
    plugins: BTreeMap<String, PluginPolicy>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PluginPolicy {
    permissions: Option<Permissions>,
    limits: PolicyLimits,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct PolicyLimits {
    time: Option<Interval>,
    memory: Option<Quantity>,
    result_size: Option<Quantity>,
    objects: Option<usize>,
}

/// A size as Kubernetes writes it.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
struct Quantity(Size);

impl TryFrom<String> for Quantity {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

impl PolicyFile {
    pub(crate) fn read(location: &Path) -> io::Result<Self> {
        Self::parse(&read_file(location, Size::mib(1))?).map_err(invalid)
    }

    /// Refuses a null value anywhere. A half-saved file has nulls, and they would mean "no restriction".
    fn parse(yaml: &[u8]) -> Result<Self, String> {
        let file = davit_yaml::parse(yaml).map_err(|error| error.to_string())?;
        match first_null(&davit_yaml::value(yaml).map_err(|error| error.to_string())?) {
            None => Ok(file),
            Some(pointer) if pointer.is_empty() => {
                Err("it is empty; for no policy, write `{}` or remove it".into())
            }
            Some(pointer) => {
                let line = davit_yaml::line_of(yaml, &pointer)
                    .map(|line| format!("line {line}: "))
                    .unwrap_or_default();
                Err(format!(
                    "{line}{}: it has no value; give it one or remove it",
                    pointer[1..].replace('/', ".")
                ))
            }
        }
    }
}

fn first_null(value: &Value) -> Option<String> {
    let below = |step: &dyn std::fmt::Display, child| Some(format!("/{step}{}", first_null(child)?));
    match value {
        Value::Null => Some(String::new()),
        Value::Object(map) => map.iter().find_map(|(key, child)| below(key, child)),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, child)| below(&index, child)),
        _ => None,
    }
}

impl Policy {
    /// The maximum size of a plugin file, or of a bundle when unpacked.
    pub(crate) fn max_file_size(&self) -> Size {
        self.0.iter().filter_map(|file| Some(file.max_file_size?.0)).min().unwrap_or(DEFAULT_MAX_FILE_SIZE)
    }

    /// Why content that is pulled from `source` with no `verify` may not be used.
    pub(crate) fn objection_to_unverified(&self, source: &PluginSourceRef) -> Option<String> {
        let remedy = match source.is_http() {
            true => {
                "an HTTP repository cannot be verified; copy the chart to an OCI registry, and sign it there"
            }
            false => "this source has no verify; add one, or give a plugin command --key",
        };
        let is_required = self.0.iter().any(|file| file.require_verification);
        is_required.then(|| format!("policy.yaml sets requireVerification, and {remedy}"))
    }

    /// Returns `release` with this policy's limits and permissions. For a bundle, `engine` names its engine,
    /// whose policy entry supplies whatever the bundle's own entry does not set.
    pub(crate) fn apply(&self, release: &Release, engines: Option<&Engines>) -> Release {
        let engine = engines.map(|engines| engines.renderer.as_str());
        let names: Vec<_> = [release.description().name.as_str()].into_iter().chain(engine).collect();
        release.with_policy(self.limits(&names), self.permissions(&names))
    }

    pub(crate) fn limits(&self, names: &[&str]) -> Limits {
        let default = Limits::default();
        Limits {
            time: self.settings(names, |policy| Some(policy.limits.time?.0)).min().unwrap_or(default.time),
            memory: self
                .settings(names, |policy| Some(policy.limits.memory?.0))
                .min()
                .unwrap_or(default.memory),
            result: self
                .settings(names, |policy| Some(policy.limits.result_size?.0))
                .min()
                .unwrap_or(default.result),
            objects: self.settings(names, |policy| policy.limits.objects).min().unwrap_or(default.objects),
        }
    }

    fn permissions(&self, names: &[&str]) -> Option<Permissions> {
        self.settings(names, |policy| policy.permissions.clone())
            .reduce(|one, other| intersect::permissions(&one, &other))
    }

    /// One value from each policy file: that of the first of `names` whose entry sets it, or else that of
    /// `defaults`.
    fn settings<T>(
        &self,
        names: &[&str],
        setting: impl Fn(&PluginPolicy) -> Option<T>,
    ) -> impl Iterator<Item = T> {
        self.0.iter().filter_map(move |file| {
            names.iter().filter_map(|name| file.plugins.get(*name)).chain([&file.defaults]).find_map(&setting)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn policy(files: &[&str]) -> Policy {
        Policy(files.iter().map(|yaml| PolicyFile::parse(yaml.as_bytes()).unwrap()).collect())
    }

    #[test]
    fn a_setting_comes_from_the_plugin_then_its_engine_then_the_defaults() {
        let policy = policy(&["
            defaults: {limits: {time: 1s, memory: 1Mi, objects: 1}, permissions: {}}
            plugins:
              helm: {limits: {time: 2s, memory: 2 MiB}}
              chart: {limits: {time: 3s}, permissions: {write: [{kinds: [Pod]}]}}"]);
        let expected =
            Limits { time: Duration::from_secs(3), memory: Size::mib(2), objects: 1, ..Limits::default() };
        assert_eq!(policy.limits(&["chart", "helm"]), expected);
        assert_eq!(policy.permissions(&["chart", "helm"]).unwrap().write[0].kinds, ["Pod"]);
        assert_eq!(policy.permissions(&["other"]), Some(Permissions::default()));
        assert_eq!(Policy::default().permissions(&["other"]), None);
    }

    #[test]
    fn a_second_file_can_only_narrow_what_the_first_sets() {
        let policy = policy(&[
            "{maxFileSize: 1Gi, defaults: {limits: {time: 5s}, permissions: {write: [{kinds: [Pod]}]}}}",
            "{maxFileSize: 2Gi, plugins: {a: {limits: {time: 9s}, permissions: {write: [{kinds: ['*']}]}}}}",
        ]);
        assert_eq!(policy.limits(&["a"]).time, Duration::from_secs(5));
        assert_eq!(policy.permissions(&["a"]).unwrap().write[0].kinds, ["Pod"]);
        assert_eq!(policy.max_file_size(), Size::mib(1024));
    }

    #[test]
    fn whatever_could_silently_mean_no_restriction_is_refused() {
        let cases = [
            ("", "it is empty"),
            ("# soon\n", "it is empty"),
            ("plugins:\n  a:\n", "line 2: plugins.a: it has no value"),
            ("plugins:\n  a:\n    permissions:\n", "line 3: plugins.a.permissions: it has no value"),
            (
                "defaults: {permissions: {read: [{kinds: [Pod], namespaces: }]}}",
                "read.0.namespaces: it has no value",
            ),
            ("plugins: {a: {permission: {}}}", "permission"),
            ("plugin: {}", "plugin"),
            ("defaults: {limits: {memory: 256}}", "such as 256Mi"),
            ("defaults: {limits: {time: 2}}", "not a duration"),
            ("{}\n---\ndefaults: {permissions: {}}", "document"),
        ];
        for (yaml, expected) in cases {
            let error = PolicyFile::parse(yaml.as_bytes()).unwrap_err();
            assert!(error.contains(expected), "{yaml:?}: {error}");
        }
    }
}
