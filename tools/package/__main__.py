import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

from tools.build import SAME_OBJECTS_AS_DEV
from tools.package.bundle import NOT_BUNDLED, SYSTEM_VERSIONS, bundle
from tools.project import BUILD, DIST, ROOT, DevError, quietly, say


def run_module(*arguments: str | Path, **variables: str) -> None:
    quietly(sys.executable, "-m", *arguments, env=os.environ | variables)


def make_wheel(scratch: Path) -> Path:
    say("Building the wheel")
    build = ["pip", "wheel", "--no-build-isolation", "--no-deps"]
    run_module(*build, "--wheel-dir", scratch / "built", ROOT, **SAME_OBJECTS_AS_DEV)
    run_module("wheel", "unpack", "--dest", scratch / "unpacked", *scratch.glob("built/*.whl"))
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
    (wheel,) = scratch.glob("repaired/*.whl")
    return wheel


def make_archive(scratch: Path, version: str) -> Path:
    say("Building the C++ archive")
    tree = scratch / f"blocq-{version}-linux-{platform.machine()}"
    quietly("cmake", "--install", BUILD, "--component", "cpp", "--strip", "--prefix", tree)
    bundle(tree, tree / "lib" / "blocq", tree / "share" / "doc" / "blocq" / "licenses")
    return Path(shutil.make_archive(str(tree), "gztar", scratch, tree.name, owner="root", group="root"))


def main() -> None:
    DIST.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DIST, prefix=".partial-") as name:
        wheel = make_wheel(Path(name))
        archive = make_archive(Path(name), version=wheel.name.split("-")[1])
        for old in DIST.glob("blocq-*"):
            old.unlink()
        for path in (wheel, archive):
            print(path.rename(DIST / path.name).relative_to(ROOT))


if __name__ == "__main__":
    try:
        main()
    except DevError as error:
        sys.exit(f"error: {error}")
