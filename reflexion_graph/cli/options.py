"""The options that several commands share."""

import math
import re
import runpy
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from reflexion_graph.models import DEFAULT_MODEL, LOCAL_MODEL

if TYPE_CHECKING:
    from reflexion_graph.memory import Playbook

Command = TypeVar("Command", bound=Callable[..., Any])

DEFAULT_MEMORY = ".reflexion"
SECONDS = click.FloatRange(min=0, min_open=True)
_IN_A_SCRIPT = re.compile(r"(.+\.py):(\w+)")


def _dollars(text: str) -> float | None:
    try:
        amount = float(text.strip().removeprefix("$"))
    except ValueError:
        return None
    return amount if 0 <= amount < math.inf else None


def _read_price(text: str) -> tuple[str, dict[str, float | None]]:
    model, _, amounts = text.rpartition("=")
    numbers = [_dollars(amount) for amount in amounts.split(",")]
    if not model.strip() or None in numbers or len(numbers) not in (2, 3):
        raise click.BadParameter(
            f"{text!r} is not MODEL=IN,OUT or MODEL=IN,OUT,CACHED, such as my-model=0.25,2."
        )
    return model.strip(), dict(zip(("input", "output", "cache_read"), numbers, strict=False))


def _read_cap(text: str) -> float:
    if amount := _dollars(text):
        return amount
    raise click.BadParameter(f"{text!r} is not a number of dollars above 0, such as 0.50.")


def not_empty(text: str) -> str:
    """An unset shell variable must not come to mean every user, every address or the working folder."""
    if not text.strip():
        raise click.BadParameter("It is empty.")
    return text


model_option = click.option(
    "--model",
    default=DEFAULT_MODEL,
    show_default=True,
    envvar="REFLEXION_MODEL",
    show_envvar=True,
    metavar="NAME",
    help=f"provider:name. {LOCAL_MODEL} needs no key.",
)
escalate_option = click.option(
    "--escalate-to", metavar="NAME", help="A stronger model, for the trials after the first failure."
)
price_option = click.option(
    "--price",
    "prices",
    multiple=True,
    type=_read_price,
    callback=lambda ctx, param, prices: dict(prices),
    envvar="REFLEXION_PRICES",
    show_envvar=True,
    metavar="MODEL=IN,OUT[,CACHED]",
    help="Dollars per million tokens, in place of the list price. Repeat it for each model.",
)
dollars_option = partial(click.option, type=_read_cap, metavar="AMOUNT")
max_dollars_option = dollars_option("--max-dollars", help="Start no more work once this much is spent.")
user_option = partial(click.option, "--user", metavar="ID", type=not_empty)
_PLACES = "A folder, a Chroma server's URL, or FILE.py:NAME."
_memory_option = partial(click.option, "--memory", type=not_empty, metavar="PLACE", help=_PLACES)
memory_option = _memory_option(default=DEFAULT_MEMORY, show_default=True, envvar="REFLEXION_MEMORY")
optional_memory_option = _memory_option()
namespace_option = click.option(
    "--namespace", metavar="NAME", help="Whose memory to use.  [default: default]"
)
token_cap_option = click.option(
    "--token-cap", type=click.IntRange(min=1), metavar="N", help="Start no more work after this many tokens."
)
concurrency_option = click.option(
    "--concurrency",
    type=click.IntRange(1, 256),
    default=4,
    show_default=True,
    metavar="N",
    help="The most model calls at once.",
)
max_trials_option = click.option(
    "--max-trials",
    default=5,
    show_default=True,
    type=click.IntRange(min=1),
    metavar="N",
    help="The most attempts to make.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the whole output as JSON.")


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Several options as one decorator."""

    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


run_options = together(
    click.option(
        "--allow-read",
        multiple=True,
        type=Path,
        metavar="PATH",
        help="What else --check may read, such as an ignored file. Repeatable.",
    ),
    click.option("--allow-network", is_flag=True, help="Let --check, and fix's own agent, use the network."),
    click.option("--unconfined", is_flag=True, help="Run the model's code with no sandbox, at your risk."),
    together(model_option, escalate_option, max_trials_option, max_dollars_option, price_option),
    together(memory_option, namespace_option, json_option),
)
"""The options of a command that runs one task."""


def open_memory(place: str, namespace: str | None, **settings: Any) -> "Playbook":
    """The memory that `--memory` and `--namespace` name. One from a script keeps its own `settings`."""
    from reflexion_graph.memory import ChromaMemory, Playbook

    if not (found := _IN_A_SCRIPT.fullmatch(place)):
        return ChromaMemory(place, namespace="default" if namespace is None else namespace, **settings)
    script, name = found.groups()
    sys.path.insert(0, str(Path(script).resolve().parent))  # As `python FILE.py` does.
    memory = runpy.run_path(script).get(name)
    if not isinstance(memory, Playbook):
        raise ValueError(f"{script} has no ChromaMemory or StoreMemory named `{name}`.")
    return memory if namespace is None else memory.with_namespace(namespace)
