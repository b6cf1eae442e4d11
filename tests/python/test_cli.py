"""The blocq program: usage, run, check, bench and compile."""

import json
import resource
import shutil
import signal
import subprocess

import numpy as np
import onnx
import pytest
from helpers import CASES, DIGIT_IMAGES, DIGITS, ROOT, identity_model, parse_model, read_tensors, run_blocq
from onnx import numpy_helper

SUBTRACT = parse_model('g (float[2] a, float[2] "a=b") => (float[2] y) { y = Sub(a, "a=b") }')


@pytest.mark.parametrize("command", ["", "run", "explain", "check", "bench", "compare", "compile", "info"])
def test_help_has_examples(command):
    assert f"Examples:\n  blocq {command}" in run_blocq(*command.split(), "--help").stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "explain"),
        ("walk", "walk"),
        ("run", "MODEL"),
        ("run m --fast", "--fast"),
        ("run m --threads -1", "--threads"),
        ("run m --threads two", "--threads"),
        ("run m --isa avx3", "avx2_vnni"),
        ("run m --int8-kernels fast", "dnnl"),
        ("run m --dense-layout NC8x", "position 3"),
        ("check d --dense-layout NC999n999c", "--dense-layout"),
        ("run m --memory-limit -1", "--memory-limit"),
        ("run m --memory-limit 2parsecs", "--memory-limit"),
        ("run m --memory-limit 99999999999TB", "--memory-limit"),
        ("run m --no-offload --require-offload", "excludes"),
        ("explain m --json --html", "excludes"),
        ("explain m --shape 1x3", "NAME="),
        ("explain m --shape x=1x", "NAME="),
        ("explain m --shape x=-1x3", "NAME="),
        ("explain m --shape x=1 --shape x=2", "twice"),
        ("bench m --seconds nan", "--seconds"),
        ("bench m --callers 0", "--callers"),
        ("compile m", "--output"),
        ("check", "DIR"),
    ],
)
def test_wrong_usage(line, cause):
    result = run_blocq(*line.split(), status=2)
    assert cause in result.stderr
    assert not result.stdout


def test_run_classifies_the_digits(tmp_path):
    folder = tmp_path / "new" / "folder"
    result = run_blocq("run", DIGITS, "--input", f"input={DIGIT_IMAGES}", "--output-dir", folder)
    assert result.stdout.split() == ["logits", "float32", "[360,", "10]", str(folder / "logits.npy")]
    assert np.mean(np.load(folder / "logits.npy").argmax(1) == np.load(ROOT / "demo" / "labels.npy")) >= 0.95


def test_ways_to_name_inputs(file_of, tmp_path):
    model = file_of(SUBTRACT)
    first, second = np.float32([5, 7]), np.float32([1, 2])
    file_of(first, "x=1.npy")
    file_of(second, "2.npy")
    np.savez(tmp_path / "both.npz", **{"a=b": second, "a": first})
    for inputs in (
        ["a=b=2.npy", "a=x=1.npy"],
        ["x=1.npy", "2.npy"],
        ["2.npy", "a=x=1.npy"],
        ["both.npz"],
        ["a=both.npz", "2.npy"],
    ):
        result = run_blocq("run", *(f"--input={each}" for each in inputs), model, cwd=tmp_path)
        assert result.stdout == "y  float32 [2]  4 5\n"


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ([], "input 'a' is missing"),
        (["a=2.npy", "a=2.npy"], "input 'a' is given twice"),
        (["2.npy"] * 3, "no input is left for '2.npy'"),
        (["c=2.npy"], "no input 'c'"),
        (["a=absent.npy"], "'absent.npy': No such file"),
        (["wide.npy", "2.npy"], "input 'a': expected float32 [2], got float64 [3]"),
    ],
)
def test_wrong_inputs_leave_no_output(file_of, tmp_path, inputs, cause):
    file_of(np.float32([1, 2]), "2.npy")
    file_of(np.ones(3), "wide.npy")
    flags = [f"--input={each}" for each in inputs]
    assert cause in run_blocq("run", file_of(SUBTRACT), *flags, "-o", "out", cwd=tmp_path, status=1).stderr
    assert not (tmp_path / "out").exists()


def test_each_output_gets_a_safe_file_of_its_own(file_of, tmp_path):
    files = {
        "a/b": "a_b_2",
        "a_b": "a_b",
        "a:b": "a_b_3",
        "../up": "_._up",
        "/top/level": "_top_level",
        "-rf": "_rf",
        "\x1b[2J\n\0": "__2J__",
        "größe": "größe",
        "n" * 300: "n" * 200,
    }
    np.savez(tmp_path / "in.npz", *np.arange(len(files), dtype=np.float32))
    result = run_blocq(
        "run", file_of(identity_model(*files)), "-i", tmp_path / "in.npz", "-o", tmp_path / "out"
    )
    written = {path.stem: np.load(path).item() for path in (tmp_path / "out").iterdir()}
    assert written == {name: index for index, name in enumerate(files.values())}
    assert "\x1b" not in result.stdout


@pytest.mark.parametrize("command", ["run", "explain", "bench --runs 1", "compare"])
def test_memory_limit_refuses_a_larger_plan(file_of, command):
    graph = "g (float[1] x) => (float[1000000] y) { [grow] y = Expand(x, size) }"
    model, x = file_of(parse_model(graph, size=np.int64([10**6]))), file_of(np.float32([1]), "x.npy")
    arguments = [*command.split(), model, "-i", x, "--memory-limit"]
    for limit, size in (("1000", 1000), ("3MB", 3 * 1000**2), ("3MiB", 3 * 1024**2)):
        message = run_blocq(*arguments, limit, status=1).stderr
        assert "node 'grow'" in message
        assert f"memory_limit is {size}\n" in message
    for limit in ("0", "1GB"):
        run_blocq(*arguments, limit)


def test_a_full_standard_output_is_an_error():
    with open("/dev/full", "w") as full:
        result = run_blocq("info", status=1, capture_output=False, stdout=full, stderr=subprocess.PIPE)
    assert "No space left" in result.stderr


def copy_case(name, tmp_path, change):
    """Copies a valid case, and changes its expected output."""
    folder = shutil.copytree(CASES / "valid" / name, tmp_path / name)
    (expected,) = read_tensors(folder / "test_data_set_0", "output")
    onnx.save_tensor(
        numpy_helper.from_array(change(expected.copy())), folder / "test_data_set_0" / "output_0.pb"
    )
    return folder


def adding(amount):
    def change(array):
        array.flat[-1] += amount
        return array

    return change


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("names_collide_when_sanitized", adding(0.01), "mismatch in 1 of 12 elements"),
        ("names_collide_when_sanitized", adding(np.nan), "at [2, 3]"),
        ("names_collide_when_sanitized", adding(np.inf), "expected inf"),
        ("names_collide_when_sanitized", np.transpose, "expected float32 [4, 3]"),
        ("names_collide_when_sanitized", np.float64, "expected float64"),
        ("matmulinteger_sum_above_float_precision", adding(1), "mismatch in 1 of"),
    ],
)
def test_check_finds_a_mismatch_and_goes_on(tmp_path, name, change, cause):
    result = run_blocq(
        "check", copy_case(name, tmp_path, change), CASES / "valid" / "scalar_quantize", status=1
    )
    assert cause in result.stderr
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["FAIL", "ok", "1"]


def test_check_takes_a_tolerance(tmp_path):
    run_blocq("check", copy_case("names_collide_when_sanitized", tmp_path, adding(0.01)), "--atol", "0.02")


def test_check_never_passes_without_checking(tmp_path):
    assert "no model.onnx" in run_blocq("check", tmp_path, status=1).stderr
    assert "No such file" in run_blocq("check", tmp_path / "absent", status=1).stderr
    folder = shutil.copytree(CASES / "valid" / "lstm_three_outputs", tmp_path / "case")
    (folder / "test_data_set_0" / "output_2.pb").unlink()
    assert "the model has 3 outputs" in run_blocq("check", folder, status=1).stderr
    shutil.rmtree(folder / "test_data_set_0")
    assert "no test_data_set" in run_blocq("check", folder, status=1).stderr


def test_bench_reports_callers_steps_and_a_trace(tmp_path):
    flags = [
        "--shape",
        "input=3x1x8x8",
        "--runs",
        7,
        "--callers",
        3,
        "--profile",
        "--trace",
        tmp_path / "trace.json",
    ]
    report = json.loads(run_blocq("bench", DIGITS, "--json", *flags).stdout)
    assert report["inputs"] == [{"name": "input", "type": "float32", "shape": [3, 1, 8, 8], "made_up": True}]
    assert (report["callers"], report["calls"]) == (3, 21)
    assert 0 < report["min_ms"] <= report["p50_ms"] <= report["p99_ms"]
    assert min(report["load_ms"], report["calls_per_second"], report["peak_memory_bytes"]) > 0

    convs = {node.name for node in onnx.load(DIGITS).graph.node if node.op_type == "Conv"}
    assert convs <= {
        source for step in report["profile"] if step["gmacs_per_second"] > 0 for source in step["sources"]
    }
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == [step["name"] for step in report["profile"]]
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)


def test_bench_as_text():
    text = run_blocq("bench", DIGITS, "--input", DIGIT_IMAGES, "--seconds", 0, "--profile").stdout
    for expected in ("[360, 1, 8, 8]\n", "Load", "p50", "p99", "calls/s", "Peak memory", "GMAC/s"):
        assert expected in text


def test_made_up_token_ids_are_valid(file_of):
    model = parse_model(
        """g (int64[b, s] input_ids, int32[b, s] token_type_ids, bool[b, s] mask) => (float[b, s, 4] y) {
            words = Gather(vocabulary, input_ids)
            types = Gather(one_type, token_type_ids)
            y = Add(words, types)
        }""",
        vocabulary=np.ones((3, 4), np.float32),
        one_type=np.ones((1, 4), np.float32),
    )
    report = json.loads(
        run_blocq("bench", file_of(model), "--shape", "input_ids=2x64", "--runs", 1, "--json").stdout
    )
    assert [value["shape"] for value in report["inputs"]] == [[2, 64]] * 3


def test_a_compiled_model_gives_the_same_output(tmp_path):
    run_blocq("compile", DIGITS, "-o", tmp_path / "digits.blocq")
    outputs = [
        run_blocq("run", model, "-i", DIGIT_IMAGES).stdout for model in (DIGITS, tmp_path / "digits.blocq")
    ]
    assert outputs[0] == outputs[1]


def test_compile_keeps_links_permissions_and_the_model(tmp_path):
    model = shutil.copy(DIGITS, tmp_path / "model.onnx")
    assert "replace the model" in run_blocq("compile", model, "-o", model, status=1).stderr
    assert "No such file" in run_blocq("compile", model, "-o", tmp_path / "absent" / "m", status=1).stderr
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    run_blocq("compile", model, "-o", link)
    assert (link.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o600)
    run_blocq("explain", target)


@pytest.mark.parametrize("killed", [False, True])
def test_a_write_that_stops_halfway_keeps_the_old_file(file_of, tmp_path, killed):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)

    old = file_of(b"old", "digits.blocq")
    run_blocq(
        "compile", DIGITS, "-o", old, preexec_fn=limit_file_size, status=-signal.SIGXFSZ if killed else 1
    )
    assert (list(tmp_path.iterdir()), old.read_bytes()) == ([old], b"old")
