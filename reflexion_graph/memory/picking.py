"""How well a rule matches what the user just said.

The score is meaning plus spelling. Meaning is the mean of two cosines: of the message with the rule's text,
and with the task that the rule was learned on. Spelling is the overlap of the message and the rule's text in
short runs of characters, of which the rare ones count most. It finds the names, codes and values that
embeddings blur. Where the embedder does not know the language, its cosine is noise, and spelling stands in
for it. An earlier message counts too, for less.
"""

import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from threading import Lock

import numpy as np
import regex
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from reflexion_graph.memory.embedder import Embedder, shortened
from reflexion_graph.memory.records import Rule

CANDIDATES = 100
"""How many of the nearest rules, by the vector of their text, are scored."""
MAX_RULES = 16
MIN_SIMILARITY = 0.44

_EARLIER_MESSAGE_WEIGHT = 0.8
_RULE_SIDE = 0.7
"""The overlap is more the share of the rule that the message holds, than the share of the message."""
_KNOWN_ENOUGH = 0.6
_OVERLAP_AS_COSINE = 6
"""Related texts overlap by about 0.1, and have a cosine of about 0.6."""
_UNSEEN_TEXTS = 10
"""Among a handful of rules, a sequence that all of them hold may still be a rare one."""

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"(?P<unspaced>[{_UNSPACED}]+)|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+", regex.V1)


def scores(
    texts: Sequence[str], rules: Sequence[Rule], vectors: NDArray[np.float32], embedder: Embedder
) -> list[float]:
    """A score for each rule: 0 for nothing in common, and about 2 for the very words of the message.

    Args:
        texts: The user's latest messages, oldest first.
        rules: The candidates.
        vectors: The unit vector of each rule's text.
        embedder: What made those vectors. It gets one request at most, for what it has not seen.
    """
    if not texts or not rules:
        return [0.0] * len(rules)
    wordings = [rule.text for rule in rules]
    tasks = [shortened(rule.task or rule.text) for rule in rules]
    with_task = [place for place, rule in enumerate(rules) if rule.task]
    embedded = embedder.embed([*texts, *(tasks[place] for place in with_task)])
    message_vectors = embedded[: len(texts)]
    task_vectors = np.array(vectors)
    task_vectors[with_task] = embedded[len(texts) :]

    to_text = _meaning(texts, wordings, message_vectors @ vectors.T, embedder)
    to_task = _meaning(texts, tasks, message_vectors @ task_vectors.T, embedder)
    by_message = (to_text + to_task) / 2 + _overlaps(texts, wordings)
    recency = _EARLIER_MESSAGE_WEIGHT ** np.arange(len(texts))[::-1]
    return [float(score) for score in (recency[:, None] * by_message).max(axis=0)]


def _meaning(
    messages: Sequence[str], others: Sequence[str], cosines: NDArray[np.float32], embedder: Embedder
) -> NDArray[np.floating]:
    """The cosines, from 0 to 1, with spelling in the place of those that the embedder cannot judge."""
    # Judged on both texts together, since a short message may be one rare word of a known language.
    lengths = np.add.outer([len(text) for text in messages], [len(text) for text in others])
    known_lengths = np.add.outer(embedder.known_lengths(messages), embedder.known_lengths(others))
    known = known_lengths >= _KNOWN_ENOUGH * lengths
    if not known.all():
        cosines = np.where(known, cosines, _OVERLAP_AS_COSINE * _overlaps(messages, others))
    return cosines.clip(0, 1)


def _overlaps(messages: Sequence[str], others: Sequence[str]) -> NDArray[np.float64]:
    """The sequences that each message (a row) shares with each other text, weighted as in TF-IDF."""
    held = [_hashed_sequences(text) for text in others]
    asked = [_hashed_sequences(message) for message in messages]
    sequences, places = np.unique(np.concatenate([*held, *asked]), return_inverse=True)
    holders = np.repeat(np.arange(len(others)), [len(each) for each in held])
    places = places[: len(holders)]
    counts = np.bincount(places, minlength=len(sequences))
    weights = np.log((len(others) + _UNSEEN_TEXTS) / (counts + 1)) ** 2
    sizes = np.bincount(holders, weights[places], minlength=len(others))

    rows = []
    for message in asked:
        in_message = np.where(np.isin(sequences, message), weights, 0)
        shared = np.bincount(holders, in_message[places], minlength=len(others))
        size = sizes**_RULE_SIDE * in_message.sum() ** (1 - _RULE_SIDE)
        rows.append(shared / np.where(size > 0, size, 1))
    return np.array(rows)


@cached(LRUCache(maxsize=4_096), lock=Lock())
def _hashed_sequences(text: str) -> NDArray[np.uint32]:
    return np.array([zlib.crc32(sequence.encode()) for sequence in set(_sequences(text))], dtype=np.uint32)


def _sequences(text: str) -> Iterator[str]:
    """Each run of four characters in a word, or of two in a script that has no spaces."""
    for match in _WORD.finditer(unicodedata.normalize("NFKC", text).casefold()):
        # The end of a number matters, and that of a word is mostly grammar.
        end = " " if match[0][-1].isdigit() else ""
        word = match[0] if match["unspaced"] else f" {match[0]}{end}"
        length = 2 if match["unspaced"] else 4
        for start in range(max(len(word) - length, 0) + 1):
            yield word[start : start + length]
