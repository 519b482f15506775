import io
import os
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import chromadb
import numpy as np
import pytest

from reflexion_graph.memory import ChromaMemory, ProposedRule
from reflexion_graph.memory.namespace import Namespace
from tests.memory.parts import LESSON, WORDS, draft, late, rescue, states, texts, told

WORDS_OF_HERS = {"task": "Zqxjk needs help.", "feedback": "Zqxjk says so.", "reply": "Dear Zqxjk"}


def everything(memory):
    file = io.StringIO()
    memory.export_lessons(file)
    return file.getvalue() + repr([memory.rules(None), memory.rules(None, user="her"), memory.questions()])


def test_a_users_words_go_from_everywhere_and_an_approved_rule_stays(memory):
    hers = {"user": "her", **WORDS_OF_HERS}
    policy = memory.add("Be kind.")
    memory.add("Call her Zqxjk.", user="her")
    approved = told(memory, "Zqxjk gets 14 days.", **hers).id
    memory.edit(approved, "Returns take 14 days.")
    memory.approve(approved)
    told(memory, "Ship on Mondays.", **hers)
    told(memory, "Ship on Mondays.", user="him", feedback="His words.")
    parts = [told(memory, "Zqxjk likes tea.", **hers).id, told(memory, "He likes milk.", user="him").id]
    memory.merge(parts, "Zqxjk likes tea, and he milk.")
    draft(memory, "Zqxjk was wrong.", task="Zqxjk", user="her")
    for fields in ({"passed": True}, {"wrong": [policy]}, {"question": True}):
        memory.record(late(trusted=False, **fields, **hers))

    memory.forget_user("her")

    assert "Zqxjk" not in everything(memory)
    assert states(memory) == {
        "Be kind.": "promoted",
        "Returns take 14 days.": "promoted",
        "Ship on Mondays.": "pending",
        "He likes milk.": "pending",
    }
    assert memory.rules("pending")[0].feedback == "His words."


def test_neither_a_repeated_delivery_nor_an_old_export_brings_words_back(quick):
    for erase in (lambda rule: quick.forget_user("her"), lambda rule: quick.forget(rule.id)):
        feedback = late("Zqxjk likes tea.", user="her", trusted=False, **WORDS_OF_HERS)
        [rule] = quick.record(feedback).added
        export = io.StringIO()
        quick.export_lessons(export)
        erase(rule)

        assert quick.has_verdict(replace(feedback, trusted=True))
        assert quick.record(feedback).erased
        quick.import_lessons(io.StringIO(export.getvalue()))
        assert "Zqxjk" not in everything(quick)


def test_what_was_said_before_an_erasure_is_dropped_and_the_user_can_come_back(quick):
    before = datetime.now(UTC)
    quick.forget_user("her")
    assert quick.record(late("Zqxjk likes tea.", user="her", at=before)).erased
    assert told(quick, "Be brief.", user="her").state == "pending"


def test_a_writer_that_an_erasure_overtakes_erases_its_own_write(quick, monkeypatch):
    put = Namespace.put

    def erase_first(namespace, *records):
        monkeypatch.undo()
        quick.forget_user("her")
        put(namespace, *records)

    monkeypatch.setattr(Namespace, "put", erase_first)
    assert quick.record(late("Zqxjk likes tea.", user="her", trusted=False, **WORDS_OF_HERS)).erased
    assert "Zqxjk" not in everything(quick)


def test_forgetting_a_replacement_does_not_bring_back_the_old_rule(quick):
    new = quick.add("14 days.", replaces=quick.add("30 days."))
    assert quick.forget(new, "unknown") == 1
    assert states(quick) == {"30 days.": "replaced"}
    assert quick.add("14 days.") != new
    assert texts(quick.rules()) == ["14 days."]


def test_an_old_markdown_export_revives_no_wording_of_a_forgotten_rule(quick):
    quick.edit(key := quick.add("First wording."), "Second wording.")
    quick.export_markdown("AGENTS.md")
    quick.forget(key)
    assert (quick.import_markdown("AGENTS.md"), quick.rules(None)) == ([], [])


def test_a_merged_rule_loses_the_task_and_feedback_of_a_forgotten_part(quick):
    parts = [told(quick, "Offer tea.", **WORDS_OF_HERS).id, told(quick, "Offer milk.").id]
    quick.approve(quick.merge(parts, "Offer a drink.").id)
    quick.forget(parts[0])
    assert ("Zqxjk" in everything(quick), texts(quick.rules())) == (False, ["Offer a drink."])


def test_a_merged_rule_goes_with_its_parts_and_theirs(quick):
    first, second, third = (told(quick, f"Offer Zqxjk {drink}.").id for drink in ("tea", "milk", "juice"))
    inner = quick.merge([first, second], "Offer Zqxjk tea or milk.")
    quick.forget(quick.merge([inner.id, third], "Offer Zqxjk a drink.").id)
    assert "Zqxjk" not in everything(quick)


def test_what_a_forgotten_merged_rule_replaced_is_not_erased(quick):
    old = quick.add("Offer water.")
    parts = [told(quick, "Offer tea.", replaces=old).id, told(quick, "Offer milk.").id]
    merged = quick.merge(parts, "Offer a drink.").id
    quick.approve(merged)
    quick.forget(merged)
    assert states(quick) == {"Offer water.": "replaced"}


@pytest.mark.parametrize("is_rejected", [True, False], ids=["rejected", "undone"])
def test_parts_that_came_back_outlast_their_merged_rule(quick, is_rejected):
    parts = [quick.add("Offer tea."), quick.add("Offer milk.")]
    merged = quick.merge(parts, "Offer a drink.", batch="tidy").id
    quick.reject(merged) if is_rejected else quick.undo("tidy")
    quick.forget(merged)
    assert states(quick) == {"Offer tea.": "promoted", "Offer milk.": "promoted"}


def test_a_lesson_goes_with_its_rule_and_a_rule_with_its_lesson(quick):
    quick.forget(rescue(quick).id)
    assert (quick.rules(None), quick.lessons()) == ([], [])
    rescue(quick, f"{LESSON} Again.")
    quick.forget(quick.rules()[0].id)
    assert (quick.rules(None), quick.lessons()) == ([], [])


def test_a_user_forgets_only_their_own_part(quick):
    shared = [told(quick, "Be brief.", user=user).id for user in ("her", "him")]
    own = told(quick, ProposedRule("I like tea.", personal=True), user="her").id
    policy = quick.add("Be kind.")

    assert quick.forget(shared[0], own, policy, user="her") == 2
    assert texts(quick.brief("Hi", user="her").rules) == ["Be kind."]
    assert texts(quick.brief("Hi", user="him").rules) == ["Be kind.", "Be brief."]


def test_a_forgotten_namespace_is_gone_and_can_be_used_again(memory):
    rescue(memory)
    memory.add("Kept.", namespace="other")
    memory.forget_namespace()
    assert (memory.namespaces(), memory.lessons(), memory.brief("Hi").rules) == (["other"], [], ())
    memory.add("New.")
    assert texts(memory.rules(None)) == ["New."]


def test_a_write_during_forget_namespace_stands(quick, monkeypatch):
    quick.add("Old.")
    unregister = Namespace.unregister
    monkeypatch.setattr(Namespace, "unregister", lambda space: (quick.add("New."), unregister(space)))
    quick.forget_namespace()
    assert (texts(quick.brief("Hi").rules), quick.namespaces()) == (["New."], ["default"])


def test_erasure_clears_the_bytes_of_a_private_folder(tmp_path):
    folder = tmp_path / "memory"
    memory = ChromaMemory(folder, embeddings=WORDS)

    def holds(word):
        return any(word in file.read_bytes() for file in folder.rglob("*") if file.is_file())

    memory.add("Be kind.")
    told(memory, "Zqxjk likes tea.", user="her", **WORDS_OF_HERS)
    key = memory.add("Wvyzp is a secret.")
    assert (holds(b"Zqxjk"), holds(b"vyz")) == (True, True)
    memory.forget_user("her")
    memory.forget(key)
    assert (holds(b"qxj"), holds(b"vyz"), texts(memory.rules())) == (False, False, ["Be kind."])
    assert os.name == "nt" or folder.stat().st_mode & 0o077 == 0


def test_what_a_user_forgot_comes_back_from_no_export(quick):
    own = told(quick, ProposedRule("Call me Zqxjk.", personal=True), user="her")
    waiting = told(quick, "Zqxjk likes tea.", user="her")
    quick.export_lessons("before.jsonl")
    quick.forget(own.id, waiting.id, user="her")
    quick.import_lessons("before.jsonl")
    assert "Zqxjk" not in everything(quick)


def test_what_a_user_forgets_also_leaves_a_merged_rule(quick):
    hers, his = told(quick, "Zqxjk likes tea.", user="her"), told(quick, "Offer tea.", user="him")
    quick.merge([hers.id, his.id], "Offer tea, as Zqxjk likes.")
    assert quick.forget(hers.id, user="her") == 1
    assert "Zqxjk" not in everything(quick)
    assert states(quick) == {"Offer tea.": "pending"}


def test_trusted_words_that_were_undone_go_with_their_user(quick):
    told(quick, "Zqxjk likes tea.", user="her", trusted=True, batch="log")
    quick.undo("log")
    assert quick.forget_user("her") == 1
    assert "Zqxjk" not in everything(quick)


def test_an_erasure_that_names_no_id_or_a_list_does_not_pass_for_done(quick):
    key = quick.add("Call me Zqxjk.", user="her")
    with pytest.raises(TypeError, match=r"\*ids"):
        quick.forget([key])
    with pytest.raises(ValueError, match="forget_user"):
        quick.forget(user="her")


def test_erasure_saves_no_index_since_a_kill_would_damage_it_and_spares_other_collections(tmp_path):
    with chromadb.PersistentClient(tmp_path) as client:
        client.create_collection("theirs", embedding_function=None).add(["a"], [[1.0]], documents=["Theirs."])
    memory = ChromaMemory(tmp_path, embeddings=WORDS)
    memory.add("Be kind.")
    memory.forget(memory.add("Offer tea."))
    assert not list(tmp_path.rglob("*.pickle"))
    with closing(sqlite3.connect(tmp_path / "chroma.sqlite3")) as database:
        assert "Theirs." in str(database.execute("SELECT metadata FROM embeddings_queue").fetchall())


def test_erasure_clears_what_an_index_saved_of_uninitialised_memory(tmp_path):
    memory = ChromaMemory(tmp_path, embeddings=WORDS)
    memory.add("Be kind.")
    told(memory, "Offer tea.", user="her")
    files = [*tmp_path.rglob("data_level0.bin"), *tmp_path.rglob("length.bin")]
    for path in files:
        with path.open("r+b") as file:
            file.seek(-5, os.SEEK_END)
            file.write(b"Zqxjk")
    memory.forget_user("her")
    assert [b"Zqxjk" in path.read_bytes() for path in files] == [False] * 6

    memory.add("Offer coffee.")
    rules = chromadb.PersistentClient(tmp_path).get_collection(
        "reflexion-rules-1024", embedding_function=None
    )
    found = rules.query([WORDS.embed_query("Be kind.")], n_results=2, include=["documents", "distances"])
    assert found["documents"] == [["Be kind.", "Offer coffee."]]
    assert found["distances"][0][0] == pytest.approx(0, abs=1e-5)


def test_no_request_leaves_the_processs_memory_in_an_index(tmp_path):
    """Chroma writes an index anew each time that it opens one that it has not saved, even for a read."""
    memory = ChromaMemory(tmp_path, embeddings=WORDS)

    def read_after_another_workers_write():
        (tmp_path / "reflexion.stamp").write_bytes(b"another")
        assert texts(memory.rules()) == ["Be kind."]

    requests = [
        lambda: memory.add("Be kind."),
        lambda: told(memory, "Zqxjk likes tea.", user="her"),
        lambda: memory.forget_user("her"),
        read_after_another_workers_write,
    ]
    for request in requests:
        request()
        files = [*tmp_path.rglob("data_level0.bin"), *tmp_path.rglob("length.bin")]
        assert len(files) >= 4
        assert [path for path in files if any(path.read_bytes())] == []


def test_clearing_spares_a_saved_index_and_that_of_another_collection(tmp_path):
    vectors = np.random.default_rng(0).random((1_010, 8))
    ids = [f"{number:04}" for number in range(len(vectors))]
    with chromadb.PersistentClient(tmp_path) as client:
        client.create_collection("theirs", embedding_function=None).add(["a"], [[1.0]])
        [theirs] = tmp_path.rglob("length.bin")
        cosine = {"hnsw": {"space": "cosine"}}
        client.create_collection("reflexion-rules-8", configuration=cosine).add(ids, vectors)
    assert list(tmp_path.rglob("*.pickle"))
    theirs.write_bytes(b"Theirs")

    memory = ChromaMemory(tmp_path, embeddings=WORDS)
    memory.forget(memory.add("Offer tea."))

    assert theirs.read_bytes() == b"Theirs"
    with chromadb.PersistentClient(tmp_path) as client:
        stored = client.get_collection("reflexion-rules-8").get(ids, include=["embeddings"])
    assert np.allclose(stored["embeddings"], vectors, atol=1e-5)
