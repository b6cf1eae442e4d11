import argparse
import json
import os
import sys
from importlib.metadata import version
from pathlib import Path

from bench.whole_model.settings import Settings
from bench.whole_model.suites import SUITES
from tools.models.catalog import NETWORKS
from tools.project import MODELS, DevError, output_of, say


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description="Times whole models beside their peers and prints Markdown tables.",
        epilog="suites:\n" + "\n".join(f"  {name:11}{suite.__doc__}" for name, (suite, _) in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="a suite below, or all (default: main)")
    models = sorted({model for _, covered in SUITES.values() for model in covered})
    parser.add_argument("--models", nargs="+", choices=models, help="only these networks")
    forms = sorted({form for network in NETWORKS.values() for form in network.forms})
    parser.add_argument(
        "--forms", nargs="+", choices=forms, default=forms, help="only these, in suites that time each file"
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    parser.add_argument("--seconds", type=float, default=0.8, help="of calls for each figure (default: 0.8)")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the main suite")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - {*SUITES, "all"}:
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    if min(arguments.threads) < 1 or not arguments.seconds > 0:
        parser.error("--threads and --seconds must be positive")
    arguments.suites = list(SUITES) if "all" in arguments.suites else arguments.suites or ["main"]
    if arguments.chart and "main" not in arguments.suites:
        parser.error("--chart needs the main suite")
    return arguments


def print_setting(info: dict[str, str]) -> None:
    peers = {"ONNX Runtime": "onnxruntime", "OpenVINO": "openvino", "TVM": "apache-tvm"}
    versions = ", ".join(f"{name} {version(package)}" for name, package in peers.items())
    print(f"{info['cpu']} ({info['isa']}); Blocq {info['version']}, {versions}.")
    print("Times are geometric means of each turn's median.")
    print("In brackets is the output's distance from the float model's, over its norm.")
    if (path := MODELS / "sources.json").exists():
        for model, source in json.loads(path.read_text()).items():
            if source == "random weights":
                print(f"{model} has random weights.")


def main() -> None:
    arguments = parse_arguments()
    # NumPy's own thread pool would spin beside the engines'.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    info = json.loads(output_of("blocq", "info", "--json"))
    print_setting(info)
    failed = []
    for name in arguments.suites:
        suite, covered = SUITES[name]
        if not (models := [model for model in covered if model in (arguments.models or covered)]):
            say(f"{name} is skipped: it covers only {', '.join(covered)}")
            continue
        settings = Settings(
            models,
            arguments.forms,
            sorted(set(arguments.threads)),
            arguments.seconds,
            info["cpu"],
            info["isa"],
            arguments.chart,
        )
        print(f"\n### {name}\n\n{suite.__doc__}", flush=True)
        try:
            for table in suite(settings):
                print(f"\n{table}", flush=True)
        except DevError as error:
            print(f"error: {error}", file=sys.stderr)
            failed.append(name)
    if failed:
        sys.exit(f"error: these suites failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
