"""`reflexion serve`: the review page, the API and MCP."""

from __future__ import annotations

import secrets
import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from reflexion_graph.cli.options import memory_option, open_memory, price_option
from reflexion_graph.cli.terminal import CouldNotRun

if TYPE_CHECKING:
    from reflexion_graph.cli.options import Command
    from reflexion_graph.serve import Token

_EVERY_INTERFACE = ("0.0.0.0", "::")


def feedback_options(command: Command) -> Command:
    """The model that learns from feedback, and the limits on it. All but `model` are keywords of `Limits`."""
    options = [
        click.option(
            "--model",
            envvar="REFLEXION_MODEL",
            show_envvar=True,
            metavar="NAME",
            help="provider:name. Without a model, feedback is refused.",
        ),
        click.option(
            "--per-minute",
            type=click.IntRange(min=1),
            metavar="N",
            help="The most feedback that one caller may send in a minute.  [default: 60]",
        ),
        click.option(
            "--daily-tokens",
            type=click.IntRange(min=1),
            metavar="N",
            help="Refuse feedback once the model has used this many tokens today.  [default: 2000000]",
        ),
        click.option(
            "--daily-dollars",
            type=click.FloatRange(min=0, min_open=True),
            metavar="AMOUNT",
            help="Refuse feedback once the model has cost this much today.",
        ),
        price_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@click.command(short_help="Serve the review page, and rules for agents in any language.")
@memory_option
@click.option("--sample", is_flag=True, help="Open the page on sample rules and feedback. Nothing is saved.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8765, show_default=True, type=click.IntRange(0, 65535), metavar="N")
@click.option(
    "--allow-host",
    "hosts",
    multiple=True,
    metavar="NAME",
    help="A name by which the server is reached, such as rules.example.com. Repeat it for each.",
)
@click.option(
    "--tokens",
    "tokens_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A TOML file of tokens, each with a name, a role and its namespaces.",
)
@feedback_options
def serve(
    memory: str,
    sample: bool,
    host: str,
    port: int,
    hosts: tuple[str, ...],
    tokens_file: Path | None,
    model: str | None,
    **limits: Any,
) -> None:
    """Serve a page on which a person reviews rules, and an API and MCP tools for agents.

    REFLEXION_REVIEW_TOKEN and REFLEXION_AGENT_TOKEN set one token of each role, and --tokens names several.
    With none, it makes one of each, and prints a link that signs in.
    """
    from reflexion_graph.serve import Limits, create_app, read_tokens
    from reflexion_graph.serve.sample import BANNER, sample_memory
    from reflexion_graph.serve.tokens import tokens_from_environment

    if sample and click.get_current_context().get_parameter_source("memory") is ParameterSource.COMMANDLINE:
        raise click.UsageError("--sample has a memory of its own. Leave out --memory.")
    tokens = [*tokens_from_environment(), *(read_tokens(tokens_file) if tokens_file else [])]
    made = [] if tokens else _new_tokens()
    with _listen(host, port) as listener:
        app = create_app(
            sample_memory() if sample else open_memory(memory, None),
            model=model,
            tokens=tokens or made,
            hosts=[host, *hosts],
            limits=Limits(**given(limits)),
            banner=BANNER if sample else None,
        )
        link = _announce(_address(host, listener), made, model)
        if tokens and all(token.role == "agent" for token in tokens):
            click.echo("No token has the role `review`, so no one can open the page.")
        if sample and sys.stdout.isatty():
            click.launch(link)
        _run(app, listener)


def _new_tokens() -> list[Token]:
    from reflexion_graph.serve.tokens import DEFAULT_NAMES, Token

    return [Token(name=name, role=role, secret=secrets.token_hex(24)) for role, name in DEFAULT_NAMES.items()]


def _listen(host: str, port: int) -> socket.socket:
    """Before anything is printed, so that the link works as soon as it is shown."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise CouldNotRun(
            f"Cannot listen on {host}, port {port}: {cause}. Try another --host or --port."
        ) from error
    # asyncio sets this only on sockets of its own. Without it, each reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _address(host: str, listener: socket.socket) -> str:
    name = "localhost" if host in _EVERY_INTERFACE else host
    port = listener.getsockname()[1]
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"


def _announce(address: str, made: list[Token], model: str | None) -> str:
    """Print how to get in, and return the link. A token that was given is never printed."""
    secret_of = {token.role: token.secret for token in made}
    link = f"{address}/#token={secret_of['review']}" if made else f"{address}/"
    click.echo(f"Review page:  {link}")
    click.echo(f"For agents:   {address}/v1/brief, /v1/feedback and /mcp")
    if made:
        click.echo(f"Agent token:  {secret_of['agent']}")
        click.echo("These tokens end with this process. For lasting ones, see `reflexion serve --help`.")
    if model is None:
        click.echo("There is no --model, so feedback is refused and rules cannot be tried.")
    return link


def _run(app: Any, listener: socket.socket) -> None:
    import uvicorn

    # No access log: an address can hold a user's id, or a token that a client put there by mistake.
    config = uvicorn.Config(app, access_log=False, log_level="warning", server_header=False, ws="none")
    uvicorn.Server(config).run(sockets=[listener])
