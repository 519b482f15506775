"""The MCP tools, through the SDK's own client."""

import os
import sys
from contextlib import asynccontextmanager

import pytest

from tests.fakes import scripted
from tests.mock_openai import MockOpenAI
from tests.serve.parts import AGENT, COMPLAINT, LIMITED, MEMORY_SCRIPT, RULE, command

pytestmark = pytest.mark.integration


@asynccontextmanager
async def connected(url, token=AGENT, **options):
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http), **options) as client,
    ):
        yield client


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_over_http_the_tools_answer_as_the_api_does(quick, serve, client, mode):
    quick.add("Answer in four sentences.")
    url = serve(quick, model=scripted(f"Rule: {RULE}"))

    async with connected(url, mode=mode) as mcp:
        tools = (await mcp.list_tools()).tools
        learned = await mcp.call_tool("feedback", COMPLAINT | {"user": "u1"})
        brief = await mcp.call_tool("brief", {"messages": "Returns?", "user": "u1"})

    assert [tool.name for tool in tools] == ["brief", "feedback"]
    assert [rule["state"] for rule in learned.structured_content["rules"]] == ["pending"]
    assert RULE in brief.structured_content["notes"]
    assert (
        brief.structured_content
        == client(url).post("/v1/brief", json={"messages": "Returns?", "user": "u1"}).json()
    )


async def test_a_tokens_limits_hold_in_a_mounted_app_and_the_model_reads_why(quick, serve):
    from starlette.applications import Starlette
    from starlette.routing import Mount

    token = {"name": "acme", "role": "agent", "secret": LIMITED, "namespaces": ["acme"]}
    url = serve(
        quick,
        model=scripted(f"Rule: {RULE}"),
        tokens=[token],
        limits={"per_minute": 1},
        wrap=lambda app: Starlette(routes=[Mount("/rules", app)]),
    )

    async with connected(f"{url}/rules", LIMITED) as mcp:
        elsewhere = await mcp.call_tool("brief", {"messages": "Hi", "namespace": "globex"})
        await mcp.call_tool("feedback", COMPLAINT | {"trusted": True})
        again = await mcp.call_tool("feedback", COMPLAINT)

    assert (elsewhere.is_error, again.is_error) == (True, True)
    assert "'acme'" in elsewhere.content[0].text
    assert "rate limit" in again.content[0].text
    assert [rule.state for rule in quick.rules(None, namespace="acme")] == ["pending"]


async def test_over_stdio_a_coding_agent_is_told_once_and_reaches_nothing_else(tmp_path):
    from mcp import Client, StdioServerParameters, stdio_client

    (tmp_path / "app.py").write_text(MEMORY_SCRIPT)
    program, *arguments = command("mcp", "--memory", "app.py:memory", "--user", "me", "--model", "openai:any")

    with MockOpenAI(f"Rule: {RULE}"):
        server = StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
        # By default the SDK logs to what stderr was when it was imported, which may be a CliRunner's.
        async with Client(stdio_client(server, errlog=sys.stderr)) as mcp:
            await mcp.call_tool("feedback", COMPLAINT)
            brief = await mcp.call_tool("brief", {"messages": "Returns?"})
            refused = [
                await mcp.call_tool("brief", {"messages": "Hi", **other})
                for other in ({"namespace": "other"}, {"user": "someone-else"})
            ]

    assert [rule["text"] for rule in brief.structured_content["rules"]] == ["Answer in four sentences.", RULE]
    assert [result.is_error for result in refused] == [True, True]
