"""A rule as a reviewer saw it, so that no one acts on wording that has changed since."""

import json
import threading
from collections.abc import Iterable
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from reflexion_graph.core.identity import digest
from reflexion_graph.memory import Rule
from reflexion_graph.memory.handbook import settings_of

ACTING = threading.Lock()
"""Held from comparing a rule with what was seen until it is changed. No store can do both in one step."""


class Seen(NamedTuple):
    namespace: str
    id: str
    version: str
    replaced: tuple[str, ...]
    """The versions of the rules that it would replace, if the page showed them."""


_SEEN = TypeAdapter(Seen)


def version(rule: Rule) -> str:
    """Not the revision, which also grows when a rule is only learned again."""
    return digest(rule.text, rule.state, rule.reviewed, settings_of(rule))


def seen(rule: Rule, replaced: Iterable[Rule] = ()) -> str:
    """The value of a form's `rule` field."""
    return json.dumps(Seen(rule.namespace, rule.id, version(rule), tuple(map(version, replaced))))


def read_seen(field: str) -> Seen:
    try:
        return _SEEN.validate_json(field)
    except ValidationError:
        raise ValueError("The form does not say which rule it is about. Load the page again.") from None
