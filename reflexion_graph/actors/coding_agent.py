"""The built-in coding agent: a ReAct agent that is confined to its workspace."""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.pregel import Pregel

from reflexion_graph.actors.failure import failed_trial
from reflexion_graph.actors.tool_agent import ToolAgent
from reflexion_graph.actors.watcher import Watcher
from reflexion_graph.core.text import shorten
from reflexion_graph.core.transcript import transcript
from reflexion_graph.models import Model
from reflexion_graph.prompts.repository import CODING_AGENT, RUN_COMMAND
from reflexion_graph.runtime.calls import AWAITED, BLOCKING, Calls, run_blocking
from reflexion_graph.tools.workspace.file_tools import file_tools
from reflexion_graph.tools.workspace.workspace import Workspace

_LONGEST_TRANSCRIPT = 6_000
_LONGEST_RESULT = 10_000


async def run_coding_agent(
    model: Model, max_steps: int, workspace: Workspace, messages: Sequence[BaseMessage], calls: Calls
) -> tuple[str, str | None]:
    """Returns a transcript of its steps, and why it did not finish, if it did not."""
    tools = await calls.run(lambda: file_tools(workspace) + _command_tools(workspace))
    agent = cast("Pregel[Any]", await ToolAgent(model, tools, CODING_AGENT, None).open(calls))
    # A resumed run gets a clean workspace, so the agent must not resume halfway through its edits.
    agent = agent.copy({"checkpointer": False})
    # One tool at a time, so that the edits of one turn do not race each other or the check.
    config: RunnableConfig = {"max_concurrency": 1, "recursion_limit": 4 * (max_steps + 1)}
    watcher = Watcher(messages, max_steps)
    unfinished = None
    try:
        await calls.watch(agent, {"messages": messages}, watcher.see, config=config, stream_mode="values")
    except Exception as error:
        if not watcher.trajectory:
            raise
        unfinished = failed_trial(error, watcher.trajectory).feedback
    return transcript(watcher.trajectory, _LONGEST_TRANSCRIPT), unfinished


def _command_tools(workspace: Workspace) -> list[BaseTool]:
    async def check(calls: Calls) -> str:
        return str(await workspace.run(calls))

    async def execute(calls: Calls, command: str) -> str:
        result = await workspace.run(calls, command.replace("\0", "") or "true")
        return f"{shorten(result.printed, _LONGEST_RESULT)}\n[exit status {result.exit_code}]".lstrip("\n")

    def run_check() -> str:
        """Run the check on the files as they are now."""
        return run_blocking(check(BLOCKING))

    def run_command(command: str) -> str:
        return run_blocking(execute(BLOCKING, command))

    project = workspace.snapshot.project
    description = RUN_COMMAND.format(
        seconds=project.timeout, network="a" if project.sandbox.network else "no"
    )
    return [
        StructuredTool.from_function(run_check, partial(check, AWAITED)),
        StructuredTool.from_function(run_command, partial(execute, AWAITED), description=description),
    ]
