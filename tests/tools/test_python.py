import pytest

from reflexion_graph.tools import python_tool
from reflexion_graph.tools.sandbox import Sandbox


@pytest.mark.parametrize(
    ("code", "output"),
    [
        ("print(6 * 7)", "42"),
        ("x = 'a'\nx * 2", "'aa'"),
        ("if __name__ == '__main__':\n    print('ran')", "ran"),
        ("import threading\nthreading.Timer(0.05, print, ['late']).start()", "late"),
        ("x = 1", "The script printed nothing, and exited with status 0."),
        ("print('a')\n1 / 0", "a\nsolution.py, line 2: 1 / 0\nZeroDivisionError: division by zero"),
    ],
)
async def test_it_returns_what_the_script_printed(code, output):
    assert python_tool().invoke({"code": code}) == await python_tool().ainvoke({"code": code}) == output


def test_a_timeout_is_a_result():
    assert python_tool(timeout=0.2).invoke({"code": "while True: pass"}) == "Timed out after 0.2 s."


def test_it_is_confined(tmp_path):
    (tmp_path / "notes").write_text("private")
    assert "PermissionError" in python_tool().invoke({"code": f"open('{tmp_path}/notes').read()"})


def test_long_output_is_shortened():
    assert len(python_tool().invoke({"code": "print('x' * 10**6)"})) <= 8000


def test_a_model_is_asked_for_the_code_alone():
    assert list(python_tool().args) == ["code"]


def test_it_counts_as_read_only_unless_it_can_reach_outside():
    sandboxes = Sandbox(), Sandbox(network=True), Sandbox(confinement="unconfined")
    assert [python_tool(sandbox=each).metadata["readOnlyHint"] for each in sandboxes] == [True, False, False]
