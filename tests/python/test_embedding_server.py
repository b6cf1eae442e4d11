"""The example server, on loopback. The expected embeddings are ONNX Runtime's, of each text alone."""

import asyncio
import http.client
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import onnxruntime
import pytest
from helpers import ROOT, parse_model, real_model
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import blocq
from examples.embedding_server import LARGEST_BATCH, LONGEST_TEXT, Batcher

WORDS = (ROOT / "LICENSE").read_text().split()
TEXTS = [
    " ".join(WORDS[3 * n : 3 * n + length]) for n, length in enumerate([0, 1, 5, 14, 15, 40, 41, 90, 400] * 2)
]
VOCABULARY = {word: index for index, word in enumerate(["[UNK]", "[CLS]", *sorted(set(WORDS))])}
TINY_ENCODER = parse_model(
    """g (int64[n, t] input_ids, int64[n, t] attention_mask, int64[n, t] token_type_ids)
        => (float[n, t, 8] last_hidden_state) { last_hidden_state = Gather(table, input_ids) }""",
    table=np.random.default_rng(0).normal(size=(len(VOCABULARY), 8)).astype(np.float32),
)


@contextmanager
def serving(model, tokenizer):
    """Yields a function that posts a body, and returns the status and the answer."""
    command = [sys.executable, ROOT / "examples" / "embedding_server.py", model, tokenizer, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(
                filter(None, (re.search(r"http://127\.0\.0\.1:(\d+)", line) for line in server.stderr))
            )[1]

            def post(body):
                with closing(http.client.HTTPConnection("127.0.0.1", int(port), timeout=60)) as connection:
                    connection.request(
                        "POST", "/embed", json.dumps(body), {"Content-Type": "application/json"}
                    )
                    response = connection.getresponse()
                    return response.status, json.load(response)

            yield post
        finally:
            server.kill()


def embeddings_alone(model, tokenizer_file):
    session = onnxruntime.InferenceSession(model)
    tokenizer = Tokenizer.from_file(str(tokenizer_file))
    tokenizer.no_padding()
    tokenizer.enable_truncation(LONGEST_TEXT)
    for text in TEXTS:
        ids = np.int64([tokenizer.encode(text).ids])
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = session.run(None, feeds)[0][0].mean(axis=0)
        yield mean / np.linalg.norm(mean)


@pytest.fixture
def tiny(file_of, tmp_path):
    tokenizer = Tokenizer(models.WordLevel(VOCABULARY, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", special_tokens=[("[CLS]", 1)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return file_of(TINY_ENCODER), tmp_path / "tokenizer.json"


@pytest.fixture
def minilm():
    return real_model("minilm.float.onnx"), real_model("minilm.tokenizer.json")


@pytest.mark.parametrize("name", ["tiny", pytest.param("minilm", marks=pytest.mark.full)])
def test_overlapping_requests_each_get_their_own_embeddings(name, request):
    files = request.getfixturevalue(name)
    with serving(*files) as post, ThreadPoolExecutor(6) as clients:
        answers = list(clients.map(post, [{"texts": TEXTS[n : n + 2]} for n in range(0, len(TEXTS), 2)]))
    assert {status for status, _ in answers} == {200}
    actual = [row for _, answer in answers for row in answer["embeddings"]]
    np.testing.assert_allclose(actual, list(embeddings_alone(*files)), rtol=0, atol=1e-5)


def test_odd_requests_leave_it_serving(tiny):
    with serving(*tiny) as post:
        assert post({"texts": []}) == (200, {"embeddings": []})
        assert post({"texts": "one"})[0] == 422
        assert post({"texts": ["\ud800"]})[0] == 200
        assert len(post({"texts": ["License"] * 100})[1]["embeddings"]) == 100


def test_texts_are_batched_by_length_and_a_failure_stays_in_its_batch():
    shapes = []

    class Recording(blocq.Session):
        def run(self, names, feeds, *rest):
            shapes.append(feeds["input_ids"].shape)
            return super().run(names, feeds, *rest)

    async def main():
        batcher = Batcher(Recording(TINY_ENCODER))
        unknown_token = [len(VOCABULARY)] * 40
        jobs = [batcher.submit(tokens) for tokens in [[1] * 20, unknown_token, *[[1, 2]] * 33, [1] * 32]]
        worker = asyncio.create_task(batcher.serve())
        results = await asyncio.gather(*jobs, return_exceptions=True)
        worker.cancel()
        return [isinstance(result, Exception) for result in results]

    assert asyncio.run(main()) == [False, True] + [False] * 34
    assert shapes == [(2, 32), (1, 48), (LARGEST_BATCH, 16), (1, 16)]
