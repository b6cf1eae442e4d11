"""Which shared libraries a binary loads."""

from __future__ import annotations

import re
from pathlib import Path

from tools.project import output_of


def loaded_libraries(binary: Path) -> dict[str, Path]:
    """Maps each name that the binary needs, directly or not, to the file that the loader finds for it."""
    lines = re.findall(r"^\t(?:(\S+) => )?(/.*) \(0x", output_of("ldd", binary), re.MULTILINE)
    return {name or path: Path(path) for name, path in lines}
