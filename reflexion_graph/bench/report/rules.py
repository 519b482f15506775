"""How each rule of the user's memory did, on the tasks where it was shown."""

from collections.abc import Mapping, Sequence

from pydantic import Field

from reflexion_graph.bench.schema import RuleEntry, RunLog
from reflexion_graph.bench.strategies import NO_PENDING


class RuleReport(RuleEntry):
    """Lists of task ids. Rules that were shown together share each win and loss."""

    shown: list[str] = Field(default_factory=list)
    won: list[str] = Field(default_factory=list)
    """The first attempt was right with this rule, and wrong without it."""
    lost: list[str] = Field(default_factory=list)
    """The first attempt was wrong with this rule, and right without it."""

    def count(self, task_id: str, run: RunLog, baseline: RunLog) -> None:
        self.shown.append(task_id)
        # An error says nothing about a rule.
        if run.is_solved(1) != baseline.is_solved(1) and not (run.error or baseline.error):
            (self.won if run.is_solved(1) else self.lost).append(task_id)


def rule_reports(
    rules: Sequence[RuleEntry], runs_by_task: Mapping[str, Mapping[str, RunLog]], untaught: str
) -> list[RuleReport]:
    """One for each rule. Those that lost the most come first, and those never shown come last.

    If `no-pending` ran, pending rules are measured by what they add to it, and the others without them.
    """
    pending = {rule.id: RuleReport(**dict(rule)) for rule in rules if rule.pending}
    in_use = {rule.id: RuleReport(**dict(rule)) for rule in rules if not rule.pending}
    for task_id, runs in runs_by_task.items():
        with_all = runs["reflexion"]
        for rule_id in pending.keys() & with_all.recalled_ids:
            pending[rule_id].count(task_id, with_all, runs.get(NO_PENDING, runs[untaught]))
        in_use_only = runs.get(NO_PENDING, with_all)
        for rule_id in in_use.keys() & in_use_only.recalled_ids:
            in_use[rule_id].count(task_id, in_use_only, runs[untaught])
    reports = [*in_use.values(), *pending.values()]
    return sorted(reports, key=lambda each: (-len(each.lost), -len(each.won), -len(each.shown)))
