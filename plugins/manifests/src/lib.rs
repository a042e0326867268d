//! The engine for bundles: a `plugin.yaml`, and a folder of manifests for each version.

mod health;
mod layout;
mod settings;
mod steps;
mod template;
#[cfg(test)]
mod tests;

use davit_sdk::Bundle;
use davit_sdk::prelude::*;

use self::layout::Layout;
use self::settings::Settings;
use self::template::Templates;

/// How many bytes of manifests are parsed when a bundle is loaded, newest version first. Parsing all of a
/// large bundle would exceed the time limit. An error in the remaining files is reported when that version is
/// rendered.
const CHECKED_AT_LOAD: usize = 4 << 20;

/// Lets the host put off compiling this engine until a bundle asks for it.
#[cfg(target_family = "wasm")]
#[expect(unsafe_code, reason = "a custom section is inert in WebAssembly")]
#[unsafe(link_section = "davit-engine")]
#[used]
static ENGINE: [u8; 9] = *b"manifests";

/// The Addon's values. They are untyped, because each bundle has its own schema.
#[derive(Deserialize, JsonSchema)]
struct Manifests(Value);

impl Plugin for Manifests {
    fn describe() -> Description {
        description!().writes(Rule::kinds(["*"]))
    }

    fn describe_bundle(bundle: &Bundle) -> Result<Description> {
        let (settings, layout) = (Settings::read(bundle)?, Layout::read(bundle)?);
        let mut unchecked = CHECKED_AT_LOAD;
        for version in layout.versions().into_iter().rev() {
            Templates::read(bundle, &layout, version)?;
            for path in layout.manifests(version) {
                let bytes = bundle.read(path).unwrap_or_default();
                if bytes.is_empty() {
                    return Err(fault(path, None, "it is empty, as a half-saved file is; fill or remove it"));
                }
                if let (false, Some(left)) = (layout::is_template(path), unchecked.checked_sub(bytes.len())) {
                    unchecked = left;
                    plain_objects(path, &bytes)?;
                }
            }
        }
        settings.describe(&layout.versions())
    }

    fn render(&self, cx: &Context) -> Result<Vec<Object>> {
        let (bundle, version) = (bundle(cx)?, cx.version());
        let (settings, layout) = (Settings::read(&bundle)?, Layout::read(&bundle)?);
        let templates = Templates::read(&bundle, &layout, &version)?;
        let variables = template::variables(cx, &self.0, &settings.generated)?;
        let mut objects = Vec::new();
        for path in layout.manifests(&version) {
            objects.extend(if layout::is_template(path) {
                templates.objects(path, &variables)?
            } else {
                plain_objects(path, &bundle.read(path).unwrap_or_default())?
            });
        }
        Ok(objects)
    }

    fn health(&self, cx: &Context, objects: &[Observation]) -> Result<Report> {
        Ok(health::report(&Settings::read(&bundle(cx)?)?.health, objects))
    }

    fn upgrade(&self, cx: &Context, previous: &Previous) -> Result<Plan> {
        Ok(steps::plan(Settings::read(&bundle(cx)?)?.upgrade, &previous.version, &cx.version()))
    }
}

export!(Manifests);

fn bundle<'a>(cx: &'a Context) -> Result<Bundle<'a>> {
    cx.bundle()
        .ok_or_else(|| Error::new("NoBundle", "manifests is an engine; name a bundle as the plugin instead"))
}

fn plain_objects(path: &str, bytes: &[u8]) -> Result<Vec<Object>> {
    let manifests = davit_yaml::manifests_with_lines(bytes).map_err(|error| {
        let mut fault = yaml_fault(path, &error);
        let line = error.line().and_then(|line| bytes.split(|byte| *byte == b'\n').nth(line.checked_sub(1)?));
        if line.is_some_and(|line| line.windows(2).any(|pair| matches!(pair, b"{{" | b"{%"))) {
            fault.message += "; if this is a template, end its name in .yaml.j2";
        }
        fault
    })?;
    manifests
        .into_iter()
        .map(|(line, manifest)| to_object(manifest).map_err(|why| fault(path, Some(line), why)))
        .collect()
}

/// Checks that a manifest is a Kubernetes object. The host checks this too, but its error could not name the
/// file.
fn to_object(manifest: Value) -> Result<Object, String> {
    let object = Object::from(manifest);
    if object.text("/apiVersion").starts_with("kustomize.config.k8s.io/") {
        return Err(
            "a bundle is not run through kustomize; put the output of `kustomize build` here instead".into(),
        );
    }
    match ["/apiVersion", "/kind", "/metadata/name"].into_iter().find(|field| object.text(field).is_empty()) {
        Some(field) => Err(format!(
            "this is not a Kubernetes object: `{}` must be a non-empty string",
            field[1..].replace('/', ".")
        )),
        None => Ok(object),
    }
}

fn fault(path: &str, line: Option<usize>, message: impl Into<String>) -> Error {
    Error::new("InvalidBundle", message).in_file(path, line.and_then(|line| line.try_into().ok()))
}

fn yaml_fault(path: &str, error: &davit_yaml::Error) -> Error {
    let separator = if error.path().is_empty() { "" } else { ": " };
    fault(path, error.line(), format!("{}{separator}{}", error.path(), error.message()))
}
