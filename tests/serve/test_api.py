import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.exceptions import ModelError

from reflexion_graph.memory import StoreMemory
from tests.fakes import scripted
from tests.memory.parts import WORDS, told
from tests.mock_openai import MockOpenAI
from tests.serve.parts import CHAT, COMPLAINT, LIMITED, REVIEWER, RULE, FailingStore

pytestmark = pytest.mark.integration


def complaint(number):
    return COMPLAINT | {"comment": f"Wrong, for reason {number}."}


def test_a_brief_is_what_the_memory_gives_in_process(memory, serve, client):
    memory.add("Answer in four sentences.")
    memory.add("Use centimetres.", user=17)
    memory.add("Use inches.", user=18)

    reply = client(serve(memory)).post("/v1/brief", json={"messages": CHAT[:1], "user": 17, "tools": ["pay"]})

    brief = memory.brief(CHAT[:1], user="17", tools=["pay"])
    rules = [{"id": rule.id, "text": rule.text, "state": "promoted"} for rule in brief.rules]
    assert reply.json() == {"policy": brief.policy, "notes": brief.notes, "rules": rules, "mark": brief.mark}
    assert [rule["text"] for rule in rules] == ["Answer in four sentences.", "Use centimetres."]


def test_feedback_serves_its_user_at_once_and_others_after_review(memory, serve, client):
    agent = client(serve(memory, model=scripted(f"Rule: {RULE}")))

    def shown_to(user):
        rules = agent.post("/v1/brief", json={"messages": "Returns?", "user": user}).json()["rules"]
        return [rule["text"] for rule in rules]

    learned = agent.post("/v1/feedback", json=COMPLAINT | {"user": "u1"}).json()

    [waiting] = memory.rules("pending")
    assert learned == {"rules": [{"id": waiting.id, "text": RULE, "state": "pending"}], "skipped": []}
    assert (shown_to("u1"), shown_to("u2")) == ([RULE], [])
    assert (waiting.reply, memory.history(waiting.id)[0].by) == ("Thirty days.", "shop-agent")


def test_the_mark_credits_the_rules_that_were_shown_in_their_own_namespace(quick, serve, client):
    rule = quick.add("Answer in four sentences.", namespace="shop")
    agent = client(serve(quick, model=scripted("unused")))

    mark = agent.post("/v1/brief", json={"messages": "Hello", "namespace": "shop"}).json()["mark"]
    agent.post("/v1/feedback", json={"messages": CHAT, "passed": True, "mark": mark}).raise_for_status()

    assert quick.get(rule, namespace="shop")[0].passes == 1


def test_only_a_reviewers_token_can_say_that_feedback_is_trusted(quick, serve, client):
    url = serve(quick, model=scripted(f"Rule: {RULE}"))

    assert client(url).post("/v1/feedback", json=COMPLAINT | {"trusted": True}).status_code == 403
    assert quick.rules(None) == []
    client(url, REVIEWER).post("/v1/feedback", json=COMPLAINT | {"trusted": True}).raise_for_status()
    assert [(rule.text, rule.policy) for rule in quick.rules()] == [(RULE, True)]


def test_a_limited_token_reaches_only_its_namespace_however_another_is_named(quick, serve, client):
    quick.add("Ours.", namespace="acme")
    quick.add("Theirs.", namespace="globex")
    token = {"name": "acme", "role": "agent", "secret": LIMITED, "namespaces": ["acme"]}
    agent = client(serve(quick, model=scripted(f"Rule: {RULE}"), tokens=[token]), LIMITED)
    mark = quick.brief("Hello", "globex").mark
    marked = [CHAT[0], CHAT[1] | {"response_metadata": {"reflexion": mark}}]

    assert "Ours." in agent.post("/v1/brief", json={"messages": "Hello"}).json()["policy"]
    for namespace in ("globex", ["globex", "acme"], "default", ""):
        assert agent.post("/v1/brief", json={"messages": "Hello", "namespace": namespace}).status_code == 403
    for named in ({"namespace": "globex"}, {"mark": mark}, {"messages": marked}):
        assert agent.post("/v1/feedback", json=COMPLAINT | named).status_code in (403, 422)
    assert quick.rules("pending", namespace="globex") == []


def test_a_token_for_one_user_speaks_for_no_other(quick, serve, client):
    quick.add("Use centimetres.", user="u1")
    quick.add("Use inches.", user="u2")
    agent = client(
        serve(quick, tokens=[{"name": "u1", "role": "agent", "secret": LIMITED, "user": "u1"}]), LIMITED
    )

    assert "centimetres" in agent.post("/v1/brief", json={"messages": "Size?"}).json()["notes"]
    assert agent.post("/v1/brief", json={"messages": "Size?", "user": "u2"}).status_code == 403


def test_a_reply_holds_no_other_users_words(quick, serve, client):
    told(quick, RULE, user="u1", task="My address is 9 Secret Lane.", feedback="Secret complaint.")
    agent = client(serve(quick, model=scripted(f"Rule: {RULE}")))

    learned = agent.post("/v1/feedback", json=COMPLAINT | {"user": "u2"})
    brief = agent.post("/v1/brief", json={"messages": "Returns?", "user": "u2"})

    assert [rule["text"] for rule in learned.json()["rules"]] == [RULE]
    assert "Secret" not in learned.text + brief.text


@pytest.mark.parametrize(
    ("path", "body", "says"),
    [
        ("brief", "{", "must be a JSON object"),
        ("brief", "[]", "must be a JSON object"),
        ("brief", {}, "`messages`: Field required."),
        ("brief", {"messages": "Hi", "userId": "u1"}, "`userId`: Extra inputs"),
        ("brief", {"messages": "Hi", "user": ""}, "A user's id"),
        ("brief", {"messages": "Hi", "user": True}, "`user`"),
        ("brief", {"messages": "Hi", "namespace": []}, "A namespace"),
        ("brief", {"messages": "Hi", "tools": "refund"}, "`tools`"),
        ("feedback", COMPLAINT | {"passed": "no"}, "`passed`"),
        ("feedback", COMPLAINT | {"mark": {"namespace": ["a"], "rules": []}}, "`mark.wordings`: Field"),
        ("feedback", COMPLAINT | {"messages": []}, "messages"),
        ("feedback", COMPLAINT | {"messages": ["Hi", "Hello"]}, "`messages`"),
    ],
)
def test_a_bad_body_is_told_what_is_wrong(quick, serve, client, path, body, says):
    agent = client(serve(quick, model=scripted(f"Rule: {RULE}")))
    content = body if isinstance(body, str) else json.dumps(body)

    reply = agent.post(f"/v1/{path}", content=content, headers={"Content-Type": "application/json"})

    assert reply.status_code == 422
    assert says in reply.json()["detail"]


def test_text_that_javascript_cut_in_the_middle_of_an_emoji_is_taken(quick, serve, client, closing):
    closing.enter_context(MockOpenAI(f"Rule: {RULE}"))  # Unlike a scripted model, the SDK encodes the prompt.
    agent = client(serve(quick, model="openai:any"))
    cut = [{"role": "user", "content": "Returns? \ud83d"}, CHAT[1]]

    for path, body in (
        ("brief", {"messages": "\ud83d"}),
        ("feedback", {"messages": cut, "comment": "No \ud83d"}),
    ):
        reply = agent.post(
            f"/v1/{path}", content=json.dumps(body), headers={"Content-Type": "application/json"}
        )
        assert reply.status_code == 200, reply.text


def test_without_a_model_feedback_says_what_is_missing(quick, serve, client):
    reply = client(serve(quick)).post("/v1/feedback", json=COMPLAINT)

    assert reply.status_code == 501
    assert "--model" in reply.json()["detail"]


@pytest.mark.parametrize(("model", "says"), [("openai:any", "OPENAI_API_KEY"), ("nobody:any", "nobody")])
def test_a_model_that_cannot_be_opened_is_the_servers_fault(quick, serve, client, monkeypatch, model, says):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)

    reply = client(serve(quick, model=model)).post("/v1/feedback", json=COMPLAINT)

    assert reply.status_code == 502
    assert says in reply.json()["detail"]


def test_feedback_that_the_model_failed_on_can_be_sent_again(quick, serve, client):
    agent = client(serve(quick, model=scripted(ModelError("The provider refused."), f"Rule: {RULE}")))

    assert agent.post("/v1/feedback", json=COMPLAINT).status_code == 502
    assert agent.post("/v1/feedback", json=COMPLAINT).json()["rules"][0]["text"] == RULE


def test_each_token_has_a_rate_limit_which_briefs_do_not_share(quick, serve, client, clock):
    model = scripted(f"Rule: {RULE}")
    url = serve(quick, model=model, limits={"per_minute": 3})
    agent = client(url)

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda number: agent.post("/v1/feedback", json=complaint(number)), range(6)))

    assert sorted(reply.status_code for reply in replies) == [200] * 3 + [429] * 3
    assert len(model.calls) == 3
    assert all(0 < int(reply.headers["Retry-After"]) <= 60 for reply in replies if reply.is_error)
    assert agent.post("/v1/brief", json={"messages": "Hi"}).status_code == 200
    assert client(url, REVIEWER).post("/v1/feedback", json=complaint(7)).status_code == 200
    clock.now += 61
    assert agent.post("/v1/feedback", json=complaint(8)).status_code == 200


@pytest.mark.parametrize(
    "cap",
    [{"daily_tokens": 30}, {"daily_dollars": 30, "prices": {"scripted": {"input": 1e6, "output": 1e6}}}],
)
def test_feedback_stops_at_the_spending_cap_until_the_next_day(quick, serve, client, clock, cap):
    model = scripted(f"Rule: {RULE}")
    agent = client(serve(quick, model=model, limits=cap))

    replies = [agent.post("/v1/feedback", json=complaint(number)) for number in range(3)]

    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert "spending cap" in replies[2].json()["detail"]
    assert len(model.calls) == 2
    clock.now += 24 * 3600
    assert agent.post("/v1/feedback", json=complaint(3)).status_code == 200


def test_when_the_store_is_down_health_says_so_and_agents_keep_their_last_rules(serve, client):
    store = FailingStore()
    memory = StoreMemory(store, embeddings=WORDS)
    memory.add("Answer in four sentences.")
    url = serve(memory)
    agent, anyone = client(url), client(url, None)
    before = agent.post("/v1/brief", json={"messages": "Hi"}).json()
    assert anyone.get("/health").status_code == 200

    store.is_down = True

    health = anyone.get("/health")
    assert (health.status_code, health.json()) == (503, {"detail": "The store does not answer."})
    assert agent.post("/v1/brief", json={"messages": "Hi"}).json() == before
    assert agent.post("/v1/brief", json={"messages": "Hi", "namespace": "unread"}).status_code == 503
