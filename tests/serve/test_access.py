import logging
import time

import pytest

from tests.memory.parts import told
from tests.serve.parts import AGENT, LIMITED, REVIEWER, RULE, Screen

pytestmark = pytest.mark.integration


def page_routes():
    from reflexion_graph.serve.page import ROUTERS

    routes = [
        (method, route.path) for router in ROUTERS for route in router.routes for method in route.methods
    ]
    return [(method, path) for method, path in routes if not path.startswith("/sign-")]


@pytest.mark.parametrize("token", [None, "not-a-token-of-this-server", AGENT, REVIEWER])
def test_no_screen_opens_without_a_reviewers_session(quick, serve, client, token):
    told(quick, RULE)
    caller = client(serve(quick), token)

    replies = [caller.request(method, path) for method, path in page_routes()]

    assert {reply.status_code for reply in replies} == {401}
    assert not any(RULE in reply.text for reply in replies)


def test_an_agent_cannot_sign_in_nor_make_a_session_of_its_own(quick, serve, client):
    from reflexion_graph.serve.tokens import Token, new_session

    url = serve(quick)
    browser = client(url, None)
    refused = Screen(browser, browser.get("/")).press("Sign in", token=AGENT)
    session = new_session(Token(name="shop-agent", role="agent", secret=AGENT))

    assert (refused.status, dict(browser.cookies)) == (403, {})
    assert (
        browser.get("/", headers={"Cookie": f"reflexion-session-{url.split(':')[-1]}={session}"}).status_code
        == 401
    )


@pytest.mark.parametrize("path", ["/v1/brief", "/v1/feedback", "/mcp"])
def test_the_api_takes_a_bearer_token_and_no_session(quick, serve, reviewer, path):
    browser = reviewer(serve(quick)).client

    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é".encode()}):
        reply = browser.post(path, json={"messages": []}, headers=headers)
        assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_a_session_is_not_the_token_and_ends(quick, serve, reviewer, monkeypatch):
    lead = reviewer(serve(quick))
    [cookie] = lead.client.cookies.jar
    header = {"Cookie": f"{cookie.name}={cookie.value}"}

    assert REVIEWER not in cookie.value
    assert cookie.has_nonstandard_attr("HttpOnly")
    assert lead.open().press("Sign out").status == 401
    assert lead.client.get("/", headers={"Cookie": f"{cookie.name}=9{cookie.value}"}).status_code == 401
    assert lead.client.get("/", headers=header).status_code == 200
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 8 * 24 * 3600)
    assert lead.client.get("/", headers=header).status_code == 401


def test_a_limited_reviewer_sees_and_changes_only_their_namespaces(quick, serve, reviewer):
    theirs = told(quick, "Theirs.", namespace="globex", user="u1")
    told(quick, "Ours.", namespace="acme")
    token = {"name": "acme", "role": "review", "secret": LIMITED, "namespaces": ["acme"]}
    url = serve(quick.with_namespace(["globex", "acme"]), tokens=[token])
    limited = reviewer(url, LIMITED)
    named = {"namespace": "globex", "id": theirs.id, "text": "New.", "user": "u1", "confirmation": "u1"}
    named |= {
        "do": "approve",
        "rule": reviewer(url).open(namespace="globex").form("Approve")["fields"]["rule"],
    }
    files = {"file": ("handbook.md", b"- A rule for everyone.")}

    assert "Ours." in limited.open().text
    assert "globex" not in limited.open().response.text
    for method, path in page_routes():
        sent = {"params": named} if method == "GET" else {"data": named, "files": files}
        reply = limited.client.request(method, path, **sent)
        assert "Theirs." not in reply.text
        assert reply.status_code == 403 or (method, path) in {("GET", "/rules/new"), ("GET", "/handbook")}
    assert [(rule.text, rule.state) for rule in quick.rules(None, namespace="globex")] == [
        ("Theirs.", "pending")
    ]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_a_form_from_another_origin_is_refused(quick, serve, reviewer, headers):
    lead = reviewer(serve(quick))

    assert lead.client.post("/rules/new", data={"text": RULE}, headers=headers).status_code == 403
    assert quick.rules() == []


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8765", 200),
        ("[::1]:8765", 200),
        ("Rules.Example.com", 200),
        ("other.example", 400),
        ("localhost.other.example", 400),
        ("127.0.0.1.other.example", 400),
        ("[", 400),
    ],
)
def test_only_known_host_headers_are_served(quick, serve, client, host, status):
    agent = client(serve(quick, hosts=["rules.example.com"]))

    assert agent.get("/health", headers={"Host": host}).status_code == status


@pytest.mark.parametrize("path", ["/v1/brief", "/mcp", "/sign-in"])
def test_a_large_body_is_refused_whether_or_not_it_states_its_size(quick, serve, client, path):
    agent = client(serve(quick))
    kind = "application/x-www-form-urlencoded" if path == "/sign-in" else "application/json"
    body = b"a=" + b"1" * 2_100_000 + b"&b=" + b"2" * 2_100_000

    stated = agent.post(path, content=body, headers={"Content-Type": kind})
    streamed = agent.post(path, content=iter([body]), headers={"Content-Type": kind})

    assert (stated.status_code, streamed.status_code) == (413, 413)
    assert "4 MB" in stated.text


def test_an_action_returns_only_to_this_site(quick, serve, reviewer):
    lead = reviewer(serve(quick))

    for back in ("//other.example", "/\\other.example", "https://other.example", "/\t/other.example"):
        assert lead.client.post("/act", data={"do": "approve", "back": back}).headers["Location"] == "/"


def test_no_token_reaches_the_servers_log(quick, serve, client, reviewer, caplog):
    caplog.set_level(logging.DEBUG)
    url = serve(quick)

    reviewer(url).open()
    client(url).post("/v1/brief", json={"messages": "Hi"})
    client(url).post("/mcp", json={})

    assert not [record for record in caplog.records if "secret-0123" in record.getMessage()]


def test_a_file_of_tokens_is_read(tmp_path):
    from reflexion_graph.serve import Token, read_tokens

    (tmp_path / "tokens.toml").write_text(
        f'["Support lead"]\nrole = "review"\nsecret = "{REVIEWER}"\nnamespaces = ["acme"]\n', "utf-8-sig"
    )

    [token] = read_tokens("tokens.toml")
    assert token == Token(name="Support lead", role="review", secret=REVIEWER, namespaces=["acme"])
    assert REVIEWER not in repr(token)


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("", "one table for each token"),
        (f'secret = "{AGENT}"', "one table for each token"),
        (f"[bot]\nsecret = {AGENT}", "is not TOML"),
        (f'[bot]\nsecret = "{AGENT}"', "bot.role: Field required"),
        (f'[bot]\nrole = "admin"\nsecret = "{AGENT}"', "'review' or 'agent'"),
        ('[bot]\nrole = "agent"\nsecret = "short"', "16 or more"),
        (f'[bot]\nrole = "agent"\nsecret = "{AGENT}"\nnamespace = ["acme"]', "bot.namespace"),
        (f'[bot]\nrole = "agent"\nsecret = "{AGENT}"\nnamespaces = "acme"', "bot.namespaces"),
        (f'[bot]\nrole = "agent"\nsecret = "{AGENT}"\nnamespaces = []', "one or more names"),
    ],
)
def test_a_fault_in_the_file_is_named_without_the_secret(tmp_path, content, says):
    from reflexion_graph.serve import read_tokens

    (tmp_path / "tokens.toml").write_text(content)

    with pytest.raises(ValueError, match=says) as raised:
        read_tokens("tokens.toml")
    assert AGENT not in str(raised.value)


def test_an_app_is_never_made_without_a_token_or_with_one_secret_for_both_roles(quick, monkeypatch):
    from reflexion_graph.serve import create_app

    with pytest.raises(ValueError, match="needs a token"):
        create_app(quick)
    monkeypatch.setenv("REFLEXION_REVIEW_TOKEN", AGENT)
    monkeypatch.setenv("REFLEXION_AGENT_TOKEN", AGENT)
    with pytest.raises(ValueError, match="same secret"):
        create_app(quick)
