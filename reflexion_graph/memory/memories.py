"""The memories to choose from: in Chroma, in a LangGraph store, or the paper's, which keeps nothing."""

import os
from collections.abc import Mapping

from langchain_core.embeddings import Embeddings
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from reflexion_graph.memory.backends.chroma import ChromaBackend
from reflexion_graph.memory.backends.langgraph import StoreBackend
from reflexion_graph.memory.brief import Limits
from reflexion_graph.memory.embedder import embedder_for
from reflexion_graph.memory.picking import MAX_RULES, MIN_SIMILARITY
from reflexion_graph.memory.playbook import Names, Playbook

_EMPTY = InMemoryStore()


class ChromaMemory(Playbook):
    """The default long-term memory. It opens on first use, and threads and processes may share it.

    Args:
        path: A folder, or the URL of a Chroma server.
        namespace: A name, or several from the general to the particular. With `None`, every call names one.
        embeddings: What finds the rules for a message. The default is MiniLM, in process.
        frozen: Recall, but write nothing.
        min_similarity: The score that a rule must reach to be picked.
        max_rules: The most picks. With `None`, only `rule_tokens` limits them.
        policy_tokens: The budget for the policy, besides pinned rules and those tied to the agent's tools.
        rule_tokens: The budget for the notes.
        headers: Sent to the server with each request.
        timeout: Seconds to wait for the server, or for another process that holds the folder.
        review: By default, a rule that a model learns from a user waits for a person before it serves others.
            With `True` every rule that a model writes waits, and with `False` none does.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] = ".reflexion",
        *,
        namespace: Names = "default",
        embeddings: Embeddings | None = None,
        frozen: bool = False,
        min_similarity: float = MIN_SIMILARITY,
        max_rules: int | None = MAX_RULES,
        policy_tokens: int = 4_000,
        rule_tokens: int = 1_000,
        headers: Mapping[str, str] | None = None,
        timeout: float = 30,
        review: bool | None = None,
    ) -> None:
        super().__init__(
            ChromaBackend.at(path, headers, timeout),
            namespace=namespace,
            embedder=embedder_for(embeddings),
            limits=Limits(policy_tokens, rule_tokens, max_rules, min_similarity),
            frozen=frozen,
            review=review,
        )


class StoreMemory(Playbook):
    """Long-term memory in any LangGraph store, such as `PostgresStore`, with or without an index.

    It writes only under the store's namespace `("reflexion",)`. The other arguments are `ChromaMemory`'s.
    """

    def __init__(
        self,
        store: BaseStore,
        *,
        namespace: Names = "default",
        embeddings: Embeddings | None = None,
        frozen: bool = False,
        min_similarity: float = MIN_SIMILARITY,
        max_rules: int | None = MAX_RULES,
        policy_tokens: int = 4_000,
        rule_tokens: int = 1_000,
        timeout: float = 30,
        review: bool | None = None,
    ) -> None:
        if not isinstance(store, BaseStore):
            raise TypeError(
                f"`store` must be a LangGraph store, not {type(store).__name__}. "
                "`from_conn_string` returns a context manager: enter it first."
            )
        super().__init__(
            StoreBackend(store, timeout),
            namespace=namespace,
            embedder=embedder_for(embeddings),
            limits=Limits(policy_tokens, rule_tokens, max_rules, min_similarity),
            frozen=frozen,
            review=review,
        )


class WindowMemory(StoreMemory):
    """Keeps nothing past the run: the actor sees only the newest lessons of the run's own trials."""

    def __init__(self) -> None:
        super().__init__(_EMPTY, frozen=True)

    def __repr__(self) -> str:
        return "WindowMemory()"
