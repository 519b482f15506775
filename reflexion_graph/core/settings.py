"""The settings of a run: given to the graph or the middleware, and open to change for one run."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    ConfigDict,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    with_config,
)
from typing_extensions import TypedDict

from reflexion_graph.core.identity import user_id

Retry = Literal["restart", "revise"]
Pick = Literal["best", "last"]


@with_config(ConfigDict(extra="forbid"))
class Settings(TypedDict):
    max_trials: PositiveInt
    window: NonNegativeInt
    patience: PositiveInt | None
    retry: Retry | None
    max_steps: PositiveInt
    token_budget: NonNegativeInt | None
    time_budget: NonNegativeFloat | None
    cost_budget: NonNegativeFloat | None
    reflect: bool
    show_last_attempt: bool
    pick: Pick
    stream_tokens: bool
    namespace: str | list[str] | None
    user: Annotated[str | None, BeforeValidator(user_id)]


class Inherited(dict[str, Any]):
    """The settings that a loop hands to a loop inside it. No client's JSON can be one."""


_SETTINGS = TypeAdapter(Settings)


def _checked(settings: Mapping[str, Any]) -> Settings:
    try:
        return _SETTINGS.validate_python(settings)
    except ValidationError as error:
        fault = error.errors()[0]
        name = fault["loc"][0]
        if fault["type"] == "extra_forbidden":
            known = ", ".join(Settings.__annotations__)
            raise ValueError(f"There is no setting {name!r}. The settings are {known}.") from None
        reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
        raise ValueError(f"The setting {name}={fault['input']!r} is not valid. {reason}.") from None


def settings_among(arguments: Mapping[str, Any]) -> Settings:
    """The settings in the arguments of `create_reflexion` or the middleware. Only a run names a namespace."""
    return _checked({name: arguments.get(name) for name in Settings.__annotations__})


def settings_for_run(defaults: Settings, config: Mapping[str, Any]) -> Settings:
    """`defaults`, with the changes under `configurable["reflexion"]`."""
    changes = config.get("configurable", {}).get("reflexion")
    if changes is None:
        return defaults
    if not isinstance(changes, Mapping):
        raise ValueError(f'configurable["reflexion"] must be a dict of settings, not {changes!r}.')
    return _checked({**defaults, **changes})
