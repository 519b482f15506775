"""What serving adds to a brief, and how long each screen takes on a large memory.

    uv run --extra serve python -m benchmarks.serving [brief | pages]

The server is `reflexion serve`, in a process of its own, on a Chroma folder. `brief` uses the default
embedder. `pages` uses a hashing one, to fill the memory quickly, so its times leave out embedding.
All times are processor time, of the client and the server together.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import unescape
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

import httpx
import psutil
from langchain_core.embeddings import Embeddings
from langgraph.store.memory import InMemoryStore

from reflexion_graph.memory import ChromaMemory, Outcome, ProposedRule, StoreMemory

SECRETS = {
    "REFLEXION_REVIEW_TOKEN": "benchmark-review-token",
    "REFLEXION_AGENT_TOKEN": "benchmark-agent-token",
}
CALLS = 200
LOADS = 3

_random = random.Random(0)
_WORDS = ["".join(_random.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(3_000)]


class Hashing(Embeddings):
    def embed_query(self, text: str) -> list[float]:
        vector = [0.0] * 384
        for word in text.split():
            vector[zlib.crc32(word.encode()) % 384] += 1
        return vector

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]


def sentence() -> str:
    return " ".join(_random.sample(_WORDS, 8)).capitalize() + "."


def milliseconds(call: Callable[[], object], times: int, server: psutil.Process) -> float:
    """The processor time of one warm call, here and in the server together."""

    def used() -> float:
        return time.process_time() + sum(server.cpu_times()[:2])

    for _ in range(1 + times // 10):
        call()
    start = used()
    for _ in range(times):
        call()
    return 1_000 * (used() - start) / times


@contextmanager
def serving(memory: str) -> Iterator[tuple[str, psutil.Process]]:
    """The server's `host:port`, and its process."""
    program = [sys.executable, "-c", "from reflexion_graph.cli import main; main()"]
    command = [*program, "serve", "--memory", memory, "--port", "0"]
    with subprocess.Popen(command, env=os.environ | SECRETS, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split("/")[2], psutil.Process(server.pid)
        finally:
            server.terminate()


def compare_briefs(
    memory: ChromaMemory, address: str, server: psutil.Process, user: str | None
) -> tuple[float, float]:
    """Each message is new, so that neither has embedded it before."""
    connection = HTTPConnection(address)
    headers = {
        "Authorization": f"Bearer {SECRETS['REFLEXION_AGENT_TOKEN']}",
        "Content-Type": "application/json",
    }
    numbers = count()

    def message() -> str:
        return f"Can I still return the saddle from order {next(numbers)}? It was never fitted."

    def over_http() -> str:
        connection.request("POST", "/v1/brief", json.dumps({"messages": message(), "user": user}), headers)
        return json.load(connection.getresponse())["policy"]

    def in_process() -> tuple[str, str, object]:
        brief = memory.brief(message(), user=user)
        return brief.policy, brief.notes, brief.mark

    return milliseconds(in_process, CALLS, server), milliseconds(over_http, CALLS, server)


def briefs(folder: Path) -> None:
    memory = ChromaMemory(folder)
    memory.add("Use centimetres.", user="u1")
    print("| Rules | User | In process, ms | Over HTTP, ms | Ratio |\n|---|---|---|---|---|")
    with serving(str(folder)) as (address, server):
        for size, label in ((50, "50, all in the policy"), (350, "400, some picked")):
            memory.add_all({"text": sentence()} for _ in range(size))
            for user in (None, "u1"):
                local, remote = compare_briefs(memory, address, server, user)
                print(f"| {label} | {user or 'none'} | {local:.2f} | {remote:.2f} | {remote / local:.2f} |")


def fill(folder: Path) -> None:
    memory = StoreMemory(InMemoryStore(), embeddings=Hashing())
    for number in range(200):
        words = {"task": sentence(), "reply": sentence(), "feedback": sentence()}
        rules = [ProposedRule(sentence()) for _ in range(5)]
        said = Outcome(**words, rules=rules, run_id=str(number), passed=False, late=True, trusted=False)
        memory.record(said)
    for _ in range(10):
        memory.add_all({"text": sentence()} for _ in range(1_000))
    memory.copy(folder)


def pages(folder: Path) -> None:
    memory = ChromaMemory(folder / "memory", embeddings=Hashing())
    if not memory.namespaces():
        fill(folder / "memory")
    (folder / "app.py").write_text(
        "from benchmarks.serving import ChromaMemory, Hashing\n"
        f"memory = ChromaMemory({str(folder / 'memory')!r}, embeddings=Hashing())"
    )
    rules = memory.rules(counts=False)
    print(f"{len(rules):,} rules in use and {len(memory.rules('pending', counts=False)):,} waiting\n")
    with (
        serving(f"{folder}/app.py:memory") as (address, server),
        httpx.Client(base_url=f"http://{address}", timeout=120, follow_redirects=True) as browser,
    ):
        browser.event_hooks = {"response": [lambda reply: reply.is_error and reply.raise_for_status()]}
        queue = browser.post("/sign-in", data={"token": SECRETS["REFLEXION_REVIEW_TOKEN"]}).text
        waiting = map(unescape, re.findall(r'form="bulk" name="rule" value="([^"]+)"', queue))
        screens = {
            "The queue": lambda: browser.get("/"),
            "Approve, and the queue again": lambda: browser.post(
                "/act", data={"do": "approve", "rule": next(waiting)}
            ),
            "The rules": lambda: browser.get("/rules"),
            "Approve, and then the rules": lambda: browser.post(
                "/act", data={"do": "approve", "rule": next(waiting), "back": "/rules"}
            ),
            "A search": lambda: browser.get("/rules", params={"q": _random.choice(_WORDS)}),
            "One rule": lambda: browser.get("/rule", params={"id": _random.choice(rules).id}),
            "A preview": lambda: browser.post("/preview", data={"text": sentence()}),
        }
        print("| Screen | ms |\n|---|---|")
        for name, load in screens.items():
            print(f"| {name} | {milliseconds(load, LOADS, server):.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["brief", "pages"])
    parser.add_argument("--keep", type=Path, help="A folder in which to keep the large memory between runs.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.part != "pages":
            briefs(Path(scratch, "small"))
        if arguments.part != "brief":
            pages(arguments.keep or Path(scratch))
