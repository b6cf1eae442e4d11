"""The checks that ./dev makes must be able to fail."""

import dataclasses
import json
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import ROOT

from bench.whole_model import chart, engines, workloads
from bench.whole_model.leads import leads_table
from bench.whole_model.measure import Result, summarize, time_calls
from bench.whole_model.report import Row, means_table
from bench.whole_model.settings import Settings
from bench.whole_model.worker import Job, Turn
from tools.intel.__main__ import plan_runs
from tools.intel.bochs_build import Edit
from tools.intel.boot_image import SEPARATOR, read_outcomes
from tools.intel.checks import check_kernels, sweep_check
from tools.intel.command import Outcome
from tools.intel.cpus import CPUS
from tools.project import DevError
from tools.tidy import fingerprint

HASWELL = next(cpu for cpu in CPUS if cpu.name == "haswell")


def row(model, threads, **seconds):
    return Row(
        model, threads, {name: Result(time, 0.01, 1, time, time, time) for name, time in seconds.items()}
    )


def test_bench_times_each_engine_in_its_own_process():
    jobs = {engine.name: Job(engine, workloads.digits(), 1) for engine in (engines.BLOCQ, engines.ORT_EXACT)}
    results = time_calls(jobs, seconds=0.01)
    assert results[engines.ORT_EXACT.name].error == 0
    assert all(result.seconds > 0 and result.peak_mib > 0 for result in results.values())


@pytest.mark.parametrize("factor", [1.1, np.nan])
def test_bench_refuses_a_wrong_output_of_blocq_in_any_turn(factor):
    workload = workloads.digits()
    right = workloads.exact_output(workload.model, workload)
    turns = [Turn([1.0], output, 1) for output in (right, right * factor, right)]
    with pytest.raises(DevError, match="is wrong"):
        summarize(Job(engines.BLOCQ, workload, 1), turns)


def test_bench_means_are_geometric():
    rows = [row("a", 1, ours=1, peer=2), row("b", 1, ours=1, peer=8), row("a", 2, ours=2, peer=1)]
    text = means_table(rows, {"speed": lambda row: row.ratio("peer", "ours")})
    assert text.splitlines()[-1] == "| speed | 4.00x | 0.50x | 2.00x | 0.50x | 8.00x |"


def test_bench_gives_the_lead_by_quantizer_and_with_each_engine_on_its_best_file():
    rows = [
        row("a.u8s8", 1, ours=1, x=8, y=16),
        row("a.nncf", 1, ours=2, x=32, y=4),
        row("b.dynamic", 1, ours=1, x=2, y=3),
    ]
    cells = [line.strip("| ").split(" | ") for line in leads_table(rows, "ours", ["x", "y"]).splitlines()[2:]]
    assert {name: (mean, lowest) for name, _, mean, lowest, _ in cells} == {
        "files from NNCF": ("2.00x", "2.00x"),
        "files from ONNX Runtime's quantizers": ("4.00x", "2.00x"),
        "all files": ("3.17x", "2.00x"),
        "all networks, on the file where a peer is fastest": ("2.00x", "2.00x"),
        "all networks, each engine on its fastest file": ("2.83x", "2.00x"),
    }


def test_bench_checks_the_outputs_of_each_overlapping_caller():
    call = engines.timed_together([lambda: np.zeros(1), lambda: np.ones(1)])
    assert [call()[1].item() for _ in range(2)] == [0, 1]


def test_bench_repeats_the_samples_to_fill_a_batch(tmp_path):
    np.savez(tmp_path / "inputs.npz", x=np.array([[1], [2], [3]]))
    workload = dataclasses.replace(workloads.digits(), inputs=tmp_path / "inputs.npz", batch=5)
    assert workload.feeds()["x"].tolist() == [[1], [2], [3], [1], [2]]


def test_bench_refuses_a_choice_that_leaves_no_file():
    settings = Settings(["minilm"], ["nncf"], [1], 0.01, "a CPU", "avx2", None)
    with pytest.raises(DevError, match="there is no nncf file of minilm"):
        settings.compare_files(engines.BLOCQ)


def test_chart_has_bars_in_proportion():
    svg = ElementTree.fromstring(chart.draw([row("<model>", 1, a=1, b=2, c=4, d=8)], "A & B"))
    widths = [float(bar.get("width")) for bar in svg.findall("{*}rect")[-4:]]
    assert widths == pytest.approx([widths[-1] * share for share in (1 / 8, 1 / 4, 1 / 2, 1)], abs=0.1)


@pytest.mark.parametrize(
    ("isa", "kernel", "onednn_only", "problem"),
    [
        ("avx512_core", "blocq:conv:avx2", False, "instruction set"),
        ("avx2", "ref:avx2", True, "unexpected"),
        ("avx2", "blocq:conv:avx512_vnni", False, "unexpected"),
        ("avx2", "blocq:conv:avx2", True, "unexpected"),
        ("avx2", "jit_uni_int8:avx2", False, "none of Blocq's own"),
    ],
)
def test_emulation_refuses_kernels_that_are_not_the_cpus(isa, kernel, onednn_only, problem):
    explanation = json.dumps({"isa": isa, "nodes": [{"op": "Conv", "kernel": kernel}]})
    with pytest.raises(DevError, match=problem):
        check_kernels(HASWELL, explanation, onednn_only)


@pytest.mark.parametrize(
    ("outcome", "problem"),
    [
        (Outcome(139, "[  PASSED  ] 3 tests.\n", "seed 7\n"), "(?s)139.*seed 7"),
        (Outcome(0, "[  PASSED  ] 0 tests.\n[  SKIPPED ] 3 tests.\n", ""), "no test passed"),
    ],
)
def test_emulation_refuses_a_crash_and_a_run_of_nothing(outcome, problem):
    with pytest.raises(DevError, match=problem):
        sweep_check(range(1, 9), "*").verdict(outcome)


def test_emulation_refuses_a_guest_that_stopped_early():
    console = f"{SEPARATOR}\n".join(["booting\n", "3\n", "output\n", "errors\n", "Kernel panic\n"])
    assert read_outcomes(console, 1) == [Outcome(3, "output\n", "errors\n")]
    with pytest.raises(DevError, match="Kernel panic"):
        read_outcomes(console, 2)


def test_a_sweep_runs_each_seed_once():
    runs = plan_runs([HASWELL], range(7, 251), "*")
    spans = [check.command.variables["BLOCQ_TEST_SEEDS"] for _, checks in runs for check in checks]
    assert spans == ["7-106", "107-206", "207-250"]


def test_an_edit_of_bochs_must_find_all_its_places(tmp_path):
    (tmp_path / "cpu.cc").write_text("a a")
    with pytest.raises(DevError, match="2 places"):
        Edit("cpu.cc", "a", "b", 3).apply(tmp_path)
    Edit("cpu.cc", "a", "b", 2).apply(tmp_path)
    assert (tmp_path / "cpu.cc").read_text() == "b b"


def test_lint_checks_a_file_again_when_a_header_of_a_header_changes(tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "a.cpp").write_text('#include "b.h"\n')
    (tmp_path / "b.h").write_text('#include "c.h"\n')
    prints = []
    for text in ["int x;", "int y;", "int x;"]:
        (tmp_path / "include" / "c.h").write_text(text)
        prints.append(fingerprint(tmp_path / "a.cpp", f"c++ '-I{tmp_path}/include'"))
    assert prints[0] == prints[2] != prints[1]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["nonsense"], 2, "invalid choice"),
        (["exec"], 2, "usage"),
        (["lint", "absent"], 1, "absent is not"),
        (["test", "--intel", "--cpu", "pentium"], 2, "sapphire-rapids"),
        (["test", "--intel", "--seeds", "9-1"], 2, "a range such as"),
        (["test", "--seeds", "1-9"], 1, "need --intel"),
    ],
)
def test_dev_explains_wrong_usage(arguments, status, message):
    done = subprocess.run([ROOT / "dev", *arguments], capture_output=True, text=True)
    assert done.returncode == status
    assert message in done.stderr
