"""Builds a cargo workspace's guests into WebAssembly components."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from tools import SetupError, conda_environment, run, say

WASI = "wasm32-wasip2"
BARE = "wasm32-unknown-unknown"
BARE_PACKAGES = ["rust=1.96.0", f"rust-std-{BARE}=1.96.0"]
COMPONENT_HEADER = b"\0asm\x0d\0\x01\0"
INSTALL_RUST = "install Rust from https://rustup.rs"


@dataclass
class Toolchain:
    """How to run cargo so that it links components."""

    target: str
    cargo: str = "cargo"
    clippy: str = "cargo-clippy"
    env: dict[str, str] = field(default_factory=dict)


def has_wasi() -> bool:
    return Path(run(["rustc", "--print", "target-libdir", "--target", WASI], INSTALL_RUST).strip()).is_dir()


def add_wasi() -> bool:
    if not shutil.which("rustup"):
        return False
    say(f"Adding the Rust target {WASI}")
    try:
        subprocess.run(["rustup", "target", "add", WASI], timeout=180)
    except subprocess.TimeoutExpired:
        return False
    return has_wasi()


def bare_toolchain() -> Toolchain:
    """conda-forge has no WASI library, but the linker that WASI builds use makes a component of any module."""
    folder = conda_environment("rust", BARE_PACKAGES, f"run `rustup target add {WASI}`")
    linker = f"CARGO_TARGET_{BARE.upper().replace('-', '_')}_LINKER"
    cargo, clippy, rustc = (str(folder / program) for program in ["cargo", "cargo-clippy", "rustc"])
    return Toolchain(BARE, cargo, clippy, {"CARGO": cargo, "RUSTC": rustc, linker: "wasm-component-ld"})


def toolchain() -> Toolchain:
    if os.environ.get("DAVIT_WASM_TARGET") == BARE:
        return bare_toolchain()
    if has_wasi() or add_wasi():
        return Toolchain(WASI)
    say(f"rustup cannot supply {WASI}; building for {BARE} with Rust from conda-forge")
    return bare_toolchain()


def component_linker() -> Path:
    """The program that makes a component of a module. It comes with Rust."""

    def beside(rustc: str | Path) -> Path:
        return Path(run([rustc, "--print", "target-libdir"], INSTALL_RUST).strip()).parent / "bin/wasm-component-ld"

    installed = beside("rustc")
    return installed if installed.is_file() else beside(bare_toolchain().env["RUSTC"])


def publish(file: Path, content: bytes) -> None:
    """Replaces a file in one step: a running host may be reading its folder."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{file.name}.partial")
    partial.write_bytes(content)
    partial.replace(file)


def clippy(workspace: Path) -> None:
    """Lints the code that exists only for WebAssembly."""
    tools = toolchain()
    command = [tools.clippy, "clippy", "--locked", "--workspace", "--target", tools.target, "--", "-D", "warnings"]
    run(command, "see clippy's message above", cwd=workspace, env=tools.env)


def build(workspace: Path, output: Path, built_elsewhere: list[str]) -> None:
    """Leaves in `output` one NAME.wasm for each cdylib of the workspace, and no other but `built_elsewhere`."""
    tools = toolchain()
    messages = run(
        [tools.cargo, "build", "--locked", "--workspace", "--lib", "--examples", "--profile", "plugin"]
        + ["--target", tools.target, "--message-format", "json-render-diagnostics"],
        "see cargo's message above",
        cwd=workspace,
        env=tools.env,
    )
    components = {
        message["target"]["name"].replace("_", "-") + ".wasm": Path(file).read_bytes()
        for message in map(json.loads, messages.splitlines())
        if message["reason"] == "compiler-artifact" and Path(message["manifest_path"]).is_relative_to(workspace)
        for file in message["filenames"]
        if file.endswith(".wasm") and "cdylib" in message["target"]["crate_types"]
    }
    for name, content in components.items():
        if not content.startswith(COMPONENT_HEADER):
            raise SetupError(f"{name} was not linked as a component", "unset any linker that you set for wasm targets")
        publish(output / name, content)
    for stale in output.glob("*.wasm"):
        if stale.name not in components and stale.stem not in built_elsewhere:
            stale.unlink()
    say(f"Built {', '.join(sorted(components))} in {output}")
