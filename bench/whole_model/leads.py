"""Blocq's lead over the fastest peer, for each quantizer and over all networks."""

from collections.abc import Sequence

from bench.whole_model.report import Row, ratios_table
from tools.models.catalog import NNCF


def by_network(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows of each network's files at each thread count."""
    groups: dict[tuple[str, int], list[Row]] = {}
    for row in rows:
        groups.setdefault((row.network, row.threads), []).append(row)
    return list(groups.values())


def on_fastest_files(files: Sequence[Row]) -> Row:
    fastest = {
        engine: min((row.results[engine] for row in files), key=lambda result: result.seconds)
        for engine in files[0].results
    }
    return Row(files[0].network, files[0].threads, fastest)


def leads_table(rows: Sequence[Row], ours: str, peers: Sequence[str]) -> str:
    def peer_seconds(row: Row) -> float:
        return min(row.results[peer].seconds for peer in peers)

    def lead(row: Row) -> float:
        return peer_seconds(row) / row.results[ours].seconds

    networks = by_network(rows)
    groups = {
        "files from NNCF": [row for row in rows if row.model.endswith(f".{NNCF}")],
        "files from ONNX Runtime's quantizers": [row for row in rows if not row.model.endswith(f".{NNCF}")],
        "all files": rows,
        "all networks, on the file where a peer is fastest": [
            min(files, key=peer_seconds) for files in networks
        ],
        "all networks, each engine on its fastest file": [on_fastest_files(files) for files in networks],
    }
    rival = f"the faster of {' and '.join(peers)}" if len(peers) > 1 else peers[0]
    return ratios_table(
        f"speed over {rival}", {name: (group, lead) for name, group in groups.items() if group}
    )
