"""What a trial or a piece of feedback tells the memory, and what that changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from reflexion_graph.memory.records import Lesson, ProposedRule, Rule, owner_of


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What one trial or one piece of feedback leaves for the memory. Delivered again, it changes nothing."""

    task: str
    task_id: str | None = None
    run_id: str
    trial: int = 0
    passed: bool | None
    """`None` if something was only told, or only checked."""
    lesson: str | None = None
    rules: Sequence[ProposedRule] = ()
    wrong: Sequence[str] = ()
    """The ids of the rules that the reflector found to be wrong."""
    feedback: str = ""
    reply: str = ""
    model: str | None = None
    question: bool = False
    """Whether to keep the task as an open question."""
    shown: Sequence[str] = ()
    """The ids of the rules that the actor saw."""
    checked: Sequence[str] = ()
    broken: Sequence[str] = ()
    clashing: Sequence[str] = ()
    """The ids of rules that could not all be kept."""
    proves: Sequence[str] = ()
    """The ids of the lessons that this pass proves. Their rules are learned now."""
    unproved: Sequence[str] = ()
    """The texts of those of their rules that it does not prove."""
    final: bool = False
    """Whether the run ends here, so that its use of the rules is recorded."""
    late: bool = False
    """Whether this is feedback outside a trial. No trial can prove its rules, so they are learned at once."""
    trusted: bool = True
    """For feedback, whether its author may set policy. For a trial, whether the programmer set the task."""
    user: str | None = None
    thread: str | None = None
    at: datetime | None = None
    """When it was said. By default, now."""
    batch: str | None = None
    """The name under which its changes can be undone."""
    by: str | None = None

    @property
    def owner(self) -> str | None:
        return owner_of(self.user, self.thread)


@dataclass(frozen=True, kw_only=True)
class Recorded:
    """What one outcome changed."""

    lesson: Lesson | None = None
    added: tuple[Rule, ...] = ()
    """Rules that are new, or that wait or are in use and did not before."""
    merged: tuple[Rule, ...] = ()
    """Known rules that the outcome said again. A rejected one stays rejected."""
    credited: tuple[Rule, ...] = ()
    """Rules whose passes or failures changed."""
    flagged: tuple[Rule, ...] = ()
    retired: tuple[Rule, ...] = ()
    """Rules that were retired, replaced, or taken back with an earlier verdict."""
    erased: bool = False
    """Whether these words had been erased, so that nothing was kept."""
