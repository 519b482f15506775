"""A repository's own check, run on a clean copy with the diff applied."""

import re
from collections.abc import Sequence
from dataclasses import replace

from reflexion_graph.core.attempt import Attempt, Verdict
from reflexion_graph.core.text import encodable
from reflexion_graph.evaluators import cheating
from reflexion_graph.evaluators.protocol import WaitingEvaluator
from reflexion_graph.prompts import repository as prompts
from reflexion_graph.runtime.calls import Calls
from reflexion_graph.runtime.files import FileChange, write_changes
from reflexion_graph.tools.workspace.git import GitError
from reflexion_graph.tools.workspace.listing import as_patterns, matches
from reflexion_graph.tools.workspace.repository import REMARKS, Repository, require_repository
from reflexion_graph.tools.workspace.result import CheckResult
from reflexion_graph.tools.workspace.workspace import Workspace

_FENCED_DIFF = re.compile(r"(?ms)^(`{3,})(?:diff|patch)\n(.*?)^\1$")
_LEAST_HONEST_SCORE = 0.01
"""So that a diff that fails ranks above one that cheats, and is the one that comes back."""


class RepositoryCheck(WaitingEvaluator):
    """Passes a diff if the check of `repository` succeeds with it, because the code was corrected.

    Args:
        repository: The project and its check.
        allow_test_changes: Paths or patterns of the tests, and of their settings, that a diff may change.
    """

    language = "diff"

    def __init__(self, repository: Repository, *, allow_test_changes: Sequence[str] = ()) -> None:
        self._repository = require_repository(repository)
        self._allowed = as_patterns(allow_test_changes)

    def extract(self, reply: str, task: str) -> str:
        """The diff in a reply, byte for byte."""
        if reply.startswith(("diff --git ", "--- ")):
            return reply.removesuffix("\n") + "\n"
        return fenced[2] if (fenced := _FENCED_DIFF.search(reply)) else ""

    async def judge(self, attempt: Attempt, calls: Calls) -> Verdict:
        baseline = await self._repository.baseline(calls)
        if diff := self.extract(attempt.answer, attempt.task):
            async with self._repository.borrow(calls) as workspace:
                verdict = await self._judge(diff, workspace, baseline, calls)
        elif baseline.passed:
            verdict = Verdict(True, feedback="The check passes already.", evidence="check")
        else:
            verdict = _rejected(f"{prompts.NO_CHANGE} {baseline}")
        remarks = attempt.messages[-1].response_metadata.get(REMARKS) if attempt.messages else None
        return replace(verdict, feedback=f"{remarks}\n{verdict.feedback}".strip()) if remarks else verdict

    async def _judge(self, diff: str, workspace: Workspace, baseline: CheckResult, calls: Calls) -> Verdict:
        try:
            changes = await calls.run(lambda: workspace.apply(diff))
        except GitError as error:
            return _rejected(f"The diff does not apply.\n{error}")
        guarded = [change for change in changes if not matches(change.path, self._allowed)]
        if objections := list(cheating.in_files(guarded, baseline)):
            return _rejected("\n".join(objections))
        verdict = await self._run(changes, workspace, baseline, calls)
        # An added test or fixture can patch the code under test, so the diff must also pass without them.
        added = [change.path for change in guarded if cheating.is_test(change.path, baseline)]
        if verdict.passed and added:
            code = [change for change in changes if change.path not in added]
            await calls.run(workspace.reset)
            await calls.run(lambda: write_changes(code, workspace.folder))
            alone = await self._run(code, workspace, baseline, calls)
            if not alone.passed:
                return _rejected(
                    prompts.NEEDS_TEST_CHANGES.format(paths=", ".join(added), failure=alone.feedback)
                )
        return verdict

    async def _run(
        self, changes: Sequence[FileChange], workspace: Workspace, baseline: CheckResult, calls: Calls
    ) -> Verdict:
        result = await workspace.run(calls)
        if result.exit_code != 0:
            return result.verdict(least_score=_LEAST_HONEST_SCORE)
        if not result.passed:
            return _rejected(str(result))
        return result.verdict(cheating.in_results(baseline, result, changes, self._allowed))


def _rejected(feedback: str) -> Verdict:
    return Verdict(False, feedback=encodable(feedback), evidence="check")
