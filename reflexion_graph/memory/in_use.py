"""The rules that are in use in a namespace, as this process last read them."""

import logging
import threading
from collections.abc import Collection, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from cachetools import LRUCache

from reflexion_graph.memory.backends import SHARED
from reflexion_graph.memory.backends.deadline import waiting_at_most
from reflexion_graph.memory.embedder import Vector
from reflexion_graph.memory.errors import FormatError, StoreError
from reflexion_graph.memory.namespace import Namespace, Status
from reflexion_graph.memory.records import Rule, Source
from reflexion_graph.memory.rows import is_always_read, policy_page
from reflexion_graph.memory.wording import tokens

logger = logging.getLogger("reflexion_graph")

SCANNED = 1_000
"""Up to this many rules, scanning them in process is quicker than asking the store."""
_RULES_HELD = 100_000
_PATIENCE = 3
"""Seconds to wait for the store when there are rules to fall back on."""


@dataclass(frozen=True)
class InUse:
    """The rules that serve everyone. Of a large namespace, only the policy that can fit a prompt."""

    namespace: Namespace
    version: str | None
    policy_tokens: int
    rules: Sequence[Rule]
    """Oldest first."""
    vectors: Vector | None
    """A row for each rule, or `None` if the store holds more and does the searching."""
    is_stale: bool = False
    """Whether the store has just failed, so that asking it again would only cost time."""
    reading: object = field(default_factory=object)
    """Stands for these rules in the key of a cache, without keeping them alive."""

    @cached_property
    def policy(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.policy]

    @cached_property
    def always_read(self) -> list[Rule]:
        return list(filter(is_always_read, self.rules))

    @cached_property
    def dated(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.starts or rule.expires]

    def among(self, ids: Collection[str]) -> list[Rule]:
        """The ids may come from a conversation, where a client can forge them."""
        if self.vectors is not None or self.is_stale:
            return [rule for rule in self.rules if rule.id in ids]
        found = self.namespace.get(Rule, ids).values()
        return [rule for rule in found if rule.state == "promoted" and rule.user is None]

    def nearest(self, text: str, count: int) -> list[tuple[Rule, Vector]]:
        """The rules whose own text is most like this one, each with its vector."""
        if self.vectors is None:
            if self.is_stale:
                raise StoreError(f"Could not search the memory in {self.namespace.backend}, which is down.")
            return self.namespace.nearest(text, count)
        if not self.rules:
            return []
        count = min(count, len(self.rules))
        best = np.argpartition(self.vectors @ self.namespace.embed([text])[0], -count)[-count:]
        return [(self.rules[at], self.vectors[at]) for at in np.sort(best)]


_lock = threading.Lock()
_shared = LRUCache[Namespace, InUse](_RULES_HELD, lambda held: min(len(held.rules) + 10, _RULES_HELD // 2))
_own = LRUCache[tuple[Namespace, str], list[Rule]](10_000)


def shared_rules(namespace: Namespace, policy_tokens: int = 0) -> InUse:
    """It costs one small request while nothing has changed. If the store fails, the last that were read."""
    with _lock:
        held = _shared.get(namespace)
    try:
        with waiting_at_most(_PATIENCE) if held else nullcontext():
            status = namespace.status()
        # What is unfinished was never acknowledged, so a reader that cannot write may go on without it.
        with suppress(StoreError):
            status = namespace.catch_up(status)
        is_enough = held and (held.vectors is not None or held.policy_tokens >= policy_tokens)
        if held and is_enough and held.version == status.version:
            return held
        held = _read(namespace, status, max(policy_tokens, held.policy_tokens if held else 0))
    except StoreError as error:
        if held is None or isinstance(error, FormatError):
            raise
        logger.warning("The rules that were last read are used. %s", error)
        return replace(held, is_stale=True)
    with _lock:
        _shared[namespace] = held
    return held


def own_rules(namespace: Namespace, owner: str) -> list[Rule]:
    """A user's or a thread's own rules, and their own wording of those that wait. Oldest first."""
    sources = sorted(namespace.find(Source, "owner", [owner]).values(), key=lambda source: source.said)
    known = namespace.get(Rule, (key for source in sources for key in source.serves))
    rules = {}
    for source in sources:
        for rule in (known[key] for key in source.serves if key in known):
            if rule.user is not None and rule.state == "promoted":
                rules[rule.id] = rule
            elif source.id not in rule.withdrawn and _waits(rule, namespace):
                rules[rule.id] = _in_own_words(source, rule)
    return list(rules.values())


def own_or_last_read(namespace: Namespace, owner: str) -> list[Rule]:
    """For an agent, which answers without them rather than not at all."""
    try:
        with waiting_at_most(_PATIENCE):
            found = own_rules(namespace, owner)
    except StoreError as error:
        logger.warning("This user's own rules could not be read again. %s", error)
        with _lock:
            return _own.get((namespace, owner), [])
    with _lock:
        _own[namespace, owner] = found
    return found


def _read(namespace: Namespace, status: Status, policy_tokens: int) -> InUse:
    limit = SCANNED + 1 if namespace.backend.searches else None
    found = namespace.with_vectors(*SHARED, limit) if status.embedder else []
    if limit and len(found) >= limit:
        rules, vectors = sorted(_first_policy(namespace, status, policy_tokens), key=_age), None
    else:
        found.sort(key=lambda pair: _age(pair[0]))
        rules, vectors = [rule for rule, _ in found], np.array([vector for _, vector in found])
    return InUse(namespace, status.version, policy_tokens, rules, vectors)


def _first_policy(namespace: Namespace, status: Status, room: int) -> list[Rule]:
    """All the policy, or else more of it than fits."""
    rules = list(namespace.find(Rule, "group", ["always"]).values())
    for page in range(policy_page(0), policy_page(status.revision) + 2):
        if room < 0:
            break
        found = namespace.find(Rule, "group", [f"policy-{page}"]).values()
        room -= sum(tokens(rule.text) for rule in found if rule.expires is None and rule.has_started())
        rules += found
    return rules


def _in_own_words(source: Source, rule: Rule) -> Rule:
    """Another user may have worded it first, so nothing of the shared record is shown."""
    own = source.serves[rule.id]
    shown = own.as_rule(id=rule.id, namespace=rule.namespace, hides=(own.replaces,) if own.replaces else ())
    return replace(shown, state="pending", created=source.said, said=source.said)


def _waits(rule: Rule, namespace: Namespace) -> bool:
    """Whether it waits for review, by itself or as part of a merged rule."""
    seen = set()
    while rule.replaced_by and rule.replaced_by not in seen:
        seen.add(rule.replaced_by)
        rule = namespace.get(Rule, [rule.replaced_by]).get(rule.replaced_by, rule)
    return rule.state == "pending"


def _age(rule: Rule) -> tuple[int, str, str]:
    return rule.position, rule.created, rule.id
