"""Creates the pinned environments of environments/ inside the checkout."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from tools.project import CACHE, ENVIRONMENTS, ROOT, locked, run, say
from tools.pypi import unpack_wheel

RATTLER = "py-rattler==0.30.0"
# Settings of the caller's shell that would bring in another compiler or another Python's packages.
FOREIGN_VARIABLES = {"CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS", "PYTHONHOME", "PYTHONPATH", "VIRTUAL_ENV"}


@dataclass(frozen=True)
class Environment:
    name: str
    with_dependencies: bool = True
    #: Another environment whose pins this one has too.
    includes: Environment | None = None

    @property
    def prefix(self) -> Path:
        return ENVIRONMENTS / self.name

    @property
    def python(self) -> Path:
        return self.prefix / "bin" / "python"

    def variables(self) -> dict[str, str]:
        """The process environment in which its programs run."""
        return {name: value for name, value in os.environ.items() if name not in FOREIGN_VARIABLES} | {
            "PATH": os.pathsep.join([str(self.prefix / "bin"), os.environ.get("PATH", os.defpath)]),
            "CONDA_PREFIX": str(self.prefix),
            "PYTHONPATH": str(ROOT),
            "PYTHONNOUSERSITE": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            # NNCF sends no telemetry under this, even if its package for that is installed.
            "NNCF_CI": "1",
            "ORT_DISABLE_TELEMETRY": "1",
        }

    def ensure(self) -> None:
        """Installs whichever pinned packages are missing."""
        with locked(self.prefix):
            # An environment can't be moved, and is of no use if its creation was interrupted.
            stamp = self.prefix / "installed-at"
            if not stamp.exists() or stamp.read_text() != str(self.prefix):
                shutil.rmtree(self.prefix, ignore_errors=True)
            conda_pins = self._pins("conda")
            if not all(self._has_conda_package(pin) for pin in conda_pins):
                say(f"Installing the {self.name} environment from conda-forge into {self.prefix}")
                install_from_conda_forge(self, conda_pins)
                escape_spaces_in_gcc_specs(self.prefix)
                preload_libstdcxx(self.prefix)
                stamp.write_text(str(self.prefix))
            if missing := [pin for pin in self._pins("pip") if not self._has_pip_package(pin)]:
                say(f"Installing {', '.join(missing)} from PyPI")
                pip_install(self.python, "--no-deps", *missing, env=self.variables())

    def _pins(self, kind: str) -> list[str]:
        path = ROOT / "environments" / f"{self.name}.{kind}.txt"
        lines = path.read_text().splitlines() if path.exists() else []
        included = self.includes._pins(kind) if self.includes else []
        return included + [line for line in lines if line and not line.startswith("#")]

    def _has_conda_package(self, pin: str) -> bool:
        name, version, *build = pin.split("=")
        return any(self.prefix.glob(f"conda-meta/{name}-{version}-{build[0] if build else '*'}.json"))

    def _has_pip_package(self, pin: str) -> bool:
        name, version = pin.replace("-", "_").split("==")
        return any(self.prefix.glob(f"lib/python3*/site-packages/{name}-{version}.dist-info"))


TOOLCHAIN = Environment("toolchain")
DEV = Environment("dev", includes=TOOLCHAIN)
STABLE_ABI_PYTHON = Environment("python3.12")
MODEL_TOOLS = Environment("models")
ONNXRUNTIME_HEADERS = Environment("onnxruntime", with_dependencies=False)
OPENMP_ONEDNN = Environment("openmp", with_dependencies=False)


def pip_install(python: str | Path, *arguments: str | Path, env: dict[str, str]) -> None:
    quiet = {"PIP_ROOT_USER_ACTION": "ignore", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    # These packages go into the checkout, whatever the user's pip is set to do with others.
    quiet |= {"PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0"}
    run(python, "-m", "pip", "install", "--quiet", *arguments, env=env | quiet, stdout=sys.stderr)


def install_from_conda_forge(environment: Environment, pins: list[str]) -> None:
    arguments = ["--prefix", str(environment.prefix), *pins]
    if not environment.with_dependencies:
        arguments.append("--no-deps")
    if manager := next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None):
        verb = "install" if (environment.prefix / "conda-meta").exists() else "create"
        channel = ["--override-channels", "--channel", "conda-forge"]
        run(manager, verb, "--yes", "--quiet", *channel, *arguments, stdout=sys.stderr)
    else:
        variables = os.environ | {"PYTHONPATH": str(fetch_rattler())}
        run(sys.executable, "-m", "tools.bootstrap", *arguments, env=variables, stdout=sys.stderr)


def fetch_rattler() -> Path:
    """Returns a folder from which this Python can import py-rattler."""
    folder = CACHE / RATTLER.replace("==", "-")
    if not folder.exists():
        say(f"There is no conda here: fetching {RATTLER} from PyPI")
        partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        if importlib.util.find_spec("pip"):
            pip_install(sys.executable, "--target", partial, RATTLER, env=dict(os.environ))
        else:
            unpack_wheel(RATTLER, partial)
        partial.rename(folder)
    return folder


def fetch_packages(name: str, environment: Environment = DEV) -> Path:
    """Installs environments/NAME.pip.txt, with dependencies, in a folder that stays off the import path."""
    folder = ENVIRONMENTS / name
    pins = ROOT / "environments" / f"{name}.pip.txt"
    stamp = folder / pins.name
    with locked(folder):
        if not stamp.exists() or stamp.read_text() != pins.read_text():
            say(f"Installing environments/{pins.name} from PyPI")
            shutil.rmtree(folder, ignore_errors=True)
            arguments: list[str | Path] = ["--no-warn-conflicts", "--target", folder, "-r", pins]
            pip_install(environment.python, *arguments, env=environment.variables())
            shutil.copyfile(pins, stamp)
    return folder


def escape_spaces_in_gcc_specs(prefix: Path) -> None:
    """conda writes the prefix into GCC's specs as it is, where a space would split it in two."""
    escaped = str(prefix).replace(" ", "\\ ")
    for path in prefix.glob("lib/gcc/*/*/*specs"):
        if escaped not in (text := path.read_text()):
            path.write_text(text.replace(str(prefix), escaped))


def preload_libstdcxx(prefix: Path) -> None:
    """PyPI's onnxruntime loads the system's libstdc++, which is too old for whatever is imported after it."""
    library = prefix / "lib" / "libstdc++.so.6"
    if not library.exists():
        return
    for packages in prefix.glob("lib/python3*/site-packages"):
        (packages / "libstdcxx.pth").write_text(f"import ctypes; ctypes.CDLL({str(library)!a})\n")
