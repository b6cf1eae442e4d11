"""A real sentence encoder against ONNX Runtime's exact mode."""

import numpy as np
import pytest
from helpers import real_model
from peer import exact_peer

import blocq


def embeddings(session, feeds):
    """One unit vector per sentence: the mean of its tokens."""
    pooled = (session.run(None, feeds)[0] * feeds["attention_mask"][..., None]).sum(axis=1, dtype=np.float64)
    return pooled / np.linalg.norm(pooled, axis=1, keepdims=True)


def sentences(batch, length):
    """Pieces of real text, each padded more than the one before."""
    text = np.load(real_model("tokens.npz"))["input_ids"][0]
    ids = np.stack([np.roll(text, -7 * row)[:length] for row in range(batch)])
    mask = (np.arange(length) < length - np.arange(batch)[:, None]).astype(np.int64)
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


@pytest.mark.full
@pytest.mark.parametrize("offload", [True, False], ids=["offload", "fallback"])
@pytest.mark.parametrize(("form", "least_cosine"), [("float", 0.9999), ("dynamic", 0.99)])
def test_embeddings_match_at_several_sizes_in_one_session(form, least_cosine, offload):
    path = real_model(f"minilm.{form}.onnx")
    peer = exact_peer(path)
    session = blocq.Session(path, offload=offload)

    for batch, length in [(1, 128), (3, 17), (8, 32), (1, 5), (1, 128)]:
        feeds = sentences(batch, length)
        cosines = (embeddings(session, feeds) * embeddings(peer, feeds)).sum(axis=1)
        print(f"{batch} x {length}: least cosine {cosines.min():.6f}")
        assert cosines.min() >= least_cosine, (batch, length)
