//! A bundle as a `.tgz`. It is unpacked into memory, never onto the disk.

use std::io::{self, ErrorKind, Read};

use davit_sandbox::Size;
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use tar::EntryType;

use super::layout::{BundleFiles, MAX_ENTRIES, is_ignored, too_many_entries};
use crate::file::{invalid, too_large};

/// `limit` applies to the whole decompressed stream, including the tar headers.
pub(crate) fn unpack(tgz: &[u8], limit: Size) -> io::Result<BundleFiles> {
    let mut tar = GzDecoder::new(tgz).take((limit.0 as u64).saturating_add(1));
    // Read to the end of the stream: gzip's checksum comes after the last file.
    let files = entries(&mut tar).and_then(|files| io::copy(&mut tar, &mut io::sink()).map(|_| files));
    match files {
        _ if tar.limit() == 0 => Err(too_large(limit)),
        Ok(files) => Ok(without_top_folder(files)),
        Err(error) if error.kind() == ErrorKind::InvalidData => Err(error),
        Err(error) => {
            Err(invalid(format!("it is not a whole .tgz archive ({error}); copy or pack it again")))
        }
    }
}

/// The inverse of [`unpack`]. It records no time and no owner.
pub(crate) fn pack(files: &BundleFiles) -> io::Result<Vec<u8>> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::best()));
    for (path, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        tar.append_data(&mut header, format!("bundle/{path}"), bytes.as_slice())?;
    }
    tar.into_inner()?.finish()
}

fn entries(tar: impl Read) -> io::Result<BundleFiles> {
    let mut files = BundleFiles::new();
    for (position, entry) in tar::Archive::new(tar).entries()?.enumerate() {
        if position == MAX_ENTRIES {
            return Err(too_many_entries());
        }
        let mut entry = entry?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if path.starts_with('/') || parts.contains(&"..") {
            return Err(invalid(format!(
                "{path} lies outside the archive; pack the bundle's folder by its name"
            )));
        }
        match entry.header().entry_type() {
            _ if parts.iter().any(|part| is_ignored(part)) => {}
            EntryType::Directory | EntryType::XGlobalHeader => {}
            _ if parts.is_empty() => return Err(invalid("it holds a file with no name; pack it again")),
            EntryType::Regular => {
                let mut bytes = Vec::new();
                entry.read_to_end(&mut bytes)?;
                files.insert(parts.join("/"), bytes);
            }
            _ => {
                return Err(invalid(format!(
                    "{path} is a link or a special file; pack with `tar --dereference --hard-dereference`"
                )));
            }
        }
    }
    Ok(files)
}

/// Strips the folder that all files share, if any: `helm package` and `tar czf x.tgz x` put everything in
/// one.
fn without_top_folder(files: BundleFiles) -> BundleFiles {
    let top = files.keys().next().and_then(|path| Some(path[..=path.find('/')?].to_owned()));
    match top.filter(|top| files.keys().all(|path| path.starts_with(top))) {
        Some(top) => files.into_iter().map(|(path, bytes)| (path[top.len()..].to_owned(), bytes)).collect(),
        None => files,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pack(entries: &[(&str, EntryType, &[u8])]) -> Vec<u8> {
        let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (path, kind, content) in entries {
            let mut header = tar::Header::new_gnu();
            // `set_path` would refuse the bad ones.
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.set_entry_type(*kind);
            header.set_size(content.len() as u64);
            header.set_cksum();
            builder.append(&header, *content).unwrap();
        }
        builder.into_inner().unwrap().finish().unwrap()
    }

    fn names(paths: &[&str]) -> Result<Vec<String>, String> {
        let entries: Vec<_> = paths.iter().map(|path| (*path, EntryType::Regular, &b"x"[..])).collect();
        Ok(unpack(&pack(&entries), Size::mib(1)).map_err(|error| error.to_string())?.into_keys().collect())
    }

    #[test]
    fn a_file_with_no_name_is_refused() {
        for path in ["", "."] {
            assert!(names(&["plugin.yaml", path]).unwrap_err().contains("no name"));
        }
    }

    #[test]
    fn files_are_named_alike_however_the_folder_was_packed() {
        for paths in [&["b/plugin.yaml", "b/v1/a", "._b", "b/v1/._a"][..], &["./plugin.yaml", "./v1/a"]] {
            assert_eq!(names(paths).unwrap(), ["plugin.yaml", "v1/a"]);
        }
    }

    #[test]
    fn paths_outside_the_archive_and_links_are_refused() {
        for path in ["../a", "b/../../a", "/a"] {
            assert!(names(&[path]).unwrap_err().contains("outside the archive"), "{path}");
        }
        for kind in [EntryType::Symlink, EntryType::Link, EntryType::Fifo] {
            let error = unpack(&pack(&[("a", kind, b"")]), Size::mib(1)).unwrap_err();
            assert!(error.to_string().starts_with("a is a link or a special file"), "{error}");
        }
    }

    #[test]
    fn unpacking_stops_at_the_size_limit() {
        let tgz = pack(&[("a", EntryType::Regular, &vec![0; 2 << 20])]);
        assert!(unpack(&tgz, Size::mib(1)).unwrap_err().to_string().contains("more than 1 MiB"));
        assert_eq!(unpack(&tgz, Size::mib(3)).unwrap()["a"].len(), 2 << 20);
    }

    #[test]
    fn unpacking_stops_at_the_limit_on_entries() {
        let folders =
            |count| unpack(&pack(&vec![("a", EntryType::Directory, &b""[..]); count]), Size::mib(8));
        assert!(folders(MAX_ENTRIES).is_ok());
        assert!(folders(MAX_ENTRIES + 1).unwrap_err().to_string().contains("more than 10000"));
    }

    #[test]
    fn an_archive_cut_short_anywhere_is_refused() {
        let tgz = pack(&[("plugin.yaml", EntryType::Regular, b"a: b"), ("v1/a", EntryType::Regular, b"c")]);
        for length in 0..tgz.len() {
            assert!(unpack(&tgz[..length], Size::mib(1)).is_err(), "{length} of {}", tgz.len());
        }
    }

    /// Compresses `tar` after fixing each header's checksum, so that a mutated input passes both the gzip and
    /// the tar checksums.
    fn with_valid_checksums(tar: &[u8]) -> Vec<u8> {
        let mut tgz = GzEncoder::new(Vec::new(), Compression::fast());
        for block in tar.chunks(512) {
            let mut block = block.to_vec();
            if block.len() == 512 && block[257..].starts_with(b"ustar") {
                let mut header = tar::Header::from_byte_slice(&block).clone();
                header.set_cksum();
                block = header.as_bytes().into();
            }
            io::Write::write_all(&mut tgz, &block).unwrap();
        }
        tgz.finish().unwrap()
    }

    #[test]
    fn fuzz_archives() {
        let files =
            [("plugin.yaml".into(), b"engine: manifests".into()), ("v1/é/".repeat(20) + "a", vec![1])];
        let extended =
            [("x", EntryType::XHeader, &b"15 path=b/v1/a\n"[..]), ("b/a", EntryType::Regular, b"a")];
        let (mut samples, tgz) = (Vec::new(), super::pack(&files.into()).unwrap());
        for tgz in [&tgz, &pack(&extended)] {
            let mut tar = Vec::new();
            GzDecoder::new(tgz.as_slice()).read_to_end(&mut tar).unwrap();
            samples.push(tar);
        }
        samples.push(tgz);
        let read = |input: &[u8]| {
            let tgz = if input.starts_with(b"\x1f") { input.to_vec() } else { with_valid_checksums(input) };
            let Ok(files) = unpack(&tgz, Size::mib(1)) else { return false };
            for path in files.keys() {
                assert!(path.split('/').all(|part| !matches!(part, "" | "." | "..")), "{path:?}");
            }
            crate::bundle::Engines::of(&files).is_ok()
        };
        davit_fuzz::bytes(2000, samples, read).unwrap();
    }
}
