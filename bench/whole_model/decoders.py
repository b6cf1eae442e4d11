"""How each engine runs a decoder over a text, and a workload that feeds it piece by piece.

Every engine is fed the text's own tokens, so all do the same work and their logits can be compared.
"""

import ctypes
import importlib
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.whole_model import engines
from bench.whole_model.engines import Call, Engine, Feeds
from bench.whole_model.workloads import Workload
from tools.models.catalog import DECODER, DECODER_TOKENS, decoder_file
from tools.project import ENVIRONMENTS, DevError

Array = NDArray[Any]
# Takes the tokens from a position on, where 0 starts anew, and returns the logits of all or of the last.
Decode = Callable[[Array, int], Array]
PEER_PACKAGES = "generation"
LONGEST_CONTEXT = 768


def feeds_at(names: list[str], tokens: Array, start: int) -> Feeds:
    end = start + len(tokens)
    feeds = {
        "input_ids": tokens[None],
        "attention_mask": np.ones((1, end), np.int64),
        "position_ids": np.arange(start, end)[None],
    }
    return {name: feeds[name] for name in names if name in feeds}


def empty_cache(names: list[str]) -> Feeds:
    config = json.loads(decoder_file("genai").with_name("genai_config.json").read_text())["model"]["decoder"]
    empty = np.zeros((1, config["num_key_value_heads"], 0, config["head_size"]), np.float32)
    return {name: empty for name in names if name.startswith("past")}


def feeding_back(session: Any) -> Decode:
    """For a session with ONNX Runtime's interface."""
    names = [value.name for value in session.get_inputs()]
    pasts = [value.name.replace("present", "past_key_values") for value in session.get_outputs()[1:]]
    empty = empty_cache(names)
    cache = dict(empty)

    def decode(tokens: Array, start: int) -> Array:
        logits, *presents = session.run(None, feeds_at(names, tokens, start) | (cache if start else empty))
        cache.update(zip(pasts, presents, strict=True))
        return np.asarray(logits[0])

    return decode


def open_blocq(blocq: Any, model: Path, threads: int, fast: bool = False) -> Decode:
    return feeding_back(blocq.Session(model, threads=threads, precision="fast" if fast else "strict"))


def open_state(blocq: Any, model: Path, threads: int) -> Decode:
    session = blocq.Session(model, threads=threads)
    state, names = session.new_state(), [value.name for value in session.get_inputs()]

    def decode(tokens: Array, start: int) -> Array:
        if start == 0:
            state.reset()
        return np.asarray(state.run(["logits"], feeds_at(names, tokens, start))[0][0])

    return decode


def open_onnxruntime(ort: Any, model: Path, threads: int, mode: str = "default") -> Decode:
    return feeding_back(engines.open_onnxruntime(ort, model, threads, mode))


def open_openvino(openvino: Any, model: Path, threads: int) -> Decode:
    """For prompts alone, which it runs fastest with fixed shapes."""
    core, requests = openvino.Core(), {}
    network = core.read_model(model)
    names = [value.any_name for value in network.inputs]
    empty = empty_cache(names)
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        # This rules out bfloat16. With VNNI, it still rounds the inputs of 4-bit layers to 8 bits.
        "INFERENCE_PRECISION_HINT": "f32",
    }

    def decode(tokens: Array, start: int) -> Array:
        feeds = feeds_at(names, tokens, start) | empty
        if len(tokens) not in requests:
            network.reshape({name: list(array.shape) for name, array in feeds.items()})
            requests[len(tokens)] = core.compile_model(network, "CPU", settings).create_infer_request()
        return np.asarray(requests[len(tokens)].infer(feeds, share_inputs=True, share_outputs=True)[0][0])

    return decode


def import_peer(name: str) -> Any:
    """The packages that it shares with the development environment come from there."""
    sys.path.append(str(ENVIRONMENTS / PEER_PACKAGES))
    return importlib.import_module(name)


def open_genai(_package: Any, model: Path, threads: int, with_plugin: bool = False) -> Decode:
    genai = import_peer("onnxruntime_genai")
    genai.disable_telemetry_events()
    config = genai.Config(str(model.parent))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    if with_plugin:
        plugin = importlib.import_module("onnxruntime_ep_blocq")
        genai.register_execution_provider_library(plugin.get_ep_name(), plugin.get_library_path())
        config.append_provider(plugin.get_ep_name())
        config.set_provider_option(plugin.get_ep_name(), "threads", str(threads))
    loaded = genai.Model(config)
    parameters = genai.GeneratorParams(loaded)
    parameters.set_search_options(max_length=LONGEST_CONTEXT)
    generator = genai.Generator(loaded, parameters)

    def decode(tokens: Array, start: int) -> Array:
        if start == 0:
            generator.rewind_to(0)
        generator.append_tokens(tokens.astype(np.int32))
        return np.asarray(generator.get_logits()[0])

    return decode


def open_llama(_package: Any, model: Path, threads: int, flash_attention: bool) -> Decode:
    llama = import_peer("llama_cpp")
    llama._logger.set_verbose(False)
    llama.llama_backend_init()
    loaded = llama.llama_model_load_from_file(bytes(model), llama.llama_model_default_params())
    parameters = llama.llama_context_default_params()
    parameters.n_ctx, parameters.flash_attn_type = LONGEST_CONTEXT, int(flash_attention)
    parameters.n_threads = parameters.n_threads_batch = threads
    context = llama.llama_init_from_model(loaded, parameters)
    vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(loaded))

    def decode(tokens: Array, start: int) -> Array:
        if start == 0:
            llama.llama_memory_clear(llama.llama_get_memory(context), True)
        numbers = (ctypes.c_int32 * len(tokens))(*tokens)
        if llama.llama_decode(context, llama.llama_batch_get_one(numbers, len(tokens))) != 0:
            raise RuntimeError("llama_decode failed")
        return np.ctypeslib.as_array(llama.llama_get_logits_ith(context, -1), (1, vocabulary))

    return decode


@dataclass(frozen=True)
class Passage(Workload):
    """After a prompt that is not timed, each call takes the next `calls_at_once` steps of `step` tokens.

    It starts again once the text's first `end` tokens are through.
    """

    prompt: int = 0
    step: int = 1
    calls_at_once: int = 1
    end: int = 0

    def feeds(self) -> Feeds:
        sizes = np.array([self.prompt, self.step, self.calls_at_once])
        return {"tokens": np.load(self.inputs)[: self.end], "sizes": sizes}


def passage(form: str, **sizes: int) -> Passage:
    if not decoder_file(form).exists():
        raise DevError(f"{decoder_file(form).name} is missing from models/: run ./dev models {DECODER}")
    return Passage(decoder_file(form), decoder_file("float"), DECODER_TOKENS, **sizes)


def load(open_decoder: Callable[..., Decode], package: Any, model: Path, feeds: Feeds, threads: int) -> Call:
    """A call returns the seconds of one step, and its last token's position followed by its logits."""
    decode, tokens = open_decoder(package, model, threads), feeds["tokens"]
    prompt, step, count = feeds["sizes"]
    position = len(tokens)

    def call() -> tuple[float, Array]:
        nonlocal position
        if position + step * count > len(tokens):
            position = prompt
            if prompt:
                decode(tokens[:prompt], 0)
        start = time.perf_counter()
        for _ in range(count):
            logits = decode(tokens[position : position + step], position)
            position += step
        return (time.perf_counter() - start) / count, np.append(np.float32(position - 1), logits[-1])

    return call


def engine(name: str, package: str, open_decoder: Callable[..., Decode], **options: bool | str) -> Engine:
    return Engine(
        name, package, partial(load, partial(open_decoder, **options)), must_be_right="Blocq" in name
    )


BLOCQ = engine("Blocq", "blocq", open_blocq)
BLOCQ_FAST = engine("Blocq, fast", "blocq", open_blocq, fast=True)
STATE = engine("Blocq's state", "blocq", open_state)
ORT = engine("ONNX Runtime", "onnxruntime", open_onnxruntime)
ORT_PLUGIN = engine(engines.ORT_PLUGIN.name, "onnxruntime", open_onnxruntime, mode="plugin")
OPENVINO = engine("OpenVINO", "openvino", open_openvino)
GENAI = engine("genai", "numpy", open_genai)
GENAI_PLUGIN = engine("genai with Blocq", "numpy", open_genai, with_plugin=True)
LLAMA = engine("llama.cpp", "numpy", open_llama, flash_attention=False)
LLAMA_FLASH = engine("llama.cpp, flash attention", "numpy", open_llama, flash_attention=True)
