"""Finds the programs that the Makefile needs, and fetches missing ones into the user's cache."""

from __future__ import annotations

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "davit"

RATTLER = "py-rattler==0.30.0"
LINTERS = ["ruff==0.17.8", "mypy==2.5.0", RATTLER]
COMPONENTIZE_PY = "componentize-py==0.25.1"
KUBERNETES_PACKAGES = ["etcd=3.4", "kubernetes-server=1.34", "kubernetes-client=1.34"]
# The oldest target, the oldest hub, and the oldest that takes all the manifests.
OLDEST_KUBERNETES = ["1.21", "1.25", "1.30"]
KUBERNETES_PROGRAMS = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"]
CLIENT_PACKAGES = ["kubernetes-helm=4", "oras=1"]
CARGO_DENY = "cargo-deny=0.19"
CLIENT_PROGRAMS = ["helm", "oras"]
SIGNING_PACKAGES = ["cosign=3.0.4", "openssl=3"]


class SetupError(Exception):
    """A failure that the user can fix."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"error: {cause}\n  to mend it: {remedy}")


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(
    command: Sequence[str | Path], remedy: str, *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> str:
    """Returns the command's output. Its stderr goes straight to the terminal."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, cwd=cwd, env={**os.environ, **(env or {})}, stdout=subprocess.PIPE, text=True)
    except OSError as error:
        raise SetupError(f"cannot run {words[0]}: {error}", remedy) from error
    if done.returncode != 0:
        raise SetupError(f"`{shlex.join(words)}` exited with {done.returncode}", remedy)
    return done.stdout


def cached(name: str, contents: Sequence[str], fill: Callable[[Path], None]) -> Path:
    """A folder of the cache, made by `fill` unless an earlier run finished it with the same contents."""
    folder = CACHE / name
    stamp, wanted = folder / ".complete", " ".join(contents)
    try:
        CACHE.mkdir(parents=True, exist_ok=True)
        with (CACHE / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (stamp.exists() and stamp.read_text() == wanted):
                say(f"Fetching {wanted} into {folder}")
                shutil.rmtree(folder, ignore_errors=True)
                fill(folder)
                stamp.write_text(wanted)
    except OSError as error:
        raise SetupError(f"cannot write the cache: {error}", "set XDG_CACHE_HOME to a writable folder") from error
    return folder


def python_environment(name: str, requirements: Sequence[str]) -> Path:
    """The `bin` folder of a virtual environment with these PyPI packages."""

    def fill(folder: Path) -> None:
        run([sys.executable, "-m", "venv", folder], "install Python's venv module (python3-venv on Debian and Ubuntu)")
        run(
            [folder / "bin/python", "-m", "pip", "install", "--quiet", *requirements],
            "use Python 3.10 or later (make PYTHON=...), and check that pip can reach PyPI",
        )

    # An environment stops working when the interpreter that made it is replaced.
    interpreter = f"(Python {sys.version_info.major}.{sys.version_info.minor})"
    return cached(name, [*requirements, interpreter], fill) / "bin"


def conda_environment(name: str, packages: Sequence[str], otherwise: str) -> Path:
    """The `bin` folder of a prefix with these conda-forge packages."""

    def fill(folder: Path) -> None:
        python = python_environment("rattler", [RATTLER]) / "python"
        run(
            [python, HERE / "conda_forge.py", folder, CACHE / "downloads", *packages],
            f"check that conda.anaconda.org can be reached, or {otherwise}",
        )

    return cached(name, packages, fill) / "bin"


def ensure_kubernetes() -> None:
    """Fetches the control plane, unless all of it is somewhere that the testbed looks."""
    places = os.pathsep.join(filter(None, [os.environ.get("KUBEBUILDER_ASSETS"), os.environ.get("PATH")]))
    missing = [program for program in KUBERNETES_PROGRAMS if not shutil.which(program, path=places)]
    if missing:
        otherwise = f"put {', '.join(missing)} on PATH or in the folder that KUBEBUILDER_ASSETS names"
        conda_environment("kubernetes", KUBERNETES_PACKAGES, otherwise)


def ensure_oldest_kubernetes() -> None:
    """Fetches the servers of the oldest supported versions. They run on the usual etcd."""
    for version in OLDEST_KUBERNETES:
        packages = [f"kubernetes-server={version}"]
        conda_environment(f"kubernetes-{version}", packages, "fill the cache on a machine that can reach it")


def ensure_clients() -> None:
    """Fetches the programs that check charts and plugin artifacts."""
    missing = [program for program in CLIENT_PROGRAMS if not shutil.which(program)]
    if missing:
        conda_environment("clients", CLIENT_PACKAGES, f"put {', '.join(missing)} on PATH")


def ensure_signing() -> None:
    """Fetches cosign even if there is one on PATH: the flags that keep it offline differ between its versions."""
    conda_environment("signing", SIGNING_PACKAGES, "fill the cache on a machine that can reach it")


def cargo_deny() -> Path:
    found = shutil.which("cargo-deny")
    return Path(found) if found else conda_environment("deny", [CARGO_DENY], "put cargo-deny on PATH") / "cargo-deny"


def ensure_rust_components() -> None:
    """Adds rustfmt and clippy to a toolchain that was installed without them."""
    for component, subcommand in [("rustfmt", "fmt"), ("clippy", "clippy")]:
        if subprocess.run(["cargo", subcommand, "--version"], capture_output=True).returncode != 0:
            run(["rustup", "component", "add", component], f"install {component} the way that you installed Rust")
