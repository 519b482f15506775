"""Each fault is a clear error, and what was stored is there when the fault has gone."""

import asyncio
import base64
import io
import json
import logging
import os
import shutil
import tempfile
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import date
from pathlib import Path

import pytest
from filelock import FileLock
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from reflexion_graph.memory import ChromaMemory, EmbedderError, StoreError, StoreMemory, in_use
from reflexion_graph.memory.minilm import MiniLM
from tests.loopback import LoopbackServer
from tests.memory.parts import (
    LESSON,
    ROOT,
    RULE,
    TASK,
    WORDS,
    BagOfWords,
    chroma_server,
    draft,
    free_port,
    learn,
    python,
    rescue,
    texts,
    told,
)

SECRET = "s3cr3t-value"


class Gate(LoopbackServer):
    """Refuses each request, and quotes its headers as a careless proxy would. With no status, it hangs."""

    def __init__(self, status=None):
        super().__init__()
        self.status, self.requests = status, []

    def handle(self, request):
        self.requests.append(request.headers)
        if self.status is None:
            self.closing.wait()
        else:
            request.send(self.status, json.dumps({"error": "Refused", "message": str(request.headers)}))


def test_a_disk_that_takes_no_more_loses_nothing_and_works_again_afterwards():
    code = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
memory = ChromaMemory(embeddings=BagOfWords())
memory.add("First.")
resource.setrlimit(resource.RLIMIT_FSIZE, (900_000, -1))
try:
    for number in range(500):
        print(memory.add(f"Lesson {number} " + "long " * 1_500))
except StoreError as error:
    print(error)
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
print(memory.add("Last."))
"""
    *acknowledged, error, last = python(code).communicate()[0].splitlines()
    assert "disk" in error
    assert acknowledged
    memory = ChromaMemory(embeddings=BagOfWords())
    assert {*acknowledged, last} <= {rule.id for rule in memory.rules()}
    assert texts(memory.brief("Hello").rules)[0] == "First."


@pytest.mark.integration
@pytest.mark.parametrize(("stored", "room"), [(995, 0), (995, 300_000)])
def test_a_disk_that_fills_as_an_index_is_due_to_be_saved_leaves_the_folder_whole(stored, room):
    code = """
import io, os, shutil
stored, room = map(int, sys.argv[1:])
os.mkdir("disk")
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m", "none", "disk"], check=True)
memory = ChromaMemory("disk/memory", embeddings=BagOfWords())

def notes(count):
    return io.StringIO("".join('{"text": "Note %d."}\\n' % number for number in range(count)))

def refused(write, *arguments):
    try:
        write(*arguments)
    except StoreError as error:
        return "the disk is full" in str(error)

memory.import_lessons(notes(stored))
Path("disk/filler").write_bytes(bytes(shutil.disk_usage("disk").free - room))
print(all([refused(memory.add, f"Refused {number}.") for number in range(10)]), len(memory.rules()))
os.remove("disk/filler")
for number in range(10):
    memory.add(f"Later {number}.")
print(len(memory.rules()), memory.similar("Later 7.")[0].text)
"""
    own_mounts = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    shown = python(code, stored, room, under=own_mounts).communicate()[0]
    assert shown.splitlines() == [f"True {stored}", f"{stored + 10} Later 7."]


@pytest.mark.parametrize("old_format", [False, True])
def test_a_read_only_folder_refuses_writes_and_still_recalls(old_format):
    code = """
import os
embeddings = None if sys.argv[2] == "True" else BagOfWords()
# Loads all that is needed, while it can be read.
rescue(warm := ChromaMemory("warm", embeddings=embeddings))
warm.brief(TASK)
import reflexion_graph.memory.migrate
if os.getuid() == 0:
    os.setuid(65534)
try:
    draft(ChromaMemory(sys.argv[1]), "Refused.")
except StoreError as error:
    print(error)
print(texts(ChromaMemory(sys.argv[1], embeddings=embeddings).brief(TASK).note_rules)[0])
"""
    with tempfile.TemporaryDirectory() as folder:
        if old_format:
            shutil.unpack_archive(ROOT / "tests/fixtures/memory-1.zip", folder)
        else:
            rescue(ChromaMemory(folder, embeddings=BagOfWords()))
        for path in (Path(folder), *Path(folder).rglob("*")):
            path.chmod(0o555)
        error, recalled = python(code, folder, old_format).communicate()[0].splitlines()
    assert "read-only" in error
    assert recalled == RULE


def test_a_worker_that_can_only_read_a_folder_sees_what_its_owner_changes(monkeypatch):
    memory = ChromaMemory(embeddings=BagOfWords())
    key, access = memory.add("We open at nine."), os.access
    monkeypatch.setattr("os.access", lambda path, mode: mode == os.R_OK)
    with pytest.raises(StoreError, match="read-only"):
        memory.add("Refused.")
    assert texts(memory.rules()) == ["We open at nine."]
    python("ChromaMemory(embeddings=BagOfWords()).edit(sys.argv[1], 'We open at ten.')", key).communicate()
    assert texts(memory.brief("Hello").rules) == ["We open at ten."]
    monkeypatch.setattr("os.access", access)
    memory.add("Kept.")
    shown = python("print(*texts(ChromaMemory().rules()))").communicate()[0]
    assert shown == "We open at ten. Kept.\n"


@pytest.mark.parametrize("kept", [0, 100, 8_192])
def test_a_damaged_database_says_so_and_is_left_as_it_is(kept):
    draft(ChromaMemory("memory"))
    Path("memory").rename("damaged")
    database = Path("damaged/chroma.sqlite3")
    whole = database.read_bytes()
    database.write_bytes(damaged := whole[:kept] + b"\xff" * 4_096)
    for call in (ChromaMemory("damaged").lessons, lambda: draft(ChromaMemory("damaged"))):
        with pytest.raises(StoreError, match="it is damaged"):
            call()
    assert database.read_bytes() == damaged
    database.write_bytes(whole)
    assert texts(ChromaMemory("damaged").lessons()) == [LESSON]


@pytest.mark.integration
def test_a_damaged_index_says_how_to_get_every_rule_out_and_that_works():
    # Chroma first writes an index to disk at 1,000 rows.
    notes = [f"Note {number}." for number in range(1_000)]
    memory = ChromaMemory("memory", embeddings=BagOfWords(size=4))
    memory.import_lessons(io.StringIO("\n".join(json.dumps({"text": note}) for note in notes)))
    memory.add("Last.")
    for header in shutil.copytree(Path("memory"), Path("damaged")).glob("*/header.bin"):
        header.write_bytes(b"\xff" * 50)
    with pytest.raises(StoreError, match="Copy that file alone"):
        ChromaMemory("damaged").rules()
    Path("empty").mkdir()
    shutil.copy("damaged/chroma.sqlite3", "empty")
    assert texts(ChromaMemory("empty").rules()) == [*notes, "Last."]


def test_a_file_in_place_of_the_folder_says_so():
    Path("notes").write_text("Mine.")
    for call in (ChromaMemory("notes").lessons, lambda: draft(ChromaMemory("notes"))):
        with pytest.raises(StoreError, match="Name a folder"):
            call()


def test_a_folder_that_another_process_holds_is_waited_for_only_so_long():
    memory = ChromaMemory(timeout=0.05)
    draft(memory)
    with (
        FileLock(".reflexion/reflexion.lock"),
        pytest.raises(StoreError, match="another worker has held it"),
    ):
        memory.lessons()
    assert texts(memory.lessons()) == [LESSON]


def test_an_embedder_that_cannot_be_downloaded_says_what_to_do(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "empty")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    memory = ChromaMemory(embeddings=MiniLM())
    draft(memory)
    with pytest.raises(EmbedderError, match=r"Could not download.*MiniLM.*`embeddings`"):
        memory.add("Needs a vector.")
    assert texts(memory.recall(TASK)) == [LESSON]


def test_a_failing_embedder_costs_the_notes_and_never_the_policy(place):
    memory = ChromaMemory(place, embeddings=(embeddings := BagOfWords()))
    rescue(memory)
    key = memory.add("Never refund over 500.")
    embeddings.broken = True
    with pytest.raises(EmbedderError, match="no route"):
        memory.add("Refused.")
    memory.pin(key)
    assert texts(memory.brief("Refund 900").rules) == ["Never refund over 500."]
    memory.unpin(key)
    with pytest.raises(EmbedderError):
        ChromaMemory(place, embeddings=embeddings, policy_tokens=0).brief("Refund 900")


def test_a_different_embedder_is_refused_and_an_export_moves_the_rules(place):
    ChromaMemory(place, embeddings=BagOfWords()).add(RULE)
    other = ChromaMemory(place, embeddings=BagOfWords(size=64))
    with pytest.raises(EmbedderError, match="Use the same embedder"):
        other.add("Refused.")
    other.export_lessons("all.jsonl")
    other.import_lessons("all.jsonl", namespace="new")
    assert texts(other.similar(RULE, namespace="new")) == [RULE]


class RemoteStore(BaseStore):
    """Calls `before` ahead of each request."""

    def __init__(self):
        self.inner, self.before = InMemoryStore(), lambda: None

    def batch(self, operations):
        self.before()
        return self.inner.batch(operations)

    async def abatch(self, operations):
        raise NotImplementedError


def test_when_the_store_is_down_the_last_rules_are_shown_and_with_none_it_raises():
    memory = StoreMemory(store := RemoteStore(), embeddings=WORDS)
    memory.add("Never refund over 500.")
    told(memory, "Be brief.", user="u1")
    before = memory.brief("Refund 900", user="u1")
    store.before = lambda: 1 / 0
    assert memory.brief("Refund 900", user="u1") == before
    with pytest.raises(StoreError):
        memory.brief("Refund 900", "never read")


def test_a_users_rules_are_not_listed_as_none_while_the_store_is_down():
    memory = StoreMemory(store := RemoteStore(), embeddings=WORDS)
    memory.add("Be brief.", user="u1")
    store.before = lambda: 1 / 0
    with pytest.raises(StoreError):
        memory.own_rules(user="u1")


def test_each_memory_on_one_store_has_its_own_timeout(monkeypatch):
    StoreMemory(store := RemoteStore(), embeddings=WORDS).add("Be brief.")
    monkeypatch.setattr("reflexion_graph.memory.backends.deadline.wait", lambda running, _: wait([]))
    with pytest.raises(StoreError, match="within 2 s"):
        StoreMemory(store, embeddings=WORDS, timeout=2).rules()


async def test_a_hung_store_is_given_up_on_and_takes_no_thread_of_the_application():
    memory = StoreMemory(store := RemoteStore(), embeddings=WORDS, timeout=5)
    await memory.aadd("Never refund over 500.")
    await memory.abrief("Hello")
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    store.before = (released := threading.Event()).wait
    try:
        waiting = asyncio.gather(*(memory.abrief("Refund 900") for _ in range(40)))
        await asyncio.sleep(0)
        assert (await asyncio.to_thread(waiting.done)) is False
        assert {len(brief.rules) for brief in await waiting} == {1}
    finally:
        released.set()


def test_no_lock_is_held_over_a_request():
    memory = StoreMemory(store := RemoteStore(), embeddings=WORDS)
    memory.add("Be kind.")
    memory.brief("Hello")
    all_inside = threading.Barrier(8)
    store.before = lambda: all_inside.wait(20)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(memory.brief, ["Hello"] * 8))
    assert not all_inside.broken


@pytest.mark.integration
async def test_an_async_store_has_async_methods_and_says_so_to_a_sync_call(postgres_url):
    from langgraph.store.postgres.aio import AsyncPostgresStore

    async with AsyncPostgresStore.from_conn_string(postgres_url.replace("+psycopg", "")) as store:
        await store.setup()
        memory = StoreMemory(store, embeddings=WORDS)
        await asyncio.gather(*(memory.aadd("Be kind.", namespace=f"t{n}") for n in range(10)))
        assert texts((await memory.abrief("Hello", "t3")).rules) == ["Be kind."]
        with pytest.raises(StoreError, match="Use `abrief`"):
            memory.rules()


def test_a_write_that_a_store_refuses_is_not_shown_as_stored(monkeypatch):
    memory = StoreMemory(InMemoryStore(), embeddings=BagOfWords())
    memory.add("Kept.")
    with monkeypatch.context() as down:
        down.setattr(InMemoryStore, "_apply_put_ops", lambda store, puts: puts and 1 / 0)
        with pytest.raises(StoreError, match="InMemoryStore"):
            memory.add("Refused.")
    assert texts(memory.rules()) == ["Kept."]


def test_a_server_that_hangs_is_given_up_on_and_left_alone_for_a_while(monkeypatch):
    monkeypatch.setattr("reflexion_graph.memory.backends.deadline.monotonic", lambda: 1_000)
    with Gate() as gate:
        memory = ChromaMemory(gate.origin, timeout=0.2)
        for _ in range(3):
            with pytest.raises(StoreError, match=r"did not answer within 0\.2 s"):
                memory.recall(TASK)
        assert len(gate.requests) <= 1
        gate.status = 503
        monkeypatch.setattr("reflexion_graph.memory.backends.deadline.monotonic", lambda: 1_001)
        # The answer must not race the time limit on a busy machine.
        monkeypatch.setattr("reflexion_graph.memory.backends.deadline.wait", lambda running, _: wait(running))
        with pytest.raises(StoreError, match="status 503"):
            memory.recall(TASK)


@pytest.mark.parametrize(("status", "cause"), [(401, "refused the credentials"), (502, "status 502")])
@pytest.mark.parametrize("given_in", ["headers", "url", "environment"])
def test_credentials_reach_the_server_and_no_error_log_or_repr(given_in, status, cause, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    sent = SECRET
    with Gate(status) as gate:
        if given_in == "url":
            memory = ChromaMemory(gate.origin.replace("//", f"//team:{SECRET}%2F@"))
            sent = "Basic " + base64.b64encode(f"team:{SECRET}/".encode()).decode()
        elif given_in == "headers":
            memory = ChromaMemory(gate.origin, headers={"Authorization": SECRET})
        else:
            monkeypatch.setenv("CHROMA_SERVER_HEADERS", json.dumps({"Authorization": SECRET}))
            memory = ChromaMemory(gate.origin)
        with pytest.raises(StoreError, match=cause) as raised:
            memory.lessons()
    assert gate.requests[0]["Authorization"] == sent
    shown = (
        "".join(traceback.format_exception(raised.value)) + caplog.text + repr(memory) + repr(vars(memory))
    )
    assert SECRET not in shown
    assert sent not in shown


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        (f"http://team:{SECRET}/x@127.0.0.1", None),
        (f"http://127.0.0.1/?token={SECRET}", None),
        (f"ftp://team:{SECRET}@127.0.0.1", None),
        (Path(f"http://team:{SECRET}@127.0.0.1"), None),
        ("http://127.0.0.1", {"Authorization": f"{SECRET}\nHost: other"}),
        ("folder", {"Authorization": SECRET}),
    ],
)
def test_a_bad_address_is_refused_without_being_quoted(path, headers):
    with pytest.raises(ValueError, match="Chroma server") as raised:
        ChromaMemory(path, headers=headers)
    assert SECRET not in "".join(traceback.format_exception(raised.value))


@pytest.mark.integration
def test_a_server_that_is_killed_and_comes_back_has_lost_nothing(tmp_path):
    port = free_port()
    with chroma_server(tmp_path, port) as url:
        rescue(memory := ChromaMemory(url))
    with pytest.raises(StoreError, match=f"{url}: it cannot be reached"):
        draft(memory, "While it was away.")
    with chroma_server(tmp_path, port):
        assert texts(memory.brief(TASK).rules) == [RULE]
        assert texts(memory.lessons()) == [LESSON]


def test_a_large_namespace_whose_store_is_down_still_gives_the_policy_that_fits(monkeypatch):
    monkeypatch.setattr(in_use, "SCANNED", 2)
    store = RemoteStore()
    store.inner = InMemoryStore(index={"embed": WORDS, "dims": 1_024})
    store.index_config = store.inner.index_config
    memory = StoreMemory(store, embeddings=WORDS)
    memory.add("Never refund over 500.")
    notes = [learn(memory, f"item{n} costs thing{n}").id for n in range(3)]
    memory.brief("item1")
    requests = []
    store.before = lambda: requests.append(1) or 1 / 0
    assert texts(memory.brief("item1", keep=notes).rules) == ["Never refund over 500."]
    assert len(requests) == 1
    with pytest.raises(StoreError):
        StoreMemory(store, embeddings=WORDS, policy_tokens=0).brief("Refund 900")


def test_a_hidden_rule_does_not_make_the_policy_need_the_embedder():
    memory = StoreMemory(InMemoryStore(), embeddings=(embeddings := BagOfWords()))
    memory.add("We are closed.", replaces=memory.add("We open at nine."), expires=date.today())
    embeddings.broken = True
    assert texts(memory.brief("When do you open?").rules) == ["We are closed."]
