"""What the agent is shown, and for whom: the policy in the system message, and notes beside the user's."""

from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.runnables import RunnableLambda
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime, ServerInfo
from langgraph.store.memory import InMemoryStore

from reflexion_graph import Prompts, ReflexionMiddleware, create_reflexion
from reflexion_graph.actors import text_react
from reflexion_graph.core.messages import preceded_by
from reflexion_graph.memory import NamespaceError, StoreError, StoreMemory
from tests.fakes import ScriptedModel, scripted, tool_call
from tests.memory.parts import WORDS

QUESTION = "What is a tune-up?"
ASK = {"messages": [("user", QUESTION)]}
POLICY, NOTE = "A tune-up is 79.", "Call me Ann."
EITHER = pytest.mark.parametrize("evaluator", [None, lambda attempt: True], ids=["unjudged", "judged"])


@pytest.fixture
def taught(memory):
    memory.add(POLICY)
    memory.add(NOTE, user="ann")
    return memory


def book(day: str) -> str:
    """Change a booking."""
    return "Changed."


@EITHER
@pytest.mark.parametrize("system", [[], [("system", "A tune-up is 69.")]], ids=["bare", "system"])
def test_the_policy_ends_the_one_system_message_and_the_notes_open_the_users(
    build, taught, evaluator, system
):
    model = scripted("79.")
    build(model, evaluator=evaluator, memory=taught, user="ann").invoke(
        {"messages": [*system, ("user", QUESTION)]}
    )

    brief = taught.brief(QUESTION, user="ann")
    [[first, asked]] = model.calls
    assert (first.type, first.text.endswith(brief.policy)) == ("system", True)
    assert ("69" in first.text) == bool(system)
    assert asked.text == f"{brief.notes}\n\n{QUESTION}"


def test_a_system_prompt_in_blocks_keeps_its_cache_mark(taught):
    cached = {"type": "text", "text": "You sell.", "cache_control": {"type": "ephemeral"}}
    model, middleware = scripted("79."), [ReflexionMiddleware(memory=taught)]
    create_agent(model, system_prompt=SystemMessage([cached]), middleware=middleware).invoke(ASK)

    assert model.calls[0][0].content == [cached, {"type": "text", "text": f"\n\n{taught.brief('').policy}"}]


@EITHER
def test_a_rule_tied_to_a_tool_is_shown_before_the_call_and_rules_are_read_once_a_turn(build, evaluator):
    memory = StoreMemory(InMemoryStore(), embeddings=WORDS, policy_tokens=0)
    memory.add("Get a yes first.", tools=["book"])

    def script(messages):
        memory.add("Never work on Sundays.", pinned=True)
        return "Done." if messages[-1].type == "tool" else tool_call("book", day="Monday")

    model = ScriptedModel(script=script)
    build(model, tools=[book], evaluator=evaluator, memory=memory).invoke(ASK)

    assert ["Get a yes first." in call[0].text for call in model.calls] == [True, True]
    assert model.calls[1][-1].content == "Changed."
    assert not any("Sundays" in prompt for prompt in model.prompts)


@pytest.mark.parametrize(
    "actor",
    [create_agent, text_react, lambda model, tools: create_agent(model, tools) | (lambda state: state)],
    ids=["agent", "text", "pipe"],
)
def test_the_tools_of_a_wrapped_agent_bring_their_rules(actor):
    memory, model = (
        StoreMemory(InMemoryStore(), embeddings=WORDS, policy_tokens=0),
        scripted("Action: finish[No.]"),
    )
    memory.add("Get a yes first.", tools=["book"])
    create_reflexion(model, actor=actor(model, [book]), memory=memory).invoke(ASK)

    assert "Get a yes first." in model.calls[0][0].text


def test_a_later_middleware_cannot_erase_the_policy_in_silence(taught):
    model = scripted("79.")
    middleware = [ReflexionMiddleware(memory=taught), dynamic_prompt(lambda request: "You sell.")]
    create_agent(model, middleware=middleware).invoke(ASK)

    assert POLICY in model.prompts[0]
    with pytest.raises(ValueError, match="List ReflexionMiddleware last"):
        create_agent(model, system_prompt="Be kind.", middleware=middleware).invoke(ASK)


def test_the_reflector_is_shown_each_rule_once(build, taught):
    reflector = scripted("Hm.")
    build(scripted("Lyon", "Paris"), memory=taught, reflector=reflector, user="ann").invoke(ASK)

    assert [reflector.prompts[0].count(rule) for rule in (POLICY, NOTE)] == [1, 1]


def test_a_wrapped_graph_searches_with_the_users_words_alone(taught):
    searched, model = [], scripted("79.")

    def retrieve(state):
        searched.append(state["messages"][-1].text)

    def answer(state):
        return {"messages": [model.invoke(state["messages"])]}

    rag = StateGraph(MessagesState).add_sequence([retrieve, answer]).add_edge(START, "retrieve").compile()
    result = create_reflexion(model, actor=rag, memory=taught, user="ann").invoke(ASK)

    brief = taught.brief(QUESTION, user="ann")
    assert searched == [QUESTION]
    assert [(m.type, m.text) for m in model.calls[0]] == [
        ("system", brief.policy),
        ("human", brief.notes),
        ("human", QUESTION),
    ]
    assert [message.text for message in result["messages"]] == [QUESTION, "79."]


def test_the_wording_of_the_notes_can_be_replaced(build, taught):
    model = scripted("Paris")
    build(model, memory=taught, user="ann", prompts=Prompts(rules="Bear in mind:\n{rules}")).invoke(ASK)

    assert model.calls[0][-1].text == f"Bear in mind:\n- {NOTE}\n\n{QUESTION}"


@EITHER
def test_every_layer_is_read_and_the_later_comes_later(build, memory, evaluator):
    memory.add("Quote euros.", namespace="support")
    memory.add("Quote dollars.", namespace="acme")
    memory.add("Quote yen.", namespace="globex")
    config = {"configurable": {"reflexion": {"namespace": ["acme", "support"]}}}
    result = build(scripted("Paris"), evaluator=evaluator, memory=memory).invoke(ASK, config)

    assert [rule["text"] for rule in result["recalled"]] == ["Quote dollars.", "Quote euros."]


@pytest.mark.parametrize("known_by", range(4), ids=["config", "argument", "server", "user_id"])
def test_the_user_is_the_runs_then_the_arguments_then_the_servers_then_user_id(build, memory, known_by):
    for user in range(4):
        memory.add(f"I am user {user}.", user=user)
    in_config, argument, on_server, user_id = [None] * known_by + list(range(known_by, 4))
    signed_in = None if on_server is None else SimpleNamespace(identity=str(on_server))
    configurable = {
        "reflexion": {} if in_config is None else {"user": in_config},
        "user_id": user_id,
        "langgraph_auth_permissions": ["reflexion:any_user"],
        "__pregel_runtime": Runtime(server_info=ServerInfo("assistant", "graph", signed_in)),
    }
    loop = build(scripted("Paris"), evaluator=None, memory=memory, user=argument)
    result = loop.invoke(ASK, {"configurable": configurable})

    assert [rule["text"] for rule in result["recalled"]] == [f"I am user {known_by}."]


def signed_in_as(identity, *permissions, **settings):
    server = ServerInfo("assistant", "graph", SimpleNamespace(identity=identity))
    signed_in = {"__pregel_runtime": Runtime(server_info=server), "langgraph_auth_permissions": permissions}
    return {"configurable": {"reflexion": settings, **signed_in}}


@EITHER
def test_a_client_that_is_signed_in_may_name_only_itself(build, taught, evaluator):
    model = scripted("Paris", "Paris")
    loop = build(model, evaluator=evaluator, memory=taught)
    with pytest.raises(ValueError, match=r"'bob' is signed in.*reflexion:any_user"):
        loop.invoke(ASK, signed_in_as("bob", user="ann"))
    assert model.prompts == []

    loop.invoke(ASK, signed_in_as("ann", user="ann"))
    loop.invoke(ASK, signed_in_as("", user="ann"))
    assert [NOTE in prompt for prompt in model.prompts] == [True, True]


@EITHER
@pytest.mark.parametrize("namespace", ["acme", ["acme", "team"]])
def test_a_client_that_is_signed_in_may_name_only_the_namespaces_that_it_was_granted(
    build, memory, evaluator, namespace
):
    memory.add(POLICY, namespace="acme")
    model = scripted("Paris", "Paris")
    loop = build(model, evaluator=evaluator, memory=memory)
    acme, team = "reflexion:namespace:acme", "reflexion:namespace:team"
    with pytest.raises(ValueError, match=f"'bob' is signed in.*grant '{acme}'[.]"):
        loop.invoke(ASK, signed_in_as("bob", team, "reflexion:any_user", namespace=namespace))

    loop.invoke(ASK, signed_in_as("ann", acme, team, namespace=namespace))
    loop.invoke(ASK, signed_in_as("backend", "reflexion:any_namespace", namespace=namespace))
    assert [POLICY in prompt for prompt in model.prompts] == [True, True]


@pytest.mark.parametrize("configurable", [{"user_id": 1.5}, {"reflexion": {"user": ["ann"]}}])
def test_a_user_that_is_no_id_is_refused(build, configurable):
    with pytest.raises(ValueError, match="A user's id is text"):
        build(scripted("Paris"), evaluator=None).invoke(ASK, {"configurable": configurable})


def test_the_empty_user_id_of_a_server_with_no_authentication_is_no_user(build, taught):
    result = build(scripted("79."), evaluator=None, memory=taught).invoke(
        ASK, {"configurable": {"user_id": ""}}
    )

    assert [rule["text"] for rule in result["recalled"]] == [POLICY]


@pytest.mark.parametrize("config", [None, signed_in_as("backend")], ids=["plain", "on a server"])
def test_a_loop_inside_a_loop_serves_the_same_user(taught, config):
    model = scripted("79.")
    inner = create_reflexion(model, memory=taught)
    actor = RunnableLambda(lambda state: inner.invoke({"messages": state["messages"][-1:]}))
    create_reflexion(model, actor=actor, memory=taught, user="ann").invoke(ASK, config)

    assert NOTE in model.prompts[0]


class Flaky(InMemoryStore):
    is_down = False

    def batch(self, ops):
        if self.is_down:
            raise ConnectionError("No route.")
        return super().batch(ops)


@EITHER
def test_while_the_store_is_down_the_last_rules_are_shown_and_with_none_the_run_raises(build, evaluator):
    store, model = Flaky(), scripted("Refund 900.")
    memory = StoreMemory(store, embeddings=WORDS)
    memory.add("Never refund over 500.")
    loop = build(model, evaluator=evaluator, memory=memory)
    loop.invoke(ASK)
    store.is_down = True
    loop.invoke(ASK)

    with pytest.raises(StoreError, match="No route"):
        loop.invoke(ASK, {"configurable": {"reflexion": {"namespace": "never-read"}}})
    assert ["Never refund over 500." in prompt for prompt in model.prompts] == [True, True]


@EITHER
def test_a_missing_namespace_stops_the_run(build, evaluator):
    with pytest.raises(NamespaceError):
        build(
            scripted("Paris"), evaluator=evaluator, memory=StoreMemory(InMemoryStore(), namespace=None)
        ).solve()


def test_notes_stay_behind_the_tool_results_that_open_a_users_message():
    result = {"type": "tool_result", "tool_use_id": "t1", "content": "42"}
    shown = preceded_by("Notes.", HumanMessage([result, "Go on."]))
    assert shown.content == [result, {"type": "text", "text": "Notes.\n\n"}, "Go on."]
