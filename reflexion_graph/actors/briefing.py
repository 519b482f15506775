"""What the actor is shown: the conversation with its policy, notes, lessons and last attempt, cut to fit."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from reflexion_graph.actors.thinking import without_stale_thinking
from reflexion_graph.core import decisions, limits
from reflexion_graph.core.identity import is_users_own
from reflexion_graph.core.job import task_message
from reflexion_graph.core.marks import marked
from reflexion_graph.core.messages import followed_by, preceded_by
from reflexion_graph.core.server_tools import server_paired
from reflexion_graph.core.state import RunState, rules_shown
from reflexion_graph.core.text import shorten
from reflexion_graph.core.trajectory import paired
from reflexion_graph.prompts import Prompts
from reflexion_graph.prompts.rules import with_rules
from reflexion_graph.prompts.template import quoted

logger = logging.getLogger("reflexion_graph")

NO_ANSWER = "(no answer)"
NO_FEEDBACK = "The check gave no reason."


@dataclass(frozen=True)
class _Size:
    earlier_turns: float
    """The share of the turns before the task that is kept."""
    tool_result: int | None
    quotation: int


_WHOLE = _Size(1, None, 24_000)
_SHORTER = (_Size(0.5, 2_000, 4_000), _Size(0, 300, 600))


@dataclass(frozen=True)
class Briefing:
    messages: Sequence[BaseMessage]
    """The system prompt if it is known, the conversation, and the steps of the trial so far."""
    run: RunState
    templates: Prompts
    notes_apart: bool = False
    """Give notes a message of their own, since an actor that we did not write may search with the user's."""
    is_users_agent: bool = False
    """Whether the tools and the system prompt are what they would be without the loop."""

    def prompts(self) -> Iterator[list[BaseMessage]]:
        """The whole prompt, and then ever shorter ones, for a model whose context it overflows."""
        last = self._prompt(_WHOLE)
        yield last
        for prompt in map(self._prompt, _SHORTER):
            if _length(prompt) < _length(last):
                logger.warning("The prompt was too long for the model. Trying again with a shorter history.")
                last = prompt
                yield prompt

    def _prompt(self, size: _Size) -> list[BaseMessage]:
        job = self.run["run_job"]
        task_at = self._task_at()
        start = _first_kept(self.messages, task_at, size)
        notes = self._notes_by_place(start, task_at)
        last_kept = self._last_kept_step()
        retry_notes = self._retry_notes(size, revising=last_kept is not None)
        if retry_notes and self.messages[task_at].id != job["task_message_id"]:
            retry_notes = f"{job['task']}\n\n{retry_notes}"

        prompt: list[BaseMessage] = [
            each for each in self.messages[:start] if isinstance(each, SystemMessage)
        ]
        for at in range(start, len(self.messages)):
            prompt += self._with_notes(_shortened(self.messages[at], size), notes.get(at, ""))
            if retry_notes and at == last_kept:
                rejected = shorten(self.run["trials"][-1]["answer"], size.quotation) or NO_ANSWER
                prompt += [
                    AIMessage(rejected, id=f"{job['run_id']}-rejected"),
                    self._ours(retry_notes, "retry"),
                ]
            elif retry_notes and last_kept is None and at == task_at:
                prompt[-1] = followed_by(prompt[-1], retry_notes)
        prompt = server_paired(paired(self._with_policy(prompt)))
        return without_stale_thinking(prompt, job["tools"], self.messages if self.is_users_agent else ())

    def _task_at(self) -> int:
        """A middleware that summarises may have folded the task into a message of its own."""
        ids = [message.id for message in self.messages]
        task_id = self.run["run_job"]["task_message_id"]
        return ids.index(task_id if task_id in ids else (task_message(self.messages) or self.messages[0]).id)

    def _last_kept_step(self) -> int | None:
        """Where a revision goes on from, unless a summary has taken the place of the kept steps."""
        if not self.run["kept_steps"]:
            return None
        last = self.run["kept_steps"][-1]["data"]["id"]
        return next((at for at, message in enumerate(self.messages) if message.id == last), None)

    def _notes_by_place(self, start: int, task_at: int) -> dict[int, str]:
        """The notes for each of the user's messages. A rule stays with the one that it was first shown with.

        So a prompt only grows at its end from turn to turn, which keeps the provider's prompt cache valid.
        """
        brief = self.run["run_job"]["brief"]
        if brief is None or len(brief["mark"]["rules"]) == len(brief["policy_rules"]):
            return {}
        places: dict[str, int] = {}
        asked_at = task_at
        for at in range(start, task_at):
            if is_users_own(self.messages[at]):
                asked_at = at
            for rule_id in marked(self.messages[at], "notes"):
                places.setdefault(rule_id, asked_at)
        for rule_id in brief["note_rules"]:
            places.setdefault(rule_id, task_at)

        texts = {rule["id"]: rule["text"] for rule in rules_shown(self.run)}
        notes: dict[int, list[str]] = {}
        for rule_id, at in places.items():
            if rule_id in texts and rule_id not in brief["policy_rules"]:
                notes.setdefault(at, []).append(texts[rule_id])
        return {at: with_rules(self.templates.rules, lines) for at, lines in notes.items()}

    def _with_notes(self, message: BaseMessage, notes: str) -> list[BaseMessage]:
        if not notes:
            return [message]
        if message.type != "human":  # A conversation in which the user has not spoken yet.
            return [message, self._ours(notes, "notes")]
        if self.notes_apart:
            return [self._ours(notes, f"notes-{message.id}"), message]
        return [preceded_by(notes, message)]

    def _with_policy(self, prompt: list[BaseMessage]) -> list[BaseMessage]:
        job = self.run["run_job"]
        policy = job["brief"]["policy"] if job["brief"] else ""
        if not policy:
            return prompt
        end = next((at for at, each in enumerate(prompt) if not isinstance(each, SystemMessage)), len(prompt))
        if end == 0:
            return [SystemMessage(policy, id=f"{job['run_id']}-policy"), *prompt]
        return [*prompt[: end - 1], followed_by(prompt[end - 1], policy), *prompt[end:]]

    def _retry_notes(self, size: _Size, *, revising: bool) -> str:
        job, trials = self.run["run_job"], self.run["trials"]
        notes = []
        if lessons := decisions.newest_lessons(job["own_lessons"], trials, job["settings"]["window"]):
            lines = [quoted(shorten(lesson, size.quotation)) for lesson in lessons]
            notes.append(self.templates.lessons.format(lessons="\n".join(lines)))
        if trials and job["settings"]["show_last_attempt"]:
            answer = shorten(trials[-1]["answer"], size.quotation) or NO_ANSWER
            feedback = shorten(trials[-1]["feedback"], min(size.quotation, limits.FEEDBACK)) or NO_FEEDBACK
            template = self.templates.revision if revising else self.templates.last_attempt
            notes.append(template.format(answer=quoted(answer), feedback=quoted(feedback)))
        return "\n\n".join(notes)

    def _ours(self, text: str, name: str) -> HumanMessage:
        """Marked, so that nothing takes it for the user's words."""
        message_id = f"{self.run['run_job']['run_id']}-{name}"
        return HumanMessage(text, id=message_id, additional_kwargs={"lc_source": "reflexion"})


def _length(messages: Sequence[BaseMessage]) -> int:
    return sum(len(message.text) + 1 for message in messages)


def _first_kept(messages: Sequence[BaseMessage], task_at: int, size: _Size) -> int:
    if size.earlier_turns == 1:
        return 0
    turn_starts = [at for at in range(task_at) if isinstance(messages[at], HumanMessage)]
    kept_turns = int(len(turn_starts) * size.earlier_turns)
    return turn_starts[-kept_turns] if kept_turns else task_at


def _shortened(message: BaseMessage, size: _Size) -> BaseMessage:
    if size.tool_result is None or not isinstance(message, ToolMessage):
        return message
    return message.model_copy(update={"content": shorten(message.text, size.tool_result)})
