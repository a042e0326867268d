//! Finds where objects still name a mirrored registry, as in an argument with which an operator starts pods.

use serde_json::Value;

use super::mirrors::{Image, Mirror, Mirrors, full_name, is_name, is_placeholder, is_registry, qualified};
use crate::k8s::Object;

/// A key can be as long as the render, and hold any number of mentions.
const MAX_POINTER_LEN: usize = 200;

/// A line for each such field. It gives the field's JSON pointer, and not its text, which may be secret.
pub(super) fn find<'a>(objects: impl IntoIterator<Item = &'a Object>, mirrors: &Mirrors) -> Vec<String> {
    if mirrors.is_empty() {
        return Vec::new();
    }
    let of_object = |object: &Object| {
        let mut search = Search { mirrors, pointer: String::new(), found: Vec::new() };
        search.visit(object.json(), false);
        let line = |(pointer, from)| format!("{} names {from} at {pointer}", object.reference());
        search.found.into_iter().map(line).collect::<Vec<_>>()
    };
    objects.into_iter().flat_map(of_object).collect()
}

struct Search<'m> {
    mirrors: &'m Mirrors,
    /// That of the value that is being visited.
    pointer: String,
    /// Pointers, each with the `from` of the rule.
    found: Vec<(String, &'m str)>,
}

impl<'m> Search<'m> {
    /// `is_image` says that the field, variable or flag that holds `value` has a name such as `HELPER_IMAGE`.
    fn visit(&mut self, value: &Value, is_image: bool) {
        match value {
            Value::Object(fields) => {
                for (key, field) in fields.iter().filter(|(key, _)| *key != "description") {
                    let name = if key == "value" { value["name"].as_str().unwrap_or(key) } else { key };
                    let token = key.replace('~', "~0").replace('/', "~1");
                    self.visit_child(&token, field, is_image || announces_image(name));
                }
            }
            Value::Array(items) => {
                let mut follows_flag = false;
                for (index, item) in items.iter().enumerate() {
                    self.visit_child(&index.to_string(), item, is_image || follows_flag);
                    follows_flag = item.as_str().is_some_and(|it| it.starts_with('-') && announces_image(it));
                }
            }
            Value::String(text) if !is_placeholder(text) => {
                let mirror = self.named_in(text, is_image, self.pointer.ends_with("/image"));
                let shown = &self.pointer[..self.pointer.floor_char_boundary(MAX_POINTER_LEN)];
                self.found.extend(mirror.map(|mirror| (shown.into(), mirror.from.as_str())));
            }
            _ => {}
        }
    }

    fn visit_child(&mut self, token: &str, value: &Value, is_image: bool) {
        let parent = self.pointer.len();
        self.pointer.extend(["/", token]);
        self.visit(value, is_image);
        self.pointer.truncate(parent);
    }

    fn named_in(&self, text: &str, is_image: bool, is_image_field: bool) -> Option<&'m Mirror> {
        let is_separator = |it: char| !it.is_ascii_alphanumeric() && !"._-:/@".contains(it);
        let mut previous = "";
        text.split(is_separator).filter(|word| !matches!(*word, "" | ":")).find_map(|word| {
            let is_whole = word == text;
            let is_announced =
                announces_image(std::mem::replace(&mut previous, word)) || (is_image && is_whole);
            let word = ["oci://", "docker://"].iter().find_map(|it| word.strip_prefix(it)).unwrap_or(word);
            let word = word.trim_end_matches('/');
            let name = Image::split(word).name;
            match word.split_once('/') {
                Some((first, _)) if is_registry(first) => {
                    self.mirrors.find(&full_name(name)).or_else(|| self.mirrors.find(&qualified(name)))
                }
                None if is_registry(name) => self.mirrors.find(&qualified(word)),
                // Docker Hub's short forms look like many other texts, so they count only where an image is due.
                _ if is_announced && is_name(name) && (word.contains(['/', ':']) || is_image_field) => {
                    self.mirrors.find(&full_name(name))
                }
                _ => None,
            }
        })
    }
}

/// Whether `name` is that of a field, variable or flag for an image, and not a path or a flag with its value.
fn announces_image(name: &str) -> bool {
    !name.contains(['/', '=']) && name.as_bytes().windows(5).any(|part| part.eq_ignore_ascii_case(b"image"))
}
