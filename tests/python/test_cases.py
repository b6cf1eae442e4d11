"""The models of tests/cases, through Python and through the program."""

import re

import numpy as np
import pytest
from helpers import CASES, VALID_CASES, assert_matches, read_case, run_blocq

import blocq

ONEDNN_CASES = sorted(path for path in (CASES / "onednn").iterdir() if path.is_dir())
TOLERATED_CASES = sorted(path for path in (CASES / "tolerated").iterdir() if path.is_dir())
ALL_CASES = VALID_CASES + ONEDNN_CASES + TOLERATED_CASES
INVALID = dict(line.split("\t") for line in (CASES / "invalid" / "expected.tsv").read_text().splitlines())


@pytest.mark.parametrize("options", [{}, {"int8_kernels": "dnnl"}, {"offload": False}], ids=str)
@pytest.mark.parametrize("case", ALL_CASES, ids=lambda case: case.name)
def test_valid_case_in_python(case, options):
    session = blocq.Session(case / "model.onnx", **options)
    feeds, expected = read_case(case, session)
    for actual, wanted in zip(session.run(None, feeds), expected, strict=True):
        assert_matches(actual, wanted)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--int8-kernels dnnl",
        "--no-offload",
        "--isa avx2",
        "--isa avx2 --int8-kernels dnnl",
        "--isa sse41",
    ],
)
def test_valid_cases_in_the_program(flags):
    result = run_blocq("check", CASES / "valid", CASES / "onednn", CASES / "tolerated", *flags.split())
    count = len(ALL_CASES)
    assert f"{count} of {count} passed" in result.stdout


def test_every_invalid_case_has_a_pattern():
    assert set(INVALID) == {path.stem for path in (CASES / "invalid").glob("*.onnx")}


def load_and_run(path):
    session = blocq.Session(path)
    session.run(None, {value.name: np.ones(value.shape, value.dtype) for value in session.get_inputs()})


@pytest.mark.parametrize("name", INVALID)
def test_invalid_case(name):
    path = CASES / "invalid" / f"{name}.onnx"
    with pytest.raises(blocq.Error) as raised:
        load_and_run(path)
    for message in (str(raised.value), run_blocq("bench", path, status=1).stderr):
        # The file's own name must not be what matches.
        assert re.search(INVALID[name], message.replace(name, ""), re.IGNORECASE), message
