"""A model's ruling on an answer that no program can check."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from langchain_core.exceptions import ContextOverflowError, ModelInvalidRequestError
from langchain_core.messages import AIMessage, HumanMessage

from reflexion_graph.core.attempt import Attempt, Verdict
from reflexion_graph.core.text import is_unfinished, reply_text
from reflexion_graph.core.trajectory import last_human, without_reply
from reflexion_graph.core.transcript import attachments, attachments_in, transcript
from reflexion_graph.evaluators.protocol import WaitingEvaluator
from reflexion_graph.evaluators.rulings import model_ruling
from reflexion_graph.models import Model, ModelLike, first_that_fits
from reflexion_graph.prompts import judge as prompts
from reflexion_graph.prompts.template import check_template
from reflexion_graph.runtime.calls import Calls

_SECTION_TAG = re.compile(r"(?i)<(?=\s*+/?\s*+(?:criteria|conversation|task|steps|answer|reference)\s*+>)")
_LEAST_ROOM = 600
"""The fewest characters to which the earlier turns, and the steps, are shortened."""


class Judge(WaitingEvaluator):
    """Asks a model whether the answer meets `criteria`.

    Args:
        model: A chat model, or the name of one.
        criteria: What a passing answer is like, as text or as a list of points.
        use_reference: Show the model the task's `reference`, where it has one. Its reasoning could then give
            the answer away, so it goes to `details["reasoning"]` and not to the feedback.
        prompt: A template with `{criteria}`, `{conversation}`, `{task}`, `{steps}`, `{answer}` and
            `{reference}`. It must ask for a line that says `Verdict: PASS` or `Verdict: FAIL`.
    """

    def __init__(
        self,
        model: ModelLike,
        criteria: str | Sequence[str],
        *,
        use_reference: bool = True,
        prompt: str = prompts.JUDGE,
    ) -> None:
        check_template(prompt, "criteria", "conversation", "task", "steps", "answer", "reference")
        if not "".join(criteria).strip():
            raise ValueError("Judge needs criteria: say what a passing answer is like.")
        self._model = Model(model)
        self._criteria = (
            criteria if isinstance(criteria, str) else "\n".join(f"- {point}" for point in criteria)
        )
        self._use_reference = use_reference
        self._prompt = prompt

    async def judge(self, attempt: Attempt, calls: Calls) -> Verdict:
        if not attempt.answer.strip() and attempt.structured is None:
            return Verdict(False, feedback="The answer is empty.", evidence="judge")
        reference = (attempt.reference or "").strip() if self._use_reference else ""
        ruling = await self._ruling_that_fits(attempt, reference, calls)
        feedback = ruling.feedback
        if not ruling.passed and (reference or not feedback):
            feedback = "A judge found that the answer does not meet the criteria."
            if not reference or reference.casefold() not in self._criteria.casefold():
                feedback += f" They are:\n{self._criteria}"
        elif reference:
            feedback = ""
        return Verdict(
            ruling.passed, ruling.score, feedback, {"reasoning": ruling.feedback}, evidence="judge"
        )

    async def _ruling_that_fits(self, attempt: Attempt, reference: str, calls: Calls) -> Verdict:
        """Show everything, and less only if the model refuses that. The task and the answer are never cut."""
        asked = last_human(attempt.conversation)
        earlier = [turn for turn in attempt.conversation if turn is not asked]
        taken = without_reply(attempt.messages, structured=attempt.structured is not None)
        whole = max(len(transcript(each, sys.maxsize)) + len(each) for each in (earlier, taken))

        async def ask(room: int, other_images: Sequence[Any] = ()) -> Verdict:
            turns = _quoted(transcript(earlier, room))
            steps = _quoted(transcript(taken, room))
            notice = prompts.SHORTENED if room < whole else ""
            text = self._prompt.format(
                criteria=self._criteria,
                conversation=turns and prompts.CONVERSATION.format(conversation=turns),
                task=_quoted(attempt.task),
                steps=(steps and prompts.STEPS.format(steps=steps)) + notice,
                answer=_quoted(attempt.answer.strip() or str(attempt.structured)),
                reference=reference and prompts.REFERENCE.format(reference=_quoted(reference)),
            )
            text += prompts.ATTACHED if other_images else ""
            images = [*(attachments(asked) if asked else []), *other_images]
            question = HumanMessage([{"type": "text", "text": text}, *images] if images else text)
            return await self._ruling(question, calls)

        if other_images := attachments_in([*earlier, *taken]):
            # The model may take no images. Their marks remain.
            with suppress(ContextOverflowError, ModelInvalidRequestError):
                return await ask(whole, other_images)
        rooms = [whole]
        while rooms[-1] > _LEAST_ROOM:
            rooms.append(max(rooms[-1] // 2, _LEAST_ROOM))
        return await first_that_fits(ask, rooms)

    async def _ruling(self, asked: HumanMessage, calls: Calls) -> Verdict:
        reply = await self._model.ask([asked], calls)
        first = reply_text(reply)
        if not is_unfinished(reply) and (ruling := model_ruling(first)):
            return ruling
        again = [asked, AIMessage(first or "(nothing)"), HumanMessage(prompts.ASK_AGAIN)]
        reply = await self._model.ask(again, calls)
        if not is_unfinished(reply) and (ruling := model_ruling(reply_text(reply))):
            return Verdict(ruling.passed, ruling.score, ruling.feedback or first)
        raise ValueError(
            f"The judge, {self._model.name}, was asked twice and gave no ruling. Try a stronger model."
        )


def _quoted(text: str) -> str:
    """Keep text from closing its own section of the prompt and opening another."""
    return _SECTION_TAG.sub("&lt;", text)
