"""Three workers, a real Postgres and a real Chroma server. One worker is killed in the middle of a run."""

import os
import re
import subprocess
import sys
import threading
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest

from reflexion_graph.memory import ChromaMemory
from tests.memory.parts import chroma_server, free_port
from tests.mock_openai import HANG, MockOpenAI, prompt_of

pytestmark = pytest.mark.integration

WORKER = [sys.executable, Path(__file__).parents[2] / "examples/worker.py"]
TASKS = 100


class Pupil:
    """Is right once it has a lesson of the task's own. It leaves one worker hanging on a second trial."""

    def __init__(self):
        self.calls = Counter()
        self.hanging = threading.Event()

    def __call__(self, body):
        prompt = prompt_of(body)
        number = re.search(r"Question (\d+)", prompt)[1]
        step = "lesson" if "Write a note" in prompt else "retry" if f"Mind {number}." in prompt else "first"
        if (body["model"], step) == ("doomed", "retry") and self.calls.total() > TASKS:
            self.hanging.set()
            return HANG
        self.calls[number, step] += 1
        return {"first": "wrong", "lesson": f"Mind {number}.\nRule: Count again.", "retry": "right"}[step]


def test_every_task_ends_once_and_no_lesson_is_lost_or_doubled(postgres_url, tmp_path):
    database_url, pupil = postgres_url.replace("+psycopg", ""), Pupil()
    with ExitStack() as stack:
        chroma_url = stack.enter_context(chroma_server(tmp_path / "lessons", free_port()))
        stack.enter_context(MockOpenAI(pupil))
        database = stack.enter_context(psycopg.connect(database_url, autocommit=True))

        def start(model, *arguments):
            settings = {
                "DATABASE_URL": database_url,
                "CHROMA_URL": chroma_url,
                "REFLEXION_MODEL": f"openai:{model}",
            }
            worker = subprocess.Popen(
                [*WORKER, *arguments], env=os.environ | settings, stdout=subprocess.PIPE, text=True
            )
            stack.enter_context(worker)
            stack.callback(worker.kill)
            return worker

        assert start("any", "--setup").wait(120) == 0
        rows = [(f"q{n}", f"Question {n}") for n in range(TASKS)]
        database.cursor().executemany("INSERT INTO questions VALUES (%s, %s, 'right')", rows)
        workers = [start(model) for model in ("doomed", "second", "third")]
        assert pupil.hanging.wait(600)
        workers[0].kill()
        finished = [question for worker in workers for question in worker.communicate(timeout=600)[0].split()]

        assert [worker.returncode for worker in workers] == [-9, 0, 0]
        assert sorted(finished) == sorted(question for question, _ in rows)
        assert database.execute("SELECT DISTINCT answer FROM questions").fetchall() == [("right",)]
        assert (len(pupil.calls), set(pupil.calls.values())) == (3 * TASKS, {1})
        lessons = ChromaMemory(chroma_url).lessons()
        assert sorted(lesson.task for lesson in lessons) == sorted(task for _, task in rows)
        assert {lesson.state for lesson in lessons} == {"promoted"}
