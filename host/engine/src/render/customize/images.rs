//! Finds the images of containers, and rewrites them by `spec.images` and `spec.imageRegistries`.

use std::collections::{BTreeMap, BTreeSet};

use davit_api::ImageRule;
use regex_lite::Regex;
use serde_json::{Value, json};

use super::mirrors::{Image, Mirrors, is_placeholder};
use super::target::anchored;
use crate::k8s::ObjectRef;
use crate::render::manifest::lint::MAX_DEPTH;
use crate::render::manifest::options::is_crd;
use crate::text::join_first;

/// What kustomize lets follow the name in an image that a rule matches.
const TAG_AND_DIGEST: &str = r"(:[\w.{}-]*)?(@[\w.+-]+:[\w.{}-]*)?";

pub(super) struct ImageRewriter {
    rules: Vec<Rule>,
    mirrors: Mirrors,
    /// The names of the images as they were rendered.
    seen: BTreeSet<String>,
}

struct Rule {
    given: ImageRule,
    pattern: Regex,
    has_matched: bool,
}

impl Rule {
    fn parse(given: &ImageRule) -> Result<Self, String> {
        let ImageRule { name, new_name, new_tag, digest } = given;
        let replacements = [new_name, new_tag, digest];
        if replacements.iter().all(|it| it.is_empty()) {
            return Err("it changes nothing; give it a newName, a newTag or a digest".into());
        }
        if replacements.iter().any(|it| it.contains(char::is_whitespace) || it.contains("://")) {
            return Err("an image has no spaces, and no scheme such as https://".into());
        }
        if !digest.is_empty() && (!digest.contains(':') || digest.contains('@')) {
            return Err("write the digest as sha256:HEX".into());
        }
        let pattern = anchored(name, TAG_AND_DIGEST)
            .map_err(|error| format!("the name is no regular expression: {error}"))?;
        Ok(Self { given: given.clone(), pattern, has_matched: false })
    }

    fn rewrite(&self, image: &str) -> String {
        let ImageRule { new_name, new_tag, digest, .. } = &self.given;
        let mut image = Image::split(image);
        if !new_name.is_empty() {
            image.name = new_name;
        }
        if !new_tag.is_empty() || !digest.is_empty() {
            (image.tag, image.digest) = (new_tag, digest);
        }
        image.to_string()
    }
}

impl ImageRewriter {
    /// The error starts with the field at fault.
    pub(super) fn new(rules: &[ImageRule], mirrors: Mirrors) -> Result<Self, String> {
        let parse = |(index, rule)| Rule::parse(rule).map_err(|cause| format!("images[{index}]: {cause}"));
        let rules = rules.iter().enumerate().map(parse).collect::<Result<_, _>>()?;
        Ok(Self { rules, mirrors, seen: BTreeSet::new() })
    }

    /// Rewrites the images in `content`, which is the object at `target` or a merge patch for it.
    pub(super) fn rewrite(&mut self, target: &ObjectRef, content: &mut Value) {
        let has_rules = !self.rules.is_empty() || !self.mirrors.is_empty();
        if has_rules && !is_crd(target) {
            self.visit(content);
        }
    }

    /// Rewrites the images that a JSON patch writes to the object at `target`.
    pub(super) fn rewrite_operations(&mut self, target: &ObjectRef, patch: &mut Value) {
        for operation in patch.as_array_mut().into_iter().flatten() {
            let (Some("add" | "replace"), Some(path), Some(value)) =
                (operation["op"].as_str(), operation["path"].as_str(), operation.get("value"))
            else {
                continue;
            };
            // The value is put where it would be in an object that has nothing else.
            let (mut content, mut pointer) = (value.clone(), String::new());
            for token in path.rsplit('/').take_while(|token| !token.is_empty()).take(MAX_DEPTH) {
                let is_index = token == "-" || token.parse::<usize>().is_ok();
                let key = token.replace('~', "");
                pointer.insert_str(0, &format!("/{}", if is_index { "0" } else { &key }));
                content = if is_index { json!([content]) } else { json!({key: content}) };
            }
            self.rewrite(target, &mut content);
            if let Some(rewritten) = content.pointer_mut(&pointer) {
                operation["value"] = rewritten.take();
            }
        }
    }

    /// A message for each rule of `spec.images` that has matched no image.
    pub(super) fn unmatched(&self) -> BTreeMap<usize, String> {
        let seen = if self.seen.is_empty() { "none".into() } else { join_first(&self.seen, ", ") };
        let unmatched = self.rules.iter().enumerate().filter(|(_, rule)| !rule.has_matched);
        let message =
            |index, name| format!("spec.images[{index}] ({name}) matches no image; the render has {seen}");
        unmatched.map(|(index, rule)| (index, message(index, &rule.given.name))).collect()
    }

    /// As in kustomize, a list of containers counts at any depth, which finds those of custom resources.
    fn visit(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.visit(item)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.visit(field);
                    let pointer = match key.as_str() {
                        "containers" | "initContainers" | "ephemeralContainers" => "/image",
                        "volumes" => "/image/reference",
                        _ => continue,
                    };
                    for item in field.as_array_mut().into_iter().flatten() {
                        if let Some(Value::String(image)) = item.pointer_mut(pointer) {
                            self.rewrite_image(image);
                        }
                    }
                }
            }
            _ => {}
        }
    }

    fn rewrite_image(&mut self, image: &mut String) {
        self.seen.insert(Image::split(image).name.into());
        for rule in &mut self.rules {
            if rule.pattern.is_match(image) {
                (*image, rule.has_matched) = (rule.rewrite(image), true);
            }
        }
        if !is_placeholder(image)
            && let Some(mirrored) = self.mirrors.rewrite(image)
        {
            *image = mirrored;
        }
    }
}
