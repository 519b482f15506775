"""The code in the manual runs, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from reflexion_graph import create_reflexion
from reflexion_graph.evaluators import ExactMatch
from tests.mock_openai import MockOpenAI, calls_tool, prompt_of

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_on_a_page_runs(page, caplog):
    names = {"__name__": "__main__"}
    with MockOpenAI("Lima"):
        for number, code in enumerate(blocks(page, "python"), 1):
            exec(compile(code, f"{page.name}, block {number}", "exec"), names)

    assert "The memory failed" not in caplog.text


def pupil(request):
    """A model that quotes dollars, unless its prompt has the rule that the reflector wrote."""
    prompt = prompt_of(request)
    if not request.get("tools"):
        return "Rule: Quote every price in EUR."
    if "Kept for this user" in prompt:
        return "Noted."
    if "Remember that" in prompt:
        return calls_tool("remember", quote="Always quote prices in EUR.")
    return "About 60 EUR." if "Quote every price in EUR." in prompt else "About $70."


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any("Remember that" in code for code in blocks(page, "python")[:1])],
    ids=lambda page: page.name,
)
def test_what_the_first_example_tells_the_agent_holds_in_a_new_chat(page, capsys):
    with MockOpenAI(pupil) as server:
        exec(blocks(page, "python")[0], {})

    assert capsys.readouterr().out == "About 60 EUR.\n"
    assert "Remember that" not in server.prompts[-1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_on_a_page_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_diagram_is_the_graphs_own():
    drawn = (
        create_reflexion("openai:unopened", evaluator=ExactMatch())
        .get_graph()
        .draw_mermaid(with_styles=False)
    )

    assert blocks(CHECKOUT / "docs/loop.md", "mermaid") == [drawn.strip() + "\n"]
