"""Runs Davit's image under a real kubelet, in namespaces that end with the test. See `make test-node`."""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import debian
import steps
import tools
from node import KERNEL_VALUES, PRIVATE_FOLDERS, Node

UNSHARE = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
# The shell is process 1: it reaps orphans, and when it ends, the kernel ends everything else in there.
TIME_LIMIT = ["sh", "-c", 'timeout --foreground --kill-after=10 1800 "$@"; exit', "node"]
CGROUPS = Path("/sys/fs/cgroup")
KUBERNETES = [*tools.KUBERNETES_PACKAGES, "kubernetes-node=1.34"]
RUNTIME = ["containerd", "runc", "containernetworking-plugins", "busybox-static"]


def skip_reason() -> str | None:
    if os.geteuid() != 0:
        return "a kubelet needs root"
    if not debian.has_apt():
        return "containerd and runc are taken from the packages of Debian or Ubuntu"
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"], capture_output=True).returncode != 0:
        return "`unshare` cannot make namespaces here, as in an unprivileged container"
    if not any(os.access(folder, os.W_OK) for folder in [CGROUPS, CGROUPS / "memory"]):
        return f"{CGROUPS} is read-only"
    for needed in [Path.cwd(), tools.CACHE.resolve(), Path(sys.executable).resolve()]:
        if any(needed.is_relative_to(folder) for folder in PRIVATE_FOLDERS):
            return f"{needed} lies in a folder that the node mounts over"
    return None


def pod_cgroups() -> set[Path]:
    """Cgroups belong to no namespace, so those that containerd makes outlive the test."""
    tops = [*CGROUPS.glob("k8s.io"), *CGROUPS.glob("*/k8s.io")]
    return {Path(folder) for top in tops for folder, _, _ in os.walk(top)}


def kernel_values() -> dict[str, str]:
    return {name: Path("/proc/sys", name).read_text() for name in KERNEL_VALUES}


def outside() -> int:
    if why := skip_reason():
        tools.say(f"\n{'!' * 80}\nSKIPPED: Davit was NOT tested on a real node: {why}.\n{'!' * 80}\n")
        return 0
    kubernetes = tools.conda_environment("node", KUBERNETES, "leave this test out")
    runtime = debian.unpack("container-runtime", RUNTIME)
    cgroups, values = pod_cgroups(), kernel_values()
    try:
        inner = [sys.executable, *sys.argv, "--inside", str(kubernetes), str(runtime)]
        code = subprocess.run([*UNSHARE, *TIME_LIMIT, *inner]).returncode
    finally:
        for cgroup in sorted(pod_cgroups() - cgroups, reverse=True):
            # The kernel refuses to remove one that is in use.
            with contextlib.suppress(OSError):
                cgroup.rmdir()
    if kernel_values() != values:
        sys.exit(f"error: the machine's kernel values changed from {values} to {kernel_values()}")
    return code


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/node", description=__doc__)
    parser.add_argument("release", type=Path, help="the folder that `make image` filled")
    parser.add_argument("--inside", type=Path, nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.inside:
        return outside()
    return steps.run_all(Node(*arguments.inside), arguments.release.resolve())


if __name__ == "__main__":
    try:
        sys.exit(main())
    except tools.SetupError as error:
        sys.exit(str(error))
