import pytest
from langgraph.store.memory import InMemoryStore

from reflexion_graph.cli.lessons import options
from reflexion_graph.memory import StoreMemory


@pytest.fixture
def memory(monkeypatch):
    """It stands in for the default folder, which is slower. Tests without it use a real one."""
    memory, open_memory = StoreMemory(InMemoryStore()), options.open_memory

    def opened(place, namespace):
        if place != options.DEFAULT_MEMORY:
            return open_memory(place, namespace)
        return memory.with_namespace(namespace or "default")

    monkeypatch.setattr(options, "open_memory", opened)
    return memory
