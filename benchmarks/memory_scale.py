"""What recall costs as runs, rules and tenants grow, on a folder, a Chroma server or Postgres.

    python benchmarks/memory_scale.py PLACE [runs] [rules] [first] [tenants] [--release CHECKOUT]

PLACE is an empty folder, or the URL of an empty Chroma server or Postgres database. Vectors are synthetic,
384 numbers round 20 topics, so no figure includes an embedder. Each measurement has a process of its own, and
gives the wall time, which includes the server's. `first` compares with the code in CHECKOUT.
"""

import argparse
import io
import json
import os
import statistics
import subprocess
import sys
import time
import zlib
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
from langchain_core.embeddings import Embeddings

from reflexion_graph.memory import ChromaMemory, StoreMemory

TOPICS = np.random.default_rng(0).normal(size=(20, 384))
CONNECTIONS = ExitStack()


class Synthetic(Embeddings):
    def embed_query(self, text):
        seed = zlib.crc32(text.encode())
        return (TOPICS[seed % len(TOPICS)] + 0.7 * np.random.default_rng(seed).normal(size=384)).tolist()

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


def opened(place, namespace):
    options = {"namespace": namespace, "embeddings": Synthetic(), "timeout": 600}
    if not place.startswith("postgres"):
        import chromadb  # noqa: F401  Its import is no part of a recall.

        return ChromaMemory(place, **options)
    from langgraph.store.postgres import PostgresStore

    store = CONNECTIONS.enter_context(PostgresStore.from_conn_string(place))
    store.setup()
    return StoreMemory(store, namespace=namespace, embeddings=Synthetic())


def rule(number):
    return f"Book fees on account {number:06} under code {zlib.crc32(b'%d' % number):x}."


def fill(memory, count):
    """As an import of an export, which skips the search for contradictions."""
    lines = (json.dumps({"text": rule(number), "state": "promoted"}) for number in range(count))
    memory.import_lessons(io.StringIO("\n".join(lines)))


def add_runs(memory, count):
    """The records that `count` judged runs leave, written in bulk."""
    from reflexion_graph.memory.records import Use, timestamp

    shown = tuple(rule.id for rule in memory.rules())
    uses = (Use(id=f"{run:016x}", time=timestamp(), shown=shown, passed=run % 4 > 0) for run in range(count))
    memory._last(None).put(*uses)


def recall(memory, count):
    """The seconds of the first recall and the median of later ones, and the megabytes after the first."""
    ask = getattr(memory, "brief", None) or memory.recall
    seconds = []
    for number in range(count + 1):
        started = time.perf_counter()
        ask(f"Reconcile the ledger of account {number:06}.")
        seconds.append(time.perf_counter() - started)
        if number == 0:
            megabytes = psutil.Process().memory_info().rss / 1e6
    print(json.dumps([seconds[0], statistics.median(seconds), megabytes]))


def fill_tenants(memory, count):
    for number in range(count):
        fill(memory.with_namespace(f"tenant-{number}"), 3)


def recall_tenants(memory, count):
    shown = sum(len(memory.brief("Hello", f"tenant-{number}").rules) for number in range(count))
    print(json.dumps([shown, psutil.Process().memory_info().rss / 1e6]))


STEPS = {step.__name__: step for step in (fill, add_runs, recall, fill_tenants, recall_tenants)}


def step(name, place, namespace, count, code=None):
    environment = os.environ | ({"PYTHONPATH": str(code)} if code else {})
    command = [sys.executable, __file__, "--step", name, place, namespace, str(count)]
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output or "null")


def in_turns(sides, rounds=3, recalls=100):
    """The best of several rounds for each side, a place with a namespace and a checkout."""
    measured = [[step("recall", *side[:2], recalls, side[2]) for side in sides] for _ in range(rounds)]
    return np.min(measured, axis=0)


def runs(place, options):
    step("fill", place, "runs", 50)
    [before] = in_turns([(place, "runs", None)])
    step("add_runs", place, "runs", 20_000)
    [after] = in_turns([(place, "runs", None)])
    print(f"After 20,000 runs: first recall {after[0] / before[0]:.2f}x, memory {after[2] / before[2]:.2f}x")


def rules(place, options):
    for size in (1_000, 10_000):
        step("fill", place, f"rules-{size}", size)
    small, large = in_turns([(place, "rules-1000", None), (place, "rules-10000", None)])
    print(f"Recall at 10,000 rules against 1,000: {large[1] / small[1]:.2f}x ({large[1] * 1000:.0f} ms)")


def first(place, options):
    sides = [(place, "first", None), (place, "first-release", options.release)]
    for _, namespace, code in sides:
        step("fill", place, namespace, options.size, code)
    ours, theirs = in_turns(sides, rounds=1, recalls=0)
    print(f"First recall at {options.size:,} rules: {ours[0]:.1f} s, {ours[0] / theirs[0]:.2f}x the other's")


def tenants(place, options):
    step("fill_tenants", place, "", options.tenants)
    shown, megabytes = step("recall_tenants", place, "", options.tenants)
    print(f"{options.tenants:,} tenants, {shown:,} rules shown: {megabytes:.0f} MB")


def main():
    if sys.argv[1:2] == ["--step"]:
        name, place, namespace, count = sys.argv[2:]
        with CONNECTIONS:
            STEPS[name](opened(place, namespace), int(count))
        return
    parts = {part.__name__: part for part in (runs, rules, first, tenants)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("place")
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--release", type=Path)
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--tenants", type=int, default=5_000)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.place, options)


if __name__ == "__main__":
    main()
