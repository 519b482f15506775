"""An actor that edits a copy of a repository, and answers with the diff."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig

from reflexion_graph.actors.agent_command import AgentCommand
from reflexion_graph.actors.chat import Actor
from reflexion_graph.actors.coding_agent import run_coding_agent
from reflexion_graph.actors.failure import TrialFailed
from reflexion_graph.core import limits
from reflexion_graph.core.text import encodable, shorten
from reflexion_graph.core.trajectory import last_human
from reflexion_graph.core.transcript import attachments
from reflexion_graph.models import Model, ModelLike, redact
from reflexion_graph.prompts import repository as prompts
from reflexion_graph.prompts.template import quoted
from reflexion_graph.runtime.calls import Calls, Step
from reflexion_graph.tools.workspace.git import GitError
from reflexion_graph.tools.workspace.repository import REMARKS, Repository, require_repository


def repository_actor(
    repository: Repository,
    model: ModelLike | None = None,
    *,
    command: str | Sequence[str] | None = None,
    timeout: float = 1800,
    max_steps: int = 50,
) -> Actor:
    """Let an agent edit a clean copy of `repository` in each trial. Judge the diff with `RepositoryCheck`.

    Args:
        repository: The project and its check.
        model: The model of the built-in agent, which is confined to the copy.
        command: Instead of `model`, a command-line agent. It is **not confined**. It gets its prompt on
            stdin, or in place of the argument `{prompt}`.
        timeout: Seconds for `command` in one trial.
        max_steps: The most model turns of the built-in agent in one trial.
    """
    require_repository(repository)
    if max_steps < 1:
        raise ValueError(f"max_steps must be at least 1, not {max_steps}.")
    if command is not None and model is None:
        edit = AgentCommand(command, timeout).edit
    elif model is not None and command is None:
        edit = partial(run_coding_agent, Model(model), max_steps)
    else:
        raise ValueError("Give either a `model` for the built-in agent, or the `command` of your own.")

    async def act(given: dict[str, Any], config: RunnableConfig | None, calls: Calls) -> dict[str, Any]:
        messages = convert_to_messages(given["messages"])
        baseline = await repository.baseline(calls)
        if baseline.passed:
            return {"messages": [*messages, AIMessage(prompts.NO_CHANGE)]}
        async with repository.borrow(calls) as workspace:
            steps, unfinished = await edit(workspace, _briefed(messages, str(baseline)), calls)
            try:
                diff, dropped = await calls.run(workspace.diff)
            except GitError as error:
                raise TrialFailed(f"git cannot store your changes: {error}") from error
        # The steps go in one short message, so that most of the reflector's prompt is left for the diff.
        trajectory = [AIMessage(steps)] if steps else []
        return {"messages": [*messages, *trajectory, _reply(diff, dropped, steps, unfinished)]}

    return Step("repository_actor", act)


def _briefed(messages: Sequence[BaseMessage], baseline: str) -> list[BaseMessage]:
    task = last_human(messages)
    if task is None:
        raise ValueError("The actor needs a human message that holds the task.")
    text = prompts.TASK.format(task=task.text, baseline=quoted(redact(baseline)))
    images = attachments(task)
    briefed = HumanMessage([{"type": "text", "text": text}, *images] if images else text)
    return [briefed if message is task else message for message in messages]


def _reply(diff: str, dropped: Sequence[str], steps: str, unfinished: str | None) -> AIMessage:
    """Whatever an agent has changed is judged, even if it did not finish."""
    if unfinished and not diff:
        raise TrialFailed(f"{unfinished} {prompts.NO_CHANGE}\n{shorten(steps, 2_000)}".rstrip())
    # The fence keeps the whitespace at the end of the diff.
    text = quoted(diff.removesuffix("\n"), "diff") if diff else prompts.NO_CHANGE
    if len(text) > limits.ANSWER:
        raise TrialFailed(prompts.TOO_LARGE.format(size=len(text), limit=limits.ANSWER))
    names = encodable(shorten(", ".join(dropped), 500))
    remarks = [unfinished, names and prompts.DROPPED.format(paths=names)]
    return AIMessage(text, response_metadata={REMARKS: "\n".join(filter(None, remarks))})
