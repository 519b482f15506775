"""The default embedder: all-MiniLM-L6-v2 on ONNX Runtime, with no key and no PyTorch."""

import os
import threading
from typing import Any

import numpy as np
import regex
from cachetools import LRUCache, cached
from langchain_core.embeddings import Embeddings

from reflexion_graph.memory.errors import EmbedderError

_MAX_TOKENS = 256
_WORD = regex.compile(r"[\p{L}\p{M}]+")


class MiniLM(Embeddings):
    model_name = "Xenova/all-MiniLM-L6-v2"

    def __init__(self) -> None:
        self._loading = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        tokenizer, session = self._load()
        first = tokenizer.encode(text)
        pooled = np.zeros(1)
        # The model reads 256 tokens at a time, and what follows them must count too.
        for window in (first, *first.overflowing):
            ids = np.array([window.ids], dtype=np.int64)
            given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
            pooled = pooled + session.run(None, given)[0][0].sum(axis=0)
        return list(map(float, pooled / np.linalg.norm(pooled)))

    @cached(LRUCache(maxsize=4_096), lock=threading.Lock())
    def known_share(self, text: str) -> float:
        """The share of the letters that are in English words of the vocabulary.

        The model knows only English, and finds any two texts of another language alike.
        """
        tokenizer, _ = self._load()
        words = _WORD.findall(text.lower())
        known = [word for word in words if word.isascii() and tokenizer.token_to_id(word) is not None]
        return sum(map(len, known)) / sum(map(len, words)) if words else 1.0

    def _load(self) -> tuple[Any, Any]:
        with self._loading:
            if self._loaded is None:
                os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
                import onnxruntime  # type: ignore[import-untyped]
                from tokenizers import Tokenizer  # type: ignore[import-untyped, unused-ignore]

                tokenizer = Tokenizer.from_file(self._file("tokenizer.json"))
                tokenizer.enable_truncation(_MAX_TOKENS)
                tokenizer.no_padding()
                options = onnxruntime.SessionOptions()
                # Runs embed in parallel already, and idle pool threads would spin on their cores.
                options.intra_op_num_threads = 1
                model = self._file("onnx/model.onnx")
                session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
                self._loaded = tokenizer, session
            return self._loaded

    def _file(self, name: str) -> str:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        if isinstance(path := try_to_load_from_cache(self.model_name, name), str):
            return path
        try:
            return hf_hub_download(self.model_name, name)
        except Exception as error:
            raise EmbedderError(
                f"Could not download the embedder {self.model_name} from Hugging Face "
                f"({type(error).__name__}). It is fetched once, 90 MB: connect, or copy it into the "
                "Hugging Face cache, or give ChromaMemory other `embeddings`."
            ) from error
