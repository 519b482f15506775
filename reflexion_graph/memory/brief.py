"""What an agent is shown. Each text gets the authority of its author.

Policy goes whole into the system message while it fits. Notes go beside the user's message: the user's own
rules, then picks from all other rules in use.
"""

import heapq
import logging
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import product, takewhile, zip_longest
from typing import Any

import numpy as np
from cachetools import LRUCache
from langchain_core.messages import BaseMessage, HumanMessage

from reflexion_graph.core.identity import is_users_own
from reflexion_graph.memory import history, in_use, picking
from reflexion_graph.memory.embedder import Vector
from reflexion_graph.memory.errors import StoreError
from reflexion_graph.memory.in_use import InUse
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.records import MAX_TASK, Rule, digest, is_id, owner_of, storable
from reflexion_graph.memory.wording import tokens
from reflexion_graph.prompts.rules import NOTES, POLICY, with_rules

logger = logging.getLogger("reflexion_graph")

_MESSAGES_SEARCHED = 3
_NEAR_MISSES = 5
_MARKED_RULES = 1_000
"""A mark comes back from a client, so its size is limited."""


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

    @cached_property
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
        ids, wordings = self._marked
        return {"namespace": list(self.namespaces), "rules": list(ids), "wordings": list(wordings)}

    @cached_property
    def _marked(self) -> tuple[list[str], list[str]]:
        return [rule.id for rule in self.rules], [wording_mark(rule.text) for rule in self.rules]


@lru_cache(maxsize=4096)
def wording_mark(text: str) -> str:
    return digest(text)[:6]


_lock = threading.Lock()
_complete = LRUCache[object, Brief](256)
"""The briefs that show every shared rule and no other, and so are the same whatever the message says."""


def brief_for(
    messages: str | Iterable[Any],
    layers: Sequence[Namespace],
    owner: str | None,
    tools: tuple[str, ...],
    limits: Limits,
    keep: Collection[str],
) -> Brief:
    shared = [in_use.shared_rules(layer, limits.policy_tokens) for layer in layers]
    own = [rule for layer in layers for rule in in_use.own_or_last_read(layer, owner)] if owner else []
    days = tuple((rule.has_started(), rule.has_expired()) for held in shared for rule in held.dated)
    key = (*(held.reading for held in shared), days, tools, limits)
    is_shared = not own
    with _lock:
        if is_shared and key in _complete:
            return _complete[key]

    special = [rule for held in shared for rule in held.always_read]
    prompt = _Prompt(shared, [*special, *own])
    own = [rule for rule in own if prompt.applies(rule)]
    special = [rule for rule in special if prompt.applies(rule)]
    tied = [rule for rule in special if not set(rule.tools).isdisjoint(tools)]
    always = [rule for rule in special if rule.pinned] + [rule for rule in tied if rule.policy]
    policy = prompt.take_policy(always, limits.policy_tokens)

    prompt.room = limits.rule_tokens
    # If they do not all fit, the newest do.
    shown_own = [rule for rule in reversed(own) if prompt.take(rule)][::-1]
    picked = [rule for rule in tied if prompt.take(rule)]
    is_complete = not any(held.vectors is None or any(map(prompt.lacks, held.rules)) for held in shared)
    matches = [] if is_complete or limits.max_rules == 0 else prompt.pick(_user_texts(messages), limits)
    picked += [match.rule for match in matches if match.shown]
    earlier = [rule for rule in own if rule.id in keep]
    earlier += [rule for held in shared for rule in held.among(keep)] if keep else []
    brief = Brief(
        namespaces=tuple(prompt.layers),
        policy_rules=_for_agent(policy),
        own_rules=_for_agent(shown_own),
        picked_rules=_for_agent(picked),
        kept_rules=_for_agent({rule.text: rule for rule in earlier if prompt.lacks(rule)}.values()),
        guards=tuple(rule for rule in _for_agent([*special, *own]) if rule.tools or rule.forbid),
        matches=tuple(matches),
    )
    if is_complete and is_shared:
        with _lock:
            _complete[key] = brief
    return brief


def explained(brief: Brief) -> list[Match]:
    """Every rule of a brief with the reason that it is there, then those that just missed."""
    scored = {match.rule.id for match in brief.matches}
    tied = "It is tied to a tool of this agent."
    reasons = [(rule, "It is pinned." if rule.pinned else "It is policy.") for rule in brief.policy_rules]
    reasons += [(rule, "It is this user's own.") for rule in brief.own_rules]
    reasons += [(rule, tied) for rule in brief.picked_rules if rule.id not in scored]
    return [*(Match(rule, True, 1.0, reason) for rule, reason in reasons), *brief.matches]


def as_shown(layers: Sequence[Namespace], owner: str | None, mark: Mapping[str, Any]) -> list[Rule]:
    wanted = _marked(mark)
    found = {}
    for layer in layers:
        own = {rule.id: rule for rule in in_use.own_rules(layer, owner)} if owner else {}
        marked = layer.get(Rule, wanted).values()
        rules = [rule for rule in marked if rule.user in (None, owner) or owner_of(rule.user) == owner]
        edited = layer.changes(rule.id for rule in rules if wanted[rule.id] != wording_mark(rule.text))
        for rule in rules:
            changes = edited.get(rule.id, ())
            texts = [change.text for change in changes if wording_mark(change.text) == wanted[rule.id]]
            # A rule that never served everyone was shown only to those who said it, in their own words.
            is_known = not changes or texts or history.was_in_use(changes)
            if rule.id in own or (rule.state != "pending" and is_known):
                shown = own.get(rule.id, rule)
                found[rule.id] = replace(shown, text=texts[0] if texts else shown.text, task="")
    return [found[key] for key in wanted if key in found]


def _marked(mark: Mapping[str, Any]) -> dict[str, object]:
    """The hash of the wording for each id. Marks of earlier releases have no wordings."""
    ids, wordings = mark.get("rules"), mark.get("wordings")
    if not isinstance(ids, list):
        return {}
    pairs = zip_longest(ids[:_MARKED_RULES], wordings if isinstance(wordings, list) else ())
    return {key: wording for key, wording in pairs if is_id(key)}


class _Prompt:
    """The texts that a prompt has so far, and the tokens that are left for more."""

    def __init__(self, shared: Sequence[InUse], hiding: Iterable[Rule]) -> None:
        self.shared = shared
        self.layers = [held.namespace.name for held in shared]
        self.texts = set[str]()
        self.room = 0
        self._hiders: dict[str, list[Rule]] = {}
        for rule in filter(Rule.is_in_force, hiding):
            # The same wording has the same id in every layer, and a rule does not hide itself.
            for key in set(rule.hides) - {rule.id}:
                self._hiders.setdefault(key, []).append(rule)

    def applies(self, rule: Rule) -> bool:
        """Whether it is in force, and not hidden from its layer or a later one. Only policy hides policy."""
        hiders = (other for other in self._hiders.get(rule.id, ()) if other.policy or not rule.policy)
        return rule.is_in_force() and all(self._layer(other) < self._layer(rule) for other in hiders)

    def lacks(self, rule: Rule) -> bool:
        return rule.text not in self.texts and self.applies(rule)

    def take(self, rule: Rule) -> bool:
        if rule.text in self.texts or size(rule) > self.room:
            return False
        self.room -= size(rule)
        self.texts.add(rule.text)
        return True

    def take_policy(self, always: Sequence[Rule], room: int) -> list[Rule]:
        """Oldest first, and those that always go take no room, so no new rule pushes an older one out."""
        policy = list({rule.text: rule for rule in always}.values())
        self.texts.update(rule.text for rule in policy)
        self.room = room
        oldest_first = heapq.merge(*(held.policy for held in self.shared), key=lambda rule: rule.policy_since)
        policy += takewhile(self.take, filter(self.lacks, oldest_first))
        # Later layers come later, because the prompt says that the later of two rules wins.
        return sorted(policy, key=self._layer)

    def pick(self, texts: Sequence[str], limits: Limits) -> list[Match]:
        """Take the best matches. Returns those, and then the ones that just missed."""
        picks, misses = list[Match](), list[Match]()
        for rule, score in self._scored(texts):
            if score < limits.min_similarity:
                reason = f"Its score is under the floor of {limits.min_similarity:g}."
            elif len(picks) == limits.max_rules:
                reason = f"There are {limits.max_rules} better matches."
            elif self.take(rule):
                picks.append(Match(rule, True, score, "It matches the message."))
                continue
            else:
                reason = "There is no room left for it."
            misses.append(Match(rule, False, score, reason))
        return picks + misses[:_NEAR_MISSES]

    def _scored(self, texts: Sequence[str]) -> list[tuple[Rule, float]]:
        """The candidates, best first. If they cannot be searched, the agent still gets its policy."""
        found: dict[str, tuple[Rule, Vector]] = {}
        try:
            for held, text in product(self.shared, texts):
                # In a small namespace, most of the nearest rules may be policy that is shown already.
                count = picking.CANDIDATES + (0 if held.vectors is None else len(self.texts))
                for rule, vector in held.nearest(text, count):
                    if self.lacks(rule):
                        found[rule.text] = rule, vector
            rules = [rule for rule, _ in found.values()]
            vectors = np.array([vector for _, vector in found.values()])
            scores = picking.scores(texts, rules, vectors, self.shared[-1].namespace.embedder)
        except StoreError as error:
            # Policy that did not fit is among the candidates, and an agent does not answer without it.
            if any(self.lacks(rule) for held in self.shared for rule in held.policy):
                raise
            logger.warning("No notes could be picked. %s", error)
            return []
        return sorted(zip(rules, scores, strict=True), key=lambda pair: (-pair[1], pair[0].id))

    def _layer(self, rule: Rule) -> int:
        return self.layers.index(rule.namespace)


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


def size(rule: Rule) -> int:
    """In tokens, as a line of a prompt."""
    return tokens(f"- {rule.text}\n")


def _for_agent(rules: Iterable[Rule]) -> tuple[Rule, ...]:
    """Without the task, which may be another user's words, and without a pattern that nobody approved."""
    shown = []
    for rule in rules:
        forbid = rule.forbid if rule.pattern_approved else None
        shown.append(replace(rule, task="", forbid=forbid) if rule.task or rule.forbid else rule)
    return tuple(shown)
