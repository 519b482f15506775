import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reflexion_graph.memory import FormatError
from reflexion_graph.memory.markdown.reading import read
from reflexion_graph.memory.markdown.syntax import END, LARGEST_FILE, START
from reflexion_graph.memory.markdown.writing import Section, as_item

FILE = Path("AGENTS.md")
PIECES = [
    START,
    END,
    *"\n \r\\`#>-*_[]:<1.)x!\t\u2028",
    "```",
    "<!--",
    "-->",
    "--",
    "<div>",
    "[ ] ",
    "[a]: b",
    "~~",
    "<s>",
    "</s>",
    "|",
    "\u2022",
    "\n- ",
    "\n  ",
    "[a](#b)",
]
RULES = st.lists(st.lists(st.sampled_from(PIECES), min_size=1).map("".join).filter(str.strip), min_size=1)


def items(text):
    return [entry.text for entry in read(text)[0]]


def as_list(rules):
    return "".join(as_item(rule, {}) for rule in rules)


def write_section(path, rules):
    section = Section(path)
    section.write(dict.fromkeys(section.items, ""), [as_item(rule, {}) for rule in rules])


@given(RULES, st.sampled_from([{}, {"pinned": True}, {"forbid": "--> `x` <!--"}]))
def test_any_rules_come_back_with_their_words_and_settings(rules, settings):
    entries, skipped = read("".join(as_item(rule, settings) for rule in rules))

    assert [entry.text.split() for entry in entries] == [rule.split() for rule in rules]
    assert all(entry.settings == settings for entry in entries)
    assert skipped == []


def test_steps_and_code_keep_their_lines():
    rule = "To build:\n1. Run:\n   ```make\n   all:\n   \tcc main.c\n   ```\n2. Push."
    assert items(as_list([rule])) == [rule]


@given(RULES)
def test_no_rule_can_leave_the_section(rules):
    empty = f"Before\n\n{START}\n{END}\n\nAfter\n"
    FILE.write_text(empty)

    write_section(FILE, rules)
    assert FILE.read_text("utf-8").count("<!--") == 2
    write_section(FILE, [])
    assert FILE.read_text() == empty


def test_ordinary_rules_are_written_unescaped():
    assert as_list(["`status = 'A'` means total < limit.", "14 days", "\x1b[31mred"]) == (
        "- `status = 'A'` means total < limit.\n- 14 days\n- [31mred\n"
    )


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_section_changes(newline, bom):
    def saved(text):
        return (bom + text.replace("\n", newline)).encode()

    section = f"{START}\n## Learned rules\n\n- {{}}\n\n{END}\n"
    FILE.write_bytes(saved("# Café\n- mine  "))
    FILE.chmod(0o640)

    write_section(FILE, ["Old."])
    FILE.write_bytes(FILE.read_bytes() + b"Added later")
    write_section(FILE, ["New."])

    assert FILE.read_bytes() == saved(f"# Café\n- mine  \n\n{section.format('New.')}Added later")
    assert FILE.stat().st_mode & 0o777 == 0o640


def test_a_link_stays_a_link():
    Path("CLAUDE.md").symlink_to(FILE)
    write_section(Path("CLAUDE.md"), ["One."])

    assert Path("CLAUDE.md").is_symlink()
    assert items(FILE.read_text()) == ["One."]


def test_markers_in_a_code_block_are_not_ours():
    quoted = f"```\n{START}\n{END}\n```\n"
    FILE.write_text(quoted)
    write_section(FILE, ["One."])

    assert FILE.read_text().startswith(f"{quoted}\n{START}\n## Learned rules")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"{START}\nMy notes\n".encode(), r"markers \(line 1\)"),
        (f"{END}\n{START}\n".encode(), r"markers \(line 1, 2\)"),
        (f"{START}\n{END}\n".encode() * 2, r"markers \(line 1, 2, 3, 4\)"),
        (b"```\nopen", "inside a code block"),
        ("\nCafé".encode("latin-1"), "Line 2 of AGENTS.md is not UTF-8"),
        (b"x" * (LARGEST_FILE + 1), "at most 2 MB"),
    ],
    ids=["no end", "reversed", "twice", "open fence", "latin-1", "large"],
)
def test_a_doubtful_file_is_left_alone(content, cause):
    FILE.write_bytes(content)
    with pytest.raises(FormatError, match=cause):
        write_section(FILE, ["One."])

    assert FILE.read_bytes() == content


def test_a_failed_write_leaves_the_old_file(monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    FILE.write_text("Mine\n")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"AGENTS\.md"):
        write_section(FILE, ["One."])

    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("AGENTS.md", "Mine\n")]
