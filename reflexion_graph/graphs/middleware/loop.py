"""The graph's nodes as the middleware runs them, where the agent itself takes the place of `act`."""

from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from typing import Any, TypeVar, cast

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import BaseMessage, messages_from_dict
from langgraph.config import get_config
from langgraph.func import task
from langgraph.runtime import get_runtime

from reflexion_graph.actors.recording import ActorOutput
from reflexion_graph.core.job import read_job
from reflexion_graph.core.migration import upgraded
from reflexion_graph.core.result import attach_result
from reflexion_graph.core.settings import settings_for_run
from reflexion_graph.core.state import RunState, State, Update, merge_trials
from reflexion_graph.core.tool_use import described
from reflexion_graph.core.usage import total
from reflexion_graph.graphs.caller import caller, traits
from reflexion_graph.graphs.edges import edges
from reflexion_graph.graphs.middleware.agent_models import AgentModels
from reflexion_graph.graphs.middleware.state import ReflexionState, StepRecord, agents_own
from reflexion_graph.graphs.middleware.trial import OpenTrial
from reflexion_graph.nodes import Components
from reflexion_graph.nodes.act import record
from reflexion_graph.nodes.check import checked
from reflexion_graph.nodes.corrections import corrections
from reflexion_graph.nodes.evaluate import evaluate
from reflexion_graph.nodes.finish import conclude
from reflexion_graph.nodes.recall import read_rules, start
from reflexion_graph.nodes.reflect import reflect
from reflexion_graph.nodes.remember import remember
from reflexion_graph.nodes.tool_calls import check_tool_names
from reflexion_graph.runtime.calls import AWAITED, Calls, run_blocking

Output = TypeVar("Output")


class Loop:
    def __init__(self, parts: Components, models: AgentModels) -> None:
        self.parts = parts
        self.models = models
        self._edges = edges(parts)

    async def start(self, given: Mapping[str, Any], state: ReflexionState, calls: Calls) -> RunState:
        if not state["messages"]:
            raise ValueError("The agent was given no `messages`. Unlike the graph, it takes no `task`.")
        config = get_config()
        settings = settings_for_run(self.parts.settings, config)
        # With no evaluator there are no lessons to look for, unless a `task_id` names some.
        has_evaluator = self.parts.evaluator is not None
        job = read_job(
            {**given, "messages": state["messages"]},
            {},
            settings,
            caller(settings, config, traits(config, agents_own(state)) if has_evaluator else None),
            takes_any_message=not (has_evaluator and _has_human(state)),
        )
        return await start(job, self.parts, calls)

    async def read_rules(self, run: RunState, request: ModelRequest[Any], calls: Calls) -> RunState:
        """Only a model call shows the agent's tools."""
        check_tool_names(request.tools, self.parts)
        return await read_rules(run, request.state["messages"], described(request.tools), self.parts, calls)

    async def close(self, trial: OpenTrial, agent_state: Mapping[str, Any], calls: Calls) -> None:
        """Record what the agent did, and go on from `act` as far as `follow_edges` does."""
        with trial.keeping_result():
            _apply(await as_task("act", partial(self._attempt, trial, agent_state, calls), calls), trial)
        await self.follow_edges(self._after("act", trial.run), trial, calls)

    async def follow_edges(self, node: str, trial: OpenTrial, calls: Calls) -> None:
        """Run the nodes from `node` until the next is `act` or `finish`. Each updates `trial.run`.

        It stops before `reflect`, and sets `awaits_model`, if it has no model to reflect with yet.
        """
        was_waiting, trial.awaits_model = trial.awaits_model, False
        try:
            while node not in ("act", "finish"):
                step = self._step(node, trial, calls)
                if step is not None:
                    _apply(await as_task(node, step, calls), trial)
                elif node == "reflect" and not was_waiting:
                    trial.awaits_model = True
                    return
                node = self._after(node, trial.run)
        except BaseException as error:
            attach_result(error, trial.run)
            raise

    def finish(self, run: RunState) -> tuple[dict[str, Any], list[BaseMessage]]:
        """The output, and the steps that stand followed by the reply."""
        run_id = run["run_job"]["run_id"]
        self.models.forget(run_id)
        result, messages = conclude(run, with_steps=True)
        return {**result, "run_id": run_id}, messages

    def structured_response(self, run: RunState) -> Any:
        best = run["best_work"]
        return best and self.parts.responses.load(
            best["structured"], run["run_job"]["run_id"], best["number"]
        )

    def _after(self, node: str, run: RunState) -> str:
        edge = self._edges[node]
        return edge if isinstance(edge, str) else edge(run)

    def _step(
        self, node: str, trial: OpenTrial, calls: Calls
    ) -> Callable[[], Coroutine[Any, Any, Update]] | None:
        """`None` if the node needs the reflector, and that is not known."""
        state = cast("State", {**trial.run, "messages": trial.conversation})
        if node in _NODES:
            return partial(_NODES[node], state, self.parts, calls)
        if reflector := self.models.reflector(trial.run["run_job"]["run_id"]):
            return partial(_REFLECTORS_NODES[node], state, self.parts, calls, reflector=reflector)
        return None

    async def _attempt(self, trial: OpenTrial, agent_state: Mapping[str, Any], calls: Calls) -> Update:
        records = trial.records
        failed = next((each for each in records if "failure" in each), StepRecord())
        trajectory = trial.trajectory + messages_from_dict(failed.get("failed_messages", []))
        output = ActorOutput(
            trajectory, agent_state, failed.get("failure"), records[0].get("instructions", "")
        )
        usage = total(each["usage"] for each in records if "usage" in each)
        seconds = sum(each.get("seconds", 0) for each in records)
        attempt = record(output, usage, trial.run, self.parts)
        reflector = self.models.reflector(trial.run["run_job"]["run_id"])
        return await checked(attempt, seconds, trial.conversation, trial.run, self.parts, reflector, calls)


_NODES: dict[str, Callable[..., Coroutine[Any, Any, Update]]] = {"evaluate": evaluate, "remember": remember}
_REFLECTORS_NODES = {"reflect": reflect, "corrections": corrections}


def _has_human(state: ReflexionState) -> bool:
    return any(message.type == "human" for message in state["messages"])


def _apply(update: Update, trial: OpenTrial) -> None:
    """A task's result may come from a checkpoint of an earlier format."""
    trials = trial.run["trials"]
    if "trials" in update:
        trials = merge_trials(trials, update["trials"])
    trial.run = upgraded(cast("RunState", {**trial.run, **update, "trials": trials}))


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
    return await task(awaited)() if calls is AWAITED else task(blocking)().result()
