import os
import re
import shutil
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reflexion_graph.tools import Repository
from reflexion_graph.tools.sandbox import Sandbox
from reflexion_graph.tools.sandbox._inside.kernel import drop_privileges
from tests.projects import MEND, SHOP, contents, edited, eventually, git, make, shell

ODD_FILES = {
    "with space/naïve file.txt": "one\n",
    "old name.txt": "".join(f"line {number}\n" for number in range(30)),
    "gone.txt": "gone\n",
    "logo.png": b"\x89PNG\0\1\2",
    "windows.txt": b"one\r\ntwo\r\n",
    "latin.txt": b"caf\xe9\n",
    "open end.txt": "no newline",
    "run.sh": "true\n",
    "becomes folder": "file\n",
    "becomes file/inner.txt": "inner\n",
    ".gitattributes": "* text=auto\n*.sh -diff\n",
}
EVERY_EDIT = r"""
echo 'two  ' >> 'with space/naïve file.txt'; mv 'old name.txt' 'with space/new name.txt'; rm gone.txt
printf '\0\3' >> logo.png; printf 'three\r\n' >> windows.txt; printf 'th\351\n' >> latin.txt
printf '!' >> 'open end.txt'; chmod +x run.sh; : > empty.txt; ln -s run.sh link; echo x > ':odd*name'
rm 'becomes folder'; mkdir 'becomes folder'; echo new > 'becomes folder/new.txt'
rm -r 'becomes file'; echo file > 'becomes file'
"""


def named(diff):
    return re.findall(r"(?m)^diff --git a/(.*) b/", diff)


@pytest.fixture
def shop(tmp_path):
    return make(tmp_path / "my shop", SHOP)


@pytest.fixture
def repository(shop):
    with Repository(shop, check="true") as repository:
        yield repository


@pytest.mark.parametrize("under_git", [True, False])
@pytest.mark.parametrize("how", ["git apply", "write"])
def test_the_diff_gives_what_the_same_edits_give(tmp_path, under_git, how):
    project = make(tmp_path / "project", ODD_FILES, commit=under_git)
    shell(expected := make(tmp_path / "expected", ODD_FILES, commit=False), EVERY_EDIT)
    with Repository(project, check="true") as repository:
        diff, dropped = edited(repository, EVERY_EDIT)
        if how == "write":
            repository.write(diff)
        else:
            git(project, "apply", stdin=diff.encode())

    assert contents(project) == contents(expected)
    assert ("rename to with space/new name.txt" in diff, "+true" in diff, dropped) == (True, False, [])


texts = st.lists(
    st.sampled_from([b"a", b" ", b"\n", b"\r\n", b"\r", b"\0", b"\xff", b"diff --git "]), max_size=6
)
trees = st.dictionaries(st.sampled_from(["a", "b c", "d/e", 'f"\n']), texts.map(b"".join), min_size=1)


@pytest.mark.integration
@settings(max_examples=30)
@given(trees, trees)
def test_any_files_can_become_any_others(tmp_path_factory, before, after):
    scratch = tmp_path_factory.mktemp("any")
    project, wanted = (make(scratch / n, files, commit=False) for n, files in [("a", before), ("b", after)])
    with Repository(project, check="true") as repository:
        repository.write(edited(repository, f"rm -r ./*; cp -R '{wanted}/.' .")[0])
    assert contents(project) == contents(wanted)


def test_uncommitted_work_is_in_the_copy_and_nothing_of_the_users_is_touched(shop, repository, monkeypatch):
    shell(shop, "echo staged > staged.txt; git add staged.txt; echo '# mine' >> shop/totals.py; echo u > new")
    before = contents(shop, with_git=True)
    with monkeypatch.context() as in_a_hook:
        in_a_hook.setenv("GIT_INDEX_FILE", str(shop / ".git/index"))
        repository.take()

    commit = "git -c user.name=a -c user.email=a@example.com commit -qam mended"
    diff, _ = edited(repository, f'test -z "$(git status -s)"; cat staged.txt new; {MEND}; {commit}')

    assert (named(diff), " # mine" in diff) == (["shop/rates.py", "shop/totals.py"], True)
    assert contents(shop, with_git=True) == before


def test_a_trial_leaves_nothing_for_the_next(shop, repository):
    (shop / "empty").mkdir()
    (shop / "shop/rates.py").chmod(0o600)
    os.utime(shop / "shop/rates.py", (1e9, 1e9))
    edited(repository, f"{MEND}; rm -r tests empty .git; mkdir -p a/__pycache__; touch a/__pycache__/b.pyc")

    for workspace in repository.take(), repository.take():
        status = (workspace.folder / "shop/rates.py").stat()
        assert contents(workspace.folder) == contents(shop)
        assert (status.st_mode & 0o777, status.st_mtime) == (0o600, 1e9)
        assert (workspace.folder / "empty").is_dir()
        assert workspace.diff() == ("", [])


@pytest.mark.parametrize("under_git", [True, False])
def test_caches_build_output_and_ignored_files_are_not_in_the_diff(tmp_path, under_git):
    files = {**SHOP, ".gitignore": "*.log\nversion.py\n", "version.py": "1\n", ".env": "KEY=1\n"}
    made = "shop/__pycache__/a.pyc .pytest_cache/b build/lib/c out/CACHEDIR.TAG out/d env/pyvenv.cfg run.log"
    script = f"""
    test ! -e .env; cat version.py; echo 2 > version.py; echo KEY=2 > .env
    for file in {made} shop/build/real.py; do mkdir -p $(dirname $file); echo x > $file; done
    """
    with Repository(make(tmp_path / "shop", files, commit=under_git), check="true") as repository:
        diff, dropped = edited(repository, script)

    assert (named(diff), dropped) == (["shop/build/real.py"], [".env", "run.log", "version.py"])


def test_the_users_repository_says_what_is_ignored(shop, repository):
    shell(shop, "echo rates.py > .gitignore; mkdir -p .git/info; echo notes.txt > .git/info/exclude")
    diff, dropped = edited(repository, f"{MEND}; echo x > notes.txt")
    assert (named(diff), dropped) == (["shop/rates.py", "shop/totals.py"], ["notes.txt"])


@pytest.mark.parametrize("ignored", ["", "services/"])
@pytest.mark.parametrize("apply_in", [".", "services/shop"])
def test_the_diff_of_a_subfolder_applies_there_and_at_the_top(tmp_path, apply_in, ignored):
    files = {".gitignore": ignored, **{f"services/shop/{name}": text for name, text in SHOP.items()}}
    top = make(tmp_path / "top", files)
    with Repository(top / "services/shop", check="true") as repository:
        diff, dropped = edited(repository, f"{MEND}; echo x > ../outside.txt")
    git(top / apply_in, "apply", stdin=diff.encode())

    assert (top / "services/shop/shop/rates.py").read_text() == "TAX = 20\n"
    assert dropped == ["services/outside.txt"]


def test_a_file_in_a_submodule_can_be_mended(tmp_path, shop, repository):
    library = make(tmp_path / "library", {"code.py": "old\n", ".gitignore": "*.log\n"})
    git(shop, "submodule", "add", "-q", str(library), "vendor/library")
    diff, dropped = edited(repository, "cd vendor/library; echo new > code.py; touch a.log; test ! -e .git")
    git(shop, "apply", stdin=diff.encode())

    assert (shop / "vendor/library/code.py").read_text() == "new\n"
    assert dropped == ["vendor/library/a.log"]


def test_a_submodule_says_which_of_its_own_new_files_are_ignored(shop, repository):
    make(shop / "library", {"code.py": ""})
    make(shop, {".git/info/exclude": "outer.txt", "library/.git/info/exclude": "inner.txt"}, commit=False)
    diff, dropped = edited(repository, "echo 1 > library/outer.txt; echo 2 > library/inner.txt")
    assert (named(diff), dropped) == (["library/outer.txt"], ["library/inner.txt"])


def test_links_that_lead_outside_and_a_virtual_environment_stay_out_of_the_diff(tmp_path, shop, repository):
    make(tmp_path / "data", {"rows.csv": "1\n"}, commit=False)
    shell(shop, 'ln -s ../data data; ln -s shop/rates.py inner; ln -s "$PWD/shop/totals.py" absolute')
    venv.create(shop / "env", symlinks=True)
    script = "cat data/rows.csv; test -L env; rm data env; echo 1 > inner; echo 2 > absolute"
    before = contents(shop)
    diff, dropped = edited(repository, script)

    assert (named(diff), dropped) == (["shop/rates.py", "shop/totals.py"], [])
    assert contents(shop) == before


@pytest.mark.parametrize(
    "meanwhile", ["echo mine >> shop/totals.py", "rm shop/rates.py", "echo mine > new.py"]
)
def test_nothing_is_written_if_one_of_the_files_changed_meanwhile(shop, repository, meanwhile):
    diff, _ = edited(repository, f"{MEND}; echo new > new.py")
    shell(shop, meanwhile)
    before = contents(shop)
    with pytest.raises(RuntimeError, match=f"{meanwhile.split()[-1]} changed meanwhile"):
        repository.write(diff)
    assert contents(shop) == before


def test_a_write_keeps_modes_and_other_edits_and_the_next_run_sees_it(shop, repository):
    (shop / "shop/rates.py").chmod(0o600)
    diff, _ = edited(repository, MEND)
    (shop / "other.txt").write_text("mine")

    assert repository.write(diff) == ["shop/rates.py", "shop/totals.py"]
    assert (shop / "shop/rates.py").stat().st_mode & 0o777 == 0o600
    assert edited(repository, "cat other.txt; grep 20 shop/rates.py") == ("", [])


@pytest.mark.parametrize("failing", range(3))
def test_a_write_that_fails_halfway_is_undone(shop, repository, monkeypatch, failing):
    diff, _ = edited(repository, f"{MEND}; rm -r tests; echo file > tests; mkdir new; echo new > new/a.py")
    before, renames, rename = (contents(shop), sorted(shop.rglob("*"))), iter(range(99)), Path.replace

    def rename_or_fail(source, target):
        if next(renames) == failing:
            raise PermissionError(target)
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", rename_or_fail)
    with pytest.raises(PermissionError):
        repository.write(diff)
    assert (contents(shop), sorted(shop.rglob("*"))) == before


KILLED_WRITE = """
import os, pathlib, sys
from reflexion_graph.tools import Repository

renames, rename = iter(range(99)), pathlib.Path.replace

def rename_or_die(source, target):
    assert all(os.path.exists(f"shop/{name}.py") for name in ("rates", "totals"))
    if next(renames) == int(sys.argv[1]):
        os.kill(os.getpid(), 9)
    return rename(source, target)

pathlib.Path.replace = rename_or_die
Repository(".", check="true").write(sys.stdin.read())
"""


@pytest.mark.parametrize("dying", [pytest.param(0, marks=pytest.mark.integration), 2])
def test_a_write_that_is_killed_is_finished(tmp_path, shop, repository, dying):
    script = f"{MEND}; mv tests checks"
    shell(expected := make(tmp_path / "expected", SHOP, commit=False), script)
    diff, _ = edited(repository, script)
    killed = subprocess.run([sys.executable, "-c", KILLED_WRITE, str(dying)], cwd=shop, input=diff.encode())

    assert killed.returncode == -9
    assert eventually(lambda: not any(shop.glob(".reflexion-write-*")))
    assert contents(shop) == contents(expected)


def test_a_name_is_left_out_anywhere_and_a_path_only_from_the_top(tmp_path):
    files = dict.fromkeys(["docs/out/a", "lib/docs/out/a", "lib/data/b", "lib/c.bin"], "")
    project = make(tmp_path / "project", files, commit=False)
    with Repository(project, check="true", leave_out=["docs/out/", "data", "*.bin"]) as repository:
        assert list(contents(repository.take().folder)) == ["lib/docs/out/a"]


def test_closing_removes_the_copies(repository):
    folder = repository.take().snapshot.path
    repository.close()
    assert not folder.exists()


def test_a_missing_folder_or_git_is_named(shop, repository, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(RuntimeError, match="Install git"):
        edited(repository, "true")
    shutil.rmtree(shop)
    with pytest.raises(ValueError, match="There is no folder"):
        edited(repository, "true")


SECRETS = {
    "prod.env": "KEY=1",
    ".envrc": "export KEY=1",
    ".streamlit/secrets.toml": "key = 1",
    "notes/todo.txt": "The door code is 1234.",
    "shop/local_settings.py": "DSN = 1",
    "shop/mail.py": 'SMTP_PASSWORD = "hunter22"',
}
GENERATED = {"shop/_version.py": "VERSION = 1", "shop/fast.so": b"\0", "gen/api.js": "export {}"}
IGNORE = "*.env\n.envrc\n.streamlit/\nnotes/*.txt\nlocal_settings.py\nmail.py\n_version.py\n*.so\ngen\n"


@pytest.mark.parametrize("place", ["repository", "plain folder", "subfolder", "submodule"])
def test_ignored_secrets_are_not_copied_and_generated_code_is(tmp_path, caplog, place):
    files = {**SECRETS, **GENERATED, "tracked.toml": ""}
    top = tmp_path / "top"
    inner = top if place in ("repository", "plain folder") else top / "inner"
    make(inner, files, commit=False)
    make(
        inner if place == "submodule" else top,
        {".gitignore": IGNORE.replace("notes/", "**/notes/")},
        commit=place != "plain folder",
    )
    with Repository(top if place == "submodule" else inner, check="true") as repository:
        copy = repository.take().folder
        copied = set(contents(copy / "inner" if place == "submodule" else copy))

    assert copied - {".gitignore"} == {*GENERATED, "tracked.toml"}
    assert all(f"{name}'" in caplog.text for name in SECRETS)


def test_an_ignored_file_is_copied_if_it_is_tracked_or_named_as_readable(tmp_path):
    project = make(tmp_path / "project", {"test.env": ""})
    make(project, {".gitignore": IGNORE, **SECRETS}, commit=False)
    with Repository(
        project, check="true", sandbox=Sandbox(readable=[tmp_path, project / "notes"])
    ) as repository:
        copied = set(contents(repository.take().folder))
    assert copied == {".gitignore", "test.env", "notes/todo.txt"}


def test_what_is_ignored_and_cannot_be_read_is_left_out(shop, repository, caplog):
    shell(
        shop, "printf 'database\\nmade.py' > .gitignore; mkdir -m 0 database; touch made.py; chmod 0 made.py"
    )
    with ThreadPoolExecutor(initializer=drop_privileges) as without_roots_rights:
        copy = without_roots_rights.submit(repository.take).result().folder
    assert set(contents(copy)) == {*SHOP, ".gitignore"}
    assert "'database', 'made.py'" in caplog.text


def utf16(text):
    return f"\ufeff{text}".encode("utf-16-le")


LATIN = b"caf\xe9\r\n" + b"".join(b"line %d\r\n" % number for number in range(200))


@pytest.mark.parametrize("how", ["git apply", "write"])
@pytest.mark.parametrize(
    ("setting", "attributes", "old", "new"),
    [
        ("core.autocrlf=true", "", LATIN, LATIN.replace(b"caf", b"th")),
        ("core.autocrlf=input", "", LATIN, None),
        ("", "* text=auto", LATIN, LATIN.replace(b"caf", b"th")),
        ("", "*.txt working-tree-encoding=UTF-16", utf16("é\nb\n"), utf16("é\nc\n")),
        ("", "*.txt working-tree-encoding=UTF-16 text eol=crlf", utf16("é\r\nb\r\n"), utf16("é\r\nc\r\n")),
        ("", "*.txt working-tree-encoding=UTF-16", None, utf16("é\n")),
        ("", "*.txt working-tree-encoding=UTF-16", "\ufeffa\n".encode("utf-16-be"), utf16("b\n")),
        ("sha256", "", b"\0\1", b"\0\2"),
    ],
    ids=["autocrlf", "deleted", "text", "utf16", "utf16 crlf", "new utf16", "big-endian", "sha256"],
)
def test_git_applies_the_diff_however_it_stores_a_file(tmp_path, how, setting, attributes, old, new):
    top = make(tmp_path / "top", {".gitattributes": attributes, "app/keep": ""}, commit=False)
    git(top, "init", "-q", *(["--object-format=sha256"] if setting == "sha256" else []))
    if "=" in setting:
        git(top, "config", *setting.split("="))
    make(top, {"app/a.txt": old} if old else {})
    (wanted := tmp_path / "wanted").write_bytes(new or b"")
    with Repository(top / "app", check="true") as repository:
        diff, _ = edited(repository, f"cp '{wanted}' a.txt" if new else "rm a.txt")
        if how == "write":
            repository.write(diff)
        else:
            git(top, "apply", stdin=diff.encode())

    assert contents(top / "app").get("a.txt") == (new and (new, False))


def test_a_file_is_renamed_and_converted_beside_one_in_another_encoding(tmp_path):
    project = make(tmp_path / "project", {"latin.txt": LATIN, "old.txt": "a\r\n" * 40, "same.txt": "same"})
    script = r"printf '\351' >> latin.txt; tr -d '\r' < old.txt > new.txt; rm old.txt; mv same.txt moved.txt"
    with Repository(project, check="true") as repository:
        diff, _ = edited(repository, script)
    shell(expected := shutil.copytree(project, tmp_path / "expected"), script)
    git(project, "apply", stdin=diff.encode())

    assert contents(project) == contents(expected)
    assert "rename to moved.txt" in diff


def test_outside_a_repository_git_applies_the_diff_whatever_the_attributes(tmp_path):
    attributes = "* text=auto\nwide.txt working-tree-encoding=UTF-16"
    files = {".gitattributes": attributes, "latin.txt": LATIN, "wide.txt": utf16("a\n")}
    project = make(tmp_path / "project", files, commit=False)
    with Repository(project, check="true") as repository:
        diff, _ = edited(repository, r"printf '\351' >> latin.txt; printf 'b\0' >> wide.txt")
    git(project, "apply", stdin=diff.encode())

    assert (project / "latin.txt").read_bytes() == LATIN + b"\xe9"
    assert (project / "wide.txt").read_bytes() == utf16("a\nb")
