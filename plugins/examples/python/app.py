"""A Davit plugin in Python: a Valkey cache with a generated password.

componentize-py generates `wit_world` from wit/addon.wit, and exports each class below as the
interface of the same name.
"""

import base64
import json
from typing import Any

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import health, upgrade
from wit_world.imports import host, types

Json = dict[str, Any]

VERSIONS = ["8.1.3", "9.0.0"]
PORT = 6379


class Describe(exports.Describe):
    def describe(self, bundle: host.Bundle | None) -> str:
        if bundle is not None:
            raise refusal("NotAnEngine", "this plugin renders no bundles")
        megabytes = {"description": "The size of the cache.", "type": "integer", "minimum": 1, "default": 64}
        description = {
            "name": "valkey",
            "pluginVersion": "0.1.0",
            "summary": "A Valkey cache with a generated password",
            "versions": [{"version": version} for version in VERSIONS],
            "defaultVersion": VERSIONS[-1],
            "valuesSchema": {"type": "object", "additionalProperties": False, "properties": {"megabytes": megabytes}},
            "permissions": {"write": [{"kinds": ["Secret", "Service", "Deployment.apps"], "namespaces": ["$target"]}]},
            "examples": [{"name": "defaults"}, {"name": "large", "values": {"megabytes": 1024}}],
        }
        return json.dumps(description)


class Render(exports.Render):
    def render(self, context: host.Context) -> list[str]:
        name = context.instance_name()
        labels = {"app.kubernetes.io/instance": name}
        pod = {"metadata": {"labels": labels}, "spec": {"containers": [container(context)]}}
        objects: list[Json] = [
            {"apiVersion": "v1", "kind": "Secret", "data": {"password": encoded(password(context))}},
            {"apiVersion": "v1", "kind": "Service", "spec": {"selector": labels, "ports": [{"port": PORT}]}},
            {
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": pod},
            },
        ]
        return [json.dumps(item | {"metadata": {"name": name}}) for item in objects]


class Health(exports.Health):
    def health(self, context: host.Context, objects: list[health.Observation]) -> health.Report:
        """Keeps the built-in verdicts, and reports the version once it runs."""
        is_running = all(item.built_in.status == types.HealthStatus.HEALTHY for item in objects)
        versions = [health.OperandVersion("valkey", context.version())] if is_running else []
        return health.Report(overrides=[], conditions=[], versions=versions, related_objects=[])


class Upgrade(exports.Upgrade):
    def upgrade(self, context: host.Context, previous: upgrade.Previous, live: list[str], plan: host.Plan) -> None:
        """Needs no steps, but refuses to go back a major version."""
        if major(context.version()) < major(previous.version):
            message = f"clients may rely on commands of {previous.version}; reinstall to go back a major version"
            raise refusal("Downgrade", message)


def container(context: host.Context) -> Json:
    megabytes = int(json.loads(context.values())["megabytes"])
    secret = {"secretKeyRef": {"name": context.instance_name(), "key": "password"}}
    return {
        "name": "valkey",
        "image": f"docker.io/valkey/valkey:{context.version()}",
        "args": ["--maxmemory", f"{megabytes}mb", "--requirepass", "$(PASSWORD)"],
        "env": [{"name": "PASSWORD", "valueFrom": secret}],
    }


def password(context: host.Context) -> str:
    """Made once, then kept. Python's own `random` would not do: its state is frozen at build time."""
    value = context.kept("password") or context.random_bytes("password", 20).hex()
    context.keep("password", value)
    return value


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def major(version: str) -> int:
    return int(version.partition(".")[0])


def refusal(reason: str, message: str) -> Err[types.Error]:
    return Err(types.Error(reason, message, file=None, line=None, values_path=None))
