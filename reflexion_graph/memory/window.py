"""The paper's memory."""

from langgraph.store.memory import InMemoryStore

from reflexion_graph.memory.store import StoreMemory

_EMPTY = InMemoryStore()


class WindowMemory(StoreMemory):
    """Keeps nothing past the run: the actor sees only the newest lessons of the run's own trials."""

    def __init__(self) -> None:
        super().__init__(_EMPTY, frozen=True)

    def __repr__(self) -> str:
        return "WindowMemory()"
