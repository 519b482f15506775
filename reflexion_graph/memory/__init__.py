"""Where rules and lessons are kept."""

from reflexion_graph.memory.brief import Brief, Match
from reflexion_graph.memory.errors import EmbedderError, FormatError, NamespaceError, StoreError
from reflexion_graph.memory.memories import ChromaMemory, StoreMemory, WindowMemory
from reflexion_graph.memory.outcome import Outcome, Recorded
from reflexion_graph.memory.playbook import Playbook
from reflexion_graph.memory.records import Change, Lesson, ProposedRule, Rule

__all__ = [
    "Brief",
    "Change",
    "ChromaMemory",
    "EmbedderError",
    "FormatError",
    "Lesson",
    "Match",
    "NamespaceError",
    "Outcome",
    "Playbook",
    "ProposedRule",
    "Recorded",
    "Rule",
    "StoreError",
    "StoreMemory",
    "WindowMemory",
]
