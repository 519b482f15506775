"""`Learner`: rules from feedback that comes after the run."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from langchain_core.runnables import RunnableConfig

from reflexion_graph.learning.feedback import Feedback
from reflexion_graph.learning.pipeline import Learned, learn_from
from reflexion_graph.memory import ChromaMemory, NamespaceError, Playbook
from reflexion_graph.models import Model, ModelLike
from reflexion_graph.prompts.reflector import LEARNER_FIELDS
from reflexion_graph.prompts.template import check_template
from reflexion_graph.runtime.calls import AWAITED, BLOCKING, Calls, run_blocking


class Learner:
    """Turns feedback on finished conversations into rules. Threads and tasks may share one.

    Args:
        model: The reflector: a chat model, or the name of one.
        memory: The memory that the agent reads. By default, `ChromaMemory()`.
        prompt: Replaces what the reflector is asked. May use `{attempt}`, `{feedback}`, `{source}`,
            `{today}`, `{instructions}`, `{tools}`, `{rules}`, `{known}` and `{contrast}`.
    """

    def __init__(
        self, model: ModelLike, *, memory: Playbook | None = None, prompt: str | None = None
    ) -> None:
        check_template(prompt or "", *LEARNER_FIELDS)
        self._model = Model(model)
        self._prompt = prompt
        self._memory = ChromaMemory() if memory is None else memory
        if not isinstance(self._memory, Playbook):
            raise TypeError(f"`memory` must be a ChromaMemory or a StoreMemory, not {type(memory).__name__}.")
        if not self._memory.learns:
            raise ValueError(f"{memory!r} keeps nothing new. Give a memory such as ChromaMemory(path).")

    def learn(
        self,
        messages: Iterable[Any],
        *,
        passed: bool | None = None,
        comment: str | None = None,
        better_reply: str | None = None,
        user: str | int | None = None,
        at: datetime | None = None,
        system: str | None = None,
        trusted: bool = False,
        batch: str | None = None,
        by: str | None = None,
        namespace: str | Sequence[str] | None = None,
        run_id: str | None = None,
        contrast: Iterable[Any] | None = None,
        config: RunnableConfig | None = None,
    ) -> Learned:
        """Learn from feedback on the last reply in `messages`. The same feedback counts once.

        A pass with no comment only credits the rules that the agent was shown. All else asks the reflector.
        With no verdict, comment or better reply, it learns from what the user said in the conversation.

        Args:
            messages: The conversation, in LangChain's form or a provider's.
            passed: The verdict, if there is one.
            comment: What the person said.
            better_reply: The reply as a person rewrote it.
            user: Whose words these are. Their rules serve them at once, and `forget_user` finds them.
            at: When it was said, with a time zone. An older fact never displaces a newer one.
            system: The agent's system prompt, if it is not among the messages.
            trusted: If not, new rules wait for review, and a rule in use can only be flagged.
            batch: A name under which `memory.undo` takes the changes back.
            by: The name that the history records.
            namespace: By default, the memory's own. A reply that was served from another is refused.
            run_id: By default, the one that the reply names, or else a hash of the conversation.
            contrast: The messages of a conversation on the same task that passed.
            config: Callbacks, tags and metadata for the model calls.
        """
        return run_blocking(self._learn(_feedback(locals()), BLOCKING))

    async def alearn(
        self,
        messages: Iterable[Any],
        *,
        passed: bool | None = None,
        comment: str | None = None,
        better_reply: str | None = None,
        user: str | int | None = None,
        at: datetime | None = None,
        system: str | None = None,
        trusted: bool = False,
        batch: str | None = None,
        by: str | None = None,
        namespace: str | Sequence[str] | None = None,
        run_id: str | None = None,
        contrast: Iterable[Any] | None = None,
        config: RunnableConfig | None = None,
    ) -> Learned:
        """`learn`, for async code."""
        return await self._learn(_feedback(locals()), AWAITED)

    async def _learn(self, feedback: Feedback, calls: Calls) -> Learned:
        layers = self._memory.layers(feedback.namespace)
        if not feedback.mark.agrees_with(layers):
            raise NamespaceError(
                f"The reply says that it was served from {feedback.mark.layers!r:.200}, "
                f"and not from {list(layers)}. If your own records agree with it, pass that as `namespace`."
            )
        if feedback.in_chat and not feedback.outcome.feedback:
            raise ValueError("The messages hold no words of the user, and no feedback was given.")
        if not (feedback.in_chat or feedback.answered):
            raise ValueError("The messages hold no reply from the agent, so there is nothing to rate.")
        return await learn_from(feedback, self._model, self._memory, calls, self._prompt)


def _feedback(arguments: Mapping[str, Any]) -> Feedback:
    return Feedback(**{name: value for name, value in arguments.items() if name != "self"})
