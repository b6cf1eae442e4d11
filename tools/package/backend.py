"""The build backend that pip calls.

On a machine with Blocq's build dependencies, it is scikit-build-core. On any other, it installs the pinned
toolchain inside the checkout, as ./dev does, and builds a wheel that holds its own libraries.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from scikit_build_core import build as scikit_build
from scikit_build_core.build import build_editable, build_sdist, prepare_metadata_for_build_editable

from tools.project import ROOT

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

Settings: TypeAlias = dict[str, list[str] | str] | None
FROM_PYPI = ["apache-tvm-ffi>=0.1.16,<0.2", "nanobind>=2.10,<3", "numpy>=2", "patchelf>=0.19"]


def has_build_dependencies() -> bool:
    if not shutil.which("cmake"):
        return False
    with tempfile.TemporaryDirectory() as folder:
        command = [
            "cmake",
            "-S",
            str(ROOT / "cmake" / "probe"),
            "-B",
            folder,
            f"-DPython_EXECUTABLE={sys.executable}",
        ]
        command += ["-GNinja"] if shutil.which("ninja") else []
        return subprocess.run(command, capture_output=True).returncode == 0


def uses_pinned_toolchain(settings: Settings) -> bool:
    choice = os.environ.get("BLOCQ_TOOLCHAIN")
    if choice not in {None, "pinned", "system"}:
        sys.exit(f"error: BLOCQ_TOOLCHAIN is {choice!r}, but must be 'pinned' or 'system'")
    if choice:
        return choice == "pinned"
    # Whoever gives CMake settings has brought dependencies, and should hear from CMake if one is missing.
    steers_cmake = any(name.removeprefix("skbuild.").startswith("cmake.") for name in settings or {})
    return not steers_cmake and not os.environ.get("CMAKE_ARGS") and not has_build_dependencies()


def require_supported_platform() -> None:
    usual_python = sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
    if not (usual_python and platform.machine() == "x86_64" and platform.libc_ver()[0] == "glibc"):
        sys.exit(
            "error: Blocq's build dependencies are missing, and it can fetch them only for CPython "
            "with the GIL, on x86-64 Linux with glibc. docs/development.md lists them."
        )


def show_progress(line: str) -> None:
    if line.startswith("==> "):
        text = line.removeprefix("==> ")
    elif steps := re.match(r"\[(\d+)/(\d+)\]", line):
        text = f"step {steps[1]} of {steps[2]} "
    else:
        return
    # There may be no terminal, or it may close during the build.
    with suppress(OSError), open("/dev/tty", "w", errors="replace") as terminal:
        terminal.write(f"\r\x1b[K  blocq: {text}")


def build_with_pinned_toolchain(folder: Path) -> str:
    """pip hides a backend's output unless it fails, so the progress also goes straight to the terminal."""
    require_supported_platform()
    # Its own PYTHONPATH, since pip's hides the modules that install the toolchain.
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    with tempfile.TemporaryDirectory(dir=folder) as built:
        command = [sys.executable, "-m", "tools.package.pinned", built]
        with subprocess.Popen(
            command,
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process:
            for line in process.stdout or ():
                print(line, end="", flush=True)
                show_progress(line)
        if process.returncode != 0:
            sys.exit("error: Blocq's build with the pinned toolchain failed; the cause is above")
        (wheel,) = Path(built).glob("*.whl")
        return wheel.rename(folder / wheel.name).name


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    if uses_pinned_toolchain(config_settings):
        return []
    return FROM_PYPI + scikit_build.get_requires_for_build_wheel(config_settings)


def get_requires_for_build_editable(config_settings: Settings = None) -> list[str]:
    return FROM_PYPI + scikit_build.get_requires_for_build_editable(config_settings)


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Settings = None) -> str:
    # The metadata needs no CMake, but scikit-build-core would insist on finding one.
    settings = (config_settings or {}) | {"wheel.cmake": "false", "wheel.platlib": "true"}
    return scikit_build.prepare_metadata_for_build_wheel(
        metadata_directory, settings if uses_pinned_toolchain(config_settings) else config_settings
    )


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    if uses_pinned_toolchain(config_settings):
        return build_with_pinned_toolchain(Path(wheel_directory).resolve())
    return scikit_build.build_wheel(wheel_directory, config_settings, metadata_directory)
