"""The user's own check, run on a scratch copy of their folder."""

import logging
import os
from collections.abc import Callable, Sequence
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
from reflexion_graph.runtime.files import File
from reflexion_graph.tools.sandbox import LANGUAGES, Sandbox
from reflexion_graph.tools.workspace.changes import FileChange
from reflexion_graph.tools.workspace.listing import LEFT_OUT, StrPath, as_patterns
from reflexion_graph.tools.workspace.project import Project, Scratch, as_line, without_closing_filters
from reflexion_graph.tools.workspace.result import CheckResult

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
        if file is not None and apply is not None:
            raise ValueError("Give ShellCheck a `file` or an `apply` function, not both.")
        command = without_closing_filters(command) if isinstance(command, str) else [*map(str, command)]
        sandbox = sandbox or Sandbox()
        readable = [allow_read] if isinstance(allow_read, str | os.PathLike) else allow_read
        sandbox = replace(
            sandbox, readable=(*sandbox.readable, *readable), network=sandbox.network or allow_network
        )
        self._project = Project(Path(folder), command, as_patterns(leave_out), timeout, sandbox)
        self._file = Path(_ANSWER_FILE if file is None else file)
        self._apply = apply
        self._write = write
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
        name = self._name()
        command = as_line(self._project.check)
        original = self._original()
        self._shown = original or b""
        if original is None:
            return WRITE_FILE.format(task=task, file=name, command=command)
        if len(original) > _LONGEST_FILE_SHOWN:
            raise ValueError(f"{name} is too long to rewrite: the limit is {_LONGEST_FILE_SHOWN:,} bytes.")
        block = quoted(self._old_text().rstrip(), self.language or "")
        return MEND_FILE.format(task=task, file=name, command=command, block=block)

    def write(self, answer: str) -> None:
        """Put an answer into the folder itself, unless the file has changed since `with_file`."""
        self._write_unless_edited(answer, self._shown)

    async def judge(self, attempt: Attempt, calls: Calls) -> Verdict:
        if problem := await calls.run(lambda: self._why_unusable(attempt)):
            return Verdict(False, feedback=problem, evidence="check")
        original = await calls.run(self._original)
        result = await self._run(attempt.answer, calls)
        result.require_ran(self._file)
        verdict = result.verdict(await self._objection(attempt.answer, original, result, calls))
        if verdict.passed and self._write:
            seen = (original or b"") if self._shown is None else self._shown
            await calls.run(lambda: self._write_unless_edited(attempt.answer, seen))
        return verdict

    async def _run(self, answer: str | None, calls: Calls) -> CheckResult:
        """Run the command on a new copy, with the answer in place or, given `None`, without it."""
        scratch = await calls.run(lambda: Scratch(self._project))
        try:
            copy = await calls.run(lambda: self._copy(scratch, answer))
            return await scratch.run(self._project.check, copy, calls)
        finally:
            await calls.run(scratch.remove)

    async def _objection(
        self, answer: str, original: bytes | None, result: CheckResult, calls: Calls
    ) -> str | None:
        """Why a pass does not count: the answer skipped tests, or ended the check early."""
        all_passed = result.tests and "skipped" not in result.tests.values()
        if all_passed or not result.passed or not (self._reads_code or self._apply):
            return None
        baseline = await self._run(None, calls)
        if self._apply:
            return in_results.objection(baseline, result, [])
        name = await calls.run(self._name)
        if in_files.is_test(name, result):
            return None
        # A new script that the command starts may end as it likes. Any other new file counts as empty.
        before = None if original is None and name in result.command else File(original or b"")
        text = await calls.run(lambda: encodable(self._text(answer)))
        change = FileChange(name, before, File(text.encode()))
        if in_files.exits_early(change, baseline):
            return EXITS_EARLY.format(path=name)
        return in_results.objection(baseline, result, [change])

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

    def _name(self) -> str:
        """The file's path from the top of the folder, past any links."""
        folder = self._project.folder
        target = (folder / self._file).resolve()
        if not target.is_relative_to(folder) or target.is_dir():
            raise ValueError(f"{self._file} must be a file inside {folder}.")
        return target.relative_to(folder).as_posix()

    def _original(self) -> bytes | None:
        target = self._project.folder / self._name()
        return target.read_bytes() if not self._apply and target.exists() else None

    def _copy(self, scratch: Scratch, answer: str | None) -> Path:
        listing = scratch.listing
        for warning in set(listing.warnings()) - self._warned:
            self._warned.add(warning)
            logging.getLogger(__name__).warning(warning)
        copy = scratch.path / "copy" / (listing.folder.name or "project")
        listing.copy_to(copy)
        listing.link_from(copy)
        if answer is not None:
            self._put(answer, copy)
        return copy

    def _put(self, answer: str, root: Path) -> None:
        if self._apply:
            self._apply(answer, root)
            return
        target = (root / self._name()).resolve()
        if not target.is_relative_to(root):
            raise ValueError(f"{self._file} is among the installed packages, which are not copied.")
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_text(target, self._text(answer).rstrip("\n") + "\n")

    def _write_unless_edited(self, answer: str, seen: bytes | None) -> None:
        if seen is not None and seen != (self._original() or b""):
            raise RuntimeError(f"{self._file} changed meanwhile, so it was left as it is.")
        self._put(answer, self._project.folder)
        self._shown = None


def _language_of(file: Path) -> str | None:
    suffix = file.suffix.removeprefix(".").lower()
    known = (name for name, language in LANGUAGES.items() if suffix in (name, *language.aliases))
    return next(known, {"md": "markdown", "txt": None}.get(suffix, suffix or None))
