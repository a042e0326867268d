"""Unpacks packages of Debian or Ubuntu into the cache. It needs no root, and starts no service."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools import cached, run, say


def has_apt() -> bool:
    return all(shutil.which(program) for program in ["apt-get", "dpkg-deb"])


def unpack(name: str, packages: Sequence[str], *, with_dependencies: bool = False) -> Path:
    """A folder with the files of these packages and, if asked, of those dependencies that are not installed."""

    def fill(folder: Path) -> None:
        remedy = "check that apt can reach its mirrors"
        with tempfile.TemporaryDirectory() as scratch:
            (Path(scratch) / "lists/partial").mkdir(parents=True)
            apt = ["apt-get", "-qq", f"-oDir::State::Lists={scratch}/lists", f"-oDir::Cache={scratch}"]
            # For root, apt downloads as the account _apt.
            with contextlib.suppress(LookupError, PermissionError):
                shutil.chown(scratch, "_apt")
            run([*apt, "update"], remedy)
            wanted = set(packages)
            if with_dependencies:
                plan = run([*apt, "--simulate", "--no-install-recommends", "install", *packages], remedy)
                wanted.update(line.split()[1] for line in plan.splitlines() if line.startswith("Inst "))
            run([*apt, "download", *sorted(wanted)], remedy, cwd=Path(scratch))
            for package in Path(scratch).glob("*.deb"):
                run(["dpkg-deb", "--extract", package, folder], "check that the cache's disk has room")

    return cached(name, packages, fill)


def ensure_tools() -> None:
    """These are not taken from conda-forge, so on other systems the user must bring them."""
    for package, programs in [
        ("docker-registry", ["docker-registry", "registry"]),
        ("prometheus", ["promtool"]),
        ("tinyproxy-bin", ["tinyproxy"]),
        ("microsocks", ["microsocks"]),
    ]:
        if any(map(shutil.which, programs)):
            continue
        if has_apt():
            unpack(package, [package])
        else:
            say(f"warning: the tests that need {programs[-1]} will be SKIPPED; put it on PATH to run them")
