//! Objects as a scenario names them: `Kind/name`, `Kind/namespace/name` or `Kind.group/name`.

use std::fmt;

use davit_engine::k8s::{Object, ObjectRef};
use serde::Deserialize;

/// Names one object. The API group and the namespace are optional, and match any if left out.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct ObjectName {
    pub(crate) kind: String,
    pub(crate) group: Option<String>,
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
}

impl TryFrom<String> for ObjectName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const FORM: &str = "name an object as Kind/name or Kind/namespace/name, such as Deployment/web";
        let parts: Vec<_> = text.split('/').collect();
        let (kind, namespace, name) = match parts[..] {
            _ if parts.contains(&"") || !text.starts_with(char::is_uppercase) => return Err(FORM),
            [kind, name] => (kind, None, name),
            [kind, namespace, name] => (kind, Some(namespace.into()), name),
            _ => return Err(FORM),
        };
        let (kind, group) =
            kind.split_once('.').map_or((kind, None), |(kind, group)| (kind, Some(group.into())));
        Ok(Self { kind: kind.into(), group, namespace, name: name.into() })
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind)?;
        self.group.iter().try_for_each(|group| write!(f, ".{group}"))?;
        self.namespace.iter().try_for_each(|namespace| write!(f, "/{namespace}"))?;
        write!(f, "/{}", self.name)
    }
}

impl ObjectName {
    /// The object as `Kind/name`.
    pub(crate) fn of(object: &Object) -> Self {
        Self { kind: object.kind().into(), group: None, namespace: None, name: object.name().into() }
    }

    pub(crate) fn matches(&self, target: &ObjectRef) -> bool {
        (&self.kind, &self.name) == (&target.kind, &target.name)
            && self.group.as_ref().is_none_or(|group| group == target.group())
            && self.namespace.as_ref().is_none_or(|namespace| *namespace == target.namespace)
    }
}
