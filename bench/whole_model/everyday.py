"""Files as users' tools leave them, beside ONNX Runtime: encoders, a transcriber and two voices."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.whole_model.engines import BLOCQ, ORT, ORT_PLUGIN, Call, Engine, Feeds, open_onnxruntime, timed
from bench.whole_model.report import means_table, results_table
from bench.whole_model.settings import Columns, Settings, side_by_side
from bench.whole_model.workloads import Workload, exact_output, model_file, real_model
from tools.models.catalog import NETWORKS, TRANSCRIBER
from tools.models.speech import SAMPLE_RATES, SPEECH_MODELS, spectrogram, speech_feeds, speech_file
from tools.project import MODELS

EVERYDAY_MODELS = [*(n.name for n in NETWORKS.values() if n.runtime_forms), TRANSCRIBER.name, *SPEECH_MODELS]
# Whisper's prompt names the task and the language.
PROMPT = 4
PHONEMES = {"piper": 40, "kokoro": 12}
# Makes a call of a session with ONNX Runtime's interface.
Use = Callable[[Any, Feeds], Call]


@dataclass(frozen=True)
class Case:
    name: str
    workload: Workload
    use: Use

    def columns(self, *engines: Engine) -> Columns:
        using = [replace(engine, load=partial(load, engine.name, self.use)) for engine in engines]
        return side_by_side(self.workload, *using)


def load(engine: str, use: Use, package: Any, model: Path, feeds: Feeds, threads: int) -> Call:
    if engine == BLOCQ.name:
        return use(package.Session(model, threads=threads), feeds)
    mode = "plugin" if engine == ORT_PLUGIN.name else "default"
    return use(open_onnxruntime(package, model, threads, mode), feeds)


def run_once(session: Any, feeds: Feeds) -> Call:
    return timed(lambda: session.run(None, feeds)[0])


@dataclass(frozen=True)
class Prompt(Workload):
    def feeds(self) -> Feeds:
        feeds = super().feeds()
        return feeds | {"input_ids": feeds["input_ids"][:, :PROMPT]}


def transcribe(session: Any, feeds: Feeds) -> Call:
    """Times a token of the text after the prompt, with the cache fed back. Returns the logits of both."""
    pasts = [value.name.replace("present", "past_key_values") for value in session.get_outputs()[1:]]
    prompt, *presents = session.run(None, feeds | {"input_ids": feeds["input_ids"][:, :PROMPT]})
    tokens = feeds["input_ids"][0, PROMPT:]

    def call() -> tuple[float, NDArray[Any]]:
        given = feeds | dict(zip(pasts, presents, strict=True)) | {"use_cache_branch": np.array([True])}
        rows, start = [prompt], time.perf_counter()
        for token in tokens:
            logits, *cache = session.run(None, given | {"input_ids": np.array([[token]])})
            given |= {name: array for name, array in zip(pasts, cache, strict=True) if array.size}
            rows.append(logits)
        return (time.perf_counter() - start) / len(tokens), np.concatenate(rows, 1)

    return call


@dataclass(frozen=True)
class Sentence(Workload):
    voice: str = ""

    def feeds(self) -> Feeds:
        return speech_feeds(self.voice, PHONEMES[self.voice])

    def error(self, output: NDArray[Any]) -> float:
        if self.model == self.reference:
            return super().error(output)
        actual, expected = spectrogram(output), spectrogram(exact_output(self.reference, self))
        return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def speak(voice: str, session: Any, feeds: Feeds) -> Call:
    """Times a second of sound, of a new sentence in each call. What is checked is the sentence of `feeds`."""
    checked, seeds = session.run(None, feeds)[0], itertools.count(1)

    def call() -> tuple[float, NDArray[Any]]:
        seed = next(seeds)
        sentence = speech_feeds(voice, PHONEMES[voice] + seed % 9 - 4, seed)
        seconds, sound = run_once(session, sentence)()
        assert sound is not None
        return seconds * SAMPLE_RATES[voice] / sound.size, checked

    return call


def cases_of(name: str) -> Iterator[Case]:
    if name in SPEECH_MODELS:
        form = "dynamic" if "dynamic" in SPEECH_MODELS[name][1] else "float"
        model = model_file(speech_file(name, form), name)
        sentence = Sentence(model, speech_file(name, "float"), model, voice=name)
        yield Case(f"{name}.{form}, a second of sound", sentence, partial(speak, name))
    elif name == TRANSCRIBER.name:
        files = (
            model_file(TRANSCRIBER.file("dynamic"), name),
            TRANSCRIBER.file("float"),
            MODELS / TRANSCRIBER.inputs,
        )
        yield Case(f"{name}.dynamic, prompt", Prompt(*files), run_once)
        yield Case(f"{name}.dynamic, token", Workload(*files), transcribe)
    elif name in NETWORKS:
        for form in NETWORKS[name].runtime_forms:
            yield Case(f"{name}.{form}", real_model(name, form), run_once)


def everyday(settings: Settings) -> Iterator[str]:
    """Encoders in ONNX Runtime's own forms, Whisper's merged decoder and two voices."""
    rows = [
        row
        for name in settings.models
        for case in cases_of(name)
        for row in settings.measure({case.name: case.columns(BLOCQ, ORT)})
    ]
    yield results_table(rows)
    yield means_table(rows, {f"speed over {ORT.name}": lambda row: row.ratio(ORT.name, BLOCQ.name)})
