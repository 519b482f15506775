"""Requiring several evaluators at once."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import cast

from reflexion_graph.core.attempt import WRITTEN_TESTS, Attempt, Trial, Verdict
from reflexion_graph.evaluators.protocol import Evaluator, ReadsCode, WaitingEvaluator, verdict_from
from reflexion_graph.runtime.calls import Calls


class AllOf(WaitingEvaluator):
    """Passes an attempt that every one of `evaluators` passes. They are asked in order.

    The score is their mean, and `details["verdicts"]` holds each one's verdict. In `Attempt.trials` each sees
    its own earlier verdicts, as it would alone. If any of them reads code, they are all given the code alone.

    Args:
        stop_early: Ask no more after a failure, to spare a costly judge or a person. Those not asked score 0.
    """

    def __init__(self, *evaluators: Evaluator, stop_early: bool = False) -> None:
        if not evaluators or not all(map(callable, evaluators)):
            raise TypeError("AllOf takes one or more evaluators, each as an argument of its own.")
        self._evaluators = evaluators
        self._stop_early = stop_early
        # Set on the instance, so that it meets `ReadsCode` only when one of its evaluators does.
        members: Sequence[object] = evaluators
        if readers := [each for each in members if isinstance(each, ReadsCode)]:
            # A file must reach the disk as the model wrote it, so a reader that joins blocks gives way.
            reader = max(readers, key=lambda each: getattr(each, "reads_whole_file", False))
            self.language, self.extract = reader.language, reader.extract
            self.reads_whole_file = getattr(reader, "reads_whole_file", False)

    async def judge(self, attempt: Attempt, calls: Calls) -> Verdict:
        verdicts = []
        for index, evaluator in enumerate(self._evaluators):
            own = replace(attempt, trials=[_as_judged_by(index, trial) for trial in attempt.trials])
            verdicts.append(await verdict_from(evaluator, own, calls))
            if self._stop_early and not verdicts[-1].passed:
                break
        failures = [verdict for verdict in verdicts if not verdict.passed]
        deciding = failures or verdicts
        evidence = [verdict.evidence for verdict in deciding if verdict.evidence != WRITTEN_TESTS]
        return Verdict(
            not failures,
            sum(verdict.score or 0 for verdict in verdicts) / len(self._evaluators),
            "\n\n".join(verdict.feedback for verdict in deciding if verdict.feedback),
            {"verdicts": [asdict(replace(verdict, details=dict(verdict.details))) for verdict in verdicts]},
            evidence=next(filter(None, evidence), None) if evidence else WRITTEN_TESTS,
        )


def _as_judged_by(index: int, trial: Trial) -> Trial:
    """The trial with one evaluator's own verdict, or with no details if that one was not asked."""
    verdicts = trial["details"].get("verdicts", [])
    own = verdicts[index] if index < len(verdicts) else {"details": {}}
    return cast("Trial", {**trial, **own})
