"""Installs conda-forge packages with py-rattler, on a machine that has no conda."""

from __future__ import annotations

import argparse
import asyncio
import sys
from pathlib import Path

import rattler


async def install(prefix: Path, pins: list[str], with_dependencies: bool) -> None:
    specs = [rattler.MatchSpec(pin) for pin in pins]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    if not with_dependencies:
        records = [record for record in records if any(spec.matches(record) for spec in specs)]
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, required=True)
    parser.add_argument("--no-deps", action="store_true")
    parser.add_argument("pins", nargs="+")
    arguments = parser.parse_args()
    asyncio.run(install(arguments.prefix, arguments.pins, not arguments.no_deps))


if __name__ == "__main__":
    main()
