"""How an actor says that it could not finish."""

from collections.abc import Sequence

from langchain.agents.structured_output import StructuredOutputError
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, BaseMessage
from langgraph.errors import GraphBubbleUp, GraphRecursionError

from reflexion_graph.models.errors import is_overflow, is_refusal

OVERFLOWED = "You ran out of context: the task and what you had gathered no longer fitted in the model."


class TrialFailed(Exception):  # noqa: N818
    """The actor gave up on this trial. The trial fails with `feedback`, and the run goes on."""

    def __init__(self, feedback: str, messages: Sequence[BaseMessage] = ()) -> None:
        super().__init__(feedback)
        self.feedback = feedback
        self.messages = list(messages)
        """The trajectory up to the failure, for the reflector."""


class CallStopped(TrialFailed):
    """A tool call was not allowed. Our own agents are told why and go on. Any other loses its trial."""


class InvalidResponse(StructuredOutputError):  # noqa: N818
    """A reply missed the response format, which the agent would otherwise ask for again by itself."""

    def __init__(self, feedback: str, reply: AIMessage) -> None:
        super().__init__(feedback)
        self.ai_message = reply


def failed_trial(error: Exception, trajectory: Sequence[BaseMessage]) -> TrialFailed:
    """The failed trial that an actor's error stands for. Any other error is raised.

    An overflow before the first step is raised as `ContextOverflowError`, so that a shorter prompt is tried.
    """
    match error:
        case TrialFailed():
            failure = TrialFailed(error.feedback, error.messages or trajectory)
        case GraphRecursionError():
            failure = TrialFailed("You ran out of steps before you reached a reply.", trajectory)
        case StructuredOutputError():
            failure = TrialFailed(str(error), [*trajectory, error.ai_message])
        case GraphBubbleUp():
            raise error
        case _ if is_refusal(error):
            failure = TrialFailed(str(error), trajectory)
        case _ if is_overflow(error):
            failure = TrialFailed(OVERFLOWED, trajectory)
        case _:
            raise error
    if failure.feedback == OVERFLOWED and not failure.messages:
        raise ContextOverflowError(str(error)) from error
    return failure
