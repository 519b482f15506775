"""A Python interpreter for agents, in the sandbox."""

from typing import Annotated

from langchain_core.tools import BaseTool, StructuredTool

from reflexion_graph.core.text import shorten
from reflexion_graph.runtime.calls import AWAITED, BLOCKING, Calls, run_blocking
from reflexion_graph.tools.sandbox import Sandbox
from reflexion_graph.tools.sandbox.policy import check_timeout
from reflexion_graph.tools.sandbox.python_tests import ask_harness
from reflexion_graph.tools.sandbox.session import in_session

_LONGEST_RESULT = 8000


def python_tool(*, timeout: float = 10, sandbox: Sandbox | None = None) -> BaseTool:
    """A tool that runs a script and returns what it printed. Errors and timeouts are results too."""
    check_timeout(timeout)
    sandbox = sandbox or Sandbox()

    async def arun(code: str, calls: Calls = AWAITED) -> str:
        result, _ = await in_session(lambda session: ask_harness(session, timeout, code), sandbox, calls)
        if text := result.output.rstrip():
            return shorten(text, _LONGEST_RESULT)
        return f"The script printed nothing, and exited with status {result.exit_code}."

    def run(code: Annotated[str, "A whole Python script."]) -> str:
        return run_blocking(arun(code, BLOCKING))

    description = (
        "Run a Python script, and get back what it prints and the value of its last expression. "
        "Each call starts afresh: no variables or files are kept. "
        f"It has {timeout:g} seconds{'' if sandbox.network else ' and no network'}."
    )
    # A script's files are thrown away, so it can change something only over the network or unconfined.
    metadata = {"readOnlyHint": not sandbox.network and sandbox.confinement != "unconfined"}
    return StructuredTool.from_function(run, arun, name="python", description=description, metadata=metadata)
