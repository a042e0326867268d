//! Objects from YAML manifests that are embedded in the plugin.

use crate::{Error, Object, Result};

/// The objects in a YAML file, as a `Result<Vec<Object>>`. See [`Object::from_yaml`].
///
/// The file is embedded when the plugin is built. As for [`include_str!`], its path is relative to the source file.
#[macro_export]
macro_rules! include_manifests {
    ($path:expr $(,)?) => {
        $crate::Object::from_yaml($path, include_str!($path))
    };
}

impl Object {
    /// The objects in all documents of `text`, read as kubectl reads them. A `List` gives its items.
    ///
    /// An error names `file` and the line.
    ///
    /// ```
    /// # use davit_sdk::prelude::*;
    /// let objects = Object::from_yaml("a.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: a}}")?;
    /// assert_eq!(objects[0].name(), "a");
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_yaml(file: &str, text: &str) -> Result<Vec<Self>> {
        let invalid = |line: Option<usize>, message: String| {
            Error::new("InvalidManifest", message).in_file(file, line.and_then(|line| line.try_into().ok()))
        };
        let manifests = davit_yaml::manifests_of_text(text).map_err(|error| match error.path() {
            "" => invalid(error.line(), error.message().into()),
            path => invalid(error.line(), format!("{path}: {}", error.message())),
        })?;
        let to_object = |(line, manifest): (usize, crate::Value)| {
            let object = Self::from(manifest);
            object.check_identity().map_err(|message| invalid(Some(line), message))?;
            Ok(object)
        };
        manifests.into_iter().map(to_object).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMESPACE: &str = "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n";

    #[test]
    fn every_document_is_read_however_the_file_was_saved() {
        let text =
            format!("# licence\n---\n{NAMESPACE}---\n---\n{NAMESPACE}spec: {{mode: 0644, open: yes}}\n");
        for saved in [text.clone(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let objects = Object::from_yaml("a.yaml", &saved).unwrap();
            assert_eq!((objects.len(), &objects[1]["spec"]), (2, &crate::json!({"mode": 420, "open": true})));
        }
    }

    #[test]
    fn an_error_names_the_line_in_the_whole_file() {
        for (second, expected) in [
            ("kind: A\na: b: c\n", "a.yaml:6: invalid YAML"),
            ("spec:\n  a: .inf\n", "a.yaml:6: spec.a: JSON has no infinity"),
            ("apiVersion: v1\nkind: A\n", "a.yaml:5: this is not a Kubernetes object: `metadata.name`"),
            ("text\n", "a.yaml:5: expected an object"),
        ] {
            let error = Object::from_yaml("a.yaml", &format!("{NAMESPACE}---\n{second}")).unwrap_err();
            assert!(error.to_string().starts_with(expected), "{error}");
        }
    }
}
