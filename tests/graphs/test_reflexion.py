"""What only the graph does: wrapping actors, and being embedded."""

import operator
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, convert_to_openai_messages
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from pydantic import BaseModel

from reflexion_graph import create_reflexion
from reflexion_graph.evaluators import ExactMatch
from reflexion_graph.memory import WindowMemory
from tests.fakes import ScriptedModel, scripted, tool_call

FRANCE = {"task": "Name the capital of France.", "reference": "Paris"}
THREAD = {"configurable": {"thread_id": "one"}}


def loop(model, **options):
    return create_reflexion(model, **{"evaluator": ExactMatch(), "memory": WindowMemory(), **options})


def test_the_diagram_is_the_papers():
    edges = {(edge.source, edge.target) for edge in loop("openai:unopened").get_graph().edges}

    assert edges == {
        ("__start__", "recall"),
        ("recall", "act"),
        ("act", "evaluate"),
        ("evaluate", "reflect"),
        ("evaluate", "remember"),
        ("reflect", "remember"),
        ("remember", "act"),
        ("remember", "finish"),
        ("finish", "__end__"),
    }


def test_the_output_has_the_documented_keys_and_the_task_joins_the_conversation():
    graph = loop(scripted("Paris", "Rome"), checkpointer=InMemorySaver())
    graph.invoke(FRANCE, THREAD)
    result = graph.invoke({"task": "And Italy?", "reference": "Rome"}, THREAD)

    keys = "answer best_trial success stop_reason trials recalled usage messages structured_response error"
    assert set(result) == {*keys.split(), "broken"}
    assert [m.text for m in result["messages"]] == [FRANCE["task"], "Paris", "And Italy?", "Rome"]
    assert [m.text for m, _ in graph.stream(FRANCE, THREAD, stream_mode="messages")] == ["Rome"]


def test_a_chat_turn_does_not_inherit_the_task_before_it():
    tasks = []
    graph = loop(
        scripted("Paris"), evaluator=lambda a: tasks.append(a.task) or True, checkpointer=InMemorySaver()
    )
    graph.invoke(FRANCE, THREAD)
    graph.invoke({"messages": [("user", "And Italy?")]}, THREAD)

    assert tasks == [FRANCE["task"], "And Italy?"]
    with pytest.raises(ValueError, match="task is empty"):
        graph.invoke({"task": ""}, THREAD)


async def test_fifty_trials_run_wherever_the_graph_is_put():
    graph = loop(scripted("Lyon"), max_trials=50, patience=None)
    pipe = RunnableLambda(lambda task: {**FRANCE, "task": task}) | graph

    results = [pipe.invoke("Capital?"), await pipe.ainvoke("Capital?"), *graph.batch([FRANCE] * 2)]
    results.append([event async for event in graph.astream_events(FRANCE)][-1]["data"]["output"])

    assert [len(result["trials"]) for result in results] == [50] * 5


def test_it_is_a_node_of_a_parent_with_its_own_state_and_context():
    class Ticket(TypedDict, total=False):
        task: str
        owner: str
        answer: str
        success: bool

    @dataclass
    class Shop:
        capital: str

    inner = loop(scripted("Lyon", "Hm.", "Paris"), evaluator=lambda a: a.answer == a.context.capital)
    parent = StateGraph(Ticket, Shop).add_node("solve", inner).add_edge(START, "solve").compile()
    given = {"task": "Capital?", "owner": "support"}

    assert parent.invoke(given, context=Shop("Paris")) == {**given, "answer": "Paris", "success": True}
    assert "solve:reflect" in parent.get_graph(xray=True).nodes


@pytest.mark.filterwarnings("ignore:This API is in beta")
def test_it_is_a_tool_of_another_agent():
    inner = loop(scripted(*["Lyon"] * 9, "Paris"), reflector=scripted("Hm."), max_trials=10, patience=None)
    solver = inner.pick("answer").as_tool(
        name="solve", description="Solve.", arg_types={"task": str, "reference": str}
    )
    outer = create_agent(scripted(tool_call("solve", **FRANCE), "Done."), [solver])

    assert outer.invoke({"messages": [("user", "Go.")]})["messages"][-2].text == "Paris"


@pytest.mark.parametrize(
    "wrap", [lambda m: m, lambda m: m.bind(temperature=0), lambda m: m.with_fallbacks([m])]
)
def test_a_chat_model_can_be_the_actor(wrap):
    result = loop(scripted("Hm."), actor=wrap(scripted("Lyon", "Paris"))).invoke(FRANCE)

    assert [(trial["answer"], trial["lesson"]) for trial in result["trials"]] == [
        ("Lyon", "Hm."),
        ("Paris", None),
    ]


def test_an_actor_that_changes_its_input_does_not_reach_the_next_trial():
    seen = []

    def actor(state):
        seen.append(state["messages"][0].text)
        state["messages"][0].content = "changed"
        return {"messages": [("ai", "Lyon")]}

    loop(scripted(""), actor=RunnableLambda(actor), max_trials=2, show_last_attempt=False).invoke(
        {"messages": [("user", "Capital?")], "reference": "Paris"}
    )
    assert seen == ["Capital?", "Capital?"]


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver()])
def test_a_users_agent_keeps_its_prompt_fields_store_and_context_and_leaks_nothing(checkpointer):
    class Desk(AgentState):
        customer: str
        visits: Annotated[list[str], operator.add]

    @dataclass
    class Branch:
        city: str

    @tool
    def visit(runtime: ToolRuntime[Branch]) -> Command:
        """Visit the customer."""
        customer = runtime.store.get(("crm",), runtime.state["customer"])
        note = f"{customer.value['name']} in {runtime.context.city}"
        result = {"role": "tool", "content": note, "tool_call_id": runtime.tool_call_id}
        return Command(update={"visits": [note], "messages": [result]})

    store = InMemoryStore()
    store.put(("crm",), "c1", {"name": "Acme"})
    model = scripted(tool_call("visit"), "Lyon", tool_call("visit"), "Paris")
    parts = {"state_schema": Desk, "context_schema": Branch, "store": store, "checkpointer": InMemorySaver()}
    agent = create_agent(model, [visit], system_prompt="You sell.", **parts)
    graph = loop(scripted("Hm."), actor=agent, checkpointer=checkpointer, retry="restart")
    result = graph.invoke({**FRANCE, "customer": "c1"}, THREAD, context={"city": "Nice"})

    assert (result["success"], result["visits"]) == (True, ["Acme in Nice"])
    assert [message.type for message in model.calls[2]] == ["system", "human"]
    assert model.calls[2][0].text == "You sell."


def test_a_users_agent_gives_its_structured_response():
    class City(BaseModel):
        name: str

    model = scripted(tool_call("City", name="Lyon"), tool_call("City", name="Paris"))
    agent = create_agent(model, response_format=City)
    result = loop(
        scripted("Hm."), actor=agent, evaluator=lambda a: a.structured == City(name="Paris")
    ).invoke(FRANCE)

    assert (result["best_trial"], result["structured_response"]) == (2, {"name": "Paris"})


def test_approval_inside_a_users_agent_passes_through():
    @tool
    def lookup() -> str:
        """Look it up."""
        return "Paris"

    model = scripted(tool_call("lookup"), "Paris")
    agent = create_agent(model, [lookup], middleware=[HumanInTheLoopMiddleware({"lookup": True})])
    graph = loop(scripted("Hm."), actor=agent, checkpointer=InMemorySaver())

    assert graph.invoke(FRANCE, THREAD)["__interrupt__"][0].value["action_requests"][0]["name"] == "lookup"
    assert graph.get_state(THREAD, subgraphs=True).tasks[0].state.values["messages"][-1].tool_calls
    assert graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)["success"]


def test_a_graph_that_never_ends_fails_its_trial():
    def spin(state):
        return {"messages": [AIMessage("Thinking.")]}

    endless = (
        StateGraph(MessagesState).add_node(spin).add_edge(START, "spin").add_edge("spin", "spin").compile()
    )
    [trial] = loop(scripted("Hm."), actor=endless, max_trials=1, max_steps=1).invoke(FRANCE)["trials"]

    assert "ran out of steps" in trial["feedback"]


def test_a_code_evaluator_gets_and_returns_the_code_alone():
    class Compiles:
        language = "zig"

        def extract(self, reply, task):
            return reply.strip("`")

        def __call__(self, attempt):
            return attempt.answer == "pub fn"

    model = scripted("`pub fn`")
    result = loop(model, evaluator=Compiles()).invoke(FRANCE)

    assert (result["success"], result["answer"], result["messages"][-1].text) == (True, "pub fn", "`pub fn`")
    assert "zig code" in model.calls[0][0].text


def test_an_actor_of_the_wrong_shape_is_named():
    with pytest.raises(TypeError, match="as `actor=`"):
        loop(create_agent(scripted("")))
    assert "nothing ran" in loop(scripted(tool_call("search"))).invoke(FRANCE)["trials"][0]["feedback"]
    with pytest.raises(ValueError, match="With `actor`"):
        loop(scripted(""), actor=scripted(""), tools=[])
    with pytest.raises(TypeError, match="RunnableLambda"):
        loop(scripted(""), actor=lambda state: state)
    with pytest.raises(TypeError, match="must return"):
        loop(scripted(""), actor=RunnableLambda(lambda state: "Paris")).invoke(FRANCE)


def test_a_checkpoint_of_a_newer_format_is_refused():
    graph = loop(ScriptedModel(script=[KeyError("down")]), checkpointer=InMemorySaver())
    with pytest.raises(KeyError):
        graph.invoke(FRANCE, THREAD)
    graph.update_state(
        THREAD, {"run_job": {**graph.get_state(THREAD).values["run_job"], "format": 99}}, "recall"
    )

    with pytest.raises(ValueError, match="format 99"):
        graph.invoke(None, THREAD)


def test_rejected_replies_stay_out_of_a_stream_of_subgraphs():
    graph = loop(scripted("Hm."), actor=create_agent(scripted("Lyon", "Paris")))

    assert [m.text for _, (m, _) in graph.stream(FRANCE, stream_mode="messages", subgraphs=True)] == ["Paris"]


@pytest.mark.parametrize(
    "reply",
    [
        lambda given: [*convert_to_openai_messages(given), ("ai", "Paris")],
        lambda given: AIMessage("Paris"),
        lambda given: [*given, ("ai", "Paris"), ("user", "Approved.")],
    ],
)
def test_the_answer_is_the_actors_own_last_reply(reply):
    def evaluator(attempt):
        return (attempt.answer, attempt.messages[0].text) == ("Paris", "Paris")

    actor = RunnableLambda(lambda state: {"messages": reply(state["messages"])})
    assert loop(scripted("Hm."), actor=actor, evaluator=evaluator).invoke(FRANCE)["success"]


def test_an_actor_that_declares_a_task_gets_it_from_a_chat():
    class Asked(MessagesState):
        task: str

    echo = StateGraph(Asked).add_node("echo", lambda state: {"messages": [("ai", state["task"])]})
    graph = loop(scripted("Hm."), actor=echo.add_edge(START, "echo").compile())

    assert graph.invoke({"messages": [("user", "Paris")], "reference": "Paris"})["success"]


@pytest.mark.parametrize(("reference", "answer"), [(1e-05, "0.00001"), (1e16, "10,000,000,000,000,000")])
def test_a_reference_given_as_a_float_matches_the_number_written_out(reference, answer):
    assert loop(scripted(answer)).invoke({"task": "How much?", "reference": reference})["success"]


def test_a_loop_inside_a_loop_keeps_its_own_settings_and_reads_the_lessons():
    model = scripted("Lyon")
    inner = loop(model, evaluator=lambda attempt: False, max_trials=1)
    loop(scripted("Go north."), actor=inner).invoke(
        FRANCE, {"configurable": {"reflexion": {"max_trials": 2}}}
    )

    assert len(model.calls) == 2
    assert "Go north." in model.calls[1][-1].text


def test_an_agents_handoff_reaches_the_parent_graph():
    @tool
    def transfer() -> Command:
        """Hand over to billing."""
        return Command(goto="billing", graph=Command.PARENT)

    parent = StateGraph(MessagesState).add_edge(START, "support")
    parent.add_node(
        "support", loop(scripted(tool_call("transfer")), tools=[transfer]), destinations=("billing",)
    )
    parent.add_node("billing", lambda state: {"messages": [("ai", "Billing here.")]})

    assert (
        parent.compile().invoke({"messages": [("user", "Refund?")]})["messages"][-1].text == "Billing here."
    )


def test_the_reflector_is_shown_the_system_prompt_of_a_users_agent():
    reflector, agent = scripted("Hm."), create_agent(scripted("Lyon", "Paris"), system_prompt="You sell.")
    loop(reflector, actor=agent).invoke(FRANCE)

    assert "You sell." in reflector.prompts[0]


def test_the_answer_format_says_what_the_actor_is_asked_for():
    model = scripted("Paris")
    loop(model, answer_format="rust").invoke(FRANCE)

    assert "rust code" in model.calls[0][0].text
