"""Who may do what: tokens, where they come from, and the browser sessions made from them."""

import hmac
import os
import time
import tomllib
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from reflexion_graph.core.identity import user_id
from reflexion_graph.runtime.decoding import read_text

Role = Literal["review", "agent"]

SESSION_SECONDS = 7 * 24 * 3600
_SHORTEST_SECRET = 16
_VARIABLES: dict[Role, str] = {"review": "REFLEXION_REVIEW_TOKEN", "agent": "REFLEXION_AGENT_TOKEN"}
DEFAULT_NAMES: dict[Role, str] = {"review": "reviewer", "agent": "agent"}


class Token(BaseModel, frozen=True, extra="forbid", hide_input_in_errors=True):
    """Who is asking, what they may reach, and the secret that proves it."""

    name: str
    """What a rule's history records."""
    role: Role
    """`review` opens the page and the API. `agent` opens only the API."""
    secret: str = Field(repr=False)
    namespaces: Sequence[str] | None = None
    """The only ones that it reaches. By default, all."""
    user: Annotated[str | None, BeforeValidator(user_id)] = None
    """The only user for whom it may call the API. By default, any."""

    def reaches(self, namespace: str) -> bool:
        return self.namespaces is None or namespace in self.namespaces

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.secret) < _SHORTEST_SECRET or not all("!" <= each <= "~" for each in self.secret):
            raise ValueError(
                f"The token {self.name!r} needs {_SHORTEST_SECRET} or more ASCII characters, with no spaces. "
                "`openssl rand -hex 24` makes one."
            )
        if self.namespaces is not None and not self.namespaces:
            raise ValueError(f"The namespaces of the token {self.name!r} must be one or more names.")
        if self.role == "review" and self.user is not None:
            raise ValueError(f"The token {self.name!r} reviews every user's rules, so it takes no `user`.")
        return self


def tokens_from_environment() -> list[Token]:
    return [
        _token(variable, {"name": DEFAULT_NAMES[role], "role": role, "secret": secret})
        for role, variable in _VARIABLES.items()
        if (secret := os.environ.get(variable, "").strip())
    ]


def read_tokens(path: str | os.PathLike[str]) -> list[Token]:
    """The tokens in a TOML file, which has one table for each, under its name."""
    try:
        tables = tomllib.loads(read_text(path, 1_000_000))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not TOML: {error}.") from None
    if not tables or not all(isinstance(table, dict) for table in tables.values()):
        raise ValueError(f"{path} must hold one table for each token: [its-name], then `role` and `secret`.")
    return [_token(f"{path}, {name}", {"name": name, **table}) for name, table in tables.items()]


def _token(source: str, fields: dict[str, object]) -> Token:
    try:
        return Token.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, [source, *fault["loc"]]))
        raise ValueError(f"{place}: {fault['msg'].removeprefix('Value error, ')}") from None


class KnownTokens:
    """The tokens that a server accepts."""

    def __init__(self, tokens: Iterable[Token]) -> None:
        self._tokens = list(tokens)
        if not self._tokens:
            raise ValueError(
                f"A server needs a token. Give `tokens`, or set {' or '.join(_VARIABLES.values())}."
            )
        if len({token.secret for token in self._tokens}) < len(self._tokens):
            raise ValueError("Two tokens have the same secret. Give each its own.")

    def with_secret(self, secret: str) -> Token | None:
        return next((token for token in self._tokens if _same(token.secret, secret.strip())), None)

    def with_session(self, session: str) -> Token | None:
        ends = session.partition(".")[0]
        signed = (token for token in self._tokens if _same(_session(token, ends), session))
        token = next(signed, None)
        return token if token and time.time() < int(ends) else None


def new_session(token: Token) -> str:
    """A cookie's value. It is not the secret, since browsers send a cookie to every port of a host."""
    return _session(token, str(int(time.time()) + SESSION_SECONDS))


def _session(token: Token, ends: str) -> str:
    return f"{ends}.{hmac.new(token.secret.encode(), ends.encode(), 'sha256').hexdigest()}"


def _same(known: str, given: str) -> bool:
    return hmac.compare_digest(known.encode(), given.encode())
