"""Turning what an actor did into the record of its attempt."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    message_to_dict,
    messages_from_dict,
    messages_to_dict,
)

from reflexion_graph.actors.structured import Responses
from reflexion_graph.core import limits
from reflexion_graph.core.attempt import Check
from reflexion_graph.core.marks import MARK, mark_for
from reflexion_graph.core.state import AttemptRecord, RunState, Structured
from reflexion_graph.core.text import finish_reason, reply_text, shorten, without_thinking
from reflexion_graph.core.tool_use import tool_use
from reflexion_graph.core.trajectory import broken_calls, paired, without_reply
from reflexion_graph.core.usage import Usage, total
from reflexion_graph.prompts.rules import without_rules

_LENGTH = ("length", "max_tokens", "max_output_tokens", "context_exceeded")
_CUT_OFF = "Your reply was cut off at the model's length limit. Make it shorter."


@dataclass
class ActorOutput:
    """What an actor did in one trial."""

    trajectory: Sequence[BaseMessage]
    failure: str | None = None
    response: Any = None
    """Its structured response."""
    fields: dict[str, Any] = field(default_factory=dict)
    """Those of its own state that the run gives back."""
    instructions: str = ""
    """Its system prompt."""
    tools_run: Mapping[str, bool] = field(default_factory=dict)
    """The tools that were seen to run, in its messages or not, and whether each is read-only."""
    checks: Sequence[Check] = ()
    """Of calls whose messages do not hold their own."""
    usage: Usage = field(default_factory=lambda: total([]))
    seconds: float = 0


def attempt_record(output: ActorOutput, run: RunState, responses: Responses) -> AttemptRecord:
    job, kept = run["run_job"], run["kept_steps"]
    number = len(run["trials"]) + 1
    trajectory = [m if m.id else m.model_copy(update={"id": str(uuid4())}) for m in paired(output.trajectory)]
    failure = _failure(output)
    structured = None if failure else responses.store(output.response, job["run_id"], number)
    reply = _reply(output, structured)
    answer = str(reply.text)
    if len(answer) > limits.ANSWER:
        failure = f"Your answer has {len(answer):,} characters, and the limit is {limits.ANSWER:,}."
        answer = shorten(answer, limits.ANSWER)
        reply = AIMessage(answer)
        trajectory.pop()
    steps = paired(without_reply(output.trajectory, structured=structured is not None))
    stored = messages_to_dict(trajectory)
    stored_reply = stored[-1] if trajectory and trajectory[-1] is reply else message_to_dict(reply)
    for message in (*stored, stored_reply):
        if message["type"] == "ai":
            message["data"]["response_metadata"][MARK] = mark_for(job)
    return {
        "number": number,
        "answer": answer,
        "reply": stored_reply,
        "trajectory": kept + stored,
        "steps": len(kept) + len(steps),
        "structured": structured,
        "actor_fields": output.fields,
        "failure": failure,
        "remark": _remark(output.trajectory, reply),
        "usage": output.usage,
        "instructions": shorten(without_rules(output.instructions), limits.INSTRUCTIONS),
        "tool_use": tool_use([*messages_from_dict(kept), *steps], reply, job["tools"], output.tools_run),
    }


def _reply(output: ActorOutput, structured: Structured | None) -> AIMessage:
    """The message that the user gets if this attempt is the best."""
    said = output.trajectory if output.failure else [m for m in output.trajectory if m.type in ("ai", "tool")]
    last = said[-1] if said else AIMessage("")
    if isinstance(last, AIMessage) and not last.tool_calls and not last.invalid_tool_calls:
        text = reply_text(last)
        if text or structured is None:
            # Only reasoning is worth the loss of the reply's blocks, which hold its citations.
            has_reasoning = without_thinking(last.text) != last.text
            return last.model_copy(update={"content": text}) if has_reasoning else last
    if structured is not None:
        return AIMessage(json.dumps(structured["value"], ensure_ascii=False))
    # An agent that finished on a tool's result returned it directly.
    return AIMessage(str(last.text) if last.type == "tool" and not output.failure else "")


def _failure(output: ActorOutput) -> str | None:
    """Why there is no attempt to judge, if there is none."""
    if output.failure or not output.trajectory:
        return output.failure
    last = output.trajectory[-1]
    if broken := broken_calls(last):
        return f"{broken}\n{_CUT_OFF}" if finish_reason(last) in _LENGTH else broken
    return _refusal(last)


def _refusal(last: BaseMessage) -> str | None:
    if not isinstance(last, AIMessage):
        return None
    content = [] if isinstance(last.content, str) else last.content
    blocks = [block for block in content if isinstance(block, dict) and block.get("type") == "refusal"]
    said = last.additional_kwargs.get("refusal") or next((block.get("refusal") for block in blocks), None)
    if said or finish_reason(last) in ("content_filter", "refusal"):
        return f"The model refused to answer: {said or 'its content filter stopped the reply.'}"
    return None


def _remark(trajectory: Sequence[BaseMessage], reply: AIMessage) -> str | None:
    last = trajectory[-1] if trajectory else reply
    if finish_reason(last) in _LENGTH:
        return _CUT_OFF
    if isinstance(last, AIMessage) and last.tool_calls:
        return "You ended on a tool call that nothing ran. Only an agent runs tools, as with `tools=`."
    return None if reply.text.strip() else "Your reply was empty."
