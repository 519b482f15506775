"""`compare`: every strategy on every task, into a run folder."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.runnables import Runnable

from reflexion_graph.bench import fingerprint
from reflexion_graph.bench.experiment import Experiment, Models, can_set
from reflexion_graph.bench.own_memory import OwnMemory
from reflexion_graph.bench.report.page import page
from reflexion_graph.bench.report.summary import Report, report_of
from reflexion_graph.bench.run_folder import MEMORY, REPORT_JSON, REPORT_PAGE, RunFolder, claim
from reflexion_graph.bench.runner import Phase, Progress, Runner
from reflexion_graph.bench.schema import Manifest
from reflexion_graph.bench.strategies import (
    DEFAULT_STRATEGIES,
    NO_PENDING,
    STRATEGIES,
    Strategy,
    strategies_named,
)
from reflexion_graph.bench.tasks.loading import Suite, Tasks, load_suite
from reflexion_graph.bench.tasks.task import ActorLike, TaskOptions
from reflexion_graph.evaluators.protocol import Evaluator
from reflexion_graph.memory import ChromaMemory, Playbook, WindowMemory
from reflexion_graph.memory.embedder import embedder_for
from reflexion_graph.models import ModelLike
from reflexion_graph.runtime.calls import BLOCKING, run_blocking
from reflexion_graph.runtime.files import replace_file
from reflexion_graph.runtime.prices import Prices, checked
from reflexion_graph.runtime.usage import Budget
from reflexion_graph.tools.sandbox import Sandbox
from reflexion_graph.tools.sandbox.testing import run_tests

_NO_TEMPERATURE = "the temperature of this model or actor cannot be set"
_PASSED_ON = (
    "tools",
    "response_format",
    "prompts",
    "fail_on",
    "reset",
    "retry",
    "max_steps",
    "window",
    "token_budget",
)


def compare(
    model: ModelLike,
    tasks: Tasks,
    *,
    out: str | os.PathLike[str],
    strategies: str | Sequence[str] | None = None,
    max_trials: int = 5,
    actor: ActorLike | None = None,
    evaluator: Evaluator | None = None,
    grader: Evaluator | None = None,
    reflector: ModelLike | None = None,
    embeddings: Embeddings | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    judge: str | None = None,
    language: str | None = None,
    reasoning: str | None = None,
    limit: int | None = None,
    train: float | Tasks | None = None,
    concurrency: int = 4,
    token_cap: int | None = None,
    sandbox: Sandbox | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    memory: Playbook | None = None,
    pending: bool | None = None,
    escalate_to: ModelLike | None = None,
    prices: Prices | None = None,
    dollar_cap: float | None = None,
    **settings: Any,
) -> Report:
    """Run each strategy on each task, and write report.json and report.html. The same call resumes.

    Args:
        model: A chat model, or the name of one.
        tasks: A file of tasks, a folder of ALFWorld games, or dicts with the keys of the graph's input.
        out: The run folder.
        strategies: Their names. By default, all but the ablations.
            With `memory`: `reflexion`, `no-memory`, and `no-pending` if only some rules are pending.
        max_trials: The most attempts that one strategy makes at one task.
        actor: An actor, or a function that makes one from the model. The strategy
            `temperature` needs the function.
        evaluator: Judges each trial. By default, a task's `tests`, or else its `reference`.
        grader: Decides success in place of `evaluator`. The loop never sees its verdicts.
        reflector: The model that writes lessons. By default, `escalate_to` or else `model`.
        embeddings: What the memory of `reflexion` finds similar tasks with. By default, MiniLM.
        temperature: Replaces the model's own.
        max_tokens: The longest reply of `model`, in place of its own limit.
        judge: Criteria by which `model` judges your own tasks.
        language: The language of your own tasks' tests, where a row names none. By default, Python.
        reasoning: For HotPotQA: `cot`, `cot-context` (the default) or `react`.
        limit: Take only this many tasks, from the start.
        train: A share of `tasks`, or other tasks, to learn from. Memory is then frozen for the scored ones.
        concurrency: How many tasks run at once.
        token_cap: Start no further step once the run folder has spent this many tokens.
        sandbox: The limits on generated code.
        on_progress: Called after each step, from the thread that took it.
        memory: Your own memory. `reflexion` is shown the rules of a frozen copy, and the report says how
            each rule did.
        pending: Whether the rules of `memory` that wait for review are tried too. Strangers may have
            written them, so by default they are not if there are `tools`, an `actor` or an open sandbox.
        escalate_to: The model for the trials after the first, in every strategy.
        prices: Dollars per million tokens, such as `{"my-model": {"input": 0.25, "output": 2}}`.
        dollar_cap: As `token_cap`, in US dollars.
        settings: For `create_reflexion`, in every strategy: `tools`, `response_format`, `prompts`, `fail_on`,
            `reset`, `retry`, `max_steps`, `window` or `token_budget`.
    """
    _check_settings(settings, max_trials=max_trials, limit=limit, concurrency=concurrency)
    options = TaskOptions(actor, evaluator, grader, judge, language, reasoning, sandbox or Sandbox())
    _check_options(options, escalate_to)
    if memory is not None and (train is not None or embeddings is not None):
        raise ValueError("Your `memory` is tried as it is. Leave out `train` and `embeddings`.")
    budget = Budget(dollars=dollar_cap, tokens=token_cap)
    own = None if memory is None else OwnMemory(memory, pending=pending, can_act=_can_act(options, settings))
    chosen = _choose(strategies, own, has_training=train is not None)
    suite = load_suite(tasks, train, _with_actor(options, settings), limit)

    models = Models.open(model, escalate_to, reflector, temperature=temperature, max_tokens=max_tokens)
    if isinstance(actor, Runnable) or not can_set(models.later, "temperature"):
        chosen = _without_temperature(chosen, suite.notes, were_named=strategies is not None)
    experiment = Experiment(models, max_trials, budget, {**settings, "prices": checked(prices)})
    _check_can_run(experiment, suite, chosen, options.sandbox)

    manifest = Manifest(
        title=Path(tasks if isinstance(tasks, str | os.PathLike) else out).resolve().name,
        settings=_fingerprints(experiment, suite, chosen, options, own, embeddings),
        hidden_grading=any(task.grader for task in suite.tasks),
        notes=[*suite.notes, *_memory_notes(suite, chosen, own, embeddings)],
        tasks=[task.entry() for task in suite.tasks],
        train=[task.entry() for task in suite.training],
        rules=own.entries() if own else [],
    )
    with claim(Path(out), manifest, models.api_keys()) as folder:
        try:
            folder.count_against(budget)
            phases = _phases(suite, chosen, own, folder, embeddings)
            Runner(experiment, folder, on_progress).run(phases, concurrency)
        finally:
            report = _write_report(folder)
    return report


def _check_options(options: TaskOptions, escalate_to: ModelLike | None) -> None:
    if options.evaluator is not None and options.judge:
        raise ValueError("Give `evaluator` or `judge`, not both. AllOf(evaluator, Judge(...)) requires both.")
    if escalate_to is not None and isinstance(options.actor, Runnable):
        raise ValueError("With `escalate_to`, give as `actor` a function that makes the actor from a model.")
    grader = options.grader
    if grader is not None and (isinstance(grader, type) or not callable(grader)):
        raise TypeError(f"`grader` must be an evaluator, such as ExactMatch(), not {grader!r}.")


def _can_act(options: TaskOptions, settings: Mapping[str, Any]) -> bool:
    """Whether the model can affect the world."""
    is_sandbox_open = options.sandbox.confinement == "unconfined" or options.sandbox.network
    return options.actor is not None or bool(settings.get("tools")) or is_sandbox_open


def _with_actor(options: TaskOptions, settings: Mapping[str, Any]) -> TaskOptions:
    """With tools or a response format, the graph builds the actor in place of the tasks' own."""
    if options.actor is None and (settings.get("tools") or settings.get("response_format")):
        return replace(options, actor=lambda chat: None)
    return options


def _without_temperature(chosen: list[Strategy], notes: list[str], *, were_named: bool) -> list[Strategy]:
    """The strategies that can run at a fixed temperature. It adds to `notes` if that is not all of them."""
    kept = [strategy for strategy in chosen if not strategy.raises_temperature]
    if kept != chosen:
        if were_named:
            raise ValueError(f"The strategy `temperature` cannot run: {_NO_TEMPERATURE}. Leave it out.")
        notes.append(f"`temperature` was left out: {_NO_TEMPERATURE}.")
    return kept


def _fingerprints(
    experiment: Experiment,
    suite: Suite,
    chosen: list[Strategy],
    options: TaskOptions,
    own: OwnMemory | None,
    embeddings: Embeddings | None,
) -> dict[str, Any]:
    """All that must stay the same for a comparison to resume."""
    return {
        **experiment.models.fingerprints,
        "strategies": [strategy.name for strategy in chosen],
        "max_trials": experiment.max_trials,
        "tasks": fingerprint.of_tasks(suite.tasks),
        "train": fingerprint.of_tasks(suite.training),
        "memory": own.fingerprint() if own else None,
        "judge": options.judge,
        "language": options.language,
        "reasoning": suite.reasoning,
        "actor": fingerprint.of_part(options.actor),
        "evaluator": fingerprint.of_part(options.evaluator),
        "grader": fingerprint.of_part(options.grader),
        "embeddings": fingerprint.of_part(embeddings),
        **{name: fingerprint.of_part(experiment.settings.get(name)) for name in _PASSED_ON},
    }


def _phases(
    suite: Suite,
    chosen: list[Strategy],
    own: OwnMemory | None,
    folder: RunFolder,
    embeddings: Embeddings | None,
) -> list[Phase]:
    """Any tasks to learn from, and then those that are scored."""
    path = folder.path / MEMORY
    if own:
        own.snapshot.copy(path)  # The user can resume on this copy after their own memory has changed.
        memories = {"reflexion": own.tried, NO_PENDING: own.snapshot}
    else:
        # Each run has a thread, whose rules would otherwise wait for a person.
        open_memory = partial(ChromaMemory, path, embeddings=embeddings, review=False)
        memories = {"reflexion": open_memory(frozen=bool(suite.training))}
    forgetful = WindowMemory()
    scoring = (suite.tasks, {strategy: memories.get(strategy.name, forgetful) for strategy in chosen})
    # Once scoring has begun, not even a training run that met an error may change the memory.
    if not suite.training or any(folder.run(task.id, "reflexion").trials for task in suite.tasks):
        return [scoring]
    return [(suite.training, {STRATEGIES["reflexion"]: open_memory()}), scoring]


def _choose(names: str | Sequence[str] | None, own: OwnMemory | None, has_training: bool) -> list[Strategy]:
    default = own.strategies if own else DEFAULT_STRATEGIES
    chosen = strategies_named(default if names is None else names)
    named = {strategy.name for strategy in chosen}
    if has_training and "reflexion" not in named:
        raise ValueError("Only the strategy `reflexion` learns from training tasks. Add it, or drop them.")
    if NO_PENDING in named and not own:
        raise ValueError(f"The strategy `{NO_PENDING}` needs a memory of your own (--memory).")
    if own and ("reflexion" not in named or all(strategy.learns for strategy in chosen)):
        raise ValueError("To try a memory, run the strategy `reflexion` and another, such as `no-memory`.")
    return chosen


def _check_settings(settings: Mapping[str, Any], **counts: int | None) -> None:
    if unknown := settings.keys() - set(_PASSED_ON):
        raise TypeError(f"compare() takes no {min(unknown)!r}. It passes on only: {', '.join(_PASSED_ON)}.")
    for name, count in counts.items():
        if count is not None and (not isinstance(count, int) or count < 1):
            raise ValueError(f"`{name}` must be a whole number above 0, not {count!r}.")


def _check_can_run(experiment: Experiment, suite: Suite, chosen: list[Strategy], sandbox: Sandbox) -> None:
    """Raise for a bad setting or a missing toolchain before any tokens are spent."""
    for strategy in chosen:
        if strategy.critic == "none" and not all(task.grader for task in suite.tasks):
            raise ValueError("The strategy `no-tests` needs hidden tests or a grader to tell what it solved.")
        experiment.graph(experiment.models.first, suite.tasks[0], strategy, WindowMemory(), None)
    for language in sorted({task.language for task in (*suite.tasks, *suite.training) if task.language}):
        run_blocking(run_tests("", [""], language=language, sandbox=sandbox, calls=BLOCKING))


def _memory_notes(
    suite: Suite, chosen: list[Strategy], own: OwnMemory | None, embeddings: Embeddings | None
) -> list[str]:
    if own:
        return own.notes(suite.tasks)
    if not any(strategy.learns for strategy in chosen):
        return []
    # A run only warns if its memory fails, so the report would describe runs with no memory.
    embedder_for(embeddings).embed(["A task."])
    if count := len(suite.training):
        return [f"`reflexion` first learned from training tasks ({count}). Its memory was then frozen."]
    return ["`reflexion` began with an empty memory and learned as it went, so the order of tasks matters."]


def _write_report(folder: RunFolder) -> Report:
    report = report_of(folder)
    replace_file(folder.path / REPORT_JSON, [report.model_dump_json(indent=2), "\n"])
    replace_file(folder.path / REPORT_PAGE, [page(report)])
    return report
