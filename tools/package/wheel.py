"""Builds a wheel that holds its own libraries. Runs in the Python of an environment with the toolchain."""

import argparse
import os
import platform
import sys
import tempfile
from pathlib import Path

from tools.build import SAME_OBJECTS_AS_DEV
from tools.environment import STABLE_ABI_PYTHON
from tools.package.bundle import NOT_BUNDLED, SYSTEM_VERSIONS, bundle
from tools.project import CORES, quietly, reporting_errors, run, say

# Not through pip, which would ask this project's own backend, and that would come back here.
BUILD_WHEEL = "import sys, scikit_build_core.build as backend; backend.build_wheel(sys.argv[1])"


def run_module(*arguments: str | Path, **variables: str) -> None:
    quietly(sys.executable, "-m", *arguments, env=os.environ | variables)


def compile_wheel(folder: Path, stable_abi: bool) -> Path:
    if stable_abi:
        STABLE_ABI_PYTHON.ensure()
    say(f"Building the wheel for Python {'3.12 and newer' if stable_abi else '3.11'}")
    python = STABLE_ABI_PYTHON.python if stable_abi else sys.executable
    variables = {"CMAKE_BUILD_PARALLEL_LEVEL": str(CORES)} | os.environ | SAME_OBJECTS_AS_DEV
    # CMake's cache names the toolchain, so each one has its own folder.
    variables["SKBUILD_BUILD_DIR"] = f"build/wheel-{Path(sys.prefix).name}-{{cache_tag}}"
    run(python, "-c", BUILD_WHEEL, folder, env=variables, stdout=sys.stderr)
    (wheel,) = folder.glob("*.whl")
    return wheel


def with_libraries(wheel: Path, scratch: Path) -> Path:
    say("Copying the libraries into the wheel")
    run_module("wheel", "unpack", "--dest", scratch / "unpacked", wheel)
    (tree,) = scratch.glob("unpacked/*")
    (metadata,) = tree.glob("*.dist-info")
    # auditwheel never bundles libstdc++, so it is given libraries that ask for it by another name.
    bundle(tree, scratch / "libraries", metadata / "licenses")
    run_module("wheel", "pack", "--dest-dir", scratch, tree)
    repair = ["auditwheel", "repair", *(f"--exclude={name}" for name in NOT_BUNDLED)]
    search = {"AUDITWHEEL_LD_LIBRARY_PATH": str(scratch / "libraries")}
    run_module(*repair, "--wheel-dir", scratch / "repaired", *scratch.glob("*.whl"), **search)
    # Its tag is too strict, since it takes the symbols of the private libstdc++ for the system's.
    tag = f"manylinux_{SYSTEM_VERSIONS['GLIBC'].replace('.', '_')}_{platform.machine()}"
    run_module("wheel", "tags", "--remove", "--platform-tag", tag, *scratch.glob("repaired/*.whl"))
    (repaired,) = scratch.glob("repaired/*.whl")
    return repaired


def make_wheel(folder: Path, stable_abi: bool) -> Path:
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as name:
        wheel = with_libraries(compile_wheel(Path(name, "built"), stable_abi), Path(name))
        return wheel.rename(folder / wheel.name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--stable-abi", action="store_true")
    arguments = parser.parse_args()
    with reporting_errors():
        make_wheel(arguments.folder, arguments.stable_abi)
