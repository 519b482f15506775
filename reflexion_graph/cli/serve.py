"""`reflexion serve`: the review page, the API and MCP."""

import secrets
import socket
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

import click
from click.core import ParameterSource

from reflexion_graph.cli.options import (
    dollars_option,
    memory_option,
    not_empty,
    open_memory,
    price_option,
    together,
)

_count_option = partial(click.option, type=click.IntRange(min=1), metavar="N", show_default=True)

feedback_options = together(
    click.option(
        "--model",
        envvar="REFLEXION_MODEL",
        show_envvar=True,
        metavar="NAME",
        help="provider:name. Without a model, feedback is refused.",
    ),
    _count_option("--per-minute", default=60, help="The most feedback that one caller may send in a minute."),
    _count_option("--daily-tokens", default=2_000_000, help="Refuse feedback past this many tokens a day."),
    dollars_option("--daily-dollars", help="Refuse feedback once the model has cost this much today."),
    price_option,
)
"""The model that learns from feedback, and the limits on it. All but `model` are keywords of `Limits`."""


@click.command(short_help="Serve the review page, and rules for agents in any language.")
@memory_option
@click.option("--sample", is_flag=True, help="Open the page on sample rules and feedback. Nothing is saved.")
@click.option(
    "--host", default="127.0.0.1", show_default=True, type=not_empty, metavar="IP", help="Where to listen."
)
@click.option("--port", default=8765, show_default=True, type=click.IntRange(0, 65535), metavar="N")
@click.option(
    "--allow-host", multiple=True, metavar="NAME", help="A name of this server. Repeat it for each."
)
@click.option(
    "--tokens", metavar="FILE", help="A TOML file of tokens, each with a name, role and namespaces."
)
@feedback_options
def serve(
    memory: str,
    sample: bool,
    host: str,
    port: int,
    allow_host: tuple[str, ...],
    tokens: str | None,
    model: str | None,
    **limits: Any,
) -> None:
    """Serve a page on which a person reviews rules, and an API and MCP tools for agents.

    REFLEXION_REVIEW_TOKEN and REFLEXION_AGENT_TOKEN set one token of each role, and --tokens names several.
    With none, it makes one of each, and prints a link that signs in.
    """
    from reflexion_graph.serve import Limits, Token, create_app, read_tokens
    from reflexion_graph.serve.sample import BANNER, sample_memory
    from reflexion_graph.serve.tokens import DEFAULT_NAMES, tokens_from_environment

    if sample and click.get_current_context().get_parameter_source("memory") is ParameterSource.COMMANDLINE:
        raise click.UsageError("--sample has a memory of its own. Leave out --memory.")
    given = [*tokens_from_environment(), *([] if tokens is None else read_tokens(tokens))]
    made = {} if given else {role: secrets.token_hex(24) for role in DEFAULT_NAMES}
    with _listen(host, port) as listener:
        app = create_app(
            sample_memory() if sample else open_memory(memory, None),
            model=model,
            tokens=given or [Token(name=DEFAULT_NAMES[role], role=role, secret=made[role]) for role in made],
            hosts=[host, *allow_host],
            limits=Limits(**limits),
            banner=BANNER if sample else None,
        )
        link = _announce(host, listener.getsockname()[1], made)
        if model is None:
            click.echo("There is no --model, so feedback is refused and rules cannot be tried.")
        if given and all(token.role == "agent" for token in given):
            click.echo("No token has the role `review`, so no one can open the page.")
        if sample and sys.stdout.isatty():
            click.launch(link)
        _run(app, listener)


def _listen(host: str, port: int) -> socket.socket:
    """Before anything is printed, so that the link works as soon as it is shown."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise OSError(
            f"Cannot listen on {host}, port {port}: {cause}. Try another --host or --port."
        ) from error
    # asyncio sets this only on sockets of its own. Without it, each reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _announce(host: str, port: int, made: Mapping[Any, str]) -> str:
    """Print how to get in, and return the link. Only secrets that were `made` here are printed."""
    name = "localhost" if host in ("0.0.0.0", "::") else host
    address = f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"
    link = f"{address}/#token={made['review']}" if made else f"{address}/"
    click.echo(f"Review page:  {link}")
    click.echo(f"For agents:   {address}/v1/brief, /v1/feedback and /mcp")
    if made:
        click.echo(f"Agent token:  {made['agent']}")
        click.echo("These tokens end with this process. For lasting ones, see `reflexion serve --help`.")
    return link


def _run(app: Any, listener: socket.socket) -> None:
    import uvicorn

    # No access log: an address can hold a user's id, or a token that a client put there by mistake.
    config = uvicorn.Config(app, access_log=False, log_level="warning", server_header=False, ws="none")
    uvicorn.Server(config).run(sockets=[listener])
