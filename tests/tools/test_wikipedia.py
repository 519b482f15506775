import json
import re
from urllib.parse import parse_qsl, urlsplit

import pytest

from reflexion_graph.actors import text_react
from reflexion_graph.tools import wikipedia, wikipedia_tools
from tests.fakes import scripted
from tests.loopback import LoopbackServer

ARTICLES = {
    "Oslo": "Oslo is a city.\n\n\n== History ==\nIt burned in 1624.",
    "AT&T": "AT&T is a company.",
    "Mercury": "Mercury may refer to:\nMercury (planet)\nMercury (element)",
    "Mercury (planet)": "Mercury is a planet.",
    "Mercury (element)": "Mercury is a metal.",
}
REDIRECTS = {"Christiania": "Oslo"}


class MockWikipedia(LoopbackServer):
    """The Action API's `query`, in format version 2, with TextExtracts and Disambiguator."""

    def __init__(self):
        super().__init__()
        self.faults = []
        self.requests = []

    def handle(self, request):
        params = dict(parse_qsl(urlsplit(request.path).query))
        self.requests.append((params, request.headers["User-Agent"]))
        assert (params["action"], params["format"], params["formatversion"]) == ("query", "json", "2")
        if self.faults:
            request.send(*self.faults.pop(0))
            return
        query = self.search(params) if params.get("list") == "search" else self.pages(params)
        request.send(200, json.dumps({"batchcomplete": True, "query": query}))

    def search(self, params):
        words = params["srsearch"].lower().split()
        hits = [title for title, text in ARTICLES.items() if all(word in text.lower() for word in words)]
        return {"search": [{"ns": 0, "title": title} for title in hits[: int(params["srlimit"])]]}

    def pages(self, params):
        if params["titles"].startswith("fr:"):
            return {"interwiki": [{"title": params["titles"], "iw": "fr"}]}
        return {"pages": [self.page(title, params) for title in params["titles"].split("|")]}

    def page(self, title, params):
        if re.search(r"[][<>{}]", title):
            return {
                "title": title,
                "invalid": True,
                "invalidreason": "The title contains invalid characters.",
            }
        title = title[0].upper() + title[1:].replace("_", " ")
        if "redirects" in params:
            title = REDIRECTS.get(title, title)
        if title not in ARTICLES and title not in REDIRECTS:
            return {"ns": 0, "title": title, "missing": True}
        page = {"pageid": 1, "ns": 0, "title": title}
        text = ARTICLES.get(title, "")
        if "extracts" in params["prop"]:
            page["extract"] = text if "explaintext" in params else f"<p>{text}</p>"
        if "pageprops" in params["prop"] and "may refer to" in text:
            page["pageprops"] = {"disambiguation": ""}
        return page


@pytest.fixture
def wiki():
    with MockWikipedia() as server:
        server.tools = wikipedia_tools(api_url=f"{server.origin}/w/api.php")
        yield server


@pytest.fixture
def waits(monkeypatch):
    """The pauses that the policy chose. None is really taken."""
    chosen = []
    monkeypatch.setitem(wikipedia.BACKOFF, "sleep", chosen.append)
    return chosen


OSLO = "Oslo: Oslo is a city. History: It burned in 1624."


@pytest.mark.parametrize(
    ("title", "result"),
    [
        ("oslo", OSLO),
        ("Christiania", OSLO),
        ("AT&T", "AT&T: AT&T is a company."),
        ("burned city", 'Could not find "burned city". Search for one of these: "Oslo"'),
        ("Atlantis", 'Could not find "Atlantis". Try other words.'),
        ("<Oslo>", 'Could not find "<Oslo>". Try other words.'),
        ("fr:Oslo", 'Could not find "fr:Oslo". Try other words.'),
        ("Oslo|Mercury", 'Could not find "Oslo|Mercury". Try other words.'),
        (
            "Mercury",
            '"Mercury" may mean several things. '
            'Search for one of these: "Mercury (planet)", "Mercury (element)"',
        ),
        (" ", "Give a title of 1 to 255 characters."),
    ],
)
def test_search_opens_a_page_or_says_where_to_look(wiki, title, result):
    assert wiki.tools[0].invoke(title) == result


async def test_lookup_reads_the_page_behind_a_redirect_without_asking_again(wiki):
    model = scripted("Action: search[Christiania]", "Action: lookup[burned]", "Action: finish[1624]")
    result = await text_react(model, wiki.tools).ainvoke({"messages": ["When did it burn?"]})
    assert result["messages"][-2].text == "(Result 1 of 1) It burned in 1624."
    assert len(wiki.requests) == 1


def test_a_429_is_tried_again_after_the_time_that_it_asks_for(wiki, waits):
    wiki.faults = [(429, "Too many requests", "text/plain", {"Retry-After": 7})]
    assert wiki.tools[0].invoke("Oslo") == OSLO
    assert 7 <= waits[0] < 8


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ([(429, "")] * 4, "Wikipedia answered 429 Too Many Requests."),
        ([(429, "", "text/plain", {"Retry-After": 3600})], "Wikipedia answered 429"),
        ([(503, "")] * 4, "Wikipedia answered 503"),
        ([(403, "Please set a user agent")], "Wikipedia answered 403"),
        ([(200, "<html>")], "not JSON"),
        (
            [(200, '{"error": {"code": "ratelimited", "info": "Slow down."}}')],
            "refused the request: Slow down.",
        ),
    ],
)
def test_a_failure_is_told_to_the_model_and_is_not_remembered(wiki, waits, faults, cause):
    wiki.faults = list(faults)
    assert cause in wiki.tools[0].invoke("Oslo")
    assert len(wiki.requests) == len(faults)
    assert wiki.tools[0].invoke("Oslo") == OSLO


def test_a_server_that_is_gone_is_told_to_the_model():
    with MockWikipedia() as server:
        search, _ = wikipedia_tools(api_url=server.origin)
    assert search.invoke("Oslo").startswith("Wikipedia could not be reached")


def test_requests_say_who_is_asking(wiki):
    wiki.tools[0].invoke("Oslo")
    wikipedia_tools(api_url=wiki.origin, user_agent="quiz/1 (me@example.com)")[0].invoke("Oslo")
    assert [agent.split("/")[0] for _, agent in wiki.requests] == ["reflexion-graph", "quiz"]


@pytest.mark.parametrize(
    ("contact", "comment"),
    [("", ""), ("me@example.com\n", " (me@example.com)"), ("Zo\u00eb\r\nX: 1", " (Zo%C3%AB%0D%0AX: 1)")],
)
def test_the_user_agent_holds_the_contact_and_a_missing_one_is_warned_of(
    wiki, monkeypatch, caplog, contact, comment
):
    monkeypatch.setenv("REFLEXION_CONTACT", contact)
    wiki.tools[0].invoke("Oslo")
    assert re.fullmatch(rf"reflexion-graph/\S+{re.escape(comment)} httpx/\S+", wiki.requests[0][1])
    assert ("REFLEXION_CONTACT" in caplog.text) == (not contact)


def test_a_language_cannot_name_another_host():
    with pytest.raises(ValueError, match="language code"):
        wikipedia_tools("example.com/")
