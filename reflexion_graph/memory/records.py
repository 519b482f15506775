"""The five kinds of record that a memory stores: rule, change, source, use and lesson."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from itertools import chain
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator

from reflexion_graph.core.text import encodable, shorten

FORMAT = 3
MAX_TEXT = 10_000
MAX_TASK = 20_000
MAX_FEEDBACK = 2_000

RuleState = Literal["pending", "promoted", "replaced", "retired", "rejected", "undone", "expired"]
STATES: tuple[RuleState, ...] = get_args(RuleState)
LIVE: tuple[RuleState, ...] = ("promoted", "pending")
Origin = Literal["added", "learned", "merged"]
Review = Literal["approved", "rejected", "edited", "pinned"]
Kind = Literal[Origin, Review, "unpinned", "flagged", "retired", "replaced", "undone"]


def _read_moment(value: object) -> object:
    """Pydantic would read a datetime at midnight as a date."""
    if not isinstance(value, str):
        return value
    return datetime.fromisoformat(value) if ":" in value else date.fromisoformat(value)


Moment = Annotated[datetime | date | None, BeforeValidator(_read_moment)]
"""A date stands for a whole day, in the time zone of the process."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Rule:
    """One fact or instruction that can serve other tasks. It follows from its changes."""

    id: str
    text: str
    namespace: str = ""
    state: RuleState = "promoted"
    """Only a promoted rule is in use."""
    origin: Literal["reflector", "person"] = "reflector"
    policy: bool = False
    """Whether a person stands behind it: added, imported, edited, approved, or from trusted feedback."""
    pinned: bool = False
    user: str | None = None
    """The one user whom it serves."""
    starts: Moment = None
    expires: Moment = None
    tools: tuple[str, ...] = ()
    forbid: str | None = None
    pattern_approved: bool = False
    """`forbid` acts only once a person has approved it."""
    question: bool = False
    """Whether this is an open question, which waits for a rule to answer it."""
    reason: str | None = None
    """Why it waits."""
    flag: str | None = None
    """Why a person should look at it. It stays in use meanwhile."""
    replaces: tuple[str, ...] = ()
    """The rules whose place it has taken, or will take once it is approved."""
    hides: tuple[str, ...] = ()
    """Those of them that stay in use, for other days, users or namespaces."""
    replaced_by: str | None = None
    conflicts: tuple[str, ...] = ()
    """The rules that it seemed to contradict when it went into use."""
    file: str | None = None
    """The handbook that it was imported from."""
    repeats: int = 0
    """How often it was learned or added again."""
    withdrawn: tuple[str, ...] = ()
    """The sources that said it, and were taken back or have had their review."""
    batch: str | None = None
    created: str = ""
    """In ISO 8601 and UTC, like `said` and `reviewed`."""
    said: str = ""
    """When it was last stated."""
    reviewed: str = ""
    revision: int = 0
    """Grows with each change."""
    position: int = 0
    """The revision at which it became policy, which gives the policy its order."""
    policy_since: str = ""
    """Orders the policies of several namespaces, whose revisions cannot be compared."""
    task: str = ""
    """The task that it first came from."""

    # From its sources and uses. Only `rules`, `get` and `questions` fill these in.
    feedback: str = ""
    reply: str = ""
    complaint: str = ""
    """The feedback that flagged it."""
    model: str | None = None
    run_id: str | None = None
    passes: int = 0
    """Runs that were shown it and passed at the first trial."""
    failures: int = 0
    """Runs that were shown it and never passed."""
    checked: int = 0
    broken: int = 0

    def has_expired(self) -> bool:
        return self.expires is not None and _present(self.expires) > self.expires

    def has_started(self) -> bool:
        return self.starts is None or _present(self.starts) >= self.starts

    def is_in_force(self) -> bool:
        return self.has_started() and not self.has_expired()

    def overlaps(self, other: "Rule") -> bool:
        """Whether there is a moment at which both are in force."""
        return in_sequence(self.starts, other.expires) and in_sequence(other.starts, self.expires)

    def is_shown_with(self, other: "Rule") -> bool:
        """Whether one prompt can hold both, now or later."""
        is_hidden = other.id in (self.id, *self.hides) or self.id in other.hides
        return self.overlaps(other) and not (is_hidden or other.has_expired())


@dataclass(frozen=True, kw_only=True)
class Change:
    """One thing that happened to a rule. It is written once, under a key of its own."""

    id: str
    rule: str
    kind: Kind
    revision: int
    """Higher than that of every change that its writer knew. No clock orders changes."""
    time: str
    by: str | None = None
    batch: str | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    """The fields of the rule that it sets, as JSON."""
    sources: tuple[str, ...] = ()
    cancels: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()
    """The ids of the rules that it merged, and of those that they were merged from."""

    @property
    def text(self) -> str:
        """The wording that it set, if any."""
        return str(self.fields.get("text", ""))

    @property
    def replaced_by(self) -> str | None:
        return self.fields.get("replaced_by")


@dataclass(frozen=True)
class ProposedRule:
    """A rule as the reflector wrote it. The memory decides what becomes of it."""

    text: str
    replaces: str | None = None
    """The id of the rule whose place it takes, once it is itself in use."""
    same_as: str | None = None
    """The id of a waiting rule that says the same, so that a reviewer sees one entry."""
    personal: bool = False
    """Whether it is about the speaker alone."""
    starts: Moment = None
    expires: Moment = None
    tools: tuple[str, ...] = ()
    forbid: str | None = None
    hold: str | None = None
    """A reason for which it must wait for a person, even if it is trusted."""

    def as_rule(self, **fields: Any) -> Rule:
        return Rule(text=self.text, starts=self.starts, expires=self.expires, tools=self.tools, **fields)


@dataclass(frozen=True, kw_only=True)
class Source:
    """The words that rules came from, and whose they are."""

    id: str
    owner: str | None = None
    """See `owner_of`."""
    said: str = ""
    task: str = ""
    feedback: str = ""
    reply: str = ""
    model: str | None = None
    run_id: str | None = None
    lesson: str | None = None
    passed: bool | None = None
    trusted: bool = False
    rules: tuple[str, ...] = ()
    """The rules that it changed."""
    serves: dict[str, ProposedRule] = field(default_factory=dict)
    """The owner's own wording of each rule that serves them before any review."""
    erased: Literal["words", "rules"] | None = None
    """Whether its words are gone, or also what was learned from them. It is then never learned again."""
    forgotten: tuple[str, ...] = ()
    """The rules from which its owner took it out."""


@dataclass(frozen=True, kw_only=True)
class Use:
    """The rules that one run was shown or broke, and its verdict."""

    id: str
    time: str
    shown: tuple[str, ...] = ()
    checked: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    passed: bool | None = None
    trusted: bool = False
    """Whether the verdict is trusted feedback, which no other kind replaces."""
    explained: bool = False
    """Whether the failure gave a new rule, and so says nothing against the others."""
    feedback: tuple[str, ...] = ()
    """A hash of each piece of feedback on the run, so that none is learned twice."""
    batch: str | None = None


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """What went wrong in a trial, and what to do differently. It stays with its task."""

    id: str
    text: str
    state: Literal["draft", "promoted", "retired"] = "draft"
    rules: tuple[ProposedRule, ...] = ()
    """These wait here until a pass proves the lesson."""
    learned: dict[str, str] = field(default_factory=dict)
    """The rules that they became, each with a hash of its wording then."""
    task: str = ""
    task_id: str | None = None
    feedback: str = ""
    reply: str = ""
    run_id: str | None = None
    model: str | None = None
    created: str = ""
    owner: str | None = None
    trusted: bool = True
    late: bool = False
    """Whether it came from feedback after its run. It is then shown to no task."""
    batch: str | None = None


def words_of(origin: object) -> dict[str, Any]:
    """The exchange that an outcome, a source, a lesson or a rule came from, as keywords for another."""
    return {name: getattr(origin, name) for name in ("task", "feedback", "reply", "model", "run_id")}


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def unique(*lists: Iterable[str]) -> tuple[str, ...]:
    """Each of their items once, in order."""
    return tuple(dict.fromkeys(chain(*lists)))


def is_id(value: object) -> bool:
    """Ids come back from clients, and a store may refuse other characters in a key."""
    return isinstance(value, str) and value.isascii() and value.isalnum() and len(value) <= 64


def owner_of(user: str | None, thread: str | None = None) -> str | None:
    """Whose words these are: the user's or, with no user, the thread's. It does not hold their id."""
    if user is not None:
        return f"user:{digest(user)}"
    return None if thread is None else f"thread:{digest(str(thread))}"


def timestamp(moment: datetime | None = None) -> str:
    """In a form that sorts as text. By default, the present."""
    return (moment or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="microseconds")


def in_sequence(starts: date | None, expires: date | None) -> bool:
    if starts is None or expires is None:
        return True
    return _instant(starts, time.min) <= _instant(expires, time.max)


def storable(text: object, limit: int = MAX_TEXT) -> str:
    # Postgres refuses NUL in JSON.
    return shorten(encodable(str(text).strip()).replace("\0", "\\x00"), limit)


def _instant(moment: date, hour: time) -> datetime:
    if isinstance(moment, datetime):
        return moment
    return datetime.combine(moment, hour, datetime.now().astimezone().tzinfo)


def _present(like: date) -> date:
    return datetime.now(UTC) if isinstance(like, datetime) else date.today()
