"""What a run folder shows, as figures. The table, the JSON and the page are all drawn from this."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from reflexion_graph.bench.report.finding import Finding, StrategyRuns, finding, first_attempts
from reflexion_graph.bench.report.rules import RuleReport, rule_reports
from reflexion_graph.bench.report.statistics import Rate, rate
from reflexion_graph.bench.run_folder import RunFolder
from reflexion_graph.bench.schema import FORMAT, Cost, Manifest, RunLog, TaskEntry
from reflexion_graph.bench.strategies import BASELINE, NO_PENDING, STRATEGIES

# The headline is about the first of these that ran, whatever the results: picking the winner afterwards
# would find one by chance.
_HEADLINE_ORDER = ("reflexion", "paper", "no-memory", "feedback", "no-reflection", "no-tests", "temperature")


class Point(Rate):
    """Success when at most `trials` trials are allowed."""

    trials: int
    tokens_per_task: float


class StrategyReport(Rate):
    name: str
    label: str
    summary: str
    errors: int
    tokens: int
    input_tokens: int
    output_tokens: int
    tokens_per_task: float
    training_tokens: int
    dollars: float | None = None
    """`None` if a price is unknown."""
    escalated: int | None = None
    """With `escalate_to`: the tasks on which that model made an attempt."""
    false_passes: int | None
    """Wrong answers that the loop passed. `None` without hidden grading, or without a verdict."""
    false_fails: int | None
    by_trial: list[Point]
    against_retry: Finding | None


class TaskReport(TaskEntry):
    runs: dict[str, RunLog]


class Report(BaseModel):
    format: int = FORMAT
    title: str
    finding: str
    transfer: Finding | None = None
    """With training tasks: first attempts with the learned rules, against first attempts without."""
    memory: Finding | None = None
    """With the user's own memory: first attempts with its rules, against first attempts with no memory."""
    pending: Finding | None = None
    """First attempts with all of the user's rules, against first attempts without the pending ones."""
    rules: list[RuleReport] = []
    notes: list[str]
    settings: dict[str, Any]
    total: int
    """The tasks that every strategy has been through. All the rates are over these."""
    unfinished: int
    tokens_spent: int
    dollars_spent: float | None = None
    """`None` if a price is unknown."""
    strategies: list[StrategyReport]
    tasks: list[TaskReport]

    def strategy(self, name: str) -> StrategyReport:
        return {each.name: each for each in self.strategies}[name]


def read_report(folder: str | PathLike[str]) -> Report:
    """The report of a run folder, finished or not. No model is called and nothing is written."""
    return report_of(RunFolder(Path(folder)))


def report_of(folder: RunFolder) -> Report:
    manifest = folder.manifest
    names: list[str] = manifest.settings["strategies"]
    every_task = [
        TaskReport(**dict(task), runs={name: folder.run(task.id, name) for name in names})
        for task in manifest.tasks
    ]
    tasks = [task for task in every_task if all(run.outcome != "unfinished" for run in task.runs.values())]
    sides = {
        name: StrategyRuns(
            label=STRATEGIES[name].label,
            runs=[task.runs[name] for task in tasks],
            max_trials=manifest.settings["max_trials"] if STRATEGIES[name].retries else 1,
            training_tokens=sum(folder.run(task.id, name).cost().total for task in manifest.train),
        )
        for name in names
    }
    strategies = [_summarise(name, sides, manifest) for name in names]
    report = Report(
        title=manifest.title,
        finding=_headline(strategies, len(tasks)),
        notes=[*_cautions(folder, tasks), *manifest.notes],
        settings=manifest.settings,
        total=len(tasks),
        unfinished=len(every_task) - len(tasks),
        tokens_spent=folder.spent,
        dollars_spent=folder.dollars_spent,
        strategies=strategies,
        tasks=every_task,
    )
    baseline = next((name for name in names if not STRATEGIES[name].learns), None)
    if not (tasks and baseline and "reflexion" in sides):
        return report
    taught = sides["reflexion"]
    if manifest.train:
        report.transfer = first_attempts(taught, "after training", sides[baseline], "without training")
    if manifest.rules:
        report.memory = first_attempts(taught, "with your rules", sides[baseline], "with no memory")
        report.finding = report.memory.sentence
        report.rules = rule_reports(manifest.rules, {task.id: task.runs for task in tasks}, baseline)
    if in_use := sides.get(NO_PENDING):
        report.pending = first_attempts(
            taught, "with the pending rules", in_use, "with only the rules in use"
        )
    return report


def _summarise(name: str, sides: dict[str, StrategyRuns], manifest: Manifest) -> StrategyReport:
    side = sides[name]
    strategy = STRATEGIES[name]
    retried = sum(len(run.trials) > 1 for run in side.runs)
    cost = sum((run.cost() for run in side.runs), Cost())
    answers = [run.answer() for run in side.runs]
    rulings = [(answer.passed, answer.right) for answer in answers if answer and answer.passed is not None]
    checked = manifest.hidden_grading and bool(rulings)
    has_baseline = name != BASELINE and BASELINE in sides and side.runs
    return StrategyReport(
        **dict(rate(side.solved())),
        name=name,
        label=strategy.label,
        summary=f"{strategy.summary} It returns the {strategy.pick} attempt.",
        errors=sum(run.error is not None for run in side.runs),
        tokens=cost.total,
        input_tokens=cost.input_tokens,
        output_tokens=cost.output_tokens,
        tokens_per_task=cost.total / max(len(side.runs), 1),
        training_tokens=side.training_tokens,
        dollars=cost.dollars,
        escalated=retried if manifest.settings.get("escalate_to") else None,
        false_passes=rulings.count((True, False)) if checked else None,
        false_fails=rulings.count((False, True)) if checked else None,
        by_trial=[_point(side, trials) for trials in range(1, side.max_trials + 1)],
        against_retry=finding(side, sides[BASELINE]) if has_baseline else None,
    )


def _point(side: StrategyRuns, trials: int) -> Point:
    tokens = side.tokens(trials) / max(len(side.runs), 1)
    return Point(**dict(rate(side.solved(trials))), trials=trials, tokens_per_task=tokens)


def _headline(strategies: Sequence[StrategyReport], total: int) -> str:
    if not total:
        return "No task has been through every strategy yet, so there is nothing to compare."
    findings = {each.name: each.against_retry for each in strategies if each.against_retry}
    for name in (*_HEADLINE_ORDER, *findings):
        if name in findings:
            return findings[name].sentence
    return f"Nothing was compared with plain retry: run `{BASELINE}` together with another strategy."


def _cautions(folder: RunFolder, tasks: Sequence[TaskReport]) -> Iterator[str]:
    if unfinished := len(folder.manifest.tasks) - len(tasks):
        yield (
            f"Unfinished: {unfinished} of {unfinished + len(tasks)} tasks have not been through every "
            "strategy and are in no figure. The same command goes on with them."
        )
    if failed := [run for task in tasks for run in task.runs.values() if run.error]:
        broke_off = sum(run.stop_reason is None for run in failed)
        again = f" The same command tries {broke_off} of them again." if broke_off else ""
        yield (
            f"Runs that met an error: {len(failed)}. They stay in every figure, unsolved unless they had "
            f"returned a right answer.{again} The first: {failed[0].error}"
        )
    if lost := sum(bool(folder.run(task.id, "reflexion").error) for task in folder.manifest.train):
        yield f"Training runs that met an error: {lost}."
    if tasks and not folder.spent:
        yield "No model reported its token usage, so cost is not compared."
