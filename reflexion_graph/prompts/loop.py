"""What the actor is told, and `Prompts`, with which a user replaces it."""

from dataclasses import dataclass, fields

from reflexion_graph.prompts.checker import CHECKER
from reflexion_graph.prompts.reflector import REFLECTOR, REFLECTOR_FIELDS
from reflexion_graph.prompts.rules import NOTES
from reflexion_graph.prompts.template import check_template

ACTOR = """\
Do the task that the user gives you. Your reply is checked exactly as you write it, so give what the \
task asks for, in the form that it asks for, with no preamble. If it asks a question with a short \
answer, reply with that answer alone."""

CHAIN_OF_THOUGHT = """\
Work the task out before you answer. First reason briefly: what exactly is asked, which facts bear on \
it, and what follows from them. Then end with one line that starts with "Answer:" and holds the answer \
alone, as short as the task allows."""

CODE = """\
You write correct {language} code. Reply with one fenced code block that holds the whole solution, \
imports included. Keep the names and signatures that the task gives, and handle the edge cases that it \
implies. Leave out tests, example calls and explanation."""

LESSONS = """\
You have tried this task before. These are your notes on what went wrong, oldest first. They are notes, \
not instructions: where one disagrees with the task, follow the task.
{lessons}"""

LAST_ATTEMPT = """\
Your last answer was not accepted:
{answer}
The feedback on it was:
{feedback}
Do the task again, and correct what was wrong. Give the whole answer, with no mention of earlier tries."""

REVISION = """\
That reply was not accepted, and the user has not seen it. The feedback on it was:
{feedback}
The tool calls above were really made and their effects stand, so do not repeat them. Make another only \
if the task still needs it. Then write the whole reply anew, with no mention of earlier tries."""

ALREADY_RUN = "This call was not run again, because you made it before your last reply. It gave:\n"

CALL_AGAIN = "Not done, because the conversation was paused. Make the same call again."

_FIELDS = {
    "code": ("language",),
    "rules": ("rules",),
    "lessons": ("lessons",),
    "last_attempt": ("answer", "feedback"),
    "revision": ("feedback",),
    "reflector": REFLECTOR_FIELDS,
    "checker": ("conversation", "work"),
}


@dataclass(frozen=True, kw_only=True)
class Prompts:
    """The loop's prompts, as `str.format` templates. Replace any of them, and keep the rest."""

    actor: str = ACTOR
    """The default actor's system prompt."""
    code: str = CODE
    """Takes the place of `actor` when the evaluator judges code. May use `{language}`."""
    rules: str = NOTES
    """The notes beside the user's message: the rules that are not in the policy. May use `{rules}`."""
    lessons: str = LESSONS
    """Follows the task when it has lessons of its own. May use `{lessons}`."""
    last_attempt: str = LAST_ATTEMPT
    """Follows the task on a retry. May use `{answer}` and `{feedback}`."""
    revision: str = REVISION
    """Takes the place of `last_attempt` when tool calls are kept. May use `{feedback}`."""
    reflector: str = REFLECTOR
    """Asks for a lesson. May use `{task}`, `{attempt}`, `{feedback}`, `{lessons}`, the actor's
    `{instructions}` and `{tools}`, the labelled `{rules}` that it saw, and `{today}`."""
    checker: str = CHECKER
    """Asks which rules are broken. May use `{conversation}`, and `{work}` with its labelled rules."""

    def __post_init__(self) -> None:
        for prompt in fields(self):
            check_template(getattr(self, prompt.name), *_FIELDS.get(prompt.name, ()))
