"""Programming: HumanEval, MBPP and LeetcodeHardGym. The hidden tests never reach the loop."""

from collections.abc import Sequence

from reflexion_graph.bench.grading.coding import ID_FIELDS, coding_task, grade
from reflexion_graph.bench.strategies import Critic
from reflexion_graph.bench.tasks.suite import Suite, Task, each_row
from reflexion_graph.evaluators import UnitTests
from reflexion_graph.models.model import Chat
from reflexion_graph.runtime.rows.row import Row
from reflexion_graph.tools.sandbox import Sandbox

_HIDDEN = (
    "The loop saw only the examples in each prompt and the tests that the model wrote. Success is decided "
    "afterwards, by the hidden tests."
)
_VISIBLE = (
    "Some tasks have no hidden tests. Success there is passing the visible tests, which the loop saw too, so "
    "it overstates how often the code is right."
)


def programming_suite(rows: Sequence[Row], sandbox: Sandbox) -> Suite:
    tasks = each_row(rows, lambda row: _task(row, sandbox))
    notes = sorted({_HIDDEN if task.grader else _VISIBLE for task in tasks})
    return Suite(family="programming", tasks=tasks, notes=notes)


def _task(row: Row, sandbox: Sandbox) -> Task:
    coding = coding_task(row, row.identity(*ID_FIELDS) or str(row.number))

    def evaluator(chat: Chat, critic: Critic) -> UnitTests:
        return UnitTests(
            writer=None if coding.visible_tests else chat,
            language=coding.language,
            examples=critic != "paper",
            require_all=critic == "paper",
            sandbox=sandbox,
        )

    return Task(
        id=coding.id,
        # With the imports that the grader takes for granted, so that the loop's tests run the same code.
        given={"task": coding.preamble + coding.prompt, "tests": list(coding.visible_tests)},
        evaluator=evaluator,
        grader=(lambda code: grade(coding, code, sandbox).passed) if coding.hidden_tests else None,
        hidden=coding.hidden_tests,
        language=coding.language,
    )
