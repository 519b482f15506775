"""The rules that are in use in a namespace, as this process last read them."""

import logging
import threading
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace

import numpy as np
from cachetools import LRUCache

from reflexion_graph.memory.backends import SHARED
from reflexion_graph.memory.backends.deadline import waiting_at_most
from reflexion_graph.memory.embedder import Vector
from reflexion_graph.memory.errors import FormatError, StoreError
from reflexion_graph.memory.namespace import Marks, Namespace, policy_page
from reflexion_graph.memory.records import Rule, Source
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

    version: str | None
    policy_tokens: int
    rules: Sequence[Rule]
    """Oldest first."""
    vectors: Vector | None
    """A row for each rule, or `None` if the store holds more and does the searching."""
    policy: Sequence[Rule]
    special: Sequence[Rule]
    """Those that are pinned, are tied to tools, have a pattern or hide another."""
    is_stale: bool = False
    """Whether the store has just failed, so that asking it again would only cost time."""


_lock = threading.Lock()
_shared = LRUCache[Namespace, InUse](_RULES_HELD, lambda held: min(len(held.rules) + 10, _RULES_HELD // 2))
_own = LRUCache[tuple[Namespace, str], list[Rule]](10_000)


def shared_rules(namespace: Namespace, policy_tokens: int = 0) -> InUse:
    """It costs one small request while nothing has changed. If the store fails, the last that were read."""
    with _lock:
        held = _shared.get(namespace)
    try:
        with waiting_at_most(_PATIENCE) if held else nullcontext():
            marks = namespace.marks()
        # What is unfinished was never acknowledged, so a reader that cannot write may go on without it.
        with suppress(StoreError):
            marks = namespace.catch_up(marks)
        is_enough = held and (held.vectors is not None or held.policy_tokens >= policy_tokens)
        if held and is_enough and held.version == marks.version:
            return held
        held = _read(namespace, marks, max(policy_tokens, held.policy_tokens if held else 0))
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
    try:
        with waiting_at_most(_PATIENCE):
            rules = _read_own(namespace, owner)
    except StoreError as error:
        logger.warning("This user's own rules could not be read again. %s", error)
        with _lock:
            return _own.get((namespace, owner), [])
    with _lock:
        _own[namespace, owner] = rules
    return rules


def nearest(
    namespace: Namespace, text: str, count: int, held: InUse | None = None
) -> list[tuple[Rule, Vector]]:
    """The shared rules in use whose own text is most like this one, each with its vector."""
    held = held or shared_rules(namespace)
    if held.vectors is not None and not held.rules:
        return []
    if held.vectors is None and held.is_stale:
        raise StoreError(f"Could not search the memory in {namespace.backend}, which is down.")
    [vector] = namespace.embed([text])
    if held.vectors is None:
        table = namespace.rules_table()
        return namespace.with_vectors(namespace.backend.nearest(table, text, vector, count) if table else [])
    count = min(count, len(held.rules))
    best = np.argpartition(held.vectors @ vector, -count)[-count:]
    return [(held.rules[at], held.vectors[at]) for at in np.sort(best)]


def _read(namespace: Namespace, marks: Marks, policy_tokens: int) -> InUse:
    backend, table = namespace.backend, marks.embedder and namespace.rules_table()
    limit = SCANNED + 1 if backend.searches else None
    rows = backend.find(table, SHARED[0], [SHARED[1]], vectors=True, limit=limit) if table else []
    if limit and len(rows) >= limit:
        rules, vectors = sorted(_first_policy(namespace, marks, policy_tokens), key=_age), None
    else:
        found = sorted(namespace.with_vectors(rows), key=lambda pair: _age(pair[0]))
        rules, vectors = [rule for rule, _ in found], np.array([vector for _, vector in found])
    policy = [rule for rule in rules if rule.policy]
    special = [rule for rule in rules if rule.pinned or rule.tools or rule.forbid or rule.hides]
    return InUse(marks.version, policy_tokens, rules, vectors, policy, special)


def _first_policy(namespace: Namespace, marks: Marks, policy_tokens: int) -> list[Rule]:
    """All the policy, or else more of it than fits."""
    rules = namespace.find(Rule, "group", ["always"])
    room = policy_tokens
    for page in range(policy_page(0), policy_page(marks.revision) + 2):
        if room < 0:
            break
        found = namespace.find(Rule, "group", [f"policy-{page}"])
        room -= sum(
            tokens(rule.text) for rule in found.values() if rule.expires is None and rule.has_started()
        )
        rules |= found
    return list(rules.values())


def _read_own(namespace: Namespace, owner: str) -> list[Rule]:
    sources = sorted(namespace.find(Source, "owner", [owner]).values(), key=lambda source: source.said)
    known = namespace.get(Rule, (key for source in sources for key in source.serves))
    rules = {}
    for source in sources:
        for rule in (known[key] for key in source.serves if key in known):
            if rule.user is not None and rule.state == "promoted":
                rules[rule.id] = rule
            elif _still_proposes(source, rule) and _waits(rule, namespace):
                rules[rule.id] = _in_own_words(source, rule)
    return list(rules.values())


def _still_proposes(source: Source, rule: Rule) -> bool:
    """Words that became policy have had their review, even if someone else has since proposed them again."""
    return source.id not in rule.withdrawn and source.said > rule.policy_since


def _in_own_words(source: Source, rule: Rule) -> Rule:
    """Another user may have worded it first, so nothing of the shared record is shown."""
    own = source.serves[rule.id]
    return Rule(
        id=rule.id,
        text=own.text,
        namespace=rule.namespace,
        state="pending",
        created=source.said,
        said=source.said,
        starts=own.starts,
        expires=own.expires,
        tools=own.tools,
        hides=(own.replaces,) if own.replaces else (),
    )


def _waits(rule: Rule, namespace: Namespace) -> bool:
    """Whether it waits for review, by itself or as part of a merged rule."""
    seen = set()
    while rule.replaced_by and rule.replaced_by not in seen:
        seen.add(rule.replaced_by)
        rule = namespace.get(Rule, [rule.replaced_by]).get(rule.replaced_by, rule)
    return rule.state == "pending"


def _age(rule: Rule) -> tuple[int, str, str]:
    return rule.position, rule.created, rule.id
