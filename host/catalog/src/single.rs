//! Loads one plugin for a command, as a host with the same directories would.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use davit_api::PluginSource;
use davit_sandbox::{Options, Release, Sandbox, printable};

use crate::content::{self, SourceContent};
use crate::directory;
use crate::error::Error;
use crate::job::LoadContext;
use crate::package::Package;
use crate::policy::PolicyFile;
use crate::pulled::PluginSourceRef;
use crate::source::{ListedSource, SourceKind};

/// Reads `path`, unless its content is given as `pulled`.
pub(crate) fn load(
    path: &Path,
    pulled: Option<(PluginSource, Package)>,
    directories: &[PathBuf],
    options: Options,
) -> Result<Release, Error> {
    let refused = |message: String| Error::at(path, printable(&message, 4096));
    let sources = sources(directories)?;
    let mut context = LoadContext::default();
    for source in sources.iter().filter(|source| source.kind == SourceKind::Policy) {
        context
            .policy
            .0
            .push(PolicyFile::read(&source.location).map_err(|error| Error::at(&source.path, error))?);
    }
    let limit = context.policy.max_file_size();
    let content = match pulled {
        Some((source, _))
            if source.verify.is_none()
                && let Some(why) =
                    context.policy.objection_to_unverified(&PluginSourceRef::of("", &source)) =>
        {
            return Err(refused(why));
        }
        Some((_, package)) => content::from_bytes(package.bytes, limit),
        None => content::read(path, limit),
    };
    let content = content.map_err(|error| match error.kind() {
        ErrorKind::NotFound if !path.exists() => {
            refused("there is no such file; give the path of a .wasm, a bundle or a chart".into())
        }
        _ => refused(error.to_string()),
    })?;

    let sandbox = Sandbox::new(options)?;
    if let SourceContent::Bundle { engines, .. } = &content {
        // Load only the engines that the bundle needs. Errors in other files do not concern this command, so
        // ignore them.
        for source in sources.iter().filter(|source| source.kind == SourceKind::File) {
            if let Ok(code) = content::read(&source.location, limit)
                && matches!(&code, SourceContent::Code { engine: Some(name), .. } if engines.names().any(|it| it == name))
            {
                let (engine, _) =
                    context.load(&sandbox, code).map_err(|message| Error::at(&source.path, message))?;
                context.offer_engine(&engine, None);
            }
        }
    }
    let (release, engines) = context.load(&sandbox, content).map_err(refused)?;
    Ok(context.policy.apply(&release, engines.as_ref()))
}

/// Lists the sources of all directories, later directories first, because those take precedence.
fn sources(directories: &[PathBuf]) -> Result<Vec<ListedSource>, Error> {
    let mut sources = Vec::new();
    for path in directories.iter().rev() {
        match directory::list(path) {
            Ok(listed) => sources.extend(listed),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(Error::at(path, error)),
        }
    }
    Ok(sources)
}
