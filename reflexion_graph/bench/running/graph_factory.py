"""Turning a strategy and a task into a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langgraph.types import Checkpointer

from reflexion_graph.bench.running.models import Models, adjusted
from reflexion_graph.bench.strategies import Critic, Strategy, rising_temperature
from reflexion_graph.bench.tasks.suite import Suite, Task
from reflexion_graph.core.attempt import Attempt, Verdict
from reflexion_graph.evaluators.protocol import Evaluator, ReadsCode
from reflexion_graph.graphs.reflexion import create_reflexion
from reflexion_graph.memory import Playbook, WindowMemory
from reflexion_graph.models.model import Chat
from reflexion_graph.runtime.langgraph_internals import Graph

UNCHECKED = "unchecked"


@dataclass(frozen=True)
class GraphFactory:
    """All that the runs of one comparison have in common."""

    models: Models
    suite: Suite
    max_trials: int
    settings: Mapping[str, Any]
    """Passed on to `create_reflexion`."""

    def check(self, strategies: Sequence[Strategy]) -> None:
        """Build each strategy's graph once, so that a bad setting raises before any run."""
        if any(each.critic == "none" for each in strategies) and not all(t.grader for t in self.suite.tasks):
            raise ValueError(
                "The strategy `no-tests` needs hidden tests or a grader, to tell what it solved."
            )
        for strategy in strategies:
            self.graph(self.suite.tasks[0], strategy, 1, WindowMemory(), None)

    def critic(self, task: Task, strategy: Strategy) -> Critic:
        # A single try has no use for a verdict, and is not charged for one unless it decides the result.
        if strategy.critic == "none" or (task.grader and not strategy.retries):
            return "none"
        return strategy.critic if self.suite.family == "programming" else "ours"

    def graph(
        self, task: Task, strategy: Strategy, trial: int, memory: Playbook, saver: Checkpointer
    ) -> Graph:
        """The graph for one trial. Only the actor's model differs from trial to trial."""
        chat = self.models.first if trial == 1 else self._retry_model(strategy, trial)
        critic = self.critic(task, strategy)
        evaluator = task.evaluator(self.models.first, critic)
        settings = dict(self.settings)
        if strategy.critic != "ours":  # The paper's strategies keep its window of lessons.
            settings.setdefault("window", 1 if self.suite.family == "programming" else 3)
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

    def changes_model(self, strategy: Strategy) -> bool:
        """Whether the strategy's retries need another graph than its first trial."""
        return strategy.raises_temperature or self.models.retry is not self.models.first

    def _retry_model(self, strategy: Strategy, trial: int) -> Chat:
        chat = self.models.retry
        if not strategy.raises_temperature:
            return chat
        own = vars(chat).get("temperature")
        return adjusted(chat, temperature=rising_temperature(own, trial, self.max_trials))


class _Unchecked:
    """Passes nothing and runs nothing, yet reads code as the evaluator that it replaces does."""

    def __init__(self, replaced: Evaluator) -> None:
        if isinstance(replaced, ReadsCode):
            self.language = replaced.language
            self.extract = replaced.extract

    def __call__(self, attempt: Attempt) -> Verdict:
        return Verdict(False, feedback="Nothing checked this answer, so it may be wrong.", evidence=UNCHECKED)
