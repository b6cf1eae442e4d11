"""Downloads Debian's packages from this machine's mirror, and installs nothing."""

import re
import tempfile
from pathlib import Path

from tools.project import CACHE, DevError, locked, output_of, quietly, say

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def apt_for_release(release: str, folder: Path) -> list[str]:
    """Returns an apt-get command that sees only that release, and keeps its lists in the folder."""
    mirrors = output_of("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not mirrors:
        raise DevError("apt knows no mirror of Debian: run apt-get update")
    for name in ("parts", "lists/partial", "cache"):
        (folder / name).mkdir(parents=True)
    (folder / "sources.list").write_text(
        "".join(f"{kind} [signed-by={KEYRING}] {mirrors[0]} {release} main\n" for kind in ("deb", "deb-src"))
    )
    places = {
        "Dir::Etc::SourceList": "sources.list",
        "Dir::Etc::SourceParts": "parts",
        "Dir::State::Lists": "lists",
        "Dir::Cache": "cache",
    }
    apt = ["apt-get", "-qq", *(f"--option={option}={folder / name}" for option, name in places.items())]
    quietly(*apt, "update", "--error-on=any")
    return apt


def unpack_packages(apt: list[str], packages: list[str], folder: Path) -> None:
    quietly(*apt, "download", *packages, cwd=folder)
    for archive in folder.glob("*.deb"):
        quietly("dpkg-deb", "--extract", archive, folder)


def cloud_kernel() -> Path:
    kernel = CACHE / "vmlinuz"
    with locked(kernel):
        if not kernel.exists():
            say("Downloading a Linux kernel for Bochs")
            depends = output_of("apt-cache", "depends", "linux-image-cloud-amd64")
            if not (package := re.search(r"linux-image-\d\S+", depends)):
                raise DevError("apt does not know linux-image-cloud-amd64: run apt-get update")
            with tempfile.TemporaryDirectory(dir=CACHE) as name:
                unpack_packages(["apt-get", "-qq"], [package[0]], Path(name))
                next(Path(name).glob("boot/vmlinuz-*")).rename(kernel)
    return kernel
