"""SmolLM2-135M-Instruct, as onnxruntime-genai's builder and optimum export it, and for llama.cpp."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import gguf
import numpy as np
import onnx
import transformers
from huggingface_hub import snapshot_download
from onnxruntime.quantization import QuantFormat
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from tools.environment import MODEL_TOOLS, fetch_packages
from tools.models.catalog import DECODER, DECODER_TOKENS, decoder_file
from tools.models.networks import record_source
from tools.models.quantize import quantize_dynamic, written_whole
from tools.models.samples import TEXT

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"
BLOCK = 32


def download() -> str:
    record_source(DECODER, SOURCE)
    folder: str = snapshot_download(SOURCE, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    return folder


def run_module(module: str, *arguments: str | Path, packages: Path | None = None) -> None:
    variables = os.environ | ({"PYTHONPATH": str(packages)} if packages else {})
    subprocess.run([sys.executable, "-m", module, *arguments], check=True, stdout=sys.stderr, env=variables)


def write_tokens(path: Path) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(download())
    with written_whole(path) as scratch:
        np.save(scratch, np.array(tokenizer(TEXT.read_text()).input_ids, dtype=np.int64))


def build_with_genai(path: Path) -> None:
    """Writes the whole folder of `path`, with the tokenizer and genai's configuration."""
    with written_whole(path.parent) as scratch:
        places = ["-i", download(), "-o", str(scratch), "-c", str(scratch.with_name("cache"))]
        packages = fetch_packages("builder", MODEL_TOOLS)
        run_module("onnxruntime_genai.models.builder", *places, "-p", "int4", "-e", "cpu", packages=packages)


def export_with_optimum(path: Path) -> None:
    with written_whole(path) as scratch:
        folder = scratch.with_name("export")
        run_module("optimum.exporters.onnx", "-m", download(), "--task", "text-generation-with-past", folder)
        onnx.save(onnx.load(folder / "model.onnx"), scratch)


def quantize_in_blocks(path: Path, form: QuantFormat, accuracy_level: int | None = None) -> None:
    quantizer = MatMulNBitsQuantizer(
        onnx.load(decoder_file("float")),
        block_size=BLOCK,
        is_symmetric=True,
        accuracy_level=accuracy_level,
        quant_format=form,
    )
    quantizer.process()
    with written_whole(path) as scratch:
        onnx.save(quantizer.model.model, scratch)


def write_gguf(path: Path) -> None:
    """Every matrix is Q4_0. There is no tokenizer, since the benchmark feeds token numbers."""
    model = transformers.AutoModelForCausalLM.from_pretrained(download(), dtype="float32")
    config = model.config
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    with written_whole(path) as scratch:
        writer = gguf.GGUFWriter(scratch, "llama")
        writer.add_block_count(config.num_hidden_layers)
        writer.add_context_length(config.max_position_embeddings)
        writer.add_embedding_length(config.hidden_size)
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count(config.num_attention_heads)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_freq_base(config.rope_theta)
        writer.add_vocab_size(config.vocab_size)
        writer.add_tokenizer_model("none")
        for name, parameter in model.named_parameters():
            values = parameter.detach().numpy()
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                # llama.cpp rotates neighbouring features, where transformers pairs a head's two halves.
                halves = values.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
                values = halves.swapaxes(1, 2).reshape(values.shape)
            kind = gguf.GGMLQuantizationType.Q4_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
            stored_name = names.get_name(name, try_suffixes=[".weight"])
            writer.add_tensor(stored_name, gguf.quantize(values, kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


# In an order in which each finds the files that it reads.
WRITERS: dict[Path, Callable[[Path], None]] = {
    DECODER_TOKENS: write_tokens,
    decoder_file("genai"): build_with_genai,
    decoder_file("float"): export_with_optimum,
    decoder_file("nbits"): lambda path: quantize_in_blocks(path, QuantFormat.QOperator, accuracy_level=4),
    decoder_file("qdq"): lambda path: quantize_in_blocks(path, QuantFormat.QDQ),
    decoder_file("dynamic"): lambda path: quantize_dynamic(decoder_file("float"), path),
    decoder_file("gguf"): write_gguf,
}
