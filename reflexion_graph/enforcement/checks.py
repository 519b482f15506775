"""Which rules apply to a reply or a call, and whether it keeps them: patterns first, then the checker."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage, SystemMessage, ToolCall
from langgraph.errors import GraphBubbleUp

from reflexion_graph.core.attempt import Check
from reflexion_graph.core.state import Guard
from reflexion_graph.core.text import shorten
from reflexion_graph.core.trajectory import described_call
from reflexion_graph.enforcement.checker import Checker, Work
from reflexion_graph.enforcement.record import as_run
from reflexion_graph.memory import Brief, Rule
from reflexion_graph.memory.patterns import first_match, texts_in
from reflexion_graph.models import redact
from reflexion_graph.prompts.checker import BROKEN_RULE, CALL, CALL_BREAKS, CALL_UNCHECKED, REPLY
from reflexion_graph.prompts.rules import without_rules
from reflexion_graph.runtime.calls import Calls

logger = logging.getLogger("reflexion_graph")


def rules_to_check(brief: Brief, *, enforce: bool) -> list[Guard]:
    """Those with a pattern and, with `enforce`, the policy, the user's own and those tied to tools."""
    if not (enforce or brief.guards):
        return []
    # A rule that waits for review is in a brief only for the user who said it.
    binding = [rule for rule in brief.rules if rule.policy or rule.user or rule.state == "pending"]
    rules = {rule.id: rule for rule in [*brief.policy_rules, *binding, *brief.guards]}
    return [_guard(rule) for rule in rules.values() if rule.forbid or enforce]


def _guard(rule: Rule) -> Guard:
    is_policy = (rule.policy or rule.pinned) and not rule.user
    return Guard(id=rule.id, text=rule.text, tools=list(rule.tools), forbid=rule.forbid, is_policy=is_policy)


def listed_faults(check: Check, rules: Sequence[Guard]) -> str:
    broken = [rule for rule in rules if rule["id"] in check["broken"]]
    return "\n".join(
        BROKEN_RULE.format(rule=rule["text"], where=check["broken"][rule["id"]]) for rule in broken
    )


@dataclass(frozen=True)
class Enforcer:
    rules: Sequence[Guard]
    checker: Checker
    policy: str = ""
    """Shown with a call, since a rule on its tool may rest on a fact in another rule."""

    def tied_to(self, tool: str) -> list[Guard]:
        return [rule for rule in self.rules if tool in rule["tools"]]

    @property
    def _on_replies(self) -> list[Guard]:
        return [rule for rule in self.rules if not rule["tools"]]

    def is_forbidden(self, text: str) -> bool:
        """Whether a reply with this text would be withheld."""
        return bool(_searched(REPLY, text, [text], self._on_replies).check["broken"])

    async def check_reply(
        self, text: str, structured: object, conversation: Sequence[BaseMessage], calls: Calls
    ) -> Check:
        work = await calls.run(lambda: _searched(REPLY, text, [text, structured], self._on_replies))
        await self._ask_checker([work], _plain(conversation), calls)
        return work.check

    async def check_calls(
        self, made: Sequence[ToolCall], conversation: Sequence[BaseMessage], calls: Calls
    ) -> list[Check]:
        """The calls of one turn go to the checker together, since together they may break a limit."""

        def searched(call: ToolCall) -> Work:
            return _searched(CALL, described_call(call), call["args"].values(), self.tied_to(call["name"]))

        works = await calls.run(lambda: list(map(searched, made)))
        policy = [SystemMessage(self.policy)] if self.policy else []
        await self._ask_checker(works, [*policy, *_plain(conversation)], calls)
        return [work.check for work in works]

    def refusal(self, call: ToolCall, check: Check) -> str | None:
        """What the actor is told if the call must not run."""
        shown = shorten(described_call(call), 300)
        if check["broken"]:
            return CALL_BREAKS.format(call=shown, rules=listed_faults(check, self.rules))
        return CALL_UNCHECKED.format(call=shown) if check["error"] else None

    async def _ask_checker(self, works: list[Work], conversation: list[BaseMessage], calls: Calls) -> None:
        undecided = [work for work in works if work.rules and not work.check["broken"]]
        if not undecided:
            return
        try:
            await self.checker.complete(undecided, conversation, calls)
        except GraphBubbleUp:
            raise
        except Exception as failure:
            error = shorten(redact(f"The checker failed. {type(failure).__name__}: {failure}"), 1_000)
            logger.warning("%s", error)
            for work in undecided:
                work.check["error"] = error


def _plain(conversation: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Without the rules that the actor was shown, which must not pass for the user's words."""
    plain = []
    for message in as_run(conversation):
        text = without_rules(message.text) if message.type in ("human", "system") else message.text
        if text or message.type != "system":
            plain.append(message if text == message.text else message.model_copy(update={"content": text}))
    return plain


def _searched(template: str, text: str, values: Iterable[object], rules: Sequence[Guard]) -> Work:
    """A reply or a call, with the patterns among `rules` tried on its `values`."""
    patterns = {rule["id"]: rule["forbid"] for rule in rules if rule["forbid"]}
    texts = [each for value in values if value is not None for each in texts_in(value)] if patterns else []
    broken = {key: fault for key, pattern in patterns.items() if (fault := _fault(pattern, texts))}
    check = Check(checked=list(patterns), broken=broken, error=None)
    return Work(template, text, check, [rule for rule in rules if not rule["forbid"]])


def _fault(pattern: str, texts: Sequence[str]) -> str | None:
    try:
        for text in texts:
            if (found := first_match(pattern, text)) is not None:
                return f"It contains {shorten(redact(found), 200)!r}."
    except TimeoutError:
        logger.warning("The pattern %r ran out of time, which counts as a match.", pattern)
        return "It took too long to search. Make it shorter or simpler."
    return None
