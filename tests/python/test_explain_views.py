"""`blocq explain` as text, DOT and HTML."""

import html
import itertools
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest
from helpers import DIGITS, parse_model, real_model, run_blocq

HOSTILE = "</title><script>alert(1)</script>\"];x[&amp;'\x1b[2J\\"
# An integer matmul of this width has no offloaded kernel.
PARTLY_OFFLOADED = parse_model(
    """g (float[2, 64] x) => (int64[2, 3] y) {
        [dense] a = MatMul(x, w)
        [to_integers] b = Cast<to = 7>(a)
        [wide_product] y = MatMul(b, v)
    }""",
    w=np.ones((64, 64), np.float32),
    v=np.ones((64, 3), np.int64),
)


@pytest.fixture
def hostile_model(file_of):
    model = onnx.load_from_string(PARTLY_OFFLOADED)
    for index, node in enumerate(model.graph.node):
        node.name = f"{HOSTILE}{index}BYTE"
    model.graph.input[0].name = model.graph.node[0].input[0] = HOSTILE
    model.graph.initializer[0].name = model.graph.node[0].input[1] = f"{HOSTILE}w"
    return file_of(model.SerializeToString().replace(b"BYTE", b"\xff\xfe\xc0\x80"), "<b>.onnx")


def test_text_opens_with_a_summary_and_then_the_fallback(file_of):
    path = file_of(PARTLY_OFFLOADED)
    summary, fallback, in_float, nodes, weights = run_blocq("explain", path).stdout.split("\n\n")
    assert [line.split()[0] for line in summary.splitlines()] == [
        "Model",
        "Offloaded",
        "Quantized",
        "Nodes",
        "CPU",
        "Kernels",
        "Inputs",
    ]
    assert f"{64 / 67:.1%} of {2 * 64 * 67} MACs, in 1 region" in summary
    reasons = {
        node["name"]: node["reason"]
        for node in json.loads(run_blocq("explain", path, "--json").stdout)["nodes"]
    }
    assert fallback.splitlines()[1:3] == [
        f"  1 x MatMul (384 MACs): {reasons['wide_product']}",
        "      wide_product",
    ]
    assert f"{3 / 67:.1%} of them are multiplied as integers" in summary
    assert re.fullmatch(
        r"In float:\n  1 x FusedDense .*: the model does not quantize its operands\n +dense", in_float
    )
    assert re.search(r"dense +MatMul +region 0", nodes)
    assert "[64, 64]" in weights


def test_require_offload_names_the_layer(file_of):
    run_blocq("explain", DIGITS, "--require-offload")
    assert (
        "wide_product"
        in run_blocq("explain", file_of(PARTLY_OFFLOADED), "--require-offload", status=1).stderr
    )


def test_a_wrong_shape_names_the_input():
    assert "'input': expected" in run_blocq("explain", DIGITS, "--shape", "input=1x2x8x8", status=1).stderr
    assert "no input 'x'" in run_blocq("explain", DIGITS, "--shape", "x=1", status=1).stderr


@pytest.mark.parametrize(
    "line",
    [
        "explain --profile",
        "explain --json",
        "explain --dot",
        "explain --html",
        "bench --runs 1 --profile",
        "compare",
    ],
)
def test_names_cannot_control_a_terminal(hostile_model, line):
    text = run_blocq(*line.split(), hostile_model).stdout
    assert "alert(1)" in text
    assert "\x1b" not in text


def test_dot_keeps_names_inside_strings(hostile_model):
    text = run_blocq("explain", hostile_model, "--dot", "--profile").stdout
    structure = re.sub(r'"(?:[^"\\]|\\.)*"', "S", text)
    assert sorted(re.findall(r"(\w+) \[label=S, fillcolor=S\];", structure)) == ["n0", "n1", "n2"]
    assert re.findall(r"\w+ -> \w+", structure) == ["n0 -> n1", "n1 -> n2"]
    assert "subgraph cluster_0" in structure
    assert "alert" not in structure


class Elements(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def test_html_is_self_contained_and_keeps_names_as_text(hostile_model):
    page = Elements(run_blocq("explain", hostile_model, "--html").stdout)
    assert not page.tags & {"script", "link", "img"}
    assert all(address.startswith("#") for address in page.addresses)
    assert HOSTILE.replace("\x1b", "\\x1b") + "0" in page.text
    assert "<b>.onnx" in page.text


# Reports where the browser put things.
PROBE = """<script>
addEventListener("load", () => {
  const place = element => element.getBoundingClientRect().toJSON();
  document.body.textContent = JSON.stringify({
    boxes: [...document.querySelectorAll(".layer")].map(layer => ({
      ...place(layer.querySelector(".box")),
      colour: getComputedStyle(layer.querySelector(".box")).fill,
      lines: [...layer.querySelectorAll(".op, .fact")].filter(text => text.textContent).map(place),
    })),
    cards: [...document.querySelectorAll("aside")]
      .filter(card => place(card).width).map(card => card.innerText),
    overflows: document.documentElement.scrollWidth > innerWidth,
  });
});
</script>"""


def in_browser(page, fragment, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    # The page's own policy would block the probe.
    path = tmp_path / "probed.html"
    path.write_text(page.replace("<head>", "<head><meta charset='utf-8'>" + PROBE))
    offline = [
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--window-size=1600,1000",
        f"--user-data-dir={tmp_path}",
    ]
    command = [chromium, *flags, *offline, "--dump-dom", f"{path.as_uri()}#{fragment}"]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


def overlap(a, b):
    return (
        a["left"] < b["right"]
        and b["left"] < a["right"]
        and a["top"] < b["bottom"]
        and b["top"] < a["bottom"]
    )


def assert_readable(view):
    assert not view["overflows"]
    assert not any(overlap(a, b) for a, b in itertools.combinations(view["boxes"], 2))
    for box in view["boxes"]:
        assert all(box["left"] <= line["left"] and line["right"] <= box["right"] for line in box["lines"])
        assert all(line["height"] >= 10 for line in box["lines"])


def test_html_in_a_browser(hostile_model, tmp_path):
    run_blocq("explain", hostile_model, "--html", "--profile", "-o", tmp_path / "page.html")
    view = in_browser((tmp_path / "page.html").read_text(), "layer-0", tmp_path)
    assert_readable(view)
    dense, cast, product = view["boxes"]
    assert dense["top"] < cast["top"] < product["top"]
    assert dense["colour"] != cast["colour"] == product["colour"]
    (card,) = view["cards"]
    for expected in (
        "region 0",
        "Kernel",
        "Time",
        "Logical shape\n[64, 64]",
        "Padded shape",
        "MatMul </title>",
    ):
        assert expected in card


@pytest.mark.full
@pytest.mark.parametrize("name", ["resnet50.u8s8.onnx", "minilm.dynamic.onnx"])
def test_real_models_stay_readable(name, tmp_path):
    view = in_browser(run_blocq("explain", real_model(name), "--html", "--profile").stdout, "", tmp_path)
    assert len(view["boxes"]) > 40
    assert_readable(view)
