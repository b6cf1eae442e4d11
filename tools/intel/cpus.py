"""The emulated CPUs, and what Blocq should make of each."""

from __future__ import annotations

from dataclasses import dataclass

from tools.intel.bochs import Bochs
from tools.intel.command import Emulator
from tools.intel.qemu import Qemu

NEW_IN_ICE_LAKE = "avx512vbmi avx512vbmi2 avx512bitalg avx512vpopcnt avx512ifma52 gfni"


@dataclass(frozen=True)
class Cpu:
    name: str
    emulator: Emulator
    isa: str
    # Patterns for the names of conv and dense kernels. Blocq's own are expected only if they have one.
    onednn_kernel: str
    own_kernel: str | None = None
    # For a layer that is too small for the CPU's best instructions.
    lesser_kernel: str | None = None
    bfloat16: bool = False


# The slowest come first, so that the others run beside them.
CPUS = [
    Cpu(
        "sapphire-rapids",
        Bochs("sapphire_rapids", grants_amx=True),
        "avx512_core_amx",
        ":avx10_1_512_amx",
        ":avx512_vnni",
        lesser_kernel=":avx512_core_vnni",
        bfloat16=True,
    ),
    Cpu(
        "sapphire-rapids-no-amx",
        Bochs("sapphire_rapids"),
        "avx512_core_vnni",
        ":avx512_core_vnni",
        ":avx512_vnni",
        bfloat16=True,
    ),
    Cpu("ice-lake", Bochs("corei7_icelake_u"), "avx512_core_vnni", ":avx512_core_vnni", ":avx512_vnni"),
    Cpu("arrow-lake", Bochs("arrow_lake"), "avx2_vnni", ":avx2_vnni", ":avx_vnni"),
    Cpu(
        "cascade-lake",
        Bochs("corei7_icelake_u", NEW_IN_ICE_LAKE),
        "avx512_core_vnni",
        ":avx512_core_vnni",
        ":avx512_vnni",
    ),
    Cpu("skylake", Bochs("corei7_skylake_x"), "avx512_core", ":avx512_core|gemm.*:jit", ":avx512"),
    Cpu("haswell", Qemu("Haswell"), "avx2", ":avx2|gemm.*:jit", ":avx2"),
    Cpu("nehalem", Qemu("Nehalem"), "sse41", ":sse41|gemm.*:jit"),
]
