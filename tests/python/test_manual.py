"""The manual's links resolve, and its samples run as they are written.

A page's sh and Python blocks run in order, in a folder that has the files they name, and the Python blocks
share their variables. Its C or C++ blocks run last, joined into one program unless they have a `main`.
"""

import os
import re
import shutil
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
import zoo
from helpers import ROOT, real_model, run_program
from manual import PAGES, Page

from tools.environment import MODEL_TOOLS
from tools.project import BUILD, ENVIRONMENTS

COMPILERS = {"c": ["cc", "-std=c99"], "cpp": ["c++", "-std=c++20"]}
RUN = {"sh", "python", *COMPILERS}
NOT_RUN = {"text", "cmake"}
# Commands that build, install, test or benchmark Blocq itself are left to the tests of those.
OWN_WORK = re.compile(r"\./dev (?!exec)|\b(pip install|cmake|ctest|pytest|build/dev/|python -m bench)")


@dataclass(frozen=True)
class Setup:
    """What the samples of a page, or of one section, take for granted."""

    # Runs before the first block.
    python: str = ""
    # The program in which C or C++ blocks take the place of SAMPLES.
    program: str = "int main(void) { SAMPLES }"
    # Whether Python is that of .env/models, and a folder of .env with more packages for it.
    model_tools: bool = False
    packages: str = ""


TINY_CHECKPOINT = """
import tokenizers, transformers
sizes = dict(vocab_size=64, hidden_size=64, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2)
transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes)).save_pretrained("checkpoint")
words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, unk_token="a"))
transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained("checkpoint")
"""

# By "page.md" or "page.md#section". A section that is listed runs apart from the rest of its page.
SETUPS = {
    "cpp.md": Setup(
        program="""
        #include <array>
        #include <thread>
        #include <vector>
        int main() {
          std::vector<float> pixels(3 * 224 * 224);
          const auto given = blocq::Tensor::view(blocq::DType::Float32, {1, 3, 224, 224}, pixels.data());
          const blocq::Feeds feeds = {{"input", given}};
          SAMPLES
        }"""
    ),
    "onnxruntime.md#onnxruntime-genai": Setup(model_tools=True, packages="builder"),
    "patterns.md": Setup(
        program="""
        #include "ir/registry.h"
        #include "rewrite/patch.h"
        #include "rewrite/pattern.h"
        using namespace blocq;
        using namespace blocq::pattern;
        SAMPLES"""
    ),
    "python.md": Setup('import numpy; images = numpy.load("cat.npy")'),
    "quantizing.md": Setup(model_tools=True),
    "quantizing.md#onnxruntime-genais-builder": Setup(TINY_CHECKPOINT, model_tools=True, packages="builder"),
}
# test_onnxruntime_package.py runs these, and compares their results with ONNX Runtime's own.
TESTED_ELSEWHERE = {"onnxruntime.md#optimum", "onnxruntime.md#sentence-transformers"}


def without_own_work(script):
    commands = script.replace("\\\n", "").splitlines()
    return "\n".join(command for command in commands if not OWN_WORK.search(command.split(" #")[0]))


def find_samples():
    """The blocks to run, by the name of their setup."""
    samples = defaultdict(list)
    for path in PAGES:
        for block in Page(path).blocks():
            section = f"{path.name}#{block.section}"
            is_empty = block.language == "sh" and not without_own_work(block.code)
            if block.language in RUN and not is_empty and section not in TESTED_ELSEWHERE:
                samples[section if section in SETUPS else path.name].append(block)
    return dict(samples)


SAMPLES = find_samples()


def classifier_of_any_size():
    model = onnx.load_from_string(zoo.model("resnet", "u8s8"))
    height, width = model.graph.input[0].type.tensor_type.shape.dim[2:]
    height.dim_param, width.dim_param = "height", "width"
    del model.graph.value_info[:]
    return model.SerializeToString()


@pytest.fixture
def folder(tmp_path):
    """Stands for a checkout, with the user's own files added."""
    for name in ["demo", "examples", "tests/cases/valid"]:
        shutil.copytree(ROOT / name, tmp_path / name)
    (tmp_path / "models").symlink_to(ROOT / "models")
    # `./dev exec`, without the build.
    (tmp_path / "dev").write_text('#!/bin/sh\nshift\nexec "$@"\n')
    (tmp_path / "dev").chmod(0o755)
    (tmp_path / "model.onnx").write_bytes(classifier_of_any_size())
    np.save(tmp_path / "cat.npy", np.ones((1, 3, 224, 224), np.float32))
    (tmp_path / "float.onnx").write_bytes(zoo.model("resnet", "float"))
    (tmp_path / "quantized.onnx").write_bytes(zoo.model("resnet", "u8s8"))
    (tmp_path / "transformer.onnx").write_bytes(zoo.model("bert", "float"))
    np.savez(tmp_path / "samples.npz", **zoo.feeds("resnet", batch=4))
    return tmp_path


def interpreter_and_variables(setup):
    variables = os.environ | {
        "CPATH": os.pathsep.join([str(ROOT / "include"), str(ROOT / "src")]),
        "LIBRARY_PATH": str(BUILD / "lib"),
        "LD_LIBRARY_PATH": str(BUILD / "lib"),
    }
    if not setup.model_tools:
        return Path(sys.executable), variables
    for needed in [MODEL_TOOLS.prefix, ENVIRONMENTS / setup.packages]:
        if not needed.exists():
            pytest.skip(f".env/{needed.name} is absent: run ./dev models")
    paths = [BUILD / "python"] + ([ENVIRONMENTS / setup.packages] if setup.packages else [])
    return MODEL_TOOLS.python, MODEL_TOOLS.variables() | {"PYTHONPATH": os.pathsep.join(map(str, paths))}


def source_of(blocks, program):
    """Each block after the first opens a scope in `main`, so that it may declare a name again."""
    includes = re.compile(r"^#include.*$", re.MULTILINE)
    head = [line for block in blocks for line in includes.findall(block.code)]
    parts = [f'\n#line {block.line} "{block.page}"\n{includes.sub("", block.code)}' for block in blocks]
    return "\n".join([*head, program.replace("SAMPLES", "{".join(parts) + "}" * (len(parts) - 1))])


def compile_and_run(source, language, **options):
    """A source without `main` is only compiled."""
    command = [*COMPILERS[language], "-x", language.replace("pp", "++"), "-"]
    if "int main(" in source:
        run_program(*command, "-pthread", "-lblocq", "-o", "sample", input=source, **options)
        run_program("./sample", **options)
    else:
        run_program(*command, "-fsyntax-only", input=source, **options)


def statement_for(block):
    """Python that runs an sh or python block. A traceback gives the page and its line."""
    if block.language == "sh":
        command = ["bash", "-exo", "pipefail", "-c", without_own_work(block.code)]
        return f"__import__('subprocess').run({command!r}, check=True)"
    code = "\n" * (block.line - 1) + block.code
    return f"exec(compile({code!r}, {str(block.page)!r}, 'exec'))"


@pytest.mark.full
@pytest.mark.parametrize("name", SAMPLES)
def test_the_samples_run(name, folder):
    blocks, setup = SAMPLES[name], SETUPS.get(name, Setup())
    for block in blocks:
        for model in re.findall(r"(?<![\w/])models/([\w./]+)", block.code):
            real_model(model)
    python, variables = interpreter_and_variables(setup)
    options = {"cwd": folder, "env": variables, "timeout": 600}

    statements = [statement_for(block) for block in blocks if block.language not in COMPILERS]
    run_program(python, "-c", "\n".join([setup.python, *statements]), **options)
    for language in COMPILERS:
        own = [block for block in blocks if block.language == language]
        programs = [source_of([block], "SAMPLES") for block in own if "int main(" in block.code]
        if fragments := [block for block in own if "int main(" not in block.code]:
            programs.append(source_of(fragments, setup.program))
        for source in programs:
            compile_and_run(source, language, **options)


def test_each_setup_has_samples():
    assert set(SETUPS) <= set(SAMPLES)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_each_block_has_a_known_language(path):
    assert {block.language for block in Page(path).blocks()} <= RUN | NOT_RUN


@pytest.mark.parametrize(
    "path",
    [*PAGES, *(ROOT / name / "README.md" for name in ["demo", "examples", "tests/cases"])],
    ids=lambda path: str(path.relative_to(ROOT)),
)
def test_the_links_resolve(path):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        return target.exists() and (not anchor or anchor in Page(target).anchors())

    assert [link for link in Page(path).relative_links() if not resolves(link)] == []
