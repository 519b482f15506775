"""Keeping keys out of errors, feedback and lessons."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache

BLANK = "[redacted]"

# Shorter values are placeholders such as "none", and blanking them would eat ordinary words.
_SHORTEST = 8
# PGPASSWORD and API_KEY_PROD hold a secret, whatever it looks like.
_NAMES_A_SECRET = re.compile(
    r"(?:PASSWORD|PASSWD|PASSPHRASE|_PASS|_PWD|SECRET|(?<![BE]OS_)(?<!PAD_|END_)(?<!STOP_)TOKEN"
    r"|(?:API|ACCESS|SECRET|PRIVATE|ENCRYPTION|SIGNING|MASTER|ADMIN|AUTH|LICENSE)_?KEY)"
    r"(?:_(?:PROD|PRODUCTION|STAGING|DEV|TEST|OLD|NEW|\d+))?$"
)
# STRIPE_KEY holds one and SORT_KEY does not, so the value decides.
_MAY_NAME_A_SECRET = re.compile(r"(?:^|_)(?:KEY|APIKEY|TOKEN|SECRET)(?:_|$)|PASSWORD|PASSWD")
_POINTS_AT_A_SECRET = re.compile(r"_(?:FILE|PATH|DIR|URL|NAME|ID|PREFIX|TYPE)$")
_LOOKS_RANDOM = re.compile(
    r"\d[A-Za-z]+\d|[A-Za-z]\d{5}|\d{5}[A-Za-z]"  # Letters mixed with digits
    r"|(?:[a-z][A-Z]+[a-z]?){4}|[A-Za-z]{24}|\d{12}"  # Mixed case, or longer than a word or a number
)
_STOCK_PASSWORDS = {"password", "postgres", "changeme", "placeholder"}
_KEY_PREFIXES = (
    "sk-|xai-|gsk_|hf_|lsv2_|pplx-|tvly-|nvapi-",  # Model providers and their tools
    "gh[oprsu]_|github_pat_|gl(?:pat|dt|rt|ptt|cbt|oas|ft|agent)-",  # GitHub, GitLab
    "npm_(?=[A-Za-z0-9]{36})|pypi-AgE|dckr_pat_",  # Package registries
    r"AIza|ya29\.|GOCSPX-|A[KS]IA(?=[A-Z0-9]{16})|do[opr]_v1_|hv[sb]\.",  # Google, AWS, DigitalOcean, Vault
    "[sr]k_(?:live|test)_|whsec_|shp(?:at|ca|pa|ss)_",  # Stripe, Shopify
    r"xox[abeprs]-|xapp-|SG\.",  # Slack, SendGrid
    r"eyJ(?=[\w-]{8,2000}\.eyJ)",  # JSON Web Tokens
)
# Some keys come in parts with dots between them.
_KEY = re.compile(rf"(?:{'|'.join(_KEY_PREFIXES)})([\w-]{{16,}}(?:\.[\w-]{{9,}})*)", re.ASCII)
# The body may be cut short, or stand in a repr with its line breaks escaped.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----"
    r"(?:(?:(?!-----).)*+-----END [A-Z ]{0,40}-----|(?:(?:\s|\\[nr])*+[A-Za-z0-9+/=]{16,})*)",
    re.DOTALL,
)
_WORD_START = re.compile(r"(?<![\w-])|(?<=\\[nrt])|(?<=%3D|%20)", re.ASCII)  # In a repr or a URL too.
_AFTER_A_SCHEME = re.compile(
    r"(Bearer (?=[\w.~+/=-]{20})|Authorization: Basic |hooks\.slack\.com/services/)[\w.~+/=-]+", re.ASCII
)
_PLACEHOLDER = r"(?:<[\w-]+>|\$?\{\w+\}|\$[A-Z_]+)@"
_URL_PASSWORD = re.compile(rf"(://[^\s:/@]*:)(?!{_PLACEHOLDER})[^\s/@]+(?=@)")


def redact(text: str, *secrets: str) -> str:
    """Blank `secrets`, the secrets in environment variables, and the usual shapes of key."""
    if len(text) < _SHORTEST:
        return text
    known = [*secrets, *_secrets_in_environment()]
    # Longest first, since one secret may hold another.
    for secret in sorted(map(str.strip, known), key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, BLANK)
    text = _PRIVATE_KEY.sub(BLANK, text)
    text = _KEY.sub(_blank_key, text)
    text = _AFTER_A_SCHEME.sub(rf"\1{BLANK}", text)
    return _URL_PASSWORD.sub(rf"\1{BLANK}", text)


def _blank_key(found: re.Match[str]) -> str:
    """Checked here, since a pattern that starts with its prefixes is several times as fast."""
    in_plain_words = not re.search("[A-Z0-9]", found[1])  # Such as hf_hub_download_with_retries.
    return found[0] if in_plain_words or not _WORD_START.match(found.string, found.start()) else BLANK


def _secrets_in_environment() -> Iterator[str]:
    # The raw names, since decoding them all on each call would take a third of `redact`'s time.
    for name, is_certain in _secret_names(tuple(getattr(os.environ, "_data", os.environ))).items():
        value = os.environ.get(name, "")
        if value not in _STOCK_PASSWORDS and (is_certain or _LOOKS_RANDOM.search(value)):
            yield value


@lru_cache(maxsize=1)
def _secret_names(cache_key: object) -> dict[str, bool]:
    """The variables that may hold a secret, and whether the name alone says that they do."""
    found = {}
    for name in list(os.environ):
        if _NAMES_A_SECRET.search(name.upper()):
            found[name] = True
        elif _MAY_NAME_A_SECRET.search(name.upper()) and not _POINTS_AT_A_SECRET.search(name.upper()):
            found[name] = False
    return found
