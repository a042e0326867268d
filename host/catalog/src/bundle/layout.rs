//! Which files make a bundle or a chart, and which engine renders them.

use std::collections::BTreeMap;
use std::io;

use crate::file::invalid;

/// Maps relative paths, with `/` between their parts, to file contents.
pub(crate) type BundleFiles = BTreeMap<String, Vec<u8>>;

pub(super) const BUNDLE_FILE: &str = "plugin.yaml";
pub(super) const CHART_FILE: &str = "Chart.yaml";
const CHART_ENGINE: &str = "helm";
const RULES_ENGINE: &str = "manifests";
/// The most files and folders in one bundle.
pub(super) const MAX_ENTRIES: usize = 10_000;

/// The names of the engines that a bundle needs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Engines {
    pub(crate) renderer: String,
    /// For a chart, the engine that carries out the settings of its `plugin.yaml`, if that has any.
    pub(crate) rules: Option<&'static str>,
}

impl Engines {
    /// Validating anything else in `files` is left to the engines.
    pub(crate) fn of(files: &BundleFiles) -> io::Result<Self> {
        let Some(yaml) = files.get(BUNDLE_FILE) else {
            let chart = Self { renderer: CHART_ENGINE.into(), rules: None };
            return files.contains_key(CHART_FILE).then_some(chart).ok_or_else(not_a_bundle);
        };
        let settings = davit_yaml::value(yaml).map_err(|error| invalid(format!("{BUNDLE_FILE}: {error}")))?;
        let renderer = settings["engine"].as_str().map(|engine| davit_sandbox::printable(engine, 63));
        let renderer = renderer.ok_or_else(|| {
            let engine = if files.contains_key(CHART_FILE) { CHART_ENGINE } else { RULES_ENGINE };
            invalid(format!("{BUNDLE_FILE} names no engine; add `engine: {engine}`"))
        })?;
        // In Davit 0.1.0, a file with only these two keys loaded with no second engine.
        let mut keys = settings.as_object().into_iter().flat_map(|settings| settings.keys());
        let has_rules = renderer == CHART_ENGINE && keys.any(|key| key != "name" && key != "engine");
        Ok(Self { renderer, rules: has_rules.then_some(RULES_ENGINE) })
    }

    pub(crate) fn is_for_chart(&self) -> bool {
        self.renderer == CHART_ENGINE
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        [self.renderer.as_str()].into_iter().chain(self.rules)
    }
}

/// The names of which the bundle will have one once its engine has described it. Empty if only the engine can tell.
pub(crate) fn expected_names(files: &BundleFiles, engines: &Engines) -> Vec<String> {
    let name_in = |file| Some(davit_yaml::value(files.get(file)?).ok()?["name"].as_str()?.to_owned());
    match engines.renderer.as_str() {
        CHART_ENGINE => name_in(CHART_FILE).map_or_else(Vec::new, |chart| {
            [plugin_name_of_chart(&chart)].into_iter().chain(name_in(BUNDLE_FILE)).collect()
        }),
        RULES_ENGINE => Vec::from_iter(name_in(BUNDLE_FILE)),
        _ => Vec::new(),
    }
}

/// How the Helm engine writes a chart's name.
pub(crate) fn plugin_name_of_chart(chart: &str) -> String {
    chart.to_lowercase().replace(['_', ' '], "-")
}

pub(super) fn not_a_bundle() -> io::Error {
    invalid(format!(
        "it has neither a {BUNDLE_FILE}, as a bundle has, nor a {CHART_FILE}, as a Helm chart has"
    ))
}

pub(super) fn too_many_entries() -> io::Error {
    invalid(format!("it has more than {MAX_ENTRIES} files and folders"))
}

/// Whether this is a file that Git, the kubelet, an editor or macOS leaves among a bundle's files.
pub(super) fn is_ignored(name: &str) -> bool {
    matches!(name, ".git" | ".DS_Store" | "__MACOSX")
        || ["..", "._", ".#"].iter().any(|start| name.starts_with(start))
        || ["~", ".swp"].iter().any(|end| name.ends_with(end))
}
