"""The graph's nodes as the middleware runs them, where the agent itself takes the place of `act`."""

from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from typing import Any, TypeVar, cast

from langgraph.config import get_config
from langgraph.func import task
from langgraph.runtime import get_runtime

from reflexion_graph.core.job import read_job
from reflexion_graph.core.result import keeping_result
from reflexion_graph.core.state import RunState, State, guards
from reflexion_graph.core.tool_use import described
from reflexion_graph.graphs.edges import NODES, edges
from reflexion_graph.graphs.middleware.agent_models import AgentModels
from reflexion_graph.graphs.middleware.state import ReflexionState, agents_own
from reflexion_graph.graphs.middleware.trial import OpenTrial
from reflexion_graph.nodes import Components
from reflexion_graph.nodes.caller import caller
from reflexion_graph.nodes.check import end_attempt
from reflexion_graph.nodes.evaluate import evaluate
from reflexion_graph.nodes.finish import conclude
from reflexion_graph.nodes.recall import read_rules, start
from reflexion_graph.nodes.tool_calls import check_tool_names
from reflexion_graph.runtime.calls import Calls, run_blocking
from reflexion_graph.runtime.hooks import Request

Output = TypeVar("Output")


class Loop:
    def __init__(self, parts: Components, models: AgentModels) -> None:
        self.parts = parts
        self.models = models
        self._edges = edges(parts)

    async def start(self, given: Mapping[str, Any], state: ReflexionState, calls: Calls) -> RunState:
        if not state["messages"]:
            raise ValueError("The agent was given no `messages`. Unlike the graph, it takes no `task`.")
        # With no evaluator there are no lessons to look for, unless a `task_id` names some.
        has_evaluator = self.parts.evaluator is not None
        has_human = any(message.type == "human" for message in state["messages"])
        job = read_job(
            {**given, "messages": state["messages"]},
            {},
            caller(self.parts.settings, agents_own(state) if has_evaluator else None),
            takes_any_message=not (has_evaluator and has_human),
        )
        run = await start(job, self.parts, calls)
        if earlier := state.get("reflexion"):  # Of this same turn, since each new one clears it.
            run["run_tally"]["earlier_usage"] = earlier["usage"]
        return run

    async def read_rules(self, run: RunState, request: Request, calls: Calls) -> RunState:
        """Only a model call shows the agent's tools."""
        check_tool_names(request.tools, self.parts)
        return await read_rules(run, request.state["messages"], described(request.tools), self.parts, calls)

    async def close(self, trial: OpenTrial, response: Any, calls: Calls) -> None:
        """Record what the agent did, and go on from `act`. `response` is its structured one."""
        output = trial.output(response)
        if self.parts.evaluator is not None or self.parts.corrections or guards(trial.run["run_job"]):
            step = partial(end_attempt, output, trial.conversation, trial.run, self.parts, calls)
            with keeping_result(trial.run, [output.usage]):
                trial.apply(await as_task("act", step, calls))
            await self.follow_edges("evaluate", trial, calls)
        else:  # No model is asked and nothing is stored, so there is nothing to resume or to decide.
            with keeping_result(trial.run, [output.usage]):
                trial.apply(await end_attempt(output, (), trial.run, self.parts, calls))
                trial.apply(await evaluate(cast("State", trial.run), self.parts, calls))
            trial.run["stop_reason"] = "unjudged"

    async def follow_edges(self, node: str, trial: OpenTrial, calls: Calls) -> None:
        """Run the nodes from `node` until the next is `act` or `finish`. Each updates `trial.run`.

        It stops before `reflect`, and sets `awaits_model`, if it has no model to reflect with yet.
        """
        may_wait = not trial.awaits_model  # Once is enough: after that, the trial goes without a lesson.
        trial.awaits_model = False
        while node in NODES:
            if node == "reflect" and may_wait and self.parts.reflector(trial.run) is None:
                trial.awaits_model = True
                return
            state = cast("State", {**trial.run, "messages": trial.conversation})
            with keeping_result(trial.run):
                trial.apply(await as_task(node, partial(NODES[node], state, self.parts, calls), calls))
            edge = self._edges[node]
            with keeping_result(trial.run):
                node = edge if isinstance(edge, str) else await edge.route(trial.run, self.parts, calls)

    def finish(self, run: RunState) -> dict[str, Any]:
        """The output."""
        self.models.forget(run["run_job"]["run_id"])
        return {**conclude(run), "run_id": run["run_job"]["run_id"]}

    def structured_response(self, run: RunState) -> Any:
        best = run["best_work"]
        return best and self.parts.responses.load(
            best["structured"], run["run_job"]["run_id"], best["number"]
        )


async def as_task(name: str, step: Callable[[], Coroutine[Any, Any, Output]], calls: Calls) -> Output:
    """Run `step` as a LangGraph task, which a trace shows by name and a resumed run does not pay for again.

    A task costs more CPU than the step, so there is none without a thread to resume or a callback to tell.
    """
    execution, callbacks = get_runtime().execution_info, get_config().get("callbacks")
    if not (execution and execution.thread_id) and not getattr(callbacks, "handlers", callbacks):
        return await step()

    async def awaited() -> Output:
        return await step()

    def blocking() -> Output:
        return run_blocking(step())

    awaited.__name__ = blocking.__name__ = name  # A task takes its function's name.
    return await task(awaited)() if calls.is_async else task(blocking)().result()
