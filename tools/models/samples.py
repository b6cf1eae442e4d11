"""The inputs on which the models are calibrated and timed."""

from collections.abc import Callable

import numpy as np
import transformers
from huggingface_hub import hf_hub_download
from tokenizers import BertWordPieceTokenizer, Tokenizer

from tools.models import photos
from tools.models.networks import MINILM, TRANSFORMERS
from tools.models.quantize import INPUT, Samples
from tools.project import ROOT

TEXT = ROOT / "LICENSE"
TOKENS = 128
PASSAGES = 8


def minilm_tokens() -> Samples:
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_truncation(TOKENS)
    ids = np.array([tokenizer.encode(TEXT.read_text()).ids], dtype=np.int64)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def distilbert_passages() -> Samples:
    tokenizer = BertWordPieceTokenizer(hf_hub_download(TRANSFORMERS["distilbert"], "vocab.txt"))
    tokenizer.enable_truncation(TOKENS)
    words = TEXT.read_text().split()
    # A word is at least one token, so each passage fills its row.
    passages = [" ".join(words[n * TOKENS : (n + 1) * TOKENS]) for n in range(PASSAGES)]
    ids = np.array([tokenizer.encode(passage).ids for passage in passages], dtype=np.int64)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def whisper_sound() -> Samples:
    """The spectrogram of a made-up voice: harmonics of a gliding pitch, in syllables, over faint noise."""
    extract = transformers.WhisperFeatureExtractor()
    time = np.arange(extract.n_samples) / extract.sampling_rate
    phase = 2 * np.pi * np.cumsum(140 + 40 * np.sin(3 * time)) / extract.sampling_rate
    voice = sum(np.sin(n * phase) * np.cos(n * time) ** 2 / n for n in range(1, 25))
    sound = 0.1 * voice * np.sin(11 * time) ** 2 + np.random.default_rng(0).normal(0, 1e-3, len(time))
    features = extract(sound, sampling_rate=extract.sampling_rate, return_tensors="np").input_features
    return {INPUT: features.astype(np.float32)}


# By the name of the file that holds them.
MAKERS: dict[str, Callable[[], Samples]] = {
    "photos.npz": lambda: {INPUT: photos.for_classifiers()},
    "photos_640.npz": lambda: {INPUT: photos.for_detectors(640)},
    "tokens.npz": minilm_tokens,
    "passages.npz": distilbert_passages,
    "sound.npz": whisper_sound,
}
