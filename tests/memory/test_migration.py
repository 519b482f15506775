"""What earlier releases stored opens whole."""

import copy
import json
import shutil
from pathlib import Path

import pytest
from chromadb import PersistentClient
from langgraph.store.memory import InMemoryStore

from reflexion_graph.memory import ChromaMemory, EmbedderError, StoreMemory
from reflexion_graph.memory.backends.folder import Folder
from reflexion_graph.memory.backends.langgraph import StoreBackend
from reflexion_graph.memory.minilm import MiniLM
from reflexion_graph.memory.opening import LOGS
from reflexion_graph.memory.records import digest
from tests.memory.parts import (
    LESSON,
    ROOT,
    RULE,
    TASK,
    BagOfWords,
    chroma_server,
    free_port,
    late,
    python,
    states,
    texts,
)

MINILM = MiniLM()
FIXTURES = ROOT / "tests/fixtures"
RELEASED = json.loads((FIXTURES / "expected-2.json").read_text("utf-8"))
LOG = digest("namespace", "support") + digest("support")
FIELDS = ("text", "state", "origin", "pinned", "passes", "failures", "repeats", "batch")
KILLED = """
import os, signal
from chromadb import Collection
from chromadb.api.client import Client

writes = iter(range(int(sys.argv[3]), -1, -1))
def killing(write):
    return lambda *given, **named: write(*given, **named) if next(writes) else os.kill(os.getpid(), 9)
Collection.upsert, Collection.delete = killing(Collection.upsert), killing(Collection.delete)
Client.delete_collection = killing(Client.delete_collection)
ChromaMemory(sys.argv[1], namespace=sys.argv[2]).brief("Hello")
"""


@pytest.fixture(params=["folder", pytest.param("server", marks=pytest.mark.integration)])
def unpacked(request, tmp_path):
    def unpack(version):
        shutil.unpack_archive(FIXTURES / f"memory-{version}.zip", folder := tmp_path / "stored")
        if request.param == "folder":
            return folder
        server = chroma_server(folder, free_port())
        request.addfinalizer(lambda: server.__exit__(None, None, None))
        return server.__enter__()

    return unpack


def fresh():
    """The fixtures' embedder, as a new object, so that nothing is cached from an earlier memory."""
    MINILM.embed_query("Loaded once, for all the copies.")
    return copy.copy(MINILM)


def filled(store):
    for item in json.loads((FIXTURES / "store-2.json").read_text("utf-8")):
        store.put(tuple(item["namespace"]), item["key"], item["value"])
    return store


def assert_whole_1(memory):
    assert states(memory) == {
        RULE: "promoted",
        "Compare only the first and last letters.": "retired",
        "Give oven temperatures in °C.": "promoted",
    }
    lines = map(json.loads, (FIXTURES / "lessons-1.jsonl").read_text("utf-8").splitlines())
    counts = [(line["passes"], line["failures"]) for line in lines if line["rule"]]
    assert [(rule.passes, rule.failures) for rule in memory.rules(None)] == counts
    assert texts(memory.recall(TASK, task_id=TASK)) == [LESSON, "I forgot the empty text."]
    assert RULE in texts(memory.brief(TASK).rules)


def assert_whole_2(memory, *, exported=False):
    released = RELEASED[memory.namespace]
    old = [rule for rule in released["rules"] if not (exported and rule["state"] == "undone")]
    new = {rule.id: rule for rule in memory.rules(None)}
    assert {key: [getattr(rule, name) for name in FIELDS] for key, rule in new.items()} == {
        rule["id"]: [rule[name] for name in FIELDS] for rule in old
    }
    for rule in old:
        now = new[rule["id"]]
        assert (now.task, now.feedback, now.replaced_by) == (
            rule["task"],
            rule["feedback"],
            rule["replaced_by"],
        )
        assert now.flag == rule["flag"]
        worded = [each for each in released["history"][now.id] if each["text"] and each["kind"] != "replaced"]
        assert {each["text"] for each in worded} <= set(texts(memory.history(now.id)))
    batches = {name: [rule.id for rule in rules] for name, rules in memory.batches().items() if rules}
    assert batches == released["batches"]
    lessons = {
        each["id"]: (each["text"], each["state"]) for each in released["lessons"] if each["id"] not in new
    }
    assert lessons.items() <= {each.id: (each.text, each.state) for each in memory.lessons()}.items()


def test_format_1_opens_whole_before_and_after_its_upgrade(unpacked):
    stored = unpacked(1)
    for frozen in (True, False, True):
        assert_whole_1(memory := ChromaMemory(stored, embeddings=fresh(), frozen=frozen))
    assert memory.namespaces() == ["Caf\xe9/2", "default"]
    assert texts(memory.rules(namespace="Caf\xe9/2")) == ["Quote prices in euros."]


def test_format_2_opens_whole_before_and_after_its_upgrade(unpacked):
    stored = unpacked(2)
    frozen = ChromaMemory(stored, namespace="support", embeddings=fresh(), frozen=True)
    assert_whole_2(frozen)
    for namespace in RELEASED:
        assert frozen.namespaces() == sorted(RELEASED)
        assert_whole_2(memory := ChromaMemory(stored, namespace=namespace, embeddings=fresh()))
    memory.add("Seen by the frozen worker too.", namespace="support")
    assert "Seen by the frozen worker too." in frozen.brief("Hello").policy


@pytest.mark.parametrize("kind", ["in process", pytest.param("postgres", marks=pytest.mark.integration)])
def test_a_store_of_format_2_opens_whole_and_goes_on(kind, request):
    store = filled(request.getfixturevalue("postgres_store") if kind == "postgres" else InMemoryStore())
    memory = StoreMemory(store, namespace="support")
    assert_whole_2(memory)
    assert not store.search(("reflexion", LOG))

    [rule] = [rule for rule in memory.rules("pending") if rule.replaces]
    assert memory.has_verdict(late(run_id=rule.run_id, feedback=rule.feedback, trusted=False))
    memory.approve(rule.id)
    memory.undo("new-returns")
    assert states(memory)["A tune-up costs 69 euros."] == "replaced"
    assert states(memory)["Returns are accepted within 30 days."] == "promoted"


def test_exports_open_whole_and_twice_changes_nothing():
    first, second = (StoreMemory(InMemoryStore(), namespace="support", embeddings=BagOfWords()) for _ in "12")
    for _ in range(2):
        first.import_lessons(FIXTURES / "lessons-1.jsonl")
        second.import_lessons(FIXTURES / "lessons-2.jsonl")
    assert_whole_1(first)
    assert_whole_2(second, exported=True)


def test_what_an_old_worker_writes_during_an_upgrade_is_kept(monkeypatch):
    store = filled(InMemoryStore())
    pending = next(rule["id"] for rule in RELEASED["support"]["rules"] if rule["text"].startswith("Dogs"))
    events = [
        {"kind": "added", "key": "a", "at": 2**52, "ids": ["late"], "text": "Written meanwhile."},
        {"kind": "approved", "key": "b", "at": 2**52, "ids": [pending]},
    ]
    folder = ("reflexion", LOG, "entries")
    put = StoreBackend.put

    def write_meanwhile(*arguments):
        monkeypatch.undo()
        store.put(folder, "old-0", {"text": json.dumps({"events": events, "vectors": {}})})
        put(*arguments)

    monkeypatch.setattr(StoreBackend, "put", write_meanwhile)
    assert_whole_2(StoreMemory(store, namespace="support", embeddings=fresh()))
    after = states(StoreMemory(store, namespace="support", embeddings=fresh()))
    assert after["Written meanwhile."] == after["Dogs are welcome in the shop."] == "promoted"


def upgraded_from(*events):
    """A memory whose format 2 log holds these events, each a kind, a rule's id and perhaps more fields."""
    logged = [
        {"kind": kind, "key": str(at), "at": at, "ids": [key], "text": f"Rule {key}.", **dict(*fields)}
        for at, (kind, key, *fields) in enumerate(events, 1)
    ]
    store = InMemoryStore()
    store.put(("reflexion", LOG, "entries"), "old-0", {"text": json.dumps({"events": logged})})
    return StoreMemory(store, namespace="support", embeddings=BagOfWords())


def test_a_rule_that_was_proposed_again_replaces_what_either_proposal_named():
    memory = upgraded_from(
        ("added", "old"),
        ("learned", "new", {"pending": True}),
        ("learned", "new", {"pending": True, "replaces": ["old"]}),
    )
    memory.approve("new")
    assert states(memory) == {"Rule old.": "replaced", "Rule new.": "promoted"}


def test_rejecting_a_rule_brought_back_what_it_replaced_when_it_was_learned_again():
    events = [("learned", "old"), ("added", "new"), ("learned", "new", {"replaces": ["old"]})]
    assert states(upgraded_from(*events))["Rule old."] == "replaced"
    assert states(upgraded_from(*events, ("rejected", "new")))["Rule old."] == "promoted"


def test_a_rule_that_came_back_because_a_person_edited_it_is_policy():
    memory = upgraded_from(("learned", "old"), ("learned", "new", {"replaces": ["old"]}), ("edited", "old"))
    assert texts(memory.brief("Hello").policy_rules) == ["Rule old."]


@pytest.mark.parametrize(
    ("event", "flag"),
    [
        (("wrong", "old"), "Feedback says that it is wrong."),
        (("learned", "new", {"pending": True, "replaces": ["old"]}), "Rule new would replace it."),
    ],
)
def test_the_flag_of_a_waiting_rule_is_why_it_waits(event, flag):
    [rule] = upgraded_from(("learned", "old", {"pending": True}), event).get("old")
    assert (rule.state, rule.reason) == ("pending", flag)


def test_a_pinned_rule_that_was_replaced_and_came_back_is_pinned():
    memory = upgraded_from(
        ("added", "old"),
        ("pinned", "old"),
        ("added", "new", {"replaces": ["old"]}),
        ("learned", "old", {"pending": True}),
        ("learned", "old"),
    )
    assert [(rule.state, rule.pinned) for rule in memory.get("old")] == [("promoted", True)]


@pytest.mark.parametrize(("pending", "state"), [(False, "promoted"), (True, "replaced")])
def test_rejecting_a_merged_rule_brought_back_its_parts_only_if_they_were_in_use(pending, state):
    memory = upgraded_from(
        ("learned", "part", {"pending": pending}),
        ("merged", "all", {"pending": pending, "replaces": ["part"]}),
        ("rejected", "all"),
    )
    assert states(memory) == {"Rule part.": state, "Rule all.": "rejected"}


def test_an_upgrade_that_stops_while_it_deletes_leaves_no_part_of_an_entry_behind(monkeypatch):
    shutil.unpack_archive(FIXTURES / "memory-2.zip", "stored")
    memory = ChromaMemory("stored", namespace="support", embeddings=fresh())
    database, delete = memory._backend.database(), Folder.delete

    def stopping(folder, name, ids):
        delete(folder, name, ids)
        rows = folder.find(LOGS, {"group": LOG})
        if name == LOGS and not any("parts" in row.value for row in rows):
            raise KeyboardInterrupt

    assert any("parts" not in row.value for row in database.find(LOGS, {"group": LOG}))
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patched.setattr(Folder, "delete", stopping)
        patched.setattr(
            "reflexion_graph.memory.migrate.stores.batches", lambda ids, _: [[key] for key in ids]
        )
        memory.rules()
    assert database.find(LOGS, {"group": LOG}) == []
    assert_whole_2(memory)


@pytest.mark.integration
@pytest.mark.parametrize("version", [1, 2])
def test_an_upgrade_that_is_killed_at_any_point_loses_and_doubles_nothing(unpacked, version):
    stored = unpacked(version)
    namespace, assert_whole = ("default", assert_whole_1) if version == 1 else ("support", assert_whole_2)
    # Each process goes on from the last, and is killed after a few more writes.
    exits = []
    for writes in (1, 3, 4, 5, 5, 4, 1, 100):
        with python(KILLED, stored, namespace, writes) as process:
            exits.append(process.wait())
        assert_whole(ChromaMemory(stored, namespace=namespace, embeddings=fresh(), frozen=True))
    assert (exits[:4], exits[-1]) == ([-9] * 4, 0)
    assert_whole(ChromaMemory(stored, namespace=namespace, embeddings=fresh()))


@pytest.mark.integration
@pytest.mark.parametrize("version", [1, 2])
def test_two_processes_upgrade_at_once(unpacked, version):
    stored = unpacked(version)
    namespace, assert_whole = ("default", assert_whole_1) if version == 1 else ("support", assert_whole_2)
    code = """
import chromadb
ChromaMemory("warm" + sys.argv[3]).add("Loads the embedder.")
Path(sys.argv[3]).touch()
while not (Path("a").exists() and Path("b").exists()):
    time.sleep(0.001)
print(len(ChromaMemory(sys.argv[1], namespace=sys.argv[2]).rules(None)))
"""
    counts = [
        process.communicate()[0] for process in [python(code, stored, namespace, name) for name in "ab"]
    ]
    assert_whole(memory := ChromaMemory(stored, namespace=namespace, embeddings=fresh()))
    assert counts == [f"{len(memory.rules(None))}\n"] * 2


def test_another_embedder_can_read_old_data_and_cannot_claim_it():
    shutil.unpack_archive(FIXTURES / "memory-1.zip", "stored")
    other = ChromaMemory("stored", embeddings=BagOfWords())
    assert_whole_1(other)
    with pytest.raises(EmbedderError, match="embedded by MiniLM"):
        other.add("Mine.")
    assert_whole_1(ChromaMemory("stored"))


def test_erasure_reaches_what_the_old_format_held():
    shutil.unpack_archive(FIXTURES / "memory-2.zip", "stored")
    memory = ChromaMemory("stored", namespace="support")
    memory.forget(*(rule.id for rule in memory.rules(None) if rule.text.startswith("Dogs")))
    assert not any(b"Dogs" in file.read_bytes() for file in Path("stored").rglob("*") if file.is_file())


def test_anyone_with_chromadb_and_minilm_finds_the_rules():
    ChromaMemory("stored").add_all([{"text": RULE}, {"text": "Give oven temperatures in °C."}])
    with PersistentClient("stored") as client:
        found = client.get_collection("reflexion-rules-384").query(
            MINILM.embed_query("How hot?"), n_results=1
        )
    assert found["documents"] == [["Give oven temperatures in °C."]]
