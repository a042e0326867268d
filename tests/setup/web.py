"""What checks the page of `davit ui`: a browser, and linters for its script and styles. The build needs neither."""

from __future__ import annotations

import os
import shlex
import shutil
from pathlib import Path

import debian
from tools import SetupError, cached, conda_environment, run

LINTERS = ["@biomejs/biome@2.6.12", "typescript@7.1.2"]
NODE = "nodejs=22"
BROWSER_PACKAGES = ["chromium", "chromium-driver", "fonts-inter", "fonts-dejavu-core"]
BROWSER_PROGRAMS = {"chromium": "usr/lib/chromium/chromium", "chromedriver": "usr/bin/chromedriver"}


def linters() -> str:
    """A PATH that has biome, tsc, and the Node.js that starts them."""
    path = os.environ.get("PATH", "")
    if not shutil.which("npm"):
        path = os.pathsep.join([str(conda_environment("node", [NODE], "put node and npm on PATH")), path])

    def fill(folder: Path) -> None:
        install = ["npm", "install", "--silent", "--ignore-scripts", "--no-audit", f"--prefix={folder}", *LINTERS]
        run(install, "check that npm can reach its registry", env={"PATH": path})

    return os.pathsep.join([str(cached("web-linters", LINTERS, fill) / "node_modules/.bin"), path])


def browser() -> str:
    """A PATH that has chromium and chromedriver."""
    path = os.environ.get("PATH", "")
    if all(map(shutil.which, BROWSER_PROGRAMS)):
        return path
    if not debian.has_apt():
        raise SetupError("Chromium is missing", "put chromium and chromedriver on PATH")
    root = debian.unpack("chromium", BROWSER_PACKAGES, with_dependencies=True)
    if not all((root / program).is_file() for program in BROWSER_PROGRAMS.values()):
        raise SetupError("this system's packages do not hold Chromium", "put chromium and chromedriver on PATH")
    return os.pathsep.join([str(write_launchers(root)), path])


def write_launchers(root: Path) -> Path:
    """A folder of scripts that start the unpacked programs with the libraries and fonts beside them."""
    folder, fonts = root / "launchers", root / "fonts.conf"
    folder.mkdir(exist_ok=True)
    fonts.write_text(
        '<fontconfig><dir prefix="relative">usr/share/fonts</dir><cachedir prefix="xdg">fonts</cachedir></fontconfig>'
    )
    libraries = os.pathsep.join(sorted({str(library.parent) for library in root.rglob("lib*.so*")}))
    for name, program in BROWSER_PROGRAMS.items():
        command = ["env", f"LD_LIBRARY_PATH={libraries}", f"FONTCONFIG_FILE={fonts}", str(root / program)]
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (folder / name).chmod(0o755)
    return folder
