"""What the memory's tests share, with each other and with the processes that they start."""

import socket
import subprocess
import sys
import time
import uuid
import zlib
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from langchain_core.embeddings import Embeddings

from reflexion_graph.memory import Outcome, ProposedRule

ROOT = Path(__file__).parents[2]
TASK = "Write is_palindrome(text), which says whether a text reads the same backwards."
SIMILAR = "Write a function that checks whether a sentence is a palindrome."
UNRELATED = "Which river flows through Budapest?"
LESSON = "I compared the raw text, so 'Race car' failed."
RULE = "Normalise case and spacing before comparing text."


class BagOfWords(Embeddings):
    """Quick, and alike for texts that share words."""

    def __init__(self, salt="", size=128):
        self.salt, self.size, self.seen, self.broken = salt, size, [], False

    def embed_query(self, text):
        if self.broken:
            raise ConnectionError("no route")
        self.seen.append(text)
        vector = [0.0] * self.size
        for word in text.lower().split():
            vector[zlib.crc32((word + self.salt).encode()) % self.size] += 1
        return vector

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


WORDS = BagOfWords(size=1_024)


def outcome(task=TASK, **fields):
    defaults = {"task_id": task, "run_id": uuid.uuid4().hex, "trial": 1, "passed": False}
    return Outcome(task=task, **defaults | fields)


def draft(memory, text=LESSON, *, task=TASK, rule=RULE, namespace=None, **fields):
    fields.setdefault("rules", [ProposedRule(rule)] if rule else [])
    return memory.remember(outcome(task, lesson=text, **fields), namespace=namespace)


def rescue(memory, text=LESSON, *, task=TASK, rule=RULE, namespace=None):
    lesson = draft(memory, text, task=task, rule=rule, namespace=namespace)
    memory.remember(outcome(task, trial=2, passed=True, proves=[lesson.id]), namespace=namespace)
    return lesson


def learn(memory, text, *, task=TASK, replaces=None, **fields):
    """The rule, after a run has written it and then passed."""
    lesson = draft(memory, f"Rule: {text}", task=task, rules=[ProposedRule(text, replaces)], **fields)
    changes = memory.record(outcome(task, trial=2, passed=True, proves=[lesson.id], **fields))
    return [*changes.added, *changes.merged][0]


def run(memory, shown, *, passed, **fields):
    return memory.record(outcome(passed=passed, shown=shown, final=True, **fields))


def late(rule=None, *, replaces=None, **fields):
    """Feedback that gave `rule`, a text or a `ProposedRule`."""
    rule = ProposedRule(rule, replaces) if isinstance(rule, str) else rule
    lesson = rule and f"Rule: {rule.text}"
    return outcome(late=True, trial=0, final=True, lesson=lesson, rules=[rule] if rule else [], **fields)


def told(memory, rule, *, trusted=False, namespace=None, **fields):
    """The rule that feedback gave, by default a stranger's."""
    changes = memory.record(late(rule, trusted=trusted, **fields), namespace=namespace)
    return [*changes.added, *changes.merged][0]


def states(memory):
    return {rule.text: rule.state for rule in memory.rules(None)}


def texts(lessons):
    return [lesson.text for lesson in lessons]


def python(code, *arguments, under=()):
    """A process with these parts and the memory's names imported, and its output piped."""
    opening = f"import sys; sys.path.insert(0, {str(ROOT)!r})\n"
    opening += "from tests.memory.parts import *\nfrom reflexion_graph.memory import *\n"
    command = [*under, sys.executable, "-u", "-c", opening + code, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def chroma_server(folder, port):
    url = f"http://127.0.0.1:{port}"
    command = [Path(sys.executable).with_name("chroma"), "run", "--host", "127.0.0.1"]
    with subprocess.Popen(
        [*command, "--path", folder, "--port", str(port)], stdout=subprocess.DEVNULL
    ) as server:
        try:
            for _ in range(600):
                assert server.poll() is None, "`chroma run` stopped."
                with suppress(httpx.TransportError):
                    httpx.get(f"{url}/api/v2/heartbeat").raise_for_status()
                    break
                time.sleep(0.1)
            yield url
        finally:
            server.kill()
