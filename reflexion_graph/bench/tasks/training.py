"""Keeping the tasks that memory learns from apart from those that are scored."""

import random
from collections.abc import Sequence
from dataclasses import replace

from reflexion_graph.bench.tasks.loading import Tasks, load_suite
from reflexion_graph.bench.tasks.suite import Suite, Task, TaskOptions


def with_training(suite: Suite, train: float | Tasks, options: TaskOptions) -> Suite:
    """`suite` with tasks to learn from: a share of its own, or others."""
    scored = suite.tasks
    if isinstance(train, int | float):
        training, scored = _split(suite.tasks, train)
    else:
        # Rows with no id of their own are numbered from 1 in both files.
        numbered = enumerate(load_suite(train, options).tasks, 1)
        training = [replace(task, id=f"train-{n}") if task.id == str(n) else task for n, task in numbered]
    _refuse_overlap(training, scored)
    return replace(suite, tasks=scored, training=training)


def _split(tasks: Sequence[Task], share: float) -> tuple[list[Task], list[Task]]:
    """(train, test). The same tasks always split the same way, and a sorted file splits evenly."""
    size = round(len(tasks) * share) if 0 < share < 1 else 0
    if not 0 < size < len(tasks):
        raise ValueError(
            f"A training share of {share} leaves none of the {len(tasks)} tasks to learn from, or none to "
            "score. Give a share between 0 and 1."
        )
    # Only `random()` is promised to give the same numbers in every version of Python.
    generator = random.Random(0)
    chosen = set(sorted(range(len(tasks)), key=lambda _: generator.random())[:size])
    return (
        [task for place, task in enumerate(tasks) if place in chosen],
        [task for place, task in enumerate(tasks) if place not in chosen],
    )


def _refuse_overlap(train: Sequence[Task], test: Sequence[Task]) -> None:
    ids = {task.id for task in train}
    contents = {task.content() for task in train}
    for task in test:
        if task.id in ids or task.content() in contents:
            raise ValueError(
                f"Task {task.id!r}, or one with its id, is also among the training tasks, so it would "
                "measure recall and not transfer. Remove one of the two."
            )
