import csv
import gzip
import io
import json
import lzma
import re
from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from reflexion_graph.runtime.rows import reader
from reflexion_graph.runtime.rows.reader import read_rows
from reflexion_graph.runtime.rows.row import Row

A, B = {"id": "a", "text": 'x, "y"\n  z'}, {"id": "b", "text": "é\u2028"}
LINES = f"{json.dumps(A)}\n\n{json.dumps(B, ensure_ascii=False)}\n"
TABLE = 'id,text\na,"x, ""y""\n  z"\n,\nb,é\u2028\n'

in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def read(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_rows(name, ["id", "text"])


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("rows.jsonl", LINES, [1, 3]),
        ("rows.json", LINES, [1, 3]),
        ("rows.jsonl", "\ufeff" + LINES.replace("\n", "\r\n"), [1, 3]),
        ("rows.jsonl.gz", gzip.compress(LINES.encode()), [1, 3]),
        ("rows.json", json.dumps([A, B], indent=1), [1, 2]),
        ("rows.json", json.dumps(A, indent=1) + json.dumps(B, indent=1), [1, 4]),
        ("rows.jsonl", LINES.replace('"id"', '"ID"').replace('"text"', '"Text"').encode("utf-16"), [1, 3]),
        ("rows.txt", LINES, [1, 3]),
        ("rows.csv", LINES, [1, 3]),
        ("rows.txt", TABLE.encode("utf-16"), [2, 5]),
        ("rows.csv", "Our rows, as of May\nID,17\n\n" + TABLE, [5, 8]),
        ("rows.csv", 'sep=;\r\nid;text\r\na;"x, ""y""\n  z"\r\nb;é\u2028', [3, 5]),
        ("rows.csv", 'One, two, three;\n;\nid;text\na;"x, ""y""\n  z"\nb;é\u2028', [4, 6]),
        ("rows.csv", TABLE, [2, 5]),
        ("rows.jsonl.xz", lzma.compress(LINES.encode()), [1, 3]),
        ("ROWS.CSV.GZ", gzip.compress(TABLE.encode()), [2, 5]),
        ("rows.csv", "\ufeff" + TABLE.replace("\n", "\r\n").replace("id,text", "ID, Text,"), [2, 5]),
        ("rows.csv", 'id;text\na;"x, ""y""\n  z"\nb;é\u2028', [2, 4]),
        ("rows.tsv", 'id\ttext\na\t"x, ""y""\n  z"\nb\té\u2028', [2, 4]),
    ],
    ids=count(),
)
def test_every_form_gives_the_same_rows_with_their_lines(name, content, lines):
    found = read(name, content)
    assert [(row.number, row.fields) for row in found] == [(1, A), (2, B)]
    assert [int(re.search(r"(?:line|item) (\d+)", row.place)[1]) for row in found] == lines


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.jsonl", '{}\n{"id": "cut\n{}', "a.jsonl, line 2: this is not JSON"),
        ("a.jsonl", "{}\n\n7", "line 3: a row must be a JSON object"),
        ("a.jsonl", '{"a":' * 100_000, "line 1: .*nested too deeply"),
        ("a.json", "[{},\n{}", "not JSON .* at line 2"),
        ("a.json", "[{}, {}, 3]", "item 3: a row must be"),
        ("a.xlsx", b"PK\x03\x04\x14\0\xff", "a.xlsx is not text"),
        ("a.json", "[{}]\n[{}]", "line 1: a row must be a JSON object"),
        ("a.json", '{"id": 1, "ID": 2}', "line 1: two fields are named `id`"),
        ("a.jsonl.gz", gzip.compress(LINES.encode())[:-12], "Cannot read a.jsonl.gz"),
        ("a.jsonl.xz", lzma.compress(b"{}")[:20] + bytes(40), "Cannot read a.jsonl.xz"),
        ("a.csv", "id,text\n1,a\n2,b,c", "line 3: the row has 3 cells"),
        ("a.csv", 'id,text\n1,"open\n2,b', "line 2: this is not CSV"),
        ("a.csv", "id,ID\n1,2", "line 2: two fields are named `id`"),
    ],
    ids=count(),
)
def test_a_bad_file_is_refused_with_its_line(name, content, said):
    with pytest.raises(ValueError, match=said):
        read(name, content)


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_an_empty_file_has_no_rows(name):
    assert read(name, " \n") == []


@pytest.mark.parametrize("file", [io.StringIO("\ufeff" + LINES), io.BytesIO(LINES.encode("utf-16"))])
def test_an_open_file_is_read(file):
    assert [row.fields for row in read_rows(file)] == [A, B]


@pytest.mark.parametrize("heading", ["Task ID", "task-id", "taskId", " TASK_ID "])
def test_a_heading_is_read_however_it_is_spelled(heading):
    assert read("a.csv", f"{heading},text\n7,x")[0].identity("task_id") == "7"


@pytest.mark.parametrize(
    ("cell", "identity"), [("17.0", "17"), ("017", "017"), ("1.10", "1.10"), (" ", None)]
)
def test_an_id_is_the_same_after_a_data_frame_made_it_a_float(cell, identity):
    assert read("a.csv", f"id,text\n{cell},x")[0].identity("id") == identity


@pytest.mark.parametrize(
    ("delimiter", "cell", "answer"),
    [
        (";", "2,5", "2.5"),
        (";", "-1.234,50", "-1234.50"),
        (";", "0,125", "0.125"),
        (";", "2, 5", "2, 5"),
        (",", "2,5", "2,5"),
    ],
)
def test_a_comma_is_a_decimal_point_in_a_table_with_semicolons(delimiter, cell, answer):
    assert read("a.csv", f'id{delimiter}text\n1{delimiter}"{cell}"')[0].answer("text") == answer


def test_a_comma_that_may_mark_thousands_is_refused():
    with pytest.raises(ValueError, match=r"may be 1\.234 or 1234"):
        read("a.csv", "id;text\n1;1,234")[0].answer("text")


def test_a_missing_file_is_named():
    with pytest.raises(ValueError, match=r"Cannot read absent\.csv: No such file"):
        read_rows("absent.csv")


def test_the_limit_is_on_the_unpacked_size(monkeypatch):
    monkeypatch.setattr(reader, "LARGEST_FILE", 10**6)
    with pytest.raises(ValueError, match="limit of 1 MB"):
        read("a.jsonl.gz", gzip.compress(b"{}\n" * 400_000))


def test_a_cell_may_be_long():
    assert len(read("a.csv", "text\n" + "x" * 200_000)[0].fields["text"]) == 200_000


@given(st.lists(st.text()), st.sampled_from([json.dumps, repr]))
def test_a_list_in_a_cell_reads_back_as_json_or_python_wrote_it(texts, written):
    assert Row("", 1, {"tests": written(texts)}).texts("tests") == texts


def test_a_test_that_begins_with_a_list_is_one_test():
    assert Row("", 1, {"tests": "[1] == f(1)"}).texts("tests") == ["[1] == f(1)"]


def test_a_list_without_commas_is_not_run_together():
    with pytest.raises(ValueError, match="JSON list of texts"):
        Row("", 1, {"tests": "['assert f(1)'\n 'assert f(2)']"}).texts("tests")


@given(st.text("[]{}()'\",:\\ \n\0a1-").map("['".__add__))
def test_any_cell_is_read_as_data_without_a_crash(cell):
    assert isinstance(Row("", 1, {"data": cell}, delimiter=",").structure("data"), str | list | tuple)


@in_one_folder
@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\0")), min_size=1),
    st.sampled_from(",;\t"),
)
def test_a_written_table_reads_back(texts, delimiter):
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([("id", "text"), *enumerate(texts)])
    assert [row.fields["text"] for row in read("a.csv", table.getvalue())] == texts


@in_one_folder
@given(st.sampled_from(["a.csv", "a.json"]), st.text('[]{}",;:\n\r\0 a1').map(str.encode) | st.binary())
def test_any_bytes_give_rows_or_a_message_that_names_the_file(name, content):
    try:
        outcomes = [row.place for row in read(name, content)]
    except ValueError as error:
        outcomes = [str(error)]
    assert all(name in outcome for outcome in outcomes)
