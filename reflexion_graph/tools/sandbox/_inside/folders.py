"""Removing what untrusted code has written."""

import os


def remove(folder: str | os.PathLike[str]) -> None:
    """Remove a folder, even if parts of it are locked or nested too deeply for Python."""
    # Imported late, since each module in the forker slows every fork.
    import shutil

    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):
        if os.name == "posix" and os.path.isdir(folder) and not os.path.islink(folder):
            import subprocess

            for command in ("chmod", "-R", "u+rwx"), ("rm", "-rf"):
                subprocess.run([*command, folder], capture_output=True, check=False, env={"PATH": os.defpath})
