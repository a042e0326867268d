//! References to images, and the mirror that `spec.imageRegistries` gives for one.

use std::fmt;
use std::sync::LazyLock;

use davit_api::RegistryRule;
use regex_lite::Regex;

const DOCKER_HUB: &str = "docker.io";

/// The parts of `name:tag@digest`. A part that is missing is empty.
pub(super) struct Image<'a> {
    pub(super) name: &'a str,
    pub(super) tag: &'a str,
    pub(super) digest: &'a str,
}

impl<'a> Image<'a> {
    pub(super) fn split(image: &'a str) -> Self {
        let (tagged, digest) = image.split_once('@').unwrap_or((image, ""));
        // A colon before a slash starts the registry's port.
        let (name, tag) =
            tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((tagged, ""));
        Self { name, tag, digest }
    }
}

impl fmt::Display for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        let parts = [(':', self.tag), ('@', self.digest)];
        parts
            .iter()
            .filter(|(_, part)| !part.is_empty())
            .try_for_each(|(mark, part)| write!(f, "{mark}{part}"))
    }
}

/// The rules of `spec.imageRegistries`.
#[derive(Default)]
pub(super) struct Mirrors(Vec<Mirror>);

pub(super) struct Mirror {
    /// With its registry spelled out.
    pub(super) from: String,
    to: String,
}

impl Mirrors {
    /// The error starts with the field at fault.
    pub(super) fn new(rules: &[RegistryRule]) -> Result<Self, String> {
        let parse = |(index, rule): (usize, &RegistryRule)| {
            let [from, to] = [&rule.from, &rule.to].map(|text| text.trim().trim_end_matches('/'));
            if let Some((field, _)) = [("from", from), ("to", to)].iter().find(|(_, text)| !is_name(text)) {
                return Err(format!(
                    "imageRegistries[{index}].{field}: write a registry with an optional path, such as \
                     quay.io/team, with no scheme, tag or wildcard"
                ));
            }
            let from =
                if from.contains('/') || is_registry(from) { qualified(from) } else { full_name(from) };
            Ok(Mirror { from, to: to.into() })
        };
        rules.iter().enumerate().map(parse).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// None if the image stays where it is.
    pub(super) fn rewrite(&self, image: &str) -> Option<String> {
        let image = Image::split(image);
        let name = full_name(image.name);
        let Mirror { from, to } = self.find(&name)?;
        Some(Image { name: &format!("{to}{}", name.strip_prefix(from)?), ..image }.to_string())
    }

    /// The rule with the longest prefix of `name`, whose registry is spelled out, and of equal ones the last.
    /// None also if `name` is already on that rule's mirror.
    pub(super) fn find(&self, name: &str) -> Option<&Mirror> {
        let matching = self.0.iter().filter(|mirror| is_below(name, &mirror.from));
        let mirror = matching.max_by_key(|mirror| mirror.from.len())?;
        let to = qualified(&mirror.to);
        let is_mirrored = is_below(&to, &mirror.from) && is_below(name, &to);
        (!is_mirrored).then_some(mirror)
    }
}

/// Whether a webhook is to fill the image in. Istio's does so only if it finds exactly `auto`.
pub(super) fn is_placeholder(image: &str) -> bool {
    matches!(image.trim(), "" | "auto")
}

fn is_below(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether `text` can be the name of an image, or the start of one.
pub(super) fn is_name(text: &str) -> bool {
    static NAME: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"^([a-zA-Z0-9][\w.-]*|\[[0-9a-fA-F:]+\])(:[0-9]+)?(/[a-z0-9][a-z0-9_.-]*)*$").ok()
    });
    NAME.as_ref().is_some_and(|name| name.is_match(text))
}

/// Whether a container runtime takes this first part of a name for a registry.
pub(super) fn is_registry(part: &str) -> bool {
    part == "localhost" || part.contains(|it: char| it == '.' || it == ':' || it.is_ascii_uppercase())
}

/// The start of a name, with its registry spelled out.
pub(super) fn qualified(prefix: &str) -> String {
    let (first, path) = prefix.split_at(prefix.find('/').unwrap_or(prefix.len()));
    match first.to_ascii_lowercase().as_str() {
        _ if !is_registry(first) => format!("{DOCKER_HUB}/{prefix}"),
        "index.docker.io" | "registry-1.docker.io" => format!("{DOCKER_HUB}{path}"),
        registry => format!("{registry}{path}"),
    }
}

/// An image's name as a container runtime reads it: `nginx` is `docker.io/library/nginx`.
pub(super) fn full_name(name: &str) -> String {
    let name = if name.contains('/') { qualified(name) } else { format!("{DOCKER_HUB}/{name}") };
    match name.split_once('/') {
        Some((DOCKER_HUB, path)) if !path.contains('/') => format!("{DOCKER_HUB}/library/{path}"),
        _ => name,
    }
}
