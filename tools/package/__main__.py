import platform
import shutil
import tempfile
from pathlib import Path

from tools.package.bundle import bundle
from tools.package.wheel import make_wheel
from tools.project import BUILD, DIST, ROOT, quietly, reporting_errors, say


def make_archive(scratch: Path, version: str) -> Path:
    say("Building the archive for C and C++")
    tree = scratch / f"blocq-{version}-linux-{platform.machine()}"
    quietly("cmake", "--install", BUILD, "--component", "cpp", "--strip", "--prefix", tree)
    bundle(tree, tree / "lib" / "blocq", tree / "share" / "doc" / "blocq" / "licenses")
    return Path(shutil.make_archive(str(tree), "gztar", scratch, tree.name, owner="root", group="root"))


def main() -> None:
    DIST.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DIST, prefix=".partial-") as name:
        wheels = [make_wheel(Path(name), stable_abi) for stable_abi in (False, True)]
        archive = make_archive(Path(name), version=wheels[0].name.split("-")[1])
        for old in DIST.glob("blocq-*"):
            old.unlink()
        for path in (*wheels, archive):
            print(path.rename(DIST / path.name).relative_to(ROOT))


if __name__ == "__main__":
    with reporting_errors():
        main()
