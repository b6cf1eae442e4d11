"""Blocq built against oneDNN's OpenMP flavour is right too, whatever OpenMP does."""

import os
import sys

import pytest
from helpers import ROOT, run_program, run_python

from tools.build import build
from tools.environment import OPENMP_ONEDNN


@pytest.mark.full
def test_it_passes_the_cases_and_the_host_tests():
    OPENMP_ONEDNN.ensure()
    build(preset="openmp")
    folder = ROOT / "build" / "openmp"
    variables = os.environ | {
        "PATH": os.pathsep.join([str(folder / "bin"), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join([str(folder / "python"), str(ROOT)]),
    }
    loaded = run_python("import blocq; print(open('/proc/self/maps').read())", env=variables).stdout
    assert str(OPENMP_ONEDNN.prefix / "lib" / "libdnnl") in loaded
    tests = [ROOT / "tests" / "python" / f"test_{name}.py" for name in ("cases", "host_process", "serving")]
    run_program(sys.executable, "-m", "pytest", *tests, env=variables, timeout=900)
