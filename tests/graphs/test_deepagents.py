"""The middleware beside deepagents', which speaks in the user's role."""

import pytest
from deepagents import create_deep_agent
from deepagents.backends.filesystem import FilesystemBackend
from deepagents.middleware.rubric import RubricMiddleware
from deepagents.middleware.skills import SkillsMiddleware
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from reflexion_graph import ReflexionMiddleware
from reflexion_graph.evaluators import ExactMatch
from tests.fakes import scripted, tool_call

TASK = "Name the capital of France."
ASK = {"messages": [("user", TASK)], "reference": "Paris"}


def ruling(result):
    criteria = [{"name": "It is polite.", "passed": result == "satisfied", "gap": "It is curt."}]
    return tool_call("GraderResponse", result=result, explanation="So.", criteria=criteria)


@pytest.mark.parametrize("order", [1, -1])
def test_a_rubrics_feedback_is_not_the_task(memory, order):
    tasks = []
    ours = ReflexionMiddleware(evaluator=lambda a: tasks.append(a.task) or ExactMatch()(a), memory=memory)
    rubric = RubricMiddleware(model=scripted(ruling("needs_revision"), ruling("satisfied")))
    model = scripted("Paris", "Paris.")
    result = create_agent(model, middleware=[rubric, ours][::order]).invoke(
        {**ASK, "rubric": "It is polite."}
    )

    assert (result["reflexion"]["stop_reason"], result["messages"][-1].text) == ("solved", "Paris.")
    assert set(tasks) == {TASK}


@pytest.mark.parametrize("evaluator", [None, lambda attempt: True], ids=["unjudged", "judged"])
@pytest.mark.parametrize("order", [1, -1])
def test_usage_covers_every_reply_that_a_rubric_asks_for_and_no_earlier_turn(memory, order, evaluator):
    ours = ReflexionMiddleware(evaluator=evaluator, memory=memory)
    again = ruling("needs_revision")
    rubric = RubricMiddleware(model=scripted(again, again, ruling("satisfied"), ruling("satisfied")))
    model = scripted("Paris", "Paris.", "It is Paris.", "Paris, again.")
    agent = create_agent(model, middleware=[rubric, ours][::order], checkpointer=InMemorySaver())
    ask, thread = {**ASK, "rubric": "It is polite."}, {"configurable": {"thread_id": "1"}}

    assert agent.invoke(ask, thread)["reflexion"]["usage"]["total_tokens"] == 3 * 15
    assert agent.invoke(ask, thread)["reflexion"]["usage"]["total_tokens"] == 15


@pytest.mark.parametrize("order", [1, -1])
def test_a_pinned_skill_is_not_the_task_and_outlives_a_retry(memory, tmp_path, order):
    (tmp_path / "skills/atlas").mkdir(parents=True)
    (tmp_path / "skills/atlas/SKILL.md").write_text(
        "---\nname: atlas\ndescription: Maps.\n---\nLook north.\n"
    )
    skills = SkillsMiddleware(
        backend=FilesystemBackend(root_dir=tmp_path, virtual_mode=True), sources=["/skills/"]
    )
    tasks, model = [], scripted("Lyon", "Paris")
    ours = ReflexionMiddleware(
        evaluator=lambda a: tasks.append(a.task) or ExactMatch()(a), memory=memory, reflect=False
    )
    create_agent(model, middleware=[skills, ours][::order]).invoke({**ASK, "pinned_skills": ["atlas"]})

    assert tasks == [TASK, TASK]
    assert [prompt.count("Look north.") for prompt in model.prompts] == [1, 1]


@pytest.mark.parametrize("evaluator", [None, lambda attempt: True], ids=["unjudged", "judged"])
def test_a_subagent_with_the_middleware_has_the_runs_rules(memory, evaluator):
    memory.add("Quote euros.", namespace="acme")
    memory.add("Call me Ann.", namespace="acme", user="ann")
    helper = scripted("79 euros.")
    pricer = {
        "name": "pricer",
        "description": "Knows prices.",
        "system_prompt": "You price.",
        "model": helper,
        "middleware": [ReflexionMiddleware(memory=memory)],
    }
    model = scripted(*(tool_call("task", subagent_type="pricer", description="A tune-up?"), "It is 79."))
    agent = create_deep_agent(
        model, subagents=[pricer], middleware=[ReflexionMiddleware(memory=memory, evaluator=evaluator)]
    )
    config = {"configurable": {"reflexion": {"namespace": "acme", "user": "ann"}}}
    result = agent.invoke({"messages": [("user", "What is a tune-up?")]}, config)

    assert ("Quote euros." in helper.calls[0][0].text, "Call me Ann." in helper.calls[0][-1].text) == (
        True,
        True,
    )
    assert (result["reflexion"]["answer"], result["reflexion"]["usage"]["total_tokens"]) == ("It is 79.", 45)
