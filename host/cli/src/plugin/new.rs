//! `davit plugin new`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, bail, ensure};

/// Pairs each path in the new project with a file under `templates`.
macro_rules! embed {
    ($($path:expr => $template:expr,)*) => {
        &[$(($path, include_str!(concat!("../../templates/", $template)))),*]
    };
}

/// In these, `{{name}}` stands for the plugin's name.
const PLUGIN: &[(&str, &str)] = embed![
    ".gitignore" => "plugin/gitignore",
    "Cargo.toml" => "plugin/Cargo.toml.in",
    "rustfmt.toml" => "plugin/rustfmt.toml.in",
    "scenarios/lifecycle.yaml" => "plugin/lifecycle.yaml",
    "src/lib.rs" => "plugin/lib.rs",
];

const SDK_FOLDER: &str = "davit-sdk";

/// `templates/sdk` holds symlinks into the checkout, which `cargo package` turns into files. `cargo package`
/// skips any folder with a `Cargo.toml`, so that file is named `Cargo.toml.in` there.
const SDK: &[(&str, &str)] = embed![
    "Cargo.toml" => "sdk/Cargo.toml.in",
    "LICENSE" => "sdk/LICENSE",
    "src/context.rs" => "sdk/src/context.rs",
    "src/description.rs" => "sdk/src/description.rs",
    "src/error.rs" => "sdk/src/error.rs",
    "src/guest.rs" => "sdk/src/guest.rs",
    "src/guest/convert.rs" => "sdk/src/guest/convert.rs",
    "src/guest/source.rs" => "sdk/src/guest/source.rs",
    "src/health.rs" => "sdk/src/health.rs",
    "src/lib.rs" => "sdk/src/lib.rs",
    "src/object.rs" => "sdk/src/object.rs",
    "src/plan.rs" => "sdk/src/plan.rs",
    "src/pod.rs" => "sdk/src/pod.rs",
    "src/testing.rs" => "sdk/src/testing.rs",
    "src/typed.rs" => "sdk/src/typed.rs",
    "src/values.rs" => "sdk/src/values.rs",
    "src/yaml.rs" => "sdk/src/yaml.rs",
    "wit/addon.wit" => "sdk/addon.wit",
    "yaml/Cargo.toml" => "yaml/Cargo.toml.in",
    "yaml/src/error.rs" => "yaml/src/error.rs",
    "yaml/src/lib.rs" => "yaml/src/lib.rs",
    "yaml/src/load.rs" => "yaml/src/load.rs",
    "yaml/src/node.rs" => "yaml/src/node.rs",
    "yaml/src/scalar.rs" => "yaml/src/scalar.rs",
    "yaml/src/text.rs" => "yaml/src/text.rs",
    "yaml/src/typed.rs" => "yaml/src/typed.rs",
];

/// How the SDK names the YAML reader in a checkout, and in a new project.
const YAML_PATH: (&str, &str) = (r#"path = "../../host/yaml""#, r#"path = "yaml""#);

const GO_PLUGIN: &[(&str, &str)] = embed![
    ".gitignore" => "go-plugin/gitignore",
    "go.mod" => "go-plugin/go.mod.in",
    "main.go" => "go-plugin/main.go",
    "main_test.go" => "go-plugin/main_test.go",
    "scenarios/lifecycle.yaml" => "plugin/lifecycle.yaml",
];

/// `templates/go-sdk` is a symlink to the SDK's folder in the checkout.
macro_rules! embed_go_sdk {
    ($($path:literal,)*) => {
        embed!["LICENSE" => "sdk/LICENSE", $($path => concat!("go-sdk/", $path),)*]
    };
}

const GO_SDK: &[(&str, &str)] = embed_go_sdk![
    "davit/context.go",
    "davit/convert_wasip1.go",
    "davit/description.go",
    "davit/error.go",
    "davit/exports_wasip1.go",
    "davit/health.go",
    "davit/json.go",
    "davit/object.go",
    "davit/plan.go",
    "davit/plugin.go",
    "davit/pointer.go",
    "davittest/host.go",
    "davittest/values.go",
    "go.mod",
    "go.sum",
    "internal/contract/contract.go",
    "internal/contract/host_wasip1.go",
    "internal/contract/imports_wasip1.go",
    "internal/contract/log.go",
    "internal/contract/memory_wasip1.go",
    "internal/contract/plan_wasip1.go",
    "internal/contract/words_wasip1.go",
    "internal/plainjson/plainjson.go",
    "internal/values/decode.go",
    "internal/values/schema.go",
    "internal/values/tags.go",
    "manifest/manifest.go",
];

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    Rust,
    Go,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder to create. Its last part names the plugin: lower-case letters, digits and dashes
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    /// The language to write it in
    #[arg(long, value_enum, default_value_t = Language::Rust)]
    lang: Language,
}

pub(crate) async fn run(Args { folder, lang }: Args) -> anyhow::Result<ExitCode> {
    let name = folder.file_name().unwrap_or(folder.as_os_str()).to_string_lossy();
    check_name(&name)?;
    match create_new_folder(&folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            bail!("{} exists already; choose another name, or remove it", folder.display())
        }
        outcome => outcome.with_context(|| format!("cannot create {}", folder.display()))?,
    }
    let (plugin, sdk, main_file) = match lang {
        Language::Rust => (PLUGIN, SDK, "src/lib.rs"),
        Language::Go => (GO_PLUGIN, GO_SDK, "main.go"),
    };
    if let Err(error) = fill(&folder, &name, plugin, sdk) {
        // This command created the folder, and a half-written project would block a second attempt.
        let _ = fs::remove_dir_all(&folder);
        return Err(error);
    }
    println!("Created the plugin {name} in {}. Edit {main_file}, and in that folder run:", folder.display());
    println!("  davit plugin build");
    println!("  davit plugin test dist/{name}.wasm");
    Ok(ExitCode::SUCCESS)
}

/// The name must be valid for a plugin, a crate and a Service.
fn check_name(name: &str) -> anyhow::Result<()> {
    ensure!(
        davit_api::is_dns_label(name) && name.starts_with(|first: char| first.is_ascii_lowercase()),
        "{name:?} cannot name a plugin; use up to 63 lower-case letters, digits and dashes, \
         with a letter first and no dash last, such as my-addon"
    );
    ensure!(name != SDK_FOLDER, "{name} is the name of the SDK's folder; choose another");
    Ok(())
}

fn create_new_folder(folder: &Path) -> io::Result<()> {
    folder.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::create_dir(folder)
}

fn fill(folder: &Path, name: &str, plugin: &[(&str, &str)], sdk: &[(&str, &str)]) -> anyhow::Result<()> {
    let plugin = plugin.iter().map(|(path, text)| (folder.join(path), text.replace("{{name}}", name)));
    let sdk = sdk
        .iter()
        .map(|(path, text)| (folder.join(SDK_FOLDER).join(path), text.replace(YAML_PATH.0, YAML_PATH.1)));
    for (path, text) in plugin.chain(sdk) {
        let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_project_gets_every_file_of_the_go_sdk_but_its_tests() {
        let root = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/templates/go-sdk"));
        let mut pending = vec![root.to_owned()];
        while let Some(path) = pending.pop() {
            let name = path.strip_prefix(root).unwrap().to_str().unwrap();
            if path.is_dir() {
                pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            } else if !name.ends_with("_test.go") {
                assert!(GO_SDK.iter().any(|(embedded, _)| *embedded == name), "add {name} to GO_SDK");
            }
        }
    }

    #[test]
    fn a_name_must_be_valid_for_a_plugin_a_crate_and_a_service() {
        for good in ["a", "my-addon2", &"a".repeat(63)] {
            assert!(check_name(good).is_ok(), "{good}");
        }
        for bad in ["", "..", "My", "my_addon", "2fa", "a-", "a\"b", "é", "davit-sdk", &"a".repeat(64)] {
            assert!(check_name(bad).is_err(), "{bad}");
        }
    }
}
