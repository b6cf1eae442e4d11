"""A disc that boots Linux, runs commands and writes their outcomes to the serial console."""

import os
import shlex
import shutil
from pathlib import Path

from tools.intel.command import FOLDER, SAME_BITS, Command, Outcome
from tools.intel.debian import cloud_kernel
from tools.libraries import loaded_libraries
from tools.project import DevError, quietly

BOOT_LOADER = [Path("/usr/lib/ISOLINUX/isolinux.bin"), Path("/usr/lib/syslinux/modules/bios/ldlinux.c32")]
# The folders that commands can read.
DATA = [FOLDER / "cases", SAME_BITS]
KERNEL_OPTIONS = [
    "console=ttyS0",
    # A panic then ends in a triple fault, which stops Bochs.
    "panic=-1 reboot=triple",
    # Features that Bochs and Linux disagree about.
    "no5lvl clearcpuid=amx_tile,xsaves,xsavec,pku,fsrm",
    # These shorten the boot.
    "quiet mitigations=off nokaslr cryptomgr.notests",
]
SEPARATOR = "=== blocq ==="


def init_script(commands: list[Command]) -> str:
    lines = ["#!/bin/busybox sh", "/bin/busybox --install -s /bin", "mkdir -p /proc /sys /dev /tmp"]
    lines += ["mount -t proc proc /proc", "mount -t sysfs sysfs /sys", "mount -t devtmpfs dev /dev"]
    lines += ["dmesg -n 1", f"cd {shlex.quote(str(FOLDER))}"]
    mark = f"echo '{SEPARATOR}'"
    for command in commands:
        settings = [f"{name}={value}" for name, value in command.variables.items()]
        lines.append(f"{shlex.join(['env', *settings, *command.words])} >/output 2>/errors; status=$?")
        # The console is slow, and a sweep names each of its cases among the errors.
        lines.append(f"{mark}; echo $status; {mark}; cat /output; {mark}; tail -n 40 /errors")
    # Setting the terminal waits until all that was written to it has gone out.
    return "\n".join([*lines, mark, "stty sane", "poweroff -f\n"])


def read_outcomes(console: str, count: int) -> list[Outcome]:
    fields = console.split(f"{SEPARATOR}\n")[1:-1]
    if len(fields) != 3 * count:
        raise DevError(f"the guest stopped early:\n{console[-3000:]}")
    return [Outcome(int(fields[i]), fields[i + 1], fields[i + 2]) for i in range(0, len(fields), 3)]


def write_initramfs(commands: list[Command], preloaded: list[Path], root: Path, archive: Path) -> None:
    """Files keep their paths, so that programs find their libraries as they do here."""
    programs = {Path(command.words[0]) for command in commands} | set(preloaded)
    libraries = {path for program in programs for path in loaded_libraries(program).values()}
    for path in programs | libraries:
        copy = root / Path(os.path.normpath(path)).relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    for folder in DATA:
        shutil.copytree(folder, root / folder.relative_to("/"))
    for name in ("bin", "etc"):
        (root / name).mkdir(exist_ok=True)
    # The list of libraries to preload can't hold a path with a space.
    for path in preloaded:
        shutil.copy(path, root)
    (root / "etc/ld.so.preload").write_text("".join(f"/{path.name}\n" for path in preloaded))
    shutil.copy("/bin/busybox", root / "bin")
    (root / "init").write_text(init_script(commands))
    (root / "init").chmod(0o755)
    quietly("sh", "-c", 'find . -print0 | cpio --quiet --null -o -H newc >"$0"', archive, cwd=root)


def write_boot_image(commands: list[Command], preloaded: list[Path], image: Path) -> None:
    """Also leaves files beside the image."""
    disc = image.with_name("disc")
    disc.mkdir()
    for path in [cloud_kernel(), *BOOT_LOADER]:
        shutil.copy(path, disc)
    write_initramfs(commands, preloaded, image.with_name("root"), disc / "initrd")
    (disc / "isolinux.cfg").write_text(
        f"default linux\nlabel linux\nkernel vmlinuz\nappend initrd=initrd {' '.join(KERNEL_OPTIONS)}\n"
    )
    bootable = "-b isolinux.bin -c boot.cat -no-emul-boot -boot-load-size 4 -boot-info-table"
    quietly("xorrisofs", "-quiet", "-o", image, *bootable.split(), disc)
