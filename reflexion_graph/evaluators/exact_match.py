"""Judging a short answer against a reference."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal

from reflexion_graph.core.attempt import Attempt, Verdict

_AS_TYPED = str.maketrans(
    {
        **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"),
        **dict.fromkeys("\u2018\u2019\u201a\u2039\u203a\u02bc", "'"),
        **dict.fromkeys("“”„«»「」『』《》", '"'),
        **dict.fromkeys("。।॥\u06d4።", ". "),
        **dict.fromkeys("、،", ", "),
        **dict.fromkeys("¡¿\u00ad\u200b\u200e\u200f\ufeff", ""),
    }
)
_LETTER = r"[^\W\d_]"
_WRAPPED = re.compile(rf"(?s)(\*++|`++|_(?!_))(.+)\1|\(({_LETTER}++)\)")
_QUOTED = re.compile(r"""(?<!\w)(["'])(.{1,200}?)\1(?!\w)""")
# After a number or a single letter, `!` is a factorial.
_ENDING = re.compile(rf"(?<!\.)\.\Z|(?<={_LETTER}{{2}}) ?[!?]+\Z")
_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}([, ])\d{3}(?:\1\d{3})*+(?!,?\d)")
_IGNORED = re.compile(
    rf"\bthe\b(?= \S)|\Aan? (?=(?!and\b|or\b){_LETTER}{{2}})|\A\+(?=\d)|,|(?<!\d)\"|(?<={_LETTER})[.:;](?= )"
)
# Between two letters or two numbers, as in `x-y`, a hyphen is a minus sign.
_JOINER = re.compile(
    rf"(?<={_LETTER}{{2}})-(?=\w)|(?<={_LETTER})-(?={_LETTER}{{2}}|\d\d)|(?<=\d)-(?={_LETTER}{{3}})"
    rf"|(?<=\b{_LETTER})\.(?={_LETTER}\b)"
)
_TOKEN = re.compile(
    rf"\d++(?:\.\d++){{2,}}|0\d++|(?P<number>\d++(?:\.\d++)?|(?<![\w.])\.\d++)|{_LETTER}++|\S"
)
# Case tells milli from mega, bits from bytes, and cobalt from carbon monoxide.
_UNIT = r"(?:[mp](?:wh?|v|ah?|hz|j|pa|g|l|s|n|t|ev|sv|bq|\u03c9)|[mn\u03bc]m|cal|[kmgtp]i?b(?:ps|it)?)"
_SYMBOL = re.compile(
    rf"(?i)(?:(?<=[\d/])|(?<=\d[ -])){_UNIT}\b|(?:(?<=\d)m|(?<=\d )[bghmst])\b"  # After a number
    rf"|\b(?-i:(?=[mp][A-Z])|(?=[A-Z]b(?:ps)?\b)){_UNIT}\b"  # Anywhere, if spelled as no word is
    r"|\A(?:co|cs|hf|ni|po|sc|sn)(?=\d|\Z)"
)
_MISMATCH = (
    "That is not the expected answer. The match is word for word, apart from punctuation, articles and "
    "case outside units, so extra words fail too."
)


@dataclass(frozen=True)
class ExactMatch:
    """Passes an answer that differs from the reference only in typography. Signs and symbols must match."""

    def __call__(self, attempt: Attempt) -> Verdict:
        if attempt.reference is None or not attempt.reference.strip():
            raise ValueError("ExactMatch needs the expected answer: give `reference` in the input.")
        if self._matches(attempt.answer, attempt.reference):
            return Verdict(True, evidence="reference")
        return Verdict(False, feedback=_MISMATCH, evidence="reference")

    def _matches(self, answer: str, reference: str) -> bool:
        answer = _plain(answer)
        reference = _plain(reference)
        if _symbols(answer) != _symbols(reference):
            return False
        # "Jean-Paul" is "Jean Paul", "U.S." is "US", and "ab-1" is "ab - 1".
        return any(_tokens(answer, joiner) == _tokens(reference, joiner) for joiner in (" ", "", r"\g<0>"))


def _plain(text: str) -> str:
    """`text` in ordinary characters, without its quotes, emphasis and final punctuation."""
    # NFKC on everything would turn 10² into 102.
    text = "".join(
        char
        if unicodedata.decomposition(char).startswith(("<su", "<fraction", "<font"))
        else unicodedata.normalize("NFKC", char)
        for char in text
    )
    text = unicodedata.normalize("NFC", text).translate(_AS_TYPED)
    text = " ".join(_QUOTED.sub(r" \2 ", text).split())
    for _ in range(2):  # The full stop may be inside the emphasis, or after it.
        text = _ENDING.sub("", text).strip() or text
        if wrapped := _WRAPPED.fullmatch(text):
            text = (wrapped[2] or wrapped[3]).strip()
    # In brackets, a comma between digits separates two numbers.
    return (
        text
        if re.search(r"[(\[{]", text)
        else _THOUSANDS.sub(lambda found: found[0].replace(found[1], ""), text)
    )


def _symbols(text: str) -> list[str]:
    """The symbols whose case has a meaning. The litre is written both ways."""
    return [symbol.replace("L", "l") for symbol in _SYMBOL.findall(text)]


def _tokens(text: str, joiner: str) -> list[Decimal | str]:
    text = unicodedata.normalize("NFC", text.casefold().replace("i\u0307", "i"))
    bare = _IGNORED.sub(" ", _JOINER.sub(joiner, text)).strip() or text
    return [Decimal(found[0]) if found["number"] else found[0] for found in _TOKEN.finditer(bare)]
