"""The user's own check, run on a scratch copy of their folder."""

import logging
import os
import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from reflexion_graph.core.attempt import Attempt, Verdict
from reflexion_graph.core.text import encodable, reply_text
from reflexion_graph.evaluators.cheating import in_files, in_results
from reflexion_graph.evaluators.protocol import WaitingEvaluator
from reflexion_graph.evaluators.whole_file import extract_file, file_text, replace_text, why_incomplete
from reflexion_graph.prompts.repository import EXITS_EARLY
from reflexion_graph.prompts.shell_check import MEND_FILE, WRITE_FILE
from reflexion_graph.prompts.template import quoted
from reflexion_graph.runtime.calls import Calls
from reflexion_graph.tools.sandbox import LANGUAGES, Sandbox
from reflexion_graph.tools.sandbox.policy import check_timeout
from reflexion_graph.tools.workspace.changes import Change, File
from reflexion_graph.tools.workspace.check import (
    CheckResult,
    project_sandbox,
    run_check,
    without_closing_filters,
)
from reflexion_graph.tools.workspace.copy import LEFT_OUT, StrPath, copy_folder, existing_folder
from reflexion_graph.tools.workspace.output import share_passed, why_it_never_ran
from reflexion_graph.tools.workspace.watchdog import scratch_folder

logger = logging.getLogger(__name__)

_ANSWER_FILE = "answer.txt"
_LONGEST_FILE_SHOWN = 100_000


class ShellCheck(WaitingEvaluator):
    """Puts the answer in a copy of `folder` and runs `command` there, confined.

    Status 0 passes, unless a test failed, or the answer skips tests or ends the check early.

    Args:
        command: A line for the shell, or a program and its arguments.
        file: The file, within `folder`, that the answer's code replaces. With neither this nor `apply`, the
            answer goes to `answer.txt` as it stands.
        folder: The project. It is only read, unless `write` is set.
        apply: Called as `apply(answer, copy)` to put the answer in place some other way. It is not confined.
        write: Put an answer that passes into `folder` itself.
        allow_read: Other files and folders that the command may read. Name an ignored file to have it copied.
        allow_network: Whether the command may use the network.
        leave_out: Patterns for files and folders that are not copied. They replace the default ones.
        timeout: Seconds for the command.
        sandbox: What else the command may do.
    """

    def __init__(
        self,
        command: str | Sequence[str],
        *,
        file: StrPath | None = None,
        folder: StrPath = ".",
        apply: Callable[[str, Path], object] | None = None,
        write: bool = False,
        allow_read: StrPath | Sequence[StrPath] = (),
        allow_network: bool = False,
        leave_out: Sequence[str] = LEFT_OUT,
        timeout: float = 120,
        sandbox: Sandbox | None = None,
    ) -> None:
        self._command = without_closing_filters(command) if isinstance(command, str) else [*map(str, command)]
        self._line = self._command if isinstance(self._command, str) else shlex.join(self._command)
        if not self._line.strip():
            raise ValueError("ShellCheck needs a command, such as `pytest -q`.")
        if file is not None and apply is not None:
            raise ValueError("Give ShellCheck a `file` or an `apply` function, not both.")
        check_timeout(timeout)
        self._file = Path(_ANSWER_FILE if file is None else file)
        self._folder = Path(folder)
        self._apply = apply
        self._write = write
        self._leave_out = [leave_out] if isinstance(leave_out, str) else leave_out
        self._timeout = timeout
        sandbox = sandbox or Sandbox()
        readable = [allow_read] if isinstance(allow_read, str | os.PathLike) else allow_read
        self._sandbox = replace(
            sandbox, readable=(*sandbox.readable, *readable), network=sandbox.network or allow_network
        )
        self._warned: set[str] = set()
        self._shown: bytes | None = None
        """The file as `with_file` last showed it, and empty if it was new."""
        self._reads_code = file is not None
        if self._reads_code:
            # Set on the instance, so that it meets `ReadsCode` only when the answer is a file's text.
            self.language = _language_of(self._file)
            self.extract = self._extract
            self.reads_whole_file = True

    def with_file(self, task: str) -> str:
        """`task`, then the file as it is now and a request for the whole of it. It is all an actor sees."""
        if not self._reads_code:
            return task
        folder = existing_folder(self._folder)
        name = self._inside(folder)
        self._shown = self._original() or b""
        if not (folder / name).exists():
            return WRITE_FILE.format(task=task, file=name.as_posix(), command=self._line)
        if len(self._shown) > _LONGEST_FILE_SHOWN:
            raise ValueError(f"{name} is too long to rewrite: the limit is {_LONGEST_FILE_SHOWN:,} bytes.")
        block = quoted(self._old_text().rstrip(), self.language or "")
        return MEND_FILE.format(task=task, file=name.as_posix(), command=self._line, block=block)

    def write(self, answer: str) -> None:
        """Put an answer into the folder itself, unless the file has changed since `with_file`."""
        self._write_unless_edited(answer, self._shown)

    async def judge(self, attempt: Attempt, calls: Calls) -> Verdict:
        if problem := await calls.run(lambda: self._why_unusable(attempt)):
            return Verdict(False, feedback=problem, evidence="check")
        original = await calls.run(self._original)
        result = await self._run(attempt.answer, calls)
        if reason := why_it_never_ran(self._line, result.exit_code, result.output, self._file):
            raise RuntimeError(f"`{self._line}` checked nothing: {reason}")
        details = {"exit_code": result.exit_code, "output": result.output}
        if not result.passed:
            return Verdict(False, share_passed(result.printed), str(result), details, evidence="check")
        if objection := await self._objection(attempt.answer, original, result, calls):
            return Verdict(False, feedback=objection, details=details, evidence="check")
        if self._write:
            seen = (original or b"") if self._shown is None else self._shown
            await calls.run(lambda: self._write_unless_edited(attempt.answer, seen))
        return Verdict(True, details=details, evidence="check")

    async def _run(self, answer: str | None, calls: Calls) -> CheckResult:
        """Run the command on a new copy, with the answer in place or, given `None`, without it."""
        cleanup = ExitStack()
        try:
            copy, sandbox = await calls.run(lambda: self._prepare(answer, cleanup))
            return await run_check(self._command, copy, sandbox, self._timeout, calls)
        finally:
            await calls.run(cleanup.close)

    async def _objection(
        self, answer: str, original: bytes | None, result: CheckResult, calls: Calls
    ) -> str | None:
        """Why a pass does not count: the answer skipped tests, or ended the check early."""
        all_passed = result.tests and "skipped" not in result.tests.values()
        if all_passed or not (self._reads_code or self._apply):
            return None
        baseline = await self._run(None, calls)
        if self._apply:
            return in_results.objection(baseline, result, [])
        name = await calls.run(lambda: self._inside(existing_folder(self._folder)).as_posix())
        if in_files.is_test(name, result):
            return None
        # A new script that the command starts may end as it likes. Any other new file counts as empty.
        before = None if original is None and name in self._line else File(original or b"", 0)
        text = await calls.run(lambda: encodable(self._text(answer)))
        change = Change(name, before, File(text.encode(), 0))
        if in_files.exits_early(change, baseline):
            return EXITS_EARLY.format(path=name)
        return in_results.objection(baseline, result, []) or in_files.added_skip([change], result)

    def _why_unusable(self, attempt: Attempt) -> str | None:
        text = self._text(attempt.answer)
        if not text.strip():
            return "The reply holds nothing to check."
        if not self._reads_code:
            return None
        replies = [reply_text(message) for message in attempt.messages if message.type == "ai"]
        reply = (replies or [attempt.answer])[-1]
        return why_incomplete(text, self._old_text(), self.language, task=attempt.task, reply=reply)

    def _extract(self, reply: str, task: str) -> str:
        return extract_file(reply, task, self.language)

    def _text(self, answer: str) -> str:
        return file_text(answer, self._old_text(), self.language) if self._reads_code else answer

    def _old_text(self) -> str:
        try:
            return (self._original() or b"").decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError:
            raise ValueError(f"{self._file} is not UTF-8 text, so it cannot be rewritten.") from None

    def _inside(self, folder: Path) -> Path:
        """The file's path from the top of the folder, past any links."""
        target = (folder / self._file).resolve()
        if not target.is_relative_to(folder) or target.is_dir():
            raise ValueError(f"{self._file} must be a file inside {folder}.")
        return target.relative_to(folder)

    def _original(self) -> bytes | None:
        folder = existing_folder(self._folder)
        target = folder / self._inside(folder)
        return target.read_bytes() if not self._apply and target.exists() else None

    def _prepare(self, answer: str | None, cleanup: ExitStack) -> tuple[Path, Sandbox]:
        folder = existing_folder(self._folder)
        scratch = cleanup.enter_context(scratch_folder("reflexion-check-"))
        copy = scratch / "copy" / (folder.name or "project")
        omitted = copy_folder(folder, copy, self._leave_out, self._sandbox.readable)
        for warning in set(omitted.warnings()) - self._warned:
            self._warned.add(warning)
            logger.warning(warning)
        omitted.link_from(copy)
        if answer is not None:
            self._put(answer, copy)
        return copy, project_sandbox(copy, omitted, scratch / "plugin", self._sandbox)

    def _put(self, answer: str, root: Path) -> None:
        if self._apply:
            self._apply(answer, root)
            return
        target = (root / self._inside(existing_folder(self._folder))).resolve()
        if not target.is_relative_to(root):
            raise ValueError(f"{self._file} is among the installed packages, which are not copied.")
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_text(target, self._text(answer).rstrip("\n") + "\n")

    def _write_unless_edited(self, answer: str, seen: bytes | None) -> None:
        if seen is not None and seen != (self._original() or b""):
            raise RuntimeError(f"{self._file} changed meanwhile, so it was left as it is.")
        self._put(answer, existing_folder(self._folder))
        self._shown = None


def _language_of(file: Path) -> str | None:
    suffix = file.suffix.removeprefix(".").lower()
    known = (name for name, language in LANGUAGES.items() if suffix in (name, *language.aliases))
    return next(known, {"md": "markdown", "txt": None}.get(suffix, suffix or None))
