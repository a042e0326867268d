//! Mutations of the manual's example bundle, rendered by the real `manifests` engine.

use std::collections::BTreeMap;
use std::time::Duration;

use davit_api::Reason;
use davit_engine::plugin::CallError;
use davit_engine::render::offline;
use davit_sandbox::{Bundle, Limits, LoadError, Sandbox};

use crate::{built, options};

/// Splits `text` into files at lines such as `# motd/plugin.yaml`. Parts with the same path are joined.
fn files(text: &[u8]) -> BTreeMap<String, Vec<u8>> {
    let (mut files, mut name) = (BTreeMap::<_, Vec<_>>::new(), String::new());
    for line in text.split_inclusive(|byte| *byte == b'\n') {
        match String::from_utf8_lossy(line).split_once(" motd/") {
            Some((_, path)) => name = path.trim().into(),
            None => files.entry(name.clone()).or_default().extend(line),
        }
    }
    files
}

#[test]
fn fuzz_bundles() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let engine = Sandbox::new(options()).unwrap().compile(&built("plugins", "manifests")).unwrap();
    let limits = Limits { time: Duration::from_secs(30), ..Limits::default() };
    let sample = davit_fuzz::examples("bundles.md").unwrap().concat();
    let read = |input: &[u8]| {
        let release = match engine.describe(Some(Bundle::new(files(input))), limits) {
            Ok(release) => release,
            Err(LoadError::Describe(CallError::Refused(_)) | LoadError::Description(_)) => return false,
            Err(error) => panic!("the engine should refuse it, but {error}"),
        };
        match runtime.block_on(offline::render(&release, offline::OfflineRequest::default())) {
            Err(problem) if matches!(problem.reason, Reason::PluginTrapped | Reason::PluginTimedOut) => {
                panic!("{problem}")
            }
            rendered => rendered.is_ok(),
        }
    };
    davit_fuzz::bytes(200, vec![sample], read).unwrap();
}
