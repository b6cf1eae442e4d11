"""Streams a chat answer from SmolLM2-Instruct, or from another decoder that knows the ChatML format."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import blocq

END_OF_TURN = "<|im_end|>"
# SmolLM2 was tuned with these words, and so small a model answers worse without them.
SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"


def turn(role: str, text: str) -> str:
    return f"<|im_start|>{role}\n{text}{END_OF_TURN}\n"


def generate(session: blocq.Session, prompt: list[int], most: int) -> Iterator[int]:
    """Yields the likeliest token each time. The state holds the cache, so a call takes only what is new."""
    state, names = session.new_state(), {value.name for value in session.get_inputs()}
    new, length = prompt, 0
    for _ in range(most):
        length += len(new)
        feeds = {
            "input_ids": np.array([new]),
            "attention_mask": np.ones((1, length), np.int64),
            "position_ids": np.arange(length - len(new), length)[None],
        }
        (logits,) = state.run(["logits"], {name: feeds[name] for name in feeds.keys() & names})
        new = [int(logits[0, -1].argmax())]
        yield new[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an .onnx or .blocq file")
    parser.add_argument("question")
    parser.add_argument("--tokenizer", type=Path, help="default: tokenizer.json beside the model")
    parser.add_argument("--tokens", type=int, default=256, help="the longest answer (default: 256)")
    arguments = parser.parse_args()
    path = arguments.tokenizer or arguments.model.with_name("tokenizer.json")
    if not path.is_file():
        parser.error(f"there is no {path}: name the model's tokenizer.json with --tokenizer")

    tokenizer, stream = Tokenizer.from_file(str(path)), DecodeStream(skip_special_tokens=True)
    prompt = turn("system", SYSTEM) + turn("user", arguments.question) + "<|im_start|>assistant\n"
    try:
        for token in generate(blocq.Session(arguments.model), tokenizer.encode(prompt).ids, arguments.tokens):
            if token == tokenizer.token_to_id(END_OF_TURN):
                break
            # A character may take several tokens, and comes with the last.
            print(stream.step(tokenizer, token) or "", end="", flush=True)
    except blocq.Error as error:
        sys.exit(f"error: {error}")
    print()


if __name__ == "__main__":
    main()
