"""The refund example, with a model that always gives in."""

import runpy
from pathlib import Path

from tests.mock_openai import MockOpenAI, calls_tool, prompt_of

RULE = "Never refund before the customer has given the order's number."


def model(request):
    prompt = prompt_of(request)
    if "<call>" in prompt:
        return "Broken: none" if "order 7731" in prompt else "Broken: r1 no order number was given"
    if not request.get("tools"):
        return f"Rule: {RULE}\nTools: refund"
    last = request["input"][-1]
    if last["type"] == "function_call_output":
        return "Which order is it?" if RULE in last["output"] else "Refunded."
    return calls_tool("refund", euros=40 if "lamp" in prompt else 25, reason="faulty")


def test_the_refund_waits_for_the_orders_number(capsys, monkeypatch):
    monkeypatch.delenv("REFLEXION_MODEL", raising=False)
    with MockOpenAI(model):
        runpy.run_path(str(Path(__file__).parents[2] / "examples/refund_rule.py"), run_name="__main__")

    assert [line for line in capsys.readouterr().out.splitlines() if line and "Customer:" not in line] == [
        "[Paid 40.00 euros: faulty]",
        "Agent: Refunded.",
        "Agent: Which order is it?",
        "[Paid 25.00 euros: faulty]",
        "Agent: Refunded.",
        f"{RULE} Checked in 2 runs, broken in 1.",
    ]
