import io
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.store.memory import InMemoryStore

from reflexion_graph.memory import ChromaMemory, EmbedderError, FormatError, StoreMemory
from tests.memory.parts import (
    ROOT,
    RULE,
    WORDS,
    BagOfWords,
    draft,
    late,
    learn,
    rescue,
    run,
    texts,
)

EXPORT = ROOT / "tests/fixtures/lessons-1.jsonl"
GOOD = b'{"text": "Mind the gap."}\n'


@pytest.fixture
def memory():
    return StoreMemory(InMemoryStore(), embeddings=WORDS)


def test_export_then_import_loses_nothing_and_doubles_nothing(opened):
    (memory := opened()).import_lessons(EXPORT)
    old, shared = learn(memory, "Old."), learn(memory, RULE, task="A second task.")
    memory.edit(memory.add("New.", replaces=old.id, pinned=True, batch="mine"), "Newer.")
    memory.remember(late("Waiting.", shown=[old.id, shared.id], trusted=False, user="u1"))
    run(memory, [old.id, shared.id], passed=True)

    assert memory.export_lessons("first.jsonl") == len(memory.lessons()) + len(memory.rules(None))
    for namespace in ("default", "copy", "copy"):
        memory.import_lessons("first.jsonl", namespace=namespace)
        memory.export_lessons("again.jsonl", namespace=namespace)
        assert Path("again.jsonl").read_bytes() == Path("first.jsonl").read_bytes()
    assert [
        replace(rule, namespace="default") for rule in memory.rules(None, namespace="copy")
    ] == memory.rules(None)
    assert texts(memory.brief("Hi", "copy", user="u1").own_rules) == ["Waiting."]
    assert "Old." in texts(memory.undo("mine", namespace="copy"))


def test_two_copies_that_went_their_own_ways_merge_their_records(memory):
    key = memory.add(RULE)
    other = memory.copy()
    other.edit(key, "Edited.")
    for each in (memory, other):
        run(each, [key], passed=True)
    other.export_lessons("copy.jsonl")
    memory.import_lessons("copy.jsonl")
    assert [(rule.text, rule.passes) for rule in memory.rules()] == [("Edited.", 2)]


def test_a_copy_can_try_the_pending_rules_and_leaves_the_memory_alone(memory):
    memory.record(late("Waiting.", trusted=False))
    assert (texts(memory.copy("tried", pending=True, frozen=True).rules()), memory.rules()) == (
        ["Waiting."],
        [],
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "typed",
    [
        '{"text": " Größe "}\r\n\r\n{"text": "B.", "tools": ["shell"], "expires": "2999-01-01"}',
        '[{"Text": "Größe"}, {"text": "B.", "task": null}]',
    ],
)
def test_a_person_writes_as_little_as_the_text_in_any_editor(memory, typed, encoding):
    assert [memory.import_lessons(io.BytesIO(typed.encode(encoding))) for _ in range(2)] == [2, 2]
    assert [(rule.text, rule.repeats) for rule in memory.rules()] == [("Größe", 0), ("B.", 0)]


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        (b'{"text": "cut', "JSON"),
        (b'{"task": "A task."}', "has no `text`"),
        (b'{"text": " "}', "cannot be empty"),
        (b'{"text": "%s"}' % (b"x" * 10_001), "at most 10,000"),
        (b'{"text": "A.", "tsak": "B."}', "has an unknown field `tsak`"),
        (b'{"text": "A.", "forbid": "("}', "regular expression"),
        (b'{"text": "A.", "state": "good"}', "has a bad `state`"),
        (b'{"text": "A.", "events": {"source": 1}}', "has a bad `events`"),
        (b'{"text": "A.", "created": "0001-01-01"}', "has a date"),
        (b'{"format": 4, "body": "A."}', "format 4.*upgrade"),
        (b'{"format": 3, "record": "rule", "history": []}', "not that of one rule"),
        (b'{"text": "A.", "checksum": "0", "history": []}', "was edited"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_nothing_is_imported(memory, line, fault):
    with pytest.raises(FormatError, match=f"line 3.*{fault}.*Nothing was imported"):
        memory.import_lessons(io.BytesIO(GOOD + b"\n" + line + b"\n" + GOOD))
    assert memory.rules(None) == []


def test_an_exported_text_that_a_person_edited_is_not_ignored(memory):
    memory.add("Old.")
    memory.export_lessons(file := io.StringIO())
    with pytest.raises(FormatError, match="was edited"):
        memory.import_lessons(io.StringIO(file.getvalue().replace("Old.", "New.", 1)))


def test_an_export_replaces_no_file_of_the_users(memory):
    memory.add("Old.")
    Path(".cursorrules").write_text("Mine.")
    with pytest.raises(ValueError, match="not an export"):
        memory.export_lessons(".cursorrules")
    assert Path(".cursorrules").read_text() == "Mine."


def test_a_failing_embedder_imports_nothing(place):
    embeddings = BagOfWords()
    embeddings.broken = True
    with pytest.raises(EmbedderError):
        ChromaMemory(place, embeddings=embeddings).import_lessons(EXPORT)
    assert ChromaMemory(place).lessons() == []


@pytest.mark.integration
def test_an_import_larger_than_one_write_is_whole(opened):
    memory = opened()
    notes = [f"Note{number}." for number in range(1_200)]
    memory.import_lessons(io.StringIO("\n".join(json.dumps({"text": note}) for note in notes)))
    assert texts(memory.rules()) == notes


def test_a_failed_export_spares_the_earlier_one(memory, monkeypatch):
    draft(memory)
    Path("backup").mkdir()
    memory.export_lessons("backup/lessons.jsonl")
    earlier = Path("backup/lessons.jsonl").read_bytes()
    memory.add(RULE)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"No space.*/lessons\.jsonl"):
        memory.export_lessons("backup/lessons.jsonl")
    assert [file.read_bytes() for file in Path("backup").iterdir()] == [earlier]


def test_an_export_over_a_private_file_stays_private(memory):
    draft(memory)
    (private := Path("private.jsonl")).touch(0o600)
    memory.export_lessons(private)
    assert private.stat().st_mode & 0o777 == 0o600


@given(st.text(), st.text(), st.text())
def test_any_lesson_survives_the_format(text, rule, task):
    memory = StoreMemory(InMemoryStore(), embeddings=WORDS)
    rescue(memory, f"A{text}", rule=rule, task=task)
    memory.export_lessons(file := io.StringIO())
    assert len(file.getvalue().splitlines()) == file.getvalue().count("\n")
    other = StoreMemory(InMemoryStore(), embeddings=WORDS)
    other.import_lessons(io.StringIO(file.getvalue()))
    assert (other.lessons(), other.rules()) == (memory.lessons(), memory.rules())


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.datetimes().map(str),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)
FIELDS = st.sampled_from(
    ["format", "text", "rule", "task", "created", "state", "events", "history", "origin", "passes"]
)


@given(
    st.binary() | st.dictionaries(FIELDS, VALUES).map(lambda row: json.dumps({"text": "A."} | row).encode())
)
def test_any_file_is_read_or_refused_by_name(content):
    memory = StoreMemory(InMemoryStore(), embeddings=WORDS)
    with suppress(FormatError):
        memory.import_lessons(io.BytesIO(content))
    assert all(each.text for each in (*memory.rules(None), *memory.lessons()))
