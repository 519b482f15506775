"""A person's ruling, through LangGraph's `interrupt`."""

from dataclasses import dataclass, replace

from langgraph.types import interrupt

from reflexion_graph.core.attempt import Attempt, Verdict
from reflexion_graph.evaluators.rulings import typed_ruling

_HOW = 'Answer "yes", or "no" followed by what is wrong.'


@dataclass(frozen=True)
class Human:
    """Pauses the run until it is resumed with a person's ruling. The graph needs a checkpointer.

    The interrupt's value holds `question`, `task`, `answer` and `trial`. A reply that could mean either a
    pass or a failure pauses the run again, with `problem` added.
    """

    question: str = "Is this answer good enough?"

    def __call__(self, attempt: Attempt) -> Verdict:
        request = {
            "question": f"{self.question} {_HOW}",
            "task": attempt.task,
            "answer": attempt.answer,
            "trial": len(attempt.trials) + 1,
        }
        while (ruling := typed_ruling(interrupt(request))) is None:
            request = {**request, "problem": f"That was neither a clear yes nor a clear no. {_HOW}"}
        unexplained = "" if ruling.passed else "A person rejected the answer and gave no reason."
        return replace(ruling, feedback=ruling.feedback or unexplained, evidence="human")
