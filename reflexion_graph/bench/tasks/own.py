"""The user's own tasks: rows with the keys of the graph's input."""

import logging
from collections.abc import Sequence
from typing import Any

from reflexion_graph.actors.chat import chain_of_thought
from reflexion_graph.bench.strategies import Critic
from reflexion_graph.bench.tasks.task import TOLD_BY_THE_ANSWER, Task, TaskOptions, checked_input
from reflexion_graph.evaluators import AllOf, ExactMatch, Judge, UnitTests
from reflexion_graph.evaluators.protocol import Evaluator
from reflexion_graph.models.model import Chat
from reflexion_graph.runtime.rows.row import Row, whole
from reflexion_graph.tools.sandbox.languages import find_language

logger = logging.getLogger(__name__)

_TASK = ("task", "question", "prompt")
_REFERENCE = ("reference", "answer", "expected", "expected_answer")
_TESTS = ("tests", "test")
_ID = ("task_id", "id")
COLUMNS = {*_TASK, *_REFERENCE, *_TESTS, *_ID, "messages", "data", "language"}
_SAME_CHECK = (
    "The check that told the loop when to retry also decides success, so an answer that only pleases the "
    "check counts as solved."
)


def read(row: Row, options: TaskOptions) -> Task:
    given = checked_input(_input(row))
    language = tests = None
    if "tests" in given and not options.evaluator:
        language = find_language(str(row.first("language") or options.language or "python").strip()).name
        tests = UnitTests(language=language, sandbox=options.sandbox)
        tests.trusted_tests(given["task"], given["tests"])  # Raises for a test that cannot be run.
    is_matched = not (options.evaluator or options.judge or tests)
    if is_matched and "reference" not in given:
        lack = row.lacks(_name_among(row, _TESTS), _name_among(row, _REFERENCE))
        raise ValueError(f"{lack} A task with neither needs a judge (--judge).")
    # An exact match needs the answer without the words around it.
    needs_bare_answer = is_matched or isinstance(options.evaluator, ExactMatch)
    notes = [] if options.grader else [_SAME_CHECK]
    if "reference" in given and (options.judge or not tests):  # Tests alone are not handed the reference.
        notes = [TOLD_BY_THE_ANSWER]

    def evaluator(chat: Chat, critic: Critic) -> Evaluator:
        if options.judge:
            judge = Judge(chat, options.judge)
            return AllOf(tests, judge) if tests else judge
        return tests or ExactMatch()

    return Task(
        id=row.identity(*_ID) or str(row.number),
        family="own",
        given=given,
        actor=lambda chat: chain_of_thought(chat) if needs_bare_answer else None,
        evaluator=evaluator,
        hidden=language,
        language=language,
        notes=notes,
    )


def warn_of_unread_fields(rows: Sequence[Row]) -> list[str]:
    """A column such as `context` may be what the task needs, so say it before anything is paid for."""
    unread = sorted({name for row in rows for name in row.fields} - COLUMNS)
    if not unread:
        return []
    note = f"These fields are not read, so no model sees them: {repr(unread)[1:-1]:.200}."
    logger.warning(note)
    return [note]


def _input(row: Row) -> dict[str, Any]:
    task, reference, tests = (_name_among(row, names) for names in (_TASK, _REFERENCE, _TESTS))
    if not row.filled(task, "messages"):
        for name, value in row.fields.items():
            if isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
                raise ValueError(f"{row.lacks(task)} If `{name}` holds the rows, save that list by itself.")
        raise row.lacks(task)
    return {
        "task": _trimmed(row.first(task)),
        "messages": row.structure("messages"),
        "reference": row.answer(reference),
        "tests": row.texts(tests) if _trimmed(row.first(tests)) else None,
        "data": row.structure("data"),
    }


def _name_among(row: Row, synonyms: Sequence[str]) -> str:
    """This row's name for a field. Two that differ are refused: `answer` may hold a model's answer."""
    filled = row.filled(*synonyms)
    for other in filled[1:]:
        if row.fields[other] != row.fields[filled[0]]:
            raise ValueError(
                f"`{filled[0]}` and `{other}` are both read as `{synonyms[0]}`, and they differ. Rename one."
            )
    return next((name for name in (*filled, *synonyms) if name in row.fields), synonyms[0])


def _trimmed(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else whole(value)
