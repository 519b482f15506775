"""What the actor is asked for, and what `answer` holds: text, or the code in the reply."""

from dataclasses import dataclass

from reflexion_graph.evaluators.code.extraction import programs_in
from reflexion_graph.evaluators.protocol import ReadsCode
from reflexion_graph.tools.sandbox.languages import LANGUAGES, find_language


@dataclass(frozen=True)
class _CodeReader:
    language: str

    def extract(self, reply: str, task: str) -> str:
        """Of several solutions the last, since a user's own evaluator expects code and cannot ask again."""
        programs = programs_in(reply, task, self.language)
        return programs[-1] if programs else ""


def code_reader(answer_format: str | None, evaluator: object) -> ReadsCode | None:
    """What takes the code out of a reply, or `None` if the answer is text. The evaluator sets the default."""
    default = evaluator if isinstance(evaluator, ReadsCode) else None
    if answer_format is None:
        return default
    choices = f'`answer_format` must be "text" or one of {", ".join(LANGUAGES)}, not {answer_format!r}.'
    if not isinstance(answer_format, str):
        raise TypeError(choices)
    if answer_format.strip().lower() == "text":
        return None
    try:
        language = find_language(answer_format).name
    except ValueError:
        raise ValueError(choices) from None
    # An evaluator of that language keeps its own way: `ShellCheck` takes a whole file as it is written.
    return default if default and default.language == language else _CodeReader(language)
