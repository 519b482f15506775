"""The Reflexion state machine."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import PregelProtocol
from langgraph.types import Checkpointer

from reflexion_graph.actors.chat import Actor
from reflexion_graph.core.attempt import Trial
from reflexion_graph.core.long_runs import STORED_ONCE, is_long
from reflexion_graph.core.migration import upgraded
from reflexion_graph.core.result import keeping_result
from reflexion_graph.core.settings import Pick, Retry
from reflexion_graph.core.state import State
from reflexion_graph.evaluators.protocol import Evaluator
from reflexion_graph.graphs.actor_choice import ChosenActor, choose_actor, is_model
from reflexion_graph.graphs.edges import NODES, Node, edges
from reflexion_graph.memory import Playbook
from reflexion_graph.models import Model, ModelLike
from reflexion_graph.nodes import Components, FailOn, Reset
from reflexion_graph.nodes.act import act
from reflexion_graph.nodes.finish import finish
from reflexion_graph.nodes.recall import recall
from reflexion_graph.prompts import Prompts
from reflexion_graph.runtime.calls import Calls, Step
from reflexion_graph.runtime.langgraph_internals import ignore_recursion_limit, show_as_subgraph
from reflexion_graph.runtime.prices import Prices
from reflexion_graph.runtime.usage import Budget


def create_reflexion(
    model: ModelLike,
    *,
    evaluator: Evaluator | None = None,
    actor: Actor | None = None,
    tools: Sequence[Any] | None = None,
    reflector: ModelLike | None = None,
    memory: Playbook | None = None,
    max_trials: int = 5,
    window: int = 3,
    patience: int | None = 2,
    checkpointer: Checkpointer = None,
    retry: Retry | None = None,
    reset: Reset | None = None,
    prompts: Prompts | None = None,
    fail_on: FailOn = (),
    response_format: Any = None,
    max_steps: int = 30,
    token_budget: int | None = None,
    time_budget: float | None = None,
    reflect: bool = True,
    show_last_attempt: bool = True,
    pick: Pick = "best",
    stream_tokens: bool = False,
    context_schema: type[Any] | None = None,
    answer_format: str | None = None,
    escalate_to: ModelLike | Actor | None = None,
    cost_budget: float | None = None,
    budget: Budget | None = None,
    prices: Prices | None = None,
    user: str | int | None = None,
    teach: bool = False,
    corrections: bool = False,
    enforce: bool = False,
    checker: ModelLike | None = None,
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """Build a graph that tries a task, judges the try, learns from a failure, and tries again.

    Args:
        model: A chat model, a name for `init_chat_model`, or `local:<hub id or folder>`.
        evaluator: Takes an `Attempt`. Returns a `Verdict`, a bool, a score from 0 to 1 or `(bool, feedback)`.
            With none, a run is one attempt with the rules recalled, and `Learner` takes the verdict later.
        actor: A chat model, or a runnable or graph that takes and returns `{"messages": [...]}`.
            By default, one call to `model`.
        tools: Makes the actor a ReAct agent with these tools.
        reflector: The model that writes lessons. By default, the `escalate_to` model or else `model`.
        memory: Where rules and lessons are kept. By default, `ChromaMemory()`.
        max_trials: The most attempts in one run.
        window: How many of the task's newest lessons the actor sees.
        patience: Stop after this many repeated trials in a row. With `None`, never.
        checkpointer: Lets a run pause, and resume after a failure.
        retry: `restart` begins each trial afresh, which repeats the side effects of tools. `revise` keeps
            the tool calls and their results, and redoes the reply. By default a trial is revised if it
            called a tool that is not read-only and there is no `reset`.
        reset: Called with the trial's number before each trial that begins afresh. Sync or async.
        prompts: Replacements for the loop's prompts.
        fail_on: The exceptions from `evaluator` that mean a wrong answer, and not a broken evaluator.
        response_format: As for `create_agent`. A reply that fails validation is a failed trial.
        max_steps: The most model turns of a tool-calling agent in one trial.
        token_budget: Start no further trial or reflection once this many tokens are spent.
        time_budget: The same, in seconds of work. Time spent paused does not count.
        reflect: With `False`, retry without writing lessons.
        show_last_attempt: Whether the actor sees its last answer and the feedback on it.
        pick: Which attempt to return. The paper returns the `last`.
        stream_tokens: Let every model call into `stream_mode="messages"`, not only the final reply.
        context_schema: The type of the run's `context`. Studio shows a pydantic model as a form.
        answer_format: `"text"`, or the language of the code that the actor is asked for and `answer` holds.
            By default, what the evaluator reads.
        escalate_to: The model for the trials after the first failure. With your own `actor`, a second actor.
        cost_budget: As `token_budget`, in US dollars.
        budget: A cap that many runs share. Once it is spent, they start no trial or reflection.
        prices: Dollars per million tokens, such as `{"my-model": {"input": 0.25, "output": 2}}`.
        user: Whose runs these are, in an app with one user. A run can name its own.
        teach: Give the actor tools to remember and forget what the user tells it.
        corrections: After each reply, ask the reflector whether the user corrected the one before.
        enforce: Have a model check replies and tool calls against the rules. Patterns act without it.
        checker: The model that does so. By default, the reflector.
    """
    if isinstance(model, PregelProtocol):
        raise TypeError(
            "`model` is a graph. Give it as `actor=`, and a chat model to reflect with as `model`."
        )
    main_model = Model(model)
    stronger = Model(cast("ModelLike", escalate_to)) if is_model(escalate_to) else None
    reflecting = (stronger or main_model) if reflector is None else Model(reflector)
    parts = Components(locals(), lambda run: reflecting)

    first = later = choose_actor(main_model, actor, tools, response_format, parts)
    if stronger is not None:
        if not (actor is None or is_model(actor)):
            raise TypeError(
                "The model inside your `actor` cannot be changed. "
                "Build the same actor on the stronger model, and give that as `escalate_to`."
            )
        later = choose_actor(stronger, None, tools, response_format, parts)
    elif escalate_to is not None:
        later = choose_actor(main_model, cast("Actor", escalate_to), None, None, parts)

    graph = _wire(parts, first, later, context_schema)
    agent = first.actor if isinstance(first.actor, Pregel) else None
    # A graph run inside another uses the outer one's store, so the agent's own must be ours.
    compiled = graph.compile(checkpointer, store=agent.store if agent else None, name="reflexion")
    if agent:
        show_as_subgraph(compiled, "act", agent)
    ignore_recursion_limit(compiled)
    return compiled


def _wire(
    parts: Components, first: ChosenActor, later: ChosenActor, context_schema: type[Any] | None
) -> StateGraph[Any, Any, Any, Any]:
    nodes: dict[str, Node] = {
        "recall": partial(recall, inputs=first.inputs, tools=first.tools | later.tools),
        "act": partial(act, first=first.actor, after_failure=later.actor, outputs=first.outputs),
        **NODES,
    }
    state = first.state(_LongRunState if is_long(parts.settings) else State)
    graph = StateGraph(state, context_schema, input_schema=first.input, output_schema=first.output)
    graph.add_edge(START, "recall")
    for name, edge in edges(parts).items():
        graph.add_node(name, _runnable(nodes[name], parts, starts_run=name == "recall"))
        if isinstance(edge, str):
            graph.add_edge(name, edge)
        else:
            graph.add_conditional_edges(name, _runnable(edge.route, parts), [edge.then, edge.otherwise])
    return graph.add_node("finish", _runnable(finish, parts)).add_edge("finish", END)


def _runnable(node: Callable[..., Any], parts: Components, *, starts_run: bool = False) -> Step[State, Any]:
    async def step(state: State, config: RunnableConfig | None, calls: Calls) -> Any:
        # Until a run has started, the state is that of the thread's last run.
        with keeping_result(None if starts_run else state):
            return await node(state if starts_run else upgraded(state), parts, calls)

    return Step("node", step)


class _LongRunState(State):
    trials: Annotated[list[Trial], STORED_ONCE]
