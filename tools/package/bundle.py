"""Copies the environment's libraries beside the binaries that need them."""

import json
import os
import shutil
from pathlib import Path

from tools.environment import DEV
from tools.libraries import loaded_libraries
from tools.project import output_of, say

# The libraries need a newer libstdc++ than many systems have. Under its own name it loads beside theirs.
LIBSTDCXX, PRIVATE_LIBSTDCXX = "libstdc++.so.6", "libblocq-stdc++.so.6"
# Every Linux has the first two, and the last comes with the TVM that loads the module.
NOT_BUNDLED = {"libgcc_s.so.1", "libz.so.1", "libtvm_ffi.so"}


def binaries_in(folder: Path) -> list[Path]:
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]


def dependencies_of(binaries: list[Path]) -> dict[str, Path]:
    """The libraries to bundle, by the name under which they are needed."""
    found = {name: path.resolve() for binary in binaries for name, path in loaded_libraries(binary).items()}
    return {
        name: path for name, path in found.items() if DEV.prefix in path.parents and name not in NOT_BUNDLED
    }


def detach(binary: Path, libraries: Path) -> None:
    """Makes a binary look in `libraries` instead of the environment."""
    search = output_of("patchelf", "--print-rpath", binary).strip().split(":")
    kept = [folder for folder in search if folder.startswith("$ORIGIN")]
    kept.append(f"$ORIGIN/{os.path.relpath(libraries, binary.parent)}")
    output_of("patchelf", "--replace-needed", LIBSTDCXX, PRIVATE_LIBSTDCXX, binary)
    output_of("patchelf", "--force-rpath", "--set-rpath", ":".join(kept), binary)


def copy_licences(libraries: set[Path], folder: Path) -> None:
    """Takes them from the conda packages that the libraries, and the headers compiled in, came from."""
    names = {str(path.relative_to(DEV.prefix)) for path in libraries}
    for record in DEV.prefix.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        if package["name"] in {"cli11", "libhwy", "nanobind", "nlohmann_json"} or names & set(
            package["files"]
        ):
            unpacked = Path(package["extracted_package_dir"])
            texts = [*unpacked.glob("info/licenses/**/*"), *unpacked.glob("share/licenses/**/*")]
            if not unpacked.exists():
                say(f"The licence text of {package['name']} is left out: {unpacked} is gone")
            (folder / package["name"]).mkdir(parents=True)
            (folder / package["name"] / "SPDX").write_text(f"{package['license']}\n")
            for text in filter(Path.is_file, texts):
                shutil.copyfile(text, folder / package["name"] / text.name)


def bundle(tree: Path, libraries: Path, licences: Path) -> None:
    """Copies what the binaries under `tree` need into `libraries`, and points them there."""
    binaries = binaries_in(tree)
    needed = dependencies_of(binaries)
    libraries.mkdir(parents=True)
    for name, path in needed.items():
        binaries.append(libraries / (PRIVATE_LIBSTDCXX if name == LIBSTDCXX else name))
        shutil.copy(path, binaries[-1])
    output_of("patchelf", "--set-soname", PRIVATE_LIBSTDCXX, libraries / PRIVATE_LIBSTDCXX)
    for binary in binaries:
        detach(binary, libraries)
    copy_licences(set(needed.values()), licences)
