"""Programming: HumanEval, MBPP and LeetcodeHardGym. The hidden tests never reach the loop."""

from reflexion_graph.bench.coding import ID_FIELDS, coding_task
from reflexion_graph.bench.strategies import Critic
from reflexion_graph.bench.tasks.task import Task, TaskOptions
from reflexion_graph.evaluators import UnitTests
from reflexion_graph.models.model import Chat
from reflexion_graph.runtime.rows.row import Row
from reflexion_graph.tools.sandbox.session import Session

_HIDDEN = (
    "The loop saw only the examples in each prompt and the tests that the model wrote. Success is decided "
    "afterwards, by the hidden tests."
)
_VISIBLE = (
    "Some tasks have no hidden tests. Success there is passing the visible tests, which the loop saw too, so "
    "it overstates how often the code is right."
)


def read(row: Row, options: TaskOptions) -> Task:
    coding = coding_task(row, row.identity(*ID_FIELDS) or str(row.number))

    def evaluator(chat: Chat, critic: Critic) -> UnitTests:
        return UnitTests(
            writer=None if coding.visible_tests else chat,
            language=coding.language,
            examples=critic != "paper",
            require_all=critic == "paper",
            sandbox=options.sandbox,
        )

    def grader(code: str) -> bool:
        return coding.grade(code, Session(options.sandbox)).passed

    return Task(
        id=coding.id,
        family="programming",
        # With the imports that the grader takes for granted, so that the loop's tests run the same code.
        given={"task": coding.preamble + coding.prompt, "tests": list(coding.visible_tests)},
        evaluator=evaluator,
        grader=grader if coding.hidden_tests else None,
        hidden=coding.hidden_tests,
        language=coding.language,
        notes=[_HIDDEN if coding.hidden_tests else _VISIBLE],
    )
