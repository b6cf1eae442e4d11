import csv
import os
import sys

import numpy as np
import pytest
from helpers import DIGIT_IMAGES, DIGITS, ROOT, real_model, run_program
from PIL import Image

import blocq

CLASSIFIERS = {"C++": ["classify"], "Python": [sys.executable, ROOT / "examples" / "classify.py"]}


def output_of(*command, **options):
    return run_program(*command, timeout=300, **options).stdout


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("language", CLASSIFIERS)
def test_the_cat_is_a_cat(language, suffix, tmp_path):
    photo = tmp_path / f"cat.{suffix}"
    Image.open(real_model("photos/cat.png")).save(photo)
    model, classes = real_model("resnet18.u8s8.onnx"), real_model("imagenet_classes.txt")
    lines = output_of(*CLASSIFIERS[language], model, photo, classes).splitlines()
    assert len(lines) == 5
    assert "cat" in lines[0].split(",")[0].split()[1:] or "tabby" in lines[0]


def test_the_c_example_reads_its_drawings():
    assert output_of("digits", DIGITS).split() == ["0", "2", "7"]
    assert "missing.onnx" in run_program("digits", "missing.onnx", status=1).stderr


@pytest.mark.full
@pytest.mark.parametrize("model", ["smollm2.genai/model.onnx", "smollm2.nbits.onnx"])
def test_the_chat_knows_a_capital(model):
    tokenizer = real_model("smollm2.genai/tokenizer.json")
    command = [ROOT / "examples" / "chat.py", real_model(model), "What is the capital of France?"]
    assert "Paris" in output_of(sys.executable, *command, "--tokenizer", tokenizer, "--tokens", 24)


@pytest.mark.full
def test_ray_scores_a_folder(tmp_path):
    paths = [os.environ.get("PYTHONPATH"), os.environ.get("BLOCQ_RAY_PATH")]
    if not paths[1]:
        pytest.importorskip("ray")
    batches = np.split(np.load(DIGIT_IMAGES), 6)
    for index, batch in enumerate(batches):
        np.save(tmp_path / f"{index}.npy", batch)
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    text = output_of(sys.executable, ROOT / "examples" / "score_with_ray.py", DIGITS, tmp_path, env=variables)
    session = blocq.Session(DIGITS, threads=1)
    assert list(csv.reader(text.splitlines()))[1:] == [
        [f"{index}.npy", str(row), str(digit)]
        for index, batch in enumerate(batches)
        for row, digit in enumerate(session.run(None, {"input": batch})[0].argmax(1))
    ]
