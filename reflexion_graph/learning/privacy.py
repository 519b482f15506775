"""Finding card numbers, passwords and contact details in text."""

import re
import zlib

from langchain.agents.middleware.pii import detect_credit_card

from reflexion_graph.models.secrets import BLANK, redact

_CREDENTIAL = re.compile(
    r"""
    \b3[47]\d\d[ -]?\d{6}[ -]?\d{5}\b                                 # American Express
    | \b(?i:password|passcode|passphrase|pin|cvv|cvc|api[ _]key)[ ]?(?:is[ ]|[:=][ ]?)
      (?:["'`]\S+|(?=\S{0,64}\d)\S{3,})
    """,
    re.VERBOSE,
)
# Plain numbers are left alone, since facts are full of codes and dates.
_CONTACT = re.compile(
    r"""
    (?<![\w.%+-])[\w.%+-]{1,64}@(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,}    # ann@example.com
    | (?<![\w+])\+\d(?:[ ().-]{0,2}\d){7,14}\b                        # +44 20 7946 0958
    | (?<![\d.-])\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}\b                    # (415) 555-0132
    | (?<![\w.:/-])\(?0\d{1,4}\)?[ /-]\d(?:[ ]?\d){6,8}\b             # 020 7946 0958
    | (?i:\b(?:phone|mobile|tel|telephone|call)|(?:'s|\bher|\bhis|\btheir|\bmy)[ ]number)\b
      (?i:[.: ]|\b(?:number|no|is|at|on|me|her|him|us|them)\b){0,10}
      (?P<number>\d(?:[ -]?\d){6,})(?<!\d{4}-\d\d-\d\d)               # call me on 5550132
    | \b[A-Z]{2}\d\d(?:[ ]?[A-Z\d]{4})(?:[ ]?\d{4}){2,}(?:[ ]?\d{1,3})?  # IBAN
    | \b\d{1,5}[A-Za-z]?,?[ ](?:[A-Z\d][\w.'-]*[ ]){1,3}              # 12 Elm Street
      (?i:street|st|road|rd|avenue|ave|lane|ln|drive|boulevard|blvd|way|court|place|close|terrace|square)\b
    | \b\d{1,5}[a-z]?,?[ ](?:[a-z'-]+[ ]){1,2}(?:street|road|avenue|lane|boulevard)\b
    | \b[A-Z]{1,2}\d[A-Z\d]?[ ]\d[ABD-HJLNP-UW-Z]{2}\b                # LS1 4AB
    | (?<=,[ ])[A-Z]{2}[ ]\d{5}\b                                     # Springfield, IL 62704
    | \b\d{1,5},?[ ](?i:rue|avenue|boulevard)(?:[ ](?:de|du|des|la))*[ ]\w+
    | \b\w{0,30}(?i:straße|strasse|str\.|weg|gasse|straat|gatan)[ ]\d+
    | \b(?:Calle|Avenida|Rua|Via)[ ](?:\w+,?[ ]){1,4}\d+
    """,
    re.VERBOSE,
)


def masked(text: str) -> str:
    """`text` as it may be stored: without keys, passwords, card numbers and contact details."""
    return _CONTACT.sub(_mask, _without_secrets(text))


def holds_secret(text: str) -> bool:
    """Whether `text` holds a key, a password or a card number, or did before it was redacted."""
    return BLANK in _without_secrets(text)


def contact_details(text: str) -> set[str]:
    return {found["number"] or found[0] for found in _CONTACT.finditer(text)}


def _mask(found: re.Match[str]) -> str:
    """Twelve bits of a hash identify nobody, and keep a corrected address from passing for a repeat."""
    return f"[contact detail #{zlib.crc32(ascii(found[0]).encode()) % 4096:03x}]"


def _without_secrets(text: str) -> str:
    text = redact(text)
    for card in detect_credit_card(text):
        text = text.replace(card["value"], BLANK)
    return _CREDENTIAL.sub(BLANK, text)
