"""Which block of a reply the model puts forward as its answer. No test has a say in this."""

import re
from collections.abc import Sequence
from enum import IntEnum

from reflexion_graph.evaluators.code.fences import Block

ELISION = re.compile(
    r"(?im)^[ \t]*+(?:(?:pass|\.\.\.) *)?(?:#|//|/\*|<!--|--)[ \t(\[]*+(?:\.\.\.|\u2026"
    r"|.{0,40}\b(?:rest of (?:the |your )?(?:file|code|class|module)|same as (?:before|above)\W*$"
    r"|(?:existing|other|remaining|previous) (?:code|methods|functions|imports))"
    r"|(?:the rest |everything else |\S+ )?(?:(?:is|are|remains?|stays?) )?unchanged\W*$).*"
)
"""A comment that stands for code that was left out."""


class Standing(IntEnum):
    QUOTED = 0
    """A mistake to avoid, the user's own code, or a part of an earlier block."""
    OPTIONAL = 1
    """An alternative, or a draft."""
    UNMARKED = 2
    OFFERED = 3
    """Introduced as the answer or as a correction, or given with no introduction."""
    RECOMMENDED = 4


# The beginnings of words that introduce a block, in English and then in other common languages.
_CUES = {
    Standing.QUOTED: r"mistake|pitfall|wrong|incorrect|bug|broken|bad\b|na[iï]ve|tempting|original|old\b|❌"
    r"|previous|before:|for compar|contrast|(?:do not|don.t|never) (?:do|write|use)|(?<!to )avoid\b|fails?\b"
    r"|not (?:this|recommended|compile|work)|erreur|erro|fehler|falsch|so nicht|no hagas|à éviter"
    r"|ошиб|неправ|неверн|исходн|не делайте|不要|不推荐|错误|原来|原始|間違|誤|ダメ|잘못",
    Standing.OPTIONAL: r"alternat|option(?:al| 2| b)|another|also\b|or\b(?=[,:])|if you|you c(?:an|ould)"
    r"|if that|bonus|variant|draft|attempt|first\b|tambi[eé]n|aussi|альтернат|также|也可以|另一|或者",
    Standing.OFFERED: r"fix|correct|right\b|final|wait|hmm|oops|actually|sorry|again|instead|revised|updated"
    r"|replace|working|improv|better|complete|full\b|together|now\b|definiti"
    r"|solution|answer|(?:that|this|above) (?:is|was|has|fails)(?=.*\.$)|✅"
    r"|corri|correg|korri|richtig|решение|исправ|правильн|修正|正确|修复",
    Standing.RECOMMENDED: r"recommended|preferred|recomendad|recommandé|empfohlen|рекоменд|推荐|推奨",
}
# These announce a correction, even after the sentence has named a mistake.
_CORRECTION = re.compile(r"(?i)\b(?:fixed|corrected|let me|so (?:here|use|I|we))\b")
_SECOND_THOUGHTS = re.compile(
    r"(?i)\b(?:wait|hmm|oops|actually|sorry|apolog|forgot|my mistake|let me|espera|perd[oó]n|attend|pardon"
    r"|moment|стоп|извин|подожд)|等等|抱歉|不对|すみません"
)
_CUE = re.compile(
    "(?i)(?<![a-z\u0430-\u044f])(?:"
    + "|".join(f"(?P<{key.name}>{cues})" for key, cues in _CUES.items())
    + ")"
)
_PLACES = (*"123abc", "first", "second", "third")
_KIND = "(?:attempt|option|version|approach|solution|method|one)"
_NUMBERED = rf"(?:{_KIND} ([1-3a-c])\b|the (first|second|third)(?= {_KIND}|[.,]))"
_CHOICE = re.compile(
    rf"(?i)(?<!not )(?<!n't )\b(?:use|keep|prefer|recommend|submit|stick with|go with|answer is) {_NUMBERED}"
    rf"|{_NUMBERED}(?: \w+)? is (?:my|the) (?:final|answer|one)"
)


def standings(blocks: Sequence[Block], task: str, reply: str) -> list[Standing]:
    """How each block is meant. Of two that define one name, the higher wins, and then the later."""
    asked, texts = " ".join(task.split()), [" ".join(block.text.split()) for block in blocks]
    found = [
        Standing.QUOTED
        if text in asked or any(text in earlier and text != earlier for earlier in texts[:index])
        else _as_introduced(block)
        for index, (block, text) in enumerate(zip(blocks, texts, strict=True))
    ]
    # The closing words may choose, as in "stick with the first one".
    if choice := _CHOICE.search(reply.rpartition("```")[2]):
        chosen = _PLACES.index(choice[choice.lastindex or 0].lower()) % 3
        return [Standing.RECOMMENDED if at == chosen else each for at, each in enumerate(found)]
    return found


def _as_introduced(block: Block) -> Standing:
    """The first telling word in the sentence before the block, or else in a short comment that opens it."""
    sentence = re.split(r"(?<=[.!?])\s+|[\n\u3002]", block.lead[-400:].strip().rstrip("\u3002"))[-1]
    comment = re.match(r"\s*(?:#|//) ?(.{0,30}(?:\n|$)|\W|\w+:)", block.text)
    cue = _CUE.search(re.sub("`[^`]*`", "", sentence)) or (comment and _CUE.search(comment[1]))
    if _CORRECTION.search(sentence):
        return Standing.OFFERED
    if cue:
        return Standing[str(cue.lastgroup)]
    return Standing.OFFERED if not sentence or _SECOND_THOUGHTS.search(block.lead) else Standing.UNMARKED
