"""The page in Chromium."""

import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from reflexion_graph.memory import ChromaMemory, ProposedRule
from tests.fakes import scripted
from tests.memory.parts import WORDS, late, states, told
from tests.serve.parts import LIMITED, REVIEWER, serving

pytestmark = pytest.mark.integration

CHECKOUT = Path(__file__).parents[2]
MARKUP = '</textarea>"><script>document.title="ran"</script><img src=x onerror="alert(1)">{{7*7}}'
SECTIONS = ("Review", "Questions", "Rules", "Preview", "Handbook", "Users")
UNNAMED_CONTROLS = """() => [...document.querySelectorAll("input:not([type=hidden]), select, textarea")]
    .filter((each) => !each.labels.length && !each.ariaLabel).map((each) => each.outerHTML)"""


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)  # On a busy machine, a page may take more than the usual 5 seconds.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, closing):
    """It fails the test on a script's error, or on anything that the content security policy had to block.

    It asks for `closing` so that it is closed before the servers are.
    """
    page, complaints = browser.new_page(), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    yield page
    page.close()
    assert [each for each in complaints if "status of 401" not in each] == []


@pytest.fixture
def folder(tmp_path):
    return ChromaMemory(tmp_path / "memory", embeddings=WORDS)


def sign_in(page, link):
    page.goto(link)
    expect(page.get_by_role("heading", name="Review", exact=True)).to_be_visible()


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def click(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click()


def test_the_link_signs_in_without_sending_the_token_in_an_address(page, folder, serve):
    url, fetched = serve(folder), []
    page.on("request", lambda request: fetched.append(request.url + request.headers.get("referer", "")))

    sign_in(page, f"{url}/#token={REVIEWER}")

    assert page.url == f"{url}/"
    assert all(each.startswith(url) and REVIEWER not in each for each in fetched)


def test_a_queue_is_worked_through_by_keyboard(page, folder, serve):
    for text in ("Alpha.", "Beta.", "Gamma.", "Delta."):
        told(folder, text)
    sign_in(page, f"{serve(folder)}/#token={REVIEWER}")

    page.keyboard.type("jj")
    press(page, "a")
    expect(page.get_by_role("status").last).to_contain_text("Approved 1 rule.")
    press(page, "r")
    assert states(folder) == {
        "Alpha.": "pending",
        "Beta.": "promoted",
        "Gamma.": "rejected",
        "Delta.": "pending",
    }
    press(page, "u")
    page.keyboard.type("je")
    expect(page.get_by_label("Your wording").first).to_be_focused()
    page.keyboard.press("Control+a")
    page.keyboard.type("Are jars rare?")
    press(page, "Control+Enter")

    assert [rule.text for rule in folder.rules()] == ["Are jars rare?", "Beta."]
    assert [rule.text for rule in folder.rules("pending")] == ["Gamma.", "Delta."]


def test_by_mouse_in_bulk_and_a_draft_outlives_an_action_on_another_entry(page, folder, serve):
    for text in ("Alpha.", "Beta.", "Gamma."):
        told(folder, text)
    sign_in(page, f"{serve(folder)}/#token={REVIEWER}")
    gamma = page.get_by_role("article", name="Gamma.")

    gamma.get_by_text("Edit", exact=True).click()
    gamma.get_by_label("Your wording").fill("Half a thought")
    with page.expect_navigation():
        page.get_by_role("article", name="Alpha.").get_by_role("button", name="Reject").dblclick()
    expect(gamma.get_by_label("Your wording")).to_have_value("Half a thought")
    page.get_by_label("Select all").check()
    expect(page.get_by_text("2 selected")).to_be_visible()
    click(page, "Approve selected")

    assert states(folder) == {"Alpha.": "rejected", "Beta.": "promoted", "Gamma.": "promoted"}


def test_every_screen_keeps_a_strangers_text_as_text_fits_a_phone_and_names_its_controls(page, folder, serve):
    said = {
        "task": MARKUP + "x" * 200,
        "reply": MARKUP,
        "feedback": MARKUP,
        "user": MARKUP,
        "namespace": MARKUP,
    }
    old = folder.add(f"Old {MARKUP}", tools=[MARKUP], by=MARKUP, file=MARKUP, namespace=MARKUP)
    told(folder, ProposedRule(f"New {MARKUP}", old, forbid="<b>x"), **said)
    told(folder, ProposedRule(f"Rival {MARKUP}", old), **said)
    folder.record(late(task=MARKUP, reply=MARKUP, question=True, trusted=False))
    url = serve(
        folder, model=scripted(MARKUP), tokens=[{"name": MARKUP, "role": "review", "secret": LIMITED}]
    )
    page.set_viewport_size({"width": 360, "height": 700})
    sign_in(page, f"{url}/#token={LIMITED}")

    def check():
        expect(page.locator("main")).to_contain_text('<script>document.title="ran"</script>')
        assert page.locator("main script, main img").count() == 0
        assert page.title().endswith("Reflexion")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.evaluate(UNNAMED_CONTROLS) == []

    check()
    click(page, "Try it")
    check()
    for section in SECTIONS[1:]:
        click(page, section, "link")
        check()
    page.get_by_label("The user's id").fill(MARKUP)
    click(page, "Look up")
    check()
    click(page, "Rules", "link")
    click(page, "Old </textarea>", "link")
    check()
    expect(page.get_by_label("Wording")).to_have_value(f"Old {MARKUP}")
    click(page, "Preview", "link")
    page.get_by_label("Message").fill(MARKUP)
    page.get_by_label("Rulebook").select_option(MARKUP)
    click(page, "Show what the agent sees")
    check()
    click(page, "Handbook", "link")
    file = {"name": "<b>.md", "mimeType": "text/markdown", "buffer": f"- Write `{MARKUP}` as it is.".encode()}
    page.get_by_label("File Markdown").set_input_files(file)
    click(page, "See the difference")
    check()


def test_the_readmes_command_serves_every_screen_from_a_wheel(page, tmp_path):
    subprocess.run(["uv", "build", "-q", "--wheel", "--out-dir", tmp_path, CHECKOUT], check=True)
    [wheel] = tmp_path.glob("*.whl")
    subprocess.run(["uv", "pip", "install", "-q", "--no-deps", "--target", "site", wheel], check=True)
    # A mark on the installed copy shows that it is the one being served, and not the checkout.
    with (tmp_path / "site/reflexion_graph/serve/page/static/page.css").open("a") as styles:
        styles.write(":root { --from: wheel; }")

    with serving("--sample", PYTHONPATH=str(tmp_path / "site")) as (_, link):
        sign_in(page, link)
        assert page.evaluate("getComputedStyle(document.body).getPropertyValue('--from')") == "wheel"
        expect(page.get_by_role("article")).to_have_count(5)
        click(page, "Approve")
        for section in SECTIONS:
            click(page, section, "link")
            expect(page.locator("main")).to_contain_text("Sample data")
        click(page, "Rules", "link")
        click(page, "within 60 days", "link")
        expect(page.get_by_text("Approved by reviewer")).to_be_visible()
        page.close()

    def files_in(root):
        folder = root / "reflexion_graph/serve"
        return {path.relative_to(folder) for path in folder.rglob("*.*") if path.suffix != ".pyc"}

    assert files_in(tmp_path / "site") == files_in(CHECKOUT)
