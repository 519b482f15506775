from functools import partial

import pytest
from langgraph.store.memory import InMemoryStore

from reflexion_graph.memory import ChromaMemory, StoreMemory
from tests.memory.parts import WORDS, chroma_server, free_port

FOLDER, SERVER = "folder", pytest.param("server", marks=pytest.mark.integration)


@pytest.fixture(scope="session")
def server_url(tmp_path_factory):
    with chroma_server(tmp_path_factory.mktemp("server"), free_port()) as url:
        yield url


@pytest.fixture
def postgres_store(postgres_url):
    from langgraph.store.postgres import PostgresStore

    with PostgresStore.from_conn_string(postgres_url.replace("+psycopg", "")) as store:
        store.setup()
        yield store


def chroma_place(request):
    if request.param == "folder":
        return str(request.getfixturevalue("tmp_path") / "memory")
    memory = ChromaMemory(url := request.getfixturevalue("server_url"))
    request.addfinalizer(lambda: [memory.forget_namespace(name) for name in memory.namespaces()])
    return url


@pytest.fixture(params=[FOLDER, SERVER])
def place(request):
    """The path or URL of an empty Chroma."""
    return chroma_place(request)


@pytest.fixture(params=[FOLDER, SERVER, "store", pytest.param("postgres", marks=pytest.mark.integration)])
def opened(request):
    """Opens a memory on one empty backend. A test that uses it runs on all four.

    Memories with different `embeddings` objects share no cache, as if they were in different processes.
    """
    if request.param == "postgres":
        return partial(StoreMemory, request.getfixturevalue("postgres_store"), embeddings=WORDS)
    if request.param == "store":
        return partial(StoreMemory, InMemoryStore(), embeddings=WORDS)
    return partial(ChromaMemory, chroma_place(request), embeddings=WORDS)


@pytest.fixture
def memory(opened):
    return opened()


@pytest.fixture
def quick():
    """For decisions that no backend has a part in."""
    return StoreMemory(InMemoryStore(), embeddings=WORDS)
