"""What an agent is shown. Each text gets the authority of its author.

Policy goes whole into the system message while it fits. Notes go beside the user's message: the user's own
rules, then picks from all other rules in use.
"""

import heapq
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from langchain_core.messages import BaseMessage, HumanMessage

from reflexion_graph.core.identity import is_users_own
from reflexion_graph.memory import in_use, picking
from reflexion_graph.memory.errors import StoreError
from reflexion_graph.memory.in_use import InUse
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.records import MAX_TASK, Rule, digest, storable
from reflexion_graph.memory.wording import tokens
from reflexion_graph.prompts.rules import NOTES, POLICY, with_rules

logger = logging.getLogger("reflexion_graph")

_MESSAGES_SEARCHED = 3
_NEAR_MISSES = 5


@dataclass(frozen=True)
class Limits:
    policy_tokens: int
    rule_tokens: int
    max_rules: int | None
    min_similarity: float

    def __post_init__(self) -> None:
        for name in ("policy_tokens", "rule_tokens", "max_rules"):
            if (getattr(self, name) or 0) < 0:
                raise ValueError(f"`{name}` cannot be negative.")
        if not -1 <= self.min_similarity <= 2:
            raise ValueError("`min_similarity` must be from -1 to 2.")


@dataclass(frozen=True)
class Match:
    """A rule that bears on a message, and why it is shown or not."""

    rule: Rule
    shown: bool
    score: float
    """For a pick, see `picking`. It is 1 for a rule that is shown whatever the message says."""
    reason: str


@dataclass(frozen=True, kw_only=True)
class Brief:
    """The rules for one turn of a conversation."""

    namespaces: tuple[str, ...] = ()
    policy_rules: tuple[Rule, ...] = ()
    own_rules: tuple[Rule, ...] = ()
    picked_rules: tuple[Rule, ...] = ()
    kept_rules: tuple[Rule, ...] = ()
    """Notes of earlier turns that are still in force. They stay where they were, and are not in `notes`."""
    guards: tuple[Rule, ...] = ()
    """Every rule in force that is tied to tools or has an approved pattern, whether it is shown or not."""
    matches: tuple[Match, ...] = field(default=(), repr=False)
    """The scores of the picks, and of the rules that just missed."""

    @property
    def policy(self) -> str:
        """For the end of the system message."""
        return with_rules(POLICY, (rule.text for rule in self.policy_rules))

    @property
    def notes(self) -> str:
        """To go just before the user's words."""
        return with_rules(NOTES, (rule.text for rule in self.note_rules))

    @property
    def note_rules(self) -> tuple[Rule, ...]:
        return self.own_rules + self.picked_rules

    @property
    def rules(self) -> tuple[Rule, ...]:
        return self.policy_rules + self.note_rules + self.kept_rules

    @property
    def mark(self) -> dict[str, Any]:
        """What to keep with the reply, so that feedback can later be credited to these rules."""
        return {
            "namespace": list(self.namespaces),
            "rules": [rule.id for rule in self.rules],
            "wordings": [wording_mark(rule.text) for rule in self.rules],
        }


@lru_cache(maxsize=4096)
def wording_mark(text: str) -> str:
    return digest(text)[:6]


def brief_for(
    messages: str | Iterable[Any],
    layers: Sequence[Namespace],
    owner: str | None,
    tools: Collection[str],
    limits: Limits,
    keep: Collection[str] = (),
) -> Brief:
    shared = [in_use.shared_rules(layer, limits.policy_tokens) for layer in layers]
    own = [rule for layer in layers for rule in in_use.own_rules(layer, owner)] if owner else []
    own = [rule for rule in own if rule.is_in_force()]
    special = [rule for held in shared for rule in held.special if rule.is_in_force()]
    order = [layer.name for layer in layers]
    hidden = _Hidden([*special, *own], order)
    own = [rule for rule in own if not hidden.hides(rule)]
    special = [rule for rule in special if not hidden.hides(rule)]

    tied = [rule for rule in special if not set(rule.tools).isdisjoint(tools)]
    always = [rule for rule in special if rule.pinned] + [rule for rule in tied if rule.policy]
    policy = _policy(shared, always, hidden, limits.policy_tokens)
    # Later layers come later, because the prompt says that the later of two rules wins.
    policy.sort(key=lambda rule: order.index(rule.namespace))

    notes = _Notes(limits.rule_tokens, policy, hidden)
    # If they do not all fit, the newest do.
    shown_own = [rule for rule in reversed(own) if notes.take(rule)][::-1]
    picked = [rule for rule in tied if notes.take(rule)]
    matches = []
    if any(held.vectors is None or any(map(notes.lacks, held.rules)) for held in shared):
        scored = _scored(_user_texts(messages), layers, shared, notes) if limits.max_rules != 0 else []
        matches = _picks(scored, notes, limits)
    picked += [match.rule for match in matches if match.shown]
    earlier = [rule for rule in own if rule.id in keep] + _shared_among(keep, layers, shared)
    kept = {rule.text: rule for rule in earlier if notes.lacks(rule)}
    guards = [rule for rule in map(_for_agent, [*special, *own]) if rule.tools or rule.forbid]
    return Brief(
        namespaces=tuple(order),
        policy_rules=tuple(map(_for_agent, policy)),
        own_rules=tuple(map(_for_agent, shown_own)),
        picked_rules=tuple(map(_for_agent, picked)),
        kept_rules=tuple(map(_for_agent, kept.values())),
        guards=tuple(guards),
        matches=tuple(matches),
    )


def explained(brief: Brief) -> list[Match]:
    """Every rule of a brief with the reason that it is there, then those that just missed."""
    scored = {match.rule.id for match in brief.matches}
    tied = "It is tied to a tool of this agent."
    reasons = [(rule, "It is pinned." if rule.pinned else "It is policy.") for rule in brief.policy_rules]
    reasons += [(rule, "It is this user's own.") for rule in brief.own_rules]
    reasons += [(rule, tied) for rule in brief.picked_rules if rule.id not in scored]
    matches = [Match(rule, True, 1.0, reason) for rule, reason in reasons]
    return matches + sorted(brief.matches, key=lambda match: not match.shown)


class _Hidden:
    """The rules whose place another takes for these days, layers and this user. Only policy hides policy."""

    def __init__(self, rules: Sequence[Rule], layers: Sequence[str]) -> None:
        self._by_any, self._by_policy = set[tuple[str, str]](), set[tuple[str, str]]()
        for rule in rules:
            # The same wording has the same id in every layer, and a later layer's is not meant.
            reached = layers[: layers.index(rule.namespace) + 1]
            hidden = {(layer, key) for layer in reached for key in rule.hides if key != rule.id}
            self._by_any |= hidden
            if rule.policy:
                self._by_policy |= hidden

    def hides(self, rule: Rule) -> bool:
        return (rule.namespace, rule.id) in (self._by_policy if rule.policy else self._by_any)


class _Notes:
    """The room that is left for notes, and the texts that the prompt already has."""

    def __init__(self, room: int, policy: Sequence[Rule], hidden: _Hidden) -> None:
        self._room = room
        self._hidden = hidden
        self.shown = {rule.text for rule in policy}

    def take(self, rule: Rule) -> bool:
        if rule.text in self.shown or _size(rule) > self._room:
            return False
        self._room -= _size(rule)
        self.shown.add(rule.text)
        return True

    def lacks(self, rule: Rule) -> bool:
        return rule.text not in self.shown and rule.is_in_force() and not self._hidden.hides(rule)


def _policy(shared: Sequence[InUse], always: Sequence[Rule], hidden: _Hidden, room: int) -> list[Rule]:
    """Oldest first, and those that always go take no room, so a new rule never pushes an older one out."""
    chosen = {rule.text: rule for rule in always}
    for rule in heapq.merge(*(held.policy for held in shared), key=lambda rule: rule.policy_since):
        if rule.text in chosen or not rule.is_in_force() or hidden.hides(rule):
            continue
        room -= _size(rule)
        if room < 0:
            break
        chosen[rule.text] = rule
    return list(chosen.values())


def _shared_among(ids: Collection[str], layers: Sequence[Namespace], shared: Sequence[InUse]) -> list[Rule]:
    """The ids come from a conversation, where a client may have forged them."""
    if not ids:
        return []
    found: list[Rule] = []
    for layer, held in zip(layers, shared, strict=True):
        found += held.rules if held.vectors is not None or held.is_stale else layer.get(Rule, ids).values()
    return [rule for rule in found if rule.id in ids and rule.state == "promoted" and rule.user is None]


def _scored(
    texts: Sequence[str], layers: Sequence[Namespace], shared: Sequence[InUse], notes: _Notes
) -> list[tuple[Rule, float]]:
    """The candidates for picks, best first. If they cannot be searched, the agent still gets its policy."""
    try:
        found = {
            rule.text: (rule, vector)
            for layer, held in zip(layers, shared, strict=True)
            for text in texts
            for rule, vector in in_use.nearest(layer, text, _candidates(held, notes), held)
            if notes.lacks(rule)
        }
        rules = [rule for rule, _ in found.values()]
        vectors = np.array([vector for _, vector in found.values()])
        scores = picking.scores(texts, rules, vectors, layers[-1].embedder)
    except StoreError as error:
        # Policy that did not fit is among the candidates, and an agent does not answer without it.
        if any(notes.lacks(rule) for held in shared for rule in held.policy):
            raise
        logger.warning("No notes could be picked. %s", error)
        return []
    return sorted(zip(rules, scores, strict=True), key=lambda pair: (-pair[1], pair[0].id))


def _candidates(held: InUse, notes: _Notes) -> int:
    """In a small namespace, most of the nearest rules may be policy that is shown already."""
    return picking.CANDIDATES + (0 if held.vectors is None else len(notes.shown))


def _picks(scored: Sequence[tuple[Rule, float]], notes: _Notes, limits: Limits) -> list[Match]:
    picks, misses = list[Match](), list[Match]()
    for rule, score in scored:
        if score < limits.min_similarity:
            reason = f"Its score is under the floor of {limits.min_similarity:g}."
        elif len(picks) == limits.max_rules:
            reason = f"There are {limits.max_rules} better matches."
        elif notes.take(rule):
            picks.append(Match(rule, True, score, "It matches the message."))
            continue
        else:
            reason = "There is no room left for it."
        if len(misses) < _NEAR_MISSES:
            misses.append(Match(rule, False, score, reason))
    return picks + misses


def _user_texts(messages: str | Iterable[Any]) -> list[str]:
    texts = [messages] if isinstance(messages, str) else [_user_text(message) for message in messages]
    latest = [text for text in texts if text.strip()][-_MESSAGES_SEARCHED:]
    return [storable(text, MAX_TASK) for text in latest]


def _user_text(message: Any) -> str:
    """Empty unless it is the user's. Other items are not parsed, since each provider has its own."""
    match message:
        case BaseMessage():
            return str(message.text) if is_users_own(message) else ""
        case str():
            return message
        case ("user" | "human", content):
            return _user_text(HumanMessage(content))
        case Mapping() if message.get("role", message.get("type")) in ("user", "human"):
            if "lc_source" in (message.get("additional_kwargs") or ()):
                return ""
            content = message.get("content") or message.get("parts") or ""
            blocks = content if isinstance(content, list) else [content]
            texts = (block.get("text") if isinstance(block, Mapping) else block for block in blocks)
            return "\n".join(text for text in texts if isinstance(text, str))
    return ""


def _size(rule: Rule) -> int:
    return tokens(f"- {rule.text}\n")


def _for_agent(rule: Rule) -> Rule:
    """Without the task, which may be another user's words, and without a pattern that nobody approved."""
    if rule.task or (rule.forbid and not rule.pattern_approved):
        return replace(rule, task="", forbid=rule.forbid if rule.pattern_approved else None)
    return rule
