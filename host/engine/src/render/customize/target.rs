//! Which objects a patch is for.

use std::fmt;

use davit_api::{PatchTarget, Selector};
use regex_lite::{Regex, RegexBuilder};

use super::selector;
use crate::k8s::{Object, ObjectRef};
use crate::render::manifest::NamespaceResolver;

pub(super) enum Target {
    /// The object that a strategic merge patch names.
    Named(ObjectRef),
    Selected(Box<Selection>),
}

/// A parsed [`PatchTarget`].
pub(super) struct Selection {
    given: PatchTarget,
    group: Pattern,
    version: Pattern,
    kind: Pattern,
    name: Pattern,
    namespace: Pattern,
    labels: Selector,
    annotations: Selector,
}

/// A regular expression that must match a whole text. None matches any.
struct Pattern(Option<Regex>);

/// Matches the whole of a text that is `pattern` and then `suffix`.
pub(super) fn anchored(pattern: &str, suffix: &str) -> Result<Regex, regex_lite::Error> {
    // A spec may hold over a thousand patterns, and a short one can compile to megabytes.
    const MAX_COMPILED_BYTES: usize = 128 << 10;
    RegexBuilder::new(&format!("^(?:{pattern}){suffix}$")).size_limit(MAX_COMPILED_BYTES).build()
}

impl Pattern {
    fn parse(field: &str, text: &str) -> Result<Self, String> {
        let regex = (!text.is_empty()).then(|| anchored(text, "")).transpose();
        regex.map(Self).map_err(|error| {
            format!("target.{field} is no regular expression: {error}; for any text, write .*")
        })
    }

    fn matches(&self, text: &str) -> bool {
        self.0.as_ref().is_none_or(|regex| regex.is_match(text))
    }
}

impl Target {
    pub(super) fn parse(given: &PatchTarget) -> Result<Self, String> {
        let selector = |field: &str, text: &str| {
            selector::parse(text).map_err(|cause| format!("target.{field}: {cause}"))
        };
        Ok(Self::Selected(Box::new(Selection {
            group: Pattern::parse("group", &given.group)?,
            version: Pattern::parse("version", &given.version)?,
            kind: Pattern::parse("kind", &given.kind)?,
            name: Pattern::parse("name", &given.name)?,
            namespace: Pattern::parse("namespace", &given.namespace)?,
            labels: selector("labelSelector", &given.label_selector)?,
            annotations: selector("annotationSelector", &given.annotation_selector)?,
            given: given.clone(),
        })))
    }

    /// `either` has the object's rendered and its current name. As in kustomize, an object that an earlier patch
    /// has renamed is found by both.
    pub(super) fn selects(
        &self,
        object: &Object,
        either: [&ObjectRef; 2],
        namespaces: &NamespaceResolver,
    ) -> bool {
        match self {
            Self::Named(named) => either.contains(&&namespaces.resolve(named.clone())),
            Self::Selected(it) => {
                it.group.matches(object.group())
                    && it.version.matches(object.api_version().rsplit('/').next().unwrap_or_default())
                    && it.kind.matches(object.kind())
                    && either.iter().any(|named| it.name.matches(&named.name))
                    && either.iter().any(|named| it.namespace.matches(&named.namespace))
                    && it.labels.matches(|key| object.label(key))
                    && it.annotations.matches(|key| object.annotation(key))
            }
        }
    }

    pub(super) fn selects_kind(&self, kind: &str) -> bool {
        match self {
            Self::Named(named) => named.kind == kind,
            Self::Selected(selection) => selection.kind.matches(kind),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let given = match self {
            Self::Named(named) => return write!(f, "{} {named}", named.api_version),
            Self::Selected(selection) => &selection.given,
        };
        let fields = [
            ("group", &given.group),
            ("version", &given.version),
            ("kind", &given.kind),
            ("namespace", &given.namespace),
            ("name", &given.name),
            ("labelSelector", &given.label_selector),
            ("annotationSelector", &given.annotation_selector),
        ];
        let set = fields.iter().filter(|(_, text)| !text.is_empty());
        let set: Vec<_> = set.map(|(field, text)| format!("{field}: {text}")).collect();
        if set.is_empty() { f.write_str("every object") } else { f.write_str(&set.join(", ")) }
    }
}
