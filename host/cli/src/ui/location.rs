//! The page's URLs. All that a view depends on is in its URL, so that a link to it can be shared.

use std::collections::BTreeMap;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Route {
    Fleet,
    Clusters,
    Plugins,
    Set { namespace: String, name: String },
    Addon { namespace: String, name: String },
    Unknown,
}

#[derive(Clone)]
pub(super) struct Location {
    pub(super) route: Route,
    parameters: BTreeMap<String, String>,
}

impl Location {
    /// `target` is a path with an optional query.
    pub(super) fn parse(target: &str) -> Self {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let route = match *path.split('/').filter(|segment| !segment.is_empty()).collect::<Vec<_>>() {
            [] => Route::Fleet,
            ["clusters"] => Route::Clusters,
            ["plugins"] => Route::Plugins,
            ["sets", namespace, name] if is_name(namespace) && is_name(name) => {
                Route::Set { namespace: namespace.into(), name: name.into() }
            }
            ["addons", namespace, name] if is_name(namespace) && is_name(name) => {
                Route::Addon { namespace: namespace.into(), name: name.into() }
            }
            _ => Route::Unknown,
        };
        Self { route, parameters: form_urlencoded::parse(query.as_bytes()).into_owned().collect() }
    }

    /// Empty if the query lacks it.
    pub(super) fn parameter(&self, key: &str) -> &str {
        self.parameters.get(key).map_or("", String::as_str)
    }

    /// A link to the same view with one parameter changed.
    pub(super) fn with(&self, key: &str, value: &str) -> String {
        let others = self.parameters.iter().filter(|(other, _)| *other != key);
        format!(
            "?{}",
            form_urlencoded::Serializer::new(String::new())
                .extend_pairs(others)
                .append_pair(key, value)
                .finish()
        )
    }
}

/// Names become part of requests to the API server, so nothing else may pass as one.
fn is_name(text: &str) -> bool {
    text.starts_with(|it: char| it.is_ascii_alphanumeric())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "-.".contains(it))
}

pub(super) fn addon_link(namespace: &str, name: &str) -> String {
    format!("/addons/{namespace}/{name}")
}

pub(super) fn set_link(namespace: &str, name: &str) -> String {
    format!("/sets/{namespace}/{name}")
}

pub(super) fn cluster_link(namespace: &str, name: &str) -> String {
    filtered("/clusters", &format!("{namespace}/{name}"))
}

/// A link to the list at `path`, with `words` in its filter.
pub(super) fn filtered(path: &str, words: &str) -> String {
    format!("{path}?q={}", form_urlencoded::byte_serialize(words.as_bytes()).collect::<String>())
}
