"""Copies the environment's libraries beside the binaries that need them."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

from elftools.elf.elffile import ELFFile

from tools.libraries import loaded_libraries
from tools.project import DevError, output_of, quietly, say

# The environment with the toolchain, whose Python runs this.
PREFIX = Path(sys.prefix)
LIBGCC, PRIVATE_LIBGCC = "libgcc_s.so.1", "libblocq-gcc_s.so.1"
# Under names of their own, these load beside the system's.
PRIVATE_NAMES = {
    # The libraries need a newer one than many systems have.
    "libstdc++.so.6": "libblocq-stdc++.so.6",
    # libzip needs it. A host that took it for the system's would look for certificates in the wrong folder.
    "libcrypto.so.3": "libblocq-crypto.so.3",
}
# Every Linux has the first two, and the last comes with the TVM that loads the module.
NOT_BUNDLED = {LIBGCC, "libz.so.1", "libtvm_ffi.so"}
# The newest symbol versions that a binary may ask of the system: those of manylinux_2_28 (RHEL 8, Debian 10).
SYSTEM_VERSIONS = {"GLIBC": "2.28", "GCC": "7.0.0", "ZLIB": "1.2.9"}
# Packages whose code the build itself puts into Blocq's files.
COMPILED_IN = {"cli11", "libhwy", "libonnx", "libprotobuf", "nanobind", "nlohmann_json", "xxhash"}
# The high half of this byte of a 64-bit ELF symbol is its binding.
INFO_OFFSET, STB_WEAK, STB_GNU_UNIQUE = 4, 2, 10


def binaries_in(folder: Path) -> list[Path]:
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]


def dependencies_of(binaries: list[Path]) -> dict[str, Path]:
    """The libraries to bundle, by the name under which they are needed."""
    found = {name: path.resolve() for binary in binaries for name, path in loaded_libraries(binary).items()}
    return {name: path for name, path in found.items() if PREFIX in path.parents and name not in NOT_BUNDLED}


def detach(binary: Path, libraries: Path) -> None:
    """Makes a binary look in `libraries` instead of the environment."""
    search = output_of("patchelf", "--print-rpath", binary).strip().split(":")
    kept = [folder for folder in search if folder.startswith("$ORIGIN")]
    kept.append(f"$ORIGIN/{os.path.relpath(libraries, binary.parent)}")
    for name, private in PRIVATE_NAMES.items():
        quietly("patchelf", "--replace-needed", name, private, binary)
    quietly("patchelf", "--force-rpath", "--set-rpath", ":".join(kept), binary)


def weaken_unique_symbols(binary: Path) -> None:
    """The loader shares a "unique" symbol across the whole process, whatever library defines it.

    Two copies of libstdc++ would then share only some of their locale state, and the later one would crash.
    """
    with binary.open("r+b") as file:
        table = ELFFile(file).get_section_by_name(".dynsym")
        assert table is not None
        symbols = bytearray(table.data())
        for info in range(INFO_OFFSET, len(symbols), table["sh_entsize"]):
            if symbols[info] >> 4 == STB_GNU_UNIQUE:
                symbols[info] = STB_WEAK << 4 | symbols[info] & 0xF
        file.seek(table["sh_offset"])
        file.write(symbols)


def too_new_versions(binary: Path) -> set[tuple[str, str]]:
    """The symbol versions that the binary needs and the oldest system lacks, such as ("GLIBC", "2.34")."""

    def numbers(version: str) -> list[int]:
        return [int(part) for part in version.split(".")]

    needed = re.findall(r"Name: ([A-Z]+)_([\d.]+) +Flags", output_of("readelf", "-V", binary))
    return {
        (name, version)
        for name, version in needed
        if numbers(version) > numbers(SYSTEM_VERSIONS.get(name, version))
    }


def fit_oldest_system(binary: Path) -> None:
    for name, version in too_new_versions(binary):
        if name != "GCC":
            raise DevError(f"{binary.name} needs {name} {version}, which older systems don't have")
    if too_new_versions(binary):
        # An old libgcc lacks the float16 conversions, so they come from a private one. The system's stays in
        # front of it, because a process must unwind all its exceptions with one libgcc.
        quietly("patchelf", "--replace-needed", LIBGCC, PRIVATE_LIBGCC, binary)
        quietly("patchelf", "--add-needed", LIBGCC, binary)


def copy_licences(libraries: set[Path], folder: Path) -> None:
    """Takes them from the conda packages that the libraries, and the headers compiled in, came from."""
    names = {str(path.relative_to(PREFIX)) for path in libraries}
    for record in PREFIX.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        if package["name"] in COMPILED_IN or names & set(package["files"]):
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
    needed[PRIVATE_LIBGCC] = (PREFIX / "lib" / LIBGCC).resolve()
    libraries.mkdir(parents=True, exist_ok=True)
    for name, path in needed.items():
        binaries.append(libraries / PRIVATE_NAMES.get(name, name))
        shutil.copy(path, binaries[-1])
        if binaries[-1].name.startswith("libblocq-"):
            quietly("patchelf", "--set-soname", binaries[-1].name, binaries[-1])
    for binary in binaries:
        weaken_unique_symbols(binary)
        detach(binary, libraries)
        fit_oldest_system(binary)
    copy_licences(set(needed.values()), licences)
