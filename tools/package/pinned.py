"""Installs the pinned toolchain, and builds the wheel for this Python. backend.py runs this as a process."""

import sys

from tools.build import build_variables
from tools.environment import DEV, ONNXRUNTIME_HEADERS, TOOLCHAIN
from tools.project import reporting_errors, run


def main(folder: str) -> None:
    # A checkout in which ./dev has run has the toolchain already, and compiled objects to go with it.
    toolchain = DEV if DEV.prefix.exists() else TOOLCHAIN
    toolchain.ensure()
    ONNXRUNTIME_HEADERS.ensure()
    flags = ["--stable-abi"] if sys.version_info >= (3, 12) else []
    run(toolchain.python, "-m", "tools.package.wheel", folder, *flags, env=build_variables(toolchain))


if __name__ == "__main__":
    with reporting_errors():
        main(sys.argv[1])
