"""What the loop writes in the metadata of the actor's messages, so that no store of transcripts is needed."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage

from reflexion_graph.core.state import Job

MARK = "reflexion"


def mark_for(job: Job) -> dict[str, Any]:
    """Which run wrote a message, and which rules it was shown. Late feedback is credited from this.

    `notes` are those of the rules that were picked for this turn.
    """
    if (brief := job["brief"]) is None:
        return {"run_id": job["run_id"], "rules": []}
    return {"run_id": job["run_id"], **brief["mark"], "notes": brief["note_rules"]}


def marked(message: BaseMessage, key: str) -> list[str]:
    """The ids under `key` in a message's mark. A client may have changed them."""
    mark = message.response_metadata.get(MARK)
    ids = mark.get(key) if isinstance(mark, Mapping) else None
    return [each for each in ids if isinstance(each, str)] if isinstance(ids, list) else []
