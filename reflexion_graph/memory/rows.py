"""How a record is stored: its table, its JSON, and the tags that it is looked up by."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter

from reflexion_graph.memory.backends import SHARED
from reflexion_graph.memory.records import Change, Lesson, Rule, Source, Use, digest, timestamp
from reflexion_graph.memory.wording import key_of

Record = TypeVar("Record", Rule, Change, Source, Use, Lesson)

TABLES: dict[type, str] = {Change: "changes", Source: "sources", Use: "uses", Lesson: "lessons"}
_ADAPTERS: dict[type, TypeAdapter[Any]] = {kind: TypeAdapter(kind) for kind in (Rule, *TABLES)}


class Step(NamedTuple):
    """A row to put or, with no `value`, to delete, and the rules to work out again afterwards."""

    table: str
    key: str
    value: dict[str, Any] | None = None
    tags: Mapping[str, str] = {}
    rules: Sequence[str] = ()


def put_step(record: Change | Source | Use | Lesson, rules: Iterable[str] = ()) -> Step:
    settled = [record.rule] if isinstance(record, Change) else list(rules)
    value = as_json(record)
    _ADAPTERS[type(record)].validate_python(value)  # A row that cannot be read would fail every later call.
    return Step(TABLES[type(record)], record.id, value, tags_of(record), settled)


def delete_step(record: Change | Source | Use | Lesson) -> Step:
    return Step(TABLES[type(record)], record.id, rules=[record.rule] if isinstance(record, Change) else ())


def erasure_step(key: str, rules: Sequence[str] = ()) -> Step:
    """A marker with no text, which keeps a late writer from bringing a rule or an owner's words back."""
    return Step("erased", key, {"time": timestamp()}, rules=rules)


def as_json(record: object) -> dict[str, Any]:
    return dict(_ADAPTERS[type(record)].dump_python(record, mode="json", exclude_defaults=True))


def from_json(kind: type[Record], value: Mapping[str, Any]) -> Record:
    record: Record = _ADAPTERS[kind].validate_python(value)
    return record


def policy_page(position: int) -> int:
    """Lets a reader fetch the oldest policy of a large namespace without the rest. Pages double in size."""
    return max(position.bit_length(), 9)


def is_always_read(rule: Rule) -> bool:
    """Whether a rule in use bears on a turn whatever the message says, and however large the policy is."""
    return bool(rule.pinned or rule.tools or rule.forbid or rule.hides)


def tags_of(record: object) -> dict[str, str]:
    tags: dict[str, str | None] = {}
    match record:
        case Rule(state="promoted", user=None):
            page = f"policy-{policy_page(record.position)}" if record.policy else None
            tags = dict([SHARED], state="promoted", group="always" if is_always_read(record) else page)
            if record.flag or record.conflicts or (record.forbid and not record.pattern_approved):
                tags["doubted"] = "yes"
        case Rule():
            state = "question" if record.question else record.state
            tags = {"state": state, "user": record.user and digest(record.user)}
        case Change():
            tags = {"rule": record.rule, "wording": record.text and key_of(record)}
        case Source():
            tags = {"owner": record.owner, "run": record.run_id and digest(record.run_id)}
        case Use(passed=False):
            tags = {"verdict": "failed"}
        case Lesson(late=False):
            tags = {"owner": record.owner, "task": digest(record.task), "task_id": digest(record.task_id)}
        case Lesson():
            tags = {"owner": record.owner}
    if isinstance(record, Change | Use | Lesson) and record.batch is not None:
        tags["batch"] = digest(record.batch)
    return {tag: value for tag, value in tags.items() if value}
