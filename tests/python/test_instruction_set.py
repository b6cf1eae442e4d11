"""Which instruction set a process uses, and what Blocq says of it. Each case needs a process of its own."""

import json
import os
from pathlib import Path

import pytest
from helpers import CASES, DIGITS, run_blocq, run_python

CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
pytestmark = pytest.mark.skipif("avx2" not in CPU_FLAGS, reason="the caps here need a CPU with AVX2")

# Blocq has loaded oneDNN by then, so this is the same copy.
PRELUDE = f"""
import ctypes, blocq
onednn = ctypes.CDLL("libdnnl.so.3")
ONEDNN_SSE41 = 1
def load(**options):
    return blocq.Session({str(DIGITS)!r}, **options)
"""


def printed_by(code):
    return run_python(PRELUDE + code).stdout.split()


def test_a_session_without_a_cap_leaves_onednn_uncapped():
    ask = "print(onednn.dnnl_get_effective_cpu_isa())"
    assert printed_by(f"load(); {ask}") == printed_by(ask) != printed_by(f"load(isa='sse41'); {ask}")


def test_a_session_without_a_cap_follows_the_hosts():
    code = "onednn.dnnl_set_max_cpu_isa(ONEDNN_SSE41); print(load().explain()['isa'], blocq.info()['isa'])"
    assert printed_by(code) == ["sse41", "sse41"]


def test_info_leaves_the_choice_to_the_first_session_and_then_reports_it():
    code = "print(blocq.info()['isa'], load(isa='sse41').explain()['isa'], blocq.info()['isa'])"
    before, chosen, after = printed_by(code)
    assert before != chosen == after == "sse41"


@pytest.mark.parametrize(("first", "second"), [("native", "sse41"), ("sse41", "avx2")])
def test_a_later_session_cannot_change_the_set(first, second):
    result = run_python(f"{PRELUDE}load(isa='{first}'); load(isa='{second}')", status=1)
    assert f"cannot change to {second}" in result.stderr


def reported_sets(variables, *flags):
    """What `info` foresees, and what a session then gets from oneDNN."""
    commands = [["info"], ["explain", DIGITS]]
    results = [run_blocq(*command, "--json", *flags, env=os.environ | variables) for command in commands]
    return [json.loads(result.stdout)["isa"] for result in results]


@pytest.mark.parametrize(
    ("variable", "value", "isa"),
    [
        ("ONEDNN_MAX_CPU_ISA", "AVX2", "avx2"),
        ("ONEDNN_MAX_CPU_ISA", "avx", "sse41"),
        ("DNNL_MAX_CPU_ISA", "SSE41", "sse41"),
    ],
)
def test_onednns_variable_caps_blocq_too(variable, value, isa):
    assert reported_sets({variable: value}) == [isa, isa]
    # Without VNNI, sums saturate unless Blocq knows that oneDNN has none.
    run_blocq("check", CASES / "valid", "--int8-kernels", "dnnl", env=os.environ | {variable: value})


@pytest.mark.parametrize(
    "value", ["AVX2_VNNI_2", "AVX512_CORE", "AVX512_CORE_BF16", "AVX10_1_512", "AVX10_2", "ALL", "unknown"]
)
def test_info_reads_the_variable_as_onednn_does(value):
    foreseen, in_use = reported_sets({"ONEDNN_MAX_CPU_ISA": value})
    assert foreseen == in_use


def test_the_option_overrides_the_variable():
    assert reported_sets({"ONEDNN_MAX_CPU_ISA": "SSE41"}, "--isa", "avx2") == ["avx2", "avx2"]
