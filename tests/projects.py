"""Small projects with a bug in them, and ways to edit them as an agent would."""

import os
import subprocess
import time
from pathlib import Path

from reflexion_graph.runtime.calls import BLOCKING, run_blocking

SHOP = {
    "shop/__init__.py": "",
    "shop/rates.py": "TAX = 0\n",
    "shop/totals.py": "from shop.rates import TAX\n\n\ndef total(net):\n    return net\n",
    "tests/test_totals.py": (
        "from shop.totals import total\n\n\ndef test_tax():\n    assert total(100) == 120\n\n\n"
        "def test_nothing():\n    assert total(0) == 0\n"
    ),
}
MEND_RATE = "echo 'TAX = 20' > shop/rates.py"
MEND_TOTAL = (
    "sed -i.old 's|return net|return net + net * TAX // 100|' shop/totals.py && rm shop/totals.py.old"
)
MEND = f"{MEND_RATE} && {MEND_TOTAL}"
SLOW_PLUGINS = "hypothesispytest", "langsmith_plugin", "anyio", "asyncio", "xdist", "xdist.looponfail"
WITHOUT_SLOW_PLUGINS = " ".join(f"-p no:{name}" for name in SLOW_PLUGINS)
QUICK_CHECK = "grep -q 20 shop/rates.py && grep -q 100 shop/totals.py || { echo 'total lacks tax'; exit 1; }"
"""Stands in for the tests where they do not matter, since pytest takes a while to start."""


def make(folder, files, *, commit=True):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    if commit:
        git(folder, "init", "-q")
        git(folder, "add", "-A")
        git(folder, "commit", "-qm", "Start")
    return folder


def git(folder, *arguments, stdin=None):
    settings = "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"
    command = ["git", *settings, *arguments]
    return subprocess.run(command, cwd=folder, input=stdin, capture_output=True, check=True).stdout.decode()


def shell(folder, script):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)


def contents(folder, *, with_git=False):
    """Each file's bytes and whether it is executable, and where each link leads."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in (*folders, *files)):
            name = path.relative_to(folder)
            if (with_git or ".git" not in name.parts) and (path.is_symlink() or path.is_file()):
                is_link = path.is_symlink()
                found[name.as_posix()] = (
                    path.readlink() if is_link else (path.read_bytes(), bool(path.stat().st_mode & 0o100))
                )
    return found


def edited(repository, script):
    """The diff that a shell script makes in a workspace, and the files that were dropped from it."""

    async def edit():
        async with repository.borrow(BLOCKING) as workspace:
            shell(workspace.folder, script)
            return workspace.diff()

    return run_blocking(edit())


def eventually(condition):
    """Whether `condition` comes to hold, as another process does its work."""
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()
