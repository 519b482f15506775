"""What a run writes to `stream_mode="custom"`. Each event is a dict, told from the others by its `type`."""

from typing import Literal

from typing_extensions import TypedDict

from reflexion_graph.core.state import Recalled, StopReason


class RecallEvent(TypedDict):
    """Sent only when the memory had something."""

    type: Literal["recall"]
    lessons: list[Recalled]


class AttemptEvent(TypedDict):
    type: Literal["attempt"]
    trial: int
    answer: str


class VerdictEvent(TypedDict):
    type: Literal["verdict"]
    trial: int
    passed: bool
    score: float
    feedback: str
    evidence: str | None


class LessonEvent(TypedDict):
    type: Literal["lesson"]
    trial: int
    text: str


class EndEvent(TypedDict):
    type: Literal["end"]
    success: bool | None
    stop_reason: StopReason
    best_trial: int


Event = RecallEvent | AttemptEvent | VerdictEvent | LessonEvent | EndEvent
