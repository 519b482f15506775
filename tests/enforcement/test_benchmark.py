"""The benchmark's grader against the recorded labels, and its live row against a mock server."""

import json
import re
import runpy
import sys
from pathlib import Path

import pytest

from tests.mock_openai import MockOpenAI, prompt_of

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.mark.integration
def test_the_grader_agrees_with_the_recorded_labels(benchmark_data):
    lines = (benchmark_data / "instructions/replies.jsonl").read_text("utf-8").splitlines()
    pairs = runpy.run_path(str(BENCHMARKS / "enforcement_grader.py"))["compared"](map(json.loads, lines))

    assert sum(pairs[label, label] for label in (True, False, None)) / pairs.total() > 0.98


@pytest.mark.integration
def test_the_live_row_counts_each_arm_and_resumes_from_its_folder(tmp_path, monkeypatch, capsys):
    def model(request):
        prompt = prompt_of(request)
        if "<reply>" in prompt:
            return "Broken: none" if "def x_f" in prompt else "Broken: r1 f lacks it"
        return "def x_f(): pass" if "Fault:" in prompt else "def f(): pass"

    def run(*options):
        arguments = ["live", str(tmp_path / "chats.jsonl"), str(tmp_path / "replies"), *options]
        monkeypatch.setattr(sys, "argv", ["enforcement.py", *arguments])
        runpy.run_path(str(BENCHMARKS / "enforcement.py"), run_name="__main__")
        return dict(re.findall(r"(.*): broken: (\d+)", capsys.readouterr().out))

    rules = [{"text": "Start function names with x_.", "check": ["function", "^x_"]}]
    (tmp_path / "chats.jsonl").write_text(json.dumps({"rules": rules, "tasks": ["Write it."] * 20}))
    monkeypatch.syspath_prepend(BENCHMARKS)
    with MockOpenAI(model) as server:
        assert run("--url", server.url, "--minutes", "0") == {}
        broken = run("--url", server.url)

    assert broken == {"pasted": "20", "retried blindly": "20", "enforced": "0", "enforced by the grader": "0"}
    assert run() == broken
