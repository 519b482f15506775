"""A playbook in a LangGraph store, and the paper's memory, whose store stays empty."""

from langchain_core.embeddings import Embeddings
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from reflexion_graph.memory.backends.langgraph import StoreBackend
from reflexion_graph.memory.brief import Limits
from reflexion_graph.memory.embedder import embedder_for
from reflexion_graph.memory.picking import MAX_RULES, MIN_SIMILARITY
from reflexion_graph.memory.playbook import Names, Playbook

_EMPTY = InMemoryStore()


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
