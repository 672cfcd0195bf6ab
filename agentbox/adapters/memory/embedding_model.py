"""A sentence embedding model in ONNX form, with mean pooling."""

import asyncio
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from numpy.typing import NDArray
from tokenizers import Tokenizer

from agentbox.errors import Unavailable

MAX_TOKENS = 256
MAX_CHARS = 16 * MAX_TOKENS


class Model:
    def __init__(self, name: str) -> None:
        self._tokenizer = Tokenizer.from_file(_file(name, "tokenizer.json"))
        self._tokenizer.enable_truncation(MAX_TOKENS)
        self._tokenizer.no_padding()
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(
            _file(name, "onnx/model.onnx"), options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [found.name for found in self._session.get_inputs()]

    def embed(self, text: str) -> NDArray[np.float32]:
        """A vector of length 1."""
        ids = np.array([self._tokenizer.encode(text[:MAX_CHARS]).ids], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        tokens = self._session.run(None, {name: feed[name] for name in self._inputs})[0][0]
        mean = tokens.mean(axis=0)
        return np.asarray(mean / np.linalg.norm(mean), dtype=np.float32)


class LazyModel:
    def __init__(self, name: str) -> None:
        self.name = name
        self.ready: Model | None = None
        self._loading: asyncio.Task[Model] | None = None

    async def loaded(self) -> Model:
        self._loading = self._loading or asyncio.create_task(asyncio.to_thread(Model, self.name))
        try:
            self.ready = await asyncio.shield(self._loading)
        except Exception as error:  # The three libraries share no class of error.
            self._loading = None
            raise Unavailable(
                f"Cannot load the embedding model {self.name}: {error!s:.300}. Check that "
                "harness.embedding_model has tokenizer.json and onnx/model.onnx."
            ) from None
        return self.ready


def _file(model: str, name: str) -> str:
    if model.startswith(("/", "~")):
        return str(Path(model).expanduser() / name)
    # Once it is here, ask nobody: an update would no longer fit the stored vectors.
    cached = try_to_load_from_cache(model, name)
    return cached if isinstance(cached, str) else hf_hub_download(model, name)
