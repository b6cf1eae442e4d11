"""Serves sentence embeddings with FastAPI. All requests share one session, and are batched by length.

curl http://127.0.0.1:8000/embed --json '{"texts": ["A cat sits on a mat."]}'
"""

import argparse
import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import uvicorn
from fastapi import Body, FastAPI, HTTPException
from numpy.typing import NDArray
from tokenizers import Tokenizer

import blocq

# Texts are padded to a multiple of this: little work is wasted, and there are few shapes to plan for.
LENGTH_STEP = 16
LONGEST_TEXT = 256
LARGEST_BATCH = 32


@dataclass
class Job:
    tokens: list[int]
    embedding: asyncio.Future[list[float]]

    @property
    def padded_length(self) -> int:
        return -(-len(self.tokens) // LENGTH_STEP) * LENGTH_STEP


class Batcher:
    """Runs one batch at a time. What arrives meanwhile forms the next ones, so a lone text never waits."""

    def __init__(self, session: blocq.Session) -> None:
        self.session = session
        self.waiting: list[Job] = []
        self.has_work = asyncio.Event()

    def submit(self, tokens: list[int]) -> asyncio.Future[list[float]]:
        job = Job(tokens, asyncio.get_running_loop().create_future())
        self.waiting.append(job)
        self.has_work.set()
        return job.embedding

    def take_batch(self) -> list[Job]:
        """The oldest job, with others of its length."""
        length = self.waiting[0].padded_length
        batch: list[Job] = []
        rest: list[Job] = []
        for job in self.waiting:
            (batch if job.padded_length == length and len(batch) < LARGEST_BATCH else rest).append(job)
        self.waiting = rest
        if not rest:
            self.has_work.clear()
        return batch

    async def embed(self, batch: list[Job]) -> NDArray[np.float32]:
        ids = np.zeros((len(batch), batch[0].padded_length), np.int64)
        mask = np.zeros_like(ids)
        for row, job in enumerate(batch):
            ids[row, : len(job.tokens)] = job.tokens
            mask[row, : len(job.tokens)] = 1
        feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        (states,) = await self.session.run_async(["last_hidden_state"], feeds)
        # MiniLM's embedding is the mean over the real tokens, scaled to length 1.
        sums = states.sum(axis=1, where=mask[..., None] == 1)
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))

    async def serve(self) -> None:
        while await self.has_work.wait():
            batch = self.take_batch()
            try:
                for job, row in zip(batch, await self.embed(batch), strict=True):
                    if not job.embedding.done():
                        job.embedding.set_result(row.tolist())
            except Exception as error:
                # Only this batch's requests fail. The session stays usable.
                for job in batch:
                    if not job.embedding.done():
                        job.embedding.set_exception(HTTPException(500, str(error)))


def make_app(session: blocq.Session, tokenizer: Tokenizer) -> FastAPI:
    tokenizer.no_padding()
    tokenizer.enable_truncation(LONGEST_TEXT)
    batcher = Batcher(session)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        worker = asyncio.create_task(batcher.serve())
        yield
        worker.cancel()

    app = FastAPI(lifespan=lifespan)

    @app.post("/embed")
    async def embed(texts: Annotated[list[str], Body(embed=True)]) -> dict[str, list[list[float]]]:
        # JSON can hold half a surrogate pair, which the tokenizer can't.
        texts = [text.encode(errors="replace").decode() for text in texts]
        encodings = await asyncio.to_thread(tokenizer.encode_batch, texts)
        return {"embeddings": await asyncio.gather(*(batcher.submit(each.ids) for each in encodings))}

    return app


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="all-MiniLM-L6-v2, as ONNX or compiled")
    parser.add_argument("tokenizer", type=Path, help="its tokenizer.json")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    if not arguments.tokenizer.is_file():
        parser.error(f"there is no file {arguments.tokenizer}")
    try:
        session = blocq.Session(arguments.model)
    except blocq.Error as error:
        parser.error(str(error))
    app = make_app(session, Tokenizer.from_file(str(arguments.tokenizer)))
    uvicorn.run(app, host=arguments.host, port=arguments.port)


if __name__ == "__main__":
    main()
