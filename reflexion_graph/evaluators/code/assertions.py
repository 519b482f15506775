"""Writing the test that a call has some result, and reading back which call a test is about."""

import ast
import re
from collections.abc import Iterator, Sequence

from reflexion_graph.core.parsing import literal_value
from reflexion_graph.evaluators.code.python import snippet
from reflexion_graph.evaluators.code.syntax import logical_lines
from reflexion_graph.evaluators.code.values import bracketed

_MOST_PLACES = 6
# For each language, how it asserts that two values are equal, and how it rounds to so many places.
_FORMS = {
    "python": ("assert {} == {}", "round({0}, {1})"),
    "rust": ("assert_eq!({}, {});", "({0} * 1e{1}).round() / 1e{1}"),
    "javascript": ("assert.deepStrictEqual({}, {});", "Math.round({0} * 1e{1}) / 1e{1}"),
    "cpp": ("assert({} == {});", "std::round({0} * 1e{1}) / 1e{1}"),
    "java": ("assertEquals({1}, {0});", "Math.round({0} * 1e{1}) / 1e{1}"),
    "go": ("assertEqual({}, {})", "math.Round({0} * 1e{1}) / 1e{1}"),
}
_DECIMAL = re.compile(r"-?\d{1,9}\.(\d++)")
_DECIMALS = re.compile(r"\[(?:-?(?:0|[1-9]\d*+)(?:\.(?!000)\d++)?(?:, |\]$))++")
_EQUALITY = re.compile(
    r"\s*assert(?:_eq!|\.(?:deep|strict|deepStrict)?[eE]qual|Equals?)?\("
    r"(?P<expected>[^,()]++, ?)?(?P<callee>[\w:.]++)\("
)


def equals(call: str, expected: str, task: str, language: str) -> str:
    """The assertion that an expression has a value. Right answers differ in a float's last digits."""
    assertion, rounded = _FORMS[language]
    decimal = _DECIMAL.fullmatch(expected)
    if decimal and not 0 < abs(float(expected)) < 1e-3:
        # 12.57 may be 12.566 written short, unless the task itself speaks of rounding.
        is_exact = len(decimal[1]) < 2 or re.search(r"(?i)\bround|\bdecimal|\bdigits|\bnearest", task)
        places = _MOST_PLACES if is_exact else min(len(decimal[1]), _MOST_PLACES)
        return assertion.format(rounded.format(call, places), round(float(expected), places))
    if language == "python" and expected == "None":
        return f"assert {call} is None"
    if language == "python" and _DECIMALS.fullmatch(expected) and "." in expected:
        numbers = [round(number, _MOST_PLACES) for number in literal_value(expected)]
        return f"assert [round(each, {_MOST_PLACES}) for each in {call}] == {numbers}"
    if language == "cpp" and expected.startswith("{"):
        expected = f"decltype({call}){expected}"
    return assertion.format(call, expected)


def raises(call: str, error: str) -> str:
    """The test that a Python expression raises the exception of that name."""
    check = f"    assert {error!r} in [kind.__name__ for kind in type(error).__mro__], repr(error)"
    complaint = f"    raise AssertionError(f'it returned {{result!r}} and did not raise {error}')"
    return f"try:\n    result = {call}\nexcept Exception as error:\n{check}\nelse:\n{complaint}"


def not_settled_by(trusted: Sequence[str], tests: Sequence[str], language: str) -> list[str]:
    """Drop each test of a call whose result a trusted test states: it can only repeat or contradict that."""
    settled = {call for test in trusted for call in stated_calls(test, language)}
    return [test for test in tests if "\n" in test or settled.isdisjoint(stated_calls(test, language))]


def stated_calls(test: str, language: str) -> Iterator[str]:
    """The calls that a test says are equal to something, each in one spelling."""
    for line, mask in logical_lines(test, language):
        if language == "python":
            yield from _stated_in_python(line.strip())
        elif found := _EQUALITY.match(mask):
            end = bracketed(line, found.start("callee"), language)
            follows = ")" if found["expected"] else (",", "==")
            if end and mask[end:].lstrip().startswith(follows):
                # In Java, a test may call the solution's methods with or without their class.
                yield re.sub(r",\s+", ",", line[found.start("callee") : end]).removeprefix("Solution.")


def _stated_in_python(line: str) -> Iterator[str]:
    match snippet(line):
        case ast.Module([ast.Assert(ast.Compare(left, [ast.Eq() | ast.Is()], [right]))]):
            match right if isinstance(left, ast.Constant) else left:
                case ast.Call(ast.Name("round"), [ast.Call() as call, *_]) | (ast.Call() as call):
                    yield ast.unparse(call)
                case ast.ListComp(ast.Call(ast.Name("round")), [each]):
                    yield ast.unparse(each.iter)
