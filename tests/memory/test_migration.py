"""What version 0.1 stored opens whole."""

import copy
import io
import json
import shutil
from dataclasses import asdict

import pytest
from chromadb import Collection, PersistentClient

from reflexion_graph.memory import ChromaMemory, EmbedderError
from reflexion_graph.memory.backends.catalog import Catalog
from reflexion_graph.memory.minilm import MiniLM
from tests.memory.parts import LESSON, ROOT, RULE, TASK, BagOfWords, chroma_server, draft, free_port, texts

MINILM = MiniLM()
FIXTURES = ROOT / "tests/fixtures"


@pytest.fixture(params=["folder", pytest.param("server", marks=pytest.mark.integration)])
def stored(request, tmp_path):
    shutil.unpack_archive(FIXTURES / "memory-1.zip", folder := tmp_path / "stored")
    if request.param == "folder":
        yield folder
    else:
        with chroma_server(folder, free_port()) as url:
            yield url


def fresh():
    """The fixture's embedder, as a new object, so that nothing is cached from an earlier memory."""
    MINILM.embed_query("Loaded once, for all the copies.")
    return copy.copy(MINILM)


def assert_whole(memory):
    assert texts(memory.recall(TASK, task_id="new")) == [RULE]
    assert texts(memory.recall(TASK, task_id=TASK)) == [LESSON, "I forgot the empty text.", RULE]
    exported = map(json.loads, (FIXTURES / "lessons-1.jsonl").read_text("utf-8").splitlines())
    for lesson, line in zip(memory.lessons(), exported, strict=True):
        assert asdict(lesson) | {"format": 1, "events": line["events"]} == line | {"newer_than": None}


def collections(folder):
    with PersistentClient(shutil.copytree(folder, "seen", dirs_exist_ok=True)) as client:
        return {collection.name[:17] for collection in client.list_collections()}


def test_a_store_opens_whole_before_and_after_its_upgrade(stored):
    for frozen in (True, False, True):
        assert_whole(memory := ChromaMemory(stored, embeddings=fresh(), frozen=frozen))
    assert memory.namespaces() == ["Caf\xe9/2", "default"]
    assert texts(memory.rules(namespace="Caf\xe9/2")) == ["Quote prices in euros."]
    assert draft(ChromaMemory(stored, embeddings=fresh())).id == memory.lessons()[0].id


def test_a_frozen_memory_upgrades_nothing_and_a_forgotten_lesson_stays_forgotten():
    shutil.unpack_archive(FIXTURES / "memory-1.zip", "stored")
    assert_whole(ChromaMemory("stored", embeddings=fresh(), frozen=True))
    assert "reflexion-playboo" not in collections("stored")
    memory = ChromaMemory("stored", embeddings=fresh())
    memory.forget(memory.lessons()[0].id)
    memory.forget_namespace("Caf\xe9/2")
    assert LESSON not in texts(ChromaMemory("stored", embeddings=fresh()).lessons())
    assert collections("stored") == {"reflexion-playboo"}


def test_an_export_opens_whole():
    memory = ChromaMemory(embeddings=BagOfWords())
    assert [memory.import_lessons(FIXTURES / "lessons-1.jsonl") for _ in range(2)] == [4, 4]
    assert_whole(memory)


@pytest.mark.parametrize("steps", range(6))
def test_an_upgrade_that_dies_at_any_step_loses_and_doubles_nothing(stored, steps, monkeypatch):
    class Died(BaseException):
        pass

    done = []

    def dying(step):
        def patched(*arguments, **options):
            if len(done) == steps:
                raise Died
            done.append(step(*arguments, **options))

        return patched

    with monkeypatch.context() as patches:
        patches.setattr("reflexion_graph.memory.replica._ITEMS_PER_ENTRY", 5)
        patches.setattr("reflexion_graph.memory.backends.table._ROWS_PER_CALL", 3)
        patches.setattr(Collection, "add", dying(Collection.add))
        patches.setattr(Catalog, "drop", dying(Catalog.drop))
        with pytest.raises(Died):
            ChromaMemory(stored, embeddings=fresh()).recall(TASK)
    for _ in range(2):
        assert_whole(ChromaMemory(stored, embeddings=fresh()))


def test_another_embedder_cannot_claim_a_store_by_opening_it_first():
    shutil.unpack_archive(FIXTURES / "memory-1.zip", "stored")
    other = ChromaMemory("stored", embeddings=BagOfWords())
    draft(other, "This write upgrades the store.", task="Another task.")
    for memory in (other, ChromaMemory("stored", embeddings=BagOfWords())):
        with pytest.raises(EmbedderError, match="embedded by MiniLM"):
            memory.search(TASK)
    assert texts(ChromaMemory("stored").recall(TASK, task_id="new")) == [RULE]


def test_lessons_that_share_a_rule_keep_their_own_records():
    def line(task):
        events = {
            f"{kind}:{task * 15}{n}": n for n, kind in enumerate(["written", "promoted", *["failed"] * 3])
        }
        return json.dumps({"text": "A.", "rule": RULE, "task": task, "origin": "reflector", "events": events})

    memory = ChromaMemory(embeddings=BagOfWords())
    memory.import_lessons(io.StringIO(f"{line('a')}\n{line('b')}"))
    assert [(each.state, each.failures) for each in memory.lessons()] == [("promoted", 3)] * 2
