"""Builds, checks and tests the Go SDK and the plugins that are written with it."""

from __future__ import annotations

import functools
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import wasm
from tools import HERE, SetupError, cached, conda_environment, run, say

CHECKOUT = HERE.parent.parent
PLUGINS = ["coredns", "helm"]
MODULES = [CHECKOUT / "plugins" / name for name in ["go-sdk", *PLUGINS]]
# Go that is in no module. The tests of `davit plugin new` compile it.
LOOSE_FILES = [CHECKOUT / "host/cli/templates/go-plugin", CHECKOUT / "host/cli/tests"]
CONTRACT = CHECKOUT / "host/sandbox/wit"
# The binding calls into Go's runtime, so a new release of Go has to be tried first.
RELEASE = "1.26"
STATICCHECK = "honnef.co/go/tools/cmd/staticcheck@v0.8.2"
NATIVE = {"GOTOOLCHAIN": "local", "CGO_ENABLED": "0", "GOWORK": "off", "GOFLAGS": "-trimpath", "GOOS": "", "GOARCH": ""}
FOR_WASI = {**NATIVE, "GOOS": "wasip1", "GOARCH": "wasm"}
SEE_ABOVE = "see Go's message above"


@functools.cache
def program() -> Path:
    """The `go` on PATH if it is the right release, else conda-forge's."""
    if found := shutil.which("go"):
        version = subprocess.run([found, "version"], capture_output=True, text=True).stdout
        if re.search(rf"\bgo{re.escape(RELEASE)}\b", version):
            return Path(found)
    return conda_environment("go", [f"go-nocgo={RELEASE}"], f"put Go {RELEASE} on PATH") / "go"


def check(module: Path, command: Sequence[str | Path], env: Mapping[str, str]) -> None:
    """Runs a tool of Go's in a module, with all that it prints going to the terminal."""
    path = os.pathsep.join([str(program().parent), os.environ.get("PATH", "")])
    if subprocess.run(command, cwd=module, env={**os.environ, **env, "PATH": path}).returncode != 0:
        raise SetupError(f"`{shlex.join(map(str, command))}` failed in {module.name}", SEE_ABOVE)


def go(module: Path, *arguments: str | Path, env: Mapping[str, str]) -> None:
    check(module, [program(), *arguments], env)


def staticcheck() -> Path:
    def fill(folder: Path) -> None:
        go(CHECKOUT, "install", STATICCHECK, env={**NATIVE, "GOBIN": str(folder)})

    return cached("staticcheck", [STATICCHECK, f"(Go {RELEASE})"], fill) / "staticcheck"


def gofmt(flag: str) -> str:
    root = run([program(), "env", "GOROOT"], SEE_ABOVE, env=NATIVE).strip()
    return run([Path(root) / "bin/gofmt", flag, *MODULES, *LOOSE_FILES], SEE_ABOVE)


def reformat() -> None:
    gofmt("-w")


def lint() -> None:
    if unformatted := gofmt("-l").split():
        raise SetupError(f"not formatted: {', '.join(unformatted)}", "run `make fmt`")
    for module in MODULES:
        go(module, "mod", "tidy", "-diff", env=NATIVE)
        # Some files are compiled only for WebAssembly, and some never for it.
        for env in [NATIVE, FOR_WASI]:
            go(module, "vet", "./...", env=env)
        check(module, [staticcheck(), "-checks=all", "./..."], FOR_WASI)


def test() -> None:
    for module in MODULES:
        go(module, "test", "./...", env=NATIVE)


def build(name: str, output: Path) -> None:
    """Leaves NAME.wasm in `output`. Unlike `davit plugin build`, this needs no host, and runs start-up code now."""
    folder = CHECKOUT / "plugins" / name
    with tempfile.TemporaryDirectory() as scratch:
        module, component, stand_in = (Path(scratch) / file for file in ["module", "component", "wasm-ld"])
        flags = ["-buildmode=c-shared", "-buildvcs=false", "-ldflags=-s -w -checklinkname=0"]
        go(folder, "build", *flags, "-o", module, ".", env=FOR_WASI)
        go(CHECKOUT / "plugins/helm", "run", "./snapshot", module, module, env=NATIVE)
        # Rust's component linker adds the WASI adapter and the contract's types to what wasm-ld gives it.
        # Go has linked already, so a script that hands over the module stands in for wasm-ld.
        stand_in.write_text(f'#!/bin/sh\nwhile [ "$1" != -o ]; do shift; done\ncp {shlex.quote(str(module))} "$2"\n')
        stand_in.chmod(0o700)
        linking: list[str | Path] = ["--wasm-ld-path", stand_in, "--wasi-adapter", "reactor", "-o", component]
        # A plugin that leaves out some of the contract's exports has a world of its own.
        world = folder / "wit" if (folder / "wit").is_dir() else CONTRACT
        run([wasm.component_linker(), *linking, "--component-type", world], "see the linker's message above")
        engines = re.findall(r"^//davit:engine (\S+)", (folder / "main.go").read_text(), re.MULTILINE)
        sections = b"".join(custom_section("davit-engine", engine) for engine in engines)
        wasm.publish(output / f"{name}.wasm", component.read_bytes() + sections)
    say(f"Built {name}.wasm in {output}")


def custom_section(name: str, content: str) -> bytes:
    """For a name and content so short that each length takes one byte."""
    body = bytes([len(name)]) + name.encode() + content.encode()
    return bytes([0, len(body)]) + body
