"""What an operator does with Davit. Each step builds on those before it."""

from __future__ import annotations

import shutil
import subprocess
import time
from pathlib import Path

from node import FOLDER, NAME, Failure, Json, Node, eventually

HOME = "-n davit-system"
HOSTS = f"pods {HOME} -l app.kubernetes.io/name=davit"
APP_PODS = "pods -n default -l app=web"
GUESTS = Path("target/guests").resolve()
SERVE = "trap exit TERM; busybox httpd -f -p 8080 & wait"


def expect(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise Failure(f"{what}: {actual!r}, not {expected!r}")


def holds(resource: Json, condition: str) -> bool:
    return any(it["type"] == condition and it["status"] == "True" for it in resource["status"]["conditions"])


def cached_code() -> list[Path]:
    return list(Path("/var/lib/kubelet/pods").glob("*/volumes/*/cache/**/*.cwasm"))


def web(version: str, timeout: str = "10m") -> Json:
    """For the `scripted` guest: two web servers, a generated password, and a ConfigMap for each version."""
    container = {
        "name": "web",
        "image": "localhost/web:$(version)",
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
    }
    template = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}}
    deployment = {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    objects = [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": deployment},
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "web"}, "stringData": {"key": "$(password:key)"}},
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web-$(version)", "labels": {"app": "web"}}},
    ]
    spec = {"plugin": "scripted", "version": version, "targetNamespace": "default", "timeout": timeout}
    return {**spec, "values": {"objects": objects}}


class Steps:
    def __init__(self, node: Node, release: Path) -> None:
        self.node, self.release, self.volume = node, release, FOLDER / "plugins"

    def a_node_starts(self) -> None:
        self.node.start()
        self.node.ctr("images", "import", self.release / "davit-image.tar")
        for name in ["docker.io/tkestack/tapp-controller:v1.2.1", "localhost/web:v1", "localhost/web:v2"]:
            self.node.add_script_image(name, SERVE)
        self.node.add_script_image("localhost/web:v3", "exit 1")

    def the_image_runs_as_two_restricted_pods_from_the_shipped_manifests(self) -> None:
        self.node.kubectl("apply -f -", self.manifests())
        self.volume.mkdir()
        storage = {"accessModes": ["ReadOnlyMany"], "storageClassName": ""}
        size = {"storage": "1Mi"}
        for kind, spec in [
            ("PersistentVolume", {**storage, "capacity": size, "hostPath": {"path": str(self.volume)}}),
            ("PersistentVolumeClaim", {**storage, "resources": {"requests": size}}),
        ]:
            metadata = {"name": "plugins", "namespace": "davit-system"}
            self.node.apply({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec})
        for pod in self.ready_pods(HOSTS, 2):
            expect("restarts", pod["status"]["containerStatuses"][0]["restartCount"], 0)
        expect(
            "the source of tapp-controller", self.source("tapp-controller"), "/opt/davit/plugins/tapp-controller.wasm"
        )
        expect("what was compiled although the image has it precompiled", cached_code(), [])

    def it_installs_an_addon_whose_pod_really_starts(self) -> None:
        self.apply_addon("tapp", {"plugin": "tapp-controller", "values": {"resources": {"requests": {"cpu": "10m"}}}})
        self.reaches("tapp", "Ready")
        self.ready_pods("pods -n kube-system -l app=tapp-controller", 1)

    def plugins_from_the_config_map_and_the_volume_are_used_without_a_restart(self) -> None:
        before = self.containers(HOSTS)
        self.apply_addon("web", web("v1"))
        eventually("web to wait", lambda: "PluginMissing" in self.addon("web")["status"]["reason"])
        self.node.run(self.release / "davit", "plugin", "push", GUESTS / "scripted.wasm")
        shutil.copy(GUESTS / "minimal.wasm", self.volume)
        self.reaches("web", "Ready")
        self.ready_pods(APP_PODS, 2)
        expect("the source of scripted", self.source("scripted"), "/etc/davit/pushed/scripted.wasm")
        expect("the source of minimal", self.source("minimal"), "/etc/davit/volume/minimal.wasm")
        expect("the hosts' containers", self.containers(HOSTS), before)
        expect("the owners of cached code", {it.stat().st_uid for it in cached_code()}, {65532})

    def a_rolling_upgrade_completes(self) -> None:
        self.apply_addon("web", web("v2"))
        expect("the version", self.reaches("web", "Ready")["version"], "v2")
        expect("the images that are not on their way out", self.web_images(), ["localhost/web:v2"] * 2)

    def a_crashing_upgrade_is_rolled_back_while_the_old_pods_serve(self) -> None:
        self.ready_pods(APP_PODS, 2)
        before = self.containers(APP_PODS)
        self.apply_addon("web", web("v3", timeout="45s"))
        eventually("a pod to crash", lambda: any(it["restartCount"] for it in self.container_statuses(APP_PODS)))
        eventually("the rollback", lambda: self.addon("web")["status"]["reason"].startswith("RolledBack"))
        expect("the version", self.reaches("web", "Stalled")["version"], "v2")
        self.ready_pods(APP_PODS, 2)
        expect("the containers", self.containers(APP_PODS), before)

    def killing_the_leader_in_an_upgrade_loses_nothing(self) -> None:
        password = self.node.get("secret web -n default")["data"]
        # No new pod can start, so the upgrade cannot end before the leader does.
        self.node.kubectl(f"cordon {NAME}")
        self.apply_addon("web", web("v1"))
        eventually("the upgrade to begin", lambda: "localhost/web:v1" in self.web_images())
        eventually("its status", lambda: self.addon("web")["status"]["phase"] in ["Upgrading", "Checking"])
        revision = self.addon("web")["status"]["revisions"]["applied"]

        hosts = sorted(self.ready_pods(HOSTS, 2), key=lambda pod: self.leader().startswith(pod["metadata"]["name"]))
        standby, leader = (pod["metadata"]["name"] for pod in hosts)
        container = hosts[1]["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")
        self.node.ctr("tasks", "kill", "--signal=SIGKILL", container)
        self.node.kubectl(f"delete pod {leader} {HOME} --force")
        eventually("the standby to lead", lambda: self.leader().startswith(standby))
        self.node.kubectl(f"uncordon {NAME}")

        status = self.reaches("web", "Ready")
        expect("the version and revision", (status["version"], status["revisions"]["applied"]), ("v1", revision))
        expect("the images", self.web_images(), ["localhost/web:v1"] * 2)
        expect("the password", self.node.get("secret web -n default")["data"], password)
        expect("what is not pruned", self.node.kubectl("get cm -n default -l app=web -o name"), "configmap/web-v1\n")

    def addons_run_on_when_davit_is_deleted_and_installed_again(self) -> None:
        self.ready_pods(APP_PODS, 2)
        before = self.containers(APP_PODS), self.addon("web")["status"]["revisions"]
        self.node.run("kubectl", "delete", "-f", "-", stdin=self.manifests(), may_fail=True)
        eventually("the hosts to go", lambda: not self.node.get(HOSTS)["items"])
        self.node.kubectl("delete configmap web-v1 -n default")
        self.node.kubectl("apply -f -", self.manifests())
        eventually("the new host to repair", lambda: self.node.get("configmap web-v1 -n default"))
        revisions = self.reaches("web", "Ready")["revisions"]
        expect("the containers and revisions", (self.containers(APP_PODS), revisions), before)

    def manifests(self) -> str:
        return self.node.run(self.release / "davit", "manifests", "--plugin-claim=plugins")

    def apply_addon(self, name: str, spec: Json) -> None:
        metadata = {"name": name, "namespace": "davit-system"}
        self.node.apply({"apiVersion": "davit.dev/v1alpha1", "kind": "Addon", "metadata": metadata, "spec": spec})

    def addon(self, name: str) -> Json:
        """Fails unless its status describes its spec."""
        addon = self.node.get(f"addon {name} {HOME}")
        expect("the observed generation", addon["status"]["observedGeneration"], addon["metadata"]["generation"])
        return addon

    def reaches(self, name: str, condition: str) -> Json:
        def status() -> Json | None:
            addon = self.addon(name)
            return addon["status"] if holds(addon, condition) and addon["status"]["phase"] == "Running" else None

        return eventually(f"{name} to be Running and {condition}", status)

    def source(self, plugin: str) -> str:
        releases = eventually(plugin, lambda: self.node.get(f"addonplugin {plugin}")["status"]["releases"])
        return str(releases[0]["source"])

    def leader(self) -> str:
        return str(self.node.get(f"lease davit {HOME}")["spec"]["holderIdentity"])

    def ready_pods(self, pods: str, count: int) -> list[Json]:
        def attempt() -> list[Json] | None:
            found: list[Json] = self.node.get(pods)["items"]
            return found if len(found) == count and all(holds(pod, "Ready") for pod in found) else None

        return eventually(f"exactly {count} ready {pods}", attempt)

    def container_statuses(self, pods: str) -> list[Json]:
        return [status for pod in self.node.get(pods)["items"] for status in pod["status"]["containerStatuses"]]

    def containers(self, pods: str) -> list[str]:
        return sorted(status["containerID"] for status in self.container_statuses(pods))

    def web_images(self) -> list[str]:
        pods = [pod for pod in self.node.get(APP_PODS)["items"] if "deletionTimestamp" not in pod["metadata"]]
        return [pod["spec"]["containers"][0]["image"] for pod in pods]


def run_all(node: Node, release: Path) -> int:
    steps = Steps(node, release)
    in_order = [
        steps.a_node_starts,
        steps.the_image_runs_as_two_restricted_pods_from_the_shipped_manifests,
        steps.it_installs_an_addon_whose_pod_really_starts,
        steps.plugins_from_the_config_map_and_the_volume_are_used_without_a_restart,
        steps.a_rolling_upgrade_completes,
        steps.a_crashing_upgrade_is_rolled_back_while_the_old_pods_serve,
        steps.killing_the_leader_in_an_upgrade_loses_nothing,
        steps.addons_run_on_when_davit_is_deleted_and_installed_again,
    ]
    for passed, step in enumerate(in_order):
        started = time.monotonic()
        print(f"test {step.__name__} ... ", end="", flush=True)
        try:
            step()
        except (Failure, LookupError, subprocess.TimeoutExpired) as error:
            print(f"FAILED\n{node.report()}\n\nerror: {error!r}")
            print(f"{passed} passed, 1 failed, {len(in_order) - passed - 1} skipped")
            return 1
        print(f"ok ({time.monotonic() - started:.0f} s)")
    print(f"{len(in_order)} passed, 0 failed")
    return 0
