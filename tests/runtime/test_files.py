import os
from pathlib import Path

import pytest

from reflexion_graph.runtime.files import replace_file


def test_a_file_is_replaced_through_a_link_and_keeps_its_mode(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o600)
    (link := tmp_path / "link").symlink_to("real")
    replace_file(link, ["é\r\n", "b\n"])

    assert (real.read_bytes(), real.stat().st_mode & 0o777) == ("é\r\nb\n".encode(), 0o600)
    assert link.is_symlink()
    assert sorted(tmp_path.iterdir()) == [link, real]


def test_a_new_file_gets_the_usual_mode(tmp_path):
    (usual := tmp_path / "usual").touch()
    replace_file(tmp_path / "new", ["text"])
    assert (tmp_path / "new").stat().st_mode == usual.stat().st_mode


def test_a_missing_folder_is_not_made_and_the_error_names_the_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no_such/a\.txt"):
        replace_file(tmp_path / "no_such/a.txt", ["text"])


def test_a_pipe_is_written_to_and_not_replaced():
    reading, writing = os.pipe()
    replace_file(Path(f"/dev/fd/{writing}"), ["text"])
    os.close(writing)
    with os.fdopen(reading) as pipe:
        assert pipe.read() == "text"
