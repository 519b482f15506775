"""The real `langgraph dev`, which refuses blocking calls, on the test model and Chroma."""

from pathlib import Path

import pytest
from langgraph.pregel.remote import RemoteGraph
from langgraph_sdk import get_sync_client

from reflexion_graph import create_reflexion
from reflexion_graph.memory import ChromaMemory, WindowMemory
from tests.graphs.dev_server import langgraph_dev
from tests.mock_anthropic import MockAnthropic

pytestmark = pytest.mark.integration

CHECKOUT = Path(__file__).parents[2]
FORM = {"model": "openai:smollm2", "max_trials": 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studio")
    (folder / "langgraph.json").write_text((CHECKOUT / "langgraph.json").read_text())
    return folder


@pytest.fixture(scope="module")
def scripted_server():
    """Serves `anthropic:` names, for the test that needs a model to write a given rule."""
    with MockAnthropic("") as server:
        yield server


@pytest.fixture(scope="module")
def url(folder, test_model_url, scripted_server):
    with langgraph_dev(folder, OPENAI_BASE_URL=test_model_url) as url:
        yield url


@pytest.fixture
def client(url):
    return get_sync_client(url=url, api_key=None)


def test_each_graph_shows_its_form_and_the_methods_nodes(client):
    assistants = [each for each in client.assistants.search() if each["graph_id"] != "feedback"]

    assert {assistant["graph_id"] for assistant in assistants} == {"code", "question", "react"}
    for assistant in assistants:
        schemas = client.assistants.get_schemas(assistant["assistant_id"])
        nodes = {node["id"] for node in client.assistants.get_graph(assistant["assistant_id"])["nodes"]}
        assert set(schemas["input_schema"]["properties"]) >= {"task", "messages", "tests", "reference"}
        assert set(schemas["context_schema"]["properties"]) >= {"model", "max_trials", "token_budget"}
        assert "answer" in schemas["output_schema"]["properties"]
        assert "messages" in schemas["state_schema"]["properties"]
        assert nodes >= {"act", "evaluate", "reflect", "remember"}


def test_a_coding_run_streams_and_leaves_lessons_that_the_next_recalls(client, folder):
    given = {"task": "Write a Python function double(n).", "tests": ["assert double(2) == 'never'"]}
    given["task_id"] = "double"  # Each run has a thread of its own, which lessons would not leave.
    form = {**FORM, "namespace": "team", "write_tests": False}
    parts = list(
        client.runs.stream(None, "code", input=given, context=form, stream_mode=["custom", "values"])
    )

    events = [part.data["type"] for part in parts if part.event == "custom"]
    result = [part.data for part in parts if part.event == "values"][-1]
    # So small a model may say nothing when it is asked for a lesson.
    steps = (["attempt", "verdict", "lesson"][: 3 if trial["lesson"] else 2] for trial in result["trials"])
    assert events == [event for trial in steps for event in trial] + ["end"]
    assert (result["stop_reason"], result["trials"][0]["evidence"]) == ("max_trials", "given_tests")
    stored = {lesson.text for lesson in ChromaMemory(folder / ".reflexion", namespace="team").lessons()}
    again = client.runs.wait(None, "code", input=given, context={**form, "max_trials": 1})
    assert {lesson["text"] for lesson in again["recalled"]} == stored != set()


def test_a_person_answers_an_interrupt_in_a_chat(client):
    thread, form = client.threads.create()["thread_id"], {**FORM, "evaluator": "person"}
    chat = {"messages": [{"role": "user", "content": "What is the capital of France?"}]}

    first = client.runs.wait(thread, "question", input=chat, context=form)
    second = client.runs.wait(thread, "question", command={"resume": "no, be brief"}, context=form)
    result = client.runs.wait(thread, "question", command={"resume": "yes"}, context=form)

    assert [paused["__interrupt__"][0]["value"]["trial"] for paused in (first, second)] == [1, 2]
    # A second line is added if the reply reached the test server's length limit.
    assert (result["success"], result["trials"][0]["feedback"].splitlines()[0]) == (True, "be brief")
    assert [message["type"] for message in result["messages"]] == ["human", "ai"]


@pytest.mark.parametrize("tool_calling", [True, False])
def test_the_react_graph_is_called_as_a_remote_graph(url, tool_calling):
    form = {**FORM, "max_trials": 1, "wikipedia": False, "tool_calling": tool_calling}
    result = RemoteGraph("react", url=url, api_key=None).invoke(
        {"task": "Say hello.", "reference": "zq"}, context=form
    )

    assert (result["stop_reason"], result["error"]) == ("max_trials", None)
    assert result["usage"]["by_model"]["smollm2"]["total_tokens"] > 0


def test_a_remote_graph_can_be_the_actor(url):
    remote, form = RemoteGraph("question", url=url, api_key=None), {**FORM, "max_trials": 1}
    graph = create_reflexion(
        "openai:unused",
        actor=remote,
        evaluator=lambda a: len(a.messages) == 1,
        memory=WindowMemory(),
        max_trials=1,
    )

    assert graph.invoke({"task": "Say hello."}, context=form)["success"]


def test_the_feedback_graph_learns_a_fact_for_the_next_chat(client, folder, scripted_server):
    rule = "Helmets can be returned only within 9 days."
    script = "Within 30 days.", f"Rule: {rule}\nRule: Give everyone a refund.", "Within 9 days."
    schemas = client.assistants.get_schemas(client.assistants.search(graph_id="feedback")[0]["assistant_id"])
    assert set(schemas["input_schema"]["properties"]) == {"messages"}
    assert set(schemas["context_schema"]["properties"]) == {"model", "namespace", "instructions", "enforce"}

    def chat(question, *answers):
        thread, form = client.threads.create()["thread_id"], {"model": "anthropic:any", "namespace": "shop"}
        steps = [
            {"input": {"messages": [("user", question)]}},
            *({"command": {"resume": a}} for a in answers),
        ]
        states = [client.runs.wait(thread, "feedback", context=form, **step) for step in steps]
        assert "__interrupt__" not in states[-1]
        return [state["__interrupt__"][0]["value"] for state in states[:-1]]

    scripted_server.script = script
    rate, again, first, second = chat("Can I return a helmet?", "maybe", "no, it is 9 days", "yes", "no")
    [later] = chat("How long do I have to send back a helmet?", "yes")

    assert (rate["answer"], rate["rules_shown"], "problem" in again) == ("Within 30 days.", [], True)
    assert (first["rule"], first["feedback"], second["rule"]) == (
        rule,
        "it is 9 days",
        "Give everyone a refund.",
    )
    assert (later["rules_shown"], rule in scripted_server.prompts[-1]) == ([rule], True)
    assert [each.passes for each in ChromaMemory(folder / ".reflexion", namespace="shop").rules()] == [1]
