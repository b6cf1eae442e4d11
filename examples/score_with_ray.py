"""Scores a folder of .npy inputs with Ray Data actors that share a compiled file, and prints CSV."""

import argparse
import csv
import os
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

import blocq


class Scorer:
    """Each actor loads the compiled file. That of a 4-bit model is mapped, so they share its memory."""

    def __init__(self, compiled: Path, threads: int) -> None:
        self.session = blocq.Session(compiled, threads=threads)
        self.input_name = self.session.get_inputs()[0].name

    def __call__(self, row: dict[str, Any]) -> list[dict[str, Any]]:
        scores = self.session.run(None, {self.input_name: np.load(row["path"])})[0]
        return [
            {"file": Path(row["path"]).name, "row": index, "class": int(item.argmax())}
            for index, item in enumerate(scores)
        ]


def score(compiled: Path, paths: list[Path], actors: int, threads: int) -> list[dict[str, Any]]:
    import ray

    rows = ray.data.from_items([{"path": str(path.resolve())} for path in paths]).flat_map(
        Scorer,
        fn_constructor_args=(compiled, threads),
        compute=ray.data.ActorPoolStrategy(size=actors),
        num_cpus=threads,
    )
    return sorted(rows.take_all(), key=lambda row: (row["file"], row["row"]))


@contextmanager
def connected(address: str | None, cpus: int) -> Iterator[None]:
    """Joins the cluster at `address`, or starts a Ray that talks to nothing but this machine's loopback."""
    with tempfile.TemporaryDirectory() as home:
        options: dict[str, Any] = {"address": address}
        if address is None:
            options = {"address": "local", "num_cpus": cpus, "include_dashboard": False}
            # Even with statistics off, Ray queries cloud metadata servers unless it finds this file.
            Path(home, "ray_bootstrap_config.yaml").write_text("{}")
            os.environ.update(
                HOME=home,
                PYTHONUSERBASE=site.getuserbase(),
                RAY_USAGE_STATS_ENABLED="0",
                # Despite its name, this is what binds Ray to loopback on Linux too. It is read at import.
                RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
            )
        import ray

        with ray.init(**options):
            yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument(
        "folder", type=Path, help="each .npy file is a batch; on a cluster, a shared, writable folder"
    )
    parser.add_argument("--actors", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="for each actor")
    parser.add_argument("--address", help="a cluster to join, instead of starting Ray here")
    arguments = parser.parse_args()
    if arguments.actors < 1 or arguments.threads < 1:
        parser.error("--actors and --threads must be at least 1")
    paths = sorted(arguments.folder.glob("*.npy"))
    if not paths:
        sys.exit(f"there is no .npy file in {arguments.folder}")

    # On a cluster, the inputs' folder is one that every actor can read.
    with tempfile.TemporaryDirectory(dir=arguments.folder if arguments.address else None) as folder:
        compiled = Path(folder, "model.blocq").resolve()
        blocq.Session(arguments.model).save(compiled)
        # Ray logs to standard output.
        with redirect_stdout(sys.stderr), connected(arguments.address, arguments.actors * arguments.threads):
            rows = score(compiled, paths, arguments.actors, arguments.threads)
    writer = csv.DictWriter(sys.stdout, ["file", "row", "class"], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)


if __name__ == "__main__":
    main()
