"""The commands of ./dev."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path
from typing import NoReturn

from tools.build import PRODUCTS, build, dev_variables
from tools.environment import DEV, MODEL_TOOLS, fetch_packages
from tools.intel.options import add_options as add_intel_options
from tools.lint import lint
from tools.project import CORES, DevError, reporting_errors, run, say

# These parse their own arguments.
PASS_THROUGH = {
    "exec": "run a command with the blocq program, the Python packages and the peers at hand",
    "bench": "time whole models beside ONNX Runtime and OpenVINO",
    "models": "download, export and quantize the real models into models/",
}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="./dev", description="Each command first sets up and builds what it needs, inside the checkout."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser("demo", help="classify handwritten digits with a small int8 model")
    tests = commands.add_parser("test", help="run the C++ and Python tests")
    scope = tests.add_mutually_exclusive_group()
    scope.add_argument("--full", action="store_true", help="add slow, packaging and sanitizer tests")
    scope.add_argument("--intel", action="store_true", help="test on emulated Intel CPUs instead")
    add_intel_options(tests)
    checks = commands.add_parser("lint", help="check format, style and types")
    checks.add_argument("files", nargs="*", type=Path, metavar="FILE", help="files or folders (default: all)")
    commands.add_parser("package", help="write the wheels and the C and C++ archive to dist/")
    for name, summary in PASS_THROUGH.items():
        commands.add_parser(name, help=summary)
    return parser


def become(*command: str | Path, env: dict[str, str]) -> NoReturn:
    """Replaces this process, so that the command keeps its folder, input, signals and exit status."""
    try:
        os.execvpe(command[0], command, env)
    except OSError as error:
        raise DevError(f"can't run {command[0]}: {error.strerror}") from None


def run_module(module: str, *arguments: str) -> NoReturn:
    become(DEV.python, "-P", "-m", module, *arguments, env=dev_variables())


def run_ctest(preset: str) -> None:
    say(f"C++ tests of the {preset} preset")
    build(preset=preset)
    run("ctest", "--preset", preset, "--no-tests=error", "--parallel", str(CORES), env=dev_variables())


def test(full: bool) -> None:
    run_ctest("dev")
    say("Python tests")
    if not full:
        run(DEV.python, "-m", "pytest", env=dev_variables())
        return
    variables = dev_variables() | {"BLOCQ_RAY_PATH": str(fetch_packages("ray"))}
    run(DEV.python, "-m", "pytest", "-m", "full or not full", env=variables)
    run_ctest("sanitize")
    run_ctest("tsan")


def pass_through(command: str, arguments: list[str]) -> NoReturn:
    if command == "models":
        MODEL_TOOLS.ensure()
        become(MODEL_TOOLS.python, "-P", "-m", "tools.models", *arguments, env=MODEL_TOOLS.variables())
    if command == "bench":
        build(PRODUCTS)
        run_module("bench.whole_model", *arguments)
    if not arguments or arguments[0] in {"-h", "--help"}:
        print(f"usage: ./dev exec CMD [ARG...]\n\n{PASS_THROUGH['exec']}", file=sys.stderr)
        sys.exit(0 if arguments else 2)
    build(PRODUCTS)
    become(*arguments, env=dev_variables())


def dispatch(words: list[str]) -> None:
    if words and words[0] in PASS_THROUGH:
        pass_through(words[0], words[1:])
    arguments = make_parser().parse_args(words)
    if arguments.command == "lint":
        lint(arguments.files)
    elif arguments.command == "demo":
        build(PRODUCTS)
        run_module("demo.digits")
    elif arguments.command == "package":
        build(PRODUCTS)
        run_module("tools.package")
    elif arguments.intel:
        build(PRODUCTS, "integration_test")
        run_module("tools.intel", *words[1:])
    elif arguments.cpu or arguments.seeds:
        raise DevError("--cpu and --seeds need --intel")
    else:
        test(arguments.full)


def main() -> None:
    with reporting_errors():
        dispatch(sys.argv[1:])
