"""Turning a strategy and a task into a graph, with the models that all runs share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel
from langgraph.types import Checkpointer

from reflexion_graph.bench import fingerprint
from reflexion_graph.bench.strategies import Strategy, rising_temperature
from reflexion_graph.bench.tasks.task import Task
from reflexion_graph.core.attempt import Attempt, Verdict
from reflexion_graph.evaluators.protocol import Evaluator, ReadsCode
from reflexion_graph.graphs.reflexion import create_reflexion
from reflexion_graph.memory import Playbook
from reflexion_graph.models import Model, ModelLike
from reflexion_graph.models.inspection import keys_of
from reflexion_graph.models.model import Chat
from reflexion_graph.runtime.calls import BLOCKING, run_blocking
from reflexion_graph.runtime.langgraph_internals import Graph
from reflexion_graph.runtime.usage import Budget

UNCHECKED = "unchecked"


@dataclass(frozen=True)
class Models:
    first: Chat
    """Makes each first attempt, and serves the evaluators."""
    later: Chat
    reflector: Chat
    fingerprints: Mapping[str, str | None]

    @classmethod
    def open(
        cls,
        model: ModelLike,
        escalate_to: ModelLike | None,
        reflector: ModelLike | None,
        **sampling: float | None,
    ) -> "Models":
        first = _opened(model, **sampling)
        later = _opened(escalate_to) if escalate_to else first
        reflecting = _opened(reflector) if reflector else later
        fingerprints = {
            "model": fingerprint.of_model(model, first),
            "escalate_to": fingerprint.of_model(escalate_to, later) if escalate_to else None,
            "reflector": fingerprint.of_model(reflector, reflecting) if reflector else None,
        }
        return cls(first, later, reflecting, fingerprints)

    def api_keys(self) -> list[str]:
        return [key for chat in (self.first, self.later, self.reflector) for key in keys_of(chat)]


@dataclass(frozen=True)
class Experiment:
    models: Models
    max_trials: int
    budget: Budget
    settings: Mapping[str, Any]
    """Passed on to `create_reflexion`."""

    def model(self, strategy: Strategy, trial: int) -> Chat:
        """The actor's model, which is all that differs from trial to trial."""
        if trial == 1:
            return self.models.first
        if not strategy.raises_temperature:
            return self.models.later
        temperature = rising_temperature(vars(self.models.later).get("temperature"), trial, self.max_trials)
        return _adjusted(self.models.later, "temperature", temperature)

    def graph(
        self, chat: Chat, task: Task, strategy: Strategy, memory: Playbook, saver: Checkpointer
    ) -> Graph:
        critic = task.critic(strategy)
        evaluator = task.evaluator(self.models.first, critic)
        settings = dict(self.settings)
        if strategy.critic != "ours":  # The paper's strategies keep its window of lessons.
            settings.setdefault("window", 1 if task.family == "programming" else 3)
        return create_reflexion(
            chat,
            actor=task.actor(chat),
            evaluator=_Unchecked(evaluator) if critic == "none" else evaluator,
            memory=memory,
            reflector=self.models.reflector,
            max_trials=self.max_trials if strategy.retries else 1,
            patience=strategy.patience,
            reflect=strategy.reflects,
            show_last_attempt=strategy.sees_last_attempt,
            pick=strategy.pick,
            checkpointer=saver,
            **settings,
        )


class _Unchecked:
    """Passes nothing and runs nothing, yet reads code as the evaluator that it replaces does."""

    def __init__(self, replaced: Evaluator) -> None:
        if isinstance(replaced, ReadsCode):
            self.language = replaced.language
            self.extract = replaced.extract

    def __call__(self, attempt: Attempt) -> Verdict:
        return Verdict(False, feedback="Nothing checked this answer, so it may be wrong.", evidence=UNCHECKED)


def _opened(model: ModelLike, **sampling: float | None) -> Chat:
    """The chat model, with those of `sampling` that are not `None`."""
    chat = run_blocking(Model(model).open(BLOCKING))
    for field, value in sampling.items():
        if value is not None:
            chat = _adjusted(chat, field, value)
    return chat


def can_set(chat: Chat, field: str) -> bool:
    if not isinstance(chat, BaseChatModel) or field not in type(chat).model_fields:
        return False
    return (chat.profile or {}).get(field) is not False


def _adjusted(chat: Chat, field: str, value: float) -> Chat:
    if not (isinstance(chat, BaseChatModel) and can_set(chat, field)):
        raise ValueError(f"This model has no `{field}` that can be set. Leave it out.")
    return chat.model_copy(update={field: value})
