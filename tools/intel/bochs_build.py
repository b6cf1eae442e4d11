"""Builds Bochs 3.0, the first with AMX and AVX-VNNI-INT8, from Debian's source with a few edits."""

import hashlib
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tools.environment import DEV
from tools.intel.debian import apt_for_release, unpack_packages
from tools.project import CACHE, CORES, DevError, locked, quietly, say

VERSION = "3.0"
DEBIAN_RELEASE = "trixie"
FIRMWARE = {"bochsbios": "usr/share/bochs/BIOS-bochs-latest", "vgabios": "usr/share/vgabios/vgabios.bin"}
CONFIGURE = [
    "--with-nogui",
    "--enable-x86-64",
    "--enable-cpu-level=6",
    "--enable-avx",
    "--enable-evex",
    "--enable-amx",
    "--enable-pci",
    "--enable-cdrom",
    "--enable-all-optimizations",
    # Its signal handler logs, and so can deadlock.
    "--disable-show-ips",
    "--disable-docbook",
    "--disable-plugins",
    # With GCC 15's plain -O2, Linux fails to boot in it. These flags emulate a third faster than -O1.
    "CXXFLAGS=-O2 -fno-strict-aliasing -fno-PIE -fno-stack-protector -fcf-protection=none",
    # The program then works even if the environment is deleted or moved.
    "LDFLAGS=-static-libstdc++ -static-libgcc -no-pie",
]


@dataclass(frozen=True)
class Edit:
    file: str
    pattern: str
    replacement: str
    matches: int

    def apply(self, source: Path) -> None:
        path = source / self.file
        text, matches = re.subn(self.pattern, self.replacement, path.read_text(encoding="latin-1"))
        if matches != self.matches:
            raise DevError(f"{self.file} of Bochs has {matches} places to edit, not {self.matches}")
        path.write_text(text, encoding="latin-1")


EDITS = [
    # Three of AMX's four 8-bit products read their signed bytes as unsigned.
    Edit("cpu/avx/amx.cc", r"Bit32s\(([xy]byte\[\d\])\)", r"Bit32s(Bit8s(\1))", 16),
    # AVX-512's VPINSRB doubles a short displacement, as if it read a word.
    Edit("cpu/decoder/ia_opcodes_evex.def", r"(EVEX_VPINSRB_.*)OP_Ew", r"\1OP_Eb", 1),
    # With AMX on, decoded code is filed under the neighbouring 128 bytes, where a write to it is missed.
    Edit("cpu/icache.h", r"line_mask > mask", "line_mask / 2 > mask", 1),
    # Linux can't manage tiles without XFD, which Bochs lacks, and so never turns them on in XCR0.
    # These two make them usable anyway, and tell programs, but not the kernel, that they are on.
    Edit("cpu/proc_ctrl.cc", r"\|\|\s+\(~[^\n]*XTILEDATA_MASK\)\) != 0", "", 1),
    Edit(
        "cpu/xsave.cc",
        r"RAX = [^\n(]*xcr0\.get32\(\)",
        r"\g<0> | (CPL == 3 && BX_CPUID_SUPPORT_ISA_EXTENSION(BX_ISA_AMX) ? BX_XCR0_XTILE_BITS_MASK : 0)",
        1,
    ),
]


def build(work: Path) -> Path:
    """Returns a folder with the program and its firmware."""
    apt = apt_for_release(DEBIAN_RELEASE, work / "apt")
    unpack_packages(apt, list(FIRMWARE), work)
    quietly(*apt, "source", "--download-only", "--tar-only", "bochs", cwd=work)
    if not (archive := next(work.glob(f"bochs_{VERSION}[+.]*.tar.*"), None)):
        raise DevError(f"Debian {DEBIAN_RELEASE} no longer has Bochs {VERSION}")
    shutil.unpack_archive(archive, work)
    source = work / f"bochs-{VERSION}"
    for edit in EDITS:
        edit.apply(source)
    quietly("./configure", *CONFIGURE, env=DEV.variables(), cwd=source)
    quietly("make", f"-j{CORES}", "bochs", env=DEV.variables(), cwd=source)
    result = work / "result"
    result.mkdir()
    for path in [source / "bochs", *(work / name for name in FIRMWARE.values())]:
        shutil.copy(path, result)
    return result


def installed_bochs() -> Path:
    """The folder that build() made for this recipe, now or earlier."""
    recipe = hashlib.sha256(repr((CONFIGURE, EDITS)).encode()).hexdigest()[:8]
    folder = CACHE / f"bochs-{VERSION}-{recipe}"
    with locked(folder):
        if not folder.exists():
            say(f"Building Bochs {VERSION}")
            # Not in the cache, since Bochs's makefiles don't allow a space in their path.
            with tempfile.TemporaryDirectory() as work:
                shutil.move(build(Path(work)), folder.with_suffix(".partial"))
            folder.with_suffix(".partial").rename(folder)
    return folder
