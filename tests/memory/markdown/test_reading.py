from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reflexion_graph.memory import FormatError
from reflexion_graph.memory.markdown.blocks import Skipped
from reflexion_graph.memory.markdown.reading import read
from reflexion_graph.memory.markdown.syntax import END, START


def texts(document):
    return [entry.text for entry in read(document)[0]]


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (
            "## Never\n- Share the password.\n- Use emojis.",
            ["Never: Share the password.", "Never: Use emojis."],
        ),
        ("# Never\n- Share the password.", ["Never: Share the password."]),
        ("Never\n-----\n\nShare the password.", ["Never: Share the password."]),
        ("**Never**\n- Share the password.", ["Never: Share the password."]),
        ("NEVER\n\u2022\tShare the password.", ["NEVER: Share the password."]),
        ("**Never:**\n- Share it.\n\nSmile.", ["**Never:** Share it.", "Smile."]),
        ("Do none of the following.\n- Swear.", ["Do none of the following. Swear."]),
        ("We open at nine.\n- Smile.", ["We open at nine.", "Smile."]),
        ("# Shop handbook\n## General rules\n- Smile.", ["Smile."]),
        (
            "## Returns\n### Helmets\n- Within 9 days.\n### Shoes\n- Within 30 days.\n## Tone\n- Be brief.",
            ["Returns > Helmets: Within 9 days.", "Returns > Shoes: Within 30 days.", "Tone: Be brief."],
        ),
        ("If late:\n- Apologise.\n- Call back.", ["If late: Apologise.", "If late: Call back."]),
        (
            "Never:\n- Swear.\n* Shout.\n<!-- new -->\n- Lie.",
            ["Never: Swear.", "Never: Shout.", "Never: Lie."],
        ),
        ("Never:\n\nOn the phone:\n- Swear.", ["Never: On the phone: Swear."]),
        ("<important>Smile.</important>\n\n- Wave.", ["<important>Smile.</important>", "Wave."]),
        ("See https://example.com/a\n- Wave.", ["See https://example.com/a", "Wave."]),
        ("- Smile.\n- Test with:\n```\nmake\n```", ["Smile.", "Test with:\n```\nmake\n```"]),
        ("- Smile.\n- Never:\n1. Swear.\n2. Lie.", ["Smile.", "Never:\n1. Swear.\n2. Lie."]),
        ("Say this:\n\n> Back on Monday.", ["Say this: Back on Monday."]),
        (
            f"## Never\n- Swear.\n\n{START}\n## Learned rules\n\n- Smile.\n\n{END}\n- Shout.",
            ["Never: Swear.", "Smile.", "Never: Shout."],
        ),
    ],
)
def test_a_rule_carries_the_heading_or_lead_in_that_it_needs(document, expected):
    assert texts(document) == expected


@pytest.mark.parametrize(
    "document",
    [
        "To refund:\n1. Find the order.\n2. Ask.\n3. Pay.",
        "1. Build it.\n```sh\nmake\nmake test\n```\n2. Tag it.\n   ```sh\n   git tag v1\n   ```\n3. Push.",
        "Refund only if all of these hold:\n- The order is known.\n- It has arrived.",
        "We ship to:\n- Germany\n- Austria",
        "Refund if:\n- the order is known to us, and\n- the goods have come back.",
        "Build with:\n```make\nall:\n\tcc main.c\n\n\tstrip a.out\n```",
    ],
)
def test_what_only_makes_sense_together_is_one_rule(document):
    assert texts(document) == [document]


def test_a_note_between_steps_does_not_part_them():
    document = "1. Tag it.\n\n> Never force it.\n\n- Sign it.\n\n2. Push.\n\nTo undo:\n1. Revert."
    assert texts(document) == ["1. Tag it.\nNever force it.\n- Sign it.\n2. Push.", "To undo:\n1. Revert."]


def test_a_numbered_list_that_is_too_long_for_one_rule_keeps_its_numbers():
    items = [f"{n}. Item {n} {'is long ' * 10}enough." for n in range(1, 201)]
    assert texts("\n".join(items)) == items


def test_items_are_read_as_people_write_them():
    document = "* Use `pnpm`,\r\n  never `npm`.\r\n+ [x] Count in cents.\r\n"
    document += "-\r\n-\u00a0Returns\r\n  - Shoes\r\n    - 30 days"
    assert texts(document) == ["Use `pnpm`, never `npm`.", "Count in cents.", "Returns\n- Shoes\n  - 30 days"]


def test_a_first_item_with_dashes_is_no_front_matter():
    assert texts("- `--force` is banned.\n- Smile.\n") == ["`--force` is banned.", "Smile."]


@pytest.mark.parametrize(
    "lines",
    [
        ["Quote prices in EUR.", "Never use emojis."],
        ["Quote prices in EUR", "Never use emojis.", "Sign as Ada."],
        ["Quote prices in EUR.", "Never use emojis"],
        ["Quote prices in EUR", "Never use emojis"],
        ["quote prices in EUR", "never use emojis"],
        ["Say how long a refund takes whenever a customer sends a parcel back", "Smile.", "Be brief."],
        ["用欧元报价。", "不要使用表情符号"],
    ],
)
def test_a_plain_file_has_a_rule_on_each_line(lines):
    assert texts("\n".join(lines) + "\n") == lines


def test_a_line_of_a_plain_file_keeps_its_number_and_settings():
    entries, _ = read('\nSmile\nBe brief. <!-- reflexion: {"pinned": true} -->\n')
    found = [(entry.line, entry.settings, entry.exported) for entry in entries]
    assert found == [(2, {}, False), (3, {"pinned": True}, False)]


@pytest.mark.parametrize(
    "document",
    [
        "Refund any parcel\nthat is late.\nThis does not hold abroad.",
        "Quote prices in\nEUR.",
        "If a parcel is late:\nApologise.\nOffer a refund.",
        "When a parcel is more than nine days late, tell the customer to call\nAcme Support.",
        "Smile <!-- Not for now\nGive refunds -->",
    ],
)
def test_a_plain_file_whose_lines_run_on_is_one_rule(document):
    assert len(texts(document)) == 1


def test_each_row_of_a_table_names_its_columns():
    table = "## Prices\n| Service | EUR |\n|---|---|\n| Tune-up | 69 |\n| Check | |\n| Wash | 5 | or 9 |"
    assert texts(table) == [
        "Prices: Service: Tune-up; EUR: 69",
        "Prices: Service: Check",
        "Prices: | Wash | 5 | or 9 |",
    ]


def test_all_that_is_not_imported_is_listed():
    entries, skipped = read(
        "---\nname: shop\n---\n"
        "![logo](logo.png)\n\n"
        "- [Returns](#returns)\n"
        "- Within ~~14~~ 9 days. <!-- ask legal -->\n"
        "- <del>Opened boxes are fine.</del>\n"
        "- Keep `~~this~~` and `<!-- that -->` in ~/bin.\n"
        "## To do\n"
    )
    assert [entry.text for entry in entries] == [
        "Within 9 days.",
        "Keep `~~this~~` and `<!-- that -->` in ~/bin.",
    ]
    assert skipped == [
        Skipped(1, "---\nname: shop\n---", "front matter"),
        Skipped(4, "![logo](logo.png)", "only a picture, a tag or a link within the file"),
        Skipped(6, "- [Returns](#returns)", "only a picture, a tag or a link within the file"),
        Skipped(7, "~~14~~", "struck out"),
        Skipped(7, "<!-- ask legal -->", "a comment"),
        Skipped(8, "<del>Opened boxes are fine.</del>", "struck out"),
        Skipped(10, "## To do", "no rule is under it"),
    ]


@pytest.mark.parametrize(
    "document",
    [
        "## ~~Gloves~~\n- Within 60 days.\n### Wool\n- Within 60 days.\n## Notes\n- Smile.",
        "~~Gloves:~~\n- Within 60 days.\n\nSmile.",
        "- ~~Gloves~~\n  - Within 60 days.\n- Smile.",
        "| Item | Within |\n|-|-|\n| ~~Gloves~~ | 60 days |\n\nSmile.",
        "<!--\n- Gloves: 60 days.\n-->\n- Smile.",
    ],
)
def test_what_depends_on_struck_out_text_is_skipped_with_it(document):
    entries, skipped = read(document)
    assert [entry.text for entry in entries] == ["Smile."]
    assert any("60 days" in part.text for part in skipped)


def test_a_comment_gives_a_rule_its_settings():
    comment = (
        '<!-- reflexion: {"tools": ["shell"], "starts": "2027-01-01", "expires": "2027-02-01T12:00Z"} -->'
    )
    first, second = read(f"- No pushes. {comment}\n- Smile.")[0]
    assert first.settings == {
        "tools": ("shell",),
        "starts": date(2027, 1, 1),
        "expires": datetime(2027, 2, 1, 12, tzinfo=UTC),
    }
    assert (first.text, second.settings) == ("No pushes.", {})


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ("x" * 10_001, "more than 10,000 characters"),
        ('A. <!-- reflexion: {"pined": true} -->', "pined"),
        ('A. <!-- reflexion: {"expires": "31.1.27"} -->', "expires"),
        ("A. <!-- reflexion: pinned -->", "JSON"),
        ("- " * 30 + "Deep.", "nested too deeply"),
    ],
    ids=["long", "unknown setting", "bad day", "not JSON", "deep"],
)
def test_a_bad_item_is_refused_with_its_line(item, cause):
    with pytest.raises(FormatError, match=f"Line 2 .*{cause}"):
        read(f"- Fine.\n- {item}")


BLOCKS = [
    "# W",
    "## W",
    "**W**",
    "W:",
    "W.",
    "W",
    "- W",
    "- W:",
    "  - W",
    "1. W",
    "2. W",
    "> W",
    "    W",
    "---",
    "",
]
BLOCKS += [
    "```\nW\n```",
    "| W | W |\n|-|-|\n| W | W |",
    "~~W~~",
    "## ~~W~~",
    "- ~~W~~",
    "<!-- W -->",
    "<div>W",
]


@given(st.lists(st.sampled_from(BLOCKS), max_size=12), st.sampled_from(["\n", "\n\n"]))
def test_every_word_is_imported_or_listed(blocks, gap):
    first, *others = gap.join(blocks).split("W")
    document = first + "".join(f"Word{number}x{rest}" for number, rest in enumerate(others))
    entries, skipped = read(document)

    kept = " ".join(part.text for part in (*entries, *skipped))
    assert [number for number in range(len(others)) if f"Word{number}x" not in kept] == []


def test_a_struck_out_heading_above_our_section_does_not_make_its_rules_look_typed():
    [entry], _ = read(f"## ~~Old~~\n\n{START}\n## Learned rules\n\n- Smile.\n\n{END}\n")
    assert (entry.text, entry.exported) == ("Smile.", True)
