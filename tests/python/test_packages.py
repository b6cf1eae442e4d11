"""Installs Blocq in each way that users can, and runs the demo model away from the checkout."""

import contextlib
import functools
import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT

from tools.build import SAME_OBJECTS_AS_DEV
from tools.environment import DEV, Environment, fetch_packages
from tools.project import BUILD, DIST, source_files

pytestmark = pytest.mark.full
ENOUGH_RIGHT = 0.95 * 360
CLASSIFY = """
import numpy as np
images, labels = np.load("images.npy"), np.load("labels.npy")
def report(logits):
    print((logits.argmax(axis=1) == labels).sum())

import blocq
report(blocq.Session("digits.onnx").run(None, {"input": images})[0])
try:
    blocq.Session("missing.onnx")
except blocq.Error as error:
    assert "missing.onnx" in str(error)
else:
    raise AssertionError("no error")
"""
USE_PEERS = """
onnx.checker.check_model(onnx.load("digits.onnx"))
assert torch.nn.functional.conv2d(torch.ones(8, 8, 32, 32), torch.ones(8, 8, 3, 3)).max() == 72
"""
USE_HOSTS = """
import onnxruntime_ep_blocq as plugin
onnxruntime.register_execution_provider_library(plugin.get_ep_name(), plugin.get_library_path())
options = onnxruntime.SessionOptions()
devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == plugin.get_ep_name()]
options.add_provider_for_devices(devices, {})
session = onnxruntime.InferenceSession("digits.onnx", options, enable_fallback=False)
assert plugin.get_ep_name() in session.get_providers()
report(session.run(None, {"input": images})[0])

import blocq.tvm
module = blocq.tvm.partition_for_blocq(blocq.tvm.from_onnx(onnx.load("digits.onnx")))
module = tvm.relax.transform.RunCodegen()(module)
assert module.attrs["external_mods"]
machine = tvm.relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())
report(machine["main"](tvm.runtime.tensor(images)).numpy())
"""
# The first is the system's own if it has one; the wheel for the stable ABI serves the others.
PYTHONS = ["3.11", "3.12", "3.14", "3.15"]
# The last one offers torch's protobuf to every library that loads later.
BESIDE_OTHER_PROTOBUF = [
    "import blocq, torch",
    "import torch",
    "import ctypes, sys, torch; ctypes.CDLL(f'{sys.prefix}/lib/libprotobuf.so', ctypes.RTLD_GLOBAL)",
]
SYSTEM_PROGRAMS = ["bash", "env", "git", "ldd", "sh", "uname"]
MODULES = ["blocq", "onnx", "onnxruntime", "torch", "tvm"]
# Each module comes first once and last once, and each pair comes in both orders.
IMPORT_ORDERS = [MODULES[i:] + MODULES[:i] for i in range(len(MODULES))]


def run(*command, env=None, cwd=None):
    done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def system_program(name):
    """A program from outside the dev environment, which therefore can't lend its libraries."""
    folders = [folder for folder in os.get_exec_path() if not Path(folder).is_relative_to(DEV.prefix)]
    return shutil.which(name, path=os.pathsep.join([os.defpath, *folders]))


def without_checkout(**variables):
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables


def prefix_of(name, **options):
    environment = Environment(name, **options)
    environment.ensure()
    return environment.prefix


def bare_venv(version, folder):
    """Returns its Python."""
    if version == "3.11":
        python = system_program("python3.11") or sys.executable
    else:
        python = prefix_of(f"python{version}") / "bin" / "python"
    run(python, "-m", "venv", "--without-pip", folder, env={})
    return folder / "bin" / "python"


def pip_install(python):
    return [sys.executable, "-m", "pip", "--python", python, "install"]


def run_on_terminal(*command, env):
    """Returns all that the command's terminal showed."""
    child, terminal = pty.fork()
    if child == 0:
        try:
            os.execve(command[0], command, env)
        finally:
            os._exit(127)
    shown = b""
    # Reading fails once the command has closed the terminal.
    with contextlib.suppress(OSError), open(terminal, "rb", buffering=0) as screen:
        while piece := screen.read(4096):
            shown += piece
    assert os.waitpid(child, 0)[1] == 0, shown.decode(errors="replace")
    return shown.decode(errors="replace")


def assert_runs_beside_other_protobuf(packages, away):
    prefix = prefix_of("other_protobuf")
    variables = {"PYTHONPATH": str(packages)}
    for first in BESIDE_OTHER_PROTOBUF:
        code = f"{first}\n{CLASSIFY}\nassert torch.nn.functional.relu(torch.ones(3)).sum() == 3"
        assert int(run(prefix / "bin" / "python", "-c", code, env=variables, cwd=away)) >= ENOUGH_RIGHT


def assert_consumer_works(program, away):
    right, error = run(program, env={}, cwd=away).splitlines()
    assert int(right) >= ENOUGH_RIGHT
    assert "missing.onnx" in error


@pytest.fixture
def away(tmp_path):
    """A folder with the demo's model and data, and nothing else of the checkout."""
    return shutil.copytree(ROOT / "demo", tmp_path / "away", ignore=shutil.ignore_patterns("*.py"))


@pytest.fixture(scope="module")
def dist():
    run(sys.executable, "-m", "tools.package")
    return DIST


@pytest.fixture(scope="module")
def venv_of(dist, tmp_path_factory):
    """Makes a bare venv of a version of Python, and lets pip choose its wheel."""

    @functools.cache
    def make(version):
        python = bare_venv(version, tmp_path_factory.mktemp("bare venv"))
        run(*pip_install(python), "numpy", env=without_checkout())
        run(*pip_install(python), "--no-index", "--find-links", dist, "blocq", env=without_checkout())
        return python.parents[1]

    return make


@pytest.fixture(scope="module")
def venv(venv_of):
    return venv_of("3.11")


@pytest.fixture(scope="module")
def archive(dist, tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    with tarfile.open(*dist.glob("blocq-*.tar.gz")) as file:
        file.extractall(folder, filter="data")
    (tree,) = folder.iterdir()
    return tree


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """A repository of the work tree as it is now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in source_files():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    run("git", "init", "--initial-branch=main", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run(
        "git", "-c", "user.name=test", "-c", "user.email=", "commit", "--no-gpg-sign", "-m", "All", cwd=folder
    )
    return folder.as_uri()


def test_wheel_has_types_and_needs_only_numpy(dist, venv):
    wheels = sorted(dist.glob("blocq-*.whl"))
    tags = [wheel.stem.split("-", 2)[2] for wheel in wheels]
    assert tags == ["cp311-cp311-manylinux_2_28_x86_64", "cp312-abi3-manylinux_2_28_x86_64"]
    for wheel in wheels:
        assert {"blocq/py.typed", "blocq/_core.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    installed = {path.name.split("-")[0] for path in venv.glob("lib/*/site-packages/*.dist-info")}
    assert installed == {"blocq", "numpy"}


def assert_runs_on_its_own_libraries(venv, away):
    code = CLASSIFY + "print(open('/proc/self/maps').read())"
    right, maps = run(venv / "bin" / "python", "-c", code, env={}, cwd=away).split("\n", 1)
    assert int(right) >= ENOUGH_RIGHT
    libraries = re.findall(r" (/.*/lib(?:blocq|dnnl|onnx|proto|hwy|absl)[^/\n]*)", maps)
    assert libraries
    assert all(Path(library).is_relative_to(venv) for library in libraries)


@pytest.mark.parametrize("version", PYTHONS)
def test_wheel_runs_in_a_bare_venv(version, venv_of, away):
    assert_runs_on_its_own_libraries(venv_of(version), away)


def test_wheel_and_archive_run_on_glibc_2_28(venv_of, archive, away):
    """The toolchain's sysroot holds a whole glibc, whose loader can start programs."""
    glibc = DEV.prefix / "x86_64-conda-linux-gnu" / "sysroot" / "lib64"
    libraries = f"{glibc}:{prefix_of('oldest_gcc', with_dependencies=False) / 'lib'}"
    start = [glibc / "ld-2.28.so", "--library-path", libraries]
    assert "100%" in run(*start, archive / "bin" / "blocq", "explain", "digits.onnx", env={}, cwd=away)
    venv = venv_of(PYTHONS[-1])
    code = f"import os; assert os.confstr('CS_GNU_LIBC_VERSION') == 'glibc 2.28'{CLASSIFY}"
    python = (venv / "bin" / "python").resolve()
    variables = {"PYTHONPATH": str(*venv.glob("lib/*/site-packages"))}
    assert int(run(*start, python, "-c", code, env=variables, cwd=away)) >= ENOUGH_RIGHT


def test_wheel_runs_beside_another_protobuf(venv, away):
    assert_runs_beside_other_protobuf(*venv.glob("lib/*/site-packages"), away)


def test_development_build_runs_beside_another_protobuf(away):
    assert_runs_beside_other_protobuf(BUILD / "python", away)


@pytest.mark.parametrize("package", ["venv", "archive"])
def test_program_runs_with_an_empty_environment(package, away, request):
    program = request.getfixturevalue(package) / "bin" / "blocq"
    run(program, "run", "digits.onnx", "--input", "input=images.npy", "--output-dir", "out", env={}, cwd=away)
    logits = np.load(*away.glob("out/*.npy"))
    assert (logits.argmax(axis=1) == np.load(away / "labels.npy")).sum() >= ENOUGH_RIGHT


@pytest.mark.parametrize("order", IMPORT_ORDERS, ids="-".join)
def test_wheel_coexists_with_the_wheels_of_its_peers(order, venv, away):
    code = f"import {', '.join(order)}\n{CLASSIFY}{USE_PEERS}{USE_HOSTS}"
    variables = {"PYTHONPATH": str(fetch_packages("peers")), "ORT_DISABLE_TELEMETRY": "1"}
    counts = run(venv / "bin" / "python", "-c", code, env=variables, cwd=away).split()
    assert len(counts) == 3
    assert min(map(int, counts)) >= ENOUGH_RIGHT


def test_pip_fetches_the_toolchain_where_there_is_none(git_url, away, tmp_path):
    python = bare_venv("3.13", tmp_path / "venv")
    ours = {"PYTHONPATH", "CMAKE_PREFIX_PATH", "CONDA_PREFIX", "BLOCQ_ONNXRUNTIME_INCLUDE"}
    variables = {name: value for name, value in os.environ.items() if name not in ours}
    # It finds no compiler, no CMake and no conda.
    (tmp_path / "bin").mkdir()
    for name in SYSTEM_PROGRAMS:
        (tmp_path / "bin" / name).symlink_to(system_program(name))
    variables |= {"PATH": str(tmp_path / "bin"), "TMPDIR": str(tmp_path)}
    shown = run_on_terminal(*pip_install(python), f"git+{git_url}", env=variables)
    assert "Installing the toolchain" in shown
    assert re.search(r"step \d+ of \d+", shown)
    assert_runs_on_its_own_libraries(tmp_path / "venv", away)

    peers = ["onnx==1.22.0", "onnxruntime==1.32.0", "apache-tvm==0.27.0.post1"]
    run(*pip_install(python), *peers, env=variables)
    code = f"import onnx, onnxruntime, tvm\n{CLASSIFY}{USE_HOSTS}"
    counts = run(python, "-c", code, env={"ORT_DISABLE_TELEMETRY": "1"}, cwd=away).split()
    assert len(counts) == 3
    assert min(map(int, counts)) >= ENOUGH_RIGHT


@pytest.mark.parametrize("flags", [[], ["--no-build-isolation"]], ids=["isolated", "not isolated"])
def test_pip_uses_the_build_dependencies_that_there_are(flags, git_url, away, tmp_path):
    python = tmp_path / "venv" / "bin" / "python"
    run(sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", tmp_path / "venv")
    variables = without_checkout(TMPDIR=str(tmp_path), CCACHE_BASEDIR=str(tmp_path), **SAME_OBJECTS_AS_DEV)
    # The same settings in a form that does not tell the backend to trust in the dependencies.
    variables["SKBUILD_CMAKE_ARGS"] = variables.pop("CMAKE_ARGS").replace(" ", ";")
    run(python, "-m", "pip", "install", *flags, f"git+{git_url}", env=variables, cwd=away)
    assert int(run(python, "-c", CLASSIFY, env={}, cwd=away)) >= ENOUGH_RIGHT
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    assert not (packages / "blocq.libs").exists()
    assert_runs_beside_other_protobuf(packages, away)


def test_archive_exports_only_the_public_api(archive):
    headers = "".join(path.read_text() for path in archive.glob("include/blocq/*.h"))
    symbols = run("nm", "-DC", "--defined-only", "--just-symbols", archive / "lib" / "libblocq.so")
    assert "blocq::Session::run(" in symbols
    for symbol in symbols.splitlines():
        name = re.match(r"(?:(?:typeinfo (?:name )?for |vtable for )?blocq::|(?=blocq_))(\w+)", symbol)
        assert name and re.search(rf"\b{name[1]}\b", headers), symbol


def test_find_package_on_the_archive(archive, away, tmp_path):
    compiler = system_program("c++") or shutil.which("c++")
    settings = [f"-DCMAKE_PREFIX_PATH={archive}", f"-DCMAKE_CXX_COMPILER={compiler}"]
    # The system's compiler must find the system's linker, and nothing of the environment.
    variables = {"PATH": os.defpath}
    cmake, ninja = shutil.which("cmake"), shutil.which("ninja")
    settings += ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}"]
    run(cmake, "-S", ROOT / "tests" / "consumer", "-B", tmp_path / "build", *settings, env=variables)
    run(cmake, "--build", tmp_path / "build", env=variables)
    assert_consumer_works(tmp_path / "build" / "consumer", away)


def test_c_example_builds_with_pkg_config(archive, away):
    shutil.copy(ROOT / "examples" / "digits.c", away)
    search = {"PKG_CONFIG_PATH": str(archive / "lib" / "pkgconfig")}
    flags = shlex.split(run(shutil.which("pkgconf"), "--cflags", "--libs", "blocq", env=search))
    compiler = [
        system_program("cc") or shutil.which("cc"),
        "-std=c99",
        "-pedantic-errors",
        "-Wall",
        "-Werror",
    ]
    run(*compiler, "digits.c", *flags, "-o", "digits", env={"PATH": os.defpath}, cwd=away)
    assert run(away / "digits", "digits.onnx", env={}, cwd=away).split() == ["0", "2", "7"]


def test_fetch_content_from_git(git_url, away, tmp_path):
    # Make compiles in Blocq's own build folder, as the dev preset does, so ccache has the objects.
    variables = without_checkout(CCACHE_BASEDIR=str(tmp_path), **SAME_OBJECTS_AS_DEV)
    settings = [f"-DBLOCQ_URL={git_url}", "-DCMAKE_BUILD_TYPE=Release", *variables["CMAKE_ARGS"].split()]
    settings += ["-GUnix Makefiles"]
    run("cmake", "-S", ROOT / "tests" / "consumer", "-B", tmp_path / "build", *settings, env=variables)
    run("cmake", "--build", tmp_path / "build", "--target", "consumer", "--parallel", "2", env=variables)
    assert_consumer_works(tmp_path / "build" / "consumer", away)
