"""A cluster of one real node. It must be made inside new network, mount and process namespaces."""

from __future__ import annotations

import json
import os
import secrets
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import image

T = TypeVar("T")
Json = dict[str, Any]

NAME = "node"
PRIVATE_FOLDERS = ["/run", "/var/lib", "/var/log"]
# The kubelet would set these for the whole machine, so files that already hold the values are mounted over them.
KERNEL_VALUES = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}
FOLDER = Path("/var/lib/node")
# The address of the Service `kubernetes`. With the API server right there, pods need no kube-proxy.
API = "10.96.0.1"
BRIDGE = "10.88.0.1"
SOCKET = "/run/containerd/containerd.sock"
PAUSE = "localhost/pause:1"
WAIT_TIMEOUT = 300


class Failure(Exception):
    """A command failed, or something that must hold does not."""


def eventually(what: str, attempt: Callable[[], T | None]) -> T:
    """Repeats `attempt` until it gives something true."""
    deadline, last = time.monotonic() + WAIT_TIMEOUT, ""
    while time.monotonic() < deadline:
        try:
            if outcome := attempt():
                return outcome
        except (Failure, LookupError) as error:
            last = f": {error!r}"
        time.sleep(1)
    raise Failure(f"waited {WAIT_TIMEOUT} s for {what}{last}")


class Node:
    def __init__(self, kubernetes: Path, runtime: Path) -> None:
        self.runtime = runtime
        self.busybox = next(runtime.glob("**/bin/busybox"))
        folders = [kubernetes, runtime / "usr/bin", runtime / "usr/sbin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"]
        # Nothing ambient applies: no kubeconfig, and no proxy.
        self.env = {"PATH": ":".join(map(str, folders)), "HOME": str(FOLDER), "KUBECONFIG": f"{FOLDER}/kubeconfig"}

    def run(self, *command: str | Path, stdin: str = "", may_fail: bool = False) -> str:
        """Returns the command's stdout, and with `may_fail` its stderr too."""
        errors = subprocess.STDOUT if may_fail else subprocess.PIPE
        done = subprocess.run(
            command, input=stdin, env=self.env, text=True, stdout=subprocess.PIPE, stderr=errors, timeout=WAIT_TIMEOUT
        )
        if done.returncode != 0 and not may_fail:
            raise Failure(f"{' '.join(map(str, command))}: {done.stderr.strip()}")
        return done.stdout

    def kubectl(self, line: str, stdin: str = "") -> str:
        return self.run("kubectl", *line.split(), stdin=stdin)

    def get(self, line: str) -> Json:
        return dict(json.loads(self.kubectl(f"get {line} -o json")))

    def apply(self, manifest: object) -> None:
        self.kubectl("apply --server-side -f -", json.dumps(manifest))

    def ctr(self, *arguments: str | Path) -> None:
        self.run("ctr", f"--address={SOCKET}", "--namespace=k8s.io", *arguments)

    def add_script_image(self, name: str, script: str) -> None:
        shell = ["/bin/busybox", "sh", "-c", script, "sh"]
        file = FOLDER / "image.tar"
        file.write_bytes(image.archive(name, [{"/bin/busybox": self.busybox}], shell))
        self.ctr("images", "import", file)

    def start(self) -> None:
        self._confine()
        self._start_runtime()
        self._start_control_plane()
        self._start_kubelet()
        eventually("the node", lambda: self.kubectl(f"wait --for=condition=Ready node/{NAME}"))

    def _confine(self) -> None:
        if os.getpid() > 10 or {"eth0", "cni0"} & {name for _, name in socket.if_nameindex()}:
            raise Failure("this is not a new namespace; run `make test-node`")
        for folder in PRIVATE_FOLDERS:
            self.run("mount", "--no-mtab", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder)
        FOLDER.mkdir()
        for name, value in KERNEL_VALUES.items():
            self.run("mount", "--bind", self._write(name.replace("/", "."), f"{value}\n"), f"/proc/sys/{name}")
        for line in [
            "link set lo up",
            f"address add {API}/32 dev lo",
            "link add cni0 type bridge",
            f"address add {BRIDGE}/24 dev cni0",
            "link set cni0 up",
        ]:
            self.run(self.busybox, "ip", *line.split())

    def _start_runtime(self) -> None:
        addresses = {"type": "host-local", "subnet": f"{BRIDGE[:-1]}0/24", "routes": [{"dst": f"{API}/32"}]}
        bridge = {"type": "bridge", "bridge": "cni0", "isGateway": True, "ipam": addresses}
        self._write("pods.conflist", json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}))
        config = f"""
            version = 2
            disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{PAUSE}"
            restrict_oom_score_adj = true
            disable_hugetlb_controller = true
            disable_apparmor = true
            cni = {{ bin_dir = "{self.runtime}/usr/lib/cni", conf_dir = "{FOLDER}" }}
        """
        self._serve("containerd", [f"--config={self._write('containerd.toml', config)}"])
        eventually("containerd", Path(SOCKET).exists)
        self.add_script_image(PAUSE, "trap exit TERM; sleep 86400 & wait")

    def _start_control_plane(self) -> None:
        token, certificate, key = secrets.token_hex(16), f"{FOLDER}/apiserver.crt", f"{FOLDER}/apiserver.key"
        kubeconfig = {
            "current-context": NAME,
            "clusters": [{"name": NAME, "cluster": {"server": f"https://{API}", "certificate-authority": certificate}}],
            "users": [{"name": NAME, "user": {"token": token}}],
            "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": NAME}}],
        }
        client = f"--kubeconfig={self._write('kubeconfig', json.dumps(kubeconfig))}"
        self._serve("etcd", ["--unsafe-no-fsync"])
        api_flags = [
            "--etcd-servers=http://127.0.0.1:2379",
            f"--bind-address={API}",
            f"--advertise-address={API}",
            "--secure-port=443",
            "--endpoint-reconciler-type=none",
            f"--service-cluster-ip-range={API[:-1]}0/16",
            f"--cert-dir={FOLDER}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--token-auth-file={self._write('tokens.csv', f'{token},admin,admin,system:masters')}",
            "--authorization-mode=RBAC",
        ]
        self._serve("kube-apiserver", api_flags)
        eventually("the API server", lambda: self.kubectl("get --raw /readyz"))
        single = [client, "--secure-port=0", "--leader-elect=false"]
        self._serve("kube-scheduler", single)
        identity = [f"--root-ca-file={certificate}", f"--service-account-private-key-file={key}"]
        self._serve("kube-controller-manager", [*single, *identity, f"--flex-volume-plugin-dir={FOLDER}/flex"])

    def _start_kubelet(self) -> None:
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": f"unix://{SOCKET}",
            "cgroupDriver": "cgroupfs",
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "resolvConf": "",
            "makeIPTablesUtilChains": False,
            "localStorageCapacityIsolation": False,
            "evictionHard": {"memory.available": "0%"},
            "imageGCHighThresholdPercent": 100,
            "volumePluginDir": f"{FOLDER}/flex",
            # How often mounted ConfigMaps are refreshed; a minute by default.
            "syncFrequency": "5s",
        }
        flags = [f"--config={self._write('kubelet.yaml', json.dumps(config))}", f"--node-ip={BRIDGE}"]
        self._serve("kubelet", [*flags, f"--hostname-override={NAME}", f"--kubeconfig={self.env['KUBECONFIG']}"])

    def _write(self, name: str, text: str) -> Path:
        (FOLDER / name).write_text(text)
        return FOLDER / name

    def _serve(self, program: str, flags: Sequence[str]) -> None:
        """Starts a server. It ends with the namespace."""
        with Path(f"/var/log/{program}.log").open("w") as log:
            subprocess.Popen([program, *flags], cwd=FOLDER, env=self.env, stdout=log, stderr=log)

    def report(self) -> str:
        """What is worth knowing after a failure."""
        parts = [self.run("kubectl", "get", kinds, "-A", may_fail=True) for kinds in ["events", "pods", "addons"]]
        for log in [*Path("/var/log").glob("*.log"), *Path("/var/log/pods").glob("*/*/*.log")]:
            parts += [f"==> {log}", *(line[:300] for line in log.read_text(errors="replace").splitlines()[-10:])]
        return "\n".join(parts)
