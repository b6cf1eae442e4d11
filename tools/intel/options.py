"""The options of `./dev test --intel`."""

import argparse
import re

from tools.intel.cpus import CPUS

# The integration tests whose random cases reach oneDNN, and are small enough for an emulator.
SWEPT_TESTS = "*.HoldsTheContract:BlockEdges.*"


def seed_range(text: str) -> range:
    match = re.fullmatch(r"(\d+)(?:-(\d+))?", text)
    if not match or not (seeds := range(int(match[1]), int(match[2] or match[1]) + 1)):
        raise argparse.ArgumentTypeError(f"{text} is neither a seed nor a range such as 1-500")
    return seeds


def add_options(parser: argparse.ArgumentParser) -> None:
    names = [cpu.name for cpu in CPUS]
    group = parser.add_argument_group("with --intel")
    group.add_argument(
        "--cpu",
        action="append",
        choices=names,
        metavar="NAME",
        help=f"any of {', '.join(names)} (default: all)",
    )
    group.add_argument("--seeds", type=seed_range, metavar="FIRST-LAST", help="only sweep these random cases")
    group.add_argument(
        "--tests",
        default=SWEPT_TESTS,
        metavar="FILTER",
        help="GoogleTest's filter for that (default: %(default)s)",
    )
