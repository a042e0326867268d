//! Which files are refused at load, and when compiled code is reused.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use davit_engine::plugin::Plugin;
use davit_sandbox::{Bundle, Limits, Options, Sandbox};

use crate::{SANDBOX, UNRULY, guest, release};

#[test]
fn a_file_that_is_not_a_plugin_is_refused_with_the_cause() {
    let whole = guest("minimal");
    let cases = [
        (Vec::new(), "it is not a WebAssembly component"),
        (b"apiVersion: v1".to_vec(), "it is not a WebAssembly component"),
        (b"\0asm\x01\0\0\0".to_vec(), "it is a core WebAssembly module"),
        (b"\0asm\x0d\0\x01\0".to_vec(), "it does not export davit:addon/describe@1.1.0"),
        (whole[..whole.len() / 2].to_vec(), "may be cut short"),
        (guest("future"), "it implements davit:addon@2.0.0, but this host implements davit:addon@1.1.0"),
        (guest("stranger"), "example:stranger/oracle"),
    ];
    for (bytes, expected) in cases {
        let error = SANDBOX.compile(&bytes).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_bundle_is_described_by_its_engine_and_has_a_digest_of_its_own() {
    let describe = |json: &str| {
        UNRULY
            .describe(Some(Bundle::new([("description.json".into(), json.into())].into())), Limits::default())
    };
    let good =
        r#"{"name": "a", "pluginVersion": "1.0.0", "versions": [{"version": "1"}], "defaultVersion": "1"}"#;
    let (one, other) = (describe(good).unwrap(), describe(&format!("{good} ")).unwrap());
    assert_eq!(one.description().name, "a");
    assert!(one.digest() != other.digest() && one.digest() != UNRULY.digest());

    let error = describe(&good.replace("\"a\"", "\"A\"")).err().unwrap().to_string();
    assert!(error.starts_with("its description is invalid: name `A` must be"), "{error}");
}

#[test]
fn the_same_bytes_share_one_program_for_as_long_as_it_is_used() {
    let (sandbox, bytes) = (Sandbox::new(Options::default()).unwrap(), guest("minimal"));
    let (one, other) = std::thread::scope(|scope| {
        let other = scope.spawn(|| sandbox.compile(&bytes).unwrap());
        (sandbox.compile(&bytes).unwrap(), other.join().unwrap())
    });
    assert!(Arc::ptr_eq(&one, &other));
    let program = Arc::downgrade(&one);
    drop((one, other));
    assert_eq!(program.strong_count(), 0);
}

#[test]
fn the_cache_avoids_a_second_compilation_and_replaces_a_damaged_entry() {
    let directory = tempfile::tempdir().unwrap();
    let load = || {
        let sandbox =
            Sandbox::new(Options { cache_dir: Some(directory.path().into()), observer: None }).unwrap();
        assert_eq!(release(&sandbox.compile(&guest("minimal")).unwrap()).description().name, "minimal");
        let entries: Vec<_> =
            fs::read_dir(directory.path()).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert_eq!(entries.len(), 1);
        (entries[0].clone(), fs::metadata(&entries[0]).unwrap())
    };
    let (entry, written) = load();
    assert_eq!(load().1.ino(), written.ino(), "it was compiled and written again");
    fs::write(&entry, "damaged").unwrap();
    assert_eq!(load().1.len(), written.len());
}
