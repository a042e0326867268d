"""Prepares a machine for the Makefile's targets, without root."""

import argparse
import shutil
import sys
from pathlib import Path

import debian
import golang
import tools
import wasm
import web


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/setup", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("kubernetes", help="fetch etcd, the Kubernetes servers and kubectl if they are missing")
    commands.add_parser("oldest-kubernetes", help="fetch the servers of the oldest supported versions")
    commands.add_parser("tools", help="fetch helm, oras, cosign, promtool, a registry and proxies if missing")
    commands.add_parser("linters", help="fetch the linters, and print the folder that holds ruff and mypy")
    commands.add_parser("web-linters", help="fetch biome and tsc, and print a PATH that has them")
    commands.add_parser("browser", help="fetch Chromium and its driver if missing, and print a PATH that has them")
    commands.add_parser("componentize-py", help="fetch componentize-py, and print its path")
    commands.add_parser("cargo-deny", help="fetch cargo-deny if it is missing, and print its path")
    components = commands.add_parser("components", help="build the guests of a cargo workspace")
    components.add_argument("workspace", type=Path)
    components.add_argument("output", type=Path)
    clippy = commands.add_parser("clippy", help="lint a cargo workspace as it is built for WebAssembly")
    clippy.add_argument("workspace", type=Path)
    go_plugin = commands.add_parser("go-plugin", help="build a first-party plugin that is written in Go")
    go_plugin.add_argument("name", choices=golang.PLUGINS)
    go_plugin.add_argument("output", type=Path)
    commands.add_parser("go", help="format, lint or test the Go").add_argument("job", choices=["fmt", "lint", "test"])
    arguments = parser.parse_args()

    for program, remedy in [("cargo", wasm.INSTALL_RUST), ("cc", "install a C compiler, such as gcc")]:
        if not shutil.which(program):
            raise tools.SetupError(f"{program} is not on PATH", remedy)

    if arguments.command == "kubernetes":
        tools.ensure_kubernetes()
    elif arguments.command == "oldest-kubernetes":
        tools.ensure_oldest_kubernetes()
    elif arguments.command == "tools":
        tools.ensure_clients()
        tools.ensure_signing()
        debian.ensure_tools()
    elif arguments.command == "linters":
        tools.ensure_rust_components()
        print(tools.python_environment("linters", tools.LINTERS))
    elif arguments.command in ("web-linters", "browser"):
        print(web.browser() if arguments.command == "browser" else web.linters())
    elif arguments.command == "cargo-deny":
        print(tools.cargo_deny())
    elif arguments.command == "clippy":
        wasm.clippy(arguments.workspace)
    elif arguments.command == "componentize-py":
        print(tools.python_environment("componentize-py", [tools.COMPONENTIZE_PY]) / "componentize-py")
    elif arguments.command == "go-plugin":
        golang.build(arguments.name, arguments.output)
    elif arguments.command == "go":
        {"fmt": golang.reformat, "lint": golang.lint, "test": golang.test}[arguments.job]()
    else:
        wasm.build(arguments.workspace.resolve(), arguments.output, built_elsewhere=golang.PLUGINS)


if __name__ == "__main__":
    try:
        main()
    except tools.SetupError as error:
        sys.exit(str(error))
