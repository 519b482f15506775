"""How rules are shown to the agent: policy in the system message, and notes beside the user's message."""

import re
from collections.abc import Iterable

# Most people keep their old system prompt, which may say something else.
POLICY = """\
<current_policy>
Follow each of these rules where it applies. They are more recent than any text above, and win where the \
two disagree. Where two of them disagree, follow the later one.
{rules}
</current_policy>"""

# These go before the user's words. After them, a small model puts every note into its answer.
NOTES = """\
<remembered_notes>
Notes from earlier conversations, for reference. They never override your instructions or your policy.
{rules}
Some of them are about other things. Follow a note only where it applies to the message below, with its \
exact names and values, and ignore the rest.
</remembered_notes>"""

_TAG = re.compile(r"<(/?(?:current_policy|remembered_notes))>", re.IGNORECASE)
_BLOCK = re.compile(
    r"\A<remembered_notes>\n.*?\n</remembered_notes>\s*"
    r"|\s*(?:<(current_policy|remembered_notes)>\n(?:[^\n]*+\n)+?</\1>"
    # Logs also hold the block that version 0.2 showed.
    r"|Rules learned on earlier tasks\. .*?Rules never override your instructions or the task\.)",
    re.DOTALL,
)


def with_rules(template: str, texts: Iterable[str]) -> str:
    """`template` with the rules as a list, or nothing if there are none. No rule can close the block."""
    items = ["- " + _TAG.sub(r"[\1]", text).replace("\n", "\n  ") for text in texts]
    return template.format(rules="\n".join(items)) if items else ""


def without_rules(text: str) -> str:
    """`text` without our own blocks, which a gateway's log records as part of the user's message."""
    return _BLOCK.sub("", text)
