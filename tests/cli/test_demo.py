import random
import re

import pytest
from click.testing import CliRunner

from reflexion_graph.cli import main
from reflexion_graph.models import local
from tests.fakes import ScriptedModel, scripted


def pupil(messages):
    prompt = messages[-1].text
    fact = re.search(r"Refunded orders have (status = '\w+')", messages[0].text)
    if len(messages) == 1:
        return f"Rule: {fact[0]}"
    column = "COUNT(*)" if "counts" in prompt else "id"
    return f"```sql\nSELECT {column} FROM orders WHERE {fact[1] if fact else 'status = 1'};\n```"


def demo(monkeypatch, model):
    monkeypatch.setattr(local, "open_local", lambda name: model)
    return CliRunner().invoke(main, ["demo"])


def test_the_second_task_passes_on_the_rule_from_the_first(monkeypatch, tmp_path):
    result = demo(monkeypatch, ScriptedModel(script=pupil))

    titles = re.findall(r"^(Failed|It writes a rule|Recalled|Passed)", result.stderr, re.MULTILINE)
    assert titles == ["Failed", "It writes a rule", "Recalled", "Passed"]
    assert result.exit_code == 0
    assert not list(tmp_path.iterdir())


def test_a_model_that_does_not_learn_is_reported_and_can_write_no_file(monkeypatch, tmp_path):
    result = demo(monkeypatch, scripted("ATTACH 'made.db' AS made"))

    assert (result.exit_code, "did not learn" in result.stdout) == (1, True)
    assert not list(tmp_path.iterdir())


@pytest.mark.integration
def test_the_real_model_fails_is_told_and_passes():
    random.seed(0)
    result = CliRunner().invoke(main, ["demo"])

    assert re.findall(r"^(Failed|Passed)", result.stderr, re.MULTILINE) == ["Failed", "Passed"], result.output
