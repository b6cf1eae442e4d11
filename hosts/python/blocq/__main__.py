"""Starts the native `blocq` program, for `python -m blocq` and the wheel's console script."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    package = Path(__file__).parent
    # An installed package holds the program; a build tree has it beside python/.
    for program in (package / "bin" / "blocq", package.parent.parent / "bin" / "blocq"):
        if program.is_file():
            # Python ignores this signal, and the program would inherit that.
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            os.execv(program, ["blocq", *sys.argv[1:]])
    sys.exit("blocq: this package was built without the blocq program")


if __name__ == "__main__":
    main()
