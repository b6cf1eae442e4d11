"""Seeds for the operators that ONNX's test data lacks: the models that Blocq's own tests load."""

from collections import defaultdict
from pathlib import Path

import onnx
import pytest

import blocq

SUBJECTS = """attention block_weights bodies classical_operators decoder_operators half_models
    microsoft_attention microsoft_operators network_operators random_operators recurrent
    sequences sound_layers"""
MOST_OF_A_KIND = 6


def models(largest):
    """Runs those tests, and returns a few of their models for each set of operators."""
    by_operators = defaultdict(dict)
    load = blocq.Session.__init__

    def load_and_keep(session, model, *arguments, **options):
        load(session, model, *arguments, **options)
        if isinstance(model, bytes) and len(model) <= largest and b"BLOCQ" not in model[:8]:
            operators = frozenset(node.op_type for node in onnx.load_from_string(model).graph.node)
            by_operators[operators][model] = None

    folder = Path(__file__).resolve().parents[1] / "python"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocq.Session, "__init__", load_and_keep)
        assert pytest.main(["-q", *(str(folder / f"test_{name}.py") for name in SUBJECTS.split())]) == 0
    return [
        model
        for kind in map(list, by_operators.values())
        for model in kind[:: -(-len(kind) // MOST_OF_A_KIND)]
    ]
