"""The two things that an agent may ask, whether over HTTP or MCP."""

from typing import Annotated, Any

from langchain_core.messages import AIMessage
from pydantic import BaseModel, Field, StrictBool, StrictInt
from starlette.exceptions import HTTPException

from reflexion_graph.core.identity import user_id
from reflexion_graph.core.marks import MARK
from reflexion_graph.learning.learner import Learner
from reflexion_graph.learning.logs.messages import read_messages
from reflexion_graph.learning.reply import Skipped
from reflexion_graph.memory import Playbook
from reflexion_graph.models import Model, ModelLike
from reflexion_graph.serve.limits import Allowance, Limits
from reflexion_graph.serve.tokens import Token

Messages = Annotated[
    list[dict[str, Any]],
    Field(description='The conversation, such as [{"role": "user", "content": "..."}, ...].'),
]
Namespace = Annotated[
    str | list[str] | None,
    Field(description="Whose rules: a name, or names from general to particular. Usually left out."),
]
User = Annotated[str | StrictInt | None, Field(description="The id of the user who is speaking.")]


class Mark(BaseModel):
    """Which rules were shown. Send it back with feedback on the reply."""

    namespace: list[str]
    rules: list[str]
    wordings: list[str]


class BriefRequest(BaseModel, extra="forbid"):
    messages: str | Messages
    namespace: Namespace = None
    user: User = None
    tools: list[str] = []


class FeedbackRequest(BaseModel, extra="forbid"):
    messages: Messages
    passed: StrictBool | None = None
    comment: str | None = None
    namespace: Namespace = None
    user: User = None
    mark: Mark | None = None
    trusted: StrictBool = False


class RuleSummary(BaseModel):
    """No more than this, since a rule's source is another user's conversation."""

    id: str
    text: str
    state: str


class BriefReply(BaseModel):
    policy: str
    notes: str
    rules: list[RuleSummary]
    mark: Mark


class FeedbackReply(BaseModel):
    rules: list[RuleSummary]
    skipped: list[Skipped]


class Service:
    """A memory, perhaps a model, and the limits on its use."""

    def __init__(self, memory: Playbook, model: ModelLike | None, limits: Limits) -> None:
        if not isinstance(memory, Playbook):
            raise TypeError(f"Give a ChromaMemory or a StoreMemory, not {type(memory).__name__}.")
        self.memory = memory
        self.model = None if model is None else Model(model)
        self.allowance = Allowance(limits)
        self._learner = Learner(model, memory=memory) if model is not None and memory.learns else None

    async def brief(self, request: BriefRequest, caller: Token) -> BriefReply:
        brief = await self.memory.abrief(
            request.messages,
            namespace=self._layers(request.namespace, caller),
            user=_user(request.user, caller),
            tools=request.tools,
        )
        return BriefReply.model_validate(brief, from_attributes=True)

    async def feedback(self, request: FeedbackRequest, caller: Token) -> FeedbackReply:
        if request.trusted and caller.role != "review":
            raise HTTPException(403, "An agent's token cannot say that feedback is trusted.")
        marked = request.mark.namespace if request.mark else None
        layers = self._layers(marked if request.namespace is None else request.namespace, caller)
        user = _user(request.user, caller)
        if self._learner is None:
            raise HTTPException(501, "Feedback needs a server with --model, and a memory that is not frozen.")
        messages = read_messages(request.messages)
        replies = [message for message in messages if isinstance(message, AIMessage)]
        if request.mark and replies:
            replies[-1].response_metadata[MARK] = request.mark.model_dump()
        learned = await self._learner.alearn(
            messages,
            passed=request.passed,
            comment=request.comment,
            namespace=layers,
            user=user,
            trusted=request.trusted,
            by=caller.name,
            config=self.allowance.admit(caller.name),
        )
        own = {rule.id: rule for rule in await self.memory.aown_rules(user=user, namespace=layers)}
        # A known rule that waits may be in another user's words, so it is given only in this user's own.
        known = [
            own.get(rule.id, rule) for rule in learned.merged if rule.id in own or rule.state == "promoted"
        ]
        reply = {"rules": [*learned.rules, *known], "skipped": learned.skipped}
        return FeedbackReply.model_validate(reply, from_attributes=True)

    def _layers(self, namespace: str | list[str] | None, caller: Token) -> tuple[str, ...]:
        if namespace is None and caller.namespaces is not None and len(caller.namespaces) == 1:
            return self.memory.layers(caller.namespaces)
        layers = self.memory.layers(namespace)
        if not all(map(caller.reaches, layers)):
            reached = ", ".join(map(repr, caller.namespaces or ()))
            raise HTTPException(403, f"`namespace` must be among those that you may use: {reached}.")
        return layers


def _user(given: str | int | None, caller: Token) -> str | None:
    user = user_id(given)
    if caller.user is not None and user not in (None, caller.user):
        raise HTTPException(403, f"You may speak only for the user {caller.user!r}. Leave `user` out.")
    return caller.user or user
