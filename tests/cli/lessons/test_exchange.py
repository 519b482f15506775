import json
from pathlib import Path

import pytest

from tests.cli.lessons.running import HELMETS, OLD_HELMETS, PARKING, REPAIRS, lessons, rule_texts
from tests.memory.parts import rescue, told

RULES = ["Grüße kosten 5 €.", "Offer a café voucher."]


def test_export_pipes_into_import(memory):
    rescue(memory)
    lessons("import", "-", "--memory", "copy", stdin=lessons("export").stdout_bytes)
    lessons("export", "copy.jsonl", "--memory", "copy")

    assert Path("copy.jsonl").read_bytes() == lessons("export").stdout_bytes
    assert len(rule_texts("--memory", "copy")) == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rules.txt", "".join(f"- {rule}\r\n" for rule in RULES)),
        ("rules.txt", "\r\n".join(RULES)),
        ("rules.json", json.dumps(RULES, ensure_ascii=False)),
        ("rules", json.dumps([{"text": rule} for rule in RULES], ensure_ascii=False, indent=2)),
        ("rules.csv", "\r\n".join(["Text", *RULES])),
    ],
    ids=["list", "lines", "texts", "objects", "table"],
)
def test_rules_are_read_as_people_save_them(memory, name, content, encoding):
    Path(name).write_bytes(content.encode(encoding))
    lessons("import", name)

    assert rule_texts() == RULES


def test_the_manuals_rules_txt_comes_back(memory):
    memory.add(HELMETS)
    memory.add(PARKING, pinned=True)
    Path("rules.txt").write_bytes(lessons("export", "--markdown").stdout_bytes)
    lessons("import", "rules.txt", "--namespace", "copy")

    copied = memory.rules(namespace="copy")
    assert [(rule.text, rule.pinned) for rule in copied] == [(PARKING, True), (HELMETS, False)]


def test_a_dry_run_prints_the_difference_that_a_sync_then_makes():
    Path("shop.md").write_text(f"- {OLD_HELMETS}\n- {PARKING}\n- Smile.\n")
    lessons("import", "shop.md")
    Path("shop.md").write_text(f"- {HELMETS}\n- ~~{PARKING}~~\n- Smile.\n- {REPAIRS}\n")
    planned = lessons("import", "shop.md", "--sync", "--dry-run")

    assert planned.stdout.splitlines() == [
        f"- {PARKING}",
        f"- {OLD_HELMETS}",
        f"+ {HELMETS}",
        f"+ {REPAIRS}",
        f"Skipped line 2 (struck out): ~~{PARKING}~~",
    ]
    assert planned.stderr == "Would import 1 new rule, 1 changed, 1 removed, 1 unchanged, 1 skipped.\n"
    assert rule_texts() == [OLD_HELMETS, PARKING, "Smile."]

    done = lessons("import", "shop.md", "--sync", "--batch", "v2")
    assert done.stdout == planned.stdout
    assert done.stderr.endswith("To take it back: reflexion lessons undo v2\n")
    assert rule_texts() == ["Smile.", HELMETS, REPAIRS]


@pytest.mark.parametrize("name", ["AGENTS.md", ".cursorrules", ".windsurfrules"])
def test_a_coding_agents_file_keeps_its_text_and_gets_no_customers_words(memory, name):
    memory.approve(told(memory, HELMETS, task="I am Zoe.").id)
    Path(name).write_text("Use pnpm.\n")
    lessons("export", name)

    written = Path(name).read_text()
    assert written.startswith("Use pnpm.\n")
    assert f"- {HELMETS}\n" in written
    assert "Zoe" not in written
    assert "Namespaces here: 'default'" in lessons("export", name, "--namespace", "typo", status=2).stderr


def test_an_export_replaces_no_file_of_another_kind(memory):
    memory.add(HELMETS)
    Path("prompt.txt").write_text("Mine.")

    assert "not an export" in lessons("export", "prompt.txt", status=2).stderr
    assert Path("prompt.txt").read_text() == "Mine."


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        (["import", "absent.jsonl"], "", "absent.jsonl"),
        (["import", "-"], '{"text": "Fine."}\n{}', "line 2: it has no `text`"),
        (["import", "-"], f"- Fine.\n- {'x' * 10_001}\n", "Line 2"),
        (["import", "-", "--sync"], "- Fine.", "with a name"),
        (["import", "-", "--dry-run"], '["Fine."]', "for a handbook"),
        (["export", "absent/out.jsonl"], "", "absent/out.jsonl"),
    ],
    ids=["absent", "no text", "long", "nameless", "dry JSON", "no folder"],
)
def test_a_bad_file_names_the_cause_and_stores_nothing(arguments, stdin, cause):
    assert cause in lessons(*arguments, stdin=stdin, status=2).stderr
    assert rule_texts() == []
