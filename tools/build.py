"""Configures and builds CMake presets in the dev environment."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from tools.environment import DEV, ONNXRUNTIME_HEADERS, Environment
from tools.project import BUILD, CACHE, CORES, ROOT, locked, quietly, run, say

# The library, the program and the Python packages, without tests and microbenchmarks.
PRODUCTS = "blocq_products"
# With these, a build by pip compiles with the dev preset's commands, and so finds its objects in ccache.
SAME_OBJECTS_AS_DEV = {
    "CXX": "c++",
    "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
    # GNU ld would also copy the start-up files' mark "needs x86-64-v2" into the program.
    "CMAKE_ARGS": "-DBLOCQ_WARNINGS_AS_ERRORS=ON -DCMAKE_LINKER_TYPE=LLD",
}


def build_variables(toolchain: Environment) -> dict[str, str]:
    """The process environment for building."""
    # ccache hashes paths under these as relative ones, so a copy of the sources elsewhere shares the cache.
    # The environment's headers must stay absolute for that, which rules out the root itself.
    folders = {"build"} | {path.name for path in ROOT.glob("[!.]*") if path.is_dir()}
    return toolchain.variables() | {
        "CMAKE_PREFIX_PATH": str(toolchain.prefix),
        "BLOCQ_ONNXRUNTIME_INCLUDE": str(ONNXRUNTIME_HEADERS.prefix / "include"),
        "CCACHE_DIR": str(CACHE / "ccache"),
        "CCACHE_BASEDIR": os.pathsep.join(str(ROOT / name) for name in sorted(folders)),
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime",
        "CCACHE_DEPEND": "1",
    }


def dev_variables() -> dict[str, str]:
    """The process environment for building, and for running what was built."""
    variables = build_variables(DEV)
    return variables | {
        "PATH": os.pathsep.join([str(BUILD / "bin"), variables["PATH"]]),
        "PYTHONPATH": os.pathsep.join([str(BUILD / "python"), str(ROOT)]),
    }


def configure(preset: str = "dev") -> Path:
    """Sets up the environments and brings a preset's build files up to date. Returns its folder."""
    DEV.ensure()
    ONNXRUNTIME_HEADERS.ensure()
    folder = BUILD.with_name(preset)
    with locked(folder):
        if is_configured(folder):
            quietly("ninja", "-C", folder, "build.ninja", env=dev_variables())
        else:
            say(f"Configuring {folder.relative_to(ROOT)}")
            quietly("cmake", "--preset", preset, "--fresh", env=dev_variables())
    return folder


def is_configured(folder: Path) -> bool:
    """Ninja notices every change but one to the presets, the toolchain or the checkout's place."""
    rules = folder / "build.ninja"
    settings = [ROOT / "CMakePresets.json", ROOT / "environments" / "toolchain.conda.txt"]
    return (
        rules.exists()
        and all(rules.stat().st_mtime >= path.stat().st_mtime for path in settings)
        and f"CMAKE_HOME_DIRECTORY:INTERNAL={ROOT}\n" in (folder / "CMakeCache.txt").read_text()
    )


def build(*targets: str, preset: str = "dev") -> None:
    """Builds the targets, or the preset's, with messages on stderr."""
    with locked(configure(preset)):
        command = ["cmake", "--build", "--preset", preset, "--parallel", str(CORES)]
        command += ["--target", *targets] if targets else []
        command += [] if sys.stderr.isatty() else ["--", "--quiet"]
        run(*command, env=dev_variables(), stdout=sys.stderr)
