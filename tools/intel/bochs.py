"""Bochs, which has AVX-512, AVX-VNNI and AMX but only emulates a whole PC."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tools.intel.amx import granting_library
from tools.intel.bochs_build import installed_bochs
from tools.intel.boot_image import read_outcomes, write_boot_image
from tools.intel.command import TIME_LIMIT_SECONDS, Command, Outcome, require
from tools.intel.debian import cloud_kernel

CONFIGURATION = """\
cpu: model={model}, ips=200000000, reset_on_triple_fault=0{exclusion}
memory: guest=1536, host=1536
romimage: file="{bochs}/BIOS-bochs-latest"
vgaromimage: file="{bochs}/vgabios.bin"
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console.txt
display_library: nogui
clock: sync=none
log: bochs.log
info: action=ignore
error: action=ignore
panic: action=fatal
"""


@dataclass(frozen=True)
class Bochs:
    model: str
    without_features: str = ""
    # Otherwise the guest's Linux refuses a program's request for AMX.
    grants_amx: bool = False

    def prepare(self) -> None:
        require(["busybox", "cpio", "xorrisofs"], "busybox-static cpio xorriso isolinux syslinux-common")
        cloud_kernel()
        installed_bochs()

    def run(self, commands: list[Command]) -> list[Outcome]:
        with tempfile.TemporaryDirectory() as name:
            preloaded = [granting_library()] if self.grants_amx else []
            write_boot_image(commands, preloaded, Path(name) / "boot.iso")
            return read_outcomes(self._boot(Path(name)), len(commands))

    def _boot(self, folder: Path) -> str:
        """Returns what the guest wrote to its console."""
        bochs = installed_bochs()
        exclusion = f', exclude_features="{self.without_features}"' if self.without_features else ""
        (folder / "bochsrc").write_text(
            CONFIGURATION.format(model=self.model, exclusion=exclusion, bochs=bochs)
        )
        console = folder / "console.txt"
        console.touch()
        # Bochs never idles, so a limit on CPU time ends a hung guest and spares one on a busy machine.
        done = subprocess.run(
            ["prlimit", f"--cpu={TIME_LIMIT_SECONDS}", bochs / "bochs", "-q", "-f", "bochsrc"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        # The last lines of Bochs's own say why it stopped.
        ending = "\n".join(done.stdout.decode(errors="replace").splitlines()[-5:])
        return f"{console.read_text(errors='replace')}\nBochs ended with status {done.returncode}:\n{ending}"
