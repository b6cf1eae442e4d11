"""Bochs, which has AVX-512 with VNNI but only emulates a whole PC. So it boots Linux with the programs."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from tools.intel.command import FOLDER, TIME_LIMIT_SECONDS, VARIABLES, Command, Outcome, require
from tools.libraries import loaded_libraries
from tools.project import CACHE, ROOT, DevError, output_of, quietly, say

PACKAGES = "bochs bochs-term bochsbios vgabios isolinux syslinux-common xorriso busybox-static cpio"
BOOT_LOADER = [Path("/usr/lib/ISOLINUX/isolinux.bin"), Path("/usr/lib/syslinux/modules/bios/ldlinux.c32")]
DATA = [FOLDER / "cases", ROOT / "demo"]
# The cleared features are ones that Bochs 2.7 and Linux disagree about; the rest shortens the boot.
KERNEL_OPTIONS = (
    "console=ttyS0 quiet mitigations=off nokaslr clearcpuid=xsaves,xsavec,pku,fsrm cryptomgr.notests"
)
CONFIGURATION = """\
cpu: model={cpu}, ips=200000000, reset_on_triple_fault=0
memory: guest=1536, host=1536
romimage: file=/usr/share/bochs/BIOS-bochs-latest
vgaromimage: file=/usr/share/vgabios/vgabios.bin
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console.txt
display_library: term
sound: driver=dummy
speaker: enabled=0
clock: sync=none
log: bochs.log
panic: action=fatal
"""
SEPARATOR = "=== blocq ==="


def fetch_kernel() -> Path:
    """Unpacks Debian's cloud kernel, without installing it."""
    kernel = CACHE / "vmlinuz"
    if not kernel.exists():
        say("Downloading a Linux kernel for Bochs")
        depends = output_of("apt-cache", "depends", "linux-image-cloud-amd64")
        if not (package := re.search(r"linux-image-\d\S+", depends)):
            raise DevError("apt does not know linux-image-cloud-amd64: run apt-get update")
        with tempfile.TemporaryDirectory(dir=CACHE) as name:
            folder = Path(name)
            quietly("apt-get", "-qq", "download", package[0], cwd=folder)
            quietly("dpkg-deb", "--extract", next(folder.glob("*.deb")), folder)
            next(folder.glob("boot/vmlinuz-*")).rename(kernel)
    return kernel


def init_script(commands: list[Command]) -> str:
    lines = ["#!/bin/busybox sh", "/bin/busybox --install -s /bin", "mkdir -p /proc /sys /dev /tmp"]
    lines += ["mount -t proc proc /proc", "mount -t sysfs sysfs /sys", "mount -t devtmpfs dev /dev"]
    lines += ["dmesg -n 1", f"cd {shlex.quote(str(FOLDER))}"]
    lines += [f"export {name}={value}" for name, value in VARIABLES.items()]
    # Unlike a real CPU, Bochs 2.7 faults on the masked-off bytes of a widening load such as vpmovsxbd.
    lines.append("export BLOCQ_TEST_SLACK=1")
    mark = f"echo '{SEPARATOR}'"
    for command in commands:
        lines.append(f"{shlex.join(command)} >/output 2>/errors; status=$?")
        lines.append(f"{mark}; echo $status; {mark}; cat /output; {mark}; cat /errors")
    # Setting the terminal waits until all that was written to it has gone out.
    return "\n".join([*lines, mark, "stty sane", "poweroff -f\n"])


def write_initramfs(commands: list[Command], root: Path, archive: Path) -> None:
    """Files keep their paths, so that programs find their libraries as they do here."""
    programs = {Path(command[0]) for command in commands}
    libraries = {path for program in programs for path in loaded_libraries(program).values()}
    for path in programs | libraries:
        copy = root / Path(os.path.normpath(path)).relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    for folder in DATA:
        shutil.copytree(folder, root / folder.relative_to("/"))
    (root / "bin").mkdir(exist_ok=True)
    shutil.copy("/bin/busybox", root / "bin")
    (root / "init").write_text(init_script(commands))
    (root / "init").chmod(0o755)
    quietly("sh", "-c", 'find . -print0 | cpio --quiet --null -o -H newc >"$0"', archive, cwd=root)


def write_boot_image(commands: list[Command], folder: Path) -> None:
    disc = folder / "disc"
    disc.mkdir()
    for path in [fetch_kernel(), *BOOT_LOADER]:
        shutil.copy(path, disc)
    write_initramfs(commands, folder / "root", disc / "initrd")
    (disc / "isolinux.cfg").write_text(
        f"default linux\nlabel linux\nkernel vmlinuz\nappend initrd=initrd {KERNEL_OPTIONS}\n"
    )
    bootable = "-b isolinux.bin -c boot.cat -no-emul-boot -boot-load-size 4 -boot-info-table"
    quietly("xorrisofs", "-quiet", "-o", "boot.iso", *bootable.split(), disc, cwd=folder)


def boot(cpu: str, folder: Path) -> str:
    """Returns what the guest wrote to its console."""
    (folder / "bochsrc").write_text(CONFIGURATION.format(cpu=cpu))
    # Debian's build starts in its debugger, and its display wants a terminal.
    (folder / "continue").write_text("c\n")
    console = folder / "console.txt"
    console.touch()
    bochs = f"timeout --foreground -s KILL {TIME_LIMIT_SECONDS} bochs -q -f bochsrc -rc continue"
    done = subprocess.run(
        ["script", "--quiet", "--command", bochs, "/dev/null"],
        cwd=folder,
        env=os.environ | {"TERM": "xterm"},
        input=b"",
        capture_output=True,
    )
    return console.read_text(errors="replace") or done.stdout.decode(errors="replace")


def run(cpu: str, commands: list[Command]) -> list[Outcome]:
    require(["bochs", "busybox", "cpio", "script", "xorrisofs"], PACKAGES)
    with tempfile.TemporaryDirectory() as name:
        write_boot_image(commands, Path(name))
        console = boot(cpu, Path(name))
    fields = console.split(f"{SEPARATOR}\n")[1:-1]
    if len(fields) != 3 * len(commands):
        raise DevError(f"Bochs stopped early:\n{console[-3000:]}")
    return [Outcome(int(fields[i]), fields[i + 1], fields[i + 2]) for i in range(0, len(fields), 3)]
