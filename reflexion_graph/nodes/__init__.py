"""One file per node. Each takes the run's state and the loop's `Components`, and returns an update."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial

from langgraph.config import get_stream_writer

from reflexion_graph.actors.structured import Responses
from reflexion_graph.core.settings import Settings
from reflexion_graph.core.state import Job, RunState, guards
from reflexion_graph.core.usage import Usage
from reflexion_graph.enforcement.checker import Checker
from reflexion_graph.enforcement.checks import Enforcer
from reflexion_graph.evaluators.answer_format import code_reader
from reflexion_graph.evaluators.protocol import Evaluator
from reflexion_graph.events import Event
from reflexion_graph.memory import Playbook
from reflexion_graph.models import Model, ModelLike
from reflexion_graph.prompts import Prompts
from reflexion_graph.runtime.prices import Prices, checked
from reflexion_graph.runtime.roles import Role, RoleMeter, in_role
from reflexion_graph.runtime.usage import Budget

FailOn = type[Exception] | Sequence[type[Exception]]
Reset = Callable[[int], object]

logger = logging.getLogger("reflexion_graph")


@dataclass(kw_only=True)
class Components:
    """All that is the same for every run, checked when the graph or the middleware is built."""

    evaluator: Evaluator | None
    memory: Playbook
    prompts: Prompts
    settings: Settings
    fail_on: FailOn
    reset: Reset | None
    answer_format: str | None
    prices: Prices | None
    budget: Budget | None
    teach: bool
    corrections: bool
    enforce: bool
    checker: ModelLike | None
    responses: Responses = field(default_factory=Responses)

    def __post_init__(self) -> None:
        if isinstance(self.evaluator, type):
            raise TypeError(f"`evaluator` is a class. Give an instance: {self.evaluator.__name__}(...).")
        if not (self.evaluator is None or callable(self.evaluator)):
            raise TypeError(
                f"`evaluator` must be a callable, such as a runnable's `invoke`, not {self.evaluator!r}."
            )
        if not isinstance(self.memory, Playbook):
            raise TypeError(
                f"`memory` must be a ChromaMemory, a StoreMemory or a WindowMemory, not {self.memory!r}. "
                "For another database, give StoreMemory a LangGraph BaseStore."
            )
        if not isinstance(self.budget, Budget | None):
            raise TypeError("`budget` must be a Budget, which runs share. For one run, set `cost_budget`.")
        self.wrong_answers = (self.fail_on,) if isinstance(self.fail_on, type) else tuple(self.fail_on)
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in self.wrong_answers):
            raise TypeError(f"`fail_on` must hold exception classes, not {self.fail_on!r}.")
        if self.checker is not None and not self.enforce:
            raise ValueError("A `checker` is asked only with enforce=True.")
        self._checker = None if self.checker is None else Model(self.checker)
        self.prices = checked(self.prices)
        self.code_reader = code_reader(self.answer_format, self.evaluator)

    def judges(self, job: Job) -> bool:
        """Whether this run's replies get a verdict. If so, they are held back until they have one."""
        return self.evaluator is not None or any(not rule["tools"] for rule in guards(job))

    def enforcer(self, run: RunState, reflector: Model | None) -> Enforcer:
        brief = run["run_job"]["brief"]
        checker = Checker(
            self._checker or reflector, self.prompts.checker, partial(self.metered, "checker", run)
        )
        return Enforcer(guards(run["run_job"]), checker, brief["policy"] if brief else "")

    def metered(
        self, role: Role, run: RunState, unrecorded: Iterable[Usage] = ()
    ) -> AbstractContextManager[RoleMeter]:
        """The scope in which to call `role`."""
        job = run["run_job"]
        is_the_reply = role == "actor" and not self.judges(job)
        is_quiet = not (is_the_reply or job["settings"]["stream_tokens"])
        return in_role(RoleMeter(role, self.prices, self.budget), run, unrecorded, is_quiet=is_quiet)

    def budget_is_spent(self) -> bool:
        return self.budget is not None and self.budget.is_spent()


def announce(event: Event) -> None:
    get_stream_writer()(event)
