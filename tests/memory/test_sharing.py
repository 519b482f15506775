import json
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.store.memory import InMemoryStore

from reflexion_graph.memory import ChromaMemory, StoreMemory, history
from reflexion_graph.memory.backends.langgraph import StoreBackend
from tests.memory.parts import TASK, WORDS, BagOfWords, draft, late, outcome, python, states, texts

WORKER = """
import json, datetime as real
from reflexion_graph.memory import records

class Skewed(real.datetime):
    @classmethod
    def now(cls, zone=None):
        return real.datetime.now(zone) + real.timedelta(minutes=int(sys.argv[3]))

records.datetime = Skewed
place, name, shared = sys.argv[1], sys.argv[2], sys.argv[4]
if place.startswith("postgres"):
    from langgraph.store.postgres import PostgresStore
    opened = PostgresStore.from_conn_string(place)
    memory = StoreMemory(opened.__enter__(), embeddings=WORDS)
else:
    memory = ChromaMemory(place, embeddings=WORDS)
for n in range(8):
    key = memory.add(text := f"{name} adds{n}", batch=f"{name}{n}")
    memory.edit(shared, f"{name} words{n}")
    if n % 4 == 1:
        memory.edit(key, text := f"{name} edits{n}")
    if n % 4 == 2:
        memory.undo(f"{name}{n}")
    if n % 4 == 3:
        memory.forget(key)
    print(json.dumps([key, text if n % 4 < 2 else None, f"{name} words{n}"]))
    memory.brief("Hello")
print(json.dumps(None))
input()
print(json.dumps(sorted(texts(memory.brief("Hello").rules))))
"""


@pytest.mark.parametrize("as_processes", [False, True])
def test_workers_that_write_at_once_lose_and_double_nothing(opened, as_processes):
    def work(worker):
        memory = opened(embeddings=BagOfWords(size=1_024)) if as_processes else opened()
        for number in range(2):
            shared = memory.add("Shared.")
            memory.remember(outcome(run_id=f"{worker // 2} {number}", passed=True, shown=[shared]))
            lesson = draft(memory, f"Note {worker} {number}.")
            assert lesson in memory.recall(TASK, task_id=TASK, window=30)
        return memory

    with ThreadPoolExecutor(6) as pool:
        for memory in list(pool.map(work, range(6))):
            assert [(rule.text, rule.passes, rule.repeats) for rule in memory.rules()] == [("Shared.", 6, 11)]
            assert len(memory.lessons()) == 12


@pytest.mark.parametrize("reads", range(1, 6))
def test_a_rule_that_another_worker_adds_at_any_moment_is_not_doubled(quick, reads, monkeypatch):
    quick.add("Seed.")
    find, done = StoreBackend.find, count(1)

    def overtaken(*arguments, **options):
        found = find(*arguments, **options)
        if next(done) == reads:
            quick.add("Shared.")
        return found

    monkeypatch.setattr(StoreBackend, "find", overtaken)
    quick.add("Shared.")
    assert [(rule.text, rule.repeats) for rule in quick.rules()] == [("Seed.", 0), ("Shared.", 1)]


def test_workers_that_forget_at_once_forget_everything(opened):
    memory = opened()
    ids = memory.add_all({"text": f"Rule{number}."} for number in range(6))
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(memory.forget, ids)) == [1] * 6
    assert (memory.rules(None), memory.brief("Hello").rules) == ([], ())


@pytest.mark.integration
@pytest.mark.parametrize("kind", ["folder", "server", "postgres"])
def test_three_workers_with_skewed_clocks_agree_though_one_is_killed(kind, request, tmp_path):
    if kind == "postgres":
        memory = StoreMemory(request.getfixturevalue("postgres_store"), embeddings=WORDS)
        place = request.getfixturevalue("postgres_url").replace("+psycopg", "")
    else:
        place = request.getfixturevalue("server_url") if kind == "server" else tmp_path / "memory"
        memory = ChromaMemory(place, embeddings=WORDS)
        request.addfinalizer(memory.forget_namespace)
    shared = memory.add("Shared.")
    killed, *others = (python(WORKER, place, *each, shared) for each in [("a", 0), ("b", 2), ("c", -2)])
    acknowledged = [json.loads(killed.stdout.readline()) for _ in range(3)]
    with killed:
        killed.kill()
    for worker in others:
        acknowledged += iter(lambda worker=worker: json.loads(worker.stdout.readline()), None)

    in_use = {rule.id: rule.text for rule in memory.rules()}
    assert [in_use.get(key) for key, _, _ in acknowledged] == [text for _, text, _ in acknowledged]
    assert {wording for _, _, wording in acknowledged} <= set(texts(memory.history(shared)))
    assert [json.loads(worker.communicate("\n")[0]) for worker in others] == [sorted(in_use.values())] * 2


class Killed(BaseException):
    pass


@pytest.mark.parametrize("action", ["replace", "forget", "forget_user", "learn"])
def test_a_kill_at_any_write_leaves_all_of_it_or_none_for_running_workers(action, monkeypatch):
    actions = {
        "replace": lambda: memory.add("New.", replaces=old),
        "forget": lambda: memory.forget(old),
        "forget_user": lambda: memory.forget_user("her"),
        "learn": lambda: memory.record(late("New.", replaces=old, run_id="run")),
    }
    after = {"forget": ["Hers."], "forget_user": ["Old."]}.get(action, ["New.", "Hers."])

    def dying(write):
        def patched(*arguments):
            if next(writes) >= last:
                raise Killed
            write(*arguments)

        return patched

    for last in count():  # noqa: B007
        memory = StoreMemory(store := InMemoryStore(), embeddings=WORDS)
        worker = StoreMemory(store, embeddings=BagOfWords(size=1_024))
        old, writes = memory.add("Old."), count()
        memory.add("Hers.", user="her")
        before = texts(worker.brief("Hi", user="her").rules)
        with monkeypatch.context() as patches:
            patches.setattr(StoreBackend, "put", dying(StoreBackend.put))
            patches.setattr(StoreBackend, "delete", dying(StoreBackend.delete))
            try:
                actions[action]()
                break
            except Killed:
                pass
        assert texts(worker.brief("Hi", user="her").rules) in (before, after)
        actions[action]()
        assert texts(worker.brief("Hi", user="her").rules) == after
    assert last > 4


def test_a_writer_that_overwrites_a_newer_record_mends_it(quick, monkeypatch):
    key, put = quick.add("Old."), StoreBackend.put

    def overtaken(backend, table, rows):
        if table.name.startswith("rules"):
            monkeypatch.undo()
            quick.edit(key, "Theirs.")
        put(backend, table, rows)

    monkeypatch.setattr(StoreBackend, "put", overtaken)
    quick.edit(key, "Ours.")
    assert (states(quick), texts(quick.history(key))) == (
        {"Theirs.": "promoted"},
        ["Old.", "Ours.", "Theirs."],
    )


ACTIONS = ["add", "learn", "tell", "approve", "reject", "retire", "pin", "edit", "undo", "forget", "erase"]


@given(st.lists(st.tuples(st.sampled_from(ACTIONS), *[st.integers(0, 3)] * 2), max_size=12), st.randoms())
def test_after_any_actions_each_record_follows_from_its_changes_in_any_order(steps, random):
    memory = StoreMemory(InMemoryStore(), embeddings=WORDS)
    memory.add("Seed.", batch="0")
    for action, first, second in steps:
        ids = [rule.id for rule in memory.rules(None) if rule.state != "undone"] or [memory.add("Seed.")]
        key, text, batch = ids[first % len(ids)], f"Rule{second}.", str(second)
        if action == "add":
            memory.add(text, replaces=key if first % 2 else None, batch=batch)
        elif action in ("learn", "tell"):
            memory.record(late(text, replaces=key, trusted=action == "learn", user=first, batch=batch))
        elif action == "edit":
            memory.edit(key, text, batch=batch)
        elif action == "undo":
            memory.undo(batch) if batch in memory.batches() else None
        elif action == "erase":
            memory.forget_user(first)
        else:
            getattr(memory, action)(key)
    for rule in memory.rules(None):
        changes = memory.history(rule.id)
        random.shuffle(changes)
        again = history.rule_from(changes, "default")
        assert (again.text, again.state, again.pinned) == (rule.text, rule.state, rule.pinned)
    assert set(texts(memory.brief("Hi").policy_rules)) == set(texts(memory.rules()))


def test_a_folder_is_reopened_only_when_another_process_has_written_more_than_a_use(monkeypatch):
    import chromadb_rust_bindings

    opened, bindings = [], chromadb_rust_bindings.Bindings
    monkeypatch.setattr(
        "chromadb_rust_bindings.Bindings", lambda **given: opened.append(1) or bindings(**given)
    )
    for text in ("One.", "Two."):
        (memory := ChromaMemory(embeddings=BagOfWords())).add(text)
    assert (texts(memory.rules()), len(opened)) == (["One.", "Two."], 1)
    python("run(ChromaMemory(), sys.argv[1:], passed=True)", memory.rules()[0].id).communicate()
    assert (len(memory.brief("Hi").rules), len(opened)) == (2, 1)
    python("ChromaMemory(embeddings=BagOfWords()).add('Three.')").communicate()
    assert (len(memory.brief("Hi").rules), len(opened)) == (3, 2)


def test_a_users_turn_on_an_unchanged_folder_asks_chroma_nothing(monkeypatch):
    memory = ChromaMemory(embeddings=BagOfWords())
    memory.add("Answer in German.", user="u1")
    before = memory.brief("Hi", user="u1")
    with monkeypatch.context() as patched:
        patched.setattr("chromadb.Collection.get", lambda *given, **named: pytest.fail("It was asked."))
        assert memory.brief("Hi", user="u1") == before
    python("ChromaMemory(embeddings=BagOfWords()).add('Be brief.', user='u1')").communicate()
    assert texts(memory.brief("Hi", user="u1").rules) == ["Answer in German.", "Be brief."]


def test_a_forked_child_is_told_why_it_cannot_use_its_parents_folder():
    code = """
import os, signal
memory = ChromaMemory(embeddings=BagOfWords())
draft(memory)
if os.fork() == 0:
    signal.alarm(30)
    try:
        memory.lessons()
    except StoreError as error:
        print(error)
    os._exit(0)
os.wait()
print(len(memory.lessons()))
"""
    told, count = python(code).communicate()[0].splitlines()
    assert "spawn" in told
    assert count == "1"
