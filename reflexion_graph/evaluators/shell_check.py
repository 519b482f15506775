"""The user's own check, run on a scratch copy of their folder."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from reflexion_graph.core.attempt import Attempt, Verdict
from reflexion_graph.core.text import encodable, reply_text
from reflexion_graph.evaluators import cheating
from reflexion_graph.evaluators.protocol import WaitingEvaluator
from reflexion_graph.evaluators.whole_file import extract_file, file_text, why_incomplete
from reflexion_graph.prompts.repository import EXITS_EARLY
from reflexion_graph.prompts.shell_check import MEND_FILE, WRITE_FILE
from reflexion_graph.prompts.template import quoted
from reflexion_graph.runtime.calls import Calls
from reflexion_graph.runtime.files import File, FileChange, is_utf8, read_file, replace_file
from reflexion_graph.tools.sandbox import LANGUAGES, Sandbox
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
            self.extract = partial(extract_file, language=self.language)
            self.reads_whole_file = True

    def with_file(self, task: str) -> str:
        """`task`, then the file as it is now and a request for the whole of it. It is all an actor sees."""
        if not self._reads_code:
            return task
        name, file = self._read()
        command = as_line(self._project.check)
        self._shown = _content(file)
        if file is None:
            return WRITE_FILE.format(task=task, file=name, command=command)
        if len(file.content) > _LONGEST_FILE_SHOWN:
            raise ValueError(f"{name} is too long to rewrite: the limit is {_LONGEST_FILE_SHOWN:,} bytes.")
        block = quoted(file.text.rstrip(), self.language or "")
        return MEND_FILE.format(task=task, file=name, command=command, block=block)

    def write(self, answer: str) -> None:
        """Put an answer into the folder itself, unless the file has changed since `with_file`."""
        self._write_unless_edited(answer, self._shown)

    async def judge(self, attempt: Attempt, calls: Calls) -> Verdict:
        change = await calls.run(lambda: self._change(attempt.answer))
        if problem := await calls.run(lambda: self._why_unusable(attempt, change)):
            return Verdict(False, feedback=problem, evidence="check")
        result = await self._run(partial(self._put, attempt.answer, change), calls)
        result.require_ran(self._file)
        verdict = result.verdict(await self._objection(change, result, calls) if result.passed else None)
        if verdict.passed and self._write:
            seen = _content(change.before) if self._shown is None else self._shown
            await calls.run(lambda: self._write_unless_edited(attempt.answer, seen))
        return verdict

    def _read(self) -> tuple[str, File | None]:
        """The file's path from the top of the folder, past any links, and the file as it is now."""
        folder = self._project.folder
        target = (folder / self._file).resolve()
        if not target.is_relative_to(folder) or target.is_dir():
            raise ValueError(f"{self._file} must be a file inside {folder}.")
        file = None if self._apply else read_file(target)
        if file and self._reads_code and not is_utf8(file.content):
            raise ValueError(f"{self._file} is not UTF-8 text, so it cannot be rewritten.")
        return target.relative_to(folder).as_posix(), file

    def _change(self, answer: str) -> FileChange:
        name, before = self._read()
        old = before or File(b"")
        text = file_text(answer, old.text, self.language) if self._reads_code else answer
        return FileChange(name, before, old.with_text(encodable(text).rstrip("\n") + "\n"))

    def _why_unusable(self, attempt: Attempt, change: FileChange) -> str | None:
        old, new = change.texts
        if not new.strip():
            return "The reply holds nothing to check."
        if not self._reads_code:
            return None
        replies = [reply_text(message) for message in attempt.messages if message.type == "ai"]
        reply = (replies or [attempt.answer])[-1]
        return why_incomplete(new, old, self.language, task=attempt.task, reply=reply)

    async def _run(self, edit: Callable[[Path], None], calls: Calls) -> CheckResult:
        """Run the command on a new copy, once `edit` has changed it."""
        scratch = await calls.run(lambda: Scratch(self._project))
        for warning in set(scratch.listing.warnings()) - self._warned:
            self._warned.add(warning)
            logging.getLogger(__name__).warning(warning)
        try:
            copy = await calls.run(scratch.copy)
            await calls.run(lambda: edit(copy))
            return await scratch.run(self._project.check, copy, calls)
        finally:
            await calls.run(scratch.remove)

    async def _objection(self, change: FileChange, result: CheckResult, calls: Calls) -> str | None:
        """Why a pass does not count: the answer skipped tests, or ended the check early."""
        all_passed = result.tests and "skipped" not in result.tests.values()
        if all_passed or not (self._reads_code or self._apply) or cheating.is_test(change.path, result):
            return None
        baseline = await self._run(lambda copy: None, calls)
        if self._apply:
            return cheating.in_results(baseline, result, [])
        # A new script that the command starts may end as it likes. Any other new file counts as empty.
        if change.before is None and change.path not in result.command:
            change = replace(change, before=File(b""))
        if cheating.exits_early(change, baseline):
            return EXITS_EARLY.format(path=change.path)
        return cheating.in_results(baseline, result, [change])

    def _put(self, answer: str, change: FileChange, root: Path) -> None:
        if self._apply:
            self._apply(answer, root)
            return
        target = (root / change.path).resolve()
        if not target.is_relative_to(root):
            raise ValueError(f"{self._file} is among the installed packages, which are not copied.")
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_file(target, [_content(change.after).decode()])

    def _write_unless_edited(self, answer: str, seen: bytes | None) -> None:
        change = self._change(answer)
        if seen is not None and seen != _content(change.before):
            raise RuntimeError(f"{self._file} changed meanwhile, so it was left as it is.")
        self._put(answer, change, self._project.folder)
        self._shown = None


def _content(file: File | None) -> bytes:
    return file.content if file else b""


def _language_of(file: Path) -> str | None:
    suffix = file.suffix.removeprefix(".").lower()
    known = (name for name, language in LANGUAGES.items() if suffix in (name, *language.aliases))
    return next(known, {"md": "markdown", "txt": None}.get(suffix, suffix or None))
