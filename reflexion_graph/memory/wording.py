"""Comparing rules by their words. Embeddings put a rule as close to its opposite as to its paraphrase."""

import math
import re
import unicodedata

from reflexion_graph.memory.records import Change, Rule, digest

_SENTENCE_START = re.compile(r"(?:^|(?<=[.!?:] ))[^\W\d_]+\b")
_PAUSE = re.compile(r"(?<=[\w'\"`)])[.,;!](?= |$)")
_FILLER = re.compile(r"^(?:(?:always|please|(?:remember|make sure|be sure) to|you (?:must|should)) )+|\bthe ")

_TERM = re.compile(r"\d+(?:[.,:/-]\d+)*|[^\W\d]+(?:['-][^\W\d]+)*")
_NEGATION = re.compile(r"not|no|never|cannot|avoid|\w+n't")
_EMPTY_WORDS = re.compile(r"an?|is|are|be|do|does|can|may|must|should|now|only|of|to|in|for|at|on|always")
_NEAR = 0.5
_SAME_SUBJECT = 0.88


def wording(text: str) -> str:
    """`text` without its spacing, pauses and opening capitals. Stored ids depend on it: never change it.

    Every word and symbol stays: one "not", or `<` for `>`, or "YES" for "yes" makes the opposite rule.
    """
    spaced = " ".join(unicodedata.normalize("NFC", text).split())
    lowered = _SENTENCE_START.sub(lambda word: word[0].lower() if word[0].istitle() else word[0], spaced)
    return _PAUSE.sub("", lowered)


def wording_key(text: str, user: str | None = None, question: bool = False) -> str:
    """The same for two rules of one user that differ only in words such as "the" and "always"."""
    return digest(_FILLER.sub("", wording(text)), user, question)


def key_of(worded: Rule | Change) -> str:
    if isinstance(worded, Rule):
        return wording_key(worded.text, worded.user, worded.question)
    return wording_key(worded.text, worded.fields.get("user"), "question" in worded.fields)


def tokens(text: str) -> int:
    """An estimate for any model. Bytes follow tokens more closely than characters do, outside English."""
    return math.ceil(len(text.encode()) / 4)


def seem_to_contradict(text: str, other: str, similarity: float) -> bool:
    """Whether two rules are about one thing, and give it different values or only one of them says "not"."""
    if similarity < _NEAR:
        return False
    subject, values, negated = _parts(text)
    other_subject, other_values, other_negated = _parts(other)
    is_one_subject = subject <= other_subject or other_subject <= subject
    # "Code 1 means paid" and "Code 2 means late" are two facts, however alike their vectors are.
    if values - other_values and other_values - values:
        return is_one_subject and negated == other_negated
    return negated != other_negated and (is_one_subject or similarity >= _SAME_SUBJECT)


def _parts(text: str) -> tuple[set[str], set[str], bool]:
    """The words that name its subject, its numbers and codes, and whether it is negated."""
    terms = set(_TERM.findall(_FILLER.sub("", wording(text)).replace("\u2019", "'")))
    negations = {term for term in terms if _NEGATION.fullmatch(term.lower())}
    values = {term for term in terms - negations if term[0].isdigit() or (term.isupper() and len(term) > 1)}
    words = {term.lower() for term in terms - values - negations}
    subject = {word.removesuffix("s") for word in words if not _EMPTY_WORDS.fullmatch(word)}
    return subject, values, bool(negations)
