//! The engine for bundles: a `plugin.yaml`, and a folder of manifests for each version.
//!
//! It also carries out the `plugin.yaml` of a Helm chart, whose objects the Helm engine renders.

mod errors;
mod health;
mod layout;
mod objects;
mod settings;
mod steps;
mod template;
#[cfg(test)]
mod tests;

use davit_sdk::Bundle;
use davit_sdk::prelude::*;

use self::errors::bundle_error;
use self::layout::Layout;
use self::objects::plain_objects;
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
        let settings = Settings::read(bundle)?;
        for warning in settings.health.iter().filter_map(health::Rule::warning) {
            davit_sdk::log(format_args!("warning: plugin.yaml: {warning}"));
        }
        if settings.is_for_chart() {
            return settings.describe(&[]);
        }
        let layout = Layout::read(bundle)?;
        let mut unchecked = CHECKED_AT_LOAD;
        for version in layout.versions().into_iter().rev() {
            Templates::read(bundle, &layout, version)?;
            for path in layout.manifests(version) {
                let bytes = bundle.read(path).unwrap_or_default();
                if bytes.is_empty() {
                    return Err(bundle_error(
                        path,
                        None,
                        "it is empty, as a half-saved file is; fill or remove it",
                    ));
                }
                if !layout::is_template(path)
                    && let Some(left) = unchecked.checked_sub(bytes.len())
                {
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
        let variables = template::Variables::new(cx, &self.0, &settings.generated)?;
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
        Ok(steps::plan(Settings::read(&bundle(cx)?)?.upgrade, previous, cx))
    }
}

export!(Manifests);

fn bundle<'a>(cx: &'a Context) -> Result<Bundle<'a>> {
    cx.bundle()
        .ok_or_else(|| Error::new("NoBundle", "manifests is an engine; name a bundle as the plugin instead"))
}
