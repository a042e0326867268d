"""Packs a release folder into an OCI image archive, with no container engine. Equal input gives equal bytes."""

from __future__ import annotations

import argparse
import gzip
import hashlib
import io
import json
import re
import ssl
import subprocess
import sys
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

HOME = "/opt/davit"
USER = "65532:65532"
MEDIA = "application/vnd.oci.image"
ELF_MACHINE_TO_ARCHITECTURE = {0x3E: "amd64", 0xB7: "arm64"}
SYSTEM_ROOTS = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"]


def architecture(program: Path) -> str:
    with program.open("rb") as file:
        header = file.read(20)
    known = ELF_MACHINE_TO_ARCHITECTURE.get(int.from_bytes(header[18:], "little"))
    if not header.startswith(b"\x7fELF") or not known:
        sys.exit(f"error: {program} is not a Linux program for amd64 or arm64")
    return known


def libraries(program: Path) -> dict[str, Path]:
    """This machine's loader and the shared libraries that the program needs: none if it is static."""
    listed = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    if "not found" in listed or (not listed.strip() and b"/ld-" in program.read_bytes()[:4096]):
        sys.exit(f"error: this machine lacks libraries of {program}; build it here, or use the Containerfile")
    files = {}
    for needed, path in re.findall(r"^\s*(?:(\S+) => )?(/\S+) \(0x", listed, re.MULTILINE):
        files[needed if needed.startswith("/") else path] = Path(path)
        # Before glibc 2.34, name lookup is in libraries that are loaded on demand.
        if needed == "libc.so.6":
            siblings = (
                Path(path).with_name(name) for name in ["libnss_dns.so.2", "libnss_files.so.2", "libresolv.so.2"]
            )
            files.update({str(sibling): sibling for sibling in siblings if sibling.exists()})
    return files


def certificate_roots() -> Path:
    for candidate in [*SYSTEM_ROOTS, ssl.get_default_verify_paths().cafile]:
        if candidate and Path(candidate).is_file():
            return Path(candidate)
    sys.exit("error: this machine has no CA certificates to copy; install the package ca-certificates")


def tar(files: Mapping[str, bytes]) -> bytes:
    """A tar archive in which root owns every file, and ELF files are executable."""
    named = {name.lstrip("/"): content for name, content in files.items()}
    folders = {str(parent) for name in named for parent in PurePosixPath(name).parents} - {"."}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name in sorted([*folders, *named]):
            entry, content = tarfile.TarInfo(name), named.get(name, b"")
            entry.type = tarfile.DIRTYPE if name in folders else tarfile.REGTYPE
            entry.mode = 0o755 if name in folders or content.startswith(b"\x7fELF") else 0o644
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def archive(name: str, layers: Sequence[Mapping[str, Path]], entrypoint: Sequence[str]) -> bytes:
    """An OCI layout of one image, which `docker load` also reads. `entrypoint[0]` must be in the last layer."""
    files: dict[str, bytes] = {}

    def path(blob: Mapping[str, Any]) -> str:
        return "blobs/" + str(blob["digest"]).replace(":", "/")

    def store(kind: str, content: bytes) -> dict[str, Any]:
        blob = {"mediaType": f"{MEDIA}.{kind}", "digest": digest(content), "size": len(content)}
        files[path(blob)] = content
        return blob

    def encode(document: object) -> bytes:
        return json.dumps(document, sort_keys=True).encode()

    tars = [tar({target: source.read_bytes() for target, source in layer.items()}) for layer in layers]
    settings = {
        "os": "linux",
        "architecture": architecture(layers[-1][entrypoint[0]]),
        "config": {"User": USER, "Entrypoint": list(entrypoint)},
        "rootfs": {"type": "layers", "diff_ids": [digest(layer) for layer in tars]},
    }
    config = store("config.v1+json", encode(settings))
    packed = [store("layer.v1.tar+gzip", gzip.compress(layer, compresslevel=6, mtime=0)) for layer in tars]
    manifest = {"schemaVersion": 2, "mediaType": f"{MEDIA}.manifest.v1+json", "config": config, "layers": packed}
    names = {"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name.rpartition(":")[2]}
    listed = {**store("manifest.v1+json", encode(manifest)), "annotations": names}
    files["oci-layout"] = encode({"imageLayoutVersion": "1.0.0"})
    files["index.json"] = encode({"schemaVersion": 2, "manifests": [listed]})
    files["manifest.json"] = encode([{"Config": path(config), "RepoTags": [name], "Layers": list(map(path, packed))}])
    return tar(files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="the folder that holds davit, plugins/ and any compiled/")
    parser.add_argument("name", help="the image's name, with its tag")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()

    program = arguments.release / "davit"
    architecture(program)
    system = {**libraries(program), SYSTEM_ROOTS[0]: certificate_roots()}
    files = [*(arguments.release / "plugins").iterdir(), *arguments.release.glob("compiled/*")]
    release = {f"{HOME}/{file.relative_to(arguments.release)}": file for file in files}
    release[f"{HOME}/davit"] = program
    size = arguments.output.write_bytes(archive(arguments.name, [system, release], [f"{HOME}/davit"]))
    print(f"Built {arguments.name} in {arguments.output} ({size / 1e6:.0f} MB)")


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"error: {error}")
