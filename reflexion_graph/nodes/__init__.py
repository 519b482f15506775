"""One file per node. Each takes the run's state and the loop's `Components`, and returns an update."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from langgraph.config import get_stream_writer

from reflexion_graph.actors.structured import Responses
from reflexion_graph.core.settings import settings_among
from reflexion_graph.core.state import Job, RunState, guards
from reflexion_graph.core.usage import Usage
from reflexion_graph.enforcement.checker import Checker
from reflexion_graph.enforcement.checks import Enforcer
from reflexion_graph.evaluators.answer_format import code_reader
from reflexion_graph.evaluators.protocol import Evaluator
from reflexion_graph.events import Event
from reflexion_graph.memory import ChromaMemory, Playbook
from reflexion_graph.models import Model
from reflexion_graph.prompts import Prompts
from reflexion_graph.runtime.prices import checked
from reflexion_graph.runtime.roles import Role, RoleMeter, in_role
from reflexion_graph.runtime.usage import Budget

FailOn = type[Exception] | Sequence[type[Exception]]
Reset = Callable[[int], object]

logger = logging.getLogger("reflexion_graph")


class Components:
    """All that is the same for every run, from the arguments of `create_reflexion` or the middleware."""

    def __init__(self, given: Mapping[str, Any], reflector: Callable[[RunState], Model | None]) -> None:
        _check(given)
        self.reflector = reflector
        """It gives `None` in a resumed run, until the middleware has seen the agent's model."""
        self.settings = settings_among(given)
        self.evaluator: Evaluator | None = given["evaluator"]
        self.wrong_answers = _exception_classes(given["fail_on"])
        self.code_reader = code_reader(given["answer_format"], self.evaluator)
        self.memory: Playbook = ChromaMemory() if given["memory"] is None else given["memory"]
        self.prompts: Prompts = given["prompts"] or Prompts()
        self.reset: Reset | None = given["reset"]
        self.prices = checked(given["prices"])
        self.budget: Budget | None = given["budget"]
        self.teach: bool = given["teach"]
        self.corrections: bool = given["corrections"]
        self.enforce: bool = given["enforce"]
        self.checker = None if given["checker"] is None else Model(given["checker"])
        self.responses = Responses()

    def judges(self, job: Job) -> bool:
        """Whether this run's replies get a verdict. If so, they are held back until they have one."""
        return self.evaluator is not None or any(not rule["tools"] for rule in guards(job))

    def enforcer(self, run: RunState) -> Enforcer:
        brief = run["run_job"]["brief"]
        scope = partial(self.metered, "checker", run)
        checker = Checker(self.checker or self.reflector(run), self.prompts.checker, scope)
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


def _check(given: Mapping[str, Any]) -> None:
    evaluator, memory = given["evaluator"], given["memory"]
    if isinstance(evaluator, type):
        raise TypeError(f"`evaluator` is a class. Give an instance: {evaluator.__name__}(...).")
    if not (evaluator is None or callable(evaluator)):
        raise TypeError(f"`evaluator` must be a callable, such as a runnable's `invoke`, not {evaluator!r}.")
    if not isinstance(memory, Playbook | None):
        raise TypeError(
            f"`memory` must be a ChromaMemory, a StoreMemory or a WindowMemory, not {memory!r}. "
            "For another database, give StoreMemory a LangGraph BaseStore."
        )
    if not isinstance(given["budget"], Budget | None):
        raise TypeError("`budget` must be a Budget, which runs share. For one run, set `cost_budget`.")
    if given["checker"] is not None and not given["enforce"]:
        raise ValueError("A `checker` is asked only with enforce=True.")


def _exception_classes(fail_on: FailOn) -> tuple[type[Exception], ...]:
    kinds = (fail_on,) if isinstance(fail_on, type) else tuple(fail_on)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
        raise TypeError(f"`fail_on` must hold exception classes, not {fail_on!r}.")
    return kinds


def announce(event: Event) -> None:
    get_stream_writer()(event)
