"""The graphs that `langgraph.json` serves. The server calls a factory for each request, with its settings."""

import os
from functools import lru_cache
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel, ConfigDict, Field

from reflexion_graph.actors import chain_of_thought, text_react
from reflexion_graph.core.attempt import Attempt, Verdict
from reflexion_graph.evaluators import ExactMatch, Human, Judge, UnitTests
from reflexion_graph.evaluators.protocol import Evaluator, WaitingEvaluator
from reflexion_graph.graphs.feedback import create_feedback_graph
from reflexion_graph.graphs.reflexion import create_reflexion
from reflexion_graph.memory import ChromaMemory
from reflexion_graph.models import DEFAULT_MODEL, LOCAL_MODEL
from reflexion_graph.runtime.calls import Calls
from reflexion_graph.runtime.langgraph_internals import Graph
from reflexion_graph.tools import python_tool, wikipedia_tools

# Made on import, since a factory runs on the event loop, where the server forbids blocking calls.
_LESSONS = os.environ.get("REFLEXION_MEMORY") or os.path.abspath(".reflexion")  # noqa: PTH100
_PYTHON = python_tool()
_WIKIPEDIA = wikipedia_tools()


class ModelForm(BaseModel):
    model_config = ConfigDict(frozen=True)

    model: str = Field(
        default=os.environ.get("REFLEXION_MODEL") or DEFAULT_MODEL,
        description=f"provider:name. {LOCAL_MODEL} needs no key.",
    )
    namespace: str = Field(default="default", description="Whose lessons to recall and keep.")
    enforce: bool = Field(
        default=False, description="Have the model check replies and tool calls against the rules."
    )


class FeedbackForm(ModelForm):
    instructions: str = Field(
        default="You answer the customers of a shop, in one or two sentences.",
        description="The agent's system prompt.",
    )


class Form(ModelForm):
    max_trials: int = Field(default=5, ge=1, description="The most attempts at one task.")
    token_budget: int | None = Field(default=None, ge=1, description="Stop after this many tokens.")
    time_budget: float | None = Field(default=None, gt=0, description="Stop after this many seconds of work.")


class CodeForm(Form):
    language: str = Field(default="python", description="python, rust, javascript, cpp, java or go.")
    write_tests: bool = Field(
        default=True, description="Have the model write tests. Yours and the task's examples count for more."
    )


class QuestionForm(Form):
    evaluator: Literal["automatic", "person"] = Field(
        default="automatic",
        description="automatic: match the `reference` or, with none, have the model judge. person: ask you.",
    )
    criteria: str = Field(
        default="The answer is correct, complete, and answers what was asked.",
        description="What the model judges by when there is no `reference`.",
    )


class ReactForm(QuestionForm):
    wikipedia: bool = Field(
        default=True, description="Let the agent search Wikipedia, beside running Python."
    )
    tool_calling: bool = Field(default=True, description="Turn off for a model that can act only in text.")


def code(config: RunnableConfig) -> Graph:
    """Writes code until it passes its tests."""
    return _code(CodeForm.model_validate(config.get("configurable", {})))


def question(config: RunnableConfig) -> Graph:
    """Answers a question by a chain of thought."""
    return _question(QuestionForm.model_validate(config.get("configurable", {})))


def react(config: RunnableConfig) -> Graph:
    """Answers a question with tools."""
    return _react(ReactForm.model_validate(config.get("configurable", {})))


def feedback(config: RunnableConfig) -> Graph:
    """Answers once, asks whether that was right, and learns from what it is told."""
    return _feedback(FeedbackForm.model_validate(config.get("configurable", {})))


@lru_cache(maxsize=32)
def _feedback(form: FeedbackForm) -> Graph:
    memory = ChromaMemory(_LESSONS, namespace=form.namespace)
    return create_feedback_graph(form.model, memory, form.instructions, FeedbackForm, enforce=form.enforce)


@lru_cache(maxsize=32)
def _code(form: CodeForm) -> Graph:
    return _graph(form, UnitTests(writer=form.model if form.write_tests else None, language=form.language))


@lru_cache(maxsize=32)
def _question(form: QuestionForm) -> Graph:
    return _graph(form, _answer_check(form), actor=chain_of_thought(form.model))


@lru_cache(maxsize=32)
def _react(form: ReactForm) -> Graph:
    tools = [_PYTHON, *(_WIKIPEDIA if form.wikipedia else [])]
    if form.tool_calling:
        return _graph(form, _answer_check(form), tools=tools)
    return _graph(form, _answer_check(form), actor=text_react(form.model, tools))


def _graph(form: Form, evaluator: Evaluator, **acting: Any) -> Graph:
    return create_reflexion(
        form.model,
        evaluator=evaluator,
        memory=ChromaMemory(_LESSONS, namespace=form.namespace),
        max_trials=form.max_trials,
        token_budget=form.token_budget,
        time_budget=form.time_budget,
        enforce=form.enforce,
        context_schema=type(form),
        **acting,
    )


def _answer_check(form: QuestionForm) -> Evaluator:
    return Human() if form.evaluator == "person" else _MatchOrJudge(Judge(form.model, form.criteria))


class _MatchOrJudge(WaitingEvaluator):
    """A chat has nowhere to type the expected answer."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge

    async def judge(self, attempt: Attempt, calls: Calls) -> Verdict:
        return ExactMatch()(attempt) if attempt.reference else await self._judge.judge(attempt, calls)
