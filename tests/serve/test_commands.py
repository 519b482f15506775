import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner

from reflexion_graph.cli import main
from tests.fakes import scripted
from tests.mock_openai import MockOpenAI, prompt_of
from tests.serve.parts import AGENT, MEMORY_SCRIPT, REVIEWER, RULE, running, serving
from tests.test_docs import blocks

MANUAL = Path(__file__).parents[2] / "docs/serving.md"
EXAMPLE = Path(__file__).parents[2] / "examples/typescript/agent.ts"


@pytest.mark.parametrize("name", ["serve", "mcp"])
def test_without_the_extra_a_command_says_how_to_install_it(monkeypatch, name):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    monkeypatch.delitem(sys.modules, "reflexion_graph.serve", raising=False)

    result = CliRunner().invoke(main, [name])

    assert result.exit_code == 2
    assert "pip install 'path/to/clone[serve]'" in result.stderr
    assert list(Path().iterdir()) == []


@pytest.mark.integration
def test_with_no_token_it_makes_two_and_listens_on_loopback(tmp_path, client, reviewer):
    (tmp_path / "app.py").write_text(MEMORY_SCRIPT)

    with serving("--memory", "app.py:memory") as (process, link):
        url, review_token = link.split("/#token=")
        agent_token = re.search(
            r"Agent token: +(\S+)", process.stdout.readline() + process.stdout.readline()
        )[1]

        assert url.startswith("http://127.0.0.1:")
        assert "four sentences" in reviewer(url, review_token).open("/rules").text
        assert "four sentences" in client(url, agent_token).post("/v1/brief", json={"messages": "Hi"}).text


@pytest.mark.integration
def test_tokens_that_were_given_are_never_printed(tmp_path, client, reviewer):
    (tmp_path / "app.py").write_text(MEMORY_SCRIPT)
    (tmp_path / "tokens.toml").write_text(f'[day-shift]\nrole = "review"\nsecret = "{REVIEWER}"')
    arguments = ["--memory", "app.py:memory", "--tokens", "tokens.toml"]

    with serving(*arguments, REFLEXION_AGENT_TOKEN=AGENT) as (process, link):
        assert "day-shift" in reviewer(link).open().text
        assert client(link).post("/v1/brief", json={"messages": "Hi"}).status_code == 200
        assert httpx.post(f"{link}v1/brief?token={AGENT}", json={"messages": "Hi"}).status_code == 401
        process.terminate()

        assert "secret-0123" not in link + process.stdout.read()


@pytest.mark.integration
@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["serve", "--port", "0"], "Error: REFLEXION_AGENT_TOKEN: The token 'agent' needs 16 or more"),
        (["serve", "--daily-dollars", "inf"], "'inf' is not a number of dollars above 0"),
        (["serve", "--host", ""], "Invalid value for '--host': It is empty."),
        (["mcp", "--user", ""], "Invalid value for '--user': It is empty."),
    ],
)
def test_a_bad_setting_is_named_in_plain_words(arguments, says):
    result = CliRunner().invoke(main, arguments, env={"REFLEXION_AGENT_TOKEN": "short"})

    assert result.exit_code == 2
    assert says in result.stderr
    assert "pydantic" not in result.stderr


@pytest.mark.integration
def test_a_port_that_is_taken_is_a_clear_error():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(main, ["serve", "--port", str(taken.getsockname()[1])])

    assert result.exit_code == 2
    assert "already in use. Try another --host or --port." in result.stderr


@pytest.mark.integration
def test_the_manuals_code_and_tokens_work(closing, reviewer):
    """Its block is marked `py`, so that the default suite, which has no extras, leaves it to this test."""
    from reflexion_graph.serve import read_tokens

    names = {}
    [code] = blocks(MANUAL, "py")
    exec(code, names)
    url = closing.enter_context(running(names["app"]))
    Path("tokens.toml").write_text(blocks(MANUAL, "toml")[0])

    assert "No rules yet" in reviewer(url, names["lead"].secret, "/rules/").open("/rules/").text
    assert [token.role for token in read_tokens("tokens.toml")] == ["review", "agent"]


@pytest.mark.integration
def test_the_typescript_agent_follows_the_policy_and_is_corrected_once(quick, serve):
    policy = quick.add("Answer in four sentences.")
    url = serve(quick, model=scripted(f"Rule: {RULE}"))

    with MockOpenAI(lambda body: "Sixty days." if RULE in prompt_of(body) else "Thirty days.") as provider:
        printed = subprocess.run(
            ["npx", "--yes", "tsx@4", EXAMPLE, "How long for returns?", "It is 60 days."],
            env=os.environ | {"REFLEXION_URL": url, "REFLEXION_AGENT_TOKEN": AGENT},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout

    assert printed.splitlines() == ["Thirty days.", f"Learned (pending): {RULE}", "Sixty days."]
    assert "Answer in four sentences." in provider.requests[0]["messages"][0]["content"]
    assert quick.get(policy)[0].failures == 1


@pytest.mark.integration
def test_the_commands_limits_are_those_of_an_app_by_default():
    from reflexion_graph.serve import Limits

    defaults = {option.name: option.default for option in main.commands["serve"].params}

    assert Limits(per_minute=defaults["per_minute"], daily_tokens=defaults["daily_tokens"]) == Limits()
