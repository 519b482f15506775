"""Turning texts into vectors, once each, with any LangChain `Embeddings`."""

import threading
from collections.abc import Sequence
from weakref import WeakValueDictionary

import numpy as np
from cachetools import LRUCache
from langchain_core.embeddings import Embeddings
from numpy.typing import NDArray

from reflexion_graph.core.text import encodable
from reflexion_graph.memory.errors import EmbedderError
from reflexion_graph.memory.minilm import MiniLM

Vector = NDArray[np.float32]

# Stores hold the vector of this sentence, so it can never change.
_PROBE = "Try the task, judge the attempt, and write down why it failed."
_SAME_EMBEDDER = 0.98
_MAX_CHARACTERS = 2_000
_CACHED_VECTORS = 4_096

_in_use: "WeakValueDictionary[int, Embedder]" = WeakValueDictionary()


class Embedder:
    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings
        self._cache = LRUCache[str, Vector](_CACHED_VECTORS)
        self._lock = threading.Lock()

    @property
    def name(self) -> str:
        kind = type(self._embeddings).__name__
        for attribute in ("model_name", "model"):
            if isinstance(model := getattr(self._embeddings, attribute, None), str):
                return f"{kind}({model})"
        return kind

    def fingerprint(self) -> Vector:
        """Tells embedders apart by what they do, since two of one class and size can differ in all else."""
        return np.asarray(self.embed([_PROBE])[0])

    def check(self, name: str, fingerprint: Vector) -> None:
        """Raise unless this is the embedder that made a namespace's vectors."""
        ours = self.fingerprint()
        if ours.shape != fingerprint.shape or float(ours @ fingerprint) < _SAME_EMBEDDER:
            raise EmbedderError(
                f"These lessons were embedded by {name}, whose vectors differ from those of "
                f"this {self.name}. Use the same embedder, or move the lessons: export them, "
                "then import them into a new folder or namespace with the new embedder."
            )

    def known_lengths(self, texts: Sequence[str]) -> list[float]:
        """How many of each text's characters the model can read. One that the user chose is trusted."""
        if isinstance(self._embeddings, MiniLM):
            return [len(text) * self._embeddings.known_share(text) for text in texts]
        return [len(text) for text in texts]

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A unit vector for each text, as rows. Those that are not cached cost one request together."""
        texts = [encodable(shortened(text)) for text in texts]
        with self._lock:
            found = {text: self._cache[text] for text in texts if text in self._cache}
        if missing := [text for text in dict.fromkeys(texts) if text not in found]:
            found.update(zip(missing, self._ask(missing), strict=True))
            with self._lock:
                self._cache.update(found)
        return np.array([found[text] for text in texts], dtype=np.float32)

    def _ask(self, texts: list[str]) -> list[Vector]:
        try:
            vectors = np.array(self._embeddings.embed_documents(texts), dtype=np.float32)
        except Exception as error:
            raise EmbedderError(f"The embedder {self.name} failed: {error}") from error
        if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
            raise EmbedderError(f"The embedder {self.name} did not return one vector of numbers a text.")
        return [vector / (np.linalg.norm(vector) or np.float32(1)) for vector in vectors]


def shortened(text: str) -> str:
    """The start and the end of a long text, which is where people put their question."""
    if len(text) <= _MAX_CHARACTERS:
        return text
    half = _MAX_CHARACTERS // 2
    return f"{text[: half - 1]}\n{text[-half:]}"


DEFAULT_EMBEDDER = Embedder(MiniLM())
"""Loaded on first use, and shared by every memory in the process."""


def embedder_for(embeddings: Embeddings | None) -> Embedder:
    """The same one for the same `embeddings`, so that memories which share those also share their caches."""
    if embeddings is None:
        return DEFAULT_EMBEDDER
    # An embedder keeps its `embeddings` alive, so their id cannot be reused while it is listed.
    return _in_use.setdefault(id(embeddings), Embedder(embeddings))
