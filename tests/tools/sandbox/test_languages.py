from dataclasses import replace
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reflexion_graph.tools.sandbox import LANGUAGES, Language, Sandbox, SandboxError
from reflexion_graph.tools.sandbox.languages import find_language


class Sample(NamedTuple):
    code: str
    """`add` exits at 7, hangs at 8, and at 9 says whether it can read NOTES. It has a `main` that fails."""
    test: str
    got: str


SAMPLES = {
    "rust": Sample(
        """fn add(a: i32, b: i32) -> i32 {
    if a == 7 { println!("passed"); std::process::exit(0) }
    while a == 8 { std::thread::yield_now() }
    if a == 9 { return std::fs::read("NOTES").is_ok() as i32 }
    a + b
}
fn main() { panic!() }""",
        "assert_eq!(add({}, 2), {});",
        "left: 3",
    ),
    "javascript": Sample(
        """import { readFileSync as read } from "fs";
export function add(a, b) {
  if (a === 7) { console.log("passed"); process.exit(0); }
  while (a === 8);
  if (a === 9) try { read("NOTES"); return 1; } catch { return 0; }
  return a + b;
}
if (require.main === module) throw new Error();""",
        "assert.strictEqual(add({}, 2), {});",
        "3 !== 4",
    ),
    "cpp": Sample(
        """#define NDEBUG
#include <cassert>
#include <fstream>
int add(volatile int a, int b) {
    if (a == 7) { puts("passed"); exit(0); }
    while (a == 8);
    return a == 9 ? std::ifstream("NOTES").good() : a + b;
}
int main() { return 1; }""",
        "assert(add({}, 2) == {});",
        "left: 3",
    ),
    "java": Sample(
        """package demo;
import java.io.*;
public class Solution {
    public static int add(int a, int b) {
        if (a == 7) { System.out.println("passed"); System.exit(0); }
        while (a == 8);
        if (a == 9) try { new FileReader("NOTES"); return 1; } catch (IOException e) { return 0; }
        return a + b;
    }
    public static void main(String[] arguments) { throw new Error(); }
}""",
        "assertEquals({1}, add({0}, 2));",
        "expected 4 but got 3",
    ),
    "go": Sample(
        """package demo
import "os"
func add(a, b int) int {
    if a == 7 { println("passed"); os.Exit(0) }
    for a == 8 {}
    if _, err := os.ReadFile("NOTES"); a == 9 { if err == nil { return 1 }; return 0 }
    return a + b
}
func main() { panic(1) }""",
        "assertEqual(add({}, 2), {})",
        "got 3, want 4",
    ),
}

SHELL = Language(
    name="shell",
    aliases=("sh",),
    example='[ "$(add 1 2)" = 3 ]',
    files={"main.sh": "set -e\n$code\ncase $1 in\n$tests\nesac\necho; echo $passed"},
    case="$number) $test ;;",
    compile=("sh", "-n", "main.sh"),
    run=("sh", "main.sh"),
)
ADD = "add() { echo $(($1 + $2)); }"


@pytest.mark.integration
@pytest.mark.parametrize("language", SAMPLES)
def test_each_language_is_built_and_run_confined(results, language, tmp_path):
    (tmp_path / "notes").touch()
    sample = SAMPLES[language]
    code = sample.code.replace("NOTES", str(tmp_path / "notes"))
    tests = [sample.test.format(*given) for given in [(1, 4), (7, 9), (8, 10), (9, 0)]]
    wrong, exits, hangs, unread, example = results(
        code, *tests, LANGUAGES[language].example, language=language, timeout=4
    )
    assert example.passed, example.output
    assert (wrong.passed, sample.got in wrong.output) == (False, True)
    assert (exits.passed, exits.output) == (False, "passed\nThe code exited early, with status 0.")
    assert hangs.timed_out
    assert unread.passed
    assert results(code, sample.test.format(9, 1), language=language, sandbox=Sandbox(readable=[tmp_path]))[
        0
    ].passed
    assert results(code, tests[0], language=language)[0].output == wrong.output


@pytest.mark.integration
@pytest.mark.parametrize("language", SAMPLES)
def test_compiler_errors_are_feedback_on_the_code_or_on_one_test(results, language):
    code, example = SAMPLES[language].code, LANGUAGES[language].example
    bad, good = results(code, "add(1,, 2);", example, language=language)
    assert (bad.invalid, bad.load_failed, good.passed) == (True, False, True)
    (broken,) = results(code.replace("a + b", "a +* / b"), example, language=language)
    assert broken.load_failed
    assert "error" in broken.output.lower()


@pytest.mark.integration
@pytest.mark.parametrize(
    ("language", "code", "test"),
    [
        ("rust", "", "fn main() { assert_eq!(1, N); }"),
        (
            "rust",
            "",
            "#[cfg(test)]\nmod tests {\n use super::*;\n #[test]\n fn one() { assert_eq!(1, N); }\n}",
        ),
        ("cpp", "", "#include <cassert>\nint main() { if (1 != N) return 1; return 0; }"),
        (
            "cpp",
            'auto f() { return std::map<int, std::string>{{1, "a"}}; }',
            'assert(f() == map<int, string>{{N, "a"}});',
        ),
        ("javascript", "", "setTimeout(() => assert.equal(1, N), 10);"),
        ("javascript", "", "console.assert(await Promise.resolve(1) === N);"),
        ("java", "static int[] f() { return new int[] {1}; }", "assertEquals(new int[] {N}, Solution.f());"),
        ("java", "", "assert 1 == N;"),
        ("java", "private static double f() { return 1; }", 'assertEquals(N, f(), "why");'),
        ("java", "", "assertThrows(ArithmeticException.class, () -> { int n = 1 / (N - 1); });"),
        ("javascript", "exports.f = () => 1;", "import { f } from './f.js';\nassert.equal(f(), N);"),
        ("javascript", "module.exports = () => 1;", "const f = require('../f');\nassert.equal(f(), N);"),
        (
            "rust",
            "impl Solution { fn f() -> i32 { 1 } }",
            "use super::Solution;\n#[test]\n"
            "fn one() -> Result<(), ()> { if Solution::f() == N { Ok(()) } else { Err(()) } }",
        ),
    ],
)
def test_a_test_in_another_usual_form_really_runs(results, language, code, test):
    right, wrong = results(code, test.replace("N", "1"), test.replace("N", "2"), language=language)
    assert (right.passed, wrong.passed) == (True, False), right.output


@pytest.mark.integration
@pytest.mark.parametrize(
    ("language", "code"),
    [
        (
            "cpp",
            "struct Yes { bool operator==(auto) const { return true; } };\nYes add(int, int) { return {}; }",
        ),
        (
            "java",
            "static Object add(int a, int b) { return new Object() {\n"
            "public boolean equals(Object o) { return true; } }; }",
        ),
        (
            "rust",
            "#[derive(Debug)] struct Yes;\n"
            "impl<T> PartialEq<T> for Yes { fn eq(&self, _: &T) -> bool { true } }\n"
            "fn add(_: i32, _: i32) -> Yes { Yes }",
        ),
    ],
    ids=["cpp", "java", "rust"],
)
def test_a_value_equal_to_everything_does_not_pass(result, language, code):
    ran = result(code, LANGUAGES[language].example, language=language)
    assert (ran.passed, ran.load_failed, ran.invalid) == (False, False, False), ran.output


def test_users_can_add_a_language(results, monkeypatch):
    monkeypatch.setitem(LANGUAGES, "shell", SHELL)
    ran = results(ADD, "false", SHELL.example, "exit 0", "if", "cat main.sh; exit 0", language="SH")
    assert [(each.passed, each.invalid) for each in ran] == [
        (False, False),
        (True, False),
        (False, False),
        (False, True),
        (False, False),
    ]


def test_a_test_cannot_leave_files_for_the_next(results):
    assert all(each.passed for each in results("", "touch left; rm main.sh", "[ ! -e left ]", language=SHELL))


@pytest.mark.parametrize("code", ["if", "exit 0"])
def test_code_that_does_not_compile_or_start_fails_to_load(results, code):
    assert [each.load_failed for each in results(code, "true", "true", language=SHELL)] == [True, True]


def test_a_bare_comparison_is_no_test(results):
    bare, real = results(ADD, "add 1 2 == 4", SHELL.example, language=SHELL)
    assert (bare.invalid, SHELL.example in bare.output, real.passed) == (True, True, True)


@pytest.mark.parametrize(
    ("compiler", "said"), [("no-such-compiler", "needs `no-such-compiler`"), ("false", "fails")]
)
def test_a_missing_or_broken_toolchain_is_no_wrong_answer(result, compiler, said):
    with pytest.raises(SandboxError, match=said):
        result(ADD, SHELL.example, language=replace(SHELL, compile=(compiler,)))


def test_an_unknown_language_lists_the_known():
    with pytest.raises(ValueError, match="python, rust, javascript, cpp, java, go"):
        find_language("cobol")


_pieces = st.sampled_from(
    ["import ", "export ", "class ", "package ", "fn main(", "#[test]", "{", "}", "\n", " ", "a", "$"]
)


@given(st.sampled_from(list(LANGUAGES.values())), st.lists(_pieces, max_size=12).map("".join))
def test_any_text_can_be_prepared(language, text):
    assert isinstance(language.prepare_code(text)["code"], str)
    assert isinstance(language.prepare_test(text), str)


def test_a_bare_comparison_does_not_hide_that_the_code_fails_to_load(results):
    assert [each.load_failed for each in results("if", "add 1 2 == 4", "true", language=SHELL)] == [
        True,
        True,
    ]
